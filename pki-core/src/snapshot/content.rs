//! The bytes of a file, shared by all nodes that hold the same ones, and parsed at most once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use zeroize::Zeroizing;

use crate::config::hosts::Hosts;
use crate::config::kubeconfig::Context;
use crate::config::yaml::{self, Yaml};
use crate::text;
use crate::x509::{Flaw, FlawKind, Material, PUBLIC_HALF};

/// The rarer parses are boxed, which keeps the many certificates and keys small.
#[derive(Default)]
pub(crate) struct Content {
    bytes: Zeroizing<Vec<u8>>,
    material: OnceLock<Arc<Material>>,
    yaml: OnceLock<Box<Result<Yaml, Flaw>>>,
    kubeconfig: OnceLock<Box<Result<Context, Flaw>>>,
    hosts: OnceLock<Arc<Hosts>>,
}

impl Content {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Arc<Content> {
        Arc::new(Content {
            bytes: bytes.into().into(),
            ..Content::default()
        })
    }

    /// What a bundle keeps of a kubeconfig that had this flaw.
    pub fn of_broken_kubeconfig(bytes: Vec<u8>, flaw: Flaw) -> Arc<Content> {
        Arc::new(Content {
            bytes: bytes.into(),
            kubeconfig: Box::new(Err(flaw)).into(),
            ..Content::default()
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text(&self) -> Cow<'_, str> {
        text::decode(&self.bytes)
    }

    pub fn material(&self) -> &Arc<Material> {
        self.material
            .get_or_init(|| Arc::new(Material::parse(&self.bytes)))
    }

    /// The first document, which must be a map.
    pub fn yaml(&self) -> Result<&Yaml, &Flaw> {
        let parsed = self.yaml.get_or_init(|| Box::new(first_map(&self.bytes)));
        parsed.as_ref().as_ref()
    }

    /// The current context.
    pub fn kubeconfig(&self) -> Result<&Context, &Flaw> {
        let selected = self.kubeconfig.get_or_init(|| {
            Box::new(match self.yaml() {
                Ok(document) => Context::select(document, None),
                Err(flaw) => Err(flaw.clone()),
            })
        });
        selected.as_ref().as_ref()
    }

    pub fn hosts(&self) -> &Arc<Hosts> {
        self.hosts
            .get_or_init(|| Arc::new(Hosts::parse(&String::from_utf8_lossy(&self.bytes))))
    }

    /// Whether it holds a private key, in a PEM block or in a kubeconfig.
    pub fn is_secret(&self) -> bool {
        ["PRIVATE KEY-----", "client-key-data", PUBLIC_HALF]
            .iter()
            .any(|mark| memchr::memmem::find(&self.bytes, mark.as_bytes()).is_some())
    }
}

fn first_map(bytes: &[u8]) -> Result<Yaml, Flaw> {
    let documents = yaml::documents(bytes)
        .map_err(|why| Flaw::new(FlawKind::Invalid, format!("is not valid YAML ({why})")))?;
    match documents.into_iter().next() {
        Some(document) if document.is_map() => Ok(document),
        Some(_) => Err(Flaw::new(FlawKind::Invalid, "is not a YAML map")),
        None => Err(Flaw::new(FlawKind::Empty, "is empty")),
    }
}

impl std::fmt::Debug for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Content({} bytes)", self.bytes.len())
    }
}

/// Hands out one [`Content`] for each distinct run of bytes.
#[derive(Default)]
pub(crate) struct Interner {
    hasher: RandomState,
    known: Mutex<HashMap<u64, Arc<Content>>>,
}

impl Interner {
    pub fn intern(&self, bytes: Vec<u8>) -> Arc<Content> {
        let hash = self.hasher.hash_one(&bytes);
        let fresh = Content::new(bytes);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let first = known.entry(hash).or_insert_with(|| fresh.clone());
        // Other bytes with the same hash go unshared.
        if first.bytes() == fresh.bytes() {
            first.clone()
        } else {
            fresh
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_bytes_share_one_content() {
        let interner = Interner::default();
        let first = interner.intern(b"a".to_vec());
        assert!(Arc::ptr_eq(&first, &interner.intern(b"a".to_vec())));
        assert_eq!(interner.intern(b"b".to_vec()).bytes(), b"b");
    }

    #[test]
    fn yaml_must_be_a_map() {
        let flaw = |text: &str| Some(Content::new(text).yaml().err()?.message.clone());
        assert_eq!(flaw("a: 1"), None);
        assert_eq!(flaw("- a").unwrap(), "is not a YAML map");
        assert_eq!(flaw("").unwrap(), "is empty");
    }

    #[test]
    fn a_secret_is_recognised_and_never_printed() {
        let content = Content::new("client-key-data: abc");
        assert!(content.is_secret());
        assert_eq!(format!("{content:?}"), "Content(20 bytes)");
        assert!(!Content::new("client-key: /a.key").is_secret());
    }
}
