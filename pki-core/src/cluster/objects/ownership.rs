//! Reads from an object's labels and annotations who would undo a change to it.

use serde_json::Value;

use crate::config::objects::json::{self, text};
use crate::layout::controllers::{CONTROLLERS, Controller, DEPLOYERS, OPERATOR};
use crate::model::ObjectName;
use crate::snapshot::objects::Ownership;
use crate::text::shell_word;

pub(super) fn controller(object: &ObjectName, metadata: &Value) -> Option<Ownership> {
    by_marks(CONTROLLERS, object, metadata).or_else(|| {
        let owner = controlling_owner(metadata)?;
        let value = format!("{} {}", text(&owner["kind"]), text(&owner["name"]));
        Some(ownership(&OPERATOR, object, &value))
    })
}

pub(super) fn deployer(object: &ObjectName, metadata: &Value) -> Option<Ownership> {
    by_marks(DEPLOYERS, object, metadata)
}

pub(super) fn controlling_owner(metadata: &Value) -> Option<&Value> {
    let mut owners = json::items(&metadata["ownerReferences"]).iter();
    owners.find(|owner| owner["controller"] == true)
}

fn by_marks(table: &[Controller], object: &ObjectName, metadata: &Value) -> Option<Ownership> {
    for controller in table {
        for mark in controller.marks {
            let (key, wanted) = mark
                .split_once('=')
                .map_or((*mark, None), |(key, value)| (key, Some(value)));
            let found = metadata["annotations"][key]
                .as_str()
                .or(metadata["labels"][key].as_str());
            if let Some(value) = found.filter(|value| wanted.is_none_or(|wanted| wanted == *value))
            {
                return Some(ownership(controller, object, &shell_word(value)));
            }
        }
    }
    None
}

fn ownership(controller: &Controller, object: &ObjectName, value: &str) -> Ownership {
    // One pass, so that a value cannot bring a further `{name}` into a command.
    let mut advice = String::new();
    for (index, part) in controller.advice.split(['{', '}']).enumerate() {
        match (index % 2, part) {
            (0, words) => advice += words,
            (_, "namespace") => advice += &shell_word(&object.namespace),
            (_, "name") => advice += &shell_word(&object.name),
            _ => advice += value,
        }
    }
    Ownership {
        owner: controller.name.into(),
        advice,
    }
}
