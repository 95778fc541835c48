//! Which uses of files have a part in a failure. Dates are counted apart, since a right file expires too.

use std::collections::HashSet;
use std::sync::Arc;

use crate::check::judge::{Judgement, LinkFault};
use crate::cluster::{Cluster, ClusterLink, FileUse, Problem, Server};

#[derive(Default)]
pub(super) struct Failures {
    failing: HashSet<UseId>,
    /// Those that some link depends on without a failure of theirs.
    passing: HashSet<UseId>,
    pub count: FailureCount,
}

/// Of two, the lower is the better cluster.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FailureCount {
    pub apart_from_dates: usize,
    of_dates: usize,
}

/// A use by its address in memory: two settings that name one file are two uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct UseId(usize);

impl UseId {
    fn of(file: &FileUse) -> UseId {
        UseId(std::ptr::from_ref(file).addr())
    }
}

impl Failures {
    pub fn of(cluster: &Cluster, judgements: &[Judgement]) -> Failures {
        let mut found = Failures::default();
        let links = || {
            let all = cluster.links.iter().zip(judgements);
            all.filter(|(link, _)| !link.client.is_aside())
        };
        for (link, judgement) in links() {
            for fault in &judgement.failures {
                if is_about_dates(&**fault) {
                    found.count.of_dates += 1;
                } else {
                    found.add(&fault.suspects(link));
                }
            }
        }
        for file in cluster.files() {
            if file.problem.as_ref().is_some_and(Problem::is_error) {
                found.add(&[file]);
            }
        }
        for credential in cluster.credentials() {
            if credential.has_wrong_key() {
                found.add(&[&credential.cert, &credential.key]);
            }
        }
        if !found.is_empty() {
            for (link, judgement) in links() {
                found.add_passing(link, judgement);
            }
        }
        found
    }

    fn add(&mut self, files: &[&Arc<FileUse>]) {
        self.count.apart_from_dates += 1;
        self.failing
            .extend(files.iter().map(|file| UseId::of(file)));
    }

    fn add_passing(&mut self, link: &ClusterLink, judgement: &Judgement) {
        let Some(server) = link.server() else { return };
        let mut suspects = Vec::new();
        for fault in &judgement.failures {
            if !is_about_dates(&**fault) {
                suspects.extend(fault.suspects(link));
            }
        }
        for file in files_put_to_the_test(link, server) {
            if !suspects.iter().any(|suspect| Arc::ptr_eq(suspect, file)) {
                self.passing.insert(UseId::of(file));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.failing.is_empty()
    }

    pub fn involve(&self, file: &FileUse) -> bool {
        self.failing.contains(&UseId::of(file))
    }

    /// Whether `file` works. A sound file has a part in the failures of an unsound one at the other end, so one good
    /// link is enough.
    pub fn spare(&self, file: &FileUse) -> bool {
        file.problem.is_none() && (!self.involve(file) || self.passing.contains(&UseId::of(file)))
    }
}

fn is_about_dates(fault: &dyn LinkFault) -> bool {
    fault
        .as_rejected()
        .is_some_and(|rejected| rejected.is_about_dates())
}

fn files_put_to_the_test<'a>(link: &'a ClusterLink, server: &'a Server) -> Vec<&'a Arc<FileUse>> {
    let client = &link.client;
    let mut files = Vec::new();
    if let Some(signer) = &client.token_key {
        files.push(signer);
        files.extend(&server.token_keys);
        return files;
    }
    files.extend(client.trust.file());
    if client.credential.is_some() {
        files.extend(server.trust.file());
    }
    for credential in client.credential.iter().chain(link.server_credential()) {
        if !credential.has_wrong_key() {
            files.push(&credential.cert);
        }
    }
    files
}
