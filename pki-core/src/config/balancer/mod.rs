//! Load balancers in front of API servers, with one parser for each program.

mod address_list;
mod envoy;
mod haproxy;
mod nginx;
mod routes;

pub(crate) use address_list::address_list;
pub(crate) use envoy::envoy;
pub(crate) use haproxy::haproxy;
pub(crate) use nginx::nginx;
pub(crate) use routes::Balancer;
