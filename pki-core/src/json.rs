//! The JSON that kubepki reads back: journals, exports, bundle indices, reports and plans.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The version of the reports and plans that the command line prints.
pub const SCHEMA_VERSION: u32 = 1;

pub(crate) fn pretty(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("stored types have only string keys")
}

/// Reads a stored file, unless its version is later than `newest_known`. Errors call the file "the `what`".
pub(crate) fn versioned<T: DeserializeOwned>(
    bytes: &[u8],
    newest_known: u32,
    what: &str,
) -> Result<T> {
    #[derive(Deserialize)]
    struct VersionField {
        version: u32,
    }
    // serde's message could quote a value, and a journal holds keys.
    let damaged = |why: serde_json::Error| {
        Error::input(format!(
            "the {what} is damaged at line {}, column {}",
            why.line(),
            why.column()
        ))
    };
    let VersionField { version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if version > newest_known {
        return Err(Error::input(format!(
            "the {what} has format version {version}; this kubepki reads up to {newest_known}"
        )));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// Reads a report or a plan. These hold no secret, so an error may quote them.
pub(crate) fn printed<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct SchemaField {
        schema: Option<u32>,
    }
    let unreadable = |why| Error::input(format!("the {what} cannot be read: {why}"));
    let SchemaField { schema } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if let Some(schema) = schema
        && schema > SCHEMA_VERSION
    {
        return Err(Error::input(format!(
            "the {what} has format version {schema}; this kubepki reads up to {SCHEMA_VERSION}"
        )));
    }
    serde_json::from_slice(bytes).map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(json: &str) -> String {
        versioned::<serde_json::Value>(json.as_bytes(), 2, "journal")
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn a_later_version_is_refused_by_its_number() {
        assert_eq!(
            error_of(r#"{"version": 3}"#),
            "the journal has format version 3; this kubepki reads up to 2"
        );
    }

    #[test]
    fn damage_is_located_and_not_quoted() {
        assert_eq!(
            error_of(r#"{"version": "secret"}"#),
            "the journal is damaged at line 1, column 20"
        );
    }
}
