//! A CA rotation: what replaces what, and which step is next. That follows from the files alone.

use std::fmt;

use super::authority::CA_DAYS;
use super::bench::Bench;
use super::proof::Proof;
use super::unseen::{require_configured_members, require_servers};
use super::{Operation, Plan};
use crate::check::Analysis;
use crate::check::census::anchor;
use crate::check::draft::Remedy;
use crate::check::judge::judge;
use crate::cluster::{Cluster, FileUse, Holds, Link, Realm};
use crate::config::path::{self};
use crate::error::{Error, Result};
use crate::home::ROTATION;
use crate::x509::{Authority, Certificate, PrivateKey, PublicKey, Template};
use crate::{CheckOptions, Snapshot, Time, Verdict};

pub(super) const TOKEN_FILE: &str = "service-account.pem";
/// Its presence says that the old keys are in hostile hands.
pub(super) const COMPROMISED_FILE: &str = "compromised.conf";

/// The steps of a rotation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RotationStep {
    /// Everyone trusts the old CA and the new.
    TrustBoth,
    /// Every leaf is issued under the new.
    Reissue,
    /// The old is dropped.
    DropOld,
}

impl fmt::Display for RotationStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["trust-both", "reissue", "drop-old"][*self as usize])
    }
}

/// What is being replaced, and by what.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rotation {
    pub pairs: Vec<(Certificate, Certificate, PrivateKey)>,
    pub token: Option<(PublicKey, PrivateKey)>,
    pub is_compromised: bool,
}

impl Rotation {
    /// The rotation that an earlier run began.
    pub fn under_way(snapshot: &Snapshot) -> Option<Rotation> {
        let mut found = Rotation::default();
        for (name, file) in
            snapshot.nodes.iter().flat_map(|node| node.present()).filter(|(name, _)| path::parent(name) == ROTATION)
        {
            let material = file.content.material();
            match (&material.certificates().collect::<Vec<_>>()[..], material.key()) {
                ([old, new], Ok(key)) if found.pairs.iter().all(|(known, ..)| known != *old) => {
                    found.pairs.push(((*old).clone(), (*new).clone(), key.clone()))
                }
                ([], Ok(key)) => found.token = material.public_keys().ok().map(|keys| (keys[0].clone(), key.clone())),
                _ => found.is_compromised |= path::file_name(name) == COMPROMISED_FILE,
            }
        }
        (!found.pairs.is_empty() || found.token.is_some()).then_some(found)
    }

    /// `supplied` gives the user's own successor for a realm.
    pub fn begin(
        analysis: &Analysis,
        realms: &[Realm],
        supplied: &[(Realm, Certificate, PrivateKey)],
        rotates_tokens: bool,
    ) -> Result<Rotation> {
        let (blame, mut rotation) = (&analysis.blame, Rotation::default());
        for (domain, poll) in blame.census.polls().iter().filter(|(domain, _)| realms.contains(&Realm::of(domain.kind)))
        {
            for old in poll
                .parties
                .iter()
                .flat_map(|party| &party.pool)
                .filter(|ca| ca.is_ca() && poll.presenters(std::slice::from_ref(ca)) > 0)
            {
                if rotation.pairs.iter().any(|(known, ..)| known.is_same_authority(old)) {
                    continue;
                }
                if let Some(command) =
                    analysis.owner_command(poll.parties[0].files[0].node, &Remedy::Extend(old.clone()))
                {
                    return Err(Error::refused(format!("the installer owns this cluster's CAs: {command}")));
                }
                let (new, key) = match supplied.iter().find(|(realm, ..)| *realm == Realm::of(domain.kind)) {
                    Some((_, new, key))
                        if new.public_key() == key.public_key()
                            && new.may_sign()
                            && new.is_valid_at(blame.now)
                            && !new.is_same_authority(old) =>
                    {
                        (new.clone(), key.clone())
                    }
                    Some((_, new, _)) => {
                        return Err(Error::usage(format!("{} is not a valid new CA with its own key", new.label())));
                    }
                    None => {
                        let key = PrivateKey::generate(old.public_key().successor())?;
                        let template = Template::renewing(old, blame.now, CA_DAYS).rekeyed();
                        (Authority::self_signed(&template, key.clone())?.certificate().clone(), key)
                    }
                };
                rotation.pairs.push((old.clone(), new, key));
            }
        }
        if let Some((_, unused, _)) =
            supplied.iter().find(|(_, own, _)| rotation.pairs.iter().all(|(_, new, _)| new != own))
        {
            return Err(Error::usage(format!(
                "{} would replace no CA: its purpose is not being rotated, or shares its CA with etcd, whose successor counts",
                unused.label()
            )));
        }
        if let Some(old) = blame.token_majority().first().filter(|_| rotates_tokens) {
            if blame.cluster.credentials().any(|own| own.leaf().is_some_and(|leaf| leaf.public_key() == old)) {
                return Err(Error::refused(
                    "the service-account key is also a certificate's key, so it cannot be replaced on its own",
                ));
            }
            rotation.token = Some((old.clone(), PrivateKey::generate(old.successor())?));
        }
        let signs_tokens = |(ca, ..): &(Certificate, _, _)| blame.token_majority().contains(ca.public_key());
        if rotation.pairs.iter().any(signs_tokens) {
            return Err(Error::refused(
                "this CA's key also signs service-account tokens; give tokens a key of their own first",
            ));
        }
        if rotation.pairs.is_empty() && rotation.token.is_none() {
            Err(Error::usage("the cluster has no such CA"))
        } else {
            Ok(rotation)
        }
    }

