//! What only the command line, its demo, tests, benchmarks and fuzz targets need. It promises nothing.

mod sample;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use sample::{KUBELET_CLIENT, PKI, Sample};

pub use crate::text::{count, first_of};
use crate::x509::{Go, Host, Material, Verifier};
use crate::{Certificate, Error, Sources, Time, Usage};

/// `time` as seen from `now`, as findings word it.
pub fn relative(time: Time, now: Time) -> String {
    time.relative_to(now)
}

/// Makes each step of a change fail for which `fails` returns true.
pub fn inject_faults(sources: &mut Sources, fails: impl Fn() -> bool + Send + Sync + 'static) {
    let fails = Arc::new(fails);
    sources.handles.iter_mut().for_each(|handle| handle.fault = Some(fails.clone()));
}

/// Locks every node, as a change does, for as long as `sources` lives.
pub fn lock(sources: &Sources, path: &str) -> Result<(), Error> {
    sources.handles.iter().try_for_each(|handle| handle.lock(path))
}

/// What `script` prints on each node in turn.
pub fn shell(sources: &Sources, script: &str) -> Result<String, Error> {
    sources.handles.iter().map(|handle| Ok(handle.shell(script)?.1)).collect()
}

/// Each host of an inventory, with its merged variables.
pub fn inventory(path: &Path) -> Result<BTreeMap<String, BTreeMap<String, String>>, Error> {
    Ok(crate::source::inventory_hosts(path)?
        .into_iter()
        .map(|host| (host.name, host.layers.iter().flat_map(|layer| (**layer).clone()).collect()))
        .collect())
}

/// What Go 1.`minor` says to a DER chain under a CA file: nothing, or its first error and its alert. Without a host, the chain is a client's.
pub fn go_verdict(
    chain: &[Vec<u8>],
    roots: &str,
    host: Option<&str>,
    now: Time,
    minor: u8,
) -> Result<(), (String, &'static str)> {
    let (go, usage) = (Go(minor), if host.is_some() { Usage::Server } else { Usage::Client });
    let parse = |der: &Vec<u8>| {
        Certificate::parse_as(der, go).and_then(|cert| cert.refusal(go).map_or(Ok(cert.clone()), |why| Err(why.into())))
    };
    let chain =
        chain.iter().map(parse).collect::<Result<Vec<_>, _>>().map_err(|why| (why, go.alert_for_unparsable()))?;
    let roots: Vec<_> = Material::parse(roots.as_bytes()).certificates().cloned().collect();
    let verdict = Verifier { roots: &roots, usage, host: host.map(Host::parse).as_ref(), now, go }.verify(&chain);
    verdict.map(drop).map_err(|faults| (faults[0].go_error(go, now), faults[0].alert(go)))
}

/// For each etcd and API server, a command line with the settings that its verdicts rest on.
pub fn command_lines(snapshot: &crate::Snapshot) -> Vec<String> {
    use crate::layout::Kind;
    let cluster = crate::cluster::Cluster::derive(snapshot);
    let line = |machine: &crate::cluster::Machine, program: &crate::cluster::Program| {
        let is_ours = |name: &str| {
            ["tls-san", "environment-file", "config-file", "listen", "initial-cluster", "initial-advertise-peer-urls"]
                .contains(&name)
        };
        let members = crate::text::join(machine.etcd.iter().flat_map(|member| &member.clients.advertised), ",");
        let flags = program
            .settings
            .iter()
            .filter(|(name, _)| !is_ours(name))
            .map(|(name, value)| format!("--{name}={}", value.text.replace('*', &members)));
        let port = machine
            .api
            .iter()
            .filter(|_| program.kind == Kind::ApiServer)
            .map(|api| format!("--secure-port={}", api.server.listens[0].port));
        format!("{} {}", program.kind.name(), crate::text::join(flags.chain(port), " "))
    };
    let programs =
        cluster.machines.iter().flat_map(|machine| machine.programs.iter().map(move |program| (machine, program)));
    programs
        .filter(|(_, program)| matches!(program.kind, Kind::Etcd | Kind::ApiServer))
        .map(|(machine, program)| line(machine, program))
        .collect()
}
