//! The end of a connection that dials.

use std::sync::Arc;

use super::file_use::{Credential, FileUse, Trust};
use super::program::Program;
use crate::model::{ClientKind, Origin};
use crate::x509::{Go, Host};

#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub node: usize,
    pub kind: ClientKind,
    pub go: Go,
    pub trust: Trust,
    pub credential: Option<Arc<Credential>>,
    pub identity: Identity,
    /// The name that it verifies, where that is not the one that it dials.
    pub server_name: Option<Host>,
    /// It signs in with a token or the like, which files cannot judge.
    pub has_token: bool,
    /// The key with which it signs service-account tokens.
    pub token_key: Option<Arc<FileUse>>,
    /// The kubeconfig that describes it, as a whole.
    pub kubeconfig: Option<Arc<FileUse>>,
    /// Where its settings are written.
    pub origin: Origin,
}

/// Who a client must turn out to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Identity {
    #[default]
    Anyone,
    /// With this common name, and a member of the group if one is given.
    User {
        name: String,
        group: Option<&'static str>,
        /// If not, the name rests on a guess at the node's own.
        is_certain: bool,
    },
    /// A member of any of these groups.
    Member(&'static [&'static str]),
}

impl Client {
    pub fn new(node: usize, kind: ClientKind, trust: Trust, origin: Origin) -> Client {
        Client {
            node,
            kind,
            go: Go::ASSUMED,
            trust,
            credential: None,
            identity: Identity::Anyone,
            server_name: None,
            has_token: false,
            token_key: None,
            kubeconfig: None,
            origin,
        }
    }

    pub fn of_program(node: usize, program: &Program, trust: Trust, origin: Origin) -> Client {
        let kind = if program.is_etcdctl() {
            ClientKind::Etcdctl
        } else {
            ClientKind::Program(program.name.clone())
        };
        Client {
            go: program.go(),
            ..Client::new(node, kind, trust, origin)
        }
    }

    /// It stands for clients that kubepki cannot see, so their sign-in is not judged.
    pub fn unseen(node: usize, kind: ClientKind, trust: Trust, origin: Origin) -> Client {
        Client {
            has_token: true,
            ..Client::new(node, kind, trust, origin)
        }
    }

    pub fn name(&self) -> &str {
        self.kind.name()
    }

    /// Its kubeconfig, if its program cannot load that.
    pub fn broken_kubeconfig(&self) -> Option<&Arc<FileUse>> {
        let kubeconfig = self.kubeconfig.as_ref();
        kubeconfig.filter(|file| file.problem.is_some())
    }
}
