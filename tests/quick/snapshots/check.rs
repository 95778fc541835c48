//! One fixture for each rule and detail that files can raise. A test's name starts with its rule.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pki_core::{KeyAlgorithm, Template, Usage};
use rcgen::{
    CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, KeyUsagePurpose,
    NameConstraints, SanType,
};
use serde_json::json;

use super::fixtures::*;
use super::terminal::{Terminal, fixed_day, today};
use crate::support::*;

const CRL: &str = "/etc/kubernetes/revoked.crl";
const HAPROXY: &str = "/etc/haproxy/haproxy.cfg";

fn check(cluster: &Sample) -> Terminal {
    Terminal::of(cluster).check()
}

/// Checks a lone control plane, with `change` applied to the text of one file.
fn check_rewritten<T: Into<Vec<u8>>>(path: &str, change: impl Fn(String) -> T) -> Terminal {
    let mut cluster = cluster(1, 0);
    cluster.put("cp1", path, change(cluster.text("cp1", path)));
    check(&cluster)
}

/// Checks a lone control plane, after a shell line has run in its PKI folder.
fn check_after(line: &str) -> Terminal {
    Terminal::of(&cluster(1, 0))
        .prepare(&format!("cd nodes/cp1{PKI} && {line}"))
        .check()
}

/// Checks a node whose etcd is started by a unit, with the variables in `/etc/etcd.env`.
fn check_unit(flags: &str, variables: Option<&[u8]>) -> Terminal {
    let mut cluster = Sample::empty(fixed_day(), KeyAlgorithm::EcdsaP256);
    let unit =
        format!("[Service]\nEnvironmentFile=/etc/etcd.env\nExecStart=/usr/bin/etcd {flags}\n");
    cluster.put("e1", ETCD_UNIT, unit);
    if let Some(variables) = variables {
        cluster.put("e1", "/etc/etcd.env", variables);
    }
    check(&cluster)
}

/// Checks the front proxy's pair and CA under names that belong to no installer.
fn check_loose(cluster: &Sample) -> Terminal {
    let copy = format!(
        "cp nodes/cp1{PKI}/front-proxy-ca.crt loose/root.crt && for end in crt key; do cp nodes/cp1{PKI}/front-proxy-client.$end loose/app.$end; done"
    );
    Terminal::of(cluster)
        .prepare("mkdir loose")
        .prepare(&copy)
        .check_with("loose")
}

#[test]
fn healthy() {
    let cluster = cluster(1, 1);
    assert_transcript!(check(&cluster));
}

#[test]
fn healthy_node_of_three() {
    let cluster = cluster(3, 0);
    assert_transcript!(Terminal::of(&cluster).check_with("nodes/cp2"));
}

#[test]
fn nothing_found() {
    assert_transcript!(
        Terminal::empty()
            .prepare("mkdir -p bare/etc")
            .run("kubepki check bare")
    );
}

