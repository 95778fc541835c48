//! Repair, renewal, issuing and the steps of a rotation, as values. Nothing here writes.
//!
//! A planner makes a proposal of edits. The guard reviews it, and what passes goes into a working copy of the cluster.
//! `proof` checks that copy, and only then is there a [`Plan`].

mod arguments;
mod authority;
mod certify;
mod clusters;
mod data;
mod difference;
mod edit;
mod follow_up;
mod guard;
mod issue;
pub(crate) mod objects;
pub(crate) mod process_table;
mod profile;
mod proof;
mod readdress;
pub(crate) mod readers;
mod recorded;
mod renew;
mod repair;
#[cfg(feature = "live")]
pub(crate) mod restart_options;
mod restarts;
pub(crate) mod rotate;
#[cfg_attr(
    not(feature = "live"),
    expect(dead_code, reason = "only live restarts observe health")
)]
pub(crate) mod schedule;
mod sign;
mod summary;
mod supplied;
pub(crate) mod unseen;
mod working_copy;
mod write;

pub(crate) use data::RollbackInfo;
pub use data::{Change, Instruction, Operation, Plan, RefusedEdit, SigningRequest};
#[cfg(any(test, feature = "unstable"))]
pub(crate) use issue::NewCluster;
pub use issue::{
    ClientProtocol, EtcdClientFiles, IssueOptions, NewLayout, NodeRole, expose_user_kubeconfig,
    issue_cluster, issue_etcd_client, issue_node,
};
pub use readdress::{ReaddressOptions, readdress};
pub use renew::{RenewOptions, renew};
pub use repair::{RepairOptions, repair};
pub use restarts::{Restart, Wave};
pub use rotate::{RotateOptions, RotationStep, rotate_ca};
pub use sign::{SignedRequest, sign_request};
pub use summary::PlanSummary;
#[cfg(all(test, feature = "live"))]
pub(crate) use supplied::NewCa;
pub use supplied::{AuthorityRequest, SuppliedAuthority};
pub(crate) use write::{FileState, Write};
