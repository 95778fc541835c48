//! Kubeconfigs, as client-go reads them.

mod load;
mod recognise;
mod sign_in;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use zeroize::Zeroizing;

pub(crate) use self::load::check_loads;
pub(crate) use self::recognise::{
    count_entries, has_several_entries, is_kubeconfig, resembles_kubeconfig,
};
pub(crate) use self::sign_in::{OTHER_CREDENTIALS, SignIn};
use super::url::Url;
use super::yaml::Yaml;
use crate::model::Field;
use crate::x509::{Flaw, FlawKind, Material, pem};

/// Contexts that differ only in their namespace count once.
pub(crate) const MAX_CONTEXTS: usize = 500;

/// The cluster and user of one context.
#[derive(Debug)]
pub(crate) struct Context {
    pub cluster_name: String,
    pub user_name: String,
    pub cluster: Yaml,
    /// Null if the context names no user.
    pub user: Yaml,
    embedded_authority: Option<Arc<Material>>,
    embedded_certificate: Option<Arc<Material>>,
    embedded_key: Option<Arc<Material>>,
}

/// The contexts of a file that name one cluster and one user. They make the same connection.
#[derive(Debug)]
pub(crate) struct ContextGroup {
    pub names: Vec<String>,
    pub is_current: bool,
    pub context: Result<Context, Flaw>,
}

/// Every context of a file.
#[derive(Debug, Default)]
pub(crate) struct Contexts {
    pub groups: Vec<ContextGroup>,
    /// How many lie past the limit.
    pub left_out: usize,
}

/// Embedded values by their key and the name of their entry. Many contexts may share one.
type Decoded<'a> = HashMap<(Field, &'a str), Arc<Material>>;

impl Contexts {
    pub fn of(document: &Yaml) -> Contexts {
        let current = document.get("current-context").text().unwrap_or("");
        let mut contexts = Contexts::default();
        let mut group_of = HashMap::new();
        let mut decoded = Decoded::new();
        for item in document.get("contexts").items() {
            let name = item.get("name").text().unwrap_or("");
            let entry = item.get("context");
            let ends = (entry.get("cluster").text(), entry.get("user").text());
            if let Entry::Vacant(unseen) = group_of.entry(ends) {
                if contexts.groups.len() >= MAX_CONTEXTS && name != current {
                    contexts.left_out += 1;
                    continue;
                }
                unseen.insert(contexts.groups.len());
                contexts.groups.push(ContextGroup {
                    names: Vec::new(),
                    is_current: false,
                    context: Context::of_entry(document, entry, &mut decoded),
                });
            }
            let group = &mut contexts.groups[group_of[&ends]];
            group.names.push(name.into());
            group.is_current |= name == current;
        }
        contexts
    }
}

impl Context {
    /// The context called `name`, or else the current one. Errors say why client-go would refuse it.
    pub fn select(document: &Yaml, name: Option<&str>) -> Result<Context, Flaw> {
        let entry = match name.or(document.get("current-context").text()) {
            Some(name) => named_entry(document, "context", name)?,
            // client-go then looks for a context whose name is empty.
            None => named_entry(document, "context", "")
                .map_err(|_| invalid("sets no current-context"))?,
        };
        Context::of_entry(document, entry, &mut Decoded::new())
    }

