//! Runs the whole check of one cluster, and keeps all that it found.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::context::{CheckContext, NodeContext};
use super::diagnostic::Diagnostic;
use super::fold::Findings;
use super::handshake::judge;
use super::judge::{Judgement, LinkFault};
use super::options::CheckOptions;
use super::rules::files::FileMalformed;
use super::rules::{self, clock, problems};
use super::wrong_path::{PathCheck, WrongPaths};
use super::{asides, by_hand, loose, not_judged, objects, spare};
use crate::cluster::{Cluster, ClusterLink, Importance, Machine, TrustIndex};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Severity;
use crate::snapshot::Node;
use crate::text::{join, some_of};

/// Starting threads costs more than judging fewer links than this.
const LINKS_WORTH_THREADS: usize = 200;
const MOST_REASONS: usize = 4;

pub(crate) struct Analysis<'a> {
    pub context: CheckContext<'a>,
    /// One for each of the cluster's links.
    pub judgements: Vec<Judgement>,
    /// Root causes, gravest first.
    pub diagnostics: Vec<Diagnostic>,
    /// Why the time cannot be believed. It is the first of the diagnostics too.
    pub clock_doubt: Option<Diagnostic>,
    wrong_paths: WrongPaths,
    options: CheckOptions,
    trusted_node: Option<usize>,
}

impl<'a> Analysis<'a> {
    /// `trusted_node` is the one whose word settles a tie. Fails if the nodes hold nothing to judge.
    pub fn new(
        cluster: &'a Cluster<'a>,
        options: &CheckOptions,
        trusted_node: Option<usize>,
    ) -> Result<Analysis<'a>> {
        require_material(cluster)?;
        Ok(Analysis::of_any(cluster, options, trusted_node))
    }

    /// The same check of another cluster, such as this one after a change.
    pub fn again<'b>(&self, cluster: &'b Cluster<'b>) -> Result<Analysis<'b>> {
        Analysis::new(cluster, &self.options, self.trusted_node)
    }

    /// The nodes may be empty, as before a first issue.
    pub fn of_any(
        cluster: &'a Cluster<'a>,
        options: &CheckOptions,
        trusted_node: Option<usize>,
    ) -> Analysis<'a> {
        let now = options.at;
        let horizon = now.plus_days(options.warn_days.into());
        let judge_link = |link| judge(cluster, link, now, horizon);
        let judgements: Vec<_> = if cluster.links.len() < LINKS_WORTH_THREADS {
            cluster.links.iter().map(judge_link).collect()
        } else {
            cluster.links.par_iter().map(judge_link).collect()
        };
        let wrong_paths = match cluster.objects() {
            Some(_) => WrongPaths::default(),
            None => WrongPaths::find(cluster, &judgements, now),
        };
        let trust_index = TrustIndex::weighted(cluster, trusted_node, wrong_paths.misnamed_uses());
        let mut analysis = Analysis {
            context: CheckContext {
                cluster,
                trust_index,
                now,
                horizon,
                policy: options.policy,
            },
            judgements,
            diagnostics: Vec::new(),
            clock_doubt: None,
            wrong_paths,
            options: options.clone(),
            trusted_node,
        };
        analysis.diagnostics = match cluster.objects() {
            Some(of_cluster) => objects::diagnose(&analysis, of_cluster),
            None => analysis.diagnose(),
        };
        if !options.trust_clock {
            analysis.clock_doubt = clock::doubt(cluster, now);
        }
        if let Some(doubt) = &analysis.clock_doubt {
            clock::put_first(doubt, &mut analysis.diagnostics);
        }
        analysis
    }

    fn diagnose(&self) -> Vec<Diagnostic> {
        let mut findings = Findings::default();
        let mut aside_links = Vec::new();
        for (index, (link, judgement)) in self.links().enumerate() {
            if link.client.is_aside() {
                aside_links.push((index, link, judgement));
                continue;
            }
            for fault in &judgement.failures {
                self.diagnose_fault(&**fault, index, link.importance.severity(), &mut findings);
            }
            for fault in &judgement.doubts {
                self.diagnose_fault(&**fault, index, Severity::Warning, &mut findings);
            }
        }
        for machine in &self.cluster().machines {
            let node = NodeContext {
                context: &self.context,
                machine,
                node: self.cluster().node(machine.index),
            };
            for diagnostic in problems::of_node(machine)
                .into_iter()
                .chain(rules::check_node(&node))
                .chain(loose::diagnose(&node))
            {
                findings.add(self.paths().reconsider(diagnostic, &[]));
            }
        }
        for diagnostic in problems::of_cluster(self.cluster())
            .into_iter()
            .chain(rules::check_cluster(&self.context))
        {
            findings.add(diagnostic);
        }
        let mut of_asides = Vec::new();
        for links in aside_links.chunk_by(|(_, a, _), (_, b, _)| Arc::ptr_eq(&a.client, &b.client))
        {
            of_asides.extend(asides::diagnose(&self.context, links, &mut findings));
        }
        let mut diagnostics = findings.finish();
        self.advise_on_spare_kubeconfigs(&mut diagnostics);
        diagnostics.extend(of_asides);
        for diagnostic in &mut diagnostics {
            by_hand::advise(self.cluster(), diagnostic);
        }
        diagnostics.sort_by_key(|found| {
            (
                Reverse(found.severity),
                found.location.whole_file(),
                found.rule(),
            )
        });
        diagnostics
    }

    fn advise_on_spare_kubeconfigs(&self, diagnostics: &mut [Diagnostic]) {
        let mut spare_links: Vec<Vec<&ClusterLink>> =
            vec![Vec::new(); self.cluster().machines.len()];
        for link in &self.cluster().links {
            if link.importance == Importance::Optional && !link.client.is_aside() {
                spare_links[link.client.node].push(link);
            }
        }
        for diagnostic in diagnostics.iter_mut().filter(|found| !found.is_error()) {
            let mut links = spare_links[diagnostic.node()].iter();
            if let Some(link) =
                links.find(|link| spare::is_own_file(&self.context, &link.client, diagnostic))
            {
                spare::advise(&self.context, link, diagnostic);
            }
        }
    }

    fn diagnose_fault(
        &self,
        fault: &dyn LinkFault,
        link_index: usize,
        most: Severity,
        findings: &mut Findings,
    ) {
        let link = &self.cluster().links[link_index];
        for mut diagnostic in fault.diagnose(&self.context, link) {
            diagnostic.links.insert(link_index);
            findings.add(
                self.paths()
                    .reconsider(diagnostic.capped(most), &fault.suspects(link)),
            );
        }
    }

    pub fn cluster(&self) -> &'a Cluster<'a> {
        self.context.cluster
    }

    /// Each link with its judgement.
    pub fn links(&self) -> impl Iterator<Item = (&'a ClusterLink, &Judgement)> {
        self.cluster().links.iter().zip(&self.judgements)
    }

    /// The links that `diagnostic` affects.
    pub fn links_of(
        &self,
        diagnostic: &Diagnostic,
    ) -> impl Iterator<Item = (&'a ClusterLink, &Judgement)> {
        let indices = diagnostic.links.iter();
        indices.map(|index| (&self.cluster().links[*index], &self.judgements[*index]))
    }

    /// Those of the cluster. A user's own broken kubeconfig is none of them.
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| {
            diagnostic.is_error() && !diagnostic.is(FileMalformed::UsersKubeconfig)
        })
    }

    /// What is known about settings that name the wrong file.
    pub fn paths(&self) -> PathCheck<'_> {
        PathCheck::new(&self.context, &self.wrong_paths)
    }
}

