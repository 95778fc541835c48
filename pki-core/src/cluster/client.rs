//! The end of a connection that dials.

use std::sync::Arc;

use super::file_use::{Credential, FileUse, Trust};
use super::program::Program;
use crate::config::kubeconfig::SignIn;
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
    /// Set if it is a context of a person's own kubeconfig.
    pub personal: Option<Arc<PersonalContext>>,
    /// Where its settings are written.
    pub origin: Origin,
}

/// A context that only a person uses. It may be for any cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct PersonalContext {
    /// Of all contexts with its cluster and user. There is none if it stands for a file that cannot be used.
    pub names: Vec<String>,
    pub is_current: bool,
    /// The file holds no other login.
    pub is_alone: bool,
    /// The account in whose home the file lies.
    pub account: Option<String>,
    pub other_sign_in: Option<SignIn>,
    /// It is one of its machine's [`asides`](super::Machine::asides).
    pub is_aside: bool,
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
            personal: None,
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

    pub fn is_aside(&self) -> bool {
        self.personal
            .as_ref()
            .is_some_and(|context| context.is_aside)
    }

    /// Its kubeconfig, its CA file, its certificate and its key, as far as it has them.
    pub fn files(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        let pair = self
            .credential
            .iter()
            .flat_map(|pair| [&pair.cert, &pair.key]);
        self.kubeconfig.iter().chain(self.trust.file()).chain(pair)
    }

    /// Its kubeconfig, if its program cannot load that.
    pub fn broken_kubeconfig(&self) -> Option<&Arc<FileUse>> {
        let kubeconfig = self.kubeconfig.as_ref();
        kubeconfig.filter(|file| file.problem.is_some())
    }
}
