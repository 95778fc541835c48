//! Writes an analysis out as the public [`Report`].

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::analysis::Analysis;
use super::diagnostic::Diagnostic;
use super::judge::Judgement;
use super::owners_fix;
use super::remedy::{self, Remedy};
use super::report::{End, Expiry, Fact, Finding, Link, NodeSummary, Report, Setting, Verdict};
#[cfg(feature = "live")]
use crate::cluster::LinkMap;
use crate::cluster::{
    Client, Cluster, ClusterLink, Credential, FileUse, Importance, Server, Target,
};
use crate::config::url::Url;
use crate::layout::{Component, Role};
use crate::model::{LinkKind, ObjectRef, Origin};
use crate::snapshot::StatedBy;
use crate::text::some_of;
use crate::time::Time;
use crate::x509::Certificate;

impl Analysis<'_> {
    pub fn report(&self) -> Report {
        let cluster = self.cluster();
        let mut writer = LinkWriter::new(cluster);
        let mut links = Vec::with_capacity(cluster.links.len());
        let mut numbers = HashMap::new();
        for (index, (link, judgement)) in self.links().enumerate() {
            if !link.importance.is_listed() {
                continue;
            }
            if !judgement.failures.is_empty() || !judgement.doubts.is_empty() {
                numbers.insert(index, links.len());
            }
            links.push(writer.write(link, judgement));
        }
        let mut findings = Vec::new();
        for diagnostic in &self.diagnostics {
            let mut finding = self.finding(diagnostic);
            finding.links = diagnostic
                .links
                .iter()
                .filter_map(|index| numbers.get(index).copied())
                .collect();
            findings.push(finding);
        }
        Report {
            at: self.context.now,
            complete: cluster.is_complete() && self.has_judged_anything(),
            live: false,
            findings,
            links,
            nodes: node_summaries(cluster),
            members: Vec::new(),
            credentials: None,
            assumptions: assumptions(cluster),
            not_judged: self.not_judged(),
            next_expiry: next_expiry(cluster, self.context.now),
        }
    }

    /// Each link of the report, with its index there.
    #[cfg(feature = "live")]
    pub fn reported_links(&self) -> LinkMap<(usize, &Judgement)> {
        let listed = self.links().filter(|(link, _)| link.importance.is_listed());
        listed
            .enumerate()
            .map(|(index, (link, judgement))| (link.id(), (index, judgement)))
            .collect()
    }

    /// The finding without its links, which mean nothing outside a report.
    pub fn finding(&self, diagnostic: &Diagnostic) -> Finding {
        let node = self.cluster().node(diagnostic.node());
        let mut finding = Finding::new(diagnostic.code, &node.name, diagnostic.message.clone());
        finding.severity = diagnostic.severity;
        if !diagnostic.location.is_whole_node() {
            finding.path = Some(node.shown(&diagnostic.location.path));
            finding.object = node.object_at(&diagnostic.location.path);
        }
        let origin = &diagnostic.origin;
        if *origin != Origin::Found {
            finding.named_by = Some(Setting {
                path: origin.path().map(|path| node.shown(path)),
                line: origin.line(),
                name: origin.name(),
            });
        }
        for fact in &diagnostic.evidence {
            finding.evidence.push(Fact::new(fact.label, &fact.value));
        }
        finding.client_logs = diagnostic.logs.client.clone();
        finding.server_logs = diagnostic.logs.server.clone();
        self.add_fix(diagnostic, &mut finding);
        finding
    }

    fn add_fix(&self, diagnostic: &Diagnostic, finding: &mut Finding) {
        let remedies = &diagnostic.remedies;
        if self.cluster().objects().is_some() {
            finding.repairable = diagnostic.is_repairable();
            finding.fix = diagnostic.advice();
            return;
        }
        let mut unconfirmed = remedies.iter().filter_map(Remedy::unconfirmed_file);
        if let Some(fix) = owners_fix::in_place_of_repair(&self.context, diagnostic) {
            finding.fix = fix;
        } else if let Some(file) = unconfirmed.next() {
            finding.fix = format!(
                "issue it again with the tool that installed this node: {} does not exist, and no setting says what is \
                 used instead",
                file.name()
            );
        } else if diagnostic.is_repairable() {
            finding.repairable = true;
            finding.fix = remedy::describe(remedies);
            if remedies.iter().any(|remedy| self.lacks_ca_key(remedy)) {
                finding.fix += ". It needs the CA's key: give a node that has it too, or have the plan's request signed";
            }
        } else {
            finding.fix = owners_fix::in_place_of_command(&self.context, diagnostic)
                .unwrap_or_else(|| diagnostic.advice());
        }
    }

    /// Whether it would sign, and no node has the key of a CA that the certificate's verifiers trust.
    fn lacks_ca_key(&self, remedy: &Remedy) -> bool {
        let Remedy::Reissue(credential, _) = remedy else {
            return false;
        };
        let index = &self.context.trust_index;
        let has_key = |ca: &Certificate| {
            index.key_for(ca.public_key()).is_some() || index.signer(ca).is_some()
        };
        let votes = index.votes_on(credential);
        if votes.is_empty() {
            return !index.authorities().iter().any(has_key);
        }
        let stores = votes.iter().flat_map(|vote| &vote.stores);
        !stores.flat_map(|store| &store.pool).any(has_key)
    }
}

