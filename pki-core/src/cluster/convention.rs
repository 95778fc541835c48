//! How far convention may be believed.
//!
//! Where no configuration is found, kubepki goes by an installer's file names. That is right for a copy of a folder, and
//! for a node that is being installed. But a node that has run without some of those files was set up in another way,
//! by an installer that has no table here. There, a file that only convention expects is not missed, and not made.

use super::machine::Machine;
use super::program::Program;
use crate::layout::{Component, SIGNS_OF_RUNNING};
use crate::model::{Omission, Origin};
use crate::snapshot::View;

/// Whether a kubelet or an etcd member has ever started on the node.
pub(super) fn has_run(view: &View) -> bool {
    let mut has_any = false;
    // No short cut: over ssh, all are then asked for in one round.
    for sign in SIGNS_OF_RUNNING {
        has_any |= view.exists(sign);
    }
    has_any
}

impl Machine {
    /// Whether the node has run, and speaks against the settings that convention gives `program`.
    pub(super) fn doubts_convention(&self, program: &Program, view: &View) -> bool {
        let is_unsupported = if program.is_assumed {
            !self.bears_out_guesses(view)
        } else {
            is_client_without_pair(program, view)
        };
        is_unsupported && has_run(view)
    }

    /// Every file that was guessed is there. A worker has too few files to show whose they are.
    fn bears_out_guesses(&self, view: &View) -> bool {
        let mut has_server = false;
        let mut lacks_file = false;
        for program in &self.programs {
            has_server |= is_server(program.kind);
            for (_, value) in program.settings.iter() {
                if program.is_assumed && value.text.starts_with('/') {
                    lacks_file |= !view.exists(&value.text);
                }
            }
        }
        has_server && !lacks_file
    }
}

pub(super) fn is_server(kind: Component) -> bool {
    matches!(kind, Component::Etcd | Component::ApiServer)
}

/// Nothing needs such a client, so its pair may never have been made. If its CA is gone too, the folder was lost.
fn is_client_without_pair(program: &Program, view: &View) -> bool {
    let lacks = |flag| {
        program.settings.get(flag).is_some_and(|name| {
            matches!(name.origin, Origin::Convention { .. }) && !view.exists(&name.text)
        })
    };
    program.kind == Component::EtcdClient && lacks("cert") && lacks("key") && !lacks("cacert")
}

/// For a server whose guessed settings are in doubt.
pub(super) fn unread_server(program: &Program) -> Option<Omission> {
    if !is_server(program.kind) {
        return None;
    }
    let mut flags = ["tls-cert-file", "cert-file", "peer-cert-file"].into_iter();
    let file = flags.find_map(|flag| program.settings.get(flag))?;
    let reason = format!(
        "the settings of {} were not found, and the node's files do not follow {}",
        program.name,
        file.origin.name()
    );
    Some(Omission::of_server(&file.text, reason))
}
