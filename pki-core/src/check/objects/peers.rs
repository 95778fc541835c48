//! etcd's check of a peer's address against its certificate, where both run in pods.

use std::sync::Arc;

use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::remedy::{Amendment, Remedy};
use crate::check::rules::names::{PeerIpNotInSan, unlisted_source_error};
use crate::cluster::objects::dns::{Resolver, USUAL_DOMAIN};
use crate::cluster::{ClusterLink, Credential, Server};
use crate::snapshot::objects::{Objects, Pod};
use crate::text::some_of;
use crate::x509::Host;

/// `pod` is the index of the one that dials.
pub(in crate::check) fn check_source(
    judge: &mut Judge,
    credential: &Arc<Credential>,
    server: &Server,
    pod: usize,
) {
    let (Some(leaf), Some(objects)) = (credential.leaf(), judge.cluster.objects()) else {
        return;
    };
    if !server.checks_source || leaf.hosts().is_empty() {
        return;
    }
    let dialler = &objects.pods[pod];
    let address = &dialler.address;
    let resolver = resolver(objects, dialler);
    let has_address = address
        .ip
        .is_some_and(|ip| leaf.hosts().contains(&Host::Ip(ip)));
    if has_address || leaf.dns_names().any(|name| resolver.admits(name, address)) {
        return;
    }
    let has_other_address = leaf
        .hosts()
        .iter()
        .any(|host| host.ip().is_some() && !host.is_loopback());
    if address.ip.is_none() && has_other_address {
        judge.lacks(format_args!("the address of {}", dialler.name));
    } else if !address.is_complete {
        judge.lacks(format_args!("the Services that select {}", dialler.name));
    } else if let Some(name) = leaf.dns_names().find(|name| resolver.may_be_outside(name)) {
        judge.lacks(format_args!(
            "whether DNS leads from {name} to {}",
            dialler.name
        ));
    } else {
        let credential = credential.clone();
        judge.fail(UnlistedPod { credential, pod });
    }
}

fn resolver<'a>(objects: &'a Objects, pod: &'a Pod) -> Resolver<'a> {
    Resolver {
        namespace: &pod.name.namespace,
        domain: objects.system.dns_domain.as_deref(),
    }
}

#[derive(Debug)]
struct UnlistedPod {
    credential: Arc<Credential>,
    pod: usize,
}

impl LinkFault for UnlistedPod {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let (Some(leaf), Some(objects)) = (self.credential.leaf(), context.cluster.objects())
        else {
            return Vec::new();
        };
        let pod = &objects.pods[self.pod];
        let resolver = resolver(objects, pod);
        let domain = resolver.domain.unwrap_or(USUAL_DOMAIN);
        let source = pod.address.ip.map_or("POD-IP".into(), |ip| ip.to_string());
        let message = "etcd looks up the address of a peer that dials it, and gets a name that the certificate lacks";
        let whole_names = pod
            .address
            .reverse_names
            .iter()
            .map(|name| format!("{name}.{domain}"));
        let mut diagnostic = Diagnostic::at(
            PeerIpNotInSan::SourceAddress,
            &self.credential.cert,
            message,
        )
        .fact("valid for", some_of(leaf.hosts()))
        .fact("looked up", format!("{source} is {}", some_of(whole_names)))
        .client_logs("EOF")
        .server_logs(unlisted_source_error(leaf, &source));
        match resolver.wildcard_for(&pod.address) {
            Some(name) => diagnostic.remedies.push(Remedy::Reissue(
                self.credential.clone(),
                Amendment::Name(Host::parse(&name)),
            )),
            None => {
                diagnostic.fix = Some(
                    "give the pods a headless Service, and the certificate its whole name".into(),
                )
            }
        }
        vec![diagnostic]
    }
}
