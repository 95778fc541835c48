//! Waits until pods hold tokens of the new service-account key.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::LiveOptions;
use super::dependants::Api;
use super::reach::Reach;
use super::survey::by_node;
use crate::cluster::Machine;
use crate::config::path;
use crate::error::Result;
use crate::holders::pod::Pod;
use crate::holders::{Holder, token};
use crate::home::ROTATION_RESTARTED;
use crate::text::{count, join, shell_word, some_of};
use crate::{PublicKey, Snapshot, Time};

const KUBELET_FOLDER: &str = "/var/lib/kubelet";
const PAUSE: Duration = Duration::from_secs(5);
/// Keeps a script well below the limit for one argument.
const TOKENS_AT_ONCE: usize = 200;

/// The pods that may still hold an old token when `patience` is over.
pub(super) fn await_new(
    reach: &Reach,
    api: &Api,
    new: &PublicKey,
    patience: Duration,
    live: &LiveOptions,
) -> Result<Vec<Holder>> {
    let started = Instant::now();
    let switched = switch_time(reach.cluster.snapshot);
    let mut announced = 0;
    loop {
        let old = pods_with_old_tokens(reach, api, new, switched)?;
        let left = patience.saturating_sub(started.elapsed());
        if old.is_empty() || left.is_zero() {
            return Ok(old.iter().map(|pod| holder(pod)).collect());
        }
        if old.len() != announced {
            announced = old.len();
            live.say(&format!(
                "waiting up to {} s for {} to get a token of the new service-account key: {}",
                left.as_secs_f64().ceil(),
                count(old.len(), "pod"),
                some_of(&old)
            ));
        }
        std::thread::sleep(PAUSE.min(left));
    }
}

fn holder(pod: &str) -> Holder {
    Holder {
        place: format!("pod {pod}"),
        message: "may still hold a token that only the old service-account key verifies".into(),
        fix: "replace the pod, or wait with --wait 60m: the kubelet renews most tokens within an hour, and all within a day"
            .into(),
    }
}

/// When the restarts of `reissue` ended, by this machine's clock. No token of the old key is younger.
fn switch_time(snapshot: &Snapshot) -> Time {
    for node in &snapshot.nodes {
        if let Some(written) = node.file(ROTATION_RESTARTED).and_then(|file| file.stat.modified) {
            return written.plus_seconds(node.facts.clock_offset.saturating_neg());
        }
    }
    Time::now()
}

fn pods_with_old_tokens(reach: &Reach, api: &Api, new: &PublicKey, switched: Time) -> Result<Vec<String>> {
    let pods = api.pods()?;
    let placed = by_node(reach.cluster, &pods);
    let mut headers = HashMap::new();
    for read in
        reach.sources.each(&reach.cluster.machines, |machine| read_headers(reach, machine, &placed[machine.index]))
    {
        headers.extend(read?);
    }
    let header = |path: &str| headers.get(path).map(String::as_str);
    let old = pods.iter().filter(|pod| token::may_be_old(pod, header, new, switched, Time::now()));
    Ok(old.map(|pod| pod.name.clone()).collect())
}

/// A header names the key and is no secret. The rest of each token stays on the node.
fn read_headers(reach: &Reach, machine: &Machine, pods: &[&Pod]) -> Result<HashMap<String, String>> {
    let root = machine.programs.iter().find_map(|program| program.settings.text("root-dir"));
    let folder = path::join(root.unwrap_or(KUBELET_FOLDER), "pods");
    let tokens: Vec<_> = pods.iter().flat_map(|pod| &pod.tokens).collect();
    let mut headers = HashMap::new();
    for batch in tokens.chunks(TOKENS_AT_ONCE) {
        let script = format!(
            "cd {} || exit; for file in {}; do [ -f \"$file\" ] && printf '%s %s\\n' \"$(cut -s -d. -f1 \"$file\")\" \"$file\"; done",
            shell_word(&folder),
            join(batch.iter().map(|token| shell_word(&token.path)), " ")
        );
        let (_, printed) = reach.sources.handle(&machine.name)?.shell(&script)?;
        for (header, file) in printed.lines().filter_map(|line| line.split_once(' ')) {
            if !header.is_empty() {
                headers.insert(file.to_string(), header.to_string());
            }
        }
    }
    Ok(headers)
}
