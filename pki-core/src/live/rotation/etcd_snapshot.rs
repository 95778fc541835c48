//! Saves etcd's data on a member's node before a rotation begins.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::home::HOME;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd;
use crate::live::options::LiveOptions;
use crate::store::{NodeStore, Op};

const SNAPSHOT_FILE: &str = "/var/lib/kubepki/etcd-before-rotation.db";

/// Takes it from the first member given. Without any, it does nothing.
pub(super) fn save(connector: &Connector, limit: Duration, live: &LiveOptions) -> Result<()> {
    let Some(member) = connector.etcd_members().next() else {
        return Ok(());
    };
    let store = connector.store(member.clients.node);
    let dialler = connector.for_server_as_client(&member.clients);
    let (Some(store), Some(dialler)) = (store, dialler) else {
        return Err(failed("no member can be reached"));
    };
    let partial = format!("{SNAPSHOT_FILE}.new");
    stream_to_node(&dialler, limit, store, &partial)?;
    store.perform(&[Op::Rename(partial, SNAPSHOT_FILE.into())])?;
    live.say(&format!(
        "saved an etcd snapshot as {}:{SNAPSHOT_FILE}",
        store.name
    ));
    Ok(())
}

fn stream_to_node(member: &Dialler, limit: Duration, store: &NodeStore, path: &str) -> Result<()> {
    let script = format!("umask 077; mkdir -p {HOME} && cat >{path}");
    let mut stream =
        |input: &mut dyn Write| etcd::snapshot(member, limit, input).map_err(io::Error::other);
    let is_written = store.feed(&script, &mut stream).map_err(failed)?;
    if !is_written {
        return Err(failed("the node could not write it"));
    }
    Ok(())
}

fn failed(why: impl Display) -> Error {
    Error::io("cannot save an etcd snapshot", why)
}
