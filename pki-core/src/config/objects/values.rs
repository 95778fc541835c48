//! The values of an object that may hold certificates or keys: its data, or each `caBundle`.

use serde_json::Value;
use zeroize::Zeroizing;

use super::json::{entries, items, text};
use crate::model::ObjectKind;
use crate::x509::pem;

const OF_CONVERSION: &str = "spec.conversion.webhook.clientConfig.caBundle";
const OF_WEBHOOK: &str = "caBundle of ";
const OF_API_SERVICE: &str = "spec.caBundle";

/// A place in an object that tells the API server whom to dial, and whom to trust.
pub(crate) struct ClientConfig<'a> {
    /// The key under which its `caBundle` is known.
    pub key: String,
    /// It has `service` or `url`, and `caBundle`.
    pub fields: &'a Value,
    /// For an admission webhook, its whole entry.
    pub webhook: &'a Value,
    /// Of `fields`, as a JSON pointer.
    pointer: String,
}

pub(crate) fn client_configs(kind: ObjectKind, object: &Value) -> Vec<ClientConfig<'_>> {
    let mut configs = Vec::new();
    let mut add = |key: String, pointer: String, webhook| {
        if let Some(fields) = object.pointer(&pointer)
            && (fields["service"].is_object() || fields["url"].is_string())
        {
            configs.push(ClientConfig {
                key,
                fields,
                webhook,
                pointer,
            });
        }
    };
    match kind {
        ObjectKind::ApiService => add(OF_API_SERVICE.into(), "/spec".into(), &Value::Null),
        // With one version there is nothing to convert, and the webhook is never called.
        ObjectKind::CustomResourceDefinition
            if object["spec"]["conversion"]["strategy"] == "Webhook"
                && items(&object["spec"]["versions"]).len() != 1 =>
        {
            add(
                OF_CONVERSION.into(),
                "/spec/conversion/webhook/clientConfig".into(),
                &Value::Null,
            );
        }
        ObjectKind::ValidatingWebhookConfiguration | ObjectKind::MutatingWebhookConfiguration => {
            for (index, webhook) in items(&object["webhooks"]).iter().enumerate() {
                let key = format!("{OF_WEBHOOK}{}", text(&webhook["name"]).replace('/', "-"));
                add(key, format!("/webhooks/{index}/clientConfig"), webhook);
            }
        }
        _ => {}
    }
    configs
}

/// The name of the admission webhook whose `caBundle` has this key.
pub fn webhook_of(key: &str) -> Option<&str> {
    key.strip_prefix(OF_WEBHOOK)
}

/// Each key with its bytes. A `caBundle` that is not set is empty.
pub(crate) fn all(kind: ObjectKind, object: &Value) -> Vec<(String, Zeroizing<Vec<u8>>)> {
    let plain = |value: &Value| Zeroizing::new(text(value).as_bytes().to_vec());
    // What is not base64 is what a tool has put in the value's place.
    let decoded =
        |value: &Value| pem::from_base64(text(value).as_bytes()).unwrap_or_else(|| plain(value));
    let mut values = Vec::new();
    if let Some((in_base64, as_text)) = data_fields(kind) {
        for (key, value) in entries(&object[in_base64]) {
            values.push((key.clone(), decoded(value)));
        }
        for (key, value) in entries(&object[as_text]) {
            values.push((key.clone(), plain(value)));
        }
    }
    for config in client_configs(kind, object) {
        values.push((config.key, decoded(&config.fields["caBundle"])));
    }
    values
}

pub(crate) fn get(kind: ObjectKind, object: &Value, key: &str) -> Option<Zeroizing<Vec<u8>>> {
    let (_, value) = all(kind, object)
        .into_iter()
        .rfind(|(name, _)| name == key)?;
    Some(value)
}

/// The field whose values are base64, and the one whose values are text.
fn data_fields(kind: ObjectKind) -> Option<(&'static str, &'static str)> {
    match kind {
        ObjectKind::Secret => Some(("data", "stringData")),
        ObjectKind::ConfigMap => Some(("binaryData", "data")),
        _ => None,
    }
}

/// Sets or removes a value of an object as the API gave it. `None` if the object has no such place.
pub(crate) fn set(
    kind: ObjectKind,
    object: &mut Value,
    key: &str,
    bytes: Option<&[u8]>,
) -> Option<()> {
    let (pointer, field, is_text) = match kind {
        ObjectKind::Secret => ("/data".to_string(), key, false),
        ObjectKind::ConfigMap if object["binaryData"].get(key).is_some() => {
            ("/binaryData".into(), key, false)
        }
        ObjectKind::ConfigMap => ("/data".into(), key, true),
        _ => {
            let config = client_configs(kind, object)
                .into_iter()
                .find(|config| config.key == key)?;
            (config.pointer, "caBundle", false)
        }
    };
    if pointer == "/data" && !object["data"].is_object() {
        object
            .as_object_mut()?
            .insert("data".into(), serde_json::json!({}));
    }
    let fields = object.pointer_mut(&pointer)?.as_object_mut()?;
    match bytes {
        Some(bytes) if is_text => fields.insert(field.into(), str::from_utf8(bytes).ok()?.into()),
        Some(bytes) => fields.insert(field.into(), pem::to_base64(bytes).into()),
        None => fields.remove(field),
    };
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bundle_is_set_on_its_own_webhook_alone() {
        let kind = ObjectKind::MutatingWebhookConfiguration;
        let webhook = |name| json!({"name": name, "clientConfig": {"url": "https://hook.test"}});
        let mut object = json!({"webhooks": [webhook("a"), webhook("b")]});
        set(kind, &mut object, "caBundle of b", Some(b"ca")).unwrap();
        assert_eq!(object["webhooks"][0], webhook("a"));
        assert_eq!(object["webhooks"][1]["clientConfig"]["caBundle"], "Y2E=");
        assert_eq!(get(kind, &object, "caBundle of a").unwrap().len(), 0);
        assert_eq!(set(kind, &mut object, "caBundle of c", Some(b"ca")), None);
    }

    #[test]
    fn a_resource_with_one_version_calls_no_conversion_webhook() {
        let callers = |versions: Value| {
            let webhook = json!({"clientConfig": {"url": "https://hook.test"}});
            let conversion = json!({"strategy": "Webhook", "webhook": webhook});
            let object = json!({"spec": {"versions": versions, "conversion": conversion}});
            client_configs(ObjectKind::CustomResourceDefinition, &object).len()
        };
        assert_eq!(callers(json!([{"name": "v1"}])), 0);
        assert_eq!(callers(json!([{"name": "v1"}, {"name": "v2"}])), 1);
    }

    #[test]
    fn string_data_wins_over_data() {
        let secret = json!({"data": {"k": "b2xk"}, "stringData": {"k": "new"}});
        assert_eq!(*get(ObjectKind::Secret, &secret, "k").unwrap(), b"new");
    }
}
