//! Says how a file changes, without any secret.

use std::sync::Arc;

use super::edit::to_pem;
use crate::check::Fact;
use crate::cluster::objects::system::embedded_cas;
use crate::model::Field;
use crate::snapshot::Content;
use crate::text::{join, some_of};
use crate::time::Time;
use crate::x509::{Certificate, Host, Issuers, Material};

/// `issuers` are those on the file's node. They tell CAs of one name apart.
pub(super) fn difference(
    old: Option<&Content>,
    new: Option<&Content>,
    issuers: &Issuers,
) -> Vec<Fact> {
    let Some(new) = new else {
        return vec![Fact::new("file", "removed")];
    };
    let mut comparison = Comparison {
        issuers,
        facts: Vec::new(),
    };
    let mut old_parts = old.map(parts).unwrap_or_default().into_iter();
    for new_part in parts(new) {
        comparison.compare(&old_parts.next().unwrap_or_default(), &new_part);
    }
    if comparison.facts.is_empty() {
        return vec![Fact::new(
            "file",
            if old.is_some() {
                "rewritten"
            } else {
                "created"
            },
        )];
    }
    comparison.facts
}

/// A kubeconfig has three parts, and any other file has one.
fn parts(content: &Content) -> Vec<Arc<Material>> {
    match content.kubeconfig() {
        Ok(context) => Field::ALL
            .map(|field| context.embedded(field).cloned().unwrap_or_default())
            .into(),
        // As that of cluster-info, which has no context.
        Err(_) if content.is_kubeconfig() => {
            vec![Material::parse(to_pem(&embedded_cas(content)).as_bytes()).into()]
        }
        Err(_) => vec![content.material().clone()],
    }
}

struct Comparison<'a> {
    issuers: &'a Issuers,
    facts: Vec<Fact>,
}

impl Comparison<'_> {
    /// Adds `old → new`, or `new` alone if there was nothing before.
    fn add(&mut self, label: &str, old: Option<String>, new: String) {
        match old {
            Some(old) if old != new => self.facts.push(Fact::new(label, format!("{old} → {new}"))),
            None if !new.is_empty() => self.facts.push(Fact::new(label, new)),
            _ => {}
        }
    }

    fn compare(&mut self, before: &Material, after: &Material) {
        let old = before.certificates().next();
        match after.certificates().next() {
            Some(new) if new.is_ca() => {
                self.add("CAs", old.map(|_| list_of_cas(before)), list_of_cas(after))
            }
            Some(new) => self.compare_leaves(old, new),
            None => {
                if let Ok(keys) = after.public_keys()
                    && !after.has_key()
                {
                    self.add(
                        "public keys",
                        before.public_keys().ok().map(some_of),
                        some_of(keys),
                    );
                }
            }
        }
        if let Ok(key) = after.key() {
            let old_key = before.key().ok().map(|key| key.public_key().to_string());
            self.add("key", old_key, key.public_key().to_string());
        }
    }

    fn compare_leaves(&mut self, old: Option<&Certificate>, new: &Certificate) {
        let usages = |cert: &Certificate| cert.usage_names().join(", ");
        self.add("subject", old.map(Certificate::subject), new.subject());
        self.add("issuer", old.map(|old| self.issuer(old)), self.issuer(new));
        if let Some(old) = old {
            self.add(
                "certifies",
                Some(old.public_key().to_string()),
                new.public_key().to_string(),
            );
        }
        self.add("usages", old.map(usages), usages(new));
        // A later start goes without saying.
        if let Some(old) = old
            && old.not_before() > new.not_before()
        {
            self.add("starts", Some(day(old.not_before())), day(new.not_before()));
        }
        self.add(
            "ends",
            old.map(|old| day(old.not_after())),
            day(new.not_after()),
        );
        let old_names = old.map_or(&[][..], |old| old.hosts());
        self.add("adds names", None, names_only_in(new.hosts(), old_names));
        self.add("drops names", None, names_only_in(old_names, new.hosts()));
    }

    fn issuer(&self, cert: &Certificate) -> String {
        match self.issuers.of(cert).next() {
            Some(ca) => ca.label(),
            None => format!("{}, a CA that this node lacks", cert.issuer()),
        }
    }
}

fn day(time: Time) -> String {
    time.civil().date().to_string()
}

fn list_of_cas(material: &Material) -> String {
    join(
        material
            .certificates()
            .map(|ca| format!("{} until {}", ca.label(), day(ca.not_after()))),
        "; ",
    )
}

fn names_only_in(names: &[Host], others: &[Host]) -> String {
    join(names.iter().filter(|name| !others.contains(name)), ", ")
}
