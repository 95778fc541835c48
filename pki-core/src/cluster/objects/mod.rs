//! The PKI inside a cluster: webhooks, aggregated APIs, etcd in pods, and what Ingresses serve.
//!
//! A source adds each object to an [`Inventory`], which keeps little of it. `settle` then follows Services to pods
//! and mounts to Secrets, and gives the snapshot's node of objects. From that, `links` derives a cluster like any other.

mod container;
mod control_plane;
pub(crate) mod dns;
mod inventory;
mod kept;
mod links;
mod members;
mod network;
mod ownership;
mod serving;
mod settle;
pub(crate) mod system;
mod wanted;

pub(crate) use control_plane::{control_plane_of, may_be_of_nodes};
pub(crate) use inventory::Inventory;
pub(crate) use kept::as_kept;
pub(super) use links::derive;
