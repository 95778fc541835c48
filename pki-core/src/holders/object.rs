//! What a Secret or a ConfigMap holds of a rotation's CAs.

use serde_json::Value;

use super::content::scan;
use super::{Place, Stored, Upkeep};
use crate::Time;
use crate::plan::rotate::Rotation;
use crate::x509::pem;

/// The controller manager writes it anew in every namespace.
const ROOT_CA: &str = "kube-root-ca.crt";
/// The rotation updates these itself.
const UPDATED: [&str; 2] = ["kube-public/cluster-info", "kube-system/extension-apiserver-authentication"];
/// Without `backup`: a Secret called `etcd-backup` is likelier to serve a backup job than to be a copy.
const COPY_ENDINGS: [&str; 3] = ["bak", "old", "orig"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ObjectKind {
    Secret,
    ConfigMap,
}

/// Each key that holds something of the rotation. Nothing else of the object is kept.
pub(crate) fn stored_in(kind: ObjectKind, object: &Value, rotation: &Rotation, now: Time) -> Vec<Stored> {
    let name = name(object);
    if kind == ObjectKind::ConfigMap && (object["metadata"]["name"] == ROOT_CA || UPDATED.contains(&name.as_str())) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (section, is_encoded) in [("data", kind == ObjectKind::Secret), ("binaryData", true)] {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            let value = text(value).as_bytes();
            let held = if is_encoded {
                pem::from_base64(value).map(|decoded| scan(&decoded, rotation, now)).unwrap_or_default()
            } else {
                scan(value, rotation, now)
            };
            if held.is_empty() {
                continue;
            }
            found.push(Stored {
                place: Place::Object { kind, name: name.clone(), key: key.clone() },
                held,
                upkeep: if is_copy(&name) || is_copy(key) { Upkeep::Spare } else { Upkeep::ByHand },
                changed: last_change(object),
                readers: Vec::new(),
            });
        }
    }
    found
}

fn is_copy(name: &str) -> bool {
    name.rsplit_once(['-', '.', '_']).is_some_and(|(_, ending)| COPY_ENDINGS.contains(&ending))
}

/// With the object's namespace, if it has one.
pub(crate) fn name(object: &Value) -> String {
    crate::text::join(["namespace", "name"].iter().filter_map(|key| object["metadata"][key].as_str()), "/")
}

pub(crate) fn last_change(object: &Value) -> Option<Time> {
    items(&object["metadata"]["managedFields"]).iter().filter_map(|entry| time(&entry["time"])).max()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}
