//! The steps of a CA rotation, as plans. Which step is next follows from the files alone.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::Plan;
use super::authority::CA_DAYS;
use super::bench::{Bench, Edit, Output, Part};
use super::certify::{Certifier, Jobs, Terms};
use super::repair::require_whole;
use crate::check::Analysis;
use crate::check::blame::Blame;
use crate::check::census::anchor;
use crate::check::draft::{Amendment, Remedy};
use crate::check::judge::judge;
use crate::cluster::{Cluster, FileUse, Holds, Link};
use crate::config::path::{self, key_beside};
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::snapshot::Content;
use crate::x509::{Authority, Certificate, PrivateKey, PublicKey, Template};
use crate::{CheckOptions, LinkKind, Snapshot, Time, Verdict};

/// Holds, for each CA in rotation, the old certificate, the new one and the new key.
pub(crate) const FOLDER: &str = "/var/lib/kubepki/rotation";
const TOKEN_FILE: &str = "/var/lib/kubepki/rotation/service-account.pem";
/// Its presence says that the old keys are in hostile hands.
const COMPROMISED_FILE: &str = "/var/lib/kubepki/rotation/compromised.conf";
const SIGNING_SUFFIX: &str = ".signing";

/// What a CA is trusted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Realm {
    /// etcd's members and clients.
    Etcd,
    /// API servers, their clients and kubelets.
    Kubernetes,
    /// The API server as a proxy to aggregated APIs.
    FrontProxy,
}

impl Realm {
    fn of(kind: LinkKind) -> Realm {
        match kind {
            LinkKind::EtcdPeer | LinkKind::EtcdClient => Realm::Etcd,
            LinkKind::FrontProxy => Realm::FrontProxy,
            _ => Realm::Kubernetes,
        }
    }
}

/// The steps of a rotation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Step {
    /// Everyone trusts the old CA and the new.
    TrustBoth,
    /// Every leaf is issued under the new.
    Reissue,
    /// The old is dropped.
    DropOld,
}

