//! What the author of another tool needs besides a verdict: text, JSON read back, versions and a rotation's plans.

use pki_core::{
    CheckOptions, Operation, PlanSummary, Report, RotateOptions, RotationStep, Rule, Time, Versions,
};

use crate::support::*;

fn demo() -> Folder {
    let folder = Folder::empty();
    folder.run("kubepki demo nodes").exits(0);
    folder
}

#[test]
fn a_report_that_is_read_back_has_the_text_of_the_command() {
    let folder = demo();
    let check = format!("kubepki check nodes --at {}", Time::now());
    let json = folder.run(&format!("{check} --format json")).out;
    let report = Report::from_json(json.as_bytes()).unwrap();
    assert_eq!(
        report.to_text("kubepki repair nodes"),
        folder.run(&check).out
    );
}

#[test]
fn a_plan_has_plain_text_and_is_read_back() {
    let folder = demo();
    let json = folder.run("kubepki repair nodes --format json").out;
    let summary = PlanSummary::from_json(json.as_bytes()).unwrap();
    let options = pki_core::RepairOptions::at(Time::now());
    let plan = pki_core::repair(&folder.sources().read().unwrap(), &options).unwrap();
    let text = plan.to_text();
    assert_eq!(summary.changes.len(), 3);
    for change in &summary.changes {
        assert!(
            text.contains(&format!("{}:{}\n", change.node, change.path)),
            "{text}"
        );
    }
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn the_first_releases_report_and_plan_open() {
    let report = Report::from_json(include_bytes!("../../testdata/report-v1.json")).unwrap();
    assert_eq!(report.findings[0].rule, Rule::UnknownAuthority);
    let plan = PlanSummary::from_json(include_bytes!("../../testdata/plan-v1.json")).unwrap();
    assert_eq!(plan.operation, Operation::Repair);
    assert_eq!(plan.changes[0].path, pki("etcd/healthcheck-client.crt"));
}

#[test]
fn a_later_or_damaged_report_is_refused_with_the_cause() {
    let stored: serde_json::Value =
        serde_json::from_str(include_str!("../../testdata/report-v1.json")).unwrap();
    for (pointer, value, cause) in [
        ("/schema", 2.into(), "format version 2"),
        ("/findings/0/rule", "not-yet-known".into(), "not-yet-known"),
        ("/findings/0/links/0", 9999.into(), "points at no link"),
    ] {
        let mut json = stored.clone();
        *json.pointer_mut(pointer).unwrap() = value;
        let error = Report::from_json(json.to_string().as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_stated_release_decides_what_a_server_answers() {
    let folder = demo();
    let answer = |change: fn(&mut Versions)| {
        let mut versions = Versions::default();
        change(&mut versions);
        let mut sources = folder.sources();
        sources.set_versions(versions);
        let options = CheckOptions::at(Time::now());
        let report = pki_core::check(&sources.read().unwrap(), &options).unwrap();
        let mut findings = report.findings.into_iter();
        let expired = findings
            .find(|finding| finding.rule == Rule::Expired)
            .unwrap();
        expired.client_logs.unwrap()
    };
    let old_etcd = |versions: &mut Versions| versions.etcd = Some((3, 4, 23));
    assert!(answer(old_etcd).ends_with("expired certificate"));
    assert!(answer(|versions| versions.go_minor = Some(19)).ends_with("bad certificate"));

    let drop_tags =
        "sed -i -E 's/(image.*etcd):[0-9.-]+/\\1/' nodes/*/etc/kubernetes/manifests/etcd.yaml";
    folder.run(drop_tags).exits(0);
    assert!(answer(|_| {}).ends_with("expired certificate"));
    assert!(answer(old_etcd).ends_with("bad certificate"));
}

#[test]
fn the_plans_of_a_rotation_leave_new_cas_and_no_records() {
    let folder = Folder::of(&kubeadm(1, 1));
    let (sources, ca) = (folder.sources(), format!("nodes/w1{PKI}/ca.crt"));
    let old = folder.read(&ca);
    let mut options = RotateOptions::default();
    for (until, plans) in [(Some(RotationStep::TrustBoth), 1), (None, 3)] {
        options.until = until;
        let planned = pki_core::rotate_ca(&sources.read().unwrap(), &options, Time::now()).unwrap();
        assert_eq!(planned.len(), plans);
        for plan in planned {
            plan.apply(&sources).unwrap();
        }
    }
    assert!(!folder.read(&ca).contains(&old));
    folder.run("kubepki check nodes").exits(0);
    let snapshot = sources.read().unwrap();
    assert!(snapshot.files().any(|file| file == ("w1", &pki("ca.crt"))));
    assert!(
        snapshot
            .files()
            .all(|(_, path)| !path.contains("/rotation/"))
    );
}
