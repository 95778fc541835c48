//! Finds the Secrets and pods whose tokens the new service-account key did not sign.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::checkpoint;
use super::nodes::pods_by_node;
use crate::cluster::Machine;
use crate::config::objects::json;
use crate::config::path;
use crate::error::Result;
use crate::holders::pod::Pod;
use crate::holders::{Holder, token};
use crate::live::admin_api::AdminApi;
use crate::live::dial::connector::Connector;
use crate::live::options::LiveOptions;
use crate::model::ObjectKind;
use crate::source::Sources;
use crate::store::api::Query;
use crate::text::{count, join, shell_word, some_of};
use crate::time::Time;
use crate::x509::{PublicKey, pem};

const KUBELET_FOLDER: &str = "/var/lib/kubelet";
const PAUSE: Duration = Duration::from_secs(5);
/// Keeps a script well below the limit for one argument.
const TOKENS_AT_ONCE: usize = 200;

/// The names of the token Secrets whose token some other key signed.
pub(super) fn secrets_of_other_keys(api: &AdminApi, key: &PublicKey) -> Result<Vec<String>> {
    let mut names = Vec::new();
    api.list(
        Query::of(ObjectKind::Secret, "").with_fields("type=kubernetes.io/service-account-token"),
        |secret| {
            let encoded = json::text(&secret["data"]["token"]);
            let decoded = pem::from_base64(encoded.as_bytes()).unwrap_or_default();
            if !decoded.is_empty() && !token::is_signed_by(&String::from_utf8_lossy(&decoded), key)
            {
                names.push(json::name(secret));
            }
        },
    )?;
    Ok(names)
}

/// Waits until pods hold tokens of `new_key`. Returns those that may still not when `patience` is over.
pub(super) fn await_new(
    connector: &Connector,
    api: &AdminApi,
    new_key: &PublicKey,
    patience: Duration,
    live: &LiveOptions,
) -> Result<Vec<Holder>> {
    let started = Instant::now();
    let switched = switched(connector);
    let mut announced_count = 0;
    loop {
        let pods = pods_with_old_tokens(connector, api, new_key, switched)?;
        let left = patience.saturating_sub(started.elapsed());
        if pods.is_empty() || left.is_zero() {
            return Ok(pods.iter().map(|pod| as_holder(pod)).collect());
        }
        if pods.len() != announced_count {
            announced_count = pods.len();
            live.say(&format!(
                "waiting up to {} s for {} to get a token of the new service-account key: {}",
                left.as_secs_f64().ceil(),
                count(pods.len(), "pod"),
                some_of(&pods)
            ));
        }
        std::thread::sleep(PAUSE.min(left));
    }
}

/// The pods that may hold a token of another key.
pub(super) fn pods_with_old(
    connector: &Connector,
    api: &AdminApi,
    new_key: &PublicKey,
) -> Result<Vec<String>> {
    pods_with_old_tokens(connector, api, new_key, switched(connector))
}

/// No token of the old key is younger than the restarts of `reissue`.
fn switched(connector: &Connector) -> Time {
    checkpoint::recorded_at(connector.cluster.snapshot).unwrap_or_else(Time::now)
}

fn as_holder(pod: &str) -> Holder {
    Holder {
        place: format!("pod {pod}"),
        message: "may still hold a token that only the old service-account key verifies".into(),
        fix: "replace the pod, or wait with --wait 60m: the kubelet renews most tokens within an hour, and all within a day"
            .into(),
    }
}

fn pods_with_old_tokens(
    connector: &Connector,
    api: &AdminApi,
    new_key: &PublicKey,
    switched: Time,
) -> Result<Vec<String>> {
    let Connector {
        sources, cluster, ..
    } = connector;
    let pods = api.pods()?;
    let placed = pods_by_node(cluster, &pods);
    let on_nodes = sources.each(&cluster.machines, |machine| {
        read_headers(sources, machine, &placed[machine.index])
    });
    let mut headers = HashMap::new();
    for on_node in on_nodes {
        headers.extend(on_node?);
    }
    let header = |path: &str| headers.get(path).map(String::as_str);
    let mut names = Vec::new();
    for pod in &pods {
        if token::may_be_old(pod, header, new_key, switched, Time::now()) {
            names.push(pod.name.clone());
        }
    }
    Ok(names)
}

/// The header of each token, by its path. A header names the key and is no secret; the rest stays on the node.
fn read_headers(
    sources: &Sources,
    machine: &Machine,
    pods: &[&Pod],
) -> Result<HashMap<String, String>> {
    let root = machine
        .programs
        .iter()
        .find_map(|program| program.settings.text("root-dir"));
    let folder = path::join(root.unwrap_or(KUBELET_FOLDER), "pods");
    let tokens: Vec<_> = pods.iter().flat_map(|pod| &pod.tokens).collect();
    let mut headers = HashMap::new();
    for batch in tokens.chunks(TOKENS_AT_ONCE) {
        let script = format!(
            "cd {} || exit; for file in {}; do [ -f \"$file\" ] && printf '%s %s\\n' \"$(cut -s -d. -f1 \"$file\")\" \"$file\"; done",
            shell_word(&folder),
            join(batch.iter().map(|token| shell_word(&token.path)), " ")
        );
        let printed = sources.store(&machine.name)?.shell(&script)?.printed;
        for line in printed.lines() {
            if let Some((header, file)) = line.split_once(' ')
                && !header.is_empty()
            {
                headers.insert(file.to_string(), header.to_string());
            }
        }
    }
    Ok(headers)
}
