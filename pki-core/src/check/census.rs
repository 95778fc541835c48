//! Which CA is the cluster's own, for each purpose. Nodes vote with the files that they trust.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use crate::cluster::{Cluster, Credential, FileUse, Link, LinkKind, Place, Weight};
use crate::x509::{Certificate, PrivateKey, PublicKey, Usage};

/// One purpose for which certificates are trusted, such as "clients of etcd cluster 0".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Domain {
    pub kind: LinkKind,
    pub group: usize,
    pub side: Usage,
}

impl Domain {
    pub fn of(link: &Link, side: Usage) -> Domain {
        Domain {
            kind: link.kind,
            group: link.group,
            side: if link.kind == LinkKind::EtcdPeer { Usage::Server } else { side },
        }
    }
}

/// The files that trust one and the same list of CAs.
#[derive(Debug)]
pub(crate) struct Party {
    pub pool: Vec<Certificate>,
    pub files: Vec<Arc<FileUse>>,
    /// From control planes, then from workers, who only break ties: a cluster is what its servers say.
    votes: [i64; 2],
}

#[derive(Debug, Default)]
pub(crate) struct Poll {
    pub parties: Vec<Party>,
    /// What is presented in this domain, by node.
    pub credentials: BTreeMap<Place, Arc<Credential>>,
}

/// Divisible by every likely number of files on one node, so that equal shares are exactly equal.
const NODE_VOTE: i64 = 720_720;

pub(crate) struct Census<'a> {
    cluster: &'a Cluster<'a>,
    /// The node whose word settles a tie.
    trusted: Option<usize>,
    /// Files that a setting names by mistake have no vote.
    misnamed: Vec<Arc<FileUse>>,
    polls: OnceLock<BTreeMap<Domain, Poll>>,
    keys: OnceLock<HashMap<PublicKey, PrivateKey>>,
}

/// The member of `pool` that `chain` leads to, whatever the dates, usages and algorithms.
pub(crate) fn anchor<'p>(pool: &'p [Certificate], chain: &[Certificate]) -> Option<&'p Certificate> {
    let mut cert = chain.first()?;
    for _ in 0..chain.len().min(10) {
        if let Some(root) = pool.iter().find(|root| *root == cert || cert.is_issued_by(root)) {
            return Some(root);
        }
        cert = chain[1..].iter().find(|issuer| *issuer != cert && cert.is_issued_by(issuer))?;
    }
    None
}

