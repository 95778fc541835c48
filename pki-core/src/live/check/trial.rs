//! Tries each link of a report for real.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::check::LinkFault;
use crate::check::{Analysis, Verdict};
use crate::cluster::ClusterLink;
use crate::live::dial::connector::{Connector, is_over_ssh};
use crate::live::dial::dialler::Dialler;
use crate::live::dial::exchange::Exchange;
use crate::live::options::LiveOptions;
use crate::parallel;

/// Each tunnel is a process.
const MAX_TUNNELS: usize = 32;

/// What the files predict of a link, and what happened on it.
pub(super) struct LinkTrial<'a> {
    pub link: &'a ClusterLink,
    /// Among the report's links.
    pub report_index: usize,
    pub predicted_faults: &'a [Box<dyn LinkFault>],
    pub dialler: Dialler<'a>,
    pub exchange: Exchange,
}

impl LinkTrial<'_> {
    pub fn verdict(&self) -> Verdict {
        let has_hidden_fault = self.predicts(|fault| !fault.shows_in_handshake());
        if self.exchange.works() && !has_hidden_fault {
            Verdict::Ok
        } else {
            Verdict::Fails
        }
    }

    pub fn predicts(&self, is_fault: impl Fn(&dyn LinkFault) -> bool) -> bool {
        self.predicted_faults.iter().any(|fault| is_fault(&**fault))
    }

    pub fn should_work(&self) -> bool {
        self.predicted_faults.is_empty()
    }
}

/// Leaves out the links that cannot be tried as their client would.
pub(super) fn try_links<'a>(
    connector: &Connector<'a>,
    analysis: &'a Analysis,
    options: &LiveOptions,
) -> Vec<LinkTrial<'a>> {
    let mut reported = analysis.reported_links();
    let mut listed = Vec::new();
    for link in &connector.cluster.links {
        if link.importance.is_listed()
            && let Some((report_index, judgement)) = reported.take(&link.id())
        {
            listed.push((link, report_index, judgement));
        }
    }
    let threads = if connector.sources.stores.iter().any(is_over_ssh) {
        options.parallel.min(MAX_TUNNELS)
    } else {
        options.parallel
    };
    let done = AtomicUsize::new(0);
    let trials = parallel::map(&listed, threads, |&(link, report_index, judgement)| {
        let trial = try_link(connector, link, report_index, &judgement.failures);
        options.report_tried(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len());
        trial
    });
    trials.into_iter().flatten().collect()
}

fn try_link<'a>(
    connector: &Connector<'a>,
    link: &'a ClusterLink,
    report_index: usize,
    predicted_faults: &'a [Box<dyn LinkFault>],
) -> Option<LinkTrial<'a>> {
    let dialler = match link.server() {
        Some(_) => connector.for_link(link)?,
        None => connector.for_absent_api_server(link)?,
    };
    // kubepki never sends a token that it found on a node.
    if link.client.has_token && link.client.credential.is_none() {
        return None;
    }
    Some(LinkTrial {
        link,
        report_index,
        predicted_faults,
        exchange: dialler.get_version(),
        dialler,
    })
}
