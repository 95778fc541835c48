//! The certificates that the cluster's servers would admit.

use std::collections::{BTreeSet, HashSet};

use super::holdings::Holding;
use crate::check::rules::exposure::Superuser;
use crate::check::{CheckContext, ClientCredential, Fact, Finding, NotJudged, Report};
use crate::cluster::{Cluster, FileUse, Server};
use crate::layout::{MASTERS_GROUP, Role};
use crate::model::{Realm, Severity};
use crate::time::Time;
use crate::x509::{Certificate, Go, Host, Usage, Verifier};

/// What one server asks of its clients.
#[derive(PartialEq)]
struct Admission<'a> {
    realm: Realm,
    roots: Vec<Certificate>,
    allowed_names: Option<Vec<&'a str>>,
    allowed_hosts: Option<Vec<&'a str>>,
    /// Serial numbers.
    revoked: &'a [Vec<u8>],
}

pub(super) fn add(context: &CheckContext, holdings: &[Holding], report: &mut Report) {
    let admissions = admissions(context.cluster);
    let mut keys_by_node = HashSet::new();
    for holding in holdings {
        keys_by_node.extend(holding.keys.iter().map(|key| (&holding.node.name, key)));
    }
    let mut credentials = Vec::new();
    for holding in holdings {
        if holding.has_other_sign_in {
            report.not_judged.push(NotJudged {
                place: holding.place(),
                reason:
                    "it signs in with a token or a plugin, and only the API server knows as whom"
                        .into(),
            });
        }
        let Some(leaf) = holding.leaf() else { continue };
        let admitting = admissions
            .iter()
            .filter(|it| it.admits(&holding.certificates, context.now));
        let opens: BTreeSet<Realm> = admitting.map(|admission| admission.realm).collect();
        if opens.is_empty() {
            continue;
        }
        let credential = ClientCredential {
            node: holding.node.name.to_string(),
            path: holding.node.shown(holding.path),
            object: holding.node.object_at(holding.path),
            user: leaf.subject_name().common_name().into(),
            groups: leaf
                .subject_name()
                .organizations()
                .map(String::from)
                .collect(),
            opens: opens.into_iter().collect(),
            not_after: leaf.not_after(),
            role: holding.role(),
            has_key: keys_by_node.contains(&(&holding.node.name, leaf.public_key())),
        };
        report
            .findings
            .extend(superuser(holding, &credential, context.now));
        credentials.push(credential);
    }
    report.credentials = Some(credentials);
}

fn admissions<'a>(cluster: &'a Cluster) -> Vec<Admission<'a>> {
    let mut all = Vec::new();
    let mut add = |admission: Option<Admission<'a>>| {
        if let Some(admission) = admission.filter(|admission| !all.contains(admission)) {
            all.push(admission);
        }
    };
    let has_etcd = cluster
        .machines
        .iter()
        .any(|machine| !machine.etcd.is_empty());
    let has_api = cluster.machines.iter().any(|machine| machine.api.is_some());
    for machine in &cluster.machines {
        for member in &machine.etcd {
            add(Admission::of(Realm::Etcd, &member.clients));
        }
        if let Some(api) = &machine.api {
            add(Admission::of(Realm::Kubernetes, &api.server));
            let proxy = api.front_proxy.as_ref();
            add(proxy.and_then(|proxy| Admission::of(Realm::FrontProxy, &proxy.server)));
        }
        // Where the servers were not given, their clients' files are the best evidence of whom they trust.
        if !has_api && let Some(kubelet) = &machine.kubelet {
            add(Admission::of(Realm::Kubernetes, &kubelet.server));
        }
        for user in machine.etcd_clients.iter().filter(|_| !has_etcd) {
            add(user
                .client
                .trust
                .file()
                .map(|pool| Admission::of_pool(Realm::Etcd, pool)));
        }
    }
    all
}

impl<'a> Admission<'a> {
    fn of_pool(realm: Realm, pool: &FileUse) -> Admission<'a> {
        Admission {
            realm,
            roots: pool.certificates(),
            allowed_names: None,
            allowed_hosts: None,
            revoked: &[],
        }
    }

    fn of(realm: Realm, server: &'a Server) -> Option<Admission<'a>> {
        Some(Admission {
            allowed_names: server
                .allowed_names
                .as_ref()
                .map(|list| server.names_in(list)),
            allowed_hosts: server
                .allowed_hosts
                .as_ref()
                .map(|list| server.names_in(list)),
            revoked: server
                .crl
                .as_ref()
                .and_then(|file| file.crl())
                .map_or(&[], |list| &list.serials),
            ..Admission::of_pool(realm, server.trust.file()?)
        })
    }

    /// One that starts later counts, since its holder need only wait.
    fn admits(&self, chain: &[Certificate], now: Time) -> bool {
        let leaf = &chain[0];
        let verifier = Verifier {
            roots: &self.roots,
            usage: Usage::Client,
            host: None,
            now: now.max(leaf.not_before()),
            go: Go::ASSUMED,
        };
        let has_name = |names: &Vec<&str>| names.contains(&leaf.subject_name().common_name());
        let has_host = |hosts: &Vec<&str>| {
            let mut hosts = hosts.iter().map(|host| Host::parse(host));
            hosts.any(|host| leaf.check_host(&host, Go::ASSUMED).is_ok())
        };
        self.allowed_names.as_ref().is_none_or(has_name)
            && self.allowed_hosts.as_ref().is_none_or(has_host)
            && self.revoked.iter().all(|serial| serial != leaf.serial())
            && verifier.verify(chain).is_ok()
    }
}

/// The group means nothing to etcd, though kubeadm once gave it to etcd's clients.
fn superuser(holding: &Holding, credential: &ClientCredential, now: Time) -> Option<Finding> {
    let is_master = credential.groups.iter().any(|group| group == MASTERS_GROUP);
    if !is_master || !credential.opens.contains(&Realm::Kubernetes) {
        return None;
    }
    let is_in_its_place = credential.role.is_some_and(|role| role != Role::User);
    let (code, severity) = if holding.is_on_worker() && credential.has_key {
        (Superuser::OnWorker, Severity::Error)
    } else if is_in_its_place {
        (Superuser::OfInstaller, Severity::Info)
    } else {
        (Superuser::Other, Severity::Warning)
    };
    let message = format!("{} bypasses RBAC, and cannot be revoked", holding.name());
    let mut finding = holding.finding(code, severity, message);
    let end = credential.not_after;
    let key = if credential.has_key {
        "is on this node"
    } else {
        "is not on this node, so someone else may have it"
    };
    finding.evidence = vec![
        Fact::new("user", &credential.user),
        Fact::new(
            "ends",
            format!("{}, {}", end.civil().date(), end.relative_to(now)),
        ),
        Fact::new("its key", key),
    ];
    if code == Superuser::OfInstaller {
        finding.fix =
            "the installer made it so; keep it on this node, and hand it to nobody".into();
    }
    Some(finding)
}
