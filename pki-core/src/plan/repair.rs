//! The smallest change after which every link works.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::bench::Bench;
use super::certify::{Certifier, Jobs, Terms, salvage};
use super::edit::{Action, Edit, Proposal};
use super::guard::{Guard, RealFile, Review};
use super::proof::Proof;
use super::unseen::unseen_members;
use super::{Operation, Plan, authority, clusters, rotate};
use crate::check::Analysis;

use crate::check::census::anchor;
use crate::check::draft::{Amendment, Draft, Remedy};
use crate::cluster::{Cluster, Credential, FileUse, Holds, Location, Realm, Trust, Weight};
use crate::config::kubeconfig::{self, Field};
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::snapshot::Content;
use crate::text::some_of;
use crate::x509::{Certificate, Material, PublicKey};
use crate::{CheckOptions, LinkKind, Rule, Severity, Snapshot, Time};

/// Each round may uncover the next fault: a CA, then a lost file, then that file's names.
const MAX_ROUNDS: usize = 8;
/// Each attempt leaves alone the files on which the one before did not settle.
const MAX_ATTEMPTS: usize = 4;

/// How to [`repair`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RepairOptions {
    /// The present time.
    pub at: Time,
    /// The node that is right where the others are evenly split.
    pub trust: Option<String>,
    /// Build these CAs anew. That needs every node, and stops the cluster until all have restarted.
    pub new_cas: Vec<Realm>,
    /// Answers to [`Plan::requests`], each a leaf followed by any intermediates.
    pub signed: Vec<Vec<Certificate>>,
    /// Go on even if the files suggest that `at` is wrong.
    pub trust_clock: bool,
}

impl RepairOptions {
    /// Repairs as of the time `at`.
    pub fn at(at: Time) -> RepairOptions {
        RepairOptions { at, trust: None, new_cas: Vec::new(), signed: Vec::new(), trust_clock: false }
    }

    fn check(&self) -> CheckOptions {
        CheckOptions { trust_clock: self.trust_clock, ..CheckOptions::at(self.at) }
    }
}

/// Plans the repair of every error that certificates and keys can cure. Nothing is written.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// use pki_core::{RepairOptions, Time, repair};
///
/// let plan = repair(&snapshot, &RepairOptions::at(Time::now()))?;
/// plan.changes().iter().for_each(|change| println!("{}:{}", change.node, change.path));
/// plan.remaining().iter().for_each(|finding| println!("left to you: {}", finding.fix));
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot holds no cluster, a node or needed file could not be read, or the plan would add an error.
pub fn repair(snapshot: &Snapshot, options: &RepairOptions) -> Result<Plan> {
    if let Some(name) = &options.trust {
        super::node_named(snapshot, name)?;
    }
    if !options.new_cas.is_empty() {
        clusters::require_one(snapshot, "a new CA")?;
    }
    clusters::plan_each(snapshot, Operation::Repair, |nodes| repair_cluster(nodes, options))
}

fn repair_cluster(snapshot: &Snapshot, options: &RepairOptions) -> Result<Plan> {
    let trusted = snapshot.node_names().position(|name| Some(name) == options.trust.as_deref());
    let mut contested = BTreeSet::new();
    for _ in 0..MAX_ATTEMPTS {
        let mut bench = Bench::new(snapshot);
        if !options.new_cas.is_empty() {
            rotate::rebuild(&mut bench, &options.new_cas, &options.check())?;
        }
        let unsettled = settle(&mut bench, options, trusted, &contested)?;
        if unsettled.is_empty() {
            return Proof { operation: Operation::Repair, options: options.check(), trusted }.finish(snapshot, bench);
        }
        contested.extend(unsettled);
    }
    let files = contested.iter().map(|(node, path)| format!("{}:{path}", snapshot.nodes[*node].name));
    Err(Error::refused(format!(
        "settings contradict each other about {}; give each of them a file of its own",
        some_of(files)
    )))
}

/// Mends until nothing changes. Returns the files that were still changing when the rounds ran out.
fn settle(
    bench: &mut Bench,
    options: &RepairOptions,
    trusted: Option<usize>,
    contested: &BTreeSet<RealFile>,
) -> Result<BTreeSet<RealFile>> {
    let (mut ailing, mut unsettled) = (None, BTreeSet::new());
    for number in 1..=MAX_ROUNDS {
        let cluster = Cluster::derive(&bench.snapshot);
        let analysis = Analysis::new(&cluster, &options.check(), trusted)?;
        let ailing = ailing.get_or_insert_with(|| {
            analysis.errors().filter(|draft| !draft.remedies.is_empty()).map(|draft| draft.node).collect()
        });
        let mut guard = Guard::new(&analysis);
        guard.contested.clone_from(contested);
        let round = Round { analysis: &analysis, options, proposal: Proposal::default(), jobs: Jobs::default() };
        let review = round.run(&guard, ailing)?;
        // What an earlier round was refused, this one has asked for again, or no longer needs.
        bench.refused.clear();
        let changed = bench.apply(review);
        if changed.is_empty() {
            return Ok(BTreeSet::new());
        }
        if number + 2 > MAX_ROUNDS {
            unsettled.extend(changed);
        }
    }
    Ok(unsettled)
}

