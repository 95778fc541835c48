//! How a certificate in a Secret could be issued again. Advice and repair both ask here, so they agree.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::keyring::Keyring;
use crate::check::context::CheckContext;
use crate::cluster::{ClusterLink, Credential, FileUse, Trust};
use crate::model::ObjectName;
use crate::snapshot::objects::{Metadata, Objects};
use crate::x509::{Certificate, Usage, leads_to};

pub(crate) enum Signing {
    /// Its verifiers trust this CA, whose key is in the Secret's namespace.
    Under(Certificate),
    /// It signs itself, so each of these bundles must gain it.
    Itself(Vec<Arc<FileUse>>),
    /// Only these bundles verify it, so they can gain a CA that is made for it alone.
    NewCa(Vec<Arc<FileUse>>),
    /// With what a person must do.
    Impossible(String),
}

/// The links of each certificate, with the part that it plays there.
pub(crate) struct Uses<'a> {
    context: &'a CheckContext<'a>,
    objects: &'a Objects,
    by_path: HashMap<&'a str, Vec<(&'a ClusterLink, Usage)>>,
    /// By namespace. Each is made when it is first needed.
    keyrings: RefCell<HashMap<String, Rc<Keyring<'a>>>>,
}

impl<'a> Uses<'a> {
    pub fn new(context: &'a CheckContext<'a>, objects: &'a Objects) -> Uses<'a> {
        let mut by_path: HashMap<&str, Vec<_>> = HashMap::new();
        for link in &context.cluster.links {
            for (pair, part) in [
                (link.server_credential(), Usage::Server),
                (link.client.credential.as_ref(), Usage::Client),
            ] {
                if let Some(pair) = pair {
                    by_path
                        .entry(pair.cert.path())
                        .or_default()
                        .push((link, part));
                }
            }
        }
        Uses {
            context,
            objects,
            by_path,
            keyrings: RefCell::default(),
        }
    }

    pub fn of(&self, path: &str) -> &[(&'a ClusterLink, Usage)] {
        self.by_path.get(path).map_or(&[], Vec::as_slice)
    }

    /// The pair of which `file` is a half.
    pub fn pair_of(&self, file: &FileUse) -> Option<&'a Arc<Credential>> {
        self.context.cluster.machines[0].credential_of(file)
    }

    pub fn signing(&self, pair: &Credential) -> Signing {
        let mut pools: Vec<Arc<FileUse>> = Vec::new();
        let mut has_only_bundles = true;
        let mut has_unseen_verifier = false;
        for (link, part) in self.of(pair.cert.path()) {
            let trust = match (part, link.server()) {
                (Usage::Server, _) => &link.client.trust,
                (Usage::Client, Some(server)) => &server.trust,
                (Usage::Client, None) => &Trust::Unseen,
            };
            has_only_bundles &= link.kind.has_bundle();
            has_unseen_verifier |= trust.verifies() && trust.file().is_none();
            if let Some(pool) = trust
                .file()
                .filter(|pool| !pools.iter().any(|known| known.is_at(pool)))
            {
                pools.push(pool.clone());
            }
        }
        if let Some(ca) = self.signer(pair, &pools) {
            return Signing::Under(ca);
        }
        if !has_only_bundles || has_unseen_verifier {
            return Signing::Impossible(
                "Have its CA issue it again; no Secret in its namespace holds that CA's key".into(),
            );
        }
        if self.context.cluster.node(0).facts.is_live && !self.objects.knows_every_caller {
            return Signing::Impossible(
                "It needs a new CA, and kubepki may not list all that might trust the old one"
                    .into(),
            );
        }
        let metadata = pools
            .iter()
            .filter_map(|pool| self.objects.metadata_at(pool.path()));
        if let Some(advice) = metadata.filter_map(owners_advice).next() {
            return Signing::Impossible(format!(
                "It needs a new CA, and so a new caBundle. {advice}"
            ));
        }
        match pair.leaf() {
            Some(leaf)
                if leaf.is_self_issued() && !pair.has_wrong_key() && pair.key.key().is_some() =>
            {
                Signing::Itself(pools)
            }
            _ => Signing::NewCa(pools),
        }
    }

    /// A key in another namespace is never used: whoever may write one namespace's objects could have any name signed.
    fn signer(&self, pair: &Credential, pools: &[Arc<FileUse>]) -> Option<Certificate> {
        let secret = ObjectName::of(pair.cert.path())?;
        let keyring = self.keyring(&secret.namespace);
        let mut wanted: Vec<&Certificate> = Vec::new();
        if pools.is_empty() {
            wanted.extend(keyring.issuers.of(pair.leaf()?));
        } else {
            let trusted: Vec<_> = pools.iter().map(|pool| pool.certificates()).collect();
            wanted.extend(pools.iter().flat_map(|pool| pool.material.certificates()));
            wanted.extend(&keyring.signers);
            wanted.retain(|ca| {
                keyring.holder_of(ca).is_some()
                    && trusted
                        .iter()
                        .all(|pool| leads_to(pool, std::slice::from_ref(ca)))
            });
        }
        wanted.retain(|ca| {
            ca.may_sign() && ca.is_valid_at(self.context.now) && Some(*ca) != pair.leaf()
        });
        let best = wanted
            .into_iter()
            .max_by_key(|ca| (pair.is_issued_by(ca), ca.not_after()));
        best.cloned()
    }

    /// The Secret in `namespace` that has the key of `ca`.
    pub fn holder_of_key(&self, namespace: &str, ca: &Certificate) -> Option<&'a ObjectName> {
        self.keyring(namespace).holder_of(ca)
    }

    /// Whether the namespace of `path` has the key of `ca`.
    pub fn has_key_beside(&self, path: &str, ca: &Certificate) -> bool {
        ObjectName::of(path)
            .is_some_and(|object| self.holder_of_key(&object.namespace, ca).is_some())
    }

    fn keyring(&self, namespace: &str) -> Rc<Keyring<'a>> {
        let node = self.context.cluster.node(0);
        let mut keyrings = self.keyrings.borrow_mut();
        let keyring = keyrings
            .entry(namespace.into())
            .or_insert_with(|| Keyring::of(node, self.objects, namespace).into());
        keyring.clone()
    }
}

/// What to do in place of a change that a controller would undo.
pub(crate) fn owners_advice(metadata: &Metadata) -> Option<String> {
    let owner = metadata.controller.as_ref()?;
    Some(format!(
        "It is managed by {}, which would undo a change: {}",
        owner.owner, owner.advice
    ))
}
