//! Output formats, held against the programs that read them.

use pki_core::{Template, Usage};

use crate::support::*;

const MARKUP: &str = "<img src=x id=injected>\"\\\n`|&";

fn hostile() -> Folder {
    let mut cluster = kubeadm(2, 30);
    let now = cluster.now;
    cluster
        .reissue("w1", KUBELET_CLIENT, None, |_| Template::new(MARKUP, &[], now, 99).with_usage(Usage::Client))
        .unwrap();
    Folder::of(&cluster)
}

#[test]
fn the_page_shows_markup_as_text_and_folds_workers() {
    let folder = hostile();
    folder.run("kubepki check nodes --format html -o report.html").exits(1);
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
    assert!(linted.code != 1 && linted.err.lines().all(|line| line.starts_with("x509_")), "{}", linted.err);
    folder.run(&format!("promtool check rules {PROJECT}/deploy/alerts.yaml")).exits(0).says("3 rules found");
}

#[test]
fn each_format_names_the_fault() {
    let folder = hostile();
    for format in ["html", "markdown", "dot", "prometheus", "sarif", "junit"] {
        let run = folder.run(&format!("kubepki check nodes --format {format}")).exits(1);
        run.says(if format == "dot" { "color=red" } else { "wrong-identity" });
    }
    folder
        .run("kubepki check nodes --format junit | python3 -c 'import sys, xml.dom.minidom as x; x.parse(sys.stdin)'")
        .exits(0);
    folder.write("quiet.toml", "ignore = ['wrong-identity:w1']\n");
    folder.run("kubepki check nodes --config quiet.toml").exits(0);
}

#[test]
fn every_json_output_fits_its_schema() {
    let folder = hostile();
    folder.write("csr.json", r#"{"kind": "List", "items": []}"#);
    folder.write("a.log", "remote error: tls: bad certificate\n");
    folder
        .run("kubepki generate share && test -s share/man/kubepki-check.1 && test -s share/completions/_kubepki")
        .exits(0);
    for (schema, command) in [
        ("check", "check nodes"),
        ("explain", "explain a.log --cluster nodes"),
        ("probe", "probe --kubeconfig none"),
        ("csr", "csr csr.json --expect w9"),
        ("plan", "repair nodes --apply"),
        ("rotate-ca", "rotate-ca nodes"),
        ("issue-user", "issue nodes --user a -o a.conf"),
        ("list", "list nodes"),
        ("inspect", "inspect nodes/cp1/etc/kubernetes/admin.conf"),
        ("history", "history nodes"),
        ("rules", "rules"),
    ] {
        let validator = jsonschema::validator_for(
            &serde_json::from_str(&folder.read(&format!("share/schemas/{schema}.json"))).unwrap(),
        )
        .unwrap();
        let output = folder.run(&format!("kubepki {command} --format json")).json();
        assert_eq!(validator.validate(&output).map_err(|why| why.to_string()), Ok(()), "{command}");
        assert!(!validator.is_valid(&serde_json::json!({"schema": 1})), "{schema}");
    }
}

#[test]
fn the_play_reports_the_cause_when_etcd_is_unhealthy() {
    let folder = hostile();
    folder.write("hosts.ini", "[etcd]\ncp1 ansible_connection=local ansible_python_interpreter=/usr/bin/python3\n");
    let variables = serde_json::json!({"etcd_health_command": "/bin/false", "etcd_retries": 1, "kubepki_sources": [folder.path("nodes")]});
    folder
        .run(&format!("ansible-playbook -i hosts.ini -e '{variables}' {PROJECT}/deploy/diagnose-etcd.yml"))
        .exits(2)
        .says("error[wrong-identity]");
}

#[test]
fn every_help_has_an_example_and_kubectl_finds_the_plugin() {
    let folder = Folder::empty();
    let help = folder
        .run("mkdir bin; ln -s $(command -v kubepki) bin/kubectl-pki; PATH=$PWD/bin:$PATH kubectl pki --help")
        .says("Usage: kubectl pki")
        .out;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = commands
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() > 15);
    commands.iter().for_each(|command| drop(folder.run(&format!("kubepki {command} --help")).exits(0).says("Example")));
}

/// A line that ends in `# cluster` needs a running one, or files that the demo lacks; it is only parsed.
#[test]
fn every_command_in_the_manual_works() {
    let pages = std::fs::read_dir(format!("{PROJECT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([format!("{PROJECT}/README.md").into()]);
    let mut tried = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let (text, folder) = (std::fs::read_to_string(&page).unwrap(), Folder::empty());
        folder.run("kubepki demo nodes").exits(0);
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        for line in blocks.flat_map(str::lines).filter(|line| line.starts_with("kubepki ")) {
            let run =
                folder.run(&line.strip_suffix("# cluster").map_or(line.into(), |command| format!("{command} --help")));
            assert!(run.code < 2, "{}: {line}\n{}", page.display(), run.err);
            tried += 1;
        }
    }
    assert!(tried > 30, "{tried}");
}

#[test]
fn systemd_accepts_the_timer_and_its_command_writes_metrics() {
    let folder = hostile();
    let own = format!("s,/usr/bin/kubepki check,{KUBEPKI} check nodes,; s,/var/lib/prometheus/node-exporter,$PWD,");
    let verified = folder.run(&format!(
        "cp {PROJECT}/deploy/kubepki.* . && sed -i \"{own}\" kubepki.service && systemd-analyze verify ./kubepki.*"
    ));
    assert_eq!(verified.exits(0).err, "");
    folder.run("$(sed -n s/^ExecStart=//p kubepki.service); grep -c ^x509_cert_not_after kubepki.prom").exits(0);
}
