//! Plans that sign through the caller's `Signer`, with a key that no node holds.

use pki_core::live::{RotateOptions, plan_rotation};
use pki_core::{
    Authority, IssueOptions, NodeRole, PrivateKey, Realm, RenewOptions, SuppliedAuthority, Time,
};

use crate::support::*;

#[test]
fn renewal_and_issuing_sign_through_it() {
    let mut cluster = kubeadm(1, 0);
    let key = cluster
        .nodes
        .get_mut("cp1")
        .unwrap()
        .remove(&pki("etcd/ca.key"))
        .unwrap();
    let ca = Authority::new(
        cluster.cert("cp1", &pki("etcd/ca.crt")).unwrap(),
        PrivateKey::from_pem(&key).unwrap(),
    );
    let mut sources = cluster.sources();
    let renew = |sources: &pki_core::Sources| {
        pki_core::renew(&sources.read().unwrap(), &RenewOptions::at(cluster.now)).unwrap()
    };
    assert_eq!(renew(&sources).requests().len(), 4);

    sources.add_signer(ca);
    let plan = renew(&sources);
    assert!(
        plan.requests().is_empty() && changed(&plan).contains(&format!("cp1:{PKI}/etcd/peer.crt"))
    );
    let options = IssueOptions::at(cluster.now);
    pki_core::issue_node(
        &sources.read().unwrap(),
        "e2",
        "10.88.0.12",
        NodeRole::Etcd,
        &options,
    )
    .unwrap();
}

#[test]
fn a_rotation_to_it_removes_the_old_key_and_writes_none() {
    let mut cluster = kubeadm(1, 0);
    let (ca, _) = cluster.new_authority("in the vault").unwrap();
    let options = |realm| {
        let mut options = RotateOptions::default();
        options.realms = vec![realm];
        options.supply(SuppliedAuthority::with_signer(
            realm,
            ca.clone(),
            Vec::new(),
        ));
        options
    };
    let snapshot = cluster.sources().read().unwrap();
    let refusal = plan_rotation(&snapshot, &options(Realm::Kubernetes)).unwrap_err();
    assert!(
        refusal.to_string().contains("controller manager"),
        "{refusal}"
    );

    let steps = plan_rotation(&snapshot, &options(Realm::Etcd))
        .unwrap()
        .steps;
    // etcd reloads its certificates, and the order of its CAs means nothing to it.
    assert!(
        steps[1]
            .restarts()
            .iter()
            .all(|restart| restart.component != "etcd")
    );
    let paused = steps[0].snapshot_after();
    let refusal = plan_rotation(paused, &RotateOptions::default()).unwrap_err();
    assert!(
        refusal.to_string().contains("must be supplied again"),
        "{refusal}"
    );
    let last = plan_rotation(paused, &options(Realm::Etcd))
        .unwrap()
        .steps
        .pop()
        .unwrap();
    assert_eq!(cert_after(&last, &pki("etcd/ca.crt")), *ca.certificate());
    assert!(
        last.snapshot_after()
            .expose_file("cp1", &pki("etcd/ca.key"))
            .is_none()
    );
    let report = pki_core::check(
        last.snapshot_after(),
        &pki_core::CheckOptions::at(Time::now()),
    )
    .unwrap();
    assert_eq!(findings(&report, pki_core::Severity::Error), [""; 0]);
}
