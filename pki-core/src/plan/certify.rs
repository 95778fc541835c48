//! Issues leaves: which key, which CA, and which copies follow.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::SigningRequest;
use super::bench::{Edit, Output, Part};
use crate::check::blame::Blame;
use crate::check::census::anchor;
use crate::check::draft::Amendment;
use crate::cluster::{Credential, FileUse, Place};
use crate::error::Result;
use crate::home::REQUESTS;
use crate::layout::Role;
use crate::x509::{Authority, Certificate, Host, Material, PrivateKey, Template};
use crate::{Time, text};

const DEFAULT_DAYS: u32 = 365;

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
        job.reasons.extend(Some(why.to_string()).filter(|why| !job.reasons.contains(why)));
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
    pub fn run(&self, jobs: Jobs, output: &mut Output) -> Result<()> {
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
            output.edits.extend(done.edits);
            output.notes.extend(done.notes);
            output.requests.extend(done.requests);
        }
        Ok(())
    }

    fn is_shared(&self, credential: &Credential) -> bool {
        self.blame.cluster.machines[credential.cert.node].shares_key(credential.role)
    }

    fn certify(&self, job: &Job) -> Result<Output> {
        let (credential, cluster, mut output) = (&job.credential, self.blame.cluster, Output::default());
        let (old, held) = salvage(credential);
        let place = cluster.locate(credential.cert.node, &credential.cert.path);
        if [&credential.cert, &credential.key]
            .iter()
            .any(|file| file.problem.as_ref().is_some_and(|problem| problem.severity != crate::Severity::Error))
            || held.as_ref().is_some_and(|key| !key.has_secret())
        {
            output.note(format!("{place} is left alone, since its key was not read"));
            return Ok(output);
        }
        let lifetime =
            old.first().map_or(0, |leaf| (leaf.not_after().unix() - leaf.not_before().unix()) / crate::time::DAY);
        let days = self.terms.days.unwrap_or_else(|| u32::try_from(lifetime).unwrap_or(0).max(DEFAULT_DAYS));
        let mut profile = self.blame.profile(credential, &old, &job.amendments, self.terms.distrust, self.now, days);
        profile.template.hosts.retain(|host| !self.terms.remove_names.contains(host));
        output.notes.extend(profile.note);

        let waiting = format!("{REQUESTS}/{}.key", credential.cert.path.trim_start_matches('/').replace('/', "-"));
        let waiting_key = cluster.snapshot.nodes[credential.cert.node]
            .file(&waiting)
            .and_then(|file| file.content.material().key().ok().cloned());
        let is_weak = |key: &PrivateKey| key.public_key().rsa_bits().is_some_and(|bits| bits < 1024);
        // A key in the wrong file may be a CA's, or another role's.
        let is_anothers = |key: &PrivateKey| {
            old.first().is_none_or(|leaf| leaf.public_key() != key.public_key())
                && (self.blame.authorities().iter().any(|ca| ca.public_key() == key.public_key())
                    || cluster
                        .credentials()
                        .any(|other| other.leaf().is_some_and(|leaf| leaf.public_key() == key.public_key())))
        };
        let signs_tokens = |key: &PrivateKey| {
            cluster.machines[credential.cert.node]
                .token_signers
                .iter()
                .filter_map(|signer| signer.token_key.as_ref()?.key())
                .any(|own| own.public_key() == key.public_key())
        };
        let kept = held.clone().filter(|key| {
            signs_tokens(key) || !(self.terms.new_keys || profile.needs_own_key || is_weak(key) || is_anothers(key))
        });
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
                let new_key =
                    (credential.key.key().map(PrivateKey::public_key) != Some(key.public_key())).then_some(key);
                self.write(credential, chain, new_key, &why, &mut output);
                output.edits.extend(waiting_key.map(|_| {
                    Edit::new(credential.cert.node, &waiting, Part::Removed, "its request has been answered")
                }));
            }
            Err(Some(ca)) if ca.is_valid_at(self.now) => {
                let name = format!(
                    "{}-{}.csr",
                    cluster.machines[credential.cert.node].name,
                    credential.cert.path.trim_start_matches('/')
                )
                .replace('/', "-");
                let pem = format!(
                    "{}{}\n{}",
                    super::sign::ISSUER_LINE,
                    text::hex(&crate::x509::sha256(ca.public_key().der()), ""),
                    profile.template.request(&key)?
                );
                output.edits.extend(kept.is_none().then(|| {
                    Edit::new(
                        credential.cert.node,
                        &waiting,
                        Part::Key(key),
                        format!("a new key for {place}, until its request is signed"),
                    )
                }));
                output.requests.insert(
                    name.clone(),
                    SigningRequest {
                        file_name: name,
                        node: cluster.machines[credential.cert.node].name.to_string(),
                        path: credential.cert.path.to_string(),
                        authority: ca.label(),
                        pem,
                    },
                );
            }
            Err(_) => {
                output.note(format!("{place} cannot be issued: no valid CA is known that all its verifiers trust"))
            }
        }
        Ok(output)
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

    fn write(
        &self,
        credential: &Credential,
        chain: Vec<Certificate>,
        key: Option<PrivateKey>,
        why: &str,
        output: &mut Output,
    ) {
        let is_combined = credential.cert.is_at(&credential.key);
        let edit = |file: &FileUse, part| Edit { is_combined, ..Edit::at(file, part, why) };
        let own: Vec<_> = [edit(&credential.cert, Part::Certificates(chain))]
            .into_iter()
            .chain(key.map(|key| edit(&credential.key, Part::Key(key))))
            .collect();
        if self.is_shared(credential) {
            let (cluster, source) = (self.blame.cluster, credential.cert.node);
            for (index, node) in cluster.snapshot.nodes.iter().enumerate().filter(|(index, _)| *index != source) {
                if node
                    .file(&credential.cert.path)
                    .zip(credential.cert.content.as_ref())
                    .is_some_and(|(copy, own)| copy.content.bytes() == own.bytes())
                {
                    let follows = own.iter().filter(|edit| node.file(&edit.path).is_some());
                    output.edits.extend(follows.map(|edit| Edit {
                        node: index,
                        why: format!("is a copy of the file on {}", cluster.machines[source].name),
                        ..edit.clone()
                    }));
                }
            }
        }
        output.edits.extend(own);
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
