//! Root causes, sources and bad input, from files alone.

use pki_core::{Severity, Template, Usage, Verdict};

use crate::support::*;

#[test]
fn a_healthy_cluster_has_no_finding_and_a_lone_node_has_unknown_peers() {
    let mut cluster = kubeadm(3, 1);
    let whole = report(&cluster);
    assert!(
        whole.findings.is_empty()
            && whole.links.len() > 70
            && whole.count_links(Verdict::Ok) == whole.links.len()
    );
    cluster.nodes.retain(|name, _| name == "cp2");
    let alone = report(&cluster);
    let unknown: Vec<_> = alone
        .links
        .iter()
        .filter(|link| link.verdict == Verdict::Unknown)
        .map(|link| link.server.node.as_str())
        .collect();
    assert_eq!((alone.findings.len(), unknown), (0, vec!["cp1", "cp3"]));
}

#[test]
fn one_foreign_ca_is_one_error_and_an_even_split_is_a_tie() {
    for (size, expected) in [(3, vec!["cp2"]), (2, vec!["cp1", "cp2"])] {
        let (mut cluster, other) = (kubeadm(size, 0), kubeadm(size, 0));
        for (path, bytes) in other.nodes["cp2"]
            .iter()
            .filter(|(path, _)| path.contains("etcd"))
        {
            cluster.put("cp2", path, bytes.clone());
        }
        let expected: Vec<_> = expected
            .iter()
            .map(|node| format!("ca-mismatch {node}:{PKI}/etcd/ca.crt"))
            .collect();
        assert_eq!(errors(&cluster), expected);
        let folder = Folder::of(&cluster);
        folder
            .run("kubepki repair nodes --apply")
            .exits(i32::from(size == 2));
        folder
            .run("kubepki repair nodes --trust cp1 --apply && kubepki check nodes")
            .exits(0);
        assert_eq!(
            folder.read(&format!("nodes/cp2{PKI}/etcd/ca.key")),
            cluster.text("cp1", &pki("etcd/ca.key"))
        );
    }
}

#[test]
fn workers_do_not_outvote_the_control_plane_and_their_report_fits_a_screen() {
    let (mut cluster, other) = (kubeadm(1, 500), kubeadm(1, 0));
    (1..=500).for_each(|number| {
        cluster.put(
            &format!("w{number}"),
            &pki("ca.crt"),
            other.text("cp1", &pki("ca.crt")),
        )
    });
    let run = Folder::of(&cluster)
        .run("kubepki check nodes")
        .exits(1)
        .says("--> w1:/etc/kubernetes/pki/ca.crt")
        .says("and 495 more");
    assert!(
        run.out.lines().count() < 40 && run.out.lines().all(|line| line.chars().count() <= 100),
        "{}",
        run.out
    );
}

#[test]
fn each_kind_of_bad_file_is_named_and_the_rest_is_still_judged() {
    let healthy = kubeadm(1, 0);
    let (cert, key) = (
        healthy.text("cp1", &pki("apiserver.crt")),
        healthy.text("cp1", &pki("apiserver.key")),
    );
    let cases = [
        ("apiserver.crt", String::new(), "empty"),
        ("apiserver.crt", cert[..200].into(), "cut"),
        ("apiserver.crt", key.clone(), "swapped"),
        ("apiserver.crt", format!("\u{feff}{cert}"), "encoding"),
        (
            "apiserver.key",
            key.replace("EC PRIVATE", "ENCRYPTED PRIVATE"),
            "encrypted",
        ),
        (
            "etcd/ca.crt",
            healthy.text("cp1", &pki("etcd/ca.crt")) + &key,
            "stray-block",
        ),
    ];
    for (file, content, detail) in cases {
        let mut cluster = healthy.clone();
        cluster.put("cp1", &pki(file), content);
        cluster
            .expire("cp1", &pki("front-proxy-client.crt"))
            .unwrap();
        let found = report(&cluster).findings;
        assert_eq!(
            found
                .iter()
                .map(|finding| finding.detail.as_str())
                .collect::<Vec<_>>(),
            [detail, "leaf"]
        );
    }
    let mut cluster = healthy;
    cluster.put(
        "cp1",
        &pki("apiserver.crt"),
        format!("Bag Attributes\n{cert}trailing text").replace('\n', "\r\n"),
    );
    assert_eq!(errors(&cluster), [""; 0]);
}

#[test]
fn symlinks_stay_inside_the_node_and_special_files_are_refused() {
    for (setup, words) in [
        (
            "cp apiserver.crt /$OLDPWD/outside.crt; ln -sf $OLDPWD/outside.crt apiserver.crt",
            "which does not exist",
        ),
        (
            "ln -sf apiserver.crt.loop apiserver.crt; ln -s apiserver.crt apiserver.crt.loop",
            "loop of symlinks",
        ),
        ("rm apiserver.crt; mkfifo apiserver.crt", "FIFO"),
        ("truncate -s 1G apiserver.crt", "larger than 4 MiB"),
    ] {
        Folder::of(&kubeadm(1, 0))
            .run(&format!(
                "(cd nodes/cp1{PKI}; {setup}); kubepki check nodes"
            ))
            .exits(1)
            .says(words);
    }
}

