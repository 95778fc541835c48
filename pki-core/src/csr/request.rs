//! A kubelet's request, and the reasons not to approve it.

use std::collections::BTreeMap;
use std::fmt;

use super::objects::{NodeObject, RequestObject};
use super::report::{AuditedRequest, RequestState};
use crate::text::{shell_word, some_of};
use crate::x509::Host;

/// The user name of a node starts with this.
pub(super) const NODE_PREFIX: &str = "system:node:";
const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

pub(super) struct KubeletRequest {
    pub object: RequestObject,
    /// The node whose identity it asks for.
    pub node: String,
    pub kind: RequestKind,
    pub objections: Vec<RequestObjection>,
}

/// Which of a kubelet's two certificates is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestKind {
    Client,
    Serving,
}

#[derive(Debug, PartialEq)]
pub(super) enum RequestObjection {
    NotSignedByItsKey,
    WrongCommonName,
    WrongGroups,
    WrongSigner {
        asked: String,
        wanted: &'static str,
    },
    WrongUsages(Vec<String>),
    NeedlessNames,
    NoNames,
    ForeignNames(Vec<Host>),
    OtherRequester(String),
    /// Holds the node's name.
    UnconfirmedBootstrap(String),
}

impl KubeletRequest {
    /// `None` for a request that is not a kubelet's. `expected` are the nodes that the operator says should join.
    pub fn audit(
        object: RequestObject,
        nodes: &BTreeMap<String, NodeObject>,
        expected: &[&str],
    ) -> Option<KubeletRequest> {
        let user = object.csr.subject.common_name();
        let kind = match object.signer.as_str() {
            CLIENT_SIGNER => RequestKind::Client,
            SERVING_SIGNER => RequestKind::Serving,
            _ if !user.starts_with(NODE_PREFIX) => return None,
            _ if object.usages.iter().any(|usage| usage == "server auth") => RequestKind::Serving,
            _ => RequestKind::Client,
        };
        let node = user.trim_start_matches(NODE_PREFIX).to_string();
        let mut request = KubeletRequest {
            object,
            node,
            kind,
            objections: Vec::new(),
        };
        request.check_subject();
        request.check_purpose();
        request.check_names(nodes.get(&request.node));
        request.check_requester(expected);
        Some(request)
    }

    pub fn is_safe_to_approve(&self) -> bool {
        self.object.state == RequestState::Pending && self.objections.is_empty()
    }

    pub fn to_public(&self) -> AuditedRequest {
        AuditedRequest {
            name: self.object.name.clone(),
            node: self.node.clone(),
            requester: self.object.requester.clone(),
            is_serving: self.kind == RequestKind::Serving,
            state: self.object.state,
            objections: self
                .objections
                .iter()
                .map(RequestObjection::to_string)
                .collect(),
        }
    }

    fn check_subject(&mut self) {
        let csr = &self.object.csr;
        if !csr.is_signed {
            self.objections.push(RequestObjection::NotSignedByItsKey);
        }
        if !csr.subject.common_name().starts_with(NODE_PREFIX) {
            self.objections.push(RequestObjection::WrongCommonName);
        }
        if !csr.subject.organizations().eq(["system:nodes"]) {
            self.objections.push(RequestObjection::WrongGroups);
        }
    }

    fn check_purpose(&mut self) {
        let RequestObject { signer, usages, .. } = &self.object;
        let (wanted_signer, wanted_usage) = match self.kind {
            RequestKind::Client => (CLIENT_SIGNER, "client auth"),
            RequestKind::Serving => (SERVING_SIGNER, "server auth"),
        };
        if !signer.is_empty() && signer != wanted_signer {
            self.objections.push(RequestObjection::WrongSigner {
                asked: signer.clone(),
                wanted: wanted_signer,
            });
        }
        let required = [wanted_usage, "digital signature"];
        let is_asked = |usage: &&str| usages.iter().any(|asked| asked == usage);
        let is_allowed =
            |usage: &String| required.contains(&usage.as_str()) || usage == "key encipherment";
        if !required.iter().all(is_asked) || !usages.iter().all(is_allowed) {
            self.objections
                .push(RequestObjection::WrongUsages(usages.clone()));
        }
    }

    fn check_names(&mut self, node: Option<&NodeObject>) {
        let csr = &self.object.csr;
        if csr.has_other_names || (self.kind == RequestKind::Client && !csr.hosts.is_empty()) {
            self.objections.push(RequestObjection::NeedlessNames);
        }
        if self.kind == RequestKind::Client {
            return;
        }
        if csr.hosts.is_empty() {
            self.objections.push(RequestObjection::NoNames);
        }
        // Nobody can dial an empty name, so it does no harm.
        let mut allowed = vec![Host::parse(&self.node), Host::parse("")];
        if let Some(node) = node {
            allowed.extend_from_slice(&node.addresses);
        }
        let mut foreign = csr.hosts.clone();
        foreign.retain(|host| !allowed.contains(host));
        if !foreign.is_empty() {
            self.objections
                .push(RequestObjection::ForeignNames(foreign));
        }
    }

