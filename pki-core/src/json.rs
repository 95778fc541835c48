//! The JSON files that kubepki stores: journals, exports and bundle indices.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub(crate) fn pretty(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("stored types have only string keys")
}

/// Reads a stored file, and says so plainly if a later kubepki wrote it.
pub(crate) fn versioned<T: DeserializeOwned>(bytes: &[u8], known: u32, what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    // serde's own message could quote a value, and a journal holds keys.
    let damaged = |why: serde_json::Error| {
        Error::input(format!("the {what} is damaged at line {}, column {}", why.line(), why.column()))
    };
    match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.version {
        version if version > known => {
            Err(Error::input(format!("the {what} has format version {version}; this kubepki reads up to {known}")))
        }
        _ => serde_json::from_slice(bytes).map_err(damaged),
    }
}
