//! Works out who dials whom.

mod api_clients;
mod api_servers;
mod etcd_clients;
mod etcd_peers;
mod in_cluster;
mod router;

pub(crate) use api_servers::first_address;
pub(super) use router::Router;
pub(crate) use router::{NodeProblem, is_localhost};

use self::router::Links;
use super::machine::Machine;
use crate::snapshot::Snapshot;

pub(super) fn find(snapshot: &Snapshot, machines: &[Machine]) -> Links {
    let mut router = Router::new(snapshot, machines);
    let members = router.link_etcd_peers();
    router.link_etcd_clients(&members);
    router.link_api_clients();
    router.link_api_servers();
    router.link_from_objects();
    router.found
}
