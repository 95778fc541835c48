//! The cluster's CAs and keys, and which of them its nodes agree on. Each answer is worked out when first asked for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::derive::Cluster;
use super::file_use::{Credential, FileUse};
use super::link::{ClusterLink, Importance};
use super::machine::Machine;
use super::trust_vote::{TRUSTED_NODE_WEIGHT, TrustDomain, TrustStore, TrustVote, count_votes};
use crate::model::Location;
use crate::x509::{
    Authority, Certificate, Issuers, Material, PrivateKey, PublicKey, Usage, leads_to,
};

/// A signing key counts for more than a verifying one: the public half can be made from it, and not the reverse.
const SIGNING_KEY_VOTES: i64 = 3;
const VERIFYING_KEY_VOTES: i64 = 2;

pub(crate) struct TrustIndex<'a> {
    cluster: &'a Cluster<'a>,
    /// The node whose word settles a tie.
    trusted_node: Option<usize>,
    /// Files that a setting names by mistake, by node. They have no vote.
    misnamed: HashMap<usize, Vec<Arc<FileUse>>>,
    votes: OnceLock<BTreeMap<TrustDomain, TrustVote>>,
    keys: OnceLock<HashMap<PublicKey, PrivateKey>>,
    authorities: OnceLock<Vec<Certificate>>,
    issuers: OnceLock<Issuers>,
    by_key: OnceLock<HashMap<PublicKey, Certificate>>,
    acting_keys: OnceLock<HashSet<PublicKey>>,
    intermediates: OnceLock<Vec<Certificate>>,
    credentials_by_key: OnceLock<HashMap<PublicKey, Vec<Arc<Credential>>>>,
    pools_in_use: Mutex<HashMap<Vec<Certificate>, bool>>,
}

/// What the links of one domain trust and present, by real location.
#[derive(Default)]
struct Ballots {
    pools: BTreeMap<Location, Arc<FileUse>>,
    credentials: BTreeMap<Location, Arc<Credential>>,
}

