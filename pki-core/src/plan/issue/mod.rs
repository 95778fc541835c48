//! Certificates for a cluster, a node or a user that has none yet.

mod cluster;
mod common;
mod node;
mod user;

#[cfg(any(test, feature = "unstable"))]
pub(crate) use cluster::NewCluster;
pub use cluster::issue_cluster;
pub use common::IssueOptions;
pub use node::{NodeRole, issue_node};
pub use user::expose_user_kubeconfig;
