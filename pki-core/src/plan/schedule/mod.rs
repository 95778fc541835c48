//! Orders restarts into waves, from health alone. Nothing here knows of files or connections.

mod scheduler;
mod state;
#[cfg(test)]
mod tests;
mod wave;

#[cfg(feature = "live")]
pub(crate) use scheduler::Scheduler;
pub(crate) use scheduler::schedule;
pub(crate) use state::{
    ClusterState, Cost, EtcdCluster, Health, MemberState, Need, Process, UnseenVoter,
};
pub(crate) use wave::{ScheduledWave, Step};
