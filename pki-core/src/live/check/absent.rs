//! Findings about connections to an API server whose files are not at hand, as from a worker alone.

use super::trial::LinkTrial;
use crate::check::rules::Code;
use crate::check::{Fact, Finding, Rule};
use crate::cluster::Cluster;
use crate::live::probe::diagnosis::{self, Diagnosis};
use crate::live::probe::steps;
use crate::text::join;

/// What the client's own files predict has a finding already.
pub(super) fn findings(cluster: &Cluster, trials: &[&LinkTrial]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for trial in trials {
        if !trial.should_work() || trial.exchange.works() {
            continue;
        }
        let finding = finding_of(cluster, trial);
        // A node's kubelet and its proxy often fail alike.
        let mut earlier = findings.iter_mut();
        match earlier.find(|other| other.node == finding.node && other.evidence == finding.evidence)
        {
            Some(same) => same.links.push(trial.report_index),
            None => findings.push(finding),
        }
    }
    findings
}

fn finding_of(cluster: &Cluster, trial: &LinkTrial) -> Finding {
    let mut diagnosis = Diagnosis::default();
    steps::diagnose(&mut diagnosis, &trial.dialler, &trial.exchange, || false);
    let (rule, others) = match diagnosis.causes.split_first() {
        Some((rule, others)) => (*rule, others),
        None => (Rule::Unrecognised, &[][..]),
    };
    let mut evidence = diagnosis::evidence(&diagnosis.steps);
    if !others.is_empty() {
        evidence.push(Fact::new("may also be", join(others, ", ")));
    }

    let client = &trial.link.client;
    let node = cluster.node(client.node);
    let address = trial.dialler.url.address();
    let (what, fix) = if trial.exchange.was_answered() {
        (
            "cannot sign in to",
            "check this node together with a control plane, whose files say which end is at fault",
        )
    } else {
        (
            "gets no answer from",
            "see that the API server runs, and that no balancer or firewall stops this node",
        )
    };
    let message = format!("{} {what} the API server at {address}", client.name());
    let kubeconfig = client.kubeconfig.as_ref();
    Finding {
        path: kubeconfig.map(|file| node.shown(file.path())),
        links: vec![trial.report_index],
        evidence,
        fix: fix.into(),
        ..Finding::new(Code::Observed(rule), &node.name, message)
    }
}