#[test]
fn expired_leaf() {
    let mut cluster = cluster(1, 0);
    cluster
        .expire("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_leaf_in_a_kubeconfig() {
    let mut cluster = cluster(1, 0);
    cluster.expire("cp1", SCHEDULER_CONF).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_leaves_on_several_nodes() {
    let mut cluster = cluster(1, 2);
    cluster.expire("w1", KUBELET_CLIENT).unwrap();
    cluster.expire("w2", KUBELET_CLIENT).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_leaf_that_the_installer_owns() {
    let mut node = installers::k0s_on(fixed_day());
    node.cluster
        .expire("n1", &node.at("@/front-proxy-client.crt"))
        .unwrap();
    assert_transcript!(check(&node.cluster));
}

#[test]
fn expired_ca() {
    let mut cluster = cluster(1, 0);
    cluster.expire("cp1", &pki("front-proxy-ca.crt")).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_signing_ca() {
    let mut cluster = cluster(1, 0);
    cluster.expire("cp1", &pki("ca.crt")).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_intermediate() {
    let mut cluster = cluster(1, 0);
    let root = Pair::self_signed(ca_params("root"));
    let mut expired = ca_params("intermediate");
    expired.not_after = rcgen::date_time_ymd(2025, 5, 1);
    let intermediate = root.sign(expired);
    let leaf = intermediate.sign(params("front-proxy-client"));
    root.put(&mut cluster, "front-proxy-ca.crt");
    leaf.put(&mut cluster, "front-proxy-client.crt");
    let chain = leaf.certificate().to_pem() + &intermediate.certificate().to_pem();
    cluster.put("cp1", &pki("front-proxy-client.crt"), chain);
    assert_transcript!(check(&cluster));
}

#[test]
fn expired_loose_file() {
    let mut cluster = cluster(1, 0);
    cluster
        .expire("cp1", &pki("front-proxy-client.crt"))
        .unwrap();
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn not_yet_valid_leaf() {
    let mut cluster = cluster(1, 0);
    redate(
        &mut cluster,
        "cp1",
        &pki("apiserver-etcd-client.crt"),
        10,
        365,
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn not_yet_valid_ca() {
    let mut cluster = cluster(1, 0);
    redate(&mut cluster, "cp1", &pki("front-proxy-ca.crt"), 10, 3650);
    assert_transcript!(check(&cluster));
}

#[test]
fn not_yet_valid_loose_file() {
    let mut cluster = cluster(1, 0);
    redate(&mut cluster, "cp1", &pki("front-proxy-client.crt"), 10, 365);
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn expiring_leaf() {
    let mut cluster = cluster(1, 0);
    redate(
        &mut cluster,
        "cp1",
        &pki("apiserver-etcd-client.crt"),
        -355,
        365,
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn expiring_ca() {
    let mut cluster = cluster(1, 0);
    redate(&mut cluster, "cp1", &pki("front-proxy-ca.crt"), -355, 365);
    assert_transcript!(check(&cluster));
}

#[test]
fn expiring_loose_file() {
    let mut cluster = cluster(1, 0);
    redate(
        &mut cluster,
        "cp1",
        &pki("front-proxy-client.crt"),
        -355,
        365,
    );
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn outlives_ca() {
    let mut cluster = cluster(1, 0);
    redate(&mut cluster, "cp1", &pki("front-proxy-ca.crt"), -265, 365);
    assert_transcript!(check(&cluster));
}

#[test]
fn clock_skew_ahead() {
    let cluster = cluster(1, 0);
    assert_transcript!(check_with_facts(
        &cluster,
        json!({"is_live": true, "clock_offset": 600})
    ));
}

#[test]
fn clock_skew_behind() {
    let cluster = cluster(1, 0);
    assert_transcript!(check_with_facts(
        &cluster,
        json!({"is_live": true, "clock_offset": -600})
    ));
}

#[test]
fn clock_skew_behind_files() {
    let terminal = Terminal::with_real_clock(&recent_cluster(1, 0));
    terminal
        .folder
        .set_modified(&format!("nodes/cp1{PKI}/ca.crt"), today().plus_days(90));
    terminal
        .folder
        .set_modified(&format!("nodes/cp1{PKI}/ca.key"), today().plus_days(91));
    assert_transcript!(terminal.report("kubepki check nodes"));
}

#[test]
fn clock_skew_before_ca() {
    let mut cluster = recent_cluster(1, 0);
    // An hour is added, since a certificate starts an hour early, and this one must start at midnight.
    cluster.now = pki_core::Time::from_unix(today().unix() + 3600);
    redate(&mut cluster, "cp1", &pki("front-proxy-client.crt"), 10, 365);
    redate(&mut cluster, "cp1", &pki("front-proxy-ca.crt"), 10, 3650);
    assert_transcript!(Terminal::with_real_clock(&cluster).report("kubepki check nodes"));
}

#[test]
fn unknown_authority_foreign_issuer() {
    let mut cluster = cluster(1, 0);
    cluster
        .estrange("cp1", &pki("etcd/healthcheck-client.crt"))
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_foreign_issuer_of_a_server() {
    let mut cluster = cluster(1, 0);
    cluster.estrange("cp1", &pki("apiserver.crt")).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_issuer_of_another_purpose() {
    let mut cluster = cluster(1, 0);
    let ca = authority(&cluster, "ca");
    let path = pki("apiserver-etcd-client.crt");
    cluster
        .reissue("cp1", &path, Some(&ca), |_| {
            client("kube-apiserver-etcd-client", &[])
        })
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_missing_intermediate() {
    let mut cluster = cluster(1, 0);
    let root = Pair::self_signed(ca_params("root"));
    let intermediate = root.sign(ca_params("intermediate"));
    root.put(&mut cluster, "front-proxy-ca.crt");
    intermediate.put(&mut cluster, "intermediate.crt");
    intermediate.sign_front_proxy(&mut cluster, client("front-proxy-client", &[]));
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_no_client_ca() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", API_MANIFEST, "client-ca-file");
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_no_ca_file() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", API_MANIFEST, "etcd-cafile");
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_loose_file() {
    let mut cluster = cluster(1, 0);
    cluster
        .estrange("cp1", &pki("front-proxy-client.crt"))
        .unwrap();
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn unknown_authority_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "apiserver-etcd-client.",
        "apiserver-kubelet-client.",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_foreign_ca() {
    let mut cluster = cluster(3, 0);
    reinstall(&mut cluster, "cp2", &ETCD_FILES);
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_foreign_ca_on_a_worker() {
    let mut cluster = cluster(1, 1);
    reinstall(&mut cluster, "w1", &["ca.crt"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_lacks_ca() {
    let mut cluster = cluster(3, 0);
    let (second, _) = cluster.new_authority("second-ca").unwrap();
    let bundle = cluster.text("cp1", &pki("etcd/ca.crt")) + &second.certificate().to_pem();
    cluster.put("cp1", &pki("etcd/ca.crt"), bundle.clone());
    cluster.put("cp2", &pki("etcd/ca.crt"), bundle);
    let renewing = |old: &_| Template::renewing(old, fixed_day(), 365);
    cluster
        .reissue("cp1", &pki("etcd/peer.crt"), Some(&second), renewing)
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_tie() {
    let mut cluster = cluster(2, 0);
    reinstall(&mut cluster, "cp2", &ETCD_FILES);
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_orphan() {
    let mut cluster = cluster(1, 0);
    reinstall(&mut cluster, "cp1", &["etcd/ca.crt"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_front_proxy() {
    let mut cluster = cluster(3, 0);
    let files = [
        "front-proxy-ca.crt",
        "front-proxy-ca.key",
        "front-proxy-client.crt",
        "front-proxy-client.key",
    ];
    reinstall(&mut cluster, "cp2", &files);
    assert_transcript!(check(&cluster));
}

#[test]
fn ca_mismatch_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(&mut cluster, "cp1", API_MANIFEST, "etcd/ca.crt", "ca.crt");
    assert_transcript!(check(&cluster));
}

#[test]
fn not_a_ca_constraints() {
    let mut cluster = cluster(1, 0);
    let mut not_a_ca = params("front-proxy-ca");
    not_a_ca.is_ca = rcgen::IsCa::ExplicitNoCa;
    let issuer = Pair::self_signed(not_a_ca);
    issuer.put(&mut cluster, "front-proxy-ca.crt");
    issuer
        .sign(params("front-proxy-client"))
        .put(&mut cluster, "front-proxy-client.crt");
    assert_transcript!(check(&cluster));
}

#[test]
fn not_a_ca_name_constraint() {
    let mut cluster = cluster(1, 0);
    let mut constrained = ca_params("front-proxy-ca");
    constrained.name_constraints = Some(NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::DnsName("inside.test".into())],
        excluded_subtrees: Vec::new(),
    });
    let ca = Pair::self_signed(constrained);
    ca.put(&mut cluster, "front-proxy-ca.crt");
    ca.sign_front_proxy(
        &mut cluster,
        client("front-proxy-client", &[]).with_name("outside.test"),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn revoked() {
    let mut cluster = cluster(1, 0);
    let cert = cluster
        .cert("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    cluster.put("cp1", CRL, revocation_list(&cert));
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        &format!("client-crl-file={CRL}"),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn weak_algorithm() {
    let copy = format!(
        "cp -r nodes/cp1{PKI} pki && rm pki/*.key pki/etcd/*.key && cp {PROJECT}/testdata/sha1/* pki"
    );
    assert_transcript!(
        Terminal::of(&cluster(1, 0))
            .prepare(&copy)
            .check_with("pki")
    );
}

#[test]
fn sa_key_mismatch_signer() {
    let mut cluster = cluster(3, 0);
    reinstall(&mut cluster, "cp2", &["sa.key"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn sa_key_mismatch_verifier() {
    let mut cluster = cluster(1, 0);
    reinstall(&mut cluster, "cp1", &["sa.pub"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn sa_key_mismatch_tie() {
    let mut cluster = cluster(2, 0);
    reinstall(&mut cluster, "cp2", &["sa.key", "sa.pub"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn sa_key_mismatch_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(&mut cluster, "cp1", API_MANIFEST, "sa.key", "ca.key");
    assert_transcript!(check(&cluster));
}

#[test]
fn shared_ca() {
    let mut cluster = cluster(1, 0);
    let both = cluster.text("cp1", &pki("etcd/ca.crt")) + &cluster.text("cp1", &pki("ca.crt"));
    cluster.put("cp1", &pki("etcd/ca.crt"), both);
    assert_transcript!(check(&cluster));
}

#[test]
fn san_missing_name() {
    let mut cluster = cluster(1, 0);
    cluster
        .drop_name("cp1", &pki("apiserver.crt"), "k8s.test")
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn san_missing_address_of_a_peer() {
    let mut cluster = cluster(2, 0);
    cluster
        .drop_name("cp2", &pki("etcd/peer.crt"), "10.88.0.12")
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn san_missing_address_as_dns_name() {
    let mut cluster = cluster(1, 0);
    let ca = Pair::self_signed(ca_params("etcd-ca"));
    ca.put(&mut cluster, "etcd/ca.crt");
    for name in [
        "etcd/server",
        "etcd/peer",
        "etcd/healthcheck-client",
        "apiserver-etcd-client",
    ] {
        let mut leaf = params("cp1");
        leaf.subject_alt_names = vec![
            SanType::IpAddress([10, 88, 0, 11].into()),
            SanType::DnsName("127.0.0.1".try_into().unwrap()),
        ];
        ca.sign(leaf).put(&mut cluster, &format!("{name}.crt"));
    }
    assert_transcript!(check(&cluster));
}

#[test]
fn peer_ip_not_in_san() {
    let mut cluster = cluster(2, 0);
    for node in ["cp1", "cp2"] {
        edit(
            &mut cluster,
            node,
            ETCD_MANIFEST,
            "cp2=https://10.88.0.12",
            "cp2=https://cp2",
        );
    }
    edit(
        &mut cluster,
        "cp2",
        ETCD_MANIFEST,
        "advertise-peer-urls=https://10.88.0.12",
        "advertise-peer-urls=https://cp2",
    );
    edit(
        &mut cluster,
        "cp1",
        "/etc/hosts",
        "10.88.0.12 cp2",
        "10.88.0.99 cp2",
    );
    cluster
        .drop_name("cp2", &pki("etcd/peer.crt"), "10.88.0.12")
        .unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn cn_only() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "https://10.88.0.11:2379",
        "https://127.0.0.1:2379",
    );
    replace_cert(
        &mut cluster,
        "cp1",
        &pki("etcd/server.crt"),
        server("127.0.0.1").with_usage(Usage::Client),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn name_not_allowed_common_name() {
    let mut cluster = cluster(1, 0);
    replace_cert(
        &mut cluster,
        "cp1",
        &pki("front-proxy-client.crt"),
        client("other", &[]),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn name_not_allowed_by_a_mistyped_list() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "names=front-proxy-client",
        "names=front-proxy-clinet",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn name_not_allowed_host_name() {
    let mut cluster = cluster(1, 0);
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "client-cert-allowed-hostname=cp1",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn wrong_identity_of_another_node() {
    let mut cluster = cluster(1, 1);
    let other = client("system:node:w2", &["system:nodes"]);
    replace_cert(&mut cluster, "w1", KUBELET_CLIENT, other);
    assert_transcript!(check(&cluster));
}

#[test]
fn wrong_identity_without_a_group() {
    let mut cluster = cluster(1, 0);
    replace_cert(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/super-admin.conf",
        client("admin", &[]),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn wrong_identity_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/kube-scheduler.yaml",
        "scheduler.conf",
        "controller-manager.conf",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn eku_missing_client_auth() {
    let mut cluster = cluster(1, 0);
    let template = server("kube-apiserver-etcd-client");
    replace_cert(
        &mut cluster,
        "cp1",
        &pki("apiserver-etcd-client.crt"),
        template,
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn eku_missing_server_auth() {
    let mut cluster = cluster(1, 0);
    let template = client("cp1", &[])
        .with_name("127.0.0.1")
        .with_name("10.88.0.11");
    replace_cert(&mut cluster, "cp1", &pki("etcd/server.crt"), template);
    assert_transcript!(check(&cluster));
}

#[test]
fn eku_missing_in_the_ca() {
    let mut cluster = cluster(1, 0);
    let mut for_servers = ca_params("front-proxy-ca");
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let ca = Pair::self_signed(for_servers);
    ca.put(&mut cluster, "front-proxy-ca.crt");
    ca.sign_front_proxy(&mut cluster, client("front-proxy-client", &[]));
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_pair() {
    let mut cluster = cluster(1, 0);
    reinstall(&mut cluster, "cp1", &["apiserver-etcd-client.key"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_pair_whose_key_survives() {
    let mut cluster = cluster(1, 0);
    let key = pki("apiserver-etcd-client.key");
    copy(&mut cluster, "cp1", &key, &pki("old.key"));
    reinstall(&mut cluster, "cp1", &["apiserver-etcd-client.key"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_pair_in_one_file() {
    let mut cluster = cluster(1, 1);
    let cert = cluster.cert("w1", KUBELET_CLIENT).unwrap().to_pem();
    cluster.put("w1", KUBELET_CLIENT, cert + &new_key());
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_ca_key() {
    let mut cluster = cluster(2, 0);
    reinstall(&mut cluster, "cp2", &["ca.key"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_unused_ca_key() {
    let mut cluster = cluster(1, 0);
    reinstall(&mut cluster, "cp1", &["etcd/ca.key"]);
    assert_transcript!(check(&cluster));
}

#[test]
fn key_mismatch_chain_order() {
    assert_transcript!(check_after(
        "cat front-proxy-ca.crt front-proxy-client.crt >new && mv new front-proxy-client.crt"
    ));
}

#[test]
fn key_mismatch_loose_file() {
    let mut cluster = cluster(1, 0);
    reinstall(&mut cluster, "cp1", &["front-proxy-client.key"]);
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn key_mismatch_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "front-proxy-client.key",
        "ca.key",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn key_exposed() {
    assert_transcript!(check_after("chmod 644 ca.key"));
}

#[test]
fn key_exposed_of_a_leaf_and_of_tokens() {
    assert_transcript!(check_after("chmod 644 apiserver.key sa.key"));
}

#[test]
fn expired_leaf_that_the_kubelet_embeds() {
    let mut cluster = cluster(1, 1);
    let rotated = cluster.text("w1", KUBELET_CLIENT);
    let (cert, key) = rotated.split_at(rotated.rfind("-----BEGIN").unwrap());
    let ca = cluster.text("w1", &pki("ca.crt"));
    cluster.put(
        "w1",
        KUBELET_CONF,
        Sample::kubeconfig("https://k8s.test:6443", [&ca, cert, key]),
    );
    cluster.expire("w1", KUBELET_CONF).unwrap();
    assert_transcript!(check(&cluster));
}

#[test]
fn unknown_authority_by_the_string_type_of_its_name() {
    let mut cluster = cluster(1, 0);
    let ca = Pair::self_signed(ca_params("front-proxy-ca"));
    ca.sign_front_proxy(&mut cluster, client("front-proxy-client", &[]));
    ca.with_printable_name("front-proxy-ca")
        .put(&mut cluster, "front-proxy-ca.crt");
    assert_transcript!(check(&cluster));
}

#[test]
fn strict_verification_ca() {
    let mut cluster = cluster(1, 0);
    Pair::self_signed(ca_params("kubernetes")).take_over(&mut cluster);
    assert_transcript!(check(&cluster));
}

#[test]
fn strict_verification_leaf() {
    let mut cluster = cluster(1, 0);
    let mut strict = ca_params("kubernetes");
    strict.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = Pair::self_signed(strict);
    ca.take_over(&mut cluster);
    let mut leaf = params("kube-apiserver");
    leaf.not_after = rcgen::date_time_ymd(2034, 1, 1);
    let names = cluster.cert("cp1", &pki("apiserver.crt")).unwrap().names();
    leaf.subject_alt_names = CertificateParams::new(names).unwrap().subject_alt_names;
    ca.sign(leaf).put(&mut cluster, "apiserver.crt");
    assert_transcript!(check(&cluster));
}

#[test]
fn no_client_cert_not_set_for_etcd() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", API_MANIFEST, "etcd-certfile");
    remove_flag(&mut cluster, "cp1", API_MANIFEST, "etcd-keyfile");
    assert_transcript!(check(&cluster));
}

#[test]
fn no_client_cert_not_set_in_a_kubeconfig() {
    assert_transcript!(check_rewritten(SCHEDULER_CONF, |text| text.replace("client-", "unread-")));
}

#[test]
fn no_client_cert_balancer_ends_tls() {
    let mut cluster = cluster(1, 1);
    edit(
        &mut cluster,
        "w1",
        KUBELET_CONF,
        "k8s.test:6443",
        "127.0.0.1:8443",
    );
    cluster.put(
        "w1",
        HAPROXY,
        "listen api\n bind *:8443 ssl crt /x.pem\n server a cp1:6443\n",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn no_client_auth_no_ca() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", ETCD_MANIFEST, "trusted-ca-file");
    remove_flag(&mut cluster, "cp1", ETCD_MANIFEST, "client-cert-auth");
    assert_transcript!(check(&cluster));
}

#[test]
fn no_client_auth_plain_http() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "https://10.88.0.11:2380",
        "http://10.88.0.11:2380",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn stale_cert_flags() {
    let cluster = cluster(1, 0);
    let command = ["kube-scheduler", "--kubeconfig=/etc/kubernetes/old.conf"];
    let process =
        json!({"pid": 7, "command": command, "environment": [], "working_directory": "/"});
    assert_transcript!(check_with_facts(
        &cluster,
        json!({"is_live": true, "processes": [process]})
    ));
}

#[test]
fn stale_cert_state_file() {
    let cluster = cluster(1, 0);
    let deployed = json!({pki("apiserver.crt"): "the fingerprint of another certificate"});
    assert_transcript!(check_with_facts(&cluster, json!({"deployed": deployed})));
}

#[test]
fn file_missing_leaf() {
    assert_transcript!(check_after("rm apiserver-etcd-client.crt"));
}

#[test]
fn file_missing_key() {
    assert_transcript!(check_after("rm apiserver-etcd-client.key"));
}

#[test]
fn file_missing_ca() {
    let mut cluster = cluster(2, 0);
    remove(&mut cluster, "cp2", &pki("front-proxy-ca.crt"));
    assert_transcript!(check(&cluster));
}

#[test]
fn file_missing_kubeconfig() {
    assert_transcript!(check_after("rm ../scheduler.conf"));
}

#[test]
fn file_missing_environment_file() {
    assert_transcript!(check_unit("--name=e1", None));
}

#[test]
fn file_missing_dangling() {
    assert_transcript!(check_after("ln -sf gone.crt apiserver-etcd-client.crt"));
}

#[test]
fn file_missing_not_mounted() {
    let mut cluster = cluster(1, 0);
    let key = pki("front-proxy-client.key");
    copy(&mut cluster, "cp1", &key, "/srv/proxy.key");
    remove(&mut cluster, "cp1", &key);
    edit(&mut cluster, "cp1", API_MANIFEST, &key, "/srv/proxy.key");
    assert_transcript!(check(&cluster));
}

#[test]
fn file_missing_not_set() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", ETCD_MANIFEST, "peer-key-file");
    assert_transcript!(check(&cluster));
}

#[test]
fn file_missing_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "etcd-client.crt",
        "etcd-clinet.crt",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn file_unreadable_permissions() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/systemd/system/kubelet.service",
        "[Service]",
        "[Service]\nUser=operator",
    );
    cluster.put("cp1", "/etc/passwd", "operator:x:1000:1000::/:/bin/sh\n");
    cluster.put("cp1", "/etc/group", "operator:x:1000:\n");
    assert_transcript!(check_with_facts(&cluster, json!({"is_live": true})));
}

/// A mode would not stop root, so this file is too large instead.
#[test]
fn file_unreadable_by_kubepki() {
    assert_transcript!(check_unit("--name=e1", Some(&[b'#'; 129 << 10])));
}

#[test]
fn file_unreadable_not_given() {
    let cluster = cluster(1, 1);
    assert_transcript!(Terminal::of(&cluster).check_with("nodes/w1/etc/kubernetes/kubelet.conf"));
}

#[test]
fn file_unreadable_withheld() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.key"), |_| pem(
        "KUBEPKI WITHHELD KEY",
        b""
    )));
}

#[test]
fn file_unreadable_unsupported() {
    let name_of_p224 = [6, 5, 0x2b, 0x81, 4, 0, 33];
    assert_transcript!(check_rewritten(&pki("front-proxy-client.key"), |_| pem(
        "EC PRIVATE KEY",
        &name_of_p224
    )));
}

#[test]
fn file_malformed_empty() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |_| ""));
}

#[test]
fn file_malformed_empty_manifest() {
    assert_transcript!(check_rewritten(
        "/etc/kubernetes/manifests/kube-scheduler.yaml",
        |_| ""
    ));
}

#[test]
fn file_malformed_empty_environment_file() {
    assert_transcript!(check_unit("", Some(b"")));
}

#[test]
fn file_malformed_cut() {
    assert_transcript!(check_after("truncate -s 200 front-proxy-client.crt"));
}

#[test]
fn file_malformed_layout() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |text| text
        .replace('\n', " ")));
}

#[test]
fn file_malformed_not_pem() {
    assert_transcript!(check_rewritten(
        &pki("front-proxy-client.crt"),
        |_| "404 Not Found\n"
    ));
}

#[test]
fn file_malformed_swapped() {
    assert_transcript!(check_after(
        "mv front-proxy-client.crt x && mv front-proxy-client.key front-proxy-client.crt && mv x front-proxy-client.key"
    ));
}

#[test]
fn file_malformed_encrypted() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.key"), |text| text
        .replace("EC PRIVATE", "ENCRYPTED PRIVATE")));
}

#[test]
fn file_malformed_stray_block() {
    let mut cluster = cluster(1, 0);
    let with_key = cluster.text("cp1", &pki("etcd/ca.crt")) + &new_key();
    cluster.put("cp1", &pki("etcd/ca.crt"), with_key);
    assert_transcript!(check(&cluster));
}

#[test]
fn file_malformed_signing_bundle() {
    assert_transcript!(check_after("cat front-proxy-ca.crt >>ca.crt"));
}

#[test]
fn file_malformed_not_a_file() {
    assert_transcript!(check_after(
        "rm front-proxy-client.crt && mkdir front-proxy-client.crt"
    ));
}

#[test]
fn file_malformed_encoding_byte_order_mark() {
    assert_transcript!(check_rewritten(
        &pki("front-proxy-client.crt"),
        |text| format!("\u{feff}{text}")
    ));
}

#[test]
fn file_malformed_encoding_utf16() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |text| {
        utf16(&text)
    }));
}

#[test]
fn file_malformed_encoding_base64() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |text| {
        STANDARD.encode(text)
    }));
}

#[test]
fn file_malformed_encoding_der() {
    let mut cluster = cluster(1, 0);
    let path = pki("front-proxy-client.crt");
    cluster.put("cp1", &path, cluster.cert("cp1", &path).unwrap().der());
    assert_transcript!(check(&cluster));
}

#[test]
fn file_malformed_encoding_pkcs8() {
    let key = rcgen::KeyPair::generate().unwrap().serialize_der();
    assert_transcript!(check_rewritten(&pki("sa.pub"), |_| pem(
        "PRIVATE KEY",
        &key
    )));
}

#[test]
fn file_malformed_encoding_of_an_environment_file() {
    assert_transcript!(check_unit(
        "--name=e1",
        Some(&utf16("ETCD_DATA_DIR=/var/lib/etcd\n"))
    ));
}

#[test]
fn file_malformed_encoding_of_a_revocation_list() {
    let mut cluster = cluster(1, 0);
    let cert = cluster.cert("cp1", &pki("apiserver.crt")).unwrap();
    cluster.put("cp1", CRL, revocation_list(&cert));
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        &format!("client-crl-file={CRL}"),
    );
    edit(&mut cluster, "cp1", ETCD_MANIFEST, "3.5.21", "3.6.4");
    assert_transcript!(check(&cluster));
}

#[test]
fn file_malformed_corrupt_block() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |text| text
        .replace("MII", "!!!")));
}

#[test]
fn file_malformed_corrupt_certificate() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.crt"), |_| pem(
        "CERTIFICATE",
        b"nonsense"
    )));
}

#[test]
fn file_malformed_corrupt_key() {
    assert_transcript!(check_rewritten(&pki("front-proxy-client.key"), |_| pem(
        "PRIVATE KEY",
        b"nonsense"
    )));
}

#[test]
fn file_malformed_corrupt_kubeconfig() {
    assert_transcript!(check_rewritten(SCHEDULER_CONF, |text| text
        .replace("key-data: ", "key-data: not ")));
}

#[test]
fn file_malformed_corrupt_revocation_list() {
    let mut cluster = cluster(1, 0);
    cluster.put("cp1", CRL, "nonsense");
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        &format!("client-crl-file={CRL}"),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn file_malformed_critical_extension() {
    let mut cluster = cluster(1, 0);
    let mut extension = CustomExtension::from_oid_content(&[2, 999, 1], vec![5, 0]);
    extension.set_criticality(true);
    let mut leaf = params("front-proxy-client");
    leaf.custom_extensions.push(extension);
    let ca = Pair::self_signed(ca_params("front-proxy-ca"));
    ca.put(&mut cluster, "front-proxy-ca.crt");
    ca.sign(leaf).put(&mut cluster, "front-proxy-client.crt");
    assert_transcript!(check(&cluster));
}

#[test]
fn file_malformed_invalid_kubeconfig() {
    assert_transcript!(check_rewritten(SCHEDULER_CONF, |text| text
        .replace("current-context", "unread")));
}

#[test]
fn file_malformed_invalid_manifest() {
    assert_transcript!(check_rewritten(
        "/etc/kubernetes/manifests/kube-scheduler.yaml",
        |_| "spec: [\n"
    ));
}

#[test]
fn file_malformed_ambiguous() {
    let insecure = "    insecure-skip-tls-verify: true\n    server:";
    assert_transcript!(
        check_rewritten(SCHEDULER_CONF, |text| text.replace("    server:", insecure))
    );
}

#[test]
fn file_malformed_loose_file() {
    let mut cluster = cluster(1, 0);
    cluster.put("cp1", &pki("front-proxy-client.crt"), "");
    assert_transcript!(check_loose(&cluster));
}

#[test]
fn file_malformed_wrong_file() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "etcd/ca.crt",
        "etcd/ca.key",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn config_conflict_shadowed_variable() {
    assert_transcript!(check_unit(
        "--name=e1 --listen-client-urls=http://127.0.0.1:2379",
        Some(b"ETCD_NAME=other\n")
    ));
}

#[test]
fn config_conflict_ignored_line() {
    assert_transcript!(check_unit(
        "--listen-client-urls=http://127.0.0.1:2379",
        Some(b"export ETCD_NAME=e1\n")
    ));
}

#[test]
fn config_conflict_duplicate_pod() {
    let mut cluster = cluster(1, 0);
    copy(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        &format!("{ETCD_MANIFEST}.bak"),
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn config_conflict_half_pair() {
    let mut cluster = cluster(1, 0);
    remove_flag(&mut cluster, "cp1", API_MANIFEST, "tls-private-key-file");
    assert_transcript!(check(&cluster));
}

#[test]
fn config_conflict_allowed_names_of_both_kinds() {
    let mut cluster = cluster(1, 0);
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "peer-cert-allowed-cn=cp1",
    );
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "peer-cert-allowed-hostname=cp1",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn config_conflict_allowed_names_for_an_old_etcd() {
    let mut cluster = cluster(1, 0);
    add_flag(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "peer-cert-allowed-cn=cp1,cp2",
    );
    edit(&mut cluster, "cp1", ETCD_MANIFEST, "3.5.21", "3.5.12");
    assert_transcript!(check(&cluster));
}

#[test]
fn scheme_mismatch_client() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "etcd-servers=https",
        "etcd-servers=http",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn scheme_mismatch_server() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "https://127.0.0.1:2379,https",
        "http://127.0.0.1:2379,http",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn unreachable_no_listener() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "https://127.0.0.1:2379,",
        "",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn unreachable_peer_port() {
    let mut cluster = cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "127.0.0.1:2379",
        "10.88.0.11:2380",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn unreachable_backend() {
    let mut cluster = cluster(1, 1);
    edit(
        &mut cluster,
        "w1",
        KUBELET_CONF,
        "k8s.test:6443",
        "127.0.0.1:8443",
    );
    cluster.put(
        "w1",
        HAPROXY,
        "listen api\n bind *:8443\n server a w1:6443\n",
    );
    assert_transcript!(check(&cluster));
}

#[test]
fn unreachable_node() {
    let mut cluster = cluster(2, 0);
    cluster.nodes.get_mut("cp1").unwrap().clear();
    assert_transcript!(check_with_facts(
        &cluster,
        json!({"unreachable": "Connection timed out"})
    ));
}

#[test]
fn interrupted_change_journal() {
    let mut cluster = cluster(1, 0);
    let journal = include_str!("../../../testdata/journal-v1.json");
    cluster.put("cp1", "/var/lib/kubepki/pending.json", journal);
    assert_transcript!(check(&cluster));
}

#[test]
fn interrupted_change_restart() {
    let mut cluster = cluster(1, 0);
    cluster.put("cp1", "/var/lib/kubepki/due/etcd", "");
    assert_transcript!(check(&cluster));
}

#[test]
fn unused_ignore() {
    let cluster = cluster(1, 0);
    assert_transcript!(Terminal::of(&cluster).check_with("nodes --ignore revoked:cp1"));
}

#[test]
fn several_clusters() {
    let mut cluster = cluster(1, 0);
    let other = Sample::kubeadm(
        fixed_day(),
        KeyAlgorithm::EcdsaP256,
        "10.77.0.",
        "other.test",
        1,
        0,
    );
    cluster
        .nodes
        .insert("other".into(), other.unwrap().nodes["cp1"].clone());
    assert_transcript!(check(&cluster));
}

#[test]
fn several_clusters_copy() {
    let mut cluster = cluster(2, 0);
    cluster
        .nodes
        .insert("cp1.bak".into(), cluster.nodes["cp1"].clone());
    assert_transcript!(check(&cluster));
}

#[test]
fn policy() {
    let terminal =
        Terminal::of(&cluster(1, 0)).prepare("printf '[policy]\\nleaf_days = 90\\n' >kubepki.toml");
    assert_transcript!(terminal.check_with("nodes --config kubepki.toml"));
}
