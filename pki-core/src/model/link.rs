//! The kinds of link and of client, and the CAs that links rest on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The kinds of connection in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkKind {
    /// An etcd member dials another.
    EtcdPeer,
    /// An API server, etcdctl or etcd's own gateway dials a member.
    EtcdClient,
    /// A kubeconfig's user, or a pod, dials an API server.
    ApiserverClient,
    /// An API server dials a kubelet.
    Kubelet,
    /// An API server passes a request on to an aggregated API.
    FrontProxy,
    /// One API server signs a token, and one verifies it.
    ServiceAccount,
    /// An API server calls an admission or conversion webhook.
    Webhook,
    /// An API server dials an aggregated API.
    Apiservice,
    /// A client from outside dials an Ingress or a Gateway.
    Ingress,
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            LinkKind::EtcdPeer => "etcd-peer",
            LinkKind::EtcdClient => "etcd-client",
            LinkKind::ApiserverClient => "apiserver-client",
            LinkKind::Kubelet => "kubelet",
            LinkKind::FrontProxy => "front-proxy",
            LinkKind::ServiceAccount => "service-account",
            LinkKind::Webhook => "webhook",
            LinkKind::Apiservice => "apiservice",
            LinkKind::Ingress => "ingress",
        })
    }
}

/// What a CA is trusted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Realm {
    /// etcd's members and clients.
    Etcd,
    /// API servers, their clients and kubelets.
    Kubernetes,
    /// The API server as a proxy to aggregated APIs.
    FrontProxy,
}

impl Realm {
    pub(crate) fn of(kind: LinkKind) -> Realm {
        match kind {
            LinkKind::EtcdPeer | LinkKind::EtcdClient => Realm::Etcd,
            LinkKind::FrontProxy => Realm::FrontProxy,
            _ => Realm::Kubernetes,
        }
    }
}

impl LinkKind {
    /// Whether its client trusts a `caBundle`.
    pub(crate) fn has_bundle(self) -> bool {
        matches!(self, LinkKind::Webhook | LinkKind::Apiservice)
    }

    pub(crate) fn is_etcd(self) -> bool {
        matches!(self, LinkKind::EtcdPeer | LinkKind::EtcdClient)
    }
}

/// Who dials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ClientKind {
    /// A program, by its name, that is set up by its flags.
    Program(Arc<str>),
    /// Whoever loads the kubeconfig of this file name.
    Kubeconfig(Arc<str>),
    Etcdctl,
    /// etcd's HTTP gateway, which dials its own member.
    Gateway,
    /// Pods that dial the `kubernetes` Service.
    Pods,
    /// Whoever dials a name that a server advertises.
    Anyone,
}

impl ClientKind {
    pub fn name(&self) -> &str {
        match self {
            ClientKind::Program(name) | ClientKind::Kubeconfig(name) => name,
            ClientKind::Etcdctl => "etcdctl",
            ClientKind::Gateway => "grpc-gateway",
            ClientKind::Pods => "pods",
            ClientKind::Anyone => "any client",
        }
    }
}
