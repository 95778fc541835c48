//! The controller manager, the scheduler and kube-proxy, which take the same flags.

use std::sync::Arc;

use super::opener::{Loading, Opener, PairFlags, SERVING_PAIR};
use crate::cluster::client::Client;
use crate::cluster::file_use::{FileKind, Trust};
use crate::cluster::machine::Machine;
use crate::cluster::program::Program;
use crate::layout::Role;

/// Each takes `-cert-file` and `-key-file`.
const SIGNER_FLAGS: [&str; 5] = [
    "cluster-signing",
    "cluster-signing-kubelet-client",
    "cluster-signing-kubelet-serving",
    "cluster-signing-kube-apiserver-client",
    "cluster-signing-legacy-unknown",
];

impl Machine {
    pub(super) fn add_controller(
        &mut self,
        program: &Arc<Program>,
        opener: &mut Opener,
        role: Role,
    ) {
        let mut opened = Vec::new();
        for (flag, role) in [
            ("kubeconfig", role),
            ("authentication-kubeconfig", Role::User),
            ("authorization-kubeconfig", Role::User),
        ] {
            if let Some(name) = program.settings.get(flag)
                && !opened.contains(&&name.text)
            {
                opened.push(&name.text);
                self.add_kubeconfig(Some(program), name, role, opener);
            }
        }

        // No link leads to its own port, but it does not start without these.
        opener.pair(
            program,
            Role::ComponentServer,
            SERVING_PAIR,
            Loading::OnChange,
        );
        for flag in ["client-ca-file", "requestheader-client-ca-file"] {
            opener.setting(program, flag, FileKind::Pool, Loading::OnChange);
        }

        if let Some(file) =
            opener.setting(program, "root-ca-file", FileKind::Pool, Loading::AtStart)
        {
            self.pod_trust = Some(file);
        }
        for signer in SIGNER_FLAGS {
            let flags = PairFlags {
                cert: &format!("{signer}-cert-file"),
                key: &format!("{signer}-key-file"),
            };
            opener.pair(program, Role::Ca, flags, Loading::AtStart);
        }
        let flag = "service-account-private-key-file";
        if let Some(key) = opener.setting(program, flag, FileKind::Key, Loading::AtStart) {
            let mut signer =
                Client::of_program(self.index, program, Trust::Anything, key.origin.clone());
            signer.token_key = Some(key);
            self.token_signers.push(signer.into());
        }
    }
}