/// Nothing found is never healthy.
pub(crate) fn require_material(cluster: &Cluster) -> Result<()> {
    let mut machines = cluster.machines.iter();
    if cluster.objects().is_some() {
        return objects::require_material(cluster);
    }
    if machines.any(|machine| has_material(machine, cluster.node(machine.index))) {
        return Ok(());
    }
    for node in &cluster.snapshot.nodes {
        if let Some(why) = &node.facts.unreachable {
            return Err(Error::new(ErrorKind::Io, format!("{}: {why}", node.name)));
        }
    }
    let mut left_out = Vec::new();
    for entry in not_judged::on_nodes(cluster) {
        left_out.push(format!("{}: {}", entry.place, entry.reason));
    }
    for omission in &cluster.snapshot.omissions {
        left_out.push(format!("{}: {}", omission.place, omission.reason));
    }
    if !left_out.is_empty() {
        return Err(nothing_judged(left_out));
    }
    let message = format!(
        "no certificate and no cluster component on {} (not installed yet?): give a node's root folder, a folder of \
         such folders, or a copy of /etc/kubernetes/pki; on a node, run as root",
        some_of(cluster.snapshot.node_names())
    );
    Err(Error::new(ErrorKind::NothingFound, message))
}

/// Each of `left_out` is a place with its reason.
pub(crate) fn nothing_judged(left_out: impl IntoIterator<Item = String>) -> Error {
    let mut left_out = left_out.into_iter();
    let mut message = format!(
        "nothing could be judged: {}",
        join(left_out.by_ref().take(MOST_REASONS), "; ")
    );
    if let more @ 1.. = left_out.count() {
        message += &format!("; and {more} more");
    }
    Error::new(ErrorKind::NothingFound, message)
}

fn has_material(machine: &Machine, node: &Node) -> bool {
    let holds_certificate = |path: &str| {
        let file = node.file(path);
        file.is_some_and(|file| {
            memchr::memmem::find(file.content.bytes(), b"BEGIN CERT").is_some()
                || node.is_given(path) && file.content.pem_damage(path).is_some()
        })
    };
    !machine.files.is_empty()
        || !machine.problems.is_empty()
        || !machine.asides.is_empty()
        || machine
            .etcd
            .iter()
            .any(|member| !member.peers.advertised.is_empty())
        || machine
            .unused_files
            .iter()
            .any(|path| holds_certificate(path))
}