#[test]
fn archives_and_loose_files_are_sources() {
    let mut cluster = kubeadm(3, 0);
    cluster.expire("cp1", &pki("etcd/peer.crt")).unwrap();
    let folder = Folder::of(&cluster);
    let json = |source: &str| {
        folder
            .run(&format!(
                "kubepki check {source} --at {} --format json",
                cluster.now
            ))
            .exits(1)
            .out
    };
    folder
        .run("tar czf nodes.tar.gz nodes && cp -r nodes/cp1/etc/kubernetes/pki copy")
        .exits(0);
    assert_eq!(json("nodes.tar.gz"), json("nodes"));
    folder
        .run("kubepki check copy")
        .exits(1)
        .says("/copy/etcd/peer.crt")
        .says("roles come from the installer's file names");
    folder
        .run("kubepki repair nodes.tar.gz --apply")
        .exits(2)
        .says("never changes");
}

#[test]
fn a_planned_cluster_is_held_against_its_names() {
    let folder = Folder::of(&kubeadm(1, 0));
    let check = |flags: &str| folder.run(&format!("kubepki check nodes/cp1{PKI} {flags}"));
    check("--etcd-member cp1=10.88.0.11 --api-name k8s.test").exits(0);
    check("--etcd-member cp1=10.88.0.99")
        .exits(1)
        .says("is not valid for 10.88.0.99");
    folder.write(
        "kubeadm.yaml",
        "kind: ClusterConfiguration\ncontrolPlaneEndpoint: other.test:6443\n",
    );
    check("--kubeadm-config kubeadm.yaml")
        .exits(1)
        .says("is not valid for other.test");
}

#[test]
fn nothing_found_is_never_healthy() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run("mkdir -p bare/etc && kubepki check bare")
        .exits(2)
        .says("not installed yet");
}

#[test]
fn warnings_and_a_future_date() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run("kubepki check nodes")
        .exits(0)
        .says("reachability was not tested");
    folder
        .run("kubepki check nodes --warn-days 400 --fail-on warning")
        .exits(1)
        .says("warning[expiring]");
    folder
        .run("kubepki check nodes --at 2099-03-01")
        .exits(1)
        .says("error[expired]");
    folder
        .run(&format!(
            "chmod 644 nodes/cp1{PKI}/ca.key; kubepki check nodes"
        ))
        .exits(0)
        .says("warning[key-exposed]");
    folder
        .run("kubepki check nodes --ignore key-exposed:cp1 --fail-on warning")
        .exits(0);
    folder
        .run("kubepki check nodes --ignore revoked")
        .exits(0)
        .says("unused-ignore");
    let mut cluster = kubeadm(1, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/etcd.yaml",
        "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt",
        "--x",
    );
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/etcd.yaml",
        "--client-cert-auth=true",
        "--y",
    );
    assert_eq!(
        findings(&report(&cluster), Severity::Warning),
        ["no-client-auth cp1:/etc/kubernetes/manifests/etcd.yaml"]
    );
}

#[test]
fn names_cannot_act_on_a_terminal() {
    let mut cluster = kubeadm(1, 1);
    let now = cluster.now;
    cluster
        .reissue("w1", KUBELET_CLIENT, None, |_| {
            Template::new("\u{1b}[2Jx", &[], now, 9).with_usage(Usage::Client)
        })
        .unwrap();
    let folder = Folder::of(&cluster);
    let commands = [
        "check nodes",
        "list nodes",
        "repair nodes",
        "renew nodes --new-keys",
        "inspect nodes/cp1/etc/kubernetes/admin.conf nodes/cp1/etc/kubernetes/pki/*.key",
    ];
    for (command, format) in commands
        .iter()
        .flat_map(|command| ["text", "json"].map(|format| (command, format)))
    {
        let run = folder.run(&format!("kubepki {command} --format {format}"));
        assert!(
            run.code < 2 && run.out.len() > 200 && !run.out.contains('\u{1b}'),
            "{command}: {}",
            run.err
        );
    }
    assert_eq!(
        folder.run("kubepki list nodes --format json | true").err,
        ""
    );
}

#[test]
fn inspect_reads_pem_der_and_base64() {
    let folder = Folder::of(&kubeadm(1, 0));
    for filter in ["cat", "sed /^-/d | base64 -d", "base64 -w0"] {
        folder
            .run(&format!(
                "cat nodes/cp1{PKI}/apiserver.crt | {filter} | kubepki inspect"
            ))
            .exits(0)
            .says("CN=kube-apiserver");
    }
    folder
        .run("echo hello there | kubepki inspect")
        .exits(2)
        .says("holds no PEM block");
}

#[test]
fn the_demo_runs_twice_and_its_commands_work() {
    let folder = Folder::empty();
    folder
        .run("kubepki demo && kubepki demo")
        .exits(0)
        .says("kubepki repair kubepki-demo --apply");
    folder.run("kubepki repair kubepki-demo --apply && kubepki check kubepki-demo && kubepki rollback kubepki-demo --apply").exits(0);
    folder.run("kubepki check kubepki-demo").exits(1);
    folder.run("kubepki demo .").exits(2).says("is not empty");
}

#[test]
fn the_page_of_rules_is_current() {
    assert_eq!(
        Folder::empty().run("kubepki rules --format markdown").out,
        include_str!("../../docs/rules.md")
    );
}
