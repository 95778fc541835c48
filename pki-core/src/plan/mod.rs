//! Repair, renewal, issuing and the steps of a rotation, as values. Nothing here writes.

mod authority;
mod bench;
mod certify;
pub(crate) mod clusters;
mod difference;
mod edit;
mod effect;
pub(crate) mod fresh;
mod guard;
mod issue;
mod kubeconfigs;
mod lasting;
mod profile;
mod proof;
mod recorded;
mod renew;
mod repair;
pub(crate) mod restarts;
#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only a live rotation takes the steps one by one"))]
pub(crate) mod rotate;
mod rotate_steps;
#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only live restarts observe health"))]
pub(crate) mod schedule;
mod sign;
pub(crate) mod unseen;

use std::sync::Arc;

pub use guard::RefusedEdit;
pub use issue::{IssueOptions, NodeRole, expose_user_kubeconfig, issue_cluster, issue_node};
pub use renew::{RenewOptions, renew};
pub use repair::{RepairOptions, repair};
pub use restarts::{Restart, Wave};
use serde::{Deserialize, Serialize};
pub use sign::{SignedRequest, sign_request};

use crate::error::{Error, Result};
use crate::snapshot::{Content, Stat};
use crate::x509::Host;
use crate::{Fact, Finding, Link, Snapshot};

/// A change to a cluster's files. Nothing is written until [`Plan::apply`], and its JSON holds no secret.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
pub struct Plan {
    pub(crate) operation: Operation,
    pub(crate) title: String,
    pub(crate) changes: Vec<Change>,
    pub(crate) heals: Vec<Link>,
    pub(crate) restarts: Vec<Restart>,
    pub(crate) waves: Vec<Wave>,
    /// Whether the waves rest on observed health.
    pub(crate) observed: bool,
    pub(crate) requests: Vec<SigningRequest>,
    pub(crate) refused: Vec<RefusedEdit>,
    pub(crate) remaining: Vec<Finding>,
    pub(crate) notes: Vec<String>,
    pub(crate) unseen_nodes: Vec<String>,
    #[serde(skip)]
    pub(crate) writes: Vec<Write>,
    #[serde(skip)]
    pub(crate) after: Snapshot,
    #[serde(skip)]
    pub(crate) undoing: Undoing,
}

/// What a [`Plan`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    /// [`repair`].
    Repair,
    /// [`renew`].
    Renew,
    /// [`issue_node`] or [`issue_cluster`].
    Issue,
    /// One step of a CA rotation.
    RotateCa,
    /// [`plan_rollback`](crate::plan_rollback).
    Rollback,
    /// [`Plan::import`].
    Import,
}

impl Operation {
    fn title(self) -> &'static str {
        match self {
            Operation::Repair => "repair",
            Operation::Renew => "renew",
            Operation::Issue => "issue",
            Operation::RotateCa => "rotate-ca",
            Operation::Rollback => "rollback",
            Operation::Import => "apply",
        }
    }
}

/// How a change stands to rollbacks. Journals store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Undoing {
    /// The change that this one undoes.
    pub undoes: Option<String>,
    /// It dropped an old CA, which is not brought back.
    #[serde(default)]
    pub is_final: bool,
}

/// One file of a [`Plan`].
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The node.
    pub node: String,
    /// The file, with symlinks resolved.
    pub path: String,
    /// Why it changes.
    pub reasons: Vec<String>,
    /// Old against new.
    pub differences: Vec<Fact>,
}

/// A certificate request for a CA whose key is elsewhere.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SigningRequest {
    /// A name for its file.
    pub file_name: String,
    /// The node that waits for it.
    pub node: String,
    /// The file that will hold the certificate.
    pub path: String,
    /// The CA that must sign it.
    pub authority: String,
    /// The request.
    pub pem: String,
}

/// One path, before and after.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub node: Arc<str>,
    pub path: Arc<str>,
    pub old: State,
    pub new: State,
}

#[derive(Clone, Debug)]
pub(crate) enum State {
    Absent,
    File(Arc<Content>, Stat),
    Symlink(String),
}

impl State {
    pub fn content(&self) -> Option<&Content> {
        if let State::File(content, _) = self { Some(content) } else { None }
    }
}

impl Plan {
    /// What it is for.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Its name in the [`history`](crate::history), such as `rotate-ca reissue`.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The files that change.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The links that fail now, and will not.
    pub fn heals(&self) -> &[Link] {
        &self.heals
    }

    /// What will not notice the change by itself, in the order in which to restart it.
    pub fn restarts(&self) -> &[Restart] {
        &self.restarts
    }

    /// The restarts, in waves. They suppose that everything serves, unless the plan [is observed](Plan::is_observed).
    pub fn waves(&self) -> &[Wave] {
        &self.waves
    }

    /// Whether the waves rest on the health of the running cluster, as those from `live::schedule` do.
    pub fn is_observed(&self) -> bool {
        self.observed
    }

    /// Certificates for which no node given holds the CA's key.
    pub fn requests(&self) -> &[SigningRequest] {
        &self.requests
    }

    /// The changes that were called for, and are left out because they could make things worse.
    pub fn refused(&self) -> &[RefusedEdit] {
        &self.refused
    }

    /// The errors that the cluster will have afterwards.
    pub fn remaining(&self) -> &[Finding] {
        &self.remaining
    }

    /// What else a person should know or do.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// etcd members that the given nodes name, and that were not given.
    pub fn unseen_nodes(&self) -> &[String] {
        &self.unseen_nodes
    }

    /// Whether no file changes.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The cluster as it will be: the plan, applied in memory.
    pub fn snapshot_after(&self) -> &Snapshot {
        &self.after
    }

    pub(crate) fn set_waves(&mut self, waves: Vec<Wave>) {
        self.restarts = waves.iter().flat_map(|wave| wave.restarts.clone()).collect();
        self.waves = waves;
    }

    fn empty(operation: Operation) -> Plan {
        Plan {
            operation,
            title: operation.title().into(),
            changes: Vec::new(),
            heals: Vec::new(),
            restarts: Vec::new(),
            waves: Vec::new(),
            observed: false,
            requests: Vec::new(),
            refused: Vec::new(),
            remaining: Vec::new(),
            notes: Vec::new(),
            unseen_nodes: Vec::new(),
            writes: Vec::new(),
            after: Snapshot::default(),
            undoing: Undoing::default(),
        }
    }
}

fn node_named(snapshot: &Snapshot, name: &str) -> Result<usize> {
    let found = snapshot.node_names().position(|own| own == name);
    found.ok_or_else(|| {
        Error::usage(format!("there is no node {name:?} among {}", crate::text::some_of(snapshot.node_names())))
    })
}

fn host_named(text: &str) -> Result<Host> {
    let is_name = !text.is_empty()
        && text.len() <= 253
        && !text.starts_with(['.', '-'])
        && text.trim_start_matches("*.").chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    Some(Host::parse(text))
        .filter(|host| host.ip().is_some() || is_name)
        .ok_or_else(|| Error::usage(format!("{text:?} is not a host name or an address")))
}
