//! A whole PKI for a cluster that does not exist yet, laid out as kubeadm expects it.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::IssueOptions;
use super::authority::CA_DAYS;
use crate::Time;
use crate::cluster::first_address;
use crate::config::kubeadm::{Topology, is_host};
use crate::config::kubeconfig;
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::x509::{Authority, Host, KeyAlgorithm, PrivateKey, Template};

const PKI: &str = "/etc/kubernetes/pki";
const AUTHORITIES: [(&str, &str); 3] =
    [("ca", "kubernetes"), ("etcd/ca", "etcd-ca"), ("front-proxy-ca", "front-proxy-ca")];
const ETCD: usize = 1;
/// The file's stem, or none for a kubeconfig; the role; the index of its CA.
const LEAVES: [(&str, Role, usize); 11] = [
    ("etcd/server", Role::EtcdServer, ETCD),
    ("etcd/peer", Role::EtcdPeer, ETCD),
    ("etcd/healthcheck-client", Role::EtcdClient, ETCD),
    ("apiserver-etcd-client", Role::ApiEtcdClient, ETCD),
    ("apiserver", Role::ApiServer, 0),
    ("apiserver-kubelet-client", Role::ApiKubeletClient, 0),
    ("front-proxy-client", Role::FrontProxyClient, 2),
    ("", Role::Admin, 0),
    ("", Role::SuperAdmin, 0),
    ("", Role::ControllerManager, 0),
    ("", Role::Scheduler, 0),
];

pub(crate) type Files = BTreeMap<String, BTreeMap<String, Vec<u8>>>;

/// Each member is a control plane too if the topology has API names, and its etcd is not external.
pub(crate) fn cluster(topology: &Topology, options: &IssueOptions, founded: Time) -> Result<(Files, Vec<Authority>)> {
    if topology.etcd_members.is_empty() {
        return Err(Error::usage(
            "a new cluster needs members: give --etcd-member NAME=ADDRESS, or a kubeadm configuration",
        ));
    }
    for (name, _) in &topology.etcd_members {
        if !is_host(&Host::parse(name)) {
            return Err(Error::usage(format!("{name:?} is not a host name, so it cannot name a member")));
        }
    }
    let is_stacked =
        topology.external_etcd.is_empty() && (!topology.api_names.is_empty() || topology.service_range.is_some());
    let mut shared: Vec<(String, String)> = Vec::new();
    let mut authorities = Vec::new();
    for (index, (stem, name)) in AUTHORITIES.iter().enumerate() {
        let key = PrivateKey::generate(options.algorithm)?;
        let ca = Authority::self_signed(&Template::new(name, &[], founded, CA_DAYS), key.clone())?;
        let pair =
            [(format!("{PKI}/{stem}.crt"), ca.certificate().to_pem()), (format!("{PKI}/{stem}.key"), key.expose_pem())];
        shared.extend(pair.into_iter().filter(|_| is_stacked || index == ETCD));
        authorities.push(ca);
    }
    if is_stacked {
        let key = PrivateKey::generate(if options.algorithm == KeyAlgorithm::Ed25519 {
            KeyAlgorithm::EcdsaP256
        } else {
            options.algorithm
        })?;
        shared.extend([
            (format!("{PKI}/sa.key"), key.expose_pem()),
            (format!("{PKI}/sa.pub"), key.public_key().to_pem()),
        ]);
    }
    let mut files = Files::new();
    for (node, address) in &topology.etcd_members {
        let leaves = LEAVES.par_iter().filter(|(.., ca)| is_stacked || *ca == ETCD);
        let own = leaves
            .map(|(stem, role, ca)| leaf(topology, options, (node, address), (stem, *role), &authorities[*ca]))
            .collect::<Result<Vec<_>>>()?;
        let all = shared.iter().cloned().chain(own.into_iter().flatten());
        files.insert(node.clone(), all.map(|(path, text)| (path, text.into_bytes())).collect());
    }
    Ok((files, authorities))
}

fn leaf(
    topology: &Topology,
    options: &IssueOptions,
    (node, address): (&str, &Host),
    (stem, role): (&str, Role),
    ca: &Authority,
) -> Result<Vec<(String, String)>> {
    let (name, groups) = role.subject().unwrap_or(("kube-etcd-healthcheck-client", &[]));
    let mut template = Template::new(&name.replace("{node}", node), groups, options.at, options.days);
    template = role.usages().iter().copied().fold(template, Template::with_usage);
    let service = format!("kubernetes.default.svc.{}", topology.dns_domain.as_deref().unwrap_or("cluster.local"));
    let names: Vec<Host> = match role {
        Role::EtcdServer | Role::EtcdPeer => [node, "localhost", "127.0.0.1", "::1"].map(Host::parse).into(),
        Role::ApiServer => ([node, "kubernetes", "kubernetes.default", "kubernetes.default.svc", &service]
            .map(Host::parse)
            .into_iter())
        .chain(first_address(topology.service_range.as_deref().unwrap_or("10.96.0.0/12")).map(Host::Ip))
        .chain(topology.api_names.iter().cloned())
        .collect(),
        _ => Vec::new(),
    };
    if !names.is_empty() {
        for host in names.iter().chain([address]).chain(topology.aliases(node)) {
            template.add_host(host);
        }
    }
    let key = PrivateKey::generate(options.algorithm)?;
    let cert = ca.issue(&template, key.public_key())?.to_pem();
    if !stem.is_empty() {
        return Ok(vec![(format!("{PKI}/{stem}.crt"), cert), (format!("{PKI}/{stem}.key"), key.expose_pem())]);
    }
    let server = match (role, topology.endpoint_url()) {
        (Role::Admin | Role::SuperAdmin, Some(endpoint)) => endpoint,
        _ => topology.api_url(address),
    };
    let text = kubeconfig::render(&server.to_string(), name, [&ca.certificate().to_pem(), &cert, &key.expose_pem()]);
    Ok(vec![(format!("/etc/kubernetes/{}.conf", role.id()), text)])
}
