//! One connection: who dials whom, and by which address.

use std::net::IpAddr;
use std::sync::Arc;

use super::client::Client;
use super::file_use::Credential;
use super::server::Server;
use crate::config::url::Url;
use crate::model::{ClientKind, LinkKind, Origin, Severity};
use crate::x509::Host;

#[derive(Clone, Debug)]
pub(crate) struct ClusterLink {
    pub kind: LinkKind,
    /// Which etcd cluster it belongs to. It is 0 for the links of Kubernetes.
    pub etcd_cluster: usize,
    pub client: Arc<Client>,
    pub target: Target,
    pub dial: Option<Arc<Dial>>,
    pub importance: Importance,
    /// Set if an end is a Kubernetes object.
    pub objects: Option<Arc<ObjectEnds>>,
}

#[derive(Debug, Default)]
pub(crate) struct ObjectEnds {
    /// The name of the source that has the objects.
    pub source: Arc<str>,
    /// The path of the object that stands for each end.
    pub client: Option<Arc<str>>,
    pub server: Option<Arc<str>>,
    /// What the objects do not show, and the verdict depends on.
    pub lacks: Option<String>,
    /// An index into the objects' callers.
    pub caller: Option<usize>,
    /// For an etcd member, an index into the objects' pods.
    pub dialling_pod: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Known(Arc<Server>),
    /// A server on a node that was not given, by the best name known.
    Absent(Arc<str>),
}

/// How much a link's failure matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Importance {
    /// A report lists it, and the cluster needs it.
    Listed,
    /// A report lists it, but the cluster does not need it.
    Optional,
    /// It is not listed. It stands for clients that surely exist and cannot be seen.
    Implied,
    /// It is not listed. It stands for clients that may exist.
    Possible,
}

impl Importance {
    pub fn is_listed(self) -> bool {
        matches!(self, Importance::Listed | Importance::Optional)
    }

    pub fn severity(self) -> Severity {
        match self {
            Importance::Listed | Importance::Implied => Severity::Error,
            Importance::Optional | Importance::Possible => Severity::Warning,
        }
    }
}

/// Where a client connects to, and how that is known.
#[derive(Clone, Debug)]
pub(crate) struct Dial {
    pub url: Url,
    pub origin: Origin,
    /// The address comes from the hosts file, not from a setting, so a certificate that lacks it may still be right.
    pub is_guess: bool,
    /// The address that the connection comes from, where the server minds.
    pub source: Option<IpAddr>,
    pub is_balanced: bool,
    /// A kubeconfig's current context is for another cluster: neither its address nor its CA is of this one.
    pub is_foreign: bool,
    pub terminator: Option<TlsTerminator>,
}

/// A balancer that decrypts the connection on its way.
#[derive(Clone, Debug)]
pub(crate) struct TlsTerminator {
    pub node: usize,
    pub origin: Origin,
}

impl Dial {
    pub fn new(url: Url, origin: &Origin) -> Dial {
        Dial {
            url,
            origin: origin.clone(),
            is_guess: false,
            source: None,
            is_balanced: false,
            is_foreign: false,
            terminator: None,
        }
    }
}

/// Names one link before a plan, after it, and in a live trial.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LinkId {
    kind: LinkKind,
    client_node: usize,
    client: ClientKind,
    /// Two kubeconfigs of a node may have one file name.
    kubeconfig: Option<Arc<str>>,
    server: ServerId,
    url: Option<Url>,
    /// The objects at its ends, and the certificate served. The pods of one Service may serve several.
    objects: Option<Box<[Option<Arc<str>>; 3]>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum ServerId {
    Known { node: usize, name: Arc<str> },
    Absent(Arc<str>),
}

impl ClusterLink {
    /// A listed link whose address is not known.
    pub fn new(kind: LinkKind, client: &Arc<Client>, target: Target) -> ClusterLink {
        ClusterLink {
            kind,
            etcd_cluster: 0,
            client: client.clone(),
            target,
            dial: None,
            importance: Importance::Listed,
            objects: None,
        }
    }

    pub fn id(&self) -> LinkId {
        let server = match &self.target {
            Target::Known(server) => ServerId::Known {
                node: server.node,
                name: server.program.name.clone(),
            },
            Target::Absent(name) => ServerId::Absent(name.clone()),
        };
        let kubeconfig = self.client.kubeconfig.as_ref();
        LinkId {
            kind: self.kind,
            client_node: self.client.node,
            client: self.client.kind.clone(),
            kubeconfig: kubeconfig.map(|file| file.path().clone()),
            server,
            url: self.dial.as_ref().map(|dial| dial.url.clone()),
            objects: self.objects.as_ref().map(|ends| {
                let served = self
                    .server_credential()
                    .map(|pair| pair.cert.path().clone());
                Box::new([ends.client.clone(), ends.server.clone(), served])
            }),
        }
    }

    pub fn server(&self) -> Option<&Arc<Server>> {
        match &self.target {
            Target::Known(server) => Some(server),
            Target::Absent(_) => None,
        }
    }

    pub fn leads_to(&self, server: &Arc<Server>) -> bool {
        self.server()
            .is_some_and(|reached| Arc::ptr_eq(reached, server))
    }

    pub fn is_foreign(&self) -> bool {
        self.dial.as_ref().is_some_and(|dial| dial.is_foreign)
    }

    /// The setting that gives the address dialled.
    pub fn dial_origin(&self) -> Origin {
        match &self.dial {
            Some(dial) => dial.origin.clone(),
            None => Origin::Found,
        }
    }

    /// The name that the client verifies.
    pub fn host(&self) -> Option<&Host> {
        match &self.client.server_name {
            Some(name) => Some(name),
            None => Some(&self.dial.as_ref()?.url.host),
        }
    }

    pub fn server_credential(&self) -> Option<&Arc<Credential>> {
        self.server()?.credential_for(self.host())
    }
}
