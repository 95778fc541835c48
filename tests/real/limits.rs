//! Each documented limit, and the worst input below it, under a cap on memory and processor time.

use pki_core::{Authority, KeyAlgorithm, PrivateKey, Template, Usage};

use crate::support::*;

/// The binary under test is not optimised. Work that grows with the square of these inputs would take hours.
const CAPPED: &str = "prlimit --data=2000000000 --cpu=100 kubepki";
const UNIT: &str = "/etc/systemd/system/etcd.service";
const ETCD: &str = "[Service]\nEnvironmentFile=-/etc/default/etcd\nExecStart=/usr/bin/etcd --cert-file=/a --key-file=/b ";

/// `head`, and then as many pieces as fit into `kib`.
fn filled(kib: usize, head: &str, piece: impl Fn(usize) -> String) -> String {
    let mut room = kib * 1024 - head.len();
    let pieces = (0..).map(piece).take_while(|piece| {
        room.checked_sub(piece.len())
            .map(|left| room = left)
            .is_some()
    });
    head.to_string() + &pieces.collect::<String>()
}

#[track_caller]
fn node_with(files: &[(&str, &str)]) -> Run {
    let folder = Folder::empty();
    [(UNIT, ETCD)]
        .iter()
        .chain(files)
        .for_each(|(path, text)| folder.write(&format!("n{path}"), text));
    let run = folder.run(&format!("{CAPPED} check n"));
    assert!(run.code == 1 || run.code == 2, "{}: {}", run.code, run.err);
    run
}

#[test]
fn files_that_start_programs() {
    let variables = |kib| filled(kib, "", |number| format!("ETCD_{number}=b\n"));
    node_with(&[("/etc/default/etcd", &variables(129))]).says("larger than 128 KiB");
    node_with(&[("/etc/default/etcd", &variables(128))]).says("n:/a");
    for piece in ["$A ", "${A} ", "${"] {
        node_with(&[
            (UNIT, &filled(128, ETCD, |_| piece.into())),
            ("/etc/default/etcd", &filled(128, "A=", |_| "x ".into())),
        ])
        .says("n:/a");
    }
    node_with(&[(
        "/etc/profile.d/a.sh",
        &filled(128, "ETCDCTL_A=b\nA=b\n", |_| "A=$A$A\n".into()),
    )])
    .says("n:/a");
    node_with(&[(
        UNIT,
        &filled(128, &format!("{ETCD} --initial-cluster="), |number| {
            format!("m{number}=https://h{number}:1,")
        }),
    )])
    .says("n:/a");
    let pods = filled(128, "spec:\n containers:\n", |port| {
        format!(" - command: [etcd, '--listen-client-urls=http://a:{port}']\n")
    });
    node_with(&[("/etc/kubernetes/manifests/etcd.yaml", &pods)]).says("more than 64 components");
}

#[test]
fn other_files_of_a_node() {
    node_with(&[("/a", &"a".repeat((4 << 20) + 1))]).says("larger than 4 MiB");
    node_with(&[(
        "/etc/hosts",
        &filled(4096, "", |number| {
            format!("fd00::{:x} n\n", number % 65_536)
        }),
    )])
    .says("n:/a");
    node_with(&[(
        "/etc/haproxy/haproxy.cfg",
        &filled(4096, "listen a\n", |_| "bind :1\nserver a b:1\n".into()),
    )])
    .says("n:/a");
    let levels: String = (1..40)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1))
        .collect();
    node_with(&[(
        "/etc/kubernetes/admin.conf",
        &format!("a0: &a0 [x]\n{levels}"),
    )])
    .says("more than 1000000 values");
    node_with(&[(
        "/etc/kubernetes/admin.conf",
        &format!("a: {}{}", "[".repeat(65), "]".repeat(65)),
    )])
    .says("more than 64 levels");
    node_with(&[(
        UNIT,
        &ETCD.replace("=/a", &format!("={}", "/a".repeat(30_000))),
    )])
    .says("too long a path");

    let folder = Folder::of(&kubeadm(1, 0));
    let chain = |links: usize| {
        format!(
            "(cd nodes/cp1{PKI}; test -e 0 || mv apiserver.crt 0; for n in $(seq {links}); do ln -sf $((n - 1)) $n; done; ln -sf {links} apiserver.crt); {CAPPED} check nodes"
        )
    };
    folder.run(&chain(39)).exits(0);
    folder.run(&chain(40)).exits(1).says("loop of symlinks");
    let crowd = "cd nodes/cp1/etc/kubernetes; mkdir -p a/b/c/d; cp pki/ca.crt a/b/c/d/deep.crt; cp pki/ca.crt a/b/c/seen.crt; seq -f a/%g.crt 19000 | xargs touch";
    assert!(
        !folder
            .run(&format!("({crowd}); {CAPPED} list nodes"))
            .says("seen.crt")
            .out
            .contains("deep.crt")
    );
    let crowded = folder.run(&format!(
        "(cd nodes/cp1/etc/kubernetes; seq -f a/%g.crt 30000 | xargs touch); {CAPPED} list nodes"
    ));
    assert!(!crowded.says("admin.conf").out.contains("seen.crt"));
}

