//! The bytes of a file, shared by all nodes that hold the same ones, and parsed at most once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use zeroize::Zeroizing;

use crate::config::hosts::Hosts;
use crate::config::kubeconfig::Context;
use crate::config::yaml::{self, Yaml};
use crate::text;
use crate::x509::{Flaw, Material};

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
        Arc::new(Content { bytes: bytes.into().into(), ..Content::default() })
    }

    /// What a bundle keeps of a kubeconfig that had this flaw.
    pub fn of_broken_kubeconfig(bytes: Vec<u8>, flaw: Flaw) -> Arc<Content> {
        Arc::new(Content { bytes: bytes.into(), kubeconfig: Box::new(Err(flaw)).into(), ..Content::default() })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        text::decode(&self.bytes)
    }

    pub fn material(&self) -> &Arc<Material> {
        self.material.get_or_init(|| Arc::new(Material::parse(&self.bytes)))
    }

    /// The first document, which must be a map.
    pub fn yaml(&self) -> Result<&Yaml, &Flaw> {
        let parse = || match yaml::documents(&self.bytes).map(|documents| documents.into_iter().next()) {
            Ok(Some(document)) if document.is_map() => Ok(document),
            Ok(Some(_)) => Err(Flaw::new("invalid", "is not a YAML map")),
            Ok(None) => Err(Flaw::new("empty", "is empty")),
            Err(why) => Err(Flaw::new("invalid", format!("is not valid YAML ({why})"))),
        };
        (**self.yaml.get_or_init(|| Box::new(parse()))).as_ref()
    }

    /// The current context.
    pub fn kubeconfig(&self) -> Result<&Context, &Flaw> {
        let select = || Context::select(self.yaml().map_err(Flaw::clone)?, None);
        (**self.kubeconfig.get_or_init(|| Box::new(select()))).as_ref()
    }

    pub fn hosts(&self) -> &Arc<Hosts> {
        self.hosts.get_or_init(|| Arc::new(Hosts::parse(&String::from_utf8_lossy(&self.bytes))))
    }

    /// Whether it holds a private key, in a PEM block or in a kubeconfig.
    pub fn is_secret(&self) -> bool {
        [&b"PRIVATE KEY-----"[..], b"client-key-data", crate::x509::PUBLIC_HALF.as_bytes()]
            .iter()
            .any(|mark| memchr::memmem::find(&self.bytes, mark).is_some())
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
        let (hash, fresh) = (self.hasher.hash_one(&bytes), Content::new(bytes));
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let first = known.entry(hash).or_insert_with(|| fresh.clone());
        if first.bytes() == fresh.bytes() { first.clone() } else { fresh }
    }
}
