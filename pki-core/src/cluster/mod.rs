//! Nodes, components, credentials and links, derived from a snapshot.
//!
//! Each node is read alone: `discover` finds its programs, and `components` turns their settings into clients and
//! servers. Then `links` works out who dials whom.

mod client;
mod components;
mod convention;
mod derive;
mod discover;
mod file_use;
mod installer;
mod known;
mod link;
#[cfg(feature = "live")]
mod link_map;
mod links;
mod loose;
mod machine;
mod membership;
pub(crate) mod objects;
mod people;
mod problem;
mod program;
mod purpose;
mod read;
mod rotated;
mod scan;
mod server;
pub(crate) mod setup;
mod trust_index;
mod trust_vote;

pub(crate) use client::{Client, Identity, PersonalContext};
pub(crate) use components::Redirect;
pub(crate) use derive::Cluster;
#[cfg(feature = "live")]
pub(crate) use discover::{find_units, recognise};
pub(crate) use file_use::{Credential, FileKind, FileUse, Trust};
pub(crate) use known::is_known;
pub(crate) use link::{ClusterLink, Dial, Importance, LinkId, ObjectEnds, Target, TlsTerminator};
#[cfg(feature = "live")]
pub(crate) use link_map::LinkMap;
pub(crate) use links::first_address;
pub(crate) use links::is_localhost;
pub(crate) use loose::{LooseLeaf, LooseSet};
pub(crate) use machine::EtcdMember;
pub(crate) use machine::{ApiClient, Machine};
pub(crate) use membership::Membership;
pub(crate) use problem::{Problem, ProblemKind};
pub(crate) use program::{Launch, Program};
pub(crate) use purpose::Purpose;
pub(crate) use rotated::RotatedPair;
pub(crate) use scan::{MAX_SEARCH_DEPTH, MAX_SEARCH_ENTRIES};
pub(crate) use server::{ClientAuth, Server};
pub(crate) use trust_index::TrustIndex;
pub(crate) use trust_vote::{TrustDomain, TrustStore, TrustVote};
