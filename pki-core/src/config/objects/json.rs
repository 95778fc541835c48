//! Reads fields of Kubernetes objects. What is missing, or of another type, reads as empty.

use serde_json::Value;

use crate::model::{ObjectKind, ObjectName};
#[cfg(feature = "live")]
use crate::{text::join, time::Time};

/// With the object's namespace, if it has one.
#[cfg(feature = "live")]
pub(crate) fn name(object: &Value) -> String {
    let metadata = &object["metadata"];
    let parts = [metadata["namespace"].as_str(), metadata["name"].as_str()];
    join(parts.into_iter().flatten(), "/")
}

pub(crate) fn object_name(kind: ObjectKind, object: &Value) -> ObjectName {
    let metadata = &object["metadata"];
    ObjectName::new(kind, text(&metadata["namespace"]), text(&metadata["name"]))
}

/// `None` if it is of no kind that kubepki reads. Other groups use the same names, as Knative does `Service`.
pub(crate) fn kind(object: &Value) -> Option<ObjectKind> {
    let kind: ObjectKind = text(&object["kind"]).parse().ok()?;
    let (group, _) = text(&object["apiVersion"])
        .split_once('/')
        .unwrap_or(("", ""));
    let is_old_ingress = kind == ObjectKind::Ingress && group == "extensions";
    (group == kind.group() || is_old_ingress).then_some(kind)
}

pub(crate) fn port(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}

/// The texts of a list. A chart may leave a number unquoted.
pub(crate) fn texts(list: &Value) -> Vec<String> {
    items(list).iter().map(scalar).collect()
}

pub(crate) fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

#[cfg(feature = "live")]
pub(crate) fn last_change(object: &Value) -> Option<Time> {
    let writers = items(&object["metadata"]["managedFields"]);
    writers
        .iter()
        .filter_map(|writer| time(&writer["time"]))
        .max()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(feature = "live")]
pub(crate) fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_has_its_namespace_if_there_is_one() {
        assert_eq!(
            name(&json!({"metadata": {"namespace": "a", "name": "b"}})),
            "a/b"
        );
        assert_eq!(name(&json!({"metadata": {"name": "b"}})), "b");
        assert_eq!(name(&json!(7)), "");
    }

    #[test]
    fn the_last_change_is_the_latest_of_any_writer() {
        let latest = "2030-01-02T00:00:00Z";
        let writers = json!([{"time": latest}, {"time": "2030-01-01T00:00:00Z"}, {}]);
        let object = json!({"metadata": {"managedFields": writers}});
        assert_eq!(last_change(&object), Some(latest.parse().unwrap()));
        assert_eq!(last_change(&json!({})), None);
    }
}
