//! The keys in one namespace's Secrets, and the CAs among them. A namespace may have thousands of Secrets.

use std::collections::{HashMap, HashSet};

use crate::model::ObjectName;
use crate::snapshot::Node;
use crate::snapshot::objects::Objects;
use crate::x509::{Certificate, Issuers, PublicKey};

pub(super) struct Keyring<'a> {
    /// The first Secret that has each key.
    holders: HashMap<&'a PublicKey, &'a ObjectName>,
    /// The namespace's CAs whose keys it has too.
    pub signers: Vec<&'a Certificate>,
    /// The same, for the search by a certificate.
    pub issuers: Issuers,
}

impl<'a> Keyring<'a> {
    pub fn of(node: &'a Node, objects: &'a Objects, namespace: &str) -> Keyring<'a> {
        let mut holders = HashMap::new();
        let mut signers = Vec::new();
        let mut seen = HashSet::new();
        for (secret, _) in objects.secrets_in(namespace) {
            for (_, file) in node.keys_of(secret) {
                let material = file.content.material();
                for key in material.keys() {
                    holders.entry(key.public_key()).or_insert(secret);
                }
                let certificates = material.certificates();
                signers.extend(certificates.filter(|cert| cert.is_ca() && seen.insert(*cert)));
            }
        }
        signers.retain(|ca| holders.contains_key(ca.public_key()));
        Keyring {
            holders,
            issuers: Issuers::among(signers.iter().copied()),
            signers,
        }
    }

    /// The Secret that has the key of `ca`.
    pub fn holder_of(&self, ca: &Certificate) -> Option<&'a ObjectName> {
        self.holders.get(ca.public_key()).copied()
    }
}