impl<'a> TrustIndex<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> TrustIndex<'a> {
        TrustIndex::weighted(cluster, None, Vec::new())
    }

    pub fn weighted(
        cluster: &'a Cluster<'a>,
        trusted_node: Option<usize>,
        misnamed: Vec<Arc<FileUse>>,
    ) -> TrustIndex<'a> {
        let mut by_node: HashMap<usize, Vec<_>> = HashMap::new();
        for file in misnamed {
            by_node.entry(file.node()).or_default().push(file);
        }
        TrustIndex {
            cluster,
            trusted_node,
            misnamed: by_node,
            votes: OnceLock::new(),
            keys: OnceLock::new(),
            authorities: OnceLock::new(),
            issuers: OnceLock::new(),
            by_key: OnceLock::new(),
            acting_keys: OnceLock::new(),
            intermediates: OnceLock::new(),
            credentials_by_key: OnceLock::new(),
            pools_in_use: Mutex::default(),
        }
    }

    fn is_misnamed(&self, file: &Arc<FileUse>) -> bool {
        let mut on_node = self.misnamed.get(&file.node()).into_iter().flatten();
        on_node.any(|other| Arc::ptr_eq(other, file))
    }

    fn has_vote(&self, file: &Arc<FileUse>) -> bool {
        file.problem.is_none() && !self.is_misnamed(file)
    }

    pub fn votes(&self) -> &BTreeMap<TrustDomain, TrustVote> {
        self.votes.get_or_init(|| {
            let mut ballots: BTreeMap<TrustDomain, Ballots> = BTreeMap::new();
            for link in self
                .cluster
                .links
                .iter()
                .filter(|link| !link.is_foreign() && !link.client.is_aside())
            {
                for side in [Usage::Server, Usage::Client] {
                    let domain = TrustDomain::of(link, side);
                    self.add_ballots(link, side, ballots.entry(domain).or_default());
                }
            }
            let mut votes = BTreeMap::new();
            for (domain, Ballots { pools, credentials }) in ballots {
                let stores = count_votes(self.cluster, self.trusted_node, pools);
                votes.insert(domain, TrustVote::new(stores, credentials));
            }
            votes
        })
    }

    /// `side` is the end whose certificate is verified.
    fn add_ballots(&self, link: &ClusterLink, side: Usage, ballots: &mut Ballots) {
        let (pool, credential) = match side {
            // A server that nobody verifies says nothing about who should have signed.
            Usage::Server if !link.client.trust.verifies() => return,
            Usage::Server => (link.client.trust.file(), link.server_credential()),
            Usage::Client => (
                link.server().and_then(|server| server.trust.file()),
                link.client.credential.as_ref(),
            ),
        };
        if let Some(pool) = pool
            && self.has_vote(pool)
            && link.importance != Importance::Optional
        {
            ballots.pools.insert(pool.real_location(), pool.clone());
        }
        if let Some(credential) = credential
            && !self.is_misnamed(&credential.cert)
        {
            let location = credential.cert.real_location();
            ballots.credentials.insert(location, credential.clone());
        }
    }

    pub fn vote(&self, domain: TrustDomain) -> &TrustVote {
        self.votes().get(&domain).unwrap_or(TrustVote::EMPTY)
    }

    /// The stores of all domains in which to seek a certificate's issuer.
    pub fn stores(&self) -> impl Iterator<Item = &TrustStore> {
        self.votes().values().flat_map(TrustVote::searched_stores)
    }

    /// The votes in which the CA file `pool` takes part.
    pub fn votes_of_pool(&self, pool: &FileUse) -> Vec<&TrustVote> {
        let mut found = Vec::new();
        for vote in self.votes().values() {
            let mut voters = vote.stores.iter().flat_map(|store| &store.files);
            if voters.any(|voter| voter.is_at(pool) && voter.origin == pool.origin) {
                found.push(vote);
            }
        }
        found
    }

    /// The votes of those who verify `credential`. There are none if their nodes were not given.
    pub fn votes_on(&self, credential: &Credential) -> Vec<&TrustVote> {
        let location = credential.cert.real_location();
        let votes = self.votes().values();
        votes
            .filter(|vote| !vote.stores.is_empty() && vote.credentials.contains_key(&location))
            .collect()
    }

    /// Whether the verifiers of `credential` trust the CA that signed it.
    pub fn vouches_for(&self, credential: &Credential) -> bool {
        self.vouches_for_chain(credential, &credential.chain())
    }

    /// Whether the verifiers of `credential` would trust the CA that signed `chain`.
    pub fn vouches_for_chain(&self, credential: &Credential, chain: &[Certificate]) -> bool {
        let Some(top) = chain.last() else {
            return false;
        };
        // An intermediate that the file leaves out still counts.
        let mut whole = chain.to_vec();
        whole.extend(self.issuers_of(top).cloned());

        let votes = self.votes_on(credential);
        if votes.is_empty() {
            let mut pools = self.cluster.machines[credential.node()].pools();
            return pools.any(|file| leads_to(&file.certificates(), &whole));
        }
        let is_trusted = |vote: &&TrustVote| vote.balance(|pool| leads_to(pool, &whole)).is_ge();
        votes.iter().all(is_trusted)
    }

    /// Whether `credential` is its node's to have: no other node presents the certificate with its key, unless the
    /// installer shares it. A certificate that does not load may be anyone's.
    pub fn belongs_to_its_node(&self, credential: &Credential) -> bool {
        if self.cluster.machines[credential.node()].shares_key(credential.role) {
            return true;
        }
        let Some(leaf) = credential.leaf() else {
            return false;
        };
        self.credentials_with(leaf)
            .take_while(|other| !other.has_wrong_key())
            .all(|other| other.node() == credential.node())
    }

    /// Whether any credential's certificate is for this key.
    pub fn is_certified(&self, key: &PublicKey) -> bool {
        !self.credentials_for(key).is_empty()
    }

    /// The credentials that present this very certificate.
    pub fn credentials_with(&self, leaf: &Certificate) -> impl Iterator<Item = &Arc<Credential>> {
        let for_its_key = self.credentials_for(leaf.public_key()).iter();
        for_its_key.filter(move |pair| pair.leaf() == Some(leaf))
    }

    /// The credentials whose certificates are for this key. Those with a wrong key come last.
    pub fn credentials_for(&self, key: &PublicKey) -> &[Arc<Credential>] {
        let by_key = self.credentials_by_key.get_or_init(|| {
            let mut by_key: HashMap<PublicKey, Vec<_>> = HashMap::new();
            let mut pairs: Vec<_> = self.cluster.credentials().collect();
            pairs.sort_by_key(|pair| pair.has_wrong_key());
            for pair in pairs {
                if let Some(leaf) = pair.leaf() {
                    let key = leaf.public_key().clone();
                    by_key.entry(key).or_default().push(pair.clone());
                }
            }
            by_key
        });
        by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether any certificate that is presented leads to `pool`.
    pub fn is_in_use(&self, pool: &[Certificate]) -> bool {
        let mut presented = self
            .votes()
            .values()
            .flat_map(|vote| vote.credentials.values());
        let mut known = self
            .pools_in_use
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *known
            .entry(pool.to_vec())
            .or_insert_with(|| presented.any(|credential| leads_to(pool, &credential.chain())))
    }

    fn used_material(machine: &Machine) -> impl Iterator<Item = &Arc<Material>> {
        machine.files.iter().map(|file| &file.material)
    }

    fn unused_material(&self, machine: &'a Machine) -> impl Iterator<Item = &'a Arc<Material>> {
        let node = self.cluster.node(machine.index);
        let paths = machine.unused_files.iter();
        paths.filter_map(|path| Some(node.file(path)?.content.material()))
    }

    /// The private key for `public`, from any file of any node. Its secret part may have been left on the node.
    pub fn key_for(&self, public: &PublicKey) -> Option<&PrivateKey> {
        let keys = self.keys.get_or_init(|| {
            let mut keys = HashMap::new();
            for machine in &self.cluster.machines {
                let unused = self.unused_material(machine);
                for material in unused.chain(Self::used_material(machine)) {
                    for key in material.keys() {
                        keys.insert(key.public_key().clone(), key.clone());
                    }
                }
            }
            keys
        });
        keys.get(public)
    }

    /// The private key for `public`, if it was read whole.
    pub fn secret_key_for(&self, public: &PublicKey) -> Option<&PrivateKey> {
        self.key_for(public).filter(|key| key.has_secret())
    }

    /// `ca` with the caller's signer for it, or with its key if that was read whole.
    pub fn signer(&self, ca: &Certificate) -> Option<Authority> {
        let mut supplied = self.cluster.snapshot.signers.iter();
        if let Some(signer) =
            supplied.find(|signer| signer.certificate().public_key() == ca.public_key())
        {
            return Some(signer.with_certificate(ca.clone()));
        }
        let key = self.secret_key_for(ca.public_key())?;
        Some(Authority::new(ca.clone(), key.clone()))
    }

    /// Every CA certificate on any node, used or not.
    pub fn authorities(&self) -> &[Certificate] {
        self.authorities.get_or_init(|| {
            let mut found: Vec<Certificate> = Vec::new();
            let mut seen = HashSet::new();
            for machine in &self.cluster.machines {
                let all = Self::used_material(machine).chain(self.unused_material(machine));
                for cert in all.flat_map(|material| material.certificates()) {
                    if cert.is_ca() && seen.insert(cert) && !is_made_by_kubelet(cert) {
                        found.push(cert.clone());
                    }
                }
            }
            found
        })
    }

    /// Those of the authorities that are no roots.
    pub fn intermediates(&self) -> &[Certificate] {
        self.intermediates.get_or_init(|| {
            let mut found = self.authorities().to_vec();
            found.retain(|ca| !ca.is_self_issued());
            found
        })
    }

    /// The CAs on any node that signed `cert`.
    pub fn issuers_of(&self, cert: &Certificate) -> impl Iterator<Item = &Certificate> {
        let issuers = self
            .issuers
            .get_or_init(|| Issuers::among(self.authorities()));
        issuers.of(cert)
    }

    /// The CA whose key this is. A leaf that merely calls itself a CA is none.
    pub fn ca_with_key(&self, key: &PublicKey) -> Option<&Certificate> {
        let by_key = self.by_key.get_or_init(|| {
            // Of several issues of one CA, the first counts.
            let authorities = self.authorities().iter().rev();
            authorities
                .map(|ca| (ca.public_key().clone(), ca.clone()))
                .collect()
        });
        let ca = by_key.get(key)?;
        let is_presented = self.credentials_with(ca).any(|pair| !pair.is_signer());
        if is_presented && !self.acting_keys().contains(key) {
            return None;
        }
        Some(ca)
    }

    /// The keys of the CAs that a CA file holds, or that signed a leaf other than themselves.
    fn acting_keys(&self) -> &HashSet<PublicKey> {
        self.acting_keys.get_or_init(|| {
            let mut acting: Vec<&Certificate> = Vec::new();
            for pool in self.cluster.pools() {
                acting.extend(pool.material.certificates());
            }
            for leaf in self
                .cluster
                .leaf_credentials()
                .filter_map(|pair| pair.leaf())
            {
                acting.extend(self.issuers_of(leaf).filter(|ca| *ca != leaf));
            }
            acting.iter().map(|ca| ca.public_key().clone()).collect()
        })
    }

    /// The key that most nodes sign service-account tokens with or accept. In a tie there are several.
    pub fn token_majority(&self) -> Vec<PublicKey> {
        let mut votes: HashMap<PublicKey, i64> = HashMap::new();
        for machine in &self.cluster.machines {
            let weight = if self.trusted_node == Some(machine.index) {
                TRUSTED_NODE_WEIGHT
            } else {
                1
            };
            for key in self.voting_keys(machine.token_signing_keys()) {
                *votes.entry(key).or_default() += SIGNING_KEY_VOTES * weight;
            }
            if let Some(api) = &machine.api {
                for key in self.voting_keys(api.server.token_keys.iter()) {
                    *votes.entry(key).or_default() += VERIFYING_KEY_VOTES * weight;
                }
            }
        }
        let most = votes.values().copied().max();
        votes.retain(|_, count| Some(*count) == most);
        let mut leaders: Vec<_> = votes.into_keys().collect();
        leaders.sort_by(|a, b| a.der().cmp(b.der()));
        leaders
    }

    fn voting_keys<'f>(&self, files: impl Iterator<Item = &'f Arc<FileUse>>) -> HashSet<PublicKey> {
        let voters = files.filter(|file| self.has_vote(file));
        voters.flat_map(|file| file.public_keys()).collect()
    }
}

/// Each kubelet makes a CA for its own port, such as `w1-ca@1700000000`. Thousands of them would only slow searches.
fn is_made_by_kubelet(ca: &Certificate) -> bool {
    ca.subject().contains("-ca@")
}
