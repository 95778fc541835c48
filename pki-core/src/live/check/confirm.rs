//! Asks the running servers whether they would accept the result of a plan.

use crate::cluster::{Cluster, ClusterLink, LinkMap};
use crate::error::{Error, Result};
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::options::LiveOptions;
use crate::plan::{Operation, Plan, readers};
use crate::source::Sources;

/// Stops a plan that the running servers contradict: the CA that most files hold may be one that no process has loaded.
///
/// # Errors
/// If a server that will not restart would refuse a certificate that the plan gives to a client which works today.
pub fn confirm(plan: &Plan, sources: &Sources, options: &LiveOptions) -> Result<()> {
    let is_any_live = sources.stores.iter().any(|store| store.facts.is_live);
    // A rollback returns to files that the servers once ran on.
    if plan.is_empty() || plan.operation == Operation::Rollback || !is_any_live {
        return Ok(());
    }
    let snapshot = sources.read_nodes()?;
    let before = Cluster::derive(&snapshot);
    let after = Cluster::derive(plan.snapshot_after());
    let changed = changed_links(
        plan,
        &Connector::new(sources, &before, options.timeout),
        &Connector::new(sources, &after, options.timeout),
    );
    let refusals = sources.each(&changed, |link| {
        if link.would_be_refused() {
            Err(link.refusal(&before))
        } else {
            Ok(())
        }
    });
    refusals.into_iter().collect()
}

/// A link whose client gets other CAs or another issuer, while its server goes on as it is.
struct ChangedLink<'a> {
    link: &'a ClusterLink,
    before: Dialler<'a>,
    after: Dialler<'a>,
}

fn changed_links<'a>(
    plan: &Plan,
    before: &Connector<'a>,
    after: &Connector<'a>,
) -> Vec<ChangedLink<'a>> {
    let readers = readers::needs(after.cluster, &plan.writes);
    let mut later_links: LinkMap<_> = after
        .cluster
        .links
        .iter()
        .map(|link| (link.id(), link))
        .collect();
    let mut changed = Vec::new();
    for link in &before.cluster.links {
        let (Some(later), Some(server)) = (later_links.take(&link.id()), link.server()) else {
            continue;
        };
        let is_server_touched =
            readers.contains_key(&(server.program.kind, server.node, &*server.program.name));
        if is_server_touched || !link.importance.is_listed() || link.client.credential.is_none() {
            continue;
        }
        if let Some(before) = before.for_link(link)
            && let Some(after) = after.for_link(later)
            && !has_same_authorities(&before, &after)
        {
            changed.push(ChangedLink {
                link,
                before,
                after,
            });
        }
    }
    changed
}

/// Whether both trust the same CAs, and present certificates of the same issuer.
fn has_same_authorities(one: &Dialler, other: &Dialler) -> bool {
    let issuer = |dialler: &Dialler| {
        let leaf = dialler.cert.as_ref()?.leaf();
        Some((leaf.issuer(), leaf.authority_key_id().to_vec()))
    };
    one.roots == other.roots && issuer(one) == issuer(other)
}

impl ChangedLink<'_> {
    fn would_be_refused(&self) -> bool {
        if !self.before.get_version().works() {
            return false;
        }
        let exchange = self.after.get_version();
        exchange.was_answered() && !exchange.works()
    }

    fn refusal(&self, cluster: &Cluster) -> Error {
        let client = &self.link.client;
        Error::refused(format!(
            "the running server at {} accepts {} on {} as it is, and would refuse it after this plan: its files hold a CA that it has not \
             loaded; see `kubepki check --live`, and name the right side with --trust",
            self.before.url.address(),
            client.name(),
            cluster.machines[client.node].name
        ))
    }
}
