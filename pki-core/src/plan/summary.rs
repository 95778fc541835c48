//! A plan that was read back from its JSON.

use serde::Deserialize;

use super::data::{Change, Instruction, Operation, RefusedEdit, SigningRequest};
use super::restarts::{Restart, Wave};
use crate::check::{Finding, Link};
use crate::error::Result;
use crate::json;

/// What a [`Plan`](crate::Plan) says of itself. Its JSON holds no file's content, so this cannot be applied.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct PlanSummary {
    /// What it is for.
    pub operation: Operation,
    /// Its name in the [`history`](crate::history).
    pub title: String,
    /// The files that change.
    pub changes: Vec<Change>,
    /// The links that fail before it, and not after.
    pub heals: Vec<Link>,
    /// What will not notice the change by itself, in the order in which to restart it.
    pub restarts: Vec<Restart>,
    /// The restarts, in waves. The first release wrote none.
    #[serde(default)]
    pub waves: Vec<Wave>,
    /// Whether the waves rest on the health of the running cluster.
    #[serde(default)]
    pub observed: bool,
    /// Certificates for which no node given holds the CA's key.
    pub requests: Vec<SigningRequest>,
    /// The changes that are left out because they could make things worse.
    #[serde(default)]
    pub refused: Vec<RefusedEdit>,
    /// The errors that the cluster will have afterwards.
    pub remaining: Vec<Finding>,
    /// What else a person should know or do.
    pub notes: Vec<String>,
    /// etcd members that the given nodes name, and that were not given.
    pub unseen_nodes: Vec<String>,
    /// What a person does next, in order.
    #[serde(default)]
    pub instructions: Vec<Instruction>,
}

impl PlanSummary {
    /// Reads what `kubepki repair --format json` and its like wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// If it is no such plan, or names an operation or a rule that only a later release has.
    pub fn from_json(json: &[u8]) -> Result<PlanSummary> {
        json::printed(json, "plan")
    }
}
