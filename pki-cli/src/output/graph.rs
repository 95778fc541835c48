//! The cluster as boxes and arrows, for the formats that draw it. Each node has a box, and so has each namespace that a
//! link leads to. Alike workers, and alike namespaces, are folded into one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use pki_core::{End, Finding, Link, LinkKind, NodeSummary, Report, Rule, Severity, Verdict};

use super::words::count;

/// More alike workers or namespaces than this become one box.
const MOST_APART: usize = 4;
/// The components that a box names, each with its label.
const LABELS: [(&str, &str); 3] = [
    ("kube-apiserver", "API server"),
    ("etcd", "etcd"),
    ("kubelet", "kubelet"),
];
const LABELS_OF_A_WORKER: [&str; 1] = ["kubelet"];

pub struct Graph<'r> {
    pub boxes: Vec<NodeBox<'r>>,
    /// Sorted by their ends.
    pub arrows: Vec<Arrow>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Site<'r> {
    Node(&'r str),
    Namespace(&'r str),
}

pub struct NodeBox<'r> {
    /// There is at least one, and all are of one kind.
    sites: Vec<Site<'r>>,
    labels: Vec<&'static str>,
    /// The rules of its errors.
    pub faults: Vec<Rule>,
}

/// All links from the clients in one box to the servers in another, or in the same.
pub struct Arrow {
    /// An index into [`Graph::boxes`], as is `to`.
    pub from: usize,
    pub to: usize,
    /// Indices into [`Report::links`], worst first.
    pub links: Vec<usize>,
    /// That of the worst link.
    pub verdict: Verdict,
}

impl Arrow {
    /// Its name within a page.
    pub fn id(&self) -> String {
        format!("a{}-{}", self.from, self.to)
    }
}

impl<'r> Site<'r> {
    fn of(end: &'r End) -> Site<'r> {
        match end
            .object
            .as_ref()
            .and_then(|object| object.namespace.as_deref())
        {
            Some(namespace) => Site::Namespace(namespace),
            None => Site::Node(&end.node),
        }
    }

    /// A webhook's configuration is in no namespace, so its fault shows in that of the webhook.
    fn of_finding(finding: &'r Finding, report: &'r Report) -> Site<'r> {
        let Some(object) = &finding.object else {
            return Site::Node(&finding.node);
        };
        match (&object.namespace, finding.links.first()) {
            (Some(namespace), _) => Site::Namespace(namespace),
            (None, Some(index)) => Site::of(&report.links[*index].server),
            (None, None) => Site::Node(&finding.node),
        }
    }
}

impl NodeBox<'_> {
    pub fn title(&self) -> String {
        match (self.sites[0], self.sites.len()) {
            (Site::Node(name), 1) => name.into(),
            (Site::Namespace(name), 1) => format!("{name}/"),
            (Site::Node(name), number) => format!("{} ({name}…)", count(number, "node")),
            (Site::Namespace(_), number) => count(number, "namespace"),
        }
    }

    pub fn role(&self) -> String {
        self.labels.join(" · ")
    }

    fn folds_with(&self, other: &NodeBox) -> bool {
        let is_common = match (self.sites[0], other.sites[0]) {
            (Site::Node(_), Site::Node(_)) => self.labels == LABELS_OF_A_WORKER,
            (Site::Namespace(_), Site::Namespace(_)) => true,
            _ => false,
        };
        is_common && self.labels == other.labels && self.faults == other.faults
    }
}

