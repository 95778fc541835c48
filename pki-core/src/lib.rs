//! Inspects and repairs the PKI of etcd and Kubernetes clusters.
//!
//! A certificate is never right or wrong alone: it is right *for a connection*. [`check`] derives every
//! connection from the nodes' real configuration, judges each as the Go programs at its ends would, and
//! traces the failures to the files to change.
//!
//! ```no_run
//! use pki_core::{CheckOptions, Sources, Time, check};
//!
//! let mut sources = Sources::new();
//! sources.add_path("./nodes")?;
//! for finding in check(&sources.read()?, &CheckOptions::at(Time::now()))?.findings {
//!     println!("{}[{}] on {}: {}", finding.severity, finding.rule, finding.node, finding.message);
//! }
//! # Ok::<(), pki_core::Error>(())
//! ```
#![warn(missing_docs)]

mod apply;
mod check;
mod cluster;
mod config;
mod csr;
mod error;
mod explain;
mod inventory;
mod json;
mod layout;
#[cfg(feature = "live")]
pub mod live;
mod mask;
mod parallel;
mod plan;
mod rule;
mod snapshot;
mod source;
mod text;
mod time;
#[cfg(feature = "unstable")]
#[doc(hidden)]
pub mod unstable;
mod x509;

pub use apply::{Record, Recovery, history, recover, rollback};
pub use check::{
    CheckOptions, End, Expiry, Fact, Finding, Ignore, Link, Member, NodeSummary, Refusal, Report, Setting, Verdict,
    check, verify_client, verify_server,
};
pub use cluster::LinkKind;
pub use config::kubeadm::Topology;
pub use csr::{Audit, AuditedRequest, RequestState, audit_requests};
pub use error::{Error, ErrorKind};
pub use explain::{Cause, Explainer, Explanation, LoggedFailure, Quote};
pub use inventory::{Description, Inspected, Listed, inspect, list};
pub use plan::{
    Change, IssueOptions, NodeRole, Plan, Realm, RenewOptions, RepairOptions, Request, Restart, Signed, issue_cluster,
    issue_node, issue_user, renew, repair, sign_request,
};
pub use rule::{Rule, Severity};
pub use snapshot::Snapshot;
pub use source::{Sources, SshOptions, collect};
pub use time::Time;
pub use x509::{Authority, Certificate, KeyAlgorithm, PrivateKey, Signer, Template, Usage};