#[test]
fn archives() {
    let folder = Folder::empty();
    let refused = |make: &str, words| {
        drop(
            folder
                .run(&format!("{make}; {CAPPED} check a.tar"))
                .exits(2)
                .says(words),
        )
    };
    refused(
        "truncate -s 1025M big; tar -c big | head -c 4096 >a.tar",
        "more than 1 GiB",
    );
    refused("mkdir a; touch a/b; tar -Pcf a.tar a/../a/b", "`..`");
    // Each name brings all the folders above it.
    for (depth, names) in [(2000, 400), (50, 21_000)] {
        let make = format!(
            "python3 -c 'import tarfile as t; a = t.open(\"a.tar\", \"w\"); [a.addfile(t.TarInfo(str(n) + \"/a\" * {depth})) for n in range({names})]; a.close()'"
        );
        refused(&make, "more than 1 GiB or 1000000 entries");
    }
}

#[test]
fn inventories() {
    let folder = Folder::empty();
    let chain: String = (0..20_000)
        .map(|number| format!("[g{number}:children]\ng{}\n", number + 1))
        .collect();
    let wide = filled(8, "[a]\nn[1:99999]\n", |number| {
        format!("[g{number}:children]\na\n")
    });
    for (text, words) in [
        (chain, "more than 64 levels"),
        (wide, "more than 2000000 members"),
        ("n[1:100001]\n".into(), "at most 100000 hosts"),
        ("n[1:99999]\n".repeat(3000), "more than 2000000 times"),
        (
            format!("n[1:99999] a={}\n", "b".repeat(1 << 20)),
            "no host matches",
        ),
        ("a[0:3]b[0:70]c[0:70]\n".into(), "no host matches"),
        ("#".repeat((64 << 20) + 1), "at most 64 MiB"),
    ] {
        folder.write("hosts", text);
        folder
            .run(&format!("{CAPPED} check -i hosts --limit 'no*ne'"))
            .exits(2)
            .says(words);
    }
}

#[test]
fn endless_input() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!("{CAPPED} csr /dev/zero"))
        .exits(2)
        .says("larger than 256 MiB");
    folder.write("ssh", "#!/bin/sh\nexec cat /dev/zero\n");
    folder
        .run(&format!(
            "chmod +x ssh; PATH=$PWD:$PATH {CAPPED} check ssh://n"
        ))
        .exits(2)
        .says("larger than 256 MiB");
    folder.write(
        "log",
        filled(1024, "", |number| {
            format!("open /etc/etcd/{number}.pem: permission denied\n")
        }),
    );
    let explained = folder
        .run(&format!("{CAPPED} explain log --format json"))
        .exits(1)
        .json();
    assert!((1..=500).contains(&explained["failures"].as_array().unwrap().len()));
    let padded = format!(
        "yes '#' | head -c 3000000 >>nodes/cp1{PKI}/apiserver.crt; {CAPPED} renew nodes --apply"
    );
    folder
        .run(&padded)
        .exits(2)
        .says("too large for one journal")
        .says("nothing was changed");
}

#[test]
fn a_thousand_cross_signed_cas_of_one_name() {
    let (mut cluster, now) = (kubeadm(1, 0), pki_core::Time::now());
    let key = || PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
    let cas: Vec<_> = (0..32)
        .map(|_| Authority::self_signed(&Template::new("etcd-ca", &[], now, 9), key()).unwrap())
        .collect();
    let cross = |issuer: &Authority, ca: &Authority| {
        issuer
            .issue(
                &Template::renewing(ca.certificate(), now, 9),
                ca.certificate().public_key(),
            )
            .unwrap()
            .to_pem()
    };
    let bundle: String = cas
        .iter()
        .flat_map(|issuer| cas.iter().map(|ca| cross(issuer, ca)))
        .collect();
    let (leaf, own) = cluster
        .leaf(&cas[0], ("client", &[]), &[Usage::Client], &[])
        .unwrap();
    let (mut trusting, client) = (cluster.clone(), pki("apiserver-etcd-client.crt"));
    cluster.put_pair("cp1", &client, &leaf, &own);
    cluster.put("cp1", &client, leaf.to_pem() + &bundle);
    Folder::of(&cluster)
        .run(&format!("{CAPPED} check nodes"))
        .exits(1)
        .says("signature check attempts limit reached");
    Folder::of(&cluster)
        .run(&format!(
            "{CAPPED} list nodes && {CAPPED} repair nodes --apply"
        ))
        .exits(0);
    trusting.put(
        "cp1",
        &pki("etcd/ca.crt"),
        bundle + &trusting.text("cp1", &pki("etcd/ca.crt")),
    );
    Folder::of(&trusting)
        .run(&format!("{CAPPED} check nodes"))
        .exits(0);
}