/// Writes links as a report shows them. They share their ends and URLs, since a large cluster repeats those many times.
pub(crate) struct LinkWriter<'a> {
    cluster: &'a Cluster<'a>,
    ends: HashMap<EndId, Arc<End>>,
    urls: HashMap<&'a Url, Arc<str>>,
}

#[derive(PartialEq, Eq, Hash)]
enum EndId {
    Client(*const Client),
    /// With the certificate that it serves to this client.
    Server(*const Server, Option<*const Credential>),
    TokenVerifier(*const Server),
}

impl<'a> LinkWriter<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> LinkWriter<'a> {
        LinkWriter {
            cluster,
            ends: HashMap::new(),
            urls: HashMap::new(),
        }
    }

    pub fn write(&mut self, link: &'a ClusterLink, judgement: &Judgement) -> Link {
        let verdict = judgement.verdict();
        let mut client = self.client_end(&link.client);
        let mut server = self.server_end(link);
        if let Some(ends) = &link.objects {
            client = as_object(client, &ends.source, &ends.client);
            server = as_object(server, &ends.source, &ends.server);
        }
        Link {
            kind: link.kind,
            client,
            server,
            url: link.dial.as_ref().map(|dial| self.url(&dial.url)),
            verdict,
            missing: judgement
                .missing
                .clone()
                .filter(|_| verdict == Verdict::Unknown),
            works_until: judgement.until.filter(|_| verdict != Verdict::Fails),
            predicted: None,
            observed: None,
        }
    }

    fn url(&mut self, url: &'a Url) -> Arc<str> {
        self.urls
            .entry(url)
            .or_insert_with(|| url.to_string().into())
            .clone()
    }

    fn client_end(&mut self, client: &Arc<Client>) -> Arc<End> {
        let presents = match &client.credential {
            Some(credential) => Some(&credential.cert),
            None => client.token_key.as_ref(),
        };
        self.end(
            EndId::Client(Arc::as_ptr(client)),
            client.node,
            client.name(),
            presents,
            client.trust.file(),
        )
    }

    fn server_end(&mut self, link: &ClusterLink) -> Arc<End> {
        let server = match &link.target {
            Target::Known(server) => server,
            Target::Absent(node) => return Arc::new(absent_end(link.kind, node)),
        };
        let name = &server.program.name;
        if link.kind == LinkKind::ServiceAccount {
            let id = EndId::TokenVerifier(Arc::as_ptr(server));
            return self.end(id, server.node, name, None, server.token_keys.first());
        }
        let credential = link.server_credential();
        let id = EndId::Server(Arc::as_ptr(server), credential.map(Arc::as_ptr));
        self.end(
            id,
            server.node,
            name,
            credential.map(|pair| &pair.cert),
            server.trust.file(),
        )
    }

    fn end(
        &mut self,
        id: EndId,
        node: usize,
        name: &str,
        presents: Option<&Arc<FileUse>>,
        trusts: Option<&Arc<FileUse>>,
    ) -> Arc<End> {
        let cluster = self.cluster;
        let shown = |file: &Arc<FileUse>| cluster.node(file.node()).shown(file.path());
        let end = self.ends.entry(id).or_insert_with(|| {
            Arc::new(End {
                node: cluster.machines[node].name.to_string(),
                name: name.into(),
                presents: presents.map(shown),
                trusts: trusts.map(shown),
                object: None,
            })
        });
        end.clone()
    }
}

