//! One round of a repair: the edits that the present findings call for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::lookup::Lookup;
use super::options::RepairOptions;
use super::restore::Restorer;
use crate::check::rules::authority::UnknownAuthority;
use crate::check::{Amendment, Analysis, CheckContext, Diagnostic, Remedy, Rule};
use crate::cluster::{Credential, FileKind, FileUse, Importance, Machine};
use crate::error::Result;
use crate::layout::Role;
use crate::model::{Field, LinkKind};
use crate::plan::authority;
use crate::plan::certify::{IssuancePolicy, Orders, certify};
use crate::plan::edit::{Action, Edit, Proposal};
use crate::plan::guard::{Guard, Review};
use crate::plan::unseen::unseen_members;
use crate::text::some_of;
use crate::x509::{Certificate, PublicKey};

/// `ailing_nodes` had an error to mend when the repair began.
pub(super) fn run(
    analysis: &Analysis,
    guard: &Guard,
    options: &RepairOptions,
    ailing_nodes: &BTreeSet<usize>,
) -> Result<Review> {
    let context = &analysis.context;
    let mut round = Round {
        context,
        lookup: Lookup::new(context.cluster),
        has_trusted_node: options.trust.is_some(),
        proposal: Proposal::default(),
        orders: Orders::default(),
        extended: Vec::new(),
    };
    for diagnostic in &analysis.diagnostics {
        if is_due(
            analysis,
            diagnostic,
            ailing_nodes.contains(&diagnostic.node()),
        ) {
            round.mend(diagnostic)?;
        }
    }
    let mut review = guard.review(round.proposal);
    // Leaves wait until the CAs are right, since they are issued under those.
    if review.approved().is_empty() {
        let policy = IssuancePolicy {
            signed: &options.signed,
            ..IssuancePolicy::default()
        };
        let mut leaves = Proposal::default();
        certify(context, &policy, round.orders, &mut leaves)?;
        review.append(guard.review(leaves));
    }
    Ok(review)
}

/// Errors are mended, and so are warnings that are warnings only because the other end cannot be seen.
fn is_due(analysis: &Analysis, diagnostic: &Diagnostic, is_node_ailing: bool) -> bool {
    if diagnostic.is_error() || diagnostic.is_repairable() {
        return true;
    }
    let rule = diagnostic.rule();
    analysis
        .links_of(diagnostic)
        .any(|(link, _)| match (link.importance, link.kind) {
            // kubeadm's first member names no peer, however many have joined.
            (Importance::Possible, LinkKind::EtcdPeer) => {
                rule == Rule::Expired || is_node_ailing && rule != Rule::Expiring
            }
            // The node is being repaired, so add the names that it advertises to clients.
            (Importance::Possible, _) => {
                is_node_ailing && rule == Rule::SanMissing && link.client.has_token
            }
            _ => false,
        })
}

struct Round<'a> {
    context: &'a CheckContext<'a>,
    lookup: Lookup<'a>,
    has_trusted_node: bool,
    proposal: Proposal,
    orders: Orders,
    extended: Vec<Certificate>,
}

impl<'a> Round<'a> {
    fn mend(&mut self, diagnostic: &Diagnostic) -> Result<()> {
        let machine = &self.context.cluster.machines[diagnostic.node()];
        let why = &format!("{}: {}", diagnostic.rule(), diagnostic.message);
        for remedy in &diagnostic.remedies {
            if remedy
                .installers_command(diagnostic.rule(), machine)
                .is_some()
            {
                continue;
            }
            match remedy {
                Remedy::Reissue(credential, amendment) => {
                    self.reissue(credential, amendment, diagnostic, why)
                }
                Remedy::RestorePair(credential) => self.restorer(why).restore_pair(credential),
                Remedy::UseRotatedPair(credential, rotated) => self
                    .proposal
                    .add(Edit::use_rotated_pair(credential, rotated, why)),
                Remedy::Restore(file) => self.restore(file, why),
                Remedy::AddCa(file, ca) => self.add_ca(file, ca, why),
                Remedy::ReplaceCas(file, pool) => self.replace_cas(file, pool, why),
                Remedy::TokenKey(file, key) => self.set_token_key(file, key, why),
                // Only objects have these, and they have a round of their own.
                Remedy::EmbedCas(..) => {}
                Remedy::Extend(ca) if self.extended.contains(ca) => {}
                Remedy::Extend(ca) => {
                    self.extended.push(ca.clone());
                    authority::extend(self.context, ca, None, why, &mut self.proposal)?;
                }
            }
        }
        Ok(())
    }