struct Round<'a> {
    analysis: &'a Analysis<'a>,
    options: &'a RepairOptions,
    proposal: Proposal,
    jobs: Jobs,
}

impl Round<'_> {
    /// `ailing` are the nodes that had an error to mend when the repair began.
    fn run(mut self, guard: &Guard, ailing: &BTreeSet<usize>) -> Result<Review> {
        let (analysis, blame) = (self.analysis, &self.analysis.blame);
        let mut extended = Vec::new();
        for draft in &analysis.drafts {
            if !self.is_due(draft, ailing.contains(&draft.node)) {
                continue;
            }
            let why = format!("{}: {}", draft.rule, draft.message);
            for remedy in draft.remedies.iter().filter(|remedy| analysis.owner_command(draft.node, remedy).is_none()) {
                match remedy {
                    Remedy::Reissue(credential, amendment) => self.reissue(credential, amendment, draft, &why),
                    Remedy::RestoreKey(credential) => self.restore_pair(credential, &why),
                    Remedy::Restore(file) => self.restore(file, &why),
                    Remedy::Trust { file, pool, keep } => self.trust(file, pool, *keep, &why),
                    Remedy::TokenKey(file, key) => self.token_key(file, key, &why),
                    Remedy::Extend(ca) if extended.contains(ca) => {}
                    Remedy::Extend(ca) => {
                        extended.push(ca.clone());
                        authority::extend(blame, ca, None, &why, &mut self.proposal)?;
                    }
                }
            }
        }
        let mut review = guard.review(self.proposal);
        // Leaves wait until the CAs are right, since they are issued under those.
        if review.approved().is_empty() {
            let (terms, mut leaves) = (Terms { signed: &self.options.signed, ..Terms::default() }, Proposal::default());
            Certifier { blame, now: self.options.at, terms }.run(self.jobs, &mut leaves)?;
            review.append(guard.review(leaves));
        }
        Ok(review)
    }

    /// A warning is mended where it is one only because the other end cannot be seen.
    fn is_due(&self, draft: &Draft, is_node_ailing: bool) -> bool {
        let mut links = draft.links.iter().map(|link| &self.analysis.blame.cluster.links[*link]);
        draft.severity == Severity::Error
            || links.any(|link| match (link.weight, link.kind) {
                // kubeadm's first member names no peer, however many have joined.
                (Weight::Possible, LinkKind::EtcdPeer) => {
                    draft.rule == Rule::Expired || is_node_ailing && draft.rule != Rule::Expiring
                }
                // The node is being repaired, so add the names that it advertises to clients.
                (Weight::Possible, _) => is_node_ailing && draft.rule == Rule::SanMissing && link.client.has_token,
                _ => false,
            })
    }

    fn reissue(&mut self, credential: &Arc<Credential>, amendment: &Amendment, draft: &Draft, why: &str) {
        let (blame, mut chain) = (&self.analysis.blame, credential.cert.certificates());
        let machine = &blame.cluster.machines[credential.cert.node];
        let missing = blame
            .authorities()
            .iter()
            .find(|ca| !ca.is_self_issued() && chain.last().is_some_and(|top| top.is_issued_by(ca)));
        if let Some(ca) = missing.filter(|_| draft.detail == "missing-intermediate") {
            chain.push(ca.clone());
            return self.proposal.add(Edit::serving(&credential.cert, Action::SetCertificates(chain), why));
        }
        let is_claimed =
            |other: &crate::cluster::Machine| other.index != machine.index && other.node_name == machine.node_name;
        if credential.role == Role::Kubelet
            && !matches!(draft.rule, Rule::Expired | Rule::NotYetValid)
            && blame.cluster.machines.iter().any(is_claimed)
        {
            self.proposal.note(format!(
                "{} calls itself {}, as another node does: give it a host name of its own first",
                machine.name, machine.node_name
            ));
        } else {
            self.jobs.add(credential, amendment.clone(), why);
        }
    }

    /// The certificate's own key if it is still somewhere and is this node's to have; or else a new certificate.
    fn restore_pair(&mut self, credential: &Arc<Credential>, why: &str) {
        let blame = &self.analysis.blame;
        let (chain, held) = salvage(credential);
        let is_own = |key: &crate::PrivateKey| held.as_ref().is_some_and(|held| held.public_key() == key.public_key());
        let on_same_path = |key: &crate::PrivateKey| {
            let mut copies = blame.cluster.snapshot.nodes.iter().filter_map(|node| node.file(&credential.key.path));
            blame.is_own(credential)
                && copies
                    .any(|copy| copy.content.material().key().is_ok_and(|own| own.public_key() == key.public_key()))
        };
        let found = chain.first().and_then(|leaf| {
            held.as_ref()
                .filter(|key| key.public_key() == leaf.public_key())
                .or(blame.census.key_for(leaf.public_key()))
        });
        let is_signer = credential.role == Role::Ca;
        let may_hold = |key: &&crate::PrivateKey| {
            key.has_secret()
                && if is_signer {
                    blame.cluster.machines[credential.key.node].api.is_some()
                } else {
                    blame.ca_with_key(key.public_key()).is_none() && (is_own(key) || on_same_path(key))
                }
        };
        match found.filter(may_hold) {
            Some(key) => {
                let is_combined = credential.cert.is_at(&credential.key);
                let parts = [
                    (&credential.cert, Action::SetCertificates(chain)),
                    (&credential.key, Action::SetKey(key.clone())),
                ];
                let broken = parts.into_iter().filter(|(file, _)| {
                    file.problem.is_some() || file.holds == Holds::Key || credential.is_out_of_order()
                });
                self.proposal.add_together(
                    broken.map(|(file, action)| Edit { is_combined, ..Edit::serving(file, action, why) }).collect(),
                );
            }
            None if is_signer => self.proposal.note(format!(
                "no node given holds the key of the CA in {}",
                blame.cluster.locate(credential.cert.node, &credential.cert.path)
            )),
            None => self.jobs.add(credential, Amendment::None, why),
        }
    }

    fn restore(&mut self, file: &Arc<FileUse>, why: &str) {
        let blame = &self.analysis.blame;
        let machine = &blame.cluster.machines[file.node];
        let owner = machine.credentials.iter().find(|own| Arc::ptr_eq(&own.cert, file) || Arc::ptr_eq(&own.key, file));
        match owner {
            Some(own) if Arc::ptr_eq(&own.cert, &own.key) => self.restore_kubeconfig(own, why),
            Some(own) if own.role != Role::Ca || file.holds == Holds::Key => self.restore_pair(own, why),
            _ if matches!(file.holds, Holds::Key | Holds::PublicKeys) => {
                if let [key] = &blame.token_majority()[..] {
                    self.token_key(file, key, why);
                }
            }
            _ => self.restore_pool(file, why),
        }
    }

    fn restore_pool(&mut self, file: &Arc<FileUse>, why: &str) {
        let blame = &self.analysis.blame;
        let salvaged: Vec<_> = match &file.content {
            Some(content) if file.field.is_none() => {
                Material::salvage(content.bytes()).certificates().cloned().collect()
            }
            _ => Vec::new(),
        };
        let is_it = |trust: &Trust| trust.file().is_some_and(|own| own.is_at(file));
        let verified = blame.cluster.links.iter().flat_map(|link| {
            let as_client = link.server_credential().filter(|_| is_it(&link.client.trust));
            as_client.into_iter().chain(
                link.client.credential.as_ref().filter(|_| link.server().is_some_and(|server| is_it(&server.trust))),
            )
        });
        let by_vote = verified.filter(|own| blame.vouches_for(own, &own.cert.certificates())).find_map(|own| {
            let (chain, mut polls) = (own.cert.certificates(), blame.census.domains_of(own));
            let of_leader = polls
                .find_map(|(_, poll)| poll.leader(|pool| anchor(pool, &chain).is_some()))
                .map(|party| party.pool.clone());
            of_leader.or_else(|| Some(vec![anchor(blame.authorities(), &chain)?.clone()]))
        });
        let by_path = || {
            blame
                .cluster
                .files()
                .find(|other| other.path == file.path && other.field == file.field && other.problem.is_none())
                .map(|other| other.certificates())
        };
        match Some(salvaged).filter(|own| !own.is_empty()).or(by_vote).or_else(by_path) {
            Some(pool) => self.proposal.add(Edit::serving(
                file,
                Action::SetFile(Content::new(pool.iter().map(Certificate::to_pem).collect::<String>())),
                why,
            )),
            None => self
                .proposal
                .note(format!("no node given has a copy of {}", blame.cluster.locate(file.node, &file.path))),
        }
    }

    /// A skeleton with the cluster's server and CA, whose empty certificate the next round issues.
    fn restore_kubeconfig(&mut self, lost: &Credential, why: &str) {
        let (cluster, file) = (self.analysis.blame.cluster, &lost.cert);
        let machine = &cluster.machines[file.node];
        let clients = [machine].into_iter().chain(&cluster.machines).flat_map(|other| &other.api_clients);
        let foreign = cluster.foreign_places();
        let sound = clients.filter_map(|(client, dial, _)| {
            Some((
                client,
                dial.as_ref()?,
                client.trust.file().filter(|own| own.problem.is_none() && !foreign.contains(&own.place()))?,
            ))
        });
        let model = sound.min_by_key(|(client, ..)| (!client.origin.is_in(&file.path), client.node != file.node));
        // Only its owner knows which of two contradicting entries was meant.
        let is_intact = file.problem.as_ref().is_some_and(|problem| problem.detail == "ambiguous");
        let Some((client, dial, trust)) = model.filter(|_| !is_intact) else { return };
        let is_to_own =
            cluster.machines[client.node].api.as_ref().is_some_and(|api| api.server.advertised.contains(&dial.url))
                && lost.role != Role::Admin;
        let url = machine
            .api
            .as_ref()
            .and_then(|api| api.server.advertised.first())
            .filter(|_| is_to_own)
            .unwrap_or(&dial.url);
        let referenced =
            client.credential.as_ref().filter(|own| own.cert.field.is_none() && client.origin.is_in(&file.path));
        let [cert, key] = referenced.map_or(["-----"; 2], |own| [&own.cert.path, &own.key.path]);
        let text = kubeconfig::render(
            &url.to_string(),
            lost.role.id(),
            [&trust.certificates().iter().map(Certificate::to_pem).collect::<String>(), cert, key],
        );
        let edit = Edit::serving(file, Action::SetFile(Content::new(text)), why);
        self.proposal.add(Edit { location: Location::file(file.node, &file.path), ..edit });
    }

    fn trust(&mut self, file: &Arc<FileUse>, pool: &[Certificate], keep: bool, why: &str) {
        if file.field != Some(Field::Authority) && self.is_outnumbered(file) {
            return;
        }
        let own = file.certificates();
        let all = own.iter().filter(|_| keep).chain(pool).cloned().collect();
        let mut edits = vec![Edit::serving(file, Action::SetCertificates(all), why)];
        if !keep {
            edits.extend(authority::follow_with_key(&self.analysis.blame, file, pool, why, &mut self.proposal));
        }
        self.proposal.add_together(edits);
    }

    fn token_key(&mut self, file: &Arc<FileUse>, right: &PublicKey, why: &str) {
        if self.is_outnumbered(file) {
            return;
        }
        let action = match self.analysis.blame.census.key_for(right).filter(|key| key.has_secret()) {
            Some(key) if file.holds == Holds::Key || file.material.has_key() && key.can_verify_tokens() => {
                Action::SetKey(key.clone())
            }
            // The signing key may be this very file.
            Some(_)
                if self.analysis.blame.cluster.machines[file.node]
                    .files
                    .iter()
                    .any(|other| other.is_at(file) && other.holds == Holds::Key) =>
            {
                return;
            }
            None if file.holds == Holds::Key => {
                return self.proposal.note("no node given holds the cluster's service-account key".into());
            }
            _ => {
                // A key that no node signs with any more may still verify tokens in use, unless it is this node's stray one.
                let signers = &self.analysis.blame.cluster.machines[file.node].token_signers;
                let stray: Vec<_> = signers
                    .iter()
                    .filter_map(|signer| signer.token_key.as_ref())
                    .flat_map(|own| own.public_keys())
                    .collect();
                let own = file.public_keys();
                let kept = own.iter().filter(|key| own.len() > 1 && !stray.contains(key));
                Action::SetFile(Content::new(kept.chain([right]).map(PublicKey::to_pem).collect::<String>()))
            }
        };
        self.proposal.add(Edit::serving(file, action, why));
    }

    /// What all servers must agree on is not changed by a view of half of them or fewer.
    fn is_outnumbered(&mut self, file: &FileUse) -> bool {
        let cluster = self.analysis.blame.cluster;
        let (unseen, seen) =
            (unseen_members(cluster), cluster.machines.iter().filter(|machine| !machine.etcd.is_empty()).count());
        let is_so = !unseen.is_empty()
            && unseen.len() >= seen
            && file.problem.is_none()
            && self.options.trust.is_none()
            && cluster.machines[file.node].is_control_plane();
        if is_so {
            self.proposal.note(format!(
                "{} is left alone, since {} must agree on it: give those nodes too",
                cluster.locate(file.node, &file.path),
                some_of(unseen)
            ));
        }
        is_so
    }
}
