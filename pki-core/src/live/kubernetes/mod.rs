//! The client of the Kubernetes API. It is `kube`, made blocking, with retries.
//!
//! It reaches the API in one of two ways: by the user's kubeconfig, with its plugins and proxies,
//! or by a dialler, which signs in with a node's own files and may run through ssh.

pub(super) mod client;
mod dialled;
pub(super) mod error;
mod forward;
mod kubeconfig;
mod runtime;
#[cfg(test)]
mod tests;
