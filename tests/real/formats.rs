//! Output formats and the files in `deploy/`, held against the programs that read them.

use crate::support::*;

#[test]
fn the_page_shows_markup_as_text_and_folds_workers() {
    let folder = hostile();
    folder
        .run("kubepki check nodes --format html -o report.html")
        .exits(1);
    let chromium = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir=profile --dump-dom file://$PWD/report.html";
    let page = folder
        .run(&format!("unshare -n {chromium}"))
        .exits(0)
        .says("&lt;img src=x id=injected&gt;")
        .says("29 nodes (w2…)");
    assert!(!page.out.contains("<img"));
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules() {
    let folder = hostile();
    folder
        .run("kubepki check nodes --format prometheus -o m.prom; grep '^kubepki_link_verdict.*w1.* 0$' m.prom")
        .exits(0);
    // The exporter's own label names, such as subject_CN, are all that may be objected to.
    let linted = folder.run("promtool check metrics <m.prom");
    assert!(
        linted.code != 1 && linted.err.lines().all(|line| line.starts_with("x509_")),
        "{}",
        linted.err
    );
    folder
        .run(&format!(
            "promtool check rules {PROJECT}/deploy/alerts.yaml"
        ))
        .exits(0)
        .says("5 rules found");
}

#[test]
fn the_play_reports_the_cause_when_etcd_is_unhealthy() {
    let folder = hostile();
    folder.write(
        "hosts.ini",
        "[etcd]\ncp1 ansible_connection=local ansible_python_interpreter=/usr/bin/python3\n",
    );
    let variables = serde_json::json!({"etcd_health_command": "/bin/false", "etcd_retries": 1, "kubepki_sources": [folder.path("nodes")]});
    folder
        .run(&format!(
            "ansible-playbook -i hosts.ini -e '{variables}' {PROJECT}/deploy/diagnose-etcd.yml"
        ))
        .exits(2)
        .says("error[wrong-identity]");
}

#[test]
fn systemd_accepts_the_timer_and_its_command_writes_metrics() {
    let folder = hostile();
    let to_test_binary = format!(
        "s,/usr/bin/kubepki check,{KUBEPKI} check nodes,; s,/var/lib/prometheus/node-exporter,$PWD,"
    );
    let verified = folder.run(&format!(
        "cp {PROJECT}/deploy/kubepki.* . && sed -i \"{to_test_binary}\" kubepki.service && systemd-analyze verify ./kubepki.*"
    ));
    assert_eq!(verified.exits(0).err, "");
    folder
        .run(
            "$(sed -n s/^ExecStart=//p kubepki.service); grep -c ^x509_cert_not_after kubepki.prom",
        )
        .exits(0);
}

#[test]
fn python_parses_the_junit_report() {
    let folder = hostile();
    folder
        .run("kubepki check nodes --format junit | python3 -c 'import sys, xml.dom.minidom as x; x.parse(sys.stdin)'")
        .exits(0);
}

#[test]
fn kubectl_finds_the_plugin() {
    Folder::empty()
        .run("mkdir bin; ln -s $(command -v kubepki) bin/kubectl-pki; PATH=$PWD/bin:$PATH kubectl pki --help")
        .says("Usage: kubectl pki");
}
