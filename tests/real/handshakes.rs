//! What etcd adds to Go's rules: generated clients against a real member's two ports, and against `check`.

use pki_core::{Authority, Certificate, KeyAlgorithm, LinkKind, PrivateKey, Template, Usage};

use crate::running::Running;
use crate::support::*;

const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
const SETTINGS: [&str; 5] = [
    "",
    "peer-cert-allowed-cn=member client-crl-file=/etc/kubernetes/revoked.crl",
    "peer-cert-allowed-hostname=b.zone.test client-cert-allowed-hostname=10.88.0.12",
    "peer-crl-file=/etc/kubernetes/revoked.crl client-cert-allowed-hostname=cp2",
    "experimental-peer-skip-client-san-verification=true client-cert-auth=false peer-client-cert-auth=false",
];
const CLIENTS: usize = 50;

/// A certificate and its key, as one file.
fn client(
    cluster: &Sample,
    [trusted, stranger]: [&Authority; 2],
    dice: &mut Dice,
) -> (Certificate, String) {
    let names = [
        "10.88.0.12",
        "10.88.0.99",
        "cp2",
        "CP2",
        "cp1",
        "b.zone.test",
        "*.zone.test",
        "*.test",
        "*.other",
        "nowhere",
    ];
    let start = cluster
        .now
        .plus_days([-400, 5].get(dice.below(16)).copied().unwrap_or(0));
    let mut template = Template::new(
        ["member", "member", "Member", "cp2"][dice.below(4)],
        &[],
        start,
        90,
    );
    for _ in 0..dice.below(4) {
        template = template.with_name(names[dice.below(names.len())]);
    }
    if let Some(usage) =
        [Usage::Server, Usage::Client, Usage::Client, Usage::Client].get(dice.below(10))
    {
        template = template.with_usage(*usage);
    }
    let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
    let cert = if dice.below(12) == 0 {
        stranger
    } else {
        trusted
    }
    .issue(&template, key.public_key())
    .unwrap();
    (cert.clone(), cert.to_pem() + &key.expose_pem())
}

/// A list that revokes every fourth client.
fn revocations(running: &Running, clients: &[(Certificate, String)]) -> String {
    let row = |(cert, _): &(Certificate, String)| {
        let serial = &pki_core::inspect(cert.to_pem().as_bytes()).unwrap()[0]
            .certificate
            .clone()
            .unwrap()
            .serial;
        format!(
            "R\t491231000000Z\t250101000000Z\t{:X}\tunknown\t/CN=x\n",
            serial.parse::<u128>().unwrap()
        )
    };
    running.folder.write(
        "index",
        clients.iter().step_by(4).map(row).collect::<String>(),
    );
    running.folder.write(
        "ca.cnf",
        "[ca]\ndefault_ca=a\n[a]\ndatabase=index\ndefault_md=sha256\nunique_subject=no\n",
    );
    let ca = format!("nodes/cp1{PKI}/etcd/ca");
    running
        .run(&format!(
            "openssl ca -gencrl -config ca.cnf -cert {ca}.crt -keyfile {ca}.key -crldays 1"
        ))
        .exits(0)
        .out
}

#[test]
fn five_hundred_handshakes_end_as_check_says() {
    let (mut cluster, mut dice, judge) = (kubeadm(2, 0), Dice(0xe7cd), Folder::with_judge(OLD_GO));
    cluster.put("cp1", "/etc/nsswitch.conf", "hosts: files\n");
    cluster.put(
        "cp1",
        "/etc/hosts",
        "127.0.0.1 localhost\n10.88.0.11 cp1\n10.88.0.12 b.zone.test cp2\n",
    );
    // Debian builds its etcd 3.4 with the Go of this release.
    ["cp1", "cp2"]
        .iter()
        .for_each(|node| edit(&mut cluster, node, MANIFEST, "3.5.21", "3.4.27"));
    edit(
        &mut cluster,
        "cp2",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        "127.0.0.1:2379",
        "10.88.0.11:2379",
    );
    let key = PrivateKey::from_pem(cluster.text("cp1", &pki("etcd/ca.key")).as_bytes()).unwrap();
    let (trusted, stranger) = (
        Authority::new(cluster.cert("cp1", &pki("etcd/ca.crt")).unwrap(), key),
        cluster.new_authority("etcd-ca").unwrap().0,
    );
    let (running, mut admitted) = (Running::start(&cluster, ""), 0);
    for settings in SETTINGS {
        let (mut cluster, clients) = (
            cluster.clone(),
            (0..CLIENTS)
                .map(|_| client(&cluster, [&trusted, &stranger], &mut dice))
                .collect::<Vec<_>>(),
        );
        let flags: String = settings
            .split_whitespace()
            .map(|flag| format!("    - --{flag}\n"))
            .collect();
        edit(
            &mut cluster,
            "cp1",
            MANIFEST,
            "    image:",
            &format!("{flags}    image:"),
        );
        cluster.put(
            "cp1",
            "/etc/kubernetes/revoked.crl",
            revocations(&running, &clients),
        );
        cluster.write(&running.folder.path("nodes")).unwrap();
        // Alone in its cluster, the member needs nobody for its quorum.
        let start = format!(
            "etcd $(sed -n 's/,cp2=.*//; s/^    - --/--/p' nodes/cp1{MANIFEST} | xargs) >$PWD/etcd.log 2>&1 </dev/null & echo \\$! >$PWD/pid"
        );
        running.run(&format!("on cp1 \"{start}\"")).exits(0);
        running.await_success("grep -q 'serving client requests on 10.88' etcd.log");

        let (mut lines, mut predicted) = (String::new(), Vec::new());
        for (index, (_, file)) in clients.iter().enumerate() {
            running.folder.write(&format!("{index}.pem"), file);
            [
                "etcd/peer.crt",
                "etcd/peer.key",
                "apiserver-etcd-client.crt",
                "apiserver-etcd-client.key",
            ]
            .iter()
            .for_each(|name| cluster.put("cp2", &pki(name), file.clone()));
            let links = report(&cluster).links;
            for (kind, port) in [(LinkKind::EtcdClient, 2379), (LinkKind::EtcdPeer, 2380)] {
                let link = links
                    .iter()
                    .find(|link| {
                        link.kind == kind && link.client.node == "cp2" && link.server.node == "cp1"
                    })
                    .unwrap();
                lines += &format!(
                    "10.88.0.11:{port} {}\n",
                    running.folder.path(&format!("{index}.pem")).display()
                );
                predicted.push((link.verdict.to_string(), port, &clients[index].0));
            }
        }
        running.folder.write("lines", lines);
        let observed = running
            .run(&format!(
                "on cp2 {} dial <lines",
                judge.path("judge").display()
            ))
            .exits(0)
            .out;
        assert_eq!(observed.lines().count(), 2 * CLIENTS);
        for (line, (verdict, port, cert)) in observed.lines().zip(predicted) {
            assert!(
                line.starts_with(&verdict),
                "with {settings:?} on {port}, {} {:?} is {verdict}, but: {line}",
                cert.subject(),
                cert.names()
            );
            admitted += usize::from(line == "ok");
        }
        running
            .run("on cp1 kill -9 $(cat pid); rm etcd.log")
            .exits(0);
        running.await_success("test -z \"$(on cp1 ss -Hltn | grep :23)\"");
    }
    println!("{admitted} admitted");
    assert!((100..400).contains(&admitted), "{admitted}");
}