    fn of_entry<'a>(
        document: &'a Yaml,
        entry: &'a Yaml,
        decoded: &mut Decoded<'a>,
    ) -> Result<Context, Flaw> {
        let cluster_name = entry.get("cluster").text().unwrap_or("");
        let user_name = entry.get("user").text().unwrap_or("");
        let cluster = named_entry(document, "cluster", cluster_name)?.clone();
        let mut user = Yaml::default();
        if !user_name.is_empty() {
            user = named_entry(document, "user", user_name)?.clone();
        }
        let context = Context {
            cluster_name: cluster_name.into(),
            user_name: user_name.into(),
            embedded_authority: decode_embedded(&cluster, cluster_name, Field::Authority, decoded)?,
            embedded_certificate: decode_embedded(&user, user_name, Field::Certificate, decoded)?,
            embedded_key: decode_embedded(&user, user_name, Field::Key, decoded)?,
            cluster,
            user,
        };
        context.validate()?;
        Ok(context)
    }

    fn validate(&self) -> Result<(), Flaw> {
        // Without a certificate, client-go does not look at the key.
        let ambiguous = Field::ALL.into_iter().find(|field| {
            self.embedded(*field).is_some()
                && self.path(*field).text().is_some()
                && (*field != Field::Key || self.has(Field::Certificate))
        });
        if let Some(field) = ambiguous {
            let message = format!("sets both {} and {}", field.path_key(), field.data_key());
            return Err(Flaw::new(FlawKind::Ambiguous, message));
        }
        self.validate_cluster()?;
        if self.has(Field::Certificate) && !self.has(Field::Key) {
            return Err(invalid("has a client certificate and no key"));
        }
        match sign_in::refusal(&self.user) {
            Some(what) => Err(invalid(format!("has a user with {what}"))),
            None => Ok(()),
        }
    }

    fn validate_cluster(&self) -> Result<(), Flaw> {
        let name = &self.cluster_name;
        let Some(server) = self.cluster.get("server").text() else {
            return Err(invalid(format!("names no server for cluster {name:?}")));
        };
        if server.trim() != server || Url::parse(server).is_none() {
            return Err(invalid(format!(
                "has no URL as the server of cluster {name:?}"
            )));
        }
        if let Some(proxy) = self.cluster.get("proxy-url").text() {
            let scheme = proxy.split(':').next().unwrap_or("").to_ascii_lowercase();
            if !matches!(scheme.as_str(), "http" | "https" | "socks5") {
                return Err(invalid("has a proxy-url that is not http, https or socks5"));
            }
        }
        if self.has(Field::Authority) && self.skips_verification() {
            let message = "sets both a CA and insecure-skip-tls-verify";
            return Err(Flaw::new(FlawKind::Ambiguous, message));
        }
        Ok(())
    }

    /// What kubectl refuses, though an older component would take it.
    pub fn flaw_for_kubectl(&self) -> Option<Flaw> {
        let message = "has a user with an exec of version v1alpha1, which kubectl dropped in 1.24";
        sign_in::has_alpha_plugin(&self.user).then(|| invalid(message))
    }

    /// Whether it embeds the field, or names a file for it.
    pub fn has(&self, field: Field) -> bool {
        self.embedded(field).is_some() || self.path(field).text().is_some()
    }

    fn entry_with(&self, field: Field) -> &Yaml {
        match field {
            Field::Authority => &self.cluster,
            Field::Certificate | Field::Key => &self.user,
        }
    }

    /// The value of the key that embeds the field, still in base64.
    pub fn data(&self, field: Field) -> &Yaml {
        self.entry_with(field).get(field.data_key())
    }

    /// The value of the key that names the field's file.
    pub fn path(&self, field: Field) -> &Yaml {
        self.entry_with(field).get(field.path_key())
    }

    pub fn embedded(&self, field: Field) -> Option<&Arc<Material>> {
        match field {
            Field::Authority => self.embedded_authority.as_ref(),
            Field::Certificate => self.embedded_certificate.as_ref(),
            Field::Key => self.embedded_key.as_ref(),
        }
    }

    pub fn skips_verification(&self) -> bool {
        self.cluster.get("insecure-skip-tls-verify").is_true()
    }

    /// Whether the user can sign in by something other than a certificate.
    pub fn has_other_credentials(&self) -> bool {
        self.other_sign_in().is_some()
    }

    pub fn other_sign_in(&self) -> Option<SignIn> {
        SignIn::of(&self.user)
    }
}

fn invalid(message: impl Into<String>) -> Flaw {
    Flaw::new(FlawKind::Invalid, message)
}

/// The `context`, `cluster` or `user` of this name.
fn named_entry<'a>(document: &'a Yaml, kind: &str, name: &str) -> Result<&'a Yaml, Flaw> {
    for item in document.get(&format!("{kind}s")).items() {
        if item.get("name").text().unwrap_or("") == name {
            return Ok(item.get(kind));
        }
    }
    Err(invalid(format!("has no {kind} named {name:?}")))
}

fn decode_embedded<'a>(
    entry: &Yaml,
    entry_name: &'a str,
    field: Field,
    decoded: &mut Decoded<'a>,
) -> Result<Option<Arc<Material>>, Flaw> {
    let Some(data) = entry.get(field.data_key()).text() else {
        return Ok(None);
    };
    if let Some(material) = decoded.get(&(field, entry_name)) {
        return Ok(Some(material.clone()));
    }
    let Some(bytes) = decode_base64(data) else {
        let message = format!("has a {} that is not base64", field.data_key());
        return Err(Flaw::new(FlawKind::Corrupt, message));
    };
    let material = Arc::new(Material::parse(&bytes));
    decoded.insert((field, entry_name), material.clone());
    Ok(Some(material))
}

/// Go's decoder skips line ends, but no other white space.
fn decode_base64(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    if memchr::memchr3(b' ', b'\t', b'\x0c', text.as_bytes()).is_some() {
        return None;
    }
    pem::from_base64(text.as_bytes())
}

