//! The bytes of a file, shared by all nodes that hold the same ones, and parsed at most once.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use zeroize::Zeroizing;

use crate::config::hosts::Hosts;
use crate::config::kubeconfig::{self, Context, Contexts};
use crate::config::yaml::{self, Dialect, Yaml};
use crate::text;
use crate::x509::{Flaw, FlawKind, Item, Material, PUBLIC_HALF};

const PEM_EXTENSIONS: [&str; 5] = [".crt", ".pem", ".key", ".cer", ".cert"];

/// The rarer parses are boxed, which keeps the many certificates and keys small.
#[derive(Default)]
pub(crate) struct Content {
    bytes: Zeroizing<Vec<u8>>,
    material: OnceLock<Arc<Material>>,
    yaml: OnceLock<Box<Result<Yaml, Flaw>>>,
    /// Why client-go cannot load it as a kubeconfig.
    load_flaw: OnceLock<Option<Box<Flaw>>>,
    kubeconfig: OnceLock<Box<Result<Context, Flaw>>>,
    contexts: OnceLock<Box<Contexts>>,
    /// A bundle has recorded that it was a kubeconfig.
    is_broken_kubeconfig: bool,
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
            load_flaw: Some(Box::new(flaw)).into(),
            is_broken_kubeconfig: true,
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

    /// Whether it is meant as a kubeconfig, be it sound or not.
    pub fn is_kubeconfig(&self) -> bool {
        if self.is_broken_kubeconfig {
            return true;
        }
        // This spares most files the parser.
        let text = self.text();
        if !["context", "cluster", "users"]
            .iter()
            .any(|word| text.contains(word))
        {
            return false;
        }
        match self.yaml() {
            Ok(document) => kubeconfig::is_kubeconfig(document),
            Err(_) => kubeconfig::resembles_kubeconfig(&text),
        }
    }

    /// The document, if client-go can load it as a kubeconfig.
    pub fn loaded_kubeconfig(&self) -> Result<&Yaml, &Flaw> {
        let flaw = self.load_flaw.get_or_init(|| {
            let document = self.yaml().ok()?;
            kubeconfig::check_loads(document).err().map(Box::new)
        });
        match flaw {
            Some(flaw) => Err(flaw),
            None => self.yaml(),
        }
    }

    /// There are none if the file does not load.
    pub fn contexts(&self) -> &Contexts {
        self.contexts.get_or_init(|| {
            let contexts = self.loaded_kubeconfig().map(Contexts::of);
            Box::new(contexts.unwrap_or_default())
        })
    }

    /// The current context.
    pub fn kubeconfig(&self) -> Result<&Context, &Flaw> {
        let selected = self.kubeconfig.get_or_init(|| {
            Box::new(match self.loaded_kubeconfig() {
                Ok(document) => Context::select(document, None),
                Err(flaw) => Err(flaw.clone()),
            })
        });
        selected.as_ref().as_ref()
    }

    /// Why Go reads nothing in a file whose name or content shows that it is meant as a certificate or key.
    pub fn pem_damage(&self, name: &str) -> Option<&Flaw> {
        let material = self.material();
        let flaw = material.damage().filter(|_| material.items.is_empty())?;
        let is_named_so = PEM_EXTENSIONS.iter().any(|end| name.ends_with(end));
        let is_meant = match flaw.kind {
            FlawKind::Cut | FlawKind::Corrupt => true,
            FlawKind::Encoding if !text::is_utf16(&self.bytes) => {
                // These two are often DER.
                let salvaged = Material::salvage(&self.bytes);
                !matches!(salvaged.items[..], [(Item::Crl(_) | Item::Request(_), _)])
            }
            _ => is_named_so,
        };
        (is_meant && !self.is_kubeconfig()).then_some(flaw)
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
    let document = yaml::first_document(bytes, Dialect::Kubernetes)
        .map_err(|why| Flaw::new(FlawKind::Invalid, format!("is not valid YAML ({why})")))?;
    if document.is_null() {
        Err(Flaw::new(FlawKind::Empty, "is empty"))
    } else if document.is_map() {
        Ok(document)
    } else {
        Err(Flaw::new(FlawKind::Invalid, "is not a YAML map"))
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
    is_of_bundle: bool,
}

impl Interner {
    /// A bundle records which kubeconfigs did not load. The others did, whatever stands for their secrets now.
    pub fn of_bundle() -> Interner {
        Interner {
            is_of_bundle: true,
            ..Interner::default()
        }
    }

    pub fn intern(&self, bytes: Vec<u8>) -> Arc<Content> {
        let hash = self.hasher.hash_one(&bytes);
        let fresh = Content::new(bytes);
        if self.is_of_bundle {
            fresh.load_flaw.get_or_init(|| None);
        }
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
