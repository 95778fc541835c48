//! Issues leaves: which key, which CA, and which copies follow.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::SigningRequest;
use super::edit::{Action, Edit, Group, Proposal};
use crate::check::blame::Blame;
use crate::check::census::anchor;
use crate::check::draft::Amendment;
use crate::cluster::{Credential, FileUse, Location, Place};
use crate::error::Result;
use crate::home::REQUESTS;
use crate::layout::Role;
use crate::time::DAY;
use crate::x509::{Authority, Certificate, Host, Material, PrivateKey, Template};
use crate::{Time, text};

const DEFAULT_DAYS: u32 = 365;
/// How far newer kubeadm and cfssl, and kubepki itself, start a certificate before they sign it.
const USUAL_BACKDATING_SECONDS: [i64; 2] = [300, 3600];

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub credential: Arc<Credential>,
    pub amendments: Vec<Amendment>,
    pub reasons: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct Jobs(pub BTreeMap<Place, Job>);

impl Jobs {
    pub fn add(&mut self, credential: &Arc<Credential>, amendment: Amendment, why: &str) {
        let job = self.0.entry(credential.cert.place()).or_insert_with(|| Job {
            credential: credential.clone(),
            amendments: Vec::new(),
            reasons: Vec::new(),
        });
        job.amendments.push(amendment);
        if !job.reasons.iter().any(|known| known == why) {
            job.reasons.push(why.into());
        }
    }
}

#[derive(Default)]
pub(super) struct Terms<'a> {
    /// Otherwise a certificate lasts as long as its predecessor was to, and a year at least.
    pub days: Option<u32>,
    pub new_keys: bool,
    /// Take every identity from its role.
    pub distrust: bool,
    pub remove_names: &'a [Host],
    /// Certificates that were signed elsewhere, each with its chain.
    pub signed: &'a [Vec<Certificate>],
    /// CAs that are on their way out, each with its successor.
    pub successors: &'a [(Certificate, Authority)],
}

pub(super) struct Certifier<'a> {
    pub blame: &'a Blame<'a>,
    pub now: Time,
    pub terms: Terms<'a>,
}

