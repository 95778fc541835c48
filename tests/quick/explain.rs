//! From logs to causes.

use crate::support::*;

fn explain(log: impl AsRef<[u8]>) -> (bool, Vec<String>) {
    let run = Run::of(
        std::process::Command::new(KUBEPKI).args(["explain", "--format", "json"]),
        log.as_ref(),
    );
    (run.json()["decided"] == true, run.causes())
}

const REFUSED: &str =
    "transport: authentication handshake failed: remote error: tls: bad certificate";

#[test]
fn values_and_inner_errors_decide() {
    for (log, cause) in [
        (
            "x509: certificate has expired or is not yet valid: current time 2030-01-02T03:04:05Z is after 2029-01-01T00:00:00Z",
            "expired",
        ),
        (
            "x509: certificate has expired or is not yet valid: current time 2030-01-02T03:04:05+08:00 is before 2031-01-01T00:00:00Z",
            "not-yet-valid",
        ),
        (
            r#"x509: certificate signed by unknown authority (possibly because of "x509: cannot verify signature: insecure algorithm SHA1-RSA")"#,
            "weak-algorithm",
        ),
        (
            r#"rejected connection from "10.0.0.9:5123" (error "x509: certificate is valid for 10.0.0.2, not 10.0.0.9")"#,
            "peer-ip-not-in-san",
        ),
        (
            "part of the existing bootstrap client certificate is expired\nstat /etc/kubernetes/bootstrap-kubelet.conf: no such file or directory",
            "expired",
        ),
        (
            "open /etc/etcd/server-key.pem: permission denied",
            "file-unreadable",
        ),
        (
            "open /var/lib/etcd/member/snap/db: permission denied",
            "not-pki",
        ),
        (
            r#"fatal: [a]: FAILED! => {"cmd": "etcdctl --cert /etc/ssl/a.pem", "stderr": "the flux capacitor is dry"}"#,
            "not-pki",
        ),
        (
            "curl: (60) SSL: no alternative certificate subject name matches target host name 'api'",
            "san-missing",
        ),
    ] {
        assert_eq!(explain(log), (true, vec![cause.to_string()]), "{log}");
    }
    assert_eq!(
        explain("Error: tls: the handshake tripped over something new"),
        (false, vec!["unrecognised".into()])
    );
    assert_eq!(explain("all is well\n"), (false, vec![]));
}

#[test]
fn a_remote_error_points_at_different_files_in_each_ends_log() {
    let (of_client, of_server) = (
        explain(REFUSED),
        explain(
            r#"rejected connection from "10.0.0.9:5123" (error "remote error: tls: bad certificate")"#,
        ),
    );
    assert!(!of_client.0 && !of_server.0);
    assert!(
        !of_client.1.contains(&"san-missing".into()) && of_server.1.contains(&"san-missing".into())
    );
    assert_eq!(
        explain(format!(
            "{REFUSED}\nrejected connection: tls: client didn't provide a certificate"
        )),
        (true, vec!["no-client-cert".into()])
    );
}

#[test]
fn pastes_are_read_however_they_were_mangled() {
    let line = "Error: x509: certificate specifies an incompatible key usage\n";
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(line.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let gzip = std::process::Command::new("sh")
        .args(["-c", &format!("echo '{line}' | gzip")])
        .output()
        .unwrap()
        .stdout;
    let boxed = "│ Error: x509: certificate specifies an incompa │\n│ tible key usage │\n";
    let escaped =
        r"{&quot;err&quot;: “certificate\\n specifies an \u001b[31mincompatible key&nbsp;usage”}";
    let endless = format!("{} {line}", "nothing to see here ".repeat(200_000));
    for log in [
        utf16,
        gzip,
        boxed.into(),
        escaped.into(),
        endless.into(),
        [b"\xff\xc0 ", line.as_bytes()].concat(),
    ] {
        assert_eq!(explain(log), (true, vec!["eku-missing".into()]));
    }
    Folder::empty()
        .run("kubepki explain </dev/null")
        .exits(2)
        .says("is empty");
    Folder::empty()
        .run("kubepki explain $(command -v kubepki)")
        .exits(2)
        .says("is not text");
}

#[test]
fn repeats_are_counted_and_secrets_masked() {
    let line = "join --token abcdef.0123456789abcdef password=hunter2 failed: x509: certificate signed by unknown authority\n";
    let run = Run::of(
        std::process::Command::new(KUBEPKI).arg("explain"),
        line.repeat(30_000).as_bytes(),
    )
    .exits(1)
    .says("on 30000 lines");
    assert!(
        !run.out.contains("hunter2") && !run.out.contains("0123456789abcdef"),
        "{}",
        run.out
    );
}

#[test]
fn no_way_of_passing_a_password_lets_it_into_a_quote() {
    let folder = Folder::empty();
    for passed in [
        "etcdctl --password HIDDEN",
        "etcdctl --user root:HIDDEN",
        "etcdctl --user 'root:two HIDDEN'",
        r#"{"cmd": ["etcdctl", "--user", "root:HIDDEN", "--password", "HIDDEN"]}"#,
        r#"{\"cmd\": [\"etcdctl\", \"--password\", \"HIDDEN\"]}"#,
        "\n    - --oidc-client-secret\n    - HIDDEN",
        "Get \"https://bob:p@HIDDEN@192.0.2.1:6443\":",
        "Get \"https://bob:HIDDEN@word@192.0.2.1:6443\":",
        "proxy bob:HIDDEN@192.0.2.1:3128",
        "--secure-port=6443 # was HIDDEN",
    ] {
        for failure in [
            "Error: x509: certificate signed by unknown authority",
            "Error: something new",
        ] {
            for log in [
                format!("{passed} {failure}\n"),
                format!("{failure} {passed}\n"),
            ] {
                folder.write("log", format!("fatal: {log}"));
                let run = folder
                    .run("kubepki explain log; kubepki explain log --format json")
                    .exits(1);
                assert!(
                    !run.out.to_uppercase().contains("HIDDEN"),
                    "{log}{}",
                    run.out
                );
            }
        }
    }
}

#[test]
fn ssh_chatter_about_a_missing_file_is_no_missing_certificate() {
    let log = "<a> (0, '', 'OpenSSH_7.6p1, OpenSSL 1.0.2n\\r\\ndebug1: Couldn\\'t stat remote file: No such file or directory\\r\\n')\n";
    assert_eq!(explain(log), (false, vec![]));
}

#[test]
fn a_cluster_names_the_file_of_the_logged_link_only() {
    let mut cluster = kubeadm(3, 0);
    cluster
        .estrange("cp2", &pki("etcd/healthcheck-client.crt"))
        .unwrap();
    cluster
        .expire("cp1", &pki("apiserver-kubelet-client.crt"))
        .unwrap();
    let folder = Folder::of(&cluster);
    let explain = |address: &str| {
        folder
            .run(&format!(
                "echo 'Get https://{address}:2379: {REFUSED}' | kubepki explain --cluster nodes --format json"
            ))
            .json()
    };
    let named = explain("10.88.0.12");
    assert_eq!(
        (&named["decided"], &named["causes"][0]["path"]),
        (&true.into(), &pki("etcd/healthcheck-client.crt").into())
    );
    assert_eq!(explain("10.88.0.13")["causes"][0]["rule"], "stale-cert");
}
