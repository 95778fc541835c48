//! Issues leaves: which key, which CA, and which copies follow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Arc;

use rayon::prelude::*;

use super::data::SigningRequest;
use super::edit::{Action, Edit, EditGroup, Proposal};
use super::profile::{Profile, Reissue};
use super::sign::issuer_line;
use super::supplied::NewCa;
use crate::check::{Amendment, CheckContext};
use crate::cluster::{Credential, FileUse, Machine};
use crate::error::Result;
use crate::home::REQUESTS;
use crate::layout::Role;
use crate::model::{LeafPolicy, Location};
use crate::time::DAY;
use crate::x509::{
    Certificate, Host, KeyAlgorithm, Material, PrivateKey, Template, holds_authority, leads_to,
};

const DEFAULT_DAYS: u32 = 365;
/// Go refuses a shorter key.
const MIN_RSA_BITS: usize = 1024;

/// One leaf to issue, with all that is asked of it.
struct Order {
    credential: Arc<Credential>,
    amendments: Vec<Amendment>,
    reasons: Vec<String>,
}

/// The leaves to issue, by their real locations.
#[derive(Default)]
pub(super) struct Orders(BTreeMap<Location, Order>);

impl Orders {
    pub fn add(&mut self, credential: &Arc<Credential>, amendment: Amendment, why: &str) {
        let order = self
            .0
            .entry(credential.cert.real_location())
            .or_insert_with(|| Order {
                credential: credential.clone(),
                amendments: Vec::new(),
                reasons: Vec::new(),
            });
        order.amendments.push(amendment);
        if !order.reasons.iter().any(|known| known == why) {
            order.reasons.push(why.into());
        }
    }
}

#[derive(Default)]
pub(super) struct IssuancePolicy<'a> {
    /// Otherwise a certificate lasts as the operator's policy says; or as long as its predecessor was to, and a year at least.
    pub days: Option<u32>,
    pub new_keys: bool,
    /// Take every identity from its role.
    pub distrusts_old: bool,
    pub remove_names: &'a [Host],
    /// Certificates that were signed elsewhere, each with its chain.
    pub signed: &'a [Vec<Certificate>],
    /// CAs that are on their way out, each with its successor.
    pub successors: &'a [(Certificate, NewCa)],
}

pub(super) fn certify(
    context: &CheckContext,
    policy: &IssuancePolicy,
    orders: Orders,
    proposal: &mut Proposal,
) -> Result<()> {
    let orders = join_shared(context, orders);
    let certify_one = |order| Certifier::new(context, policy, order).propose();
    for part in orders
        .par_iter()
        .map(certify_one)
        .collect::<Result<Vec<_>>>()?
    {
        proposal.append(part);
    }
    Ok(())
}

/// A certificate that the installer shares is issued once, for all who hold it.
fn join_shared(context: &CheckContext, orders: Orders) -> Vec<Order> {
    let mut joined: Vec<Order> = Vec::new();
    let mut first_order = HashMap::new();
    for order in orders.0.into_values() {
        let credential = &order.credential;
        if let Some(leaf) = credential.leaf()
            && context.cluster.machines[credential.node()].shares_key(credential.role)
        {
            let file = (leaf.clone(), credential.cert.path().clone());
            let index = *first_order.entry(file).or_insert(joined.len());
            if let Some(first) = joined.get_mut(index) {
                first.amendments.extend(order.amendments);
                continue;
            }
        }
        joined.push(order);
    }
    joined
}

/// Carries out one order.
struct Certifier<'a> {
    context: &'a CheckContext<'a>,
    policy: &'a IssuancePolicy<'a>,
    order: &'a Order,
    credential: &'a Credential,
    machine: &'a Machine,
    /// As much of the operator's policy as covers this leaf.
    wanted: LeafPolicy,
    old: Salvaged,
}

enum Signing {
    /// The new chain.
    Done(Vec<Certificate>),
    /// This CA would have to sign, and its key is elsewhere.
    NeedsKeyOf(Certificate),
    NoAuthority,
}

