//! Parsers for the files that configure a node. Each reads text as the real program would.

pub(crate) mod accounts;
pub(crate) mod address;
pub(crate) mod balancer;
pub(crate) mod container;
pub(crate) mod environment;
pub(crate) mod flags;
pub(crate) mod hosts;
pub(crate) mod kubeadm;
pub(crate) mod kubeconfig;
pub(crate) mod objects;
pub(crate) mod path;
pub(crate) mod settings;
pub(crate) mod token;
pub(crate) mod unit;
pub(crate) mod url;
pub(crate) mod value;
pub(crate) mod yaml;
