//! The advice of `explain` follows who dialled whom.

use pki_core::{Explainer, Explanation, Rule};

use crate::support::*;

const UNKNOWN: &str = "x509: certificate signed by unknown authority";
const UNAUTHORIZED: &str = "error: You must be logged in to the server (Unauthorized)";

fn explainer(log: &str) -> Explainer {
    let mut explainer = Explainer::new();
    explainer.read("log", log.as_bytes()).unwrap();
    explainer
}

fn explain(log: &str) -> Explanation {
    explainer(log).explain()
}

/// Fails unless the first cause is `rule`, and its fix holds `advice` and not `kubepki repair`.
#[track_caller]
fn assert_advises(log: &str, rule: Rule, advice: &str) {
    let cause = explain(log).causes.remove(0);
    let fix = cause.fix.unwrap_or_default();
    assert_eq!(cause.rule, rule, "{log}");
    assert!(
        fix.contains(advice) && !fix.contains("kubepki repair"),
        "{log}\n{fix}"
    );
}

#[test]
fn one_refusal_has_another_fix_at_each_kind_of_server() {
    for (request, advice) in [
        (
            "failed to resolve reference: Head https://r.test:5000/v2/a/manifests/1",
            "certs.d/r.test:5000/hosts.toml",
        ),
        (
            "Error response from daemon: Get https://r.test/v2/",
            "/etc/docker/certs.d/r.test/ca.crt",
        ),
        ("ErrImagePull: Get https://r.test/token", "proxy"),
        (
            "oidc authenticator: Get https://id.test/.well-known/openid-configuration",
            "--oidc-ca-file",
        ),
        (
            "failed calling webhook \"a.test\": Post https://a.ns.svc:10250/check",
            "caBundle",
        ),
        (
            "failing or missing response from https://192.0.2.4:443/apis/a.test/v1",
            "APIService",
        ),
        ("cattle-cluster-agent: Get https://admin.test", "privateCA"),
        ("issuer TRAEFIK DEFAULT CERT", "secretName"),
        (
            "not a valid chart repository: Get https://charts.test/index.yaml",
            "--ca-file",
        ),
        (
            "Get https://a.gr7.eu-west-1.eks.amazonaws.com/version",
            "provider",
        ),
        (
            "Failed to scrape node: Get https://192.0.2.4:10250/metrics/resource",
            "serverTLSBootstrap",
        ),
        ("Unable to connect to the server", "~/.kube/config"),
        ("Get https://10.96.0.1:443/version", "restart the pod"),
        ("Get https://shop.test/cart", "trust store"),
    ] {
        assert_advises(
            &format!("{request}: {UNKNOWN}"),
            Rule::UnknownAuthority,
            advice,
        );
    }
}

#[test]
fn each_library_is_told_in_its_own_terms() {
    for (log, advice) in [
        (
            "certificate verify failed: unable to get local issuer certificate (_ssl.c:1000)",
            "REQUESTS_CA_BUNDLE",
        ),
        (
            "Error: unable to verify the first certificate\n  at TLSSocket.onConnectSecure",
            "NODE_EXTRA_CA_CERTS",
        ),
        (
            "javax.net.ssl.SSLHandshakeException: PKIX path building failed",
            "keytool",
        ),
        (
            "connect: invalid peer certificate: UnknownIssuer",
            "client's roots",
        ),
        (
            "curl: (60) SSL certificate problem: unable to get local issuer certificate",
            "--cacert",
        ),
        (
            "[warn] 7#7: [lua] etcd: 20: unable to get local issuer certificate",
            "lua_ssl_trusted_certificate",
        ),
    ] {
        assert_advises(log, Rule::UnknownAuthority, advice);
    }
}

#[test]
fn causes_that_no_file_on_a_node_would_mend() {
    for (log, rule, advice) in [
        (
            "certificate verify failed: CA cert does not include key usage extension",
            Rule::StrictVerification,
            "VERIFY_X509_STRICT",
        ),
        (
            "Get https://192.0.2.1:6443: net/http: TLS handshake timeout",
            Rule::Unreachable,
            "MTU",
        ),
        (
            "Get \"https://192.0.2.1:6443/version\": Forbidden",
            Rule::Unreachable,
            "NO_PROXY",
        ),
        ("certificate is not yet valid", Rule::NotYetValid, "clock"),
        (
            "invalid bearer token, oidc: token is expired",
            Rule::TokenRejected,
            "Sign in again",
        ),
        (
            "plugin type=\"calico\" failed (add): Unauthorized",
            Rule::TokenRejected,
            "/etc/cni/net.d",
        ),
        (
            "token CA hash does not match",
            Rule::CaMismatch,
            "node-token",
        ),
        (
            "Node password rejected",
            Rule::WrongIdentity,
            "node-password",
        ),
        (
            "error decoding secret data with provided key",
            Rule::BootstrapToken,
            "upload-certs",
        ),
        (
            "Forbidden (user=kubernetes, verb=get, resource=nodes, subresource=proxy)",
            Rule::WrongIdentity,
            "system:kubelet-api-admin",
        ),
        (
            "Error: pods is forbidden: User \"ann\" cannot list",
            Rule::NotPki,
            "signs in as ann",
        ),
        (
            "pull image: Head https://r.test:5000/v2/: server gave HTTP response to HTTPS client",
            Rule::SchemeMismatch,
            "hosts.toml",
        ),
    ] {
        assert_advises(log, rule, advice);
    }
}

#[test]
fn repair_is_advised_where_both_ends_are_on_nodes() {
    for line in [
        "rafthttp: health check for peer failed",
        "kubelet[7]: Get https://192.0.2.1:6443/api/v1/nodes",
    ] {
        let fix = explain(&format!("{line}: {UNKNOWN}")).causes.remove(0).fix;
        assert!(fix.unwrap().contains("kubepki repair"), "{line}");
    }
}

#[test]
fn the_summary_names_the_end_that_refused() {
    let summary = |log| explain(log).failures.remove(0).summary;
    assert_eq!(
        summary(
            "patroni: https://e1:2379/v3: CommonName of client sending a request against gateway"
        ),
        "etcd at e1:2379 refused the certificate of Patroni"
    );
    assert_eq!(
        summary("Get https://w1:10250/pods: remote error: tls: internal error"),
        "the kubelet at w1:10250 has no certificate to serve"
    );
    assert_eq!(
        summary("remote error: tls: bad certificate"),
        "the other end refused this end's certificate"
    );
}

#[test]
fn failures_at_two_servers_stay_apart() {
    let log = format!("pull image: {UNKNOWN}\nrafthttp: {UNKNOWN}");
    assert_eq!(explain(&log).failures.len(), 2);
}

#[test]
fn a_log_without_an_address_decides_on_no_file() {
    let mut cluster = kubeadm(2, 0);
    cluster
        .expire("cp2", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    let explain = |cluster: &Sample| {
        let snapshot = cluster.sources().read().unwrap();
        explainer(UNAUTHORIZED)
            .explain_with(&snapshot, cluster.now)
            .unwrap()
    };
    let unexplained = explain(&cluster);
    assert!(!unexplained.decided);
    assert!(unexplained.causes.iter().all(|cause| cause.path.is_none()));
    assert!(
        unexplained.failures[0]
            .facts
            .iter()
            .any(|fact| fact.value.contains("do not explain"))
    );

    cluster.expire("cp1", ADMIN_CONF).unwrap();
    let offered = explain(&cluster);
    assert!(!offered.decided);
    assert_eq!(offered.causes[0].path.as_deref(), Some(ADMIN_CONF));
}