fn as_object(end: Arc<End>, source: &str, path: &Option<Arc<str>>) -> Arc<End> {
    match path {
        Some(path) => Arc::new(End {
            node: source.into(),
            object: ObjectRef::at(path),
            ..End::clone(&end)
        }),
        None => end,
    }
}

fn absent_end(kind: LinkKind, node: &str) -> End {
    let component = match kind {
        LinkKind::EtcdPeer | LinkKind::EtcdClient => Component::Etcd,
        LinkKind::Kubelet => Component::Kubelet,
        LinkKind::Webhook | LinkKind::Apiservice => Component::InPod,
        _ => Component::ApiServer,
    };
    End {
        node: node.into(),
        name: component.name().into(),
        presents: None,
        trusts: None,
        object: None,
    }
}

fn assumptions(cluster: &Cluster) -> Vec<String> {
    let mut assumptions: Vec<String> = cluster.assumptions.iter().cloned().collect();
    let mut unconfigured = Vec::new();
    for machine in &cluster.machines {
        if cluster.node(machine.index).facts.stated_by == Some(StatedBy::Content) {
            assumptions.push(format!(
                "the files of {} were given roles by their content; `check --command` states the real ones",
                machine.name
            ));
        } else if machine.programs.iter().any(|program| program.is_assumed) {
            unconfigured.push(&machine.name);
        }
    }
    if !unconfigured.is_empty() {
        assumptions.push(format!(
            "no configuration was found for {}, so roles come from the installer's file names",
            some_of(unconfigured)
        ));
    }
    assumptions
}

fn next_expiry(cluster: &Cluster, now: Time) -> Option<Expiry> {
    let mut api_servers = cluster
        .machines
        .iter()
        .filter_map(|machine| machine.api.as_ref());
    let are_kubelets_verified = api_servers.any(|api| api.to_kubelets.trust.file().is_some());
    let mut ends = Vec::new();
    // A kubeconfig that the operator named counts, and one that lies in a user's home does not.
    let asides = cluster.machines.iter().flat_map(|machine| &machine.asides);
    let named = asides
        .filter(|user| user.importance == Importance::Listed)
        .map(|user| &user.client);
    let of_named = named
        .clone()
        .filter_map(|client| client.credential.as_ref());
    for credential in cluster.credentials().chain(of_named) {
        if let Some(leaf) = credential.leaf()
            && (are_kubelets_verified || credential.role != Role::KubeletServer)
        {
            ends.push((leaf, &credential.cert));
        }
    }
    // A CA file is of use for as long as any of its CAs is.
    for pool in cluster
        .pools()
        .chain(named.filter_map(|client| client.trust.file()))
    {
        if let Some(last) = pool
            .material
            .certificates()
            .max_by_key(|cert| cert.not_after())
        {
            ends.push((last, pool));
        }
    }
    ends.retain(|(cert, _)| cert.not_after() >= now);
    let (cert, file) = ends.into_iter().min_by_key(|(cert, _)| cert.not_after())?;
    let node = cluster.node(file.node());
    Some(Expiry {
        node: node.name.to_string(),
        path: node.shown(file.path()),
        object: node.object_at(file.path()),
        common_name: cert.subject_name().common_name().into(),
        not_after: cert.not_after(),
    })
}

pub(super) fn node_summaries(cluster: &Cluster) -> Vec<NodeSummary> {
    let mut summaries = Vec::new();
    for machine in &cluster.machines {
        // The table that applies to every node has no markers.
        let installer = machine
            .layouts
            .first()
            .filter(|layout| !layout.markers.is_empty());
        summaries.push(NodeSummary {
            name: machine.name.to_string(),
            installer: installer.map(|layout| layout.name.into()),
            components: machine
                .programs
                .iter()
                .map(|program| program.name.to_string())
                .collect(),
            reachable: cluster.node(machine.index).facts.unreachable.is_none(),
        });
    }
    summaries
}
