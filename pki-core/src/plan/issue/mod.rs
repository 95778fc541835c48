//! Certificates for a cluster, a node or a user that has none yet.

mod cluster;
mod common;
mod etcd_client;
mod etcd_start;
mod joining;
mod node;
mod user;

#[cfg(any(test, feature = "unstable"))]
pub(crate) use cluster::NewCluster;
pub use cluster::issue_cluster;
pub use common::{IssueOptions, NewLayout};
pub use etcd_client::{ClientProtocol, EtcdClientFiles, issue_etcd_client};
pub use node::{NodeRole, issue_node};
pub use user::expose_user_kubeconfig;
