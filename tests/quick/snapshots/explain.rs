//! One log for each rule that a log can settle, and logs that need more evidence.

use super::fixtures::recent_cluster;
use super::terminal::Terminal;
use crate::support::*;

const REFUSED: &str = "Get https://10.88.0.11:2379: remote error: tls: bad certificate";

fn with_log(terminal: Terminal, log: &str) -> Terminal {
    terminal.folder.write("log", format!("{log}\n"));
    terminal
}

fn explain(log: &str) -> Terminal {
    with_log(Terminal::empty(), log).run("kubepki explain log")
}

fn explain_with(cluster: &Sample, log: &str) -> Terminal {
    with_log(Terminal::with_real_clock(cluster), log).run("kubepki explain log --cluster nodes")
}

#[test]
fn expired() {
    let log = "x509: certificate has expired or is not yet valid: current time 2025-06-01T00:00:00Z is after 2025-05-01T00:00:00Z";
    assert_transcript!(explain(log));
}

#[test]
fn not_yet_valid() {
    let log = "x509: certificate has expired or is not yet valid: current time 2025-06-01T00:00:00Z is before 2025-07-01T00:00:00Z";
    assert_transcript!(explain(log));
}

#[test]
fn clock_skew() {
    let log = "etcd: prober found high clock drift";
    assert_transcript!(explain(log));
}

#[test]
fn unknown_authority() {
    let log = "Get https://k8s.test:6443: x509: certificate signed by unknown authority";
    assert_transcript!(explain(log));
}

#[test]
fn ca_mismatch() {
    let log = "error: token CA hash does not match the cluster CA";
    assert_transcript!(explain(log));
}

#[test]
fn not_a_ca() {
    let log = "x509: parent certificate cannot sign this kind of certificate";
    assert_transcript!(explain(log));
}

#[test]
fn revoked() {
    let log = "transport: certificate serial 1f revoked";
    assert_transcript!(explain(log));
}

#[test]
fn weak_algorithm() {
    let log = "x509: cannot verify signature: insecure algorithm SHA1-RSA";
    assert_transcript!(explain(log));
}

#[test]
fn sa_key_mismatch() {
    let log = "invalid bearer token, square/go-jose: error in cryptographic primitive";
    assert_transcript!(explain(log));
}

#[test]
fn san_missing() {
    let log = "x509: certificate is valid for cp1, localhost, not k8s.test";
    assert_transcript!(explain(log));
}

#[test]
fn peer_ip_not_in_san() {
    let log = r#"rejected connection: tls: "10.88.0.12" does not match any of DNSNames ["cp2"]"#;
    assert_transcript!(explain(log));
}

#[test]
fn cn_only() {
    let log = "x509: certificate relies on legacy Common Name field, use SANs instead";
    assert_transcript!(explain(log));
}

#[test]
fn name_not_allowed() {
    let log = "x509: subject with cn=other is not in the allowed list: [front-proxy-client]";
    assert_transcript!(explain(log));
}

#[test]
fn wrong_identity() {
    let log = r#"nodes "w1" is forbidden: node "w2" is not allowed to modify node "w1""#;
    assert_transcript!(explain(log));
}

#[test]
fn eku_missing() {
    let log = "x509: certificate specifies an incompatible key usage";
    assert_transcript!(explain(log));
}

#[test]
fn key_mismatch() {
    let log = "tls: private key does not match public key";
    assert_transcript!(explain(log));
}

#[test]
fn no_client_cert() {
    let log = "rejected connection: tls: client didn't provide a certificate";
    assert_transcript!(explain(log));
}

#[test]
fn file_missing() {
    let log = "open /etc/kubernetes/pki/ca.crt: no such file or directory";
    assert_transcript!(explain(log));
}

#[test]
fn file_unreadable() {
    let log = "open /etc/etcd/server-key.pem: permission denied";
    assert_transcript!(explain(log));
}

#[test]
fn file_malformed() {
    let log = "tls: failed to find any PEM data in certificate input";
    assert_transcript!(explain(log));
}

#[test]
fn config_conflict() {
    let log = r#"conflicting environment variable "ETCD_NAME" is shadowed by a flag"#;
    assert_transcript!(explain(log));
}

#[test]
fn scheme_mismatch() {
    let log = "tls: first record does not look like a TLS handshake";
    assert_transcript!(explain(log));
}

#[test]
fn tls_negotiation() {
    let log = "tls: no cipher suite supported by both client and server";
    assert_transcript!(explain(log));
}

#[test]
fn connection_closed() {
    let log = "Get https://k8s.test:6443: read: connection reset by peer";
    assert_transcript!(explain(log));
}

#[test]
fn unreachable() {
    let log = "dial tcp 10.88.0.11:2379: connect: connection refused";
    assert_transcript!(explain(log));
}

#[test]
fn csr_pending() {
    let log = "no serving certificate available for the kubelet";
    assert_transcript!(explain(log));
}

#[test]
fn csr_missing() {
    let log = "Could not find csr for nodes: w1, w2";
    assert_transcript!(explain(log));
}

#[test]
fn bootstrap_token() {
    let log = "could not find a JWS signature in the cluster-info ConfigMap";
    assert_transcript!(explain(log));
}

#[test]
fn not_pki() {
    let log = "etcdserver: mvcc: database space exceeded";
    assert_transcript!(explain(log));
}

#[test]
fn unrecognised() {
    let log = "Error: tls: the handshake tripped over something new";
    assert_transcript!(explain(log));
}

#[test]
fn nothing_wrong() {
    let log = "all is well";
    assert_transcript!(explain(log));
}

#[test]
fn undecided() {
    assert_transcript!(explain(REFUSED));
}

#[test]
fn several_failures() {
    let full = "write /var/lib/etcd: no space left on device";
    assert_transcript!(explain(&[REFUSED, full, REFUSED].join("\n")));
}

#[test]
fn logs_of_both_ends() {
    let terminal = with_log(Terminal::empty(), REFUSED);
    let rejected = "rejected connection: x509: certificate specifies an incompatible key usage\n";
    terminal.folder.write("etcd.log", rejected);
    assert_transcript!(terminal.run("kubepki explain log etcd.log"));
}

#[test]
fn with_a_broken_cluster() {
    let mut cluster = recent_cluster(1, 0);
    cluster
        .estrange("cp1", &pki("etcd/healthcheck-client.crt"))
        .unwrap();
    assert_transcript!(explain_with(&cluster, REFUSED));
}

#[test]
fn with_a_sound_cluster() {
    assert_transcript!(explain_with(&recent_cluster(1, 0), REFUSED));
}

#[test]
fn as_json() {
    let terminal = with_log(
        Terminal::empty(),
        "x509: certificate is valid for cp1, not k8s.test",
    );
    assert_transcript!(terminal.run("kubepki explain log --format json"));
}

#[test]
fn token_rejected() {
    assert_transcript!(explain(
        "Unable to authenticate the request: [invalid bearer token, service account token has expired]"
    ));
}

#[test]
fn undecided_with_a_fix_for_the_likeliest() {
    assert_transcript!(explain(
        "error: You must be logged in to the server (Unauthorized)"
    ));
}

#[test]
fn a_server_outside_the_cluster() {
    assert_transcript!(explain(
        "failed to pull and unpack image: Head \"https://images.test:5000/v2/app/manifests/1\": x509: certificate signed by unknown authority"
    ));
}
