//! Who else holds a CA that is being replaced, and whom the next step would therefore cut off.

mod content;
pub(crate) mod file;
pub(crate) mod object;
pub(crate) mod pod;
mod search;
#[cfg(all(test, feature = "unstable"))]
mod tests;
pub(crate) mod token;
mod verdict;

use std::fmt;

use self::content::Held;
use self::object::ObjectKind;
use self::pod::Pod;
pub(crate) use self::verdict::judge;
use crate::Time;

/// A file, Secret, ConfigMap, pod or unit that the next step of a rotation would cut off, and that kubepki does not update.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Holder {
    /// Such as `w1:/etc/cni/net.d/calico-kubeconfig` or `Secret kube-system/calico-etcd-secrets, key etcd-ca`.
    pub place: String,
    /// What it holds.
    pub message: String,
    /// What a person should do about it.
    pub fix: String,
}

/// A file, or one key of an object, that holds something of the rotation.
#[derive(Debug)]
pub(crate) struct Stored {
    pub place: Place,
    pub held: Vec<Held>,
    pub upkeep: Upkeep,
    /// When it was last written, if that is known.
    pub changed: Option<Time>,
    /// Those that may have read it at their start, and that the rotation does not restart.
    pub readers: Vec<Reader>,
}

#[derive(Debug)]
pub(crate) enum Place {
    File { node: String, path: String },
    Object { kind: ObjectKind, name: String, key: String },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::File { node, path } => write!(f, "{node}:{path}"),
            Place::Object { kind: ObjectKind::Secret, name, key } => write!(f, "Secret {name}, key {key}"),
            Place::Object { kind: ObjectKind::ConfigMap, name, key } => write!(f, "ConfigMap {name}, key {key}"),
        }
    }
}

/// Who brings it up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    ByRotation,
    ByHand,
    /// Nobody need: it is a backup or a leftover.
    Spare,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reader {
    pub workload: Workload,
    /// `None` if it does not run, or its node has not been asked yet.
    pub started: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workload {
    /// With its namespace.
    Pod(String),
    StaticPod {
        manifest: String,
        /// The API says whether it runs, and since when.
        is_reported: bool,
    },
    Unit(String),
}

impl Reader {
    fn of_pod(pod: &Pod) -> Reader {
        Reader { workload: Workload::Pod(pod.name.clone()), started: pod.running_since }
    }
}

/// Gives each object the pods that use it. One that a pod uses is no backup, whatever it is called.
pub(crate) fn add_readers(objects: &mut [Stored], pods: &[Pod]) {
    let mut users: foldhash::HashMap<_, Vec<&Pod>> = foldhash::HashMap::default();
    for pod in pods {
        for (kind, name) in &pod.objects {
            users.entry((*kind, name.clone())).or_default().push(pod);
        }
    }
    for stored in objects {
        let Place::Object { kind, name, .. } = &stored.place else { continue };
        if let Some(pods) = users.get(&(*kind, name.clone())) {
            stored.upkeep = Upkeep::ByHand;
            stored.readers = pods.iter().map(|pod| Reader::of_pod(pod)).collect();
        }
    }
}
