//! What only the command line, its demo, tests, benchmarks and fuzz targets need. It promises nothing.

mod sample_nodes;
mod sample_objects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use sample_nodes::{KUBELET_CLIENT, PKI, Sample};
pub use sample_objects::SampleObjects;

pub use crate::apply::{interrupted_change, plan_rollback_of};
use crate::cluster::{Cluster, Machine, Program};
use crate::config::kubeadm::Topology;
pub use crate::config::objects::values::webhook_of;
use crate::error::Error;
pub use crate::json::SCHEMA_VERSION;
use crate::layout::{Component, EVERY_MEMBER, Role};
use crate::list::ListedCertificate;
use crate::model::Realm;
use crate::plan::{NewCluster, Plan, RenewOptions};
pub use crate::render::{credentials, escape, finding_group, page, plan, report, summary, words};
use crate::snapshot::Snapshot;
use crate::source::{Sources, inventory_hosts};
use crate::store::NodeStore;
use crate::text::join;
use crate::time::Time;
use crate::x509::{Certificate, Go, Host, Material, Usage, Verifier};

/// These are no flags of the program, or would make it wait for its peers.
const LEFT_OUT_SETTINGS: [&str; 6] = [
    "tls-san",
    "environment-file",
    "config-file",
    "listen",
    "initial-cluster",
    "initial-advertise-peer-urls",
];

/// Whether it is a serving certificate that a kubelet made for itself, under a CA that it named `NODE-ca@TIME`.
pub fn is_signed_by_its_kubelet(listed: &ListedCertificate) -> bool {
    listed.roles == [Role::KubeletServer] && listed.certificate.issuer.contains("-ca@")
}

/// Makes each step of a change fail for which `fails` returns true.
pub fn inject_faults(sources: &mut Sources, fails: impl Fn() -> bool + Send + Sync + 'static) {
    let fails = Arc::new(fails);
    for store in &mut sources.stores {
        store.fault = Some(fails.clone());
    }
}

/// Locks every node, as a change does, for as long as `sources` lives.
pub fn lock(sources: &Sources, path: &str) -> Result<(), Error> {
    sources.stores.iter().try_for_each(|store| store.lock(path))
}

/// What `script` prints on each node in turn.
pub fn shell(sources: &Sources, script: &str) -> Result<String, Error> {
    let mut printed = String::new();
    for store in &sources.stores {
        printed += &store.shell(script)?.printed;
    }
    Ok(printed)
}

/// The hosts of inventories that are not read, since they are in no group of a cluster.
pub fn unrelated_hosts(sources: &Sources) -> &[String] {
    &sources.unrelated_hosts
}

/// Whether there are nodes, and all of them are in archives or bundles.
pub fn is_read_only(sources: &Sources) -> bool {
    let is_fixed = |store: &NodeStore| store.require_writable().is_err();
    !sources.stores.is_empty() && sources.stores.iter().all(is_fixed)
}

/// The dumps and bundles that were given for their objects.
pub fn copies_of_objects(sources: &Sources) -> &[PathBuf] {
    &sources.copies_of_objects
}

/// Whether the plan changes objects that were read from a dump or a bundle.
pub fn changes_a_copy(plan: &Plan) -> bool {
    !plan.object_writes.is_empty()
        && plan
            .after
            .objects
            .as_ref()
            .is_some_and(|objects| !objects.facts.is_live)
}

/// The choices with which a timer would renew.
pub fn unattended(options: RenewOptions) -> RenewOptions {
    options.unattended()
}

/// The CAs that a new cluster needs.
pub fn realms_of_new(topology: &Topology) -> Vec<Realm> {
    NewCluster::realms(topology)
}

/// The CAs that a cluster has.
pub fn realms_in_use(snapshot: &Snapshot) -> BTreeSet<Realm> {
    let cluster = Cluster::derive(snapshot);
    cluster
        .leaf_credentials()
        .map(|pair| pair.role.realm())
        .collect()
}

/// Whether the plan is for a new etcd member that the others would refuse.
pub fn is_unadmitted(plan: &Plan) -> bool {
    plan.is_unadmitted
}

/// Whether any node is a running one, and no copy.
pub fn has_running_node(sources: &Sources) -> bool {
    sources.stores.iter().any(|store| store.facts.is_live)
}

/// Whether the snapshot has Kubernetes objects.
pub fn has_objects(snapshot: &Snapshot) -> bool {
    snapshot.objects.is_some()
}

/// Each host of an inventory, with its merged variables.
pub fn inventory(path: &Path) -> Result<BTreeMap<String, BTreeMap<String, String>>, Error> {
    let mut hosts = BTreeMap::new();
    for host in inventory_hosts(path)? {
        let mut variables = BTreeMap::new();
        for layer in &host.layers {
            variables.extend((**layer).clone());
        }
        hosts.insert(host.name, variables);
    }
    Ok(hosts)
}

/// What Go 1.`minor` says to a DER chain under a CA file: nothing, or its first error and its alert.
/// Without a host, the chain is a client's.
pub fn go_verdict(
    chain: &[Vec<u8>],
    roots: &str,
    host: Option<&str>,
    now: Time,
    minor: u8,
) -> Result<(), (String, &'static str)> {
    let go = Go(minor);
    let mut certificates = Vec::new();
    for der in chain {
        let cert =
            Certificate::parse_as(der, go).map_err(|why| (why, go.alert_for_unparsable()))?;
        if let Some(why) = cert.refusal(go) {
            return Err((why.into(), go.alert_for_unparsable()));
        }
        certificates.push(cert);
    }
    let roots = Material::parse(roots.as_bytes());
    let roots: Vec<_> = roots.certificates().cloned().collect();
    let host = host.map(Host::parse);
    let verifier = Verifier {
        roots: &roots,
        usage: match host {
            Some(_) => Usage::Server,
            None => Usage::Client,
        },
        host: host.as_ref(),
        now,
        go,
    };
    match verifier.verify(&certificates) {
        Ok(_) => Ok(()),
        Err(faults) => Err((faults[0].go_error(go, now), faults[0].alert(go))),
    }
}

/// For each etcd and API server, a command line with the settings that its verdicts rest on.
pub fn command_lines(snapshot: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for machine in &Cluster::derive(snapshot).machines {
        for program in &machine.programs {
            if matches!(program.kind, Component::Etcd | Component::ApiServer) {
                lines.push(command_line(machine, program));
            }
        }
    }
    lines
}

fn command_line(machine: &Machine, program: &Program) -> String {
    let members = machine.etcd.iter();
    let members = join(members.flat_map(|member| &member.clients.advertised), ",");
    let mut words = vec![program.kind.name().to_string()];
    for (name, value) in program.settings.iter() {
        if !LEFT_OUT_SETTINGS.contains(&name) {
            let value = value.text.replace(EVERY_MEMBER, &members);
            words.push(format!("--{name}={value}"));
        }
    }
    if program.kind == Component::ApiServer
        && let Some(api) = &machine.api
    {
        words.push(format!("--secure-port={}", api.server.listens[0].port));
    }
    words.join(" ")
}
