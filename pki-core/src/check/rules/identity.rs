//! A sound certificate that is for the wrong name: one that the server does not allow, or another user's.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use super::problems;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::BAD_CERTIFICATE;
use crate::check::remedy::{Amendment, Remedy};
use crate::cluster::{Cluster, ClusterLink, Credential, FileUse, Identity, Problem, Server};
use crate::config::settings::ConfigValue;
use crate::layout::MASTERS_GROUP;
use crate::model::LinkKind;
use crate::text::{join, some_of};
use crate::x509::{Certificate, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NameNotAllowed {
    CommonName,
    HostName,
}

impl RuleDefinition for NameNotAllowed {
    const ID: &str = "name-not-allowed";
    const MEANING: &str = "The client's certificate is sound, but its name is not on the server's list of allowed names.";
    const LOGS: &str = "etcd: client certificate authentication failed\nAPI server: x509: subject with cn=… is not in the allowed list";
    const FIX: &str =
        "`kubepki repair` reissues it under an allowed name; or add the name to the server's list.";
    const BY_HAND: Option<&str> = Some(
        "Issue the client's certificate under an allowed name, or add its name to the server's list.",
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum WrongIdentity {
    Subject,
}

impl RuleDefinition for WrongIdentity {
    const ID: &str = "wrong-identity";
    const MEANING: &str = "A client signs in as someone else: another node, or a user without the group that it needs.";
    const LOGS: &str = "client: … is forbidden: User \"system:node:other\" cannot …";
    const FIX: &str = "`kubepki repair` issues the identity that the role needs, with a new key.";
    const BY_HAND: Option<&str> = Some(
        "Issue the client's certificate with the name and group that it needs, or give its user a role.",
    );
}

pub(in crate::check) fn check_allow_lists(
    judge: &mut Judge,
    credential: &Arc<Credential>,
    server: &Server,
) {
    let Some(leaf) = credential.leaf() else {
        return;
    };
    let lists = [
        (NameNotAllowed::CommonName, &server.allowed_names),
        (NameNotAllowed::HostName, &server.allowed_hosts),
    ];
    for (kind, list) in lists {
        let fits = |name: &str| match kind {
            NameNotAllowed::CommonName => Some(name) == common_name(credential),
            NameNotAllowed::HostName => {
                name.trim() == name
                    && leaf
                        .check_host(&Host::parse(name), server.program.go())
                        .is_ok()
            }
        };
        let Some(list) = list else { continue };
        if server.names_in(list).into_iter().any(fits) {
            continue;
        }
        let node = server.node;
        // A certificate for a name that was meant to be allowed is not at fault.
        match server.misreading(list) {
            Some(problem) if list.list().any(fits) => judge.fail(MisreadList { node, problem }),
            _ => judge.fail(NotOnList {
                credential: credential.clone(),
                kind,
                list: list.clone(),
                node,
            }),
        }
        return;
    }
}

#[derive(Debug)]
struct MisreadList {
    node: usize,
    problem: Problem,
}

impl LinkFault for MisreadList {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let diagnostic = problems::diagnose(self.node, &self.problem)
            .client_logs(BAD_CERTIFICATE)
            .server_logs("client certificate authentication failed");
        vec![diagnostic]
    }
}

/// From 3.5, an etcd member holds the peers that it dials to its own lists too.
pub(in crate::check) fn check_dialled_peer(judge: &mut Judge, credential: &Arc<Credential>) {
    let client = &judge.link.client;
    for member in &judge.cluster.machines[client.node].etcd {
        if Arc::ptr_eq(&member.dialler, client) && member.peers.program.version >= Some((3, 5, 0)) {
            check_allow_lists(judge, credential, &member.peers);
        }
    }
}

fn common_name(credential: &Credential) -> Option<&str> {
    Some(credential.leaf()?.subject_name().common_name())
}

fn allows(common_names: &ConfigValue, credential: &Credential) -> bool {
    common_names
        .list()
        .any(|name| Some(name) == common_name(credential))
}

#[derive(Debug)]
struct NotOnList {
    credential: Arc<Credential>,
    kind: NameNotAllowed,
    list: ConfigValue,
    /// Where the list is.
    node: usize,
}

impl LinkFault for NotOnList {
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let name = match (self.kind, self.credential.leaf()) {
            (NameNotAllowed::HostName, Some(leaf)) => some_of(leaf.hosts()),
            _ => common_name(&self.credential).unwrap_or_default().into(),
        };
        let diagnostic = if self.is_list_mistyped(context.cluster, link.kind) {
            self.blame_list(&name)
        } else {
            self.blame_certificate(context, &name)
        };
        vec![match link.kind {
            LinkKind::FrontProxy => diagnostic.client_logs("Unauthorized").server_logs(format!(
                "x509: subject with cn={name} is not in the allowed list: [{}]",
                self.list.text
            )),
            _ => diagnostic
                .client_logs(BAD_CERTIFICATE)
                .server_logs("client certificate authentication failed"),
        }]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.credential.cert]
    }
}

