//! A node's files as a bundle holds them.
//!
//! Masking what looks secret would miss whatever does not. So no text is copied: a kubeconfig or a table of the system
//! is written anew from what kubepki reads in it, and of any other file only public PEM blocks are kept.

mod kubeconfig;
mod material;
mod system;

use crate::config::kubeconfig::has_several_entries;
use crate::model::Field;
use crate::snapshot::setup::Setup;
use crate::snapshot::{Content, File, Node};

/// These words tell a certificate, even a damaged one. So they are kept.
const TELLING_WORDS: &str = "BEGIN CERT";

/// Whether the file is written anew as a kubeconfig.
pub(super) fn keeps_kubeconfig(content: &Content) -> bool {
    content.is_kubeconfig() && content.loaded_kubeconfig().is_ok()
}

pub(super) fn file(file: &File, node: &Node, setup: &Setup) -> Vec<u8> {
    if let Some(table) = system::table(file, node, setup) {
        return table.into_bytes();
    }
    let original = &file.content;
    let kept = Content::new(match original.yaml() {
        Ok(document) if keeps_kubeconfig(original) => {
            kubeconfig::public_part(document).into_bytes()
        }
        _ => material::public_part(original.bytes()),
    });
    let mut bytes = kept.bytes().to_vec();
    if original.text().contains(TELLING_WORDS) && !kept.text().contains(TELLING_WORDS) {
        bytes.extend(format!("\n# {TELLING_WORDS}\n").bytes());
    }
    // A repair leaves a damaged kubeconfig alone if it holds more than it would write.
    if original.is_kubeconfig()
        && !keeps_kubeconfig(original)
        && has_several_entries(&original.text())
    {
        bytes.extend(b"\n# context: context:\n");
    }
    // A damaged key that every user may read is still a finding.
    if original.is_secret() && !kept.is_secret() {
        bytes.extend(format!("\n# {}\n", Field::Key.data_key()).bytes());
    }
    bytes
}
