//! Says how a file changes.

use crate::Fact;
use crate::config::kubeconfig::Field;
use crate::snapshot::{Content, Node};
use crate::text::{join, some_of};
use crate::x509::{Certificate, Material};

/// Old against new, without any secret. `nodes` are the file's node before and after, whose files tell CAs of one name apart.
pub(crate) fn difference(old: Option<&Content>, new: Option<&Content>, nodes: [Option<&Node>; 2]) -> Vec<Fact> {
    let Some(new) = new else { return vec![Fact::new("file", "removed")] };
    let parts = |content: &Content| match content.kubeconfig() {
        Ok(context) => Field::ALL.map(|field| context.embedded(field).cloned().unwrap_or_default()).to_vec(),
        Err(_) => vec![content.material().clone()],
    };
    let (before, mut facts) = (old.map(parts).unwrap_or_default(), Vec::new());
    for (index, after) in parts(new).iter().enumerate() {
        compare(before.get(index).map_or(&Material::default(), |own| own), after, nodes, &mut facts);
    }
    if facts.is_empty() {
        facts.push(Fact::new("file", if old.is_some() { "rewritten" } else { "created" }));
    }
    facts
}

fn compare(before: &Material, after: &Material, nodes: [Option<&Node>; 2], facts: &mut Vec<Fact>) {
    let mut turn = |label: &str, old: Option<String>, new: String| match old {
        Some(old) if old == new => {}
        Some(old) => facts.push(Fact::new(label, format!("{old} → {new}"))),
        None => facts.extend((!new.is_empty()).then(|| Fact::new(label, new))),
    };
    let (old, new) = (before.certificates().next(), after.certificates().next());
    match new {
        Some(new) if new.is_ca() => {
            let all = |material: &Material| {
                join(
                    material.certificates().map(|ca| format!("{} until {}", ca.label(), ca.not_after().civil().date())),
                    "; ",
                )
            };
            turn("CAs", old.map(|_| all(before)), all(after));
        }
        Some(new) => {
            let issuer = |cert: &Certificate| {
                let mut known = nodes
                    .iter()
                    .flatten()
                    .flat_map(|node| node.present())
                    .flat_map(|(_, file)| file.content.material().certificates());
                known
                    .find(|ca| cert.is_issued_by(ca))
                    .map_or_else(|| format!("{}, a CA that this node lacks", cert.issuer()), Certificate::label)
            };
            turn("subject", old.map(Certificate::subject), new.subject());
            turn("issuer", old.map(issuer), issuer(new));
            turn("certifies", Some(old.unwrap_or(new).public_key().to_string()), new.public_key().to_string());
            turn("usages", old.map(|old| old.usage_names().join(", ")), new.usage_names().join(", "));
            turn(
                "starts",
                old.map(|old| old.not_before().max(new.not_before()).civil().date().to_string())
                    .or(Some(new.not_before().civil().date().to_string())),
                new.not_before().civil().date().to_string(),
            );
            turn(
                "ends",
                old.map(|old| old.not_after().civil().date().to_string()),
                new.not_after().civil().date().to_string(),
            );
            let only = |one: Option<&Certificate>, other: Option<&Certificate>| {
                join(
                    one.iter()
                        .flat_map(|cert| cert.hosts())
                        .filter(|host| other.is_none_or(|cert| !cert.hosts().contains(host))),
                    ", ",
                )
            };
            turn("adds names", None, only(Some(new), old));
            turn("drops names", None, only(old, Some(new)));
        }
        None => turn(
            "public keys",
            before.public_keys().ok().map(some_of),
            after
                .public_keys()
                .ok()
                .filter(|_| !after.has_key())
                .map(some_of)
                .unwrap_or_else(|| before.public_keys().ok().map(some_of).unwrap_or_default()),
        ),
    }
    if let Ok(key) = after.key() {
        turn("key", before.key().ok().map(|key| key.public_key().to_string()), key.public_key().to_string());
    }
}