impl Certifier<'_> {
    pub fn run(&self, jobs: Jobs, proposal: &mut Proposal) -> Result<()> {
        // A certificate that the installer shares is issued once, for all who hold it.
        let mut merged: Vec<Job> = Vec::new();
        let mut shared = HashMap::new();
        for job in jobs.0.into_values() {
            let key = job
                .credential
                .leaf()
                .filter(|_| self.is_shared(&job.credential))
                .map(|leaf| (leaf.der().to_vec(), job.credential.cert.path.clone()));
            match key.map(|key| *shared.entry(key).or_insert(merged.len())).and_then(|index| merged.get_mut(index)) {
                Some(first) => first.amendments.extend(job.amendments),
                None => merged.push(job),
            }
        }
        for done in merged.par_iter().map(|job| self.certify(job)).collect::<Result<Vec<_>>>()? {
            proposal.append(done);
        }
        Ok(())
    }

    fn is_shared(&self, credential: &Credential) -> bool {
        self.blame.cluster.machines[credential.cert.node].shares_key(credential.role)
    }

    fn certify(&self, job: &Job) -> Result<Proposal> {
        let (credential, cluster, mut proposal) = (&job.credential, self.blame.cluster, Proposal::default());
        let (old, held) = salvage(credential);
        let (node, place) = (credential.cert.node, cluster.locate(credential.cert.node, &credential.cert.path));
        let is_unread =
            |file: &FileUse| file.problem.as_ref().is_some_and(|problem| problem.severity != crate::Severity::Error);
        if is_unread(&credential.cert)
            || is_unread(&credential.key)
            || held.as_ref().is_some_and(|key| !key.has_secret())
        {
            proposal.note(format!("{place} is left alone, since its key was not read"));
            return Ok(proposal);
        }
        let days = self.terms.days.unwrap_or_else(|| self.meant_lifetime(credential, old.first()));
        let mut profile = self.blame.profile(credential, &old, &job.amendments, self.terms.distrust, self.now, days);
        profile.template.hosts.retain(|host| !self.terms.remove_names.contains(host));
        proposal.notes.extend(profile.note);

        let flat_path = credential.cert.path.trim_start_matches('/').replace('/', "-");
        let waiting = Location::file(node, &format!("{REQUESTS}/{flat_path}.key"));
        let waiting_key = cluster.snapshot.nodes[node]
            .file(&waiting.path)
            .and_then(|file| file.content.material().key().ok().cloned());
        let kept = held.clone().filter(|key| self.may_keep(credential, key, old.first(), profile.needs_own_key));
        let model = old.first().map(Certificate::public_key).or(held.as_ref().map(PrivateKey::public_key));
        let key = match kept.clone().or(waiting_key.clone()) {
            Some(key) => key,
            None => PrivateKey::generate(model.map(|key| key.successor()).unwrap_or_default())?,
        };
        let mut why = job.reasons.join("; ");
        if profile.is_by_role && !old.is_empty() {
            why += "; it is not taken at its word, and gets the names and usages that its connections need";
        }
        match self.sign(credential, &old, &profile.template, &key)? {
            Ok(chain) => {
                let is_new_key = credential.key.key().map(PrivateKey::public_key) != Some(key.public_key());
                let mut edits = self.pair_edits(credential, chain, is_new_key.then_some(key), &why);
                if waiting_key.is_some() {
                    edits.push(Edit::new(waiting, Action::Remove, "its request has been answered"));
                }
                proposal.add_together(edits);
            }
            Err(Some(ca)) if ca.is_valid_at(self.now) => {
                let node = cluster.machines[node].name.to_string();
                let fingerprint = text::hex(&crate::x509::sha256(ca.public_key().der()), "");
                let request = SigningRequest {
                    file_name: format!("{node}-{flat_path}.csr").replace('/', "-"),
                    node,
                    path: credential.cert.path.to_string(),
                    authority: ca.label(),
                    pem: format!("{}{fingerprint}\n{}", super::sign::ISSUER_LINE, profile.template.request(&key)?),
                };
                let mut edits = Vec::new();
                if kept.is_none() {
                    edits.push(Edit::new(
                        waiting,
                        Action::SetKey(key),
                        format!("a new key for {place}, until its request is signed"),
                    ));
                }
                proposal.groups.push(Group { edits, request: Some(request) });
            }
            Err(_) => {
                proposal.note(format!("{place} cannot be issued: no valid CA is known that all its verifiers trust"))
            }
        }
        Ok(proposal)
    }

    /// The days that `old` was meant to last, and a year at least.
    fn meant_lifetime(&self, credential: &Credential, old: Option<&Certificate>) -> u32 {
        let Some(old) = old.filter(|old| self.blame.ca_with_key(old.public_key()).is_none()) else {
            return DEFAULT_DAYS;
        };
        let span = old.not_after().unix() - old.not_before().unix();
        let layouts = &self.blame.cluster.machines[credential.cert.node].layouts;
        let starts_with_ca = |ca: &Certificate| old.not_before() <= ca.not_before() && old.is_issued_by(ca);
        let is_backdated = layouts.iter().any(|layout| layout.backdates_leaves)
            && !USUAL_BACKDATING_SECONDS.contains(&(span % DAY))
            && self.blame.authorities().iter().any(starts_with_ca);
        // When a backdated certificate was signed is not known, only that it was to last as long as it still has.
        let seconds = if is_backdated { old.not_after().unix() - self.now.unix() } else { span };
        u32::try_from(seconds / DAY).unwrap_or(0).max(DEFAULT_DAYS)
    }

    fn may_keep(
        &self,
        credential: &Credential,
        key: &PrivateKey,
        old: Option<&Certificate>,
        needs_own_key: bool,
    ) -> bool {
        let (cluster, public) = (self.blame.cluster, key.public_key());
        let machine = &cluster.machines[credential.cert.node];
        if self.blame.ca_with_key(public).is_some() {
            return false;
        }
        let mut token_keys = machine.token_signers.iter().filter_map(|signer| signer.token_key.as_ref()?.key());
        if token_keys.any(|own| own.public_key() == public) {
            return true;
        }
        if self.terms.new_keys || public.rsa_bits().is_some_and(|bits| bits < 1024) {
            return false;
        }
        let is_certified = |other: &Credential| other.leaf().is_some_and(|leaf| leaf.public_key() == public);
        let shares_file = |other: &Credential| other.key.is_at(&credential.key) && !other.cert.is_at(&credential.cert);
        if machine.credentials.iter().any(|other| shares_file(other) && is_certified(other)) {
            return true;
        }
        // A key in the wrong file may be another role's.
        let is_own = old.is_some_and(|leaf| leaf.public_key() == public);
        !needs_own_key && (is_own || !cluster.credentials().any(|other| is_certified(other)))
    }

    /// The new chain; or else the CA that would have to sign.
    fn sign(
        &self,
        credential: &Credential,
        old: &[Certificate],
        template: &Template,
        key: &PrivateKey,
    ) -> Result<Result<Vec<Certificate>, Option<Certificate>>> {
        if let Some((_, successor)) = self
            .terms
            .successors
            .iter()
            .find(|(ca, _)| anchor(std::slice::from_ref(ca), old).is_some() || old.is_empty())
        {
            let appended = Some(successor.certificate().clone()).filter(|ca| old.len() > 1 || !ca.is_self_issued());
            return Ok(Ok([successor.issue(template, key.public_key())?].into_iter().chain(appended).collect()));
        }
        let candidates = self.issuers(credential, old);
        let is_answer = |chain: &&Vec<Certificate>| {
            chain.first().is_some_and(|leaf| leaf.public_key() == key.public_key() && leaf.is_valid_at(self.now))
                && anchor(&candidates, chain).is_some()
        };
        if let Some(chain) = self.terms.signed.iter().find(is_answer) {
            return Ok(Ok(chain.clone()));
        }
        let usable = candidates.iter().filter(|ca| ca.is_valid_at(self.now) && ca.may_sign());
        let Some((ca, ca_key)) = usable
            .filter_map(|ca| Some((ca, self.blame.census.key_for(ca.public_key()).filter(|key| key.has_secret())?)))
            .next()
        else {
            return Ok(Err(candidates.into_iter().next()));
        };
        let leaf = Authority::new(ca.clone(), ca_key.clone()).issue(template, key.public_key())?;
        let above = old.iter().skip(1).skip_while(|own| !own.is_same_authority(ca)).skip(1).cloned();
        let is_listed = !ca.is_self_issued() || old.iter().skip(1).any(|own| own.is_same_authority(ca));
        Ok(Ok([leaf].into_iter().chain(is_listed.then(|| ca.clone())).chain(above).collect()))
    }

    /// The CAs that all verifiers of `credential` accept, its present issuer first.
    fn issuers(&self, credential: &Credential, old: &[Certificate]) -> Vec<Certificate> {
        let polls: Vec<_> = self
            .blame
            .census
            .domains_of(credential)
            .map(|(_, poll)| poll)
            .filter(|poll| !poll.parties.is_empty())
            .collect();
        let own_pools = self.blame.cluster.machines[credential.cert.node].files.iter().filter(|file| file.is_pool());
        let mut roots: Vec<Certificate> = match polls.first() {
            Some(first) => first
                .parties
                .iter()
                .flat_map(|party| &party.pool)
                .filter(|ca| polls.iter().all(|poll| poll.accepts(ca)))
                .cloned()
                .collect(),
            // Its verifiers were not given: keep to its issuer, or for a kubelet, to the CA that it trusts.
            None => own_pools
                .flat_map(|file| file.certificates())
                .filter(|ca| old.first().is_some_and(|leaf| leaf.is_issued_by(ca)) || credential.role == Role::Kubelet)
                .collect(),
        };
        let is_issuer = |ca: &Certificate| old.first().is_some_and(|leaf| leaf.is_issued_by(ca));
        let between =
            old.iter().skip(1).chain(self.blame.authorities()).filter(|ca| !ca.is_self_issued() && is_issuer(ca));
        let between: Vec<_> =
            between.filter(|ca| anchor(&roots, &[&[(*ca).clone()], old].concat()).is_some()).cloned().collect();
        roots.extend(between);
        roots.sort_by_key(|ca| (!is_issuer(ca), std::cmp::Reverse(ca.not_after())));
        roots
    }

    /// The pair's edits, and the same on each node that holds a copy of a shared pair.
    fn pair_edits(
        &self,
        credential: &Credential,
        chain: Vec<Certificate>,
        key: Option<PrivateKey>,
        why: &str,
    ) -> Vec<Edit> {
        let is_combined = credential.cert.is_at(&credential.key);
        let mut own =
            vec![Edit { is_combined, ..Edit::serving(&credential.cert, Action::SetCertificates(chain), why) }];
        if let Some(key) = key {
            own.push(Edit { is_combined, ..Edit::serving(&credential.key, Action::SetKey(key), why) });
        }
        let Some(content) = credential.cert.content.as_ref().filter(|_| self.is_shared(credential)) else { return own };
        let (cluster, source) = (self.blame.cluster, credential.cert.node);
        let why = format!("is a copy of the file on {}", cluster.machines[source].name);
        let mut edits = Vec::new();
        for (index, node) in cluster.snapshot.nodes.iter().enumerate() {
            if index == source
                || node.file(&credential.cert.path).is_none_or(|copy| copy.content.bytes() != content.bytes())
            {
                continue;
            }
            for edit in own.iter().filter(|edit| node.file(&edit.location.path).is_some()) {
                let location = Location { node: index, ..edit.location.clone() };
                edits.push(Edit { is_combined, ..Edit::new(location, edit.action.clone(), &why) });
            }
        }
        edits.extend(own);
        edits
    }
}

/// The chain and key that a person would find in the pair's two files, however they are encoded or swapped.
pub(super) fn salvage(credential: &Credential) -> (Vec<Certificate>, Option<PrivateKey>) {
    let read = |file: &FileUse| match &file.content {
        Some(content) if file.field.is_none() && file.problem.is_some() => Arc::new(Material::salvage(content.bytes())),
        _ => file.material.clone(),
    };
    let (of_cert, of_key) = (read(&credential.cert), read(&credential.key));
    let mut chain = of_cert.chain().or_else(|_| of_key.chain()).unwrap_or_default();
    let key = of_key.key().or(of_cert.key()).ok().cloned();
    chain.sort_by_key(|cert| key.as_ref().is_none_or(|key| key.public_key() != cert.public_key()));
    (chain, key)
}
