//! How the members of a new etcd cluster are started.

use super::common::NewLayout;
use crate::config::kubeadm::Topology;
use crate::config::path::key_beside;
use crate::config::url::Url;
use crate::layout::{ETCD_ENVIRONMENT, ETCD_UNIT, LeafFile, Role};
use crate::model::Realm;
use crate::plan::data::Instruction;
use crate::text::{join, shell_word};
use crate::x509::Host;

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;

/// Each flag's name and value.
pub(super) type Flags = Vec<(String, String)>;

pub(super) fn instructions(topology: &Topology, layout: NewLayout) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    for (name, address) in &topology.etcd_members {
        let (purpose, lines) = match layout {
            NewLayout::Kubeadm => (
                "once its files are in place, start etcd; kubeadm does that by itself",
                command_line(&flags(topology, layout, name, address)),
            ),
            NewLayout::PlainEtcd => (
                "once its files are in place, start etcd",
                vec!["systemctl daemon-reload && systemctl enable etcd && systemctl restart --no-block etcd".into()],
            ),
        };
        instructions.push(Instruction {
            node: name.clone(),
            purpose: purpose.into(),
            lines,
        });
    }
    instructions
}

/// A shell command, with one flag on each line.
pub(super) fn command_line(flags: &Flags) -> Vec<String> {
    let mut lines = vec!["etcd".to_string()];
    for (name, value) in flags {
        if let Some(last) = lines.last_mut() {
            *last += " \\";
        }
        lines.push(format!("  --{name}={}", shell_word(value)));
    }
    lines
}

/// The unit and the environment file of a plain member, by path.
pub(super) fn service_files(
    topology: &Topology,
    name: &str,
    address: &Host,
) -> [(String, Vec<u8>); 2] {
    let layout = NewLayout::PlainEtcd;
    let mut environment = String::new();
    for (flag, value) in flags(topology, layout, name, address) {
        environment += &format!("ETCD_{}={value}\n", flag.to_uppercase().replace('-', "_"));
    }
    let endpoints = topology
        .etcd_members
        .iter()
        .map(|(_, host)| Url::https(host.clone(), CLIENT_PORT));
    let client = leaf_path(layout, Role::EtcdClient);
    environment += &format!(
        "\n# For etcdctl: set -a; . {ETCD_ENVIRONMENT}\nETCDCTL_ENDPOINTS={}\nETCDCTL_CACERT={}\nETCDCTL_CERT={client}\nETCDCTL_KEY={}\n",
        join(endpoints, ","),
        ca_path(layout),
        key_beside(&client)
    );
    let unit = format!(
        "[Unit]\nDescription=etcd\nWants=network-online.target\nAfter=network-online.target\n\n\
         [Service]\nEnvironmentFile={ETCD_ENVIRONMENT}\nExecStart=etcd\nRestart=always\nRestartSec=2\nLimitNOFILE=65536\n\n\
         [Install]\nWantedBy=multi-user.target\n"
    );
    [
        (ETCD_ENVIRONMENT.into(), environment.into()),
        (ETCD_UNIT.into(), unit.into()),
    ]
}

fn flags(topology: &Topology, layout: NewLayout, name: &str, address: &Host) -> Flags {
    let url = |host: &Host, port| Url::https(host.clone(), port).to_string();
    // etcd binds only to an address.
    let bound = address.ip().map_or(Host::parse("0.0.0.0"), Host::Ip);
    let mut client_listeners = url(&bound, CLIENT_PORT);
    if !bound.is_loopback() && !bound.is_unspecified() {
        client_listeners += &format!(",{}", url(&Host::parse("127.0.0.1"), CLIENT_PORT));
    }
    let members = topology.etcd_members.iter();
    let members = members.map(|(name, host)| format!("{name}={}", url(host, PEER_PORT)));
    let mut flags: Flags = [
        ("name", name.to_string()),
        ("data-dir", format!("/var/lib/etcd/{name}")),
        ("listen-client-urls", client_listeners),
        ("advertise-client-urls", url(address, CLIENT_PORT)),
        ("listen-peer-urls", url(&bound, PEER_PORT)),
        ("initial-advertise-peer-urls", url(address, PEER_PORT)),
        ("initial-cluster", join(members, ",")),
    ]
    .map(|(flag, value)| (flag.to_string(), value))
    .into();
    for (prefix, role) in [("", Role::EtcdServer), ("peer-", Role::EtcdPeer)] {
        let cert = leaf_path(layout, role);
        flags.push((format!("{prefix}cert-file"), cert.clone()));
        flags.push((format!("{prefix}key-file"), key_beside(&cert)));
        flags.push((format!("{prefix}trusted-ca-file"), ca_path(layout)));
        flags.push((format!("{prefix}client-cert-auth"), "true".into()));
    }
    flags
}

fn ca_path(layout: NewLayout) -> String {
    let blueprint = layout.blueprint();
    let ca = blueprint
        .authorities
        .iter()
        .find(|ca| ca.realm == Realm::Etcd);
    blueprint.layout.expand(ca.map_or("", |ca| ca.path))
}

fn leaf_path(layout: NewLayout, role: Role) -> String {
    let blueprint = layout.blueprint();
    match blueprint
        .leaves
        .iter()
        .find(|leaf| leaf.role == role)
        .map(|leaf| &leaf.file)
    {
        Some(LeafFile::Pair(path)) => blueprint.layout.expand(path),
        _ => String::new(),
    }
}
