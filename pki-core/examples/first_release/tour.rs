//! Uses most of the first release's API on the demo's cluster, and panics at any surprise.
//!
//! Usage: `first_release_tour FOLDER`

use std::path::Path;
use std::time::Duration;

use pki_core::live::{self, Access, LiveOptions, RestartOptions, RotateOptions, RotationStep};
use pki_core::{
    Audit, Authority, Certificate, CheckOptions, Error, ErrorKind, Explainer, Ignore, IssueOptions,
    ItemKind, KeyAlgorithm, LinkKind, NodeRole, Operation, Plan, PrivateKey, PublicKey, Realm,
    RenewOptions, RepairOptions, Report, Role, Rule, Severity, Snapshot, Sources, SshOptions,
    Template, Time, Topology, Usage, Verdict,
};

type Outcome<T = ()> = Result<T, Error>;

const SERVING: &str = "/etc/kubernetes/pki/apiserver.crt";

fn main() -> Outcome {
    let folder = std::env::args().nth(1).expect("give the demo's folder");
    let mut sources = Sources::new();
    sources.add_path(&folder)?;
    sources.set_parallel(2);
    sources.on_progress(|done, total| assert!(done <= total));

    check_and_explain(&sources.read()?)?;
    repair_and_roll_back(&sources)?;
    renew_through_an_export(&sources, Path::new(&folder))?;
    list_and_issue(&sources.read()?)?;
    plan_a_rotation(&sources)?;
    sign_and_verify()?;
    bad_input_is_an_error();
    name_what_needs_a_server();
    println!("the tour is over");
    Ok(())
}

fn check(snapshot: &Snapshot) -> Outcome<Report> {
    pki_core::check(snapshot, &CheckOptions::at(Time::now()))
}

fn check_and_explain(snapshot: &Snapshot) -> Outcome {
    assert!(snapshot.node_names().eq(["cp1", "cp2", "cp3"]));
    let report = check(snapshot)?;
    assert!(report.complete && !report.live && report.members.is_empty());
    assert!(report.nodes.iter().all(|node| node.reachable));
    assert_eq!(report.count_findings(Severity::Error), 3);

    let mut findings = report.findings.iter();
    let expired = findings.find(|it| it.rule == Rule::Expired).unwrap();
    assert!(expired.repairable && expired.path.is_some() && !expired.evidence.is_empty());
    let link = &report.links[expired.links[0]];
    assert_eq!(link.kind, LinkKind::EtcdClient);
    assert_eq!(link.client.node, expired.node);
    // The enum is exhaustive, so a new variant would break this.
    match link.verdict {
        Verdict::Fails => {}
        Verdict::Ok | Verdict::Unknown => panic!("{link:?}"),
    }

    let mut options = CheckOptions::at(Time::now());
    options.warn_days = 10;
    options.ignore = vec!["expired".parse::<Ignore>()?];
    let quieter = pki_core::check(snapshot, &options)?;
    assert_eq!(quieter.count_findings(Severity::Error), 2);

    let mut explainer = Explainer::new();
    let log = "etcdctl: x509: certificate has expired or is not yet valid\n";
    explainer.read("log", log.as_bytes())?;
    assert_eq!(explainer.explain().failures[0].quotes[0].line, 1);
    let explanation = explainer.explain_with(snapshot, Time::now())?;
    assert_eq!(explanation.causes[0].rule, Rule::Expired);

    let mut bundle = Vec::new();
    assert!(pki_core::collect(snapshot, &mut bundle)?.complete);
    assert!(bundle.starts_with(&[0x1f, 0x8b]));
    Ok(())
}

/// It leaves the cluster repaired.
fn repair_and_roll_back(sources: &Sources) -> Outcome {
    assert!(pki_core::recover(sources)?.is_empty());
    let plan = pki_core::repair(&sources.read()?, &RepairOptions::at(Time::now()))?;
    assert_eq!(
        (plan.operation(), plan.title()),
        (Operation::Repair, "repair")
    );
    assert_eq!(plan.changes().len(), 3);
    assert!(!plan.heals().is_empty());
    assert!(plan.remaining().is_empty() && plan.requests().is_empty());
    assert_eq!(check(plan.snapshot_after())?.count_links(Verdict::Fails), 0);

    plan.apply(sources)?;
    pki_core::plan_rollback(sources)?.apply(sources)?;
    let history = pki_core::history(sources)?;
    assert!(history[0].undone && !history[0].interrupted);
    assert_eq!(check(&sources.read()?)?.count_findings(Severity::Error), 3);
    plan.apply(sources)
}

fn renew_through_an_export(sources: &Sources, folder: &Path) -> Outcome {
    let mut options = RenewOptions::at(Time::now());
    options.nodes = vec!["cp1".into()];
    options.roles = vec![Role::ApiServer];
    options.add_names = vec!["api.example".into()];
    options.days = Some(90);
    options.new_keys = true;
    let exports = pki_core::renew(&sources.read()?, &options)?.exports();
    assert_eq!(exports[0].node(), "cp1");

    let mut node = Sources::new();
    node.add_root_folder("cp1", folder.join("cp1"))?;
    let imported = Plan::import(exports[0].expose_json(), &node)?;
    assert_eq!(imported.operation(), Operation::Import);
    imported.apply(&node)?;

    let snapshot = sources.read()?;
    let items = pki_core::inspect(snapshot.expose_file("cp1", SERVING).unwrap())?;
    assert_eq!(items[0].kind, ItemKind::Certificate);
    let names = &items[0].certificate.as_ref().unwrap().names;
    assert!(names.contains(&"api.example".to_string()));
    Ok(())
}

