//! What a rule may look at.

use std::sync::Arc;

use super::diagnostic::Diagnostic;
use super::rules::Code;
use crate::cluster::{Cluster, ClusterLink, Machine, TrustIndex};
use crate::config::path::file_name;
use crate::model::{ClientKind, LeafPolicy, LinkKind, Location, Origin, Severity};
use crate::snapshot::Node;
use crate::time::{DAY, Time};
use crate::x509::{Certificate, Material, Usage};

/// How far newer kubeadm and cfssl, and kubepki itself, start a certificate before they sign it.
const USUAL_BACKDATING_SECONDS: [i64; 2] = [300, 3600];

pub(crate) struct CheckContext<'a> {
    pub cluster: &'a Cluster<'a>,
    pub trust_index: TrustIndex<'a>,
    pub now: Time,
    /// What ends by then is worth a warning.
    pub horizon: Time,
    pub policy: LeafPolicy,
}

impl CheckContext<'_> {
    /// What a finding calls the one whose certificate plays the part `side` in `link`.
    pub fn presenter(&self, link: &ClusterLink, side: Usage) -> String {
        let client = &link.client;
        if let Some(server) = link.server() {
            if link.kind == LinkKind::EtcdPeer {
                return format!("{} for its peers", server.program.name);
            }
            if side == Usage::Server || client.kind == ClientKind::Gateway {
                return server.program.name.to_string();
            }
        }
        match link.kind {
            LinkKind::EtcdClient if client.kind != ClientKind::Etcdctl => {
                format!("{} for etcd", client.name())
            }
            LinkKind::Kubelet => format!("{} for kubelets", client.name()),
            LinkKind::FrontProxy => "the front proxy".into(),
            _ => client.name().into(),
        }
    }

    /// How long a leaf on `machine` was meant to last. Some installers start it years before they sign it.
    pub fn lifetime_seconds(&self, machine: &Machine, leaf: &Certificate) -> i64 {
        let seconds = leaf.not_after().unix() - leaf.not_before().unix();
        let starts_with_ca =
            |ca: &Certificate| leaf.not_before() <= ca.not_before() && leaf.is_issued_by(ca);
        let is_backdated = machine.layouts.iter().any(|layout| layout.backdates_leaves)
            && !USUAL_BACKDATING_SECONDS.contains(&(seconds % DAY))
            && self.trust_index.authorities().iter().any(starts_with_ca);
        if is_backdated {
            // When it was signed is not known, only that it was to last as long as it still has.
            leaf.not_after().unix() - self.now.unix()
        } else {
            seconds
        }
    }

    /// A setting with its node, file and line, as far as it has them.
    pub fn locate_setting(&self, node: usize, origin: &Origin) -> String {
        match origin.path() {
            Some(_) if self.cluster.objects().is_none() => {
                format!("{}:{origin}", self.cluster.machines[node].name)
            }
            _ => origin.to_string(),
        }
    }
}

/// One node, within its cluster.
pub(crate) struct NodeContext<'a> {
    pub context: &'a CheckContext<'a>,
    pub machine: &'a Machine,
    /// Its files and facts as they were read.
    pub node: &'a Node,
}

impl<'a> NodeContext<'a> {
    pub fn location(&self, path: impl Into<Arc<str>>) -> Location {
        Location::file(self.machine.index, path)
    }

    /// Loose files were named by the operator, so they are judged even where their role is unknown.
    pub fn loose_files(&self) -> Vec<LooseFile<'a>> {
        if !self.node.is_loose() {
            return Vec::new();
        }
        // Beside files that are in use, one that is not can break nothing.
        let severity = if self.machine.programs.is_empty() {
            Severity::Error
        } else {
            Severity::Info
        };
        let mut files = Vec::new();
        for path in &self.machine.unused_files {
            if let Some(file) = self.node.file(path)
                && self.node.is_given(path)
            {
                files.push(LooseFile {
                    location: self.location(path.clone()),
                    material: file.content.material(),
                    severity,
                });
            }
        }
        files
    }
}

/// A file that was given by itself, and that no setting names.
pub(crate) struct LooseFile<'a> {
    pub location: Location,
    pub material: &'a Material,
    severity: Severity,
}

impl LooseFile<'_> {
    pub fn leaf(&self) -> Option<&Certificate> {
        self.material.certificates().next()
    }

    /// `what` follows the file's name.
    pub fn diagnostic(&self, code: impl Into<Code>, what: &str) -> Diagnostic {
        let message = format!("{} {what}", file_name(&self.location.path));
        Diagnostic::new(code, self.location.clone(), message).capped(self.severity)
    }
}
