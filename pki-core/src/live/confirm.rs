//! Asks the running servers whether they would accept the result of a plan.

use super::LiveOptions;
use super::exchange::Dialler;
use super::reach::Reach;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::plan::restarts;
use crate::{Operation, Plan, Sources};

/// Stops a plan that the running servers contradict: the CA that most files hold may be one that no process has loaded.
///
/// # Errors
/// If a server that will not restart would refuse a certificate that the plan gives to a client which works today.
pub fn confirm(plan: &Plan, sources: &Sources, options: &LiveOptions) -> Result<()> {
    // A rollback returns to files that the servers once ran on.
    if plan.is_empty()
        || plan.operation == Operation::Rollback
        || !sources.handles.iter().any(|handle| handle.facts.is_live)
    {
        return Ok(());
    }
    let snapshot = sources.read()?;
    let (before, after) = (Cluster::derive(&snapshot), Cluster::derive(plan.snapshot_after()));
    let (old, new) = (Reach::new(sources, &before, options.timeout), Reach::new(sources, &after, options.timeout));
    let readers = restarts::needs(&after, &plan.writes);
    let issuer = |dialler: &Dialler| {
        (
            dialler.roots.clone(),
            dialler.pair.as_ref().map(|(chain, _)| (chain[0].issuer(), chain[0].authority_key_id().to_vec())),
        )
    };
    let links = before.links.iter().zip(&after.links).filter(|(link, later)| {
        link.weight.is_listed() && link.client.name == later.client.name && link.client.credential.is_some()
    });
    let untouched = links.filter(|(link, _)| {
        link.server()
            .is_some_and(|server| !readers.contains_key(&(server.program.kind, server.node, &*server.program.name)))
    });
    let changed: Vec<_> = untouched
        .filter_map(|(link, later)| Some((link, old.link(link)?, new.link(later)?)))
        .filter(|(_, was, is)| issuer(was) != issuer(is))
        .collect();
    let is_contradicted = |(_, was, is): &(_, Dialler, Dialler)| {
        was.greet().works() && Some(is.greet()).is_some_and(|later| later.was_answered() && !later.works())
    };
    match changed.iter().zip(sources.each(&changed, is_contradicted)).find(|(_, is_so)| *is_so) {
        Some(((link, was, _), _)) => Err(Error::refused(format!(
            "the running server at {} accepts {} on {} as it is, and would refuse it after this plan: its files hold a CA that it has not \
             loaded; see `kubepki check --live`, and name the right side with --trust",
            was.url.address(),
            link.client.name,
            before.machines[link.client.node].name
        ))),
        None => Ok(()),
    }
}
