//! OpenSSL reads what kubepki writes, and kubepki reads what OpenSSL writes.

use pki_core::{KeyAlgorithm, PrivateKey};

use crate::support::*;

#[test]
fn inspect_reads_a_request() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!(
            "openssl req -new -key nodes/cp1{PKI}/sa.key -subj /O=a/O=b/CN=c | kubepki inspect"
        ))
        .exits(0)
        .says("CN=c,O=a,O=b");
}

#[test]
fn keys_in_forms_that_go_does_not_read_are_refused() {
    let folder = Folder::of(&kubeadm(1, 0));
    let files = format!("nodes/cp1{PKI}");
    folder
        .run(&format!(
            "cp {files}/sa.key {files}/sa.pub; kubepki check nodes"
        ))
        .exits(0);
    folder
        .run(&format!(
            "openssl pkey -in {files}/sa.key -out {files}/sa.pub; kubepki check nodes"
        ))
        .exits(1)
        .says("PKCS #8");
    folder
        .run(&format!("openssl genrsa 2048 | openssl rsa -RSAPublicKey_out -out {files}/sa.pub; kubepki check nodes"))
        .exits(1)
        .says("holds a \"RSA PUBLIC KEY\" block");
    folder
        .run(&format!(
            "openssl ec -param_enc explicit -in {files}/apiserver.key -out {files}/apiserver.key; kubepki check nodes"
        ))
        .says("apiserver.key holds a private key that Go cannot parse");
}

#[test]
fn what_etcd_reads_depends_on_its_version() {
    let manifest = "/etc/kubernetes/manifests/etcd.yaml";
    let (names, list) = (
        "peer-cert-allowed-cn=cp1,cp2",
        "client-crl-file=/etc/kubernetes/crl",
    );
    for (version, flag, code) in [
        ("3.5.21", names, 0),
        ("3.5.12", names, 1),
        ("3.5.21", list, 0),
        ("3.6.4", list, 1),
    ] {
        let mut cluster = kubeadm(1, 0);
        edit(&mut cluster, "cp1", manifest, "3.5.21", version);
        edit(
            &mut cluster,
            "cp1",
            manifest,
            "data-dir=/var/lib/etcd",
            flag,
        );
        let (folder, ca) = (Folder::of(&cluster), format!("nodes/cp1{PKI}/etcd/ca"));
        folder.write(
            "ca.cnf",
            "[ca]\ndefault_ca=a\n[a]\ndatabase=/dev/null\ndefault_md=sha256\n",
        );
        folder.run(&format!("openssl ca -gencrl -config ca.cnf -cert {ca}.crt -keyfile {ca}.key -crldays 1 -out nodes/cp1/etc/kubernetes/crl")).exits(0);
        folder.run("kubepki check nodes").exits(code);
    }
}

#[test]
fn new_rsa_keys_pass_the_checks_of_openssl() {
    let folder = Folder::empty();
    for (algorithm, bits) in [
        (KeyAlgorithm::Rsa2048, 2048),
        (KeyAlgorithm::Rsa3072, 3072),
        (KeyAlgorithm::Rsa4096, 4096),
    ] {
        folder.write("key", PrivateKey::generate(algorithm).unwrap().expose_pem());
        folder
            .run("openssl rsa -in key -check -noout -text | grep -e ok -e bit")
            .says("RSA key ok")
            .says(&format!("({bits} bit, 2 primes)"));
    }
}

#[test]
fn an_encrypted_key_is_kept() {
    let (cluster, key) = (kubeadm(1, 0), format!("nodes/cp1{PKI}/apiserver.key"));
    for encrypt in ["openssl pkey", "openssl ec"] {
        let folder = Folder::of(&cluster);
        folder
            .run(&format!(
                "{encrypt} -aes256 -passout pass:word -in {key} -out new && mv new {key}"
            ))
            .exits(0);
        let start = folder.state();
        folder
            .run("kubepki repair nodes --apply")
            .exits(1)
            .says("is encrypted")
            .says("openssl pkey");
        folder.run("kubepki renew nodes --role api-server --new-keys --apply");
        assert!(folder.state() == start, "{encrypt}");
    }
}

#[test]
fn a_members_certificates_hold_all_its_names() {
    let folder = Folder::empty();
    folder.run("kubepki issue --key-type ecdsa-p256 -o nodes --apply --etcd-member e1=10.88.0.11,e1.test").exits(0);
    for name in ["server", "peer"] {
        folder
            .run(&format!(
                "openssl x509 -noout -ext subjectAltName -in nodes/e1{PKI}/etcd/{name}.crt"
            ))
            .says("DNS:e1.test")
            .says("IP Address:10.88.0.11");
    }
}

#[test]
fn a_request_has_a_valid_signature() {
    let mut cluster = kubeadm(1, 1);
    cluster.expire("w1", KUBELET_CLIENT).unwrap();
    let folder = Folder::of(&cluster);
    folder.run("kubepki repair nodes/w1 --apply").exits(1);
    folder
        .run("openssl req -verify -noout -in kubepki-requests/*.csr")
        .exits(0)
        .says("verify OK");
}

#[test]
fn the_strict_warning_agrees_with_openssl() {
    let all = [
        "basicConstraints=critical,CA:true",
        "keyUsage=keyCertSign",
        "subjectKeyIdentifier=hash",
    ];
    let cases = [
        (all.join("\n"), "keyid", true),
        (all.join("\n"), "none", false),
        (all.join("\n").replace("critical,", ""), "keyid", false),
        (
            all.join("\n").replace("keyUsage=keyCertSign", ""),
            "keyid",
            false,
        ),
        (all.join("\n").replace("hash", "none"), "none", false),
    ];
    for (of_ca, key_id, is_strict) in cases {
        let folder = Folder::empty();
        folder.write("ca.ext", &of_ca);
        folder.write(
            "leaf.ext",
            format!("subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier={key_id}"),
        );
        folder.write(
            &format!("n{ETCD_UNIT}"),
            "[Service]\nEnvironment=ETCDCTL_CACERT=/etc/ca.crt ETCDCTL_ENDPOINTS=https://127.0.0.1:2379\n\
             ExecStart=/usr/bin/etcd --listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 \
             --cert-file=/etc/leaf.crt --key-file=/etc/leaf.key\n",
        );
        let request = |name| {
            format!(
                "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -subj /CN={name}"
            )
        };
        let sign =
            |name| format!("openssl x509 -req -days 99 -extfile ../../{name}.ext -out {name}.crt");
        folder
            .run(&format!(
                "cd n/etc && {} | {} -key ca.key && {} | {} -CA ca.crt -CAkey ca.key",
                request("ca"),
                sign("ca"),
                request("leaf"),
                sign("leaf")
            ))
            .exits(0);
        let verified =
            folder.run("openssl verify -x509_strict -CAfile n/etc/ca.crt n/etc/leaf.crt");
        assert_eq!(verified.code == 0, is_strict, "{of_ca}: {}", verified.err);
        let report = folder.run("kubepki check n").exits(0).out;
        assert_eq!(
            report.contains("[strict-verification]"),
            !is_strict,
            "{of_ca}: {report}"
        );
    }
}
