//! A plan as a value. The public fields are those of its JSON.

use serde::{Deserialize, Serialize};

use super::restarts::{Restart, Wave};
use super::write::Write;
use crate::check::{Fact, Finding, Link};
use crate::config::address::AddressMove;
use crate::model::ObjectRef;
use crate::snapshot::Snapshot;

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) instructions: Vec<Instruction>,
    /// It is for a new etcd member, which the others would refuse.
    #[serde(skip)]
    pub(crate) is_unadmitted: bool,
    #[serde(skip)]
    pub(crate) writes: Vec<Write>,
    /// In the order in which they are safe: what trusts comes before what is trusted.
    #[serde(skip)]
    pub(crate) object_writes: Vec<Write>,
    #[serde(skip)]
    pub(crate) after: Snapshot,
    #[serde(skip)]
    pub(crate) rollback: RollbackInfo,
}

/// What a [`Plan`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    /// [`repair`](crate::repair).
    Repair,
    /// [`renew`](crate::renew).
    Renew,
    /// [`issue_node`](crate::issue_node) or [`issue_cluster`](crate::issue_cluster).
    Issue,
    /// One step of a CA rotation.
    RotateCa,
    /// [`plan_rollback`](crate::plan_rollback).
    Rollback,
    /// [`Plan::import`].
    Import,
    /// [`readdress`](crate::readdress).
    Readdress,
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
            Operation::Readdress => "readdress",
        }
    }
}

/// How a change stands to rollbacks. Journals store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RollbackInfo {
    /// The change that this one undoes.
    pub undoes: Option<String>,
    /// It dropped an old CA, which is not brought back.
    #[serde(default)]
    pub is_final: bool,
    /// It changed a node's address. etcd's member list and the ConfigMaps follow the files, both ways.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<AddressMove>,
}

/// Something that a person does once the files are in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Instruction {
    /// The node on which to do it.
    pub node: String,
    /// What it is for.
    pub purpose: String,
    /// Shell commands or flags, to be copied as they stand.
    pub lines: Vec<String>,
}

/// One file of a [`Plan`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The node.
    pub node: String,
    /// The file, with symlinks resolved.
    pub path: String,
    /// The object and key, if it is no file. `node` is then the source's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Why it changes.
    pub reasons: Vec<String>,
    /// Old against new.
    pub differences: Vec<Fact>,
}

/// A certificate request for a CA whose key is elsewhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// A change that a [`Plan`] leaves out, because it could make things worse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RefusedEdit {
    /// The node.
    pub node: String,
    /// The file that stays as it is. `None` if the reason holds for every file.
    pub path: Option<String>,
    /// The object and key, if it is no file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Why.
    pub reason: String,
    /// What a person should do.
    pub fix: String,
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

    /// What a person does next, in order.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// Whether no file and no object changes.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.object_writes.is_empty()
    }

    /// The cluster as it will be: the plan, applied in memory.
    pub fn snapshot_after(&self) -> &Snapshot {
        &self.after
    }

    pub(crate) fn set_waves(&mut self, waves: Vec<Wave>) {
        self.restarts = waves
            .iter()
            .flat_map(|wave| wave.restarts.clone())
            .collect();
        self.waves = waves;
    }

    /// Takes in all of `part` but its snapshot.
    pub(super) fn absorb(&mut self, part: Plan) {
        self.changes.extend(part.changes);
        self.heals.extend(part.heals);
        self.restarts.extend(part.restarts);
        self.waves.extend(part.waves);
        self.requests.extend(part.requests);
        self.refused.extend(part.refused);
        self.remaining.extend(part.remaining);
        self.notes.extend(part.notes);
        self.unseen_nodes.extend(part.unseen_nodes);
        self.writes.extend(part.writes);
    }

    pub(super) fn empty(operation: Operation) -> Plan {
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
            instructions: Vec::new(),
            is_unadmitted: false,
            writes: Vec::new(),
            object_writes: Vec::new(),
            after: Snapshot::default(),
            rollback: RollbackInfo::default(),
        }
    }
}
