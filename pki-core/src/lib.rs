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
//!
//! # What stays the same
//!
//! - Reports are plain data whose fields are those of their JSON, and options are made by a constructor and then
//!   assigned to. Both may gain fields, and enums may gain variants.
//! - Messages are for people, and their wording may change. Match on [`Rule`], [`ErrorKind`] and other enums instead.
//! - Only [`Severity`], [`Verdict`], [`Time`] and the steps of a rotation have a meaningful order. The other enums are
//!   `Ord` so that they can be keys.
//! - serde is the only other crate that shows in the API.
//!
//! Whatever hands out a private key has `expose` in its name.
#![warn(missing_docs)]

mod apply;
mod audit;
mod check;
mod cluster;
mod config;
mod csr;
mod error;
mod explain;
#[cfg(test)]
mod fixture;
#[cfg(feature = "live")]
mod holders;
mod home;
mod inspect;
mod json;
mod layout;
mod list;
#[cfg(feature = "live")]
pub mod live;
mod mask;
mod model;
mod parallel;
mod plan;
mod render;
mod snapshot;
mod source;
mod store;
mod text;
mod time;
#[cfg(any(test, feature = "unstable"))]
#[doc(hidden)]
pub mod unstable;
mod x509;

pub use apply::{Export, HistoryEntry, Recovery, history, plan_rollback, recover};
pub use audit::audit;
pub use check::{
    CheckOptions, ClientCredential, End, Expiry, Fact, Finding, Ignore, Link, Member, NodeSummary,
    NotJudged, Refusal, Report, Rule, Setting, Verdict, check, verify_client, verify_server,
};
pub use config::kubeadm::Topology;
pub use csr::{Audit, AuditedRequest, RequestState, audit_requests};
pub use error::{Error, ErrorKind};
pub use explain::{Cause, Explainer, Explanation, LoggedFailure, Quote};
pub use inspect::{Inspected, ItemKind, inspect};
pub use layout::Role;
pub use list::{CertificateInfo, ListedCertificate, Listing, list};
pub use model::{LeafPolicy, LinkKind, ObjectRef, Realm, Severity, Versions};
pub use plan::{
    AuthorityRequest, Change, ClientProtocol, EtcdClientFiles, Instruction, IssueOptions,
    NewLayout, NodeRole, Operation, Plan, PlanSummary, ReaddressOptions, RefusedEdit, RenewOptions,
    RepairOptions, Restart, RotateOptions, RotationStep, SignedRequest, SigningRequest,
    SuppliedAuthority, Wave, expose_user_kubeconfig, issue_cluster, issue_etcd_client, issue_node,
    readdress, renew, repair, rotate_ca, sign_request,
};
pub use snapshot::Snapshot;
pub use source::{Collected, Sources, collect};
pub use store::{BecomeMethod, SshOptions};
pub use time::Time;
pub use x509::{
    Authority, Certificate, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme, Signer, Template,
    Usage,
};