/// Every embedded value of every cluster and user, with the name of its entry.
pub(crate) fn embedded_values(document: &Yaml) -> Vec<(Field, &str, &Yaml)> {
    let mut values = Vec::new();
    for field in Field::ALL {
        let (list, kind) = match field {
            Field::Authority => ("clusters", "cluster"),
            Field::Certificate | Field::Key => ("users", "user"),
        };
        for item in document.get(list).items() {
            let value = item.get(kind).get(field.data_key());
            if value.text().is_some() {
                values.push((field, item.get("name").text().unwrap_or(""), value));
            }
        }
    }
    values
}

/// A kubeconfig with one context. The CA, the certificate and the key are each PEM to embed, or else a path.
pub(crate) fn render(server: &str, user: &str, [authority, certificate, key]: [&str; 3]) -> String {
    let authority = render_field(Field::Authority, authority);
    let certificate = render_field(Field::Certificate, certificate);
    let key = render_field(Field::Key, key);
    let server = quoted(server);
    let context = quoted(&format!("{user}@kubernetes"));
    let user = quoted(user);
    format!(
        "\
apiVersion: v1
kind: Config
clusters:
- name: kubernetes
  cluster:
    {authority}
    server: {server}
contexts:
- name: {context}
  context:
    cluster: kubernetes
    user: {user}
current-context: {context}
users:
- name: {user}
  user:
    {certificate}
    {key}
"
    )
}

fn render_field(field: Field, pem_or_path: &str) -> String {
    if pem_or_path.starts_with("-----") {
        format!(
            "{}: {}",
            field.data_key(),
            pem::to_base64(pem_or_path.as_bytes())
        )
    } else {
        format!("{}: {}", field.path_key(), quoted(pem_or_path))
    }
}

/// A JSON string is a YAML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::yaml;
    use crate::x509::fixtures;

    fn select(cluster: &str, user: &str) -> Result<Context, Flaw> {
        let document = yaml::document(&format!(
            "
current-context: x
contexts: [{{name: x, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{{cluster}}}}}]
users: [{{name: u, user: {{{user}}}}}]"
        ));
        Context::select(&document, None)
    }

    #[test]
    fn what_is_rendered_is_read_back() {
        let ca = fixtures::root("ca").certificate().clone();
        let document = yaml::document(&render(
            "https://lb:6443",
            "a: \"b\"",
            [&ca.to_pem(), "/a.crt", "/a #.key"],
        ));
        let context = Context::select(&document, None).unwrap();
        assert_eq!(context.user_name, "a: \"b\"");
        assert_eq!(
            context.cluster.get("server").text(),
            Some("https://lb:6443")
        );
        assert_eq!(
            context.embedded(Field::Authority).unwrap().chain(),
            Ok(vec![ca])
        );
        assert_eq!(context.path(Field::Key).text(), Some("/a #.key"));
        assert!(!context.has_other_credentials());
        let embedded = embedded_values(&document);
        assert!(matches!(
            embedded[..],
            [(Field::Authority, "kubernetes", _)]
        ));
    }

    #[test]
    fn what_client_go_refuses_is_a_flaw() {
        for (cluster, user, message) in [
            ("", "", "names no server for cluster \"c\""),
            (
                "server: s",
                "client-certificate: /a",
                "has a client certificate and no key",
            ),
            (
                "server: s",
                "client-certificate: /a, client-key: /a, client-key-data: AA==",
                "sets both client-key and client-key-data",
            ),
            (
                "server: s",
                "client-key-data: AAAA AA==",
                "has a client-key-data that is not base64",
            ),
            (
                "server: s, certificate-authority: /a, insecure-skip-tls-verify: true",
                "",
                "sets both a CA and insecure-skip-tls-verify",
            ),
        ] {
            assert_eq!(select(cluster, user).unwrap_err().message, message);
        }
    }

    #[test]
    fn a_context_must_be_named_and_exist() {
        let document = yaml::document("contexts: [{name: x, context: {cluster: c}}]");
        let message = |name| Context::select(&document, name).unwrap_err().message;
        assert_eq!(message(None), "sets no current-context");
        assert_eq!(message(Some("y")), "has no context named \"y\"");
        assert_eq!(message(Some("x")), "has no cluster named \"c\"");
    }

    #[test]
    fn contexts_with_one_cluster_and_user_are_one_group() {
        let document = yaml::document(
            "
current-context: b
clusters: [{name: c, cluster: {server: s}}]
contexts:
- {name: a, context: {cluster: c}}
- {name: lost, context: {cluster: gone}}
- {name: b, context: {cluster: c, namespace: other}}",
        );
        let [first, second] = &Contexts::of(&document).groups[..] else {
            panic!("there are not two groups");
        };
        assert_eq!(first.names, ["a", "b"]);
        assert!(first.is_current && first.context.is_ok());
        assert!(!second.is_current && second.context.is_err());
    }

    #[test]
    fn a_plugin_is_another_credential() {
        assert!(
            select("server: s", "auth-provider: {name: oidc}")
                .unwrap()
                .has_other_credentials()
        );
    }
}