    fn restorer<'r>(&'r mut self, why: &'r str) -> Restorer<'r, 'a> {
        Restorer {
            context: self.context,
            lookup: &self.lookup,
            why,
            proposal: &mut self.proposal,
            orders: &mut self.orders,
        }
    }

    fn machine_of(&self, file: &FileUse) -> &'a Machine {
        &self.context.cluster.machines[file.node()]
    }

    fn reissue(
        &mut self,
        credential: &Arc<Credential>,
        amendment: &Amendment,
        diagnostic: &Diagnostic,
        why: &str,
    ) {
        if diagnostic.is(UnknownAuthority::MissingIntermediate)
            && let Some(chain) = self.with_intermediate(credential.chain())
        {
            self.proposal.add(Edit::serving(
                &credential.cert,
                Action::SetCertificates(chain),
                why,
            ));
            return;
        }
        let machine = self.machine_of(&credential.cert);
        let is_renewal = matches!(diagnostic.rule(), Rule::Expired | Rule::NotYetValid);
        if credential.role == Role::Kubelet && !is_renewal && self.lookup.has_namesake(machine) {
            self.proposal.note(format!(
                "{} calls itself {}, as another node does: give it a host name of its own first",
                machine.name, machine.node_name
            ));
            return;
        }
        self.orders.add(credential, amendment.clone(), why);
    }

    fn with_intermediate(&self, mut chain: Vec<Certificate>) -> Option<Vec<Certificate>> {
        let intermediate = self
            .context
            .trust_index
            .issuers_of(chain.last()?)
            .find(|ca| !ca.is_self_issued())?
            .clone();
        chain.push(intermediate);
        Some(chain)
    }

    fn restore(&mut self, file: &Arc<FileUse>, why: &str) {
        match (self.machine_of(file).credential_of(file), file.kind) {
            (Some(pair), FileKind::Kubeconfig(_)) => self.restorer(why).restore_kubeconfig(pair),
            (Some(pair), kind) if !pair.is_signer() || kind == FileKind::Key => {
                self.restorer(why).restore_pair(pair)
            }
            (_, FileKind::Key | FileKind::PublicKeys) => {
                if let [key] = &self.context.trust_index.token_majority()[..] {
                    self.set_token_key(file, key, why);
                }
            }
            _ => self.restorer(why).restore_pool(file),
        }
    }

    fn add_ca(&mut self, file: &Arc<FileUse>, ca: &Certificate, why: &str) {
        if self.may_change_alone(file) {
            let mut pool = file.certificates();
            pool.push(ca.clone());
            self.proposal
                .add(Edit::serving(file, Action::SetCertificates(pool), why));
        }
    }

    fn replace_cas(&mut self, file: &Arc<FileUse>, pool: &[Certificate], why: &str) {
        if self.may_change_alone(file) {
            let mut edits = vec![Edit::serving(
                file,
                Action::SetCertificates(pool.to_vec()),
                why,
            )];
            edits.extend(authority::follow_with_key(
                self.context,
                file,
                pool,
                why,
                &mut self.proposal,
            ));
            self.proposal.add_together(edits);
        }
    }

    fn set_token_key(&mut self, file: &Arc<FileUse>, right: &PublicKey, why: &str) {
        if !self.may_change_alone(file) {
            return;
        }
        let machine = self.machine_of(file);
        let signs = file.kind == FileKind::Key;
        let action = match self.context.trust_index.secret_key_for(right) {
            Some(key) if signs || file.material.has_key() && key.can_verify_tokens() => {
                Action::SetKey(key.clone())
            }
            // The signer reads this very file, and its remedy mends both.
            Some(_) if machine.also_uses_as(file, FileKind::Key) => return,
            None if signs => {
                self.proposal
                    .note("no node given holds the cluster's service-account key".into());
                return;
            }
            _ => Action::set_file(verifying_keys(machine, file, right)),
        };
        self.proposal.add(Edit::serving(file, action, why));
    }

    /// What all servers must agree on is not changed by a view of half of them or fewer. If so, it adds a note.
    fn may_change_alone(&mut self, file: &FileUse) -> bool {
        let is_in_kubeconfig = file.location.field == Some(Field::Authority);
        if self.has_trusted_node
            || is_in_kubeconfig
            || file.problem.is_some()
            || !self.machine_of(file).is_control_plane()
        {
            return true;
        }
        let cluster = self.context.cluster;
        let unseen = unseen_members(cluster);
        let seen = cluster
            .machines
            .iter()
            .filter(|machine| !machine.etcd.is_empty())
            .count();
        if unseen.is_empty() || unseen.len() < seen {
            return true;
        }
        self.proposal.note(format!(
            "{} is left alone, since {} must agree on it: give those nodes too",
            cluster.locate(&file.location),
            some_of(unseen)
        ));
        false
    }
}

/// The PEM for a file of public keys that lacks `right`. In a list, the others may still verify tokens in use, so they
/// stay, unless they are this node's stray signing key.
fn verifying_keys(machine: &Machine, file: &FileUse, right: &PublicKey) -> String {
    let stray: Vec<_> = machine
        .token_signing_keys()
        .flat_map(|signer| signer.public_keys())
        .collect();
    let mut keys = file.public_keys();
    if keys.len() == 1 {
        keys.clear();
    }
    keys.retain(|key| !stray.contains(key));
    keys.push(right.clone());
    keys.iter().map(PublicKey::to_pem).collect()
}