impl NotOnList {
    /// The list lets nobody in, and the name that it refuses is the role's own, or one that another server allows.
    fn is_list_mistyped(&self, cluster: &Cluster, kind: LinkKind) -> bool {
        if self.kind != NameNotAllowed::CommonName || self.list.origin.as_written().is_none() {
            return false;
        }
        let links = || cluster.links.iter().filter(|link| link.kind == kind);
        let mut presented = links().filter_map(|link| link.client.credential.as_ref());
        if presented.any(|credential| allows(&self.list, credential)) {
            return false;
        }
        let usual = cluster.machines[self.credential.node()].subject(self.credential.role);
        let has_usual_name =
            usual.is_some_and(|subject| Some(&*subject.name) == common_name(&self.credential));
        let mut lists = links().filter_map(|link| link.server()?.allowed_names.as_ref());
        kind == LinkKind::FrontProxy && has_usual_name
            || lists.any(|list| allows(list, &self.credential))
    }

    fn blame_list(&self, name: &str) -> Diagnostic {
        let origin = &self.list.origin;
        let message = format!(
            "{} allows no name that is in use, such as {name}",
            origin.name()
        );
        Diagnostic::at_setting(self.kind, self.node, origin, message)
            .fact("allowed", &self.list.text)
            .with_fix(format!("write {name} in {}", origin.name()))
    }

    fn blame_certificate(&self, context: &CheckContext, name: &str) -> Diagnostic {
        let first_allowed = self.list.list().next().unwrap_or_default();
        let amendment = match self.kind {
            NameNotAllowed::CommonName => Amendment::CommonName(first_allowed.into()),
            NameNotAllowed::HostName => Amendment::Name(Host::parse(first_allowed)),
        };
        let file = &self.credential.cert;
        let node_name = &context.cluster.machines[self.node].name;
        let message = format!(
            "{} is for {name}, a name that {node_name} does not allow",
            file.name()
        );
        let setting = context.locate_setting(self.node, &self.list.origin);
        Diagnostic::at(self.kind, file, message)
            .fact("allowed", format!("{} ({setting})", self.list.text))
            .healed_by(Remedy::Reissue(self.credential.clone(), amendment))
    }
}

/// Whether Kubernetes will take the client for who it must be.
pub(in crate::check) fn check_subject(judge: &mut Judge, credential: &Arc<Credential>) {
    let Some(leaf) = credential.leaf() else {
        return;
    };
    if judge.link.kind.is_etcd() {
        return;
    }
    let user = leaf.subject_name().common_name();
    let is_in = |group: &str| {
        leaf.subject_name()
            .organizations()
            .any(|held| held == group)
    };
    let mut layouts = judge.cluster.machines[credential.node()].layouts.iter();
    let is_right = match &judge.link.client.identity {
        _ if user.is_empty() => false,
        Identity::Anyone => true,
        Identity::Member(groups) => groups.iter().any(|group| is_in(group)),
        Identity::User { .. }
            if is_in(MASTERS_GROUP) && !layouts.any(|layout| layout.separates_identities) =>
        {
            true
        }
        Identity::User {
            group: Some(group), ..
        } if !is_in(group) => false,
        Identity::User {
            name,
            is_certain: false,
            ..
        } if user != name => {
            judge.lacks(format_args!("whether this node registers as {user}"));
            return;
        }
        Identity::User { name, .. } => user == name,
    };
    if !is_right {
        judge.fail(OtherUser(credential.clone()));
    }
}

#[derive(Debug)]
struct OtherUser(Arc<Credential>);

impl LinkFault for OtherUser {
    fn diagnose(&self, _: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let OtherUser(credential) = self;
        let wanted = &link.client.identity;
        let needed = match wanted {
            Identity::Anyone => "any common name".into(),
            Identity::User {
                name, group: None, ..
            } => format!("CN={name}"),
            Identity::User {
                name,
                group: Some(group),
                ..
            } => format!("CN={name},O={group}"),
            Identity::Member(groups) => format!("O={}", join(*groups, " or O=")),
        };
        let user = match common_name(credential) {
            None | Some("") => "nobody",
            Some(name) => name,
        };
        let message = format!(
            "{} signs in as {user}, without the identity that it needs",
            link.client.name()
        );
        let diagnostic = Diagnostic::at(WrongIdentity::Subject, &credential.cert, message)
            .fact(
                "subject",
                some_of(credential.leaf().map(Certificate::subject_name)),
            )
            .fact("needed", needed)
            .client_logs(format!("forbidden: User {user:?} cannot …"))
            .healed_by(Remedy::Reissue(
                credential.clone(),
                Amendment::Identity(wanted.clone()),
            ));
        vec![diagnostic]
    }

    fn suspects<'a>(&'a self, link: &'a ClusterLink) -> Vec<&'a Arc<FileUse>> {
        let mut files = vec![&self.0.cert];
        files.extend(&link.client.kubeconfig);
        files
    }

    #[cfg(feature = "live")]
    fn shows_in_handshake(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_kubelet_with_another_nodes_certificate_has_the_wrong_identity() {
        let mut cluster = kubeadm(2);
        cluster.put("cp2", KUBELET_CLIENT, cluster.text("cp1", KUBELET_CLIENT));
        assert_eq!(
            findings(&cluster),
            [format!(
                "error[wrong-identity] subject at cp2:{KUBELET_CLIENT}"
            )]
        );
    }

    #[test]
    fn a_list_that_refuses_the_usual_name_is_at_fault_itself() {
        let mut cluster = kubeadm(1);
        replace(
            &mut cluster,
            "cp1",
            API_MANIFEST,
            "names=front-proxy-client",
            "names=front-proxy",
        );
        assert_eq!(
            findings(&cluster),
            [format!(
                "error[name-not-allowed] common-name at cp1:{API_MANIFEST}"
            )]
        );
    }
}
