//! Edits that no planner should make, put to the guard directly.

use super::Guard;
use crate::check::{Analysis, CheckOptions};
use crate::cluster::Cluster;
use crate::fixture::*;
use crate::model::Location;
use crate::plan::edit::{Action, Edit, Proposal};
use crate::x509::Template;

/// Proposes, as one group, that each file of `cp1` gets the text beside it. Returns the reason for a refusal.
fn refusal(cluster: &Sample, files: &[(&str, String)]) -> Option<String> {
    let snapshot = cluster.sources().read().unwrap();
    let derived = Cluster::derive(&snapshot);
    let analysis = Analysis::new(&derived, &CheckOptions::at(cluster.now), None).unwrap();
    let edit = |(name, text): &(&str, String)| {
        Edit::new(
            Location::file(0, pki(name)),
            Action::set_file(text.clone()),
            "",
        )
    };
    let mut proposal = Proposal::default();
    proposal.add_together(files.iter().map(edit).collect());

    let review = Guard::new(&analysis).review(proposal);
    let expected = if review.refused.is_empty() {
        files.len()
    } else {
        0
    };
    assert_eq!(
        review.approved().len(),
        expected,
        "a group passes whole or not at all"
    );
    review
        .refused
        .into_iter()
        .next()
        .map(|refused| refused.reason)
}

fn text(cluster: &Sample, name: &str) -> String {
    cluster.text("cp1", &pki(name))
}

#[test]
fn a_leafs_key_may_be_replaced_and_a_cas_may_not() {
    let cluster = kubeadm(1);
    let other_key = text(&kubeadm(1), "apiserver.key");
    assert_eq!(
        refusal(&cluster, &[("apiserver.key", other_key.clone())]),
        None
    );

    let both = [
        ("apiserver.key", other_key.clone()),
        ("etcd/ca.key", other_key),
    ];
    assert!(
        refusal(&cluster, &both)
            .unwrap()
            .starts_with("it holds the key of CN=etcd-ca")
    );
}

#[test]
fn a_ca_may_be_extended_and_not_shortened() {
    let cluster = kubeadm(1);
    let lasting = |days| {
        let mut changed = cluster.clone();
        changed
            .reissue("cp1", &pki("ca.crt"), None, |old| {
                Template::renewing(old, cluster.now, days)
            })
            .unwrap();
        refusal(&cluster, &[("ca.crt", text(&changed, "ca.crt"))])
    };
    assert_eq!(lasting(5000), None);
    assert!(lasting(30).unwrap().contains("would end on 2025-07-01"));
}

#[test]
fn an_unexpanded_variable_is_not_certified() {
    let cluster = kubeadm(1);
    let mut changed = cluster.clone();
    let with_variable = |old: &_| {
        let mut template = Template::renewing(old, cluster.now, 365);
        template.hosts.push(crate::x509::Host::parse("$(POD_IP)"));
        template
    };
    changed
        .reissue("cp1", &pki("apiserver.crt"), None, with_variable)
        .unwrap();
    let reason = refusal(
        &cluster,
        &[("apiserver.crt", text(&changed, "apiserver.crt"))],
    );
    assert!(
        reason
            .unwrap()
            .ends_with("is not a host name or an address")
    );
}

#[test]
fn under_a_doubtful_clock_nothing_passes() {
    let mut cluster = kubeadm(1);
    cluster.now = cluster.now.plus_days(-1000);
    let reason = refusal(&cluster, &[("unused.txt", "text".into())]);
    assert!(reason.unwrap().starts_with("a clock is wrong"));
}