impl fmt::Display for Step {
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
            snapshot.nodes.iter().flat_map(|node| node.present()).filter(|(name, _)| path::parent(name) == FOLDER)
        {
            let material = file.content.material();
            match (&material.certificates().collect::<Vec<_>>()[..], material.key()) {
                ([old, new], Ok(key)) if found.pairs.iter().all(|(known, ..)| known != *old) => {
                    found.pairs.push(((*old).clone(), (*new).clone(), key.clone()))
                }
                ([], Ok(key)) => found.token = material.public_keys().ok().map(|keys| (keys[0].clone(), key.clone())),
                _ => found.is_compromised |= &**name == COMPROMISED_FILE,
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
    pub fn next_step(&self, cluster: &Cluster) -> Option<Step> {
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
            Some(Step::TrustBoth)
        } else if cluster.credentials().any(|own| !own.cert.is_optional && self.is_of_old(&own.cert.certificates()))
            || signers.any(|file| has_old_token(file.public_keys()))
        {
            Some(Step::Reissue)
        } else {
            (pools().any(|file| self.pairs.iter().any(|(old, ..)| has(file, old))) || verifiers().any(has_old_token))
                .then_some(Step::DropOld)
        }
    }

    fn is_of_old(&self, chain: &[Certificate]) -> bool {
        self.pairs.iter().any(|(old, ..)| anchor(std::slice::from_ref(old), chain).is_some())
    }

    /// The plan for one step, or with `None`, for clearing the records away.
    pub fn plan(&self, snapshot: &Snapshot, step: Option<Step>, now: Time) -> Result<Plan> {
        let mut bench = Bench::new(snapshot);
        self.advance(&mut bench, step, now, true)?;
        let plan = Plan::finish(
            snapshot,
            bench,
            &format!("rotate-ca {}", step.map_or("finish".into(), |step| step.to_string())),
            now,
            None,
        )?;
        require_compatible(&Cluster::derive(snapshot), &Cluster::derive(plan.result()), now)?;
        Ok(plan)
    }

    fn advance(&self, bench: &mut Bench, step: Option<Step>, now: Time, is_gradual: bool) -> Result<()> {
        let cluster = Cluster::derive(&bench.snapshot);
        let (blame, mut output) = (Blame::new(&cluster, now, None), Output::default());
        let why = format!("CA rotation, step {}", step.map_or("finish".into(), |step| step.to_string()));
        let Some(step) = step else {
            for (index, node) in bench.snapshot.nodes.iter().enumerate() {
                output.edits.extend(
                    node.present()
                        .filter(|(name, _)| path::parent(name) == FOLDER)
                        .map(|(name, _)| Edit::new(index, name, Part::Removed, &why)),
                );
            }
            bench.apply(output);
            return Ok(());
        };
        self.change_pools(&cluster, step, &why, &mut output);
        self.change_token_keys(&cluster, step, &why, &mut output);
        if is_gradual {
            self.change_signers(&cluster, step, &why, &mut output)?;
        }
        match step {
            Step::TrustBoth if is_gradual => self.keep_records(&cluster, &why, &mut output),
            Step::Reissue => self.reissue(&blame, &why, &mut output)?,
            _ => {}
        }
        bench.apply(output);
        Ok(())
    }

    /// The CA whose key lies beside the file goes first, as kubeadm expects.
    fn change_pools(&self, cluster: &Cluster, step: Step, why: &str, output: &mut Output) {
        for file in cluster.files().filter(|file| file.is_pool() && !file.is_optional) {
            let mut pool = Vec::new();
            for own in file.material.certificates() {
                let turn = match self.pairs.iter().find(|(old, new, _)| old.is_same_authority(own) || new == own) {
                    None => vec![own],
                    Some((old, new, _)) => [vec![old, new], vec![new, old], vec![new]][step as usize].clone(),
                };
                pool.extend(turn.into_iter().filter(|cert| !pool.contains(*cert)).cloned().collect::<Vec<_>>());
            }
            output.edits.extend((pool != file.certificates()).then(|| Edit::at(file, Part::Certificates(pool), why)));
        }
    }

    fn change_token_keys(&self, cluster: &Cluster, step: Step, why: &str, output: &mut Output) {
        let Some((old, new)) = &self.token else { return };
        for file in cluster
            .files()
            .filter(|file| matches!(file.holds, Holds::Key | Holds::PublicKeys) && file.public_keys().contains(old))
        {
            let is_also_signer = file.material.has_key();
            let others: String = file
                .public_keys()
                .iter()
                .filter(|key| *key != old && *key != new.public_key())
                .map(PublicKey::to_pem)
                .collect();
            let text = match (step, is_also_signer, file.holds) {
                (Step::Reissue, _, Holds::Key)
                    if !cluster.machines[file.node]
                        .files
                        .iter()
                        .any(|other| other.is_at(file) && other.holds == Holds::PublicKeys) =>
                {
                    new.expose_pem()
                }
                (_, _, Holds::Key) => continue,
                (Step::TrustBoth, ..) => {
                    file.content.iter().map(|content| content.text().into_owned()).collect::<String>()
                        + &new.public_key().to_pem()
                }
                (Step::Reissue, true, _) => new.expose_pem() + &old.to_pem() + &others,
                (Step::Reissue, false, _) => continue,
                (Step::DropOld, true, _) => new.expose_pem() + &others,
                (Step::DropOld, false, _) => new.public_key().to_pem() + &others,
            };
            output.edits.push(Edit::at(file, Part::Whole(Content::new(text)), why));
        }
    }

    /// The controller manager refuses a bundle, so for the duration its flag names a file with one CA.
    fn change_signers(&self, cluster: &Cluster, step: Step, why: &str, output: &mut Output) -> Result<()> {
        let mut texts = std::collections::BTreeMap::new();
        for file in cluster.credentials().filter(|own| own.role == Role::Signer).map(|own| &own.cert) {
            let Some((old, new, _)) = self
                .pairs
                .iter()
                .find(|(old, new, _)| file.material.certificates().any(|own| own.is_same_authority(old) || own == new))
            else {
                continue;
            };
            let is_pool = cluster.machines[file.node].files.iter().any(|other| other.is_pool() && other.is_at(file));
            let (name, is_aside) = (path::file_name(&file.path), file.path.ends_with(SIGNING_SUFFIX));
            let (renamed, edit) = match step {
                Step::TrustBoth if is_pool => (
                    format!("{name}{SIGNING_SUFFIX}"),
                    Edit::new(
                        file.node,
                        &format!("{}{SIGNING_SUFFIX}", file.path),
                        Part::Certificates(vec![old.clone()]),
                        why,
                    ),
                ),
                Step::DropOld if is_aside => {
                    (name.trim_end_matches(SIGNING_SUFFIX).into(), Edit::at(file, Part::Removed, why))
                }
                Step::Reissue => {
                    output.edits.push(Edit::at(file, Part::Certificates(vec![new.clone()]), why));
                    continue;
                }
                _ => continue,
            };
            let cannot = || {
                Error::refused(format!(
                    "cannot point {} elsewhere for the rotation; give it a file of its own",
                    file.origin
                ))
            };
            let source = cluster.snapshot.nodes[file.node].file(&file.origin.path).ok_or_else(cannot)?;
            let text = texts
                .entry((file.node, file.origin.path.clone()))
                .or_insert_with(|| String::from_utf8_lossy(source.content.bytes()).into_owned());
            let flag = text
                .lines()
                .enumerate()
                .filter(|(_, line)| !line.trim_start().starts_with('#'))
                .find(|(_, line)| line.contains(&file.origin.label))
                .and_then(|(_, line)| {
                    Some(line.as_ptr().addr() - text.as_ptr().addr() + line.find(&file.origin.label)?)
                });
            let at =
                flag.and_then(|flag| Some(flag + text[flag..].find(&format!("/{name}"))? + 1)).ok_or_else(cannot)?;
            text.replace_range(at..at + name.len(), &renamed);
            output.edits.push(edit);
        }
        output.edits.extend(
            texts.into_iter().map(|((node, file), text)| Edit::new(node, &file, Part::Whole(Content::new(text)), why)),
        );
        Ok(())
    }

    fn keep_records(&self, cluster: &Cluster, why: &str, output: &mut Output) {
        let mut record = |node, file: &str, text: String| {
            output.edits.push(Edit::new(node, file, Part::Whole(Content::new(text)), why))
        };
        for (old, new, key) in &self.pairs {
            let file = format!("{FOLDER}/{}.pem", old.public_key().short_id().replace(':', ""));
            for node in key_files(cluster, old).into_iter().map(|(node, _)| node).collect::<BTreeSet<_>>() {
                record(node, &file, old.to_pem() + &new.to_pem() + &key.expose_pem());
                self.is_compromised.then(|| record(node, COMPROMISED_FILE, "The old keys are compromised.\n".into()));
            }
        }
        for ((old, new), machine) in self.token.iter().flat_map(|token| {
            cluster.machines.iter().filter(|machine| machine.api.is_some()).map(move |machine| (token, machine))
        }) {
            record(machine.index, TOKEN_FILE, old.to_pem() + &new.expose_pem());
        }
    }

    fn reissue(&self, blame: &Blame, why: &str, output: &mut Output) -> Result<()> {
        let mut jobs = Jobs::default();
        for credential in blame
            .cluster
            .credentials()
            .filter(|own| own.role != Role::Signer && !own.cert.is_optional && self.is_of_old(&own.cert.certificates()))
        {
            jobs.add(credential, Amendment::None, why);
        }
        for (old, _, key) in &self.pairs {
            output.edits.extend(
                key_files(blame.cluster, old)
                    .into_iter()
                    .map(|(node, file)| Edit::new(node, &file, Part::Key(key.clone()), why)),
            );
        }
        let successors: Vec<_> =
            self.pairs.iter().map(|(old, new, key)| (old.clone(), Authority::new(new.clone(), key.clone()))).collect();
        let terms = Terms {
            new_keys: self.is_compromised,
            distrust: self.is_compromised,
            successors: &successors,
            ..Terms::default()
        };
        Certifier { blame, now: blame.now, terms }.run(jobs, output)
    }
}

/// Where the key of `ca` is kept; if it is lost, its place on each server that holds the certificate as a file.
fn key_files(cluster: &Cluster, ca: &Certificate) -> BTreeSet<(usize, Arc<str>)> {
    let mut found = BTreeSet::new();
    for (index, node) in
        cluster.snapshot.nodes.iter().enumerate().filter(|(index, _)| cluster.machines[*index].is_control_plane())
    {
        let named = cluster.machines[index].files.iter().filter(|file| file.holds == Holds::Key).map(|file| &file.path);
        let holds = |name: &&Arc<str>| {
            node.file(name)
                .is_some_and(|file| file.content.material().keys().any(|key| key.public_key() == ca.public_key()))
        };
        found.extend(named.chain(&cluster.machines[index].others).filter(holds).map(|name| (index, name.clone())));
    }
    let is_home = |file: &&Arc<FileUse>| {
        file.is_pool()
            && file.field.is_none()
            && cluster.machines[file.node].is_control_plane()
            && file.material.certificates().any(|own| own.is_same_authority(ca))
    };
    let first = cluster.files().find(is_home).filter(|_| found.is_empty());
    let signers = cluster
        .credentials()
        .filter(|own| own.role == Role::Signer && own.leaf().is_some_and(|leaf| leaf.is_same_authority(ca)));
    found.extend(
        first
            .map(|file| (file.node, key_beside(&file.path).into()))
            .into_iter()
            .chain(signers.map(|own| (own.key.node, own.key.path.clone()))),
    );
    found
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
pub(super) fn rebuild(bench: &mut Bench, realms: &[Realm], now: Time) -> Result<()> {
    let cluster = Cluster::derive(&bench.snapshot);
    require_whole(&cluster, "a new CA")?;
    let rotation = Rotation::begin(&Analysis::new(&cluster, &CheckOptions::at(now), None)?, realms, &[], false)?;
    [Step::TrustBoth, Step::Reissue, Step::DropOld]
        .into_iter()
        .try_for_each(|step| rotation.advance(bench, Some(step), now, false))?;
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
    require_whole(analysis.blame.cluster, "a rotation")?;
    match analysis.errors().next() {
        Some(first) => Err(Error::refused(format!(
            "the cluster has errors, such as {} on {}: repair it first",
            first.rule, analysis.blame.cluster.machines[first.node].name
        ))),
        None => Ok(()),
    }
}