    /// A node asks for itself. Only its first client certificate is asked for with a bootstrap token.
    fn check_requester(&mut self, expected: &[&str]) {
        let requester = &self.object.requester;
        let is_the_node = requester == self.object.csr.subject.common_name();
        let is_bootstrap =
            requester.starts_with("system:bootstrap:") || requester.ends_with(":node-bootstrapper");
        let may_ask = is_the_node || (is_bootstrap && self.kind == RequestKind::Client);
        if !may_ask {
            self.objections
                .push(RequestObjection::OtherRequester(requester.clone()));
        }
        if is_bootstrap && !expected.contains(&self.node.as_str()) {
            self.objections
                .push(RequestObjection::UnconfirmedBootstrap(self.node.clone()));
        }
    }
}

impl RequestObjection {
    /// Whether the request differs in form from what a kubelet sends, so that Kubernetes' approver passes it over.
    pub fn is_of_form(&self) -> bool {
        match self {
            RequestObjection::WrongCommonName
            | RequestObjection::WrongGroups
            | RequestObjection::WrongSigner { .. }
            | RequestObjection::WrongUsages(_)
            | RequestObjection::NeedlessNames
            | RequestObjection::NoNames => true,
            RequestObjection::NotSignedByItsKey
            | RequestObjection::ForeignNames(_)
            | RequestObjection::OtherRequester(_)
            | RequestObjection::UnconfirmedBootstrap(_) => false,
        }
    }
}

impl fmt::Display for RequestObjection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RequestObjection::NotSignedByItsKey => f.write_str("it is not signed by its own key"),
            RequestObjection::WrongCommonName => {
                write!(f, "its common name does not start with {NODE_PREFIX}")
            }
            RequestObjection::WrongGroups => f.write_str("its groups are not exactly system:nodes"),
            RequestObjection::WrongSigner { asked, wanted } => {
                write!(f, "it asks the signer {asked}, not {wanted}")
            }
            RequestObjection::WrongUsages(usages) => {
                write!(f, "its usages are {}", some_of(usages))
            }
            RequestObjection::NeedlessNames => {
                f.write_str("it asks for alternative names that a kubelet has no use for")
            }
            RequestObjection::NoNames => f.write_str("it asks for no host name or address"),
            RequestObjection::ForeignNames(hosts) => write!(
                f,
                "it names {}, which the Node does not list among its addresses",
                some_of(hosts)
            ),
            RequestObjection::OtherRequester(user) => {
                write!(f, "it was submitted by {user}, not by the node")
            }
            RequestObjection::UnconfirmedBootstrap(node) => write!(
                f,
                "a bootstrap token can ask for any name: confirm with --expect {}",
                shell_word(node)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::{Csr, Template, fixtures, pem};

    /// The serving request that the kubelet of `w1` would send.
    fn serving_request(group: &str, name: &str) -> RequestObject {
        let template =
            Template::new("system:node:w1", &[group], fixtures::now(), 1).with_name(name);
        let text = template.request(&fixtures::key()).unwrap();
        RequestObject {
            name: "csr-1".into(),
            created: String::new(),
            csr: Csr::parse(&pem::blocks(text.as_bytes())[0].der).unwrap(),
            requester: "system:node:w1".into(),
            signer: SERVING_SIGNER.into(),
            usages: vec!["digital signature".into(), "server auth".into()],
            state: RequestState::Pending,
            last_message: String::new(),
        }
    }

    fn objections(object: RequestObject) -> Vec<RequestObjection> {
        let node = NodeObject {
            addresses: vec![Host::parse("192.0.2.1")],
            is_ready: true,
        };
        let nodes = BTreeMap::from([("w1".to_string(), node)]);
        KubeletRequest::audit(object, &nodes, &[])
            .unwrap()
            .objections
    }

    #[test]
    fn a_node_may_ask_only_for_its_addresses_and_its_group() {
        assert_eq!(objections(serving_request("system:nodes", "192.0.2.1")), []);
        assert_eq!(
            objections(serving_request("system:masters", "192.0.2.2")),
            [
                RequestObjection::WrongGroups,
                RequestObjection::ForeignNames(vec![Host::parse("192.0.2.2")])
            ]
        );
    }

    #[test]
    fn a_serving_request_must_name_a_host() {
        let mut object = serving_request("system:nodes", "w1");
        object.csr.hosts.clear();
        assert_eq!(objections(object), [RequestObjection::NoNames]);
    }

    #[test]
    fn a_serving_request_may_name_nothing_but_hosts() {
        let mut object = serving_request("system:nodes", "w1");
        object.csr.has_other_names = true;
        assert_eq!(objections(object), [RequestObjection::NeedlessNames]);
    }

    #[test]
    fn a_bootstrap_token_gets_no_serving_certificate() {
        let requester = "system:bootstrap:abcdef".to_string();
        let object = RequestObject {
            requester: requester.clone(),
            ..serving_request("system:nodes", "w1")
        };
        assert_eq!(
            objections(object),
            [
                RequestObjection::OtherRequester(requester),
                RequestObjection::UnconfirmedBootstrap("w1".into())
            ]
        );
    }

    #[test]
    fn the_signer_decides_which_usages_and_names_are_right() {
        let object = RequestObject {
            signer: CLIENT_SIGNER.into(),
            ..serving_request("system:nodes", "w1")
        };
        let usages = object.usages.clone();
        assert_eq!(
            objections(object),
            [
                RequestObjection::WrongUsages(usages),
                RequestObjection::NeedlessNames
            ]
        );
    }
}