impl<'a> Census<'a> {
    pub fn new(cluster: &'a Cluster<'a>, trusted: Option<usize>, misnamed: Vec<Arc<FileUse>>) -> Census<'a> {
        Census { cluster, trusted, misnamed, polls: OnceLock::new(), keys: OnceLock::new() }
    }

    pub fn has_vote(&self, file: &Arc<FileUse>) -> bool {
        file.problem.is_none() && !self.is_misnamed(file)
    }

    fn is_misnamed(&self, file: &Arc<FileUse>) -> bool {
        self.misnamed.iter().any(|own| Arc::ptr_eq(own, file))
    }

    pub fn polls(&self) -> &BTreeMap<Domain, Poll> {
        self.polls.get_or_init(|| {
            let mut found: BTreeMap<Domain, (BTreeMap<Place, Arc<FileUse>>, Poll)> = BTreeMap::new();
            for link in self.cluster.links.iter().filter(|link| !link.is_foreign()) {
                let of_server = (Usage::Server, link.client.trust.file(), link.server_credential());
                let of_client = (
                    Usage::Client,
                    link.server().and_then(|server| server.trust.file()),
                    link.client.credential.as_ref(),
                );
                for (side, trust, credential) in [of_server, of_client] {
                    let (voters, poll) = found.entry(Domain::of(link, side)).or_default();
                    voters.extend(
                        trust
                            .filter(|file| self.has_vote(file) && link.weight != Weight::Optional)
                            .map(|file| (file.place(), file.clone())),
                    );
                    // The gateway and a server that nobody verifies say nothing about who should have signed.
                    let counts = side == Usage::Client || !matches!(link.client.trust, crate::cluster::Trust::Anything);
                    poll.credentials.extend(
                        credential
                            .filter(|own| counts && !self.is_misnamed(&own.cert))
                            .map(|own| (own.cert.place(), own.clone())),
                    );
                }
            }
            found
                .into_iter()
                .map(|(domain, (voters, poll))| (domain, Poll { parties: self.parties(voters), ..poll }))
                .collect()
        })
    }

    fn parties(&self, voters: BTreeMap<Place, Arc<FileUse>>) -> Vec<Party> {
        let mut per_node: HashMap<usize, i64> = HashMap::new();
        voters.keys().for_each(|(node, ..)| *per_node.entry(*node).or_default() += 1);
        let (mut parties, mut index) = (Vec::<Party>::new(), HashMap::new());
        for file in voters.into_values() {
            let at = *index.entry(file.certificates()).or_insert_with(|| {
                parties.push(Party { pool: file.certificates(), files: Vec::new(), votes: [0; 2] });
                parties.len() - 1
            });
            let weight = if self.trusted == Some(file.node) { NODE_VOTE * 1000 } else { NODE_VOTE };
            let is_server = self.cluster.machines[file.node].is_control_plane() || self.trusted == Some(file.node);
            parties[at].votes[usize::from(!is_server)] += weight / per_node[&file.node];
            parties[at].files.push(file);
        }
        parties
    }

    pub fn poll(&self, domain: Domain) -> &Poll {
        static NONE: Poll = Poll { parties: Vec::new(), credentials: BTreeMap::new() };
        self.polls().get(&domain).unwrap_or(&NONE)
    }

    /// The private key for `public`, from any file of any node.
    pub fn key_for(&self, public: &PublicKey) -> Option<&PrivateKey> {
        let gather = || {
            let mut keys = HashMap::new();
            for machine in &self.cluster.machines {
                let others =
                    machine.others.iter().filter_map(|path| self.cluster.snapshot.nodes[machine.index].file(path));
                let materials =
                    others.map(|file| file.content.material()).chain(machine.files.iter().map(|file| &file.material));
                keys.extend(
                    materials.flat_map(|material| material.keys()).map(|key| (key.public_key().clone(), key.clone())),
                );
            }
            keys
        };
        self.keys.get_or_init(gather).get(public)
    }

    /// The polls in which `pool` votes.
    pub fn polls_trusting(&self, pool: &FileUse) -> impl Iterator<Item = &Poll> {
        let is_it = move |voter: &Arc<FileUse>| voter.is_at(pool) && voter.origin == pool.origin;
        self.polls().values().filter(move |poll| poll.parties.iter().flat_map(|party| &party.files).any(is_it))
    }

    /// The domains in which `credential` is presented.
    pub fn domains_of(&self, credential: &Credential) -> impl Iterator<Item = (&Domain, &Poll)> {
        let place = credential.cert.place();
        self.polls().iter().filter(move |(_, poll)| poll.credentials.contains_key(&place))
    }
}

impl Poll {
    /// Whether more of the vote is for the pools that `holds` accepts than against them.
    pub fn balance(&self, holds: impl Fn(&[Certificate]) -> bool) -> Ordering {
        let mut sum = [0; 2];
        for party in &self.parties {
            let sign = if holds(&party.pool) { 1 } else { -1 };
            sum = [sum[0] + sign * party.votes[0], sum[1] + sign * party.votes[1]];
        }
        sum.cmp(&[0; 2])
    }

    /// Whether most of the vote trusts `ca`.
    pub fn accepts(&self, ca: &Certificate) -> bool {
        self.balance(|pool| pool.iter().any(|own| own.is_same_authority(ca))).is_gt()
    }

    /// How many nodes present a certificate that leads to `pool`.
    pub fn presenters(&self, pool: &[Certificate]) -> usize {
        let anchored =
            self.credentials.values().filter(|credential| anchor(pool, &credential.cert.certificates()).is_some());
        anchored.map(|credential| credential.cert.node).collect::<BTreeSet<_>>().len()
    }

    /// The strongest party that `holds` accepts.
    pub fn leader(&self, holds: impl Fn(&[Certificate]) -> bool) -> Option<&Party> {
        self.parties.iter().rev().filter(|party| holds(&party.pool)).max_by_key(|party| party.votes)
    }
}