fn list_and_issue(snapshot: &Snapshot) -> Outcome {
    let mut listed = pki_core::list(snapshot)?.certificates.into_iter();
    let serving = listed.find(|it| it.path == SERVING).unwrap();
    assert_eq!(serving.roles, [Role::ApiServer]);
    assert!(!serving.certificate.is_ca && serving.signed_by.is_some());

    let mut options = IssueOptions::at(Time::now());
    options.algorithm = KeyAlgorithm::EcdsaP256;
    options.days = 30;
    let kubeconfig = pki_core::expose_user_kubeconfig(snapshot, "alice", &["dev"], &options)?;
    assert!(kubeconfig.contains("client-key-data"));
    let worker = pki_core::issue_node(snapshot, "w9", "192.0.2.9", NodeRole::Worker, &options)?;
    assert_eq!(worker.changes()[0].node, "w9");

    let mut topology = Topology::default();
    topology.add_etcd_member("new1", "192.0.2.1")?;
    topology.add_api_name("api.example")?;
    let fresh = pki_core::issue_cluster(&Snapshot::default(), &topology, &options)?;
    assert!(fresh.changes().iter().any(|change| change.path == SERVING));
    Ok(())
}

fn plan_a_rotation(sources: &Sources) -> Outcome {
    let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?;
    let template = Template::new("next", &[], Time::now(), 3650);
    let next = Authority::self_signed(&template, key.clone())?;
    let mut options = RotateOptions::default();
    options.realms = vec![Realm::Etcd];
    options.until = Some(RotationStep::Reissue);
    options.restart.patience = Duration::from_secs(1);
    options.add_successor(Realm::Etcd, next.certificate().clone(), key);
    let planned = live::plan_rotation(&sources.read()?, &options)?;
    assert_eq!((planned.steps.len(), planned.finished), (2, false));
    assert_eq!(planned.steps[0].restarts()[0].component, "etcd");

    // Folders are copies, in which nothing runs.
    let refusal = live::rotate(sources, &options, &LiveOptions::default()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    Ok(())
}

fn sign_and_verify() -> Outcome {
    let now: Time = "2030-01-01".parse()?;
    let ca_key = PrivateKey::generate(KeyAlgorithm::EcdsaP384)?;
    let ca_key = PrivateKey::from_pem(ca_key.expose_pem().as_bytes())?;
    let ca = Authority::self_signed(&Template::new("ca", &[], now, 3650), ca_key)?;
    let roots = [ca.certificate().clone()];

    let key = PrivateKey::generate(KeyAlgorithm::Ed25519)?;
    let public = PublicKey::from_pem(key.public_key().to_pem().as_bytes())?;
    let template = Template::new("web", &["group"], now, 30)
        .with_name("web.example")
        .with_usage(Usage::Server);
    let chain = Certificate::chain_from_pem(ca.issue(&template, &public)?.to_pem().as_bytes())?;
    assert_eq!(chain[0].names(), ["web.example"]);
    assert_eq!(chain[0].issuer(), roots[0].subject());
    assert_eq!(chain[0].public_key(), &public);

    let verify = |host, at| pki_core::verify_server(&chain, &roots, host, at).map_err(|it| it.rule);
    assert_eq!(verify("web.example", now), Ok(()));
    assert_eq!(verify("other.example", now), Err(Rule::SanMissing));
    assert_eq!(verify("web.example", now.plus_days(31)), Err(Rule::Expired));
    let refusal = pki_core::verify_client(&chain, &roots, now).unwrap_err();
    assert_eq!(refusal.rule, Rule::EkuMissing);
    assert!(refusal.go_error.contains("incompatible key usage"));
    assert!(ca.renew(&chain[0], now, 90)?.not_after() > chain[0].not_after());
    Ok(())
}

fn bad_input_is_an_error() {
    for rule in Rule::ALL {
        assert_eq!(rule.id().parse::<Rule>().unwrap(), *rule);
    }
    assert!("no-such-rule".parse::<Rule>().is_err());
    assert!("no-such-role".parse::<Role>().is_err());
    assert!(pki_core::audit_requests(b"{", &[]).is_err());
    assert!(pki_core::sign_request(&Snapshot::default(), b"", Time::now(), 1).is_err());
    assert!(check(&Snapshot::default()).is_err());
}

/// Only the compiler judges these.
fn name_what_needs_a_server() {
    let _: fn(&Sources, &Snapshot, &CheckOptions, &LiveOptions) -> Outcome<Report> = live::check;
    let _: fn(&[&str], &Access, &CheckOptions, &LiveOptions) -> Outcome<Report> = live::discover;
    let _: fn(&[&str], &Access, &LiveOptions) -> Outcome<live::Probe> = live::probe;
    let _: fn(&Access, &[&str], &LiveOptions) -> Outcome<Audit> = live::audit_requests;
    let _: fn(&Plan, &Sources, &LiveOptions) -> Outcome = live::confirm;
    let _: fn(&Plan, &Sources, &RestartOptions, &LiveOptions) -> Outcome<Report> =
        live::apply_and_restart;
    let _: fn(&mut Sources, &str, &SshOptions) -> Outcome = Sources::add_ssh;
    let _: fn(&mut Sources) = Sources::add_this_machine;
}
