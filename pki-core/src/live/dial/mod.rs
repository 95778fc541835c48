//! Connections to servers, made from this machine or from a node, and judged by Go's rules.
//!
//! A [`dialler::Dialler`] says where to connect and as whom. A [`connector::Connector`] makes one
//! from a cluster's files, and an [`access::Access`] fills one in from the user's.

pub(super) mod access;
pub(super) mod connector;
pub(super) mod dialler;
pub(super) mod etcd;
pub(super) mod exchange;
pub(super) mod socket;
pub(super) mod stream;
pub(super) mod tls;
mod version;
