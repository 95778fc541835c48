//! What a Secret, a ConfigMap or a `caBundle` holds of a rotation's CAs, and which pods use it.

use serde_json::Value;

use super::content;
use super::hit::{HitLocation, ScanHit, UpdatedBy};
use super::pod::Pod;
use crate::config::objects::{json, values};
use crate::model::{ObjectKind, ObjectName};
use crate::plan::rotate::Rotation;
use crate::time::Time;

/// The controller manager writes it anew in every namespace.
const ROOT_CA: &str = "kube-root-ca.crt";
const UPDATED_BY_ROTATION: [&str; 2] = [
    "kube-public/cluster-info",
    "kube-system/extension-apiserver-authentication",
];
/// Without `backup`: a Secret called `etcd-backup` is likelier to serve a backup job than to be a copy.
const COPY_ENDINGS: [&str; 3] = ["bak", "old", "orig"];

/// One hit for each key that holds something of the rotation. Nothing else of the object is kept.
pub(crate) fn scan(
    kind: ObjectKind,
    object: &Value,
    rotation: &Rotation,
    now: Time,
) -> Vec<ScanHit> {
    let name = json::name(object);
    let is_kept_current =
        object["metadata"]["name"] == ROOT_CA || UPDATED_BY_ROTATION.contains(&name.as_str());
    if kind == ObjectKind::ConfigMap && is_kept_current {
        return Vec::new();
    }
    let mut hits = Vec::new();
    for (key, value) in values::all(kind, object) {
        let items = content::scan(&value, rotation, now);
        if items.is_empty() {
            continue;
        }
        let updated_by = if is_copy(&name) || is_copy(&key) {
            UpdatedBy::Nobody
        } else {
            UpdatedBy::Person
        };
        hits.push(ScanHit {
            location: HitLocation::Object {
                object: json::object_name(kind, object),
                key,
            },
            items,
            updated_by,
            changed: json::last_change(object),
            consumers: Vec::new(),
        });
    }
    hits
}

fn is_copy(name: &str) -> bool {
    name.rsplit_once(['-', '.', '_'])
        .is_some_and(|(_, ending)| COPY_ENDINGS.contains(&ending))
}

/// Gives each object the pods that use it. One that a pod uses is no backup, whatever it is called.
pub(crate) fn add_consumers(hits: &mut [ScanHit], pods: &[Pod]) {
    let mut users: foldhash::HashMap<&ObjectName, Vec<&Pod>> = foldhash::HashMap::default();
    for pod in pods {
        for object in &pod.objects {
            users.entry(object).or_default().push(pod);
        }
    }
    for hit in hits {
        if let HitLocation::Object { object, .. } = &hit.location
            && let Some(pods) = users.get(object)
        {
            hit.updated_by = UpdatedBy::Person;
            hit.consumers = pods.iter().map(|pod| pod.as_consumer()).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_known_by_its_last_word() {
        for name in ["net/ca-old", "ca.crt.bak", "ca_orig"] {
            assert!(is_copy(name), "{name}");
        }
        for name in ["etcd-backup", "old-ca", "scaffold", "old"] {
            assert!(!is_copy(name), "{name}");
        }
    }
}
