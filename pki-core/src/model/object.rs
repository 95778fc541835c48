//! Kubernetes objects, and the paths under which a snapshot keeps their values.
//!
//! The objects of a cluster are held as one more node, whose files are their keys: `/Secret/NAMESPACE/NAME/KEY`. A
//! pod's volumes are then mounts of those folders, and all that judges or changes a file serves for a key too.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A Kubernetes object, or one of its keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ObjectRef {
    /// Such as `Secret`.
    pub kind: String,
    /// There is none for an object of the whole cluster.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// A key of its data, or the field that holds a `caBundle`.
    pub key: Option<String>,
}

impl ObjectRef {
    /// `None` if the path is a file's.
    pub(crate) fn at(path: &str) -> Option<ObjectRef> {
        let (object, key) = ObjectName::at(path)?;
        Some(ObjectRef {
            kind: object.kind.to_string(),
            namespace: object.kind.is_namespaced().then_some(object.namespace),
            name: object.name,
            key: key.map(String::from),
        })
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind)?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)?;
        match &self.key {
            Some(key) => write!(f, ", {key}"),
            None => Ok(()),
        }
    }
}

/// The kinds that kubepki reads.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display, strum::EnumString,
)]
pub(crate) enum ObjectKind {
    ValidatingWebhookConfiguration,
    MutatingWebhookConfiguration,
    CustomResourceDefinition,
    #[strum(serialize = "APIService")]
    ApiService,
    ConfigMap,
    Secret,
    Service,
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    Ingress,
    Gateway,
    Issuer,
    ClusterIssuer,
}

impl ObjectKind {
    /// Those that have the API server dial a Service or a URL.
    pub const CALLERS: [ObjectKind; 4] = [
        ObjectKind::ValidatingWebhookConfiguration,
        ObjectKind::MutatingWebhookConfiguration,
        ObjectKind::CustomResourceDefinition,
        ObjectKind::ApiService,
    ];
    pub const WORKLOADS: [ObjectKind; 3] = [
        ObjectKind::Deployment,
        ObjectKind::StatefulSet,
        ObjectKind::DaemonSet,
    ];

    /// Empty for the core group.
    pub fn group(self) -> &'static str {
        use ObjectKind::*;
        match self {
            ValidatingWebhookConfiguration | MutatingWebhookConfiguration => {
                "admissionregistration.k8s.io"
            }
            CustomResourceDefinition => "apiextensions.k8s.io",
            ApiService => "apiregistration.k8s.io",
            ConfigMap | Secret | Service | Pod => "",
            Deployment | StatefulSet | DaemonSet => "apps",
            Ingress => "networking.k8s.io",
            Gateway => "gateway.networking.k8s.io",
            Issuer | ClusterIssuer => "cert-manager.io",
        }
    }

    /// Its name in URLs and in RBAC rules.
    pub fn resource(self) -> String {
        match self {
            ObjectKind::Ingress => "ingresses".into(),
            _ => format!("{self}s").to_ascii_lowercase(),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !ObjectKind::CALLERS.contains(&self) && self != ObjectKind::ClusterIssuer
    }

    /// The URL path of its objects in one namespace, or in all if that is empty.
    pub fn collection_url(self, namespace: &str) -> String {
        let mut url = match self.group() {
            "" => "/api/v1".to_string(),
            group => format!("/apis/{group}/v1"),
        };
        if !namespace.is_empty() {
            url += &format!("/namespaces/{}", in_url(namespace));
        }
        format!("{url}/{}", self.resource())
    }
}

/// A name comes from another object, and must not lead to some other URL.
pub(crate) fn in_url(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// It is stored as its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ObjectName {
    pub kind: ObjectKind,
    /// Empty if the kind has none.
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    pub fn new(kind: ObjectKind, namespace: &str, name: &str) -> ObjectName {
        // Kubernetes allows no slash in either, but a file may hold anything.
        let part = |text: &str| text.replace('/', "\u{fffd}");
        ObjectName {
            kind,
            namespace: if kind.is_namespaced() {
                part(namespace)
            } else {
                String::new()
            },
            name: part(name),
        }
    }

    /// The object at `path`, and the key if the path goes on to one.
    pub fn at(path: &str) -> Option<(ObjectName, Option<&str>)> {
        let (kind, mut rest) = path.strip_prefix('/')?.split_once('/')?;
        let kind: ObjectKind = kind.parse().ok()?;
        let mut namespace = "";
        if kind.is_namespaced() {
            (namespace, rest) = rest.split_once('/')?;
        }
        Some(match rest.split_once('/') {
            Some((name, key)) => (ObjectName::new(kind, namespace, name), Some(key)),
            None => (ObjectName::new(kind, namespace, rest), None),
        })
    }

    /// The object that `path` is of.
    pub fn of(path: &str) -> Option<ObjectName> {
        Some(ObjectName::at(path)?.0)
    }

    pub fn path(&self) -> String {
        match self.kind.is_namespaced() {
            true => format!("/{}/{}/{}", self.kind, self.namespace, self.name),
            false => format!("/{}/{}", self.kind, self.name),
        }
    }

    pub fn key_path(&self, key: &str) -> Arc<str> {
        format!("{}/{key}", self.path()).into()
    }

    /// Another object of the same namespace.
    pub fn beside(&self, kind: ObjectKind, name: &str) -> ObjectName {
        ObjectName::new(kind, &self.namespace, name)
    }

    pub fn url(&self) -> String {
        format!(
            "{}/{}",
            self.kind.collection_url(&self.namespace),
            in_url(&self.name)
        )
    }
}

impl From<ObjectName> for String {
    fn from(object: ObjectName) -> String {
        object.path()
    }
}

impl TryFrom<String> for ObjectName {
    type Error = &'static str;

    fn try_from(path: String) -> Result<ObjectName, Self::Error> {
        ObjectName::of(&path).ok_or("an object's name is of no kind that this kubepki knows")
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.is_namespaced() {
            true => write!(f, "{} {}/{}", self.kind, self.namespace, self.name),
            false => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_back_to_its_object_and_key() {
        for kind in [ObjectKind::Secret, ObjectKind::ApiService] {
            let object = ObjectName::new(kind, "shop", "a/b");
            assert_eq!(ObjectName::at(&object.path()), Some((object.clone(), None)));
            assert_eq!(
                ObjectName::at(&object.key_path("k")),
                Some((object, Some("k")))
            );
        }
        assert_eq!(ObjectName::at("/etc/kubernetes/pki/ca.crt"), None);
    }

    #[test]
    fn a_name_cannot_lead_to_another_url() {
        let object = ObjectName::new(ObjectKind::Ingress, "shop", "a?watch=1");
        assert_eq!(
            object.url(),
            "/apis/networking.k8s.io/v1/namespaces/shop/ingresses/a%3Fwatch%3D1"
        );
    }
}
