//! What is wrong with one link, before anyone is blamed for it.

use std::fmt::Debug;
use std::sync::Arc;

use super::context::CheckContext;
use super::diagnostic::Diagnostic;
use super::rejected::RejectedChain;
use super::report::Verdict;
use crate::cluster::{Cluster, ClusterLink, FileUse};
use crate::model::Severity;
use crate::time::Time;

/// The facts of one thing that is wrong with a link. Each family of rules has its own types of these.
pub(crate) trait LinkFault: Debug + Send + Sync {
    /// Says whose fault it is. This may ask the whole cluster, since the odd one out is to blame.
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic>;

    /// The uses of which any one, had its setting named another file, might have prevented it.
    fn suspects<'a>(&'a self, _link: &'a ClusterLink) -> Vec<&'a Arc<FileUse>> {
        Vec::new()
    }

    /// If it is Go's refusal of a certificate, that refusal.
    fn as_rejected(&self) -> Option<&RejectedChain> {
        None
    }

    /// Whether a trial of the connection would show it.
    #[cfg(feature = "live")]
    fn shows_in_handshake(&self) -> bool {
        true
    }

    /// Whether a server that is up would seem not to answer because of it.
    #[cfg(feature = "live")]
    fn explains_silence(&self) -> bool {
        false
    }
}

#[derive(Debug, Default)]
pub(crate) struct Judgement {
    /// The first is the one that the operator would see.
    pub failures: Vec<Box<dyn LinkFault>>,
    /// What will fail later, or may fail now.
    pub doubts: Vec<Box<dyn LinkFault>>,
    /// What kubepki would need in order to be sure.
    pub missing: Option<String>,
    /// When the first certificate that it depends on ends.
    pub until: Option<Time>,
}

impl Judgement {
    /// Its failures and then its doubts, each with the gravest severity that it may have on `link`.
    pub fn faults(&self, link: &ClusterLink) -> Vec<(&dyn LinkFault, Severity)> {
        let mut faults: Vec<(&dyn LinkFault, Severity)> = Vec::new();
        for fault in &self.failures {
            faults.push((&**fault, link.importance.severity()));
        }
        for fault in &self.doubts {
            faults.push((&**fault, Severity::Warning));
        }
        faults
    }

    pub fn verdict(&self) -> Verdict {
        if !self.failures.is_empty() {
            Verdict::Fails
        } else if self.missing.is_some() {
            Verdict::Unknown
        } else {
            Verdict::Ok
        }
    }
}

/// A link that is being judged.
pub(crate) struct Judge<'a> {
    pub cluster: &'a Cluster<'a>,
    pub link: &'a ClusterLink,
    pub now: Time,
    /// What ends by then is worth a warning.
    pub horizon: Time,
    pub judgement: Judgement,
}

impl Judge<'_> {
    pub fn fail(&mut self, fault: impl LinkFault + 'static) {
        self.judgement.failures.push(Box::new(fault));
    }

    pub fn doubt(&mut self, fault: impl LinkFault + 'static) {
        self.judgement.doubts.push(Box::new(fault));
    }

    /// Makes the verdict unknown, unless the link fails anyway. A report names the first thing that was lacking.
    pub fn lacks(&mut self, what: impl ToString) {
        self.judgement
            .missing
            .get_or_insert_with(|| what.to_string());
    }
}
