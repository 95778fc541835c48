//! JSON, and its schema.

use pki_core::unstable::SCHEMA_VERSION;
use schemars::JsonSchema;
use serde::Serialize;

// A doc comment here would end up in every published schema.
#[derive(Serialize, JsonSchema)]
struct Document<T> {
    schema: u32,
    #[serde(flatten)]
    body: T,
}

/// The fields of `body`, after the version of the schema.
pub fn render(body: &impl Serialize) -> String {
    let document = Document {
        schema: SCHEMA_VERSION,
        body,
    };
    serde_json::to_string_pretty(&document).expect("reports have only string keys") + "\n"
}

/// The schema of what [`render`] makes of a `T`.
pub fn schema<T: JsonSchema>() -> String {
    format!("{:#}\n", schemars::schema_for!(Document<T>).as_value())
}
