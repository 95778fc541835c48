//! Where a run's Kubernetes objects come from: dumps, a bundle, or the API.

mod dump;
mod fetch;

use std::sync::Arc;

pub(super) use self::dump::DumpFiles;
use crate::cluster::objects::Inventory;
use crate::mask;
use crate::snapshot::Node;
use crate::store::api::Api;

pub(crate) enum ObjectSource {
    /// Any number of files, under the name of the first.
    Dump {
        name: String,
        inventory: Box<Inventory>,
    },
    Bundle(Box<Node>),
    #[cfg_attr(
        not(feature = "live"),
        allow(dead_code, reason = "only `live` has a client")
    )]
    Api {
        name: String,
        api: Box<dyn Api>,
    },
}

impl ObjectSource {
    pub fn name(&self) -> &str {
        match self {
            ObjectSource::Dump { name, .. } | ObjectSource::Api { name, .. } => name,
            ObjectSource::Bundle(node) => &node.name,
        }
    }

    /// An API that does not answer gives a node without files, which says why in its facts.
    pub fn read(&self) -> Node {
        match self {
            ObjectSource::Dump { name, inventory } => inventory.settle(name),
            ObjectSource::Bundle(node) => Node::clone(node),
            ObjectSource::Api { name, api } => {
                let mut node = Node {
                    name: name.as_str().into(),
                    objects: Some(Arc::default()),
                    ..Node::default()
                };
                match fetch::inventory(&**api) {
                    Ok(inventory) => node = inventory.settle(name),
                    Err(why) => {
                        node.facts.unreachable = Some(mask::log_line(&why.to_string()).to_string())
                    }
                }
                node.facts.is_live = true;
                node
            }
        }
    }
}
