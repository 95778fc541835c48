//! Kubernetes objects as JSON: from dumps and from the API.

pub(crate) mod json;
pub(crate) mod pod_spec;
pub(crate) mod stream;
pub(crate) mod values;
