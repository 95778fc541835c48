//! Runs the whole check of one cluster, and keeps all that it found.

use rayon::prelude::*;

use super::context::{CheckContext, NodeContext};
use super::diagnostic::Diagnostic;
use super::fold::Findings;
use super::handshake::judge;
use super::judge::{Judgement, LinkFault};
use super::options::CheckOptions;
use super::rules::{self, clock, problems};
use super::wrong_path::{PathCheck, WrongPaths};
use crate::cluster::{Cluster, ClusterLink, Machine, TrustIndex};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Severity;
use crate::snapshot::Node;
use crate::text::some_of;

/// Starting threads costs more than judging fewer links than this.
const LINKS_WORTH_THREADS: usize = 200;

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
        let wrong_paths = WrongPaths::find(cluster, &judgements, now);
        let trust_index = TrustIndex::weighted(cluster, trusted_node, wrong_paths.misnamed_uses());
        let mut analysis = Analysis {
            context: CheckContext {
                cluster,
                trust_index,
                now,
                horizon,
            },
            judgements,
            diagnostics: Vec::new(),
            clock_doubt: None,
            wrong_paths,
            options: options.clone(),
            trusted_node,
        };
        analysis.diagnostics = analysis.diagnose();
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
        for (index, (link, judgement)) in self.links().enumerate() {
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
        findings.finish()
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

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.is_error())
    }

    /// What is known about settings that name the wrong file.
    pub fn paths(&self) -> PathCheck<'_> {
        PathCheck::new(&self.context, &self.wrong_paths)
    }
}

/// Nothing found is never healthy.
pub(crate) fn require_material(cluster: &Cluster) -> Result<()> {
    let mut machines = cluster.machines.iter();
    if machines.any(|machine| has_material(machine, cluster.node(machine.index))) {
        return Ok(());
    }
    for node in &cluster.snapshot.nodes {
        if let Some(why) = &node.facts.unreachable {
            return Err(Error::new(ErrorKind::Io, format!("{}: {why}", node.name)));
        }
    }
    let message = format!(
        "no certificate and no cluster component on {} (not installed yet?): give a node's root folder, a folder of \
         such folders, or a copy of /etc/kubernetes/pki; on a node, run as root",
        some_of(cluster.snapshot.node_names())
    );
    Err(Error::new(ErrorKind::NothingFound, message))
}

fn has_material(machine: &Machine, node: &Node) -> bool {
    let holds_certificate = |path: &str| {
        let file = node.file(path);
        file.is_some_and(|file| memchr::memmem::find(file.content.bytes(), b"BEGIN CERT").is_some())
    };
    !machine.files.is_empty()
        || !machine.problems.is_empty()
        || machine
            .etcd
            .iter()
            .any(|member| !member.peers.advertised.is_empty())
        || machine
            .unused_files
            .iter()
            .any(|path| holds_certificate(path))
}
