//! Kubeconfigs, as client-go reads them.

use std::sync::Arc;

use super::yaml::Yaml;
use crate::x509::{Flaw, Material, pem};

/// The keys by which a user signs in without a certificate.
pub(crate) const OTHER_CREDENTIALS: [&str; 5] = ["token", "tokenFile", "password", "exec", "auth-provider"];

/// One of the three things that a kubeconfig embeds or refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Field {
    Authority,
    Certificate,
    Key,
}

impl Field {
    pub const ALL: [Field; 3] = [Field::Authority, Field::Certificate, Field::Key];

    pub fn path_key(self) -> &'static str {
        self.data_key().trim_end_matches("-data")
    }

    pub fn data_key(self) -> &'static str {
        match self {
            Field::Authority => "certificate-authority-data",
            Field::Certificate => "client-certificate-data",
            Field::Key => "client-key-data",
        }
    }
}

/// The cluster and user of one context.
#[derive(Debug)]
pub(crate) struct Context {
    pub cluster_name: String,
    pub user_name: String,
    pub cluster: Yaml,
    pub user: Yaml,
    embedded: [Option<Arc<Material>>; 3],
}

impl Context {
    /// The context called `name`, or else the current one. Errors say why client-go would refuse the file.
    pub fn select(document: &Yaml, name: Option<&str>) -> Result<Context, Flaw> {
        let invalid = |why: String| Flaw::new("invalid", why);
        let entry = |kind: &str, name: &str| {
            let found = document
                .get(&format!("{kind}s"))
                .items()
                .iter()
                .find(|item| item.get("name").text().unwrap_or("") == name);
            found.map(|item| item.get(kind)).ok_or_else(|| invalid(format!("has no {kind} named {name:?}")))
        };
        let name = name.or(document.get("current-context").text());
        let context = match name {
            Some(name) => entry("context", name)?,
            None => entry("context", "").map_err(|_| invalid("sets no current-context".into()))?,
        };
        let [cluster_name, user_name] =
            ["cluster", "user"].map(|key| context.get(key).text().unwrap_or("").to_string());
        let cluster = entry("cluster", &cluster_name)?.clone();
        let user = if user_name.is_empty() { Yaml::default() } else { entry("user", &user_name)?.clone() };
        let mut selected = Context { cluster_name, user_name, cluster, user, embedded: Default::default() };
        for field in Field::ALL {
            let Some(data) = selected.data(field).text() else { continue };
            if selected.path(field).text().is_some() {
                return Err(Flaw::new("ambiguous", format!("sets both {} and {}", field.path_key(), field.data_key())));
            }
            let decoded = pem::from_base64(data.as_bytes()).filter(|_| !data.contains(' '));
            let decoded = decoded
                .ok_or_else(|| Flaw::new("corrupt", format!("has a {} that is not base64", field.data_key())))?;
            selected.embedded[field as usize] = Some(Arc::new(Material::parse(&decoded)));
        }
        let has = |field| selected.embedded(field).is_some() || selected.path(field).text().is_some();
        if selected.cluster.get("server").text().is_none() {
            Err(invalid(format!("names no server for cluster {:?}", selected.cluster_name)))
        } else if has(Field::Certificate) && !has(Field::Key) {
            Err(invalid("has a client certificate and no key".into()))
        } else if has(Field::Authority) && selected.skips_verification() {
            Err(Flaw::new("ambiguous", "sets both a CA and insecure-skip-tls-verify"))
        } else {
            Ok(selected)
        }
    }

    fn section(&self, field: Field) -> &Yaml {
        if field == Field::Authority { &self.cluster } else { &self.user }
    }

    pub fn data(&self, field: Field) -> &Yaml {
        self.section(field).get(field.data_key())
    }

    pub fn path(&self, field: Field) -> &Yaml {
        self.section(field).get(field.path_key())
    }

    pub fn embedded(&self, field: Field) -> Option<&Arc<Material>> {
        self.embedded[field as usize].as_ref()
    }

    pub fn skips_verification(&self) -> bool {
        self.cluster.get("insecure-skip-tls-verify").is_true()
    }

    /// Whether the user can sign in by something other than a certificate.
    pub fn has_other_credentials(&self) -> bool {
        OTHER_CREDENTIALS.iter().any(|key| !self.user.get(key).is_null())
    }
}

/// Every embedded value of every cluster and user, with the name of its entry.
pub(crate) fn embedded_values(document: &Yaml) -> Vec<(Field, &str, &Yaml)> {
    let mut found = Vec::new();
    for field in Field::ALL {
        let (list, section) = if field == Field::Authority { ("clusters", "cluster") } else { ("users", "user") };
        for entry in document.get(list).items() {
            let value = entry.get(section).get(field.data_key());
            found.extend(value.text().map(|_| (field, entry.get("name").text().unwrap_or(""), value)));
        }
    }
    found
}

/// A kubeconfig with one context. Each field is embedded PEM, or else a path.
pub(crate) fn render(server: &str, user: &str, values: [&str; 3]) -> String {
    let [authority, certificate, key] = Field::ALL.map(|field| match values[field as usize] {
        pem if pem.starts_with("-----") => format!("{}: {}", field.data_key(), pem::to_base64(pem.as_bytes())),
        path => format!("{}: {}", field.path_key(), serde_json::Value::from(path)),
    });
    let [server, context, user] = [server, &format!("{user}@kubernetes"), user].map(serde_json::Value::from);
    format!(
        "apiVersion: v1\nkind: Config\nclusters:\n- name: kubernetes\n  cluster:\n    {authority}\n    server: {server}\n\
         contexts:\n- name: {context}\n  context:\n    cluster: kubernetes\n    user: {user}\ncurrent-context: {context}\n\
         users:\n- name: {user}\n  user:\n    {certificate}\n    {key}\n"
    )
}
