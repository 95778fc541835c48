//! A node's files as a bundle holds them.
//!
//! Masking what looks secret would miss whatever does not. So no text is copied: a kubeconfig or a table of the system
//! is written anew from what kubepki reads in it, and of any other file only public PEM blocks are kept.

mod kubeconfig;
mod material;
mod system;

use crate::model::Field;
use crate::snapshot::setup::Setup;
use crate::snapshot::{Content, File, Node};

/// Among loose files, these words tell a kubeconfig and a certificate, even a damaged one. So they are kept.
const TELLING_WORDS: [&str; 2] = ["current-context", "BEGIN CERT"];

pub(super) fn file(file: &File, node: &Node, setup: &Setup) -> Vec<u8> {
    if let Some(table) = system::table(file, node, setup) {
        return table.into_bytes();
    }
    let original = &file.content;
    let kept = Content::new(match original.yaml() {
        Ok(document) if original.kubeconfig().is_ok() => {
            kubeconfig::public_part(document).into_bytes()
        }
        _ => material::public_part(original.bytes()),
    });
    let mut bytes = kept.bytes().to_vec();
    for word in TELLING_WORDS {
        if original.text().contains(word) && !kept.text().contains(word) {
            bytes.extend(format!("\n# {word}\n").bytes());
        }
    }
    // A damaged key that every user may read is still a finding.
    if original.is_secret() && !kept.is_secret() {
        bytes.extend(format!("\n# {}\n", Field::Key.data_key()).bytes());
    }
    bytes
}
