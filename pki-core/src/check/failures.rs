//! Which uses of files have a part in a failure. Dates are counted apart, since a right file expires too.

use std::collections::HashSet;
use std::sync::Arc;

use super::judge::{Cause, Outcome};
use crate::Severity;
use crate::cluster::{Cluster, FileUse, Link};
use crate::x509::Rejection;

#[derive(Default)]
pub(super) struct Failures {
    /// Uses by their address in memory: two settings that name one file are two uses.
    failing: HashSet<usize>,
    /// Those that some link depends on without a failure of theirs.
    passing: HashSet<usize>,
    pub count: usize,
    pub of_dates: usize,
}

fn address(file: &FileUse) -> usize {
    std::ptr::from_ref(file).addr()
}

impl Failures {
    pub fn of(cluster: &Cluster, outcomes: &[Outcome]) -> Failures {
        let mut found = Failures::default();
        for (link, outcome) in cluster.links.iter().zip(outcomes) {
            for cause in &outcome.failures {
                if cause.is_about_dates() {
                    found.of_dates += 1;
                } else {
                    found.add(&cause.files(link));
                }
            }
        }
        for file in cluster.files() {
            if file.problem.as_ref().is_some_and(|problem| problem.severity == Severity::Error) {
                found.add(&[file]);
            }
        }
        for credential in cluster.credentials().filter(|credential| credential.has_wrong_key()) {
            found.add(&[&credential.cert, &credential.key]);
        }
        if !found.failing.is_empty() {
            for (link, outcome) in cluster.links.iter().zip(outcomes) {
                found.add_passing(link, outcome);
            }
        }
        found
    }

    fn add(&mut self, files: &[&Arc<FileUse>]) {
        self.count += 1;
        self.failing.extend(files.iter().map(|file| address(file)));
    }

    fn add_passing(&mut self, link: &Link, outcome: &Outcome) {
        let Some(server) = link.server() else { return };
        let causes = outcome.failures.iter().filter(|cause| !cause.is_about_dates());
        let failing: Vec<usize> = causes.flat_map(|cause| cause.files(link)).map(|file| address(file)).collect();
        let mut used: Vec<&Arc<FileUse>> = Vec::new();
        if let Some(signer) = &link.client.token_key {
            used.push(signer);
            used.extend(&server.token_keys);
        } else {
            used.extend(link.client.trust.file());
            used.extend(server.trust.file().filter(|_| link.client.credential.is_some()));
            let credentials = link.client.credential.iter().chain(link.server_credential());
            used.extend(
                credentials.filter(|credential| !credential.has_wrong_key()).map(|credential| &credential.cert),
            );
        }
        self.passing.extend(used.into_iter().map(|file| address(file)).filter(|file| !failing.contains(file)));
    }

    pub fn is_empty(&self) -> bool {
        self.failing.is_empty()
    }

    pub fn involve(&self, file: &FileUse) -> bool {
        self.failing.contains(&address(file))
    }

    /// A sound file has a part in the failures of an unsound one at the other end, so one good link is enough.
    pub fn spare(&self, file: &FileUse) -> bool {
        file.problem.is_none() && (!self.involve(file) || self.passing.contains(&address(file)))
    }
}

impl Cause {
    fn is_about_dates(&self) -> bool {
        matches!(self, Cause::Rejected(refusal) if matches!(refusal.rejection, Rejection::Expired(_) | Rejection::NotYetValid(_)))
    }

    /// The uses of which any one, had it named another file, might have prevented this.
    pub(super) fn files<'a>(&'a self, link: &'a Link) -> Vec<&'a Arc<FileUse>> {
        match self {
            Cause::File(file) => vec![file],
            Cause::WrongKey(credential) => vec![&credential.cert, &credential.key],
            Cause::Rejected(refusal) => {
                let is_about_leaf = matches!(refusal.rejection, Rejection::Name(..) | Rejection::Usage(..));
                [&refusal.credential.cert]
                    .into_iter()
                    .chain(refusal.trust.as_ref().filter(|_| !is_about_leaf && !self.is_about_dates()))
                    .collect()
            }
            Cause::SourceAddress(credential, _)
            | Cause::NotAllowed { credential, .. }
            | Cause::Revoked(credential, _) => {
                vec![&credential.cert]
            }
            Cause::Identity(credential, _) => [&credential.cert].into_iter().chain(&link.client.kubeconfig).collect(),
            Cause::Token(signer) => {
                [signer].into_iter().chain(link.server().into_iter().flat_map(|server| &server.token_keys)).collect()
            }
            Cause::Ending(file, ..) | Cause::OutlivesCa(file, ..) => vec![file],
            Cause::NoAuthority
            | Cause::NoClientCa
            | Cause::NoClientCertificate
            | Cause::Decrypted
            | Cause::Scheme(_)
            | Cause::NoListener => Vec::new(),
        }
    }
}