impl<'a> Certifier<'a> {
    fn new(
        context: &'a CheckContext<'a>,
        policy: &'a IssuancePolicy<'a>,
        order: &'a Order,
    ) -> Certifier<'a> {
        let credential = &order.credential;
        Certifier {
            context,
            policy,
            order,
            credential,
            machine: &context.cluster.machines[credential.node()],
            wanted: context.policy_for(credential),
            old: Salvaged::from(credential),
        }
    }

    fn propose(&self) -> Result<Proposal> {
        let mut proposal = Proposal::default();
        let cluster = self.context.cluster;
        let place = cluster.locate(&self.credential.cert.location);
        if !self.was_read_whole() {
            proposal.note(format!("{place} is left alone, since its key was not read"));
            return Ok(proposal);
        }
        let profile = self.profile();
        proposal.notes.extend(profile.note.clone());

        // A new key waits here for as long as its request is away being signed.
        let waiting = Location::file(
            self.machine.index,
            format!("{REQUESTS}/{}.key", self.flat_path()),
        );
        let waiting_file = cluster.node(waiting.node).file(&waiting.path);
        let waiting_key = waiting_file.and_then(|file| file.content.material().key().ok());
        let kept_key = self
            .old
            .key
            .as_ref()
            .filter(|key| self.may_keep(key, &profile));
        let key = match kept_key.or(waiting_key) {
            Some(key) => key.clone(),
            None => self.new_key()?,
        };

        match self.sign(&profile.template, &key)? {
            Signing::Done(chain) => {
                let mut edits = self.pair_edits(chain, key, &self.reason(&profile));
                if waiting_key.is_some() {
                    edits.push(Edit::new(
                        waiting,
                        Action::Remove,
                        "its request has been answered",
                    ));
                }
                proposal.add_together(edits);
            }
            Signing::NeedsKeyOf(ca) => {
                let request = Some(self.request(&ca, &profile.template, &key)?);
                let mut edits = Vec::new();
                if kept_key.is_none() {
                    let why = format!("a new key for {place}, until its request is signed");
                    edits.push(Edit::new(waiting, Action::SetKey(key), why));
                }
                proposal.groups.push(EditGroup { edits, request });
            }
            Signing::NoAuthority => {
                proposal.note(format!(
                    "{place} cannot be issued: no valid CA is known that all its verifiers trust"
                ));
            }
        }
        Ok(proposal)
    }

    fn was_read_whole(&self) -> bool {
        let is_read = |file: &FileUse| {
            file.problem
                .as_ref()
                .is_none_or(|problem| problem.is_error())
        };
        is_read(&self.credential.cert)
            && is_read(&self.credential.key)
            && self.old.key.as_ref().is_none_or(|key| key.has_secret())
    }

    fn old_leaf(&self) -> Option<&Certificate> {
        self.old.chain.first()
    }

    fn profile(&self) -> Profile {
        let reissue = Reissue {
            context: self.context,
            credential: self.credential,
            old: &self.old.chain,
            amendments: &self.order.amendments,
            distrusts_old: self.policy.distrusts_old,
            days: self
                .policy
                .days
                .or(self.wanted.leaf_days)
                .unwrap_or_else(|| self.meant_lifetime()),
        };
        let mut profile = reissue.profile();
        if self.wanted.signs_kubelets {
            let names = self.context.kubelet_names(self.machine);
            // A profile by role has taken the node's name at its word.
            if profile.is_by_role {
                profile.template.hosts.clear();
            }
            for name in &names {
                profile.template.add_host(name);
            }
        }
        profile
            .template
            .hosts
            .retain(|host| !self.policy.remove_names.contains(host));
        profile
    }

    fn reason(&self, profile: &Profile) -> String {
        let mut why = self.order.reasons.join("; ");
        if profile.is_by_role && self.wanted.signs_kubelets {
            why += "; the policy has the cluster's CA sign it";
        } else if profile.is_by_role && self.old_leaf().is_some() {
            why += "; it is not taken at its word, and gets the names and usages that its connections need";
        }
        why
    }

    /// The days that the old leaf was meant to last, and a year at least.
    fn meant_lifetime(&self) -> u32 {
        let index = &self.context.trust_index;
        let old = match self.old_leaf() {
            Some(old) if index.ca_with_key(old.public_key()).is_none() => old,
            _ => return DEFAULT_DAYS,
        };
        let seconds = self.context.lifetime_seconds(self.machine, old);
        u32::try_from(seconds / DAY).unwrap_or(0).max(DEFAULT_DAYS)
    }

    fn may_keep(&self, key: &PrivateKey, profile: &Profile) -> bool {
        let public = key.public_key();
        if self.context.trust_index.ca_with_key(public).is_some() {
            return false;
        }
        // Replacing it would void every service-account token.
        let mut token_keys = self
            .machine
            .token_signing_keys()
            .filter_map(|file| file.key());
        if token_keys.any(|token_key| token_key.public_key() == public) {
            return true;
        }
        let is_too_short = public.rsa_bits().is_some_and(|bits| bits < MIN_RSA_BITS);
        let is_of_other_type = self
            .wanted
            .key_type
            .is_some_and(|wanted| !public.is_of(wanted));
        if self.policy.new_keys || is_too_short || is_of_other_type {
            return false;
        }
        let needs_this_file = |other: &Arc<Credential>| {
            other.key.is_at(&self.credential.key)
                && !other.cert.is_at(&self.credential.cert)
                && other.certifies(public)
        };
        if self.machine.credentials.iter().any(needs_this_file) {
            return true;
        }
        if profile.needs_own_key {
            return false;
        }
        // A key in the wrong file may be another role's.
        self.old_leaf()
            .is_some_and(|leaf| leaf.public_key() == public)
            || !self.context.trust_index.is_certified(public)
    }

    /// It is of the policy's kind, or else of the old one's.
    fn new_key(&self) -> Result<PrivateKey> {
        let old_key = self.old.key.as_ref().map(PrivateKey::public_key);
        let model = self.old_leaf().map(Certificate::public_key).or(old_key);
        let algorithm = self.wanted.key_type.or(model.map(|key| key.successor()));
        PrivateKey::generate(match (algorithm, self.credential.role) {
            (Some(algorithm), _) => algorithm,
            // As a kubelet makes its own. For a whole fleet, RSA keys would take minutes.
            (None, Role::Kubelet) => KeyAlgorithm::EcdsaP256,
            (None, _) => KeyAlgorithm::default(),
        })
    }

    fn sign(&self, template: &Template, key: &PrivateKey) -> Result<Signing> {
        let now = self.context.now;
        let old = &self.old.chain;
        for (ca, successor) in self.policy.successors {
            if old.is_empty() || leads_to(slice::from_ref(ca), old) {
                let mut chain = successor.issue_chain(template, key.public_key())?;
                if old.len() > 1 && chain.len() == 1 {
                    chain.push(successor.cert.clone());
                }
                return Ok(Signing::Done(chain));
            }
        }
        let issuers = self.possible_issuers();
        for chain in self.policy.signed {
            let is_for_key =
                |leaf: &Certificate| leaf.public_key() == key.public_key() && leaf.is_valid_at(now);
            if chain.first().is_some_and(is_for_key) && leads_to(&issuers, chain) {
                return Ok(Signing::Done(chain.clone()));
            }
        }
        for ca in issuers
            .iter()
            .filter(|ca| ca.is_valid_at(now) && ca.may_sign())
        {
            if let Some(signer) = self.context.trust_index.signer(ca) {
                let leaf = signer.issue(template, key.public_key())?;
                return Ok(Signing::Done(self.chain_like_the_old(leaf, ca)));
            }
        }
        Ok(match issuers.into_iter().next() {
            Some(ca) if ca.is_valid_at(now) => Signing::NeedsKeyOf(ca),
            _ => Signing::NoAuthority,
        })
    }

    /// A root follows the leaf only if it did before, and what followed the CA still does.
    fn chain_like_the_old(&self, leaf: Certificate, ca: &Certificate) -> Vec<Certificate> {
        let old_cas = self.old.chain.get(1..).unwrap_or_default();
        let mut chain = vec![leaf];
        if !ca.is_self_issued() || holds_authority(old_cas, ca) {
            chain.push(ca.clone());
        }
        if let Some(position) = old_cas.iter().position(|cert| cert.is_same_authority(ca)) {
            chain.extend_from_slice(&old_cas[position + 1..]);
        }
        chain
    }

    /// The CAs that all its verifiers accept, its present issuer first.
    fn possible_issuers(&self) -> Vec<Certificate> {
        let roots = self.accepted_roots();
        let mut issuers = roots.clone();
        for ca in self
            .old
            .chain
            .iter()
            .skip(1)
            .chain(self.context.trust_index.intermediates())
        {
            if !ca.is_self_issued()
                && self.is_old_issuer(ca)
                && leads_to(&roots, &[slice::from_ref(ca), &self.old.chain].concat())
            {
                issuers.push(ca.clone());
            }
        }
        issuers.sort_by_key(|ca| (!self.is_old_issuer(ca), Reverse(ca.not_after())));
        issuers
    }

    fn accepted_roots(&self) -> Vec<Certificate> {
        let votes = self.context.trust_index.votes_on(self.credential);
        if let Some(first) = votes.first() {
            let is_accepted = |ca: &&Certificate| votes.iter().all(|vote| vote.accepts(ca));
            return first.authorities().filter(is_accepted).cloned().collect();
        }
        if self.wanted.signs_kubelets {
            return self.machine.cluster_cas();
        }
        // Its verifiers were not given. It keeps its issuer, and a kubelet may also take the CA that it trusts.
        let on_node = self.machine.pools().flat_map(|pool| pool.certificates());
        on_node
            .filter(|ca| self.is_old_issuer(ca) || self.credential.role == Role::Kubelet)
            .collect()
    }

    fn is_old_issuer(&self, ca: &Certificate) -> bool {
        self.old_leaf().is_some_and(|leaf| leaf.is_issued_by(ca))
    }

    /// The certificate's path as a file name.
    fn flat_path(&self) -> String {
        self.credential
            .cert
            .path()
            .trim_start_matches('/')
            .replace('/', "-")
    }

    fn request(
        &self,
        ca: &Certificate,
        template: &Template,
        key: &PrivateKey,
    ) -> Result<SigningRequest> {
        let node = self.machine.name.to_string();
        Ok(SigningRequest {
            file_name: format!("{node}-{}.csr", self.flat_path()).replace('/', "-"),
            node,
            path: self.credential.cert.path().to_string(),
            authority: ca.label(),
            pem: issuer_line(ca) + &template.request(key)?,
        })
    }

    /// The pair's edits, after the same on each node that holds a copy of a shared pair.
    fn pair_edits(&self, chain: Vec<Certificate>, key: PrivateKey, why: &str) -> Vec<Edit> {
        let credential = self.credential;
        let mut edits = vec![Edit::set_chain(credential, chain, why)];
        if credential.key.key().map(PrivateKey::public_key) != Some(key.public_key()) {
            edits.push(Edit::set_key(credential, key, why));
        }
        [self.edits_of_copies(&edits), edits].concat()
    }

    fn edits_of_copies(&self, edits: &[Edit]) -> Vec<Edit> {
        let cert = &self.credential.cert;
        let original = match &cert.content {
            Some(content) if self.machine.shares_key(self.credential.role) => content.bytes(),
            _ => return Vec::new(),
        };
        let why = format!("is a copy of the file on {}", self.machine.name);
        let mut copied = Vec::new();
        for (index, node) in self.context.cluster.snapshot.nodes.iter().enumerate() {
            let has_copy = node
                .file(cert.path())
                .is_some_and(|file| file.content.bytes() == original);
            if index == self.machine.index || !has_copy {
                continue;
            }
            for edit in edits
                .iter()
                .filter(|edit| node.file(&edit.location.path).is_some())
            {
                copied.push(edit.copied_to(edit.location.on_node(index), &why));
            }
        }
        copied
    }
}

/// What a person would find in a pair's two files, however they are encoded or swapped.
pub(super) struct Salvaged {
    /// The key's certificate is first.
    pub chain: Vec<Certificate>,
    pub key: Option<PrivateKey>,
}

impl Salvaged {
    pub fn from(credential: &Credential) -> Salvaged {
        let read = |file: &FileUse| match &file.content {
            Some(content) if !file.is_embedded() && file.problem.is_some() => {
                Arc::new(Material::salvage(content.bytes()))
            }
            _ => file.material.clone(),
        };
        let of_cert = read(&credential.cert);
        let of_key = read(&credential.key);
        let mut chain = of_cert
            .chain()
            .or_else(|_| of_key.chain())
            .unwrap_or_default();
        let key = of_key.key().or(of_cert.key()).ok().cloned();
        if let Some(key) = &key {
            chain.sort_by_key(|cert| cert.public_key() != key.public_key());
        }
        Salvaged { chain, key }
    }
}
