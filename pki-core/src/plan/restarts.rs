//! Restarts, as a plan shows them.

use serde::{Deserialize, Serialize};

use super::schedule::Cost;
use crate::model::ObjectRef;

/// A component that must restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Restart {
    /// The node.
    pub node: String,
    /// The component.
    pub component: String,
    /// A shell command that does it on that node, if kubepki knows one.
    pub command: Option<String>,
    /// The workload, if it is no program of a node. Its command then runs wherever kubectl does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
}

/// Restarts that are finished, and healthy, before the next begin.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Wave {
    /// What restarts, in order.
    pub restarts: Vec<Restart>,
    /// The API server that is kept down while its etcd member is away.
    pub held: Option<Restart>,
    /// What the cluster may lose for the duration.
    pub warnings: Vec<String>,
    #[serde(skip)]
    #[cfg_attr(
        not(feature = "live"),
        expect(dead_code, reason = "only live restarts weigh them")
    )]
    pub(crate) costs: Vec<Cost>,
}

impl Cost {
    pub(crate) fn warning(self) -> &'static str {
        match self {
            Cost::LastApiServer => "no other API server is known to serve, so the API may pause",
            Cost::OnlyVoter => "etcd has one voting member, so it pauses",
            Cost::UnprovenQuorum => "too few other members could be asked, so etcd may pause",
            Cost::Split => {
                "restarted members cannot talk to the others, so etcd pauses until most have restarted"
            }
            Cost::Quorum => "too few other voting members serve, so etcd would lose its quorum",
        }
    }
}