impl<'r> Graph<'r> {
    pub fn of(report: &'r Report) -> Graph<'r> {
        let mut boxes = unfold_small_groups(fold_alike(report));
        let mut box_by_site = HashMap::new();
        for (index, node_box) in boxes.iter().enumerate() {
            for site in &node_box.sites {
                box_by_site.insert(*site, index);
            }
        }
        // A link may lead to a node that was not given, which then gets a box too.
        let mut box_of = |site: Site<'r>| {
            *box_by_site.entry(site).or_insert_with(|| {
                boxes.push(NodeBox {
                    sites: vec![site],
                    labels: vec!["not given"],
                    faults: Vec::new(),
                });
                boxes.len() - 1
            })
        };
        let mut links_by_ends: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
        for (index, link) in report.links.iter().enumerate() {
            let ends = (
                box_of(Site::of(&link.client)),
                box_of(Site::of(&link.server)),
            );
            links_by_ends.entry(ends).or_default().push(index);
        }

        let mut arrows = Vec::new();
        for ((from, to), mut links) in links_by_ends {
            links.sort_by_key(|index| Reverse(report.links[*index].verdict));
            let verdict = report.links[links[0]].verdict;
            arrows.push(Arrow {
                from,
                to,
                links,
                verdict,
            });
        }
        Graph { boxes, arrows }
    }
}

/// A box for each site, but one for all that are alike.
fn fold_alike(report: &Report) -> Vec<NodeBox<'_>> {
    let mut faults = faults_by_site(report);
    let nodes = report
        .nodes
        .iter()
        .map(|node| (Site::Node(&node.name), labels_of(node)));
    let mut boxes: Vec<NodeBox> = Vec::new();
    for (site, labels) in nodes.chain(sites_inside(report)) {
        let single = NodeBox {
            sites: vec![site],
            labels,
            faults: faults.remove(&site).unwrap_or_default(),
        };
        match boxes.iter_mut().find(|other| other.folds_with(&single)) {
            Some(alike) => alike.sites.push(site),
            None => boxes.push(single),
        }
    }
    boxes
}

/// The namespaces, and the source of objects, which stands for the clients that are in none.
fn sites_inside(report: &Report) -> Vec<(Site<'_>, Vec<&'static str>)> {
    let mut sites: BTreeMap<Site, BTreeSet<&str>> = BTreeMap::new();
    for link in &report.links {
        let (client, server) = labels_of_link(link);
        if link.client.object.is_some() || link.kind == LinkKind::Ingress {
            sites
                .entry(Site::of(&link.client))
                .or_default()
                .insert(client);
        }
        if link.server.object.is_some() {
            sites
                .entry(Site::of(&link.server))
                .or_default()
                .insert(server);
        }
    }
    sites
        .into_iter()
        .map(|(site, labels)| (site, Vec::from_iter(labels)))
        .collect()
}

/// Of its client and its server.
fn labels_of_link(link: &Link) -> (&'static str, &'static str) {
    match link.kind {
        LinkKind::Webhook => ("API server", "webhook"),
        LinkKind::Apiservice => ("API server", "aggregated API"),
        LinkKind::Ingress => ("clients", "ingress"),
        LinkKind::EtcdPeer => ("etcd", "etcd"),
        LinkKind::EtcdClient => ("etcd client", "etcd"),
        LinkKind::Kubelet => ("kubelet client", "kubelet"),
        _ => ("API server", "API server"),
    }
}

fn unfold_small_groups(folded: Vec<NodeBox<'_>>) -> Vec<NodeBox<'_>> {
    let mut boxes = Vec::new();
    for group in folded {
        if group.sites.len() > MOST_APART {
            boxes.push(group);
            continue;
        }
        for site in group.sites {
            boxes.push(NodeBox {
                sites: vec![site],
                labels: group.labels.clone(),
                faults: group.faults.clone(),
            });
        }
    }
    boxes
}

fn faults_by_site(report: &Report) -> HashMap<Site<'_>, Vec<Rule>> {
    let mut faults: HashMap<Site, Vec<Rule>> = HashMap::new();
    for finding in &report.findings {
        if finding.severity != Severity::Error {
            continue;
        }
        let rules = faults.entry(Site::of_finding(finding, report)).or_default();
        if !rules.contains(&finding.rule) {
            rules.push(finding.rule);
        }
    }
    faults
}

fn labels_of(node: &NodeSummary) -> Vec<&'static str> {
    let mut labels = Vec::new();
    for (component, label) in LABELS {
        if node.components.iter().any(|name| name == component) {
            labels.push(label);
        }
    }
    labels
}