    /// `None` once only the rotation's own records are left.
    pub fn next_step(&self, cluster: &Cluster) -> Option<RotationStep> {
        let has = |file: &FileUse, ca: &Certificate| file.material.certificates().any(|own| own.is_same_authority(ca));
        let pools = || cluster.files().filter(|file| file.is_pool() && !file.is_optional);
        let verifiers =
            || cluster.files().filter(|file| file.holds == Holds::PublicKeys).map(|file| file.public_keys());
        let has_old_token = |keys: Vec<PublicKey>| self.token.as_ref().is_some_and(|(old, _)| keys.contains(old));
        let lacks_new_token = |keys: Vec<PublicKey>| {
            self.token.as_ref().is_some_and(|(old, new)| keys.contains(old) && !keys.contains(new.public_key()))
        };
        let mut signers = cluster
            .machines
            .iter()
            .flat_map(|machine| &machine.token_signers)
            .filter_map(|signer| signer.token_key.as_ref());
        if pools().any(|file| self.pairs.iter().any(|(old, new, _)| has(file, old) && !has(file, new)))
            || verifiers().any(lacks_new_token)
        {
            Some(RotationStep::TrustBoth)
        } else if cluster.credentials().any(|own| !own.cert.is_optional && self.is_of_old(&own.cert.certificates()))
            || signers.any(|file| has_old_token(file.public_keys()))
        {
            Some(RotationStep::Reissue)
        } else {
            (pools().any(|file| self.pairs.iter().any(|(old, ..)| has(file, old))) || verifiers().any(has_old_token))
                .then_some(RotationStep::DropOld)
        }
    }

    pub(super) fn is_of_old(&self, chain: &[Certificate]) -> bool {
        self.pairs.iter().any(|(old, ..)| anchor(std::slice::from_ref(old), chain).is_some())
    }

    /// The plan for one step, or with `None`, for clearing the records away.
    pub fn plan(&self, snapshot: &Snapshot, step: Option<RotationStep>, now: Time) -> Result<Plan> {
        let mut bench = Bench::new(snapshot);
        let options = CheckOptions::at(now);
        self.advance(&mut bench, step, &options, true)?;
        let mut plan = Proof { operation: Operation::RotateCa, options, trusted: None }.finish(snapshot, bench)?;
        plan.title += &step.map_or(" finish".into(), |step| format!(" {step}"));
        plan.undoing.is_final = step.is_none_or(|step| step == RotationStep::DropOld);
        require_compatible(&Cluster::derive(snapshot), &Cluster::derive(plan.snapshot_after()), now)?;
        Ok(plan)
    }
}

/// During a rolling restart either end of a link may still run on the old files.
fn require_compatible(before: &Cluster, after: &Cluster, now: Time) -> Result<()> {
    for (old, new) in
        before.links.iter().zip(&after.links).filter(|(old, _)| old.weight != crate::cluster::Weight::Optional)
    {
        let works = |link: &Link| judge(after, link, now, now).verdict() != Verdict::Fails;
        let mixed =
            [Link { client: old.client.clone(), ..new.clone() }, Link { client: new.client.clone(), ..old.clone() }];
        if works(old) && !mixed.iter().all(works) {
            let node = &after.machines[old.client.node].name;
            return Err(Error::refused(format!(
                "{} on {node} would fail ({}) while only some nodes have restarted",
                old.client.name, old.kind
            )));
        }
    }
    Ok(())
}

/// All three steps at once, for a cluster that is down anyway.
pub(super) fn rebuild(bench: &mut Bench, realms: &[Realm], options: &CheckOptions) -> Result<()> {
    let cluster = Cluster::derive(&bench.snapshot);
    require_servers(&cluster, "a new CA")?;
    require_configured_members(&cluster, "a new CA")?;
    let rotation = Rotation::begin(&Analysis::new(&cluster, options, None)?, realms, &[], false)?;
    for step in [RotationStep::TrustBoth, RotationStep::Reissue, RotationStep::DropOld] {
        rotation.advance(bench, Some(step), options, false)?;
    }
    bench.notes.insert(
        "downtime: old and new cannot talk to each other, so the cluster is down until everything listed has restarted, and every \
         kubeconfig and pod outside these nodes needs the new CA; on a working cluster, `kubepki rotate-ca` avoids that"
            .into(),
    );
    Ok(())
}

/// Fails unless the cluster can take a rotation.
#[cfg(feature = "live")]
pub(crate) fn require_fit(analysis: &Analysis) -> Result<()> {
    super::clusters::require_one(analysis.blame.cluster.snapshot, "a rotation")?;
    require_servers(analysis.blame.cluster, "a rotation")?;
    match analysis.errors().next() {
        Some(first) => Err(Error::refused(format!(
            "the cluster has errors, such as {} on {}: repair it first",
            first.rule, analysis.blame.cluster.machines[first.node].name
        ))),
        None => Ok(()),
    }
}
