//! The files by which a later run resumes a rotation. They are a stored format.

use std::collections::BTreeSet;

use super::rotation::{CaChange, Rotation, TokenKeyChange};
use crate::cluster::Cluster;
use crate::config::path;
use crate::home::ROTATION;
use crate::model::Location;
use crate::plan::edit::{Action, Edit, Proposal, to_pem};
use crate::plan::supplied::NewCa;
use crate::snapshot::{Node, Snapshot};
use crate::x509::{Certificate, PrivateKey};

/// The old public key, then the new private key.
const TOKEN_FILE: &str = "service-account.pem";
/// Ends the name of a file with the CAs between a new CA and its root.
const CHAIN_SUFFIX: &str = "-chain.pem";
/// Its presence says that the old keys are in hostile hands.
const COMPROMISED_FILE: &str = "compromised.conf";

impl Rotation {
    /// The rotation that an earlier run began.
    pub fn under_way(snapshot: &Snapshot) -> Option<Rotation> {
        let mut rotation = Rotation::default();
        let mut intermediates = Vec::new();
        for (name, file) in snapshot.nodes.iter().flat_map(Node::rotation_records) {
            let material = file.content.material();
            let certificates: Vec<Certificate> = material.certificates().cloned().collect();
            match (&certificates[..], material.key()) {
                _ if name.ends_with(CHAIN_SUFFIX) => intermediates.extend(certificates),
                ([old, new], key) => {
                    if rotation.cas.iter().all(|known| known.old != *old) {
                        let new = match key {
                            Ok(key) => NewCa::with_key(new.clone(), key.clone()),
                            Err(_) => NewCa::without_key(new.clone()),
                        };
                        rotation.cas.push(CaChange {
                            old: old.clone(),
                            new,
                        });
                    }
                }
                ([], Ok(key)) => {
                    let old = material
                        .public_keys()
                        .unwrap_or_default()
                        .into_iter()
                        .next();
                    rotation.token = old.map(|old| TokenKeyChange {
                        old,
                        new: key.clone(),
                    });
                }
                _ => rotation.is_compromised |= path::file_name(name) == COMPROMISED_FILE,
            }
        }
        for change in &mut rotation.cas {
            change.new.set_intermediates(&intermediates);
        }
        if rotation.is_empty() {
            None
        } else {
            Some(rotation)
        }
    }

    /// A new key is kept only on the nodes that hold the old one.
    pub(super) fn write_records(&self, cluster: &Cluster, why: &str, proposal: &mut Proposal) {
        let mut record = |node, name: &str, text: String| {
            let location = Location::file(node, path::join(ROTATION, name));
            proposal.add(Edit::new(location, Action::set_file(text), why));
        };
        for change in &self.cas {
            let CaChange { old, new } = change;
            let id = old.public_key().short_id().replace(':', "");
            let key = new
                .key
                .as_ref()
                .map(PrivateKey::expose_pem)
                .unwrap_or_default();
            let nodes: BTreeSet<_> = change
                .key_files(cluster)
                .iter()
                .map(|file| file.node)
                .collect();
            for node in nodes {
                record(
                    node,
                    &format!("{id}.pem"),
                    old.to_pem() + &new.cert.to_pem() + &key,
                );
                if !new.intermediates.is_empty() {
                    record(
                        node,
                        &format!("{id}{CHAIN_SUFFIX}"),
                        to_pem(&new.intermediates),
                    );
                }
                if self.is_compromised {
                    record(
                        node,
                        COMPROMISED_FILE,
                        "The old keys are compromised.\n".into(),
                    );
                }
            }
        }
        if let Some(TokenKeyChange { old, new }) = &self.token {
            for machine in cluster
                .machines
                .iter()
                .filter(|machine| machine.api.is_some())
            {
                record(machine.index, TOKEN_FILE, old.to_pem() + &new.expose_pem());
            }
        }
    }
}

pub(super) fn remove(snapshot: &Snapshot, why: &str, proposal: &mut Proposal) {
    for (index, node) in snapshot.nodes.iter().enumerate() {
        for (name, _) in node.rotation_records() {
            proposal.add(Edit::new(
                Location::file(index, name.clone()),
                Action::Remove,
                why,
            ));
        }
    }
}
