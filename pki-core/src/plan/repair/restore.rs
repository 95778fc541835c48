//! Brings back a file that is lost or damaged, from what the cluster still has.

use std::sync::Arc;

use super::lookup::Lookup;
use crate::check::{Amendment, CheckContext};
use crate::cluster::{Client, Credential, Dial, FileUse, ProblemKind};
use crate::config::kubeconfig;
use crate::config::url::Url;
use crate::layout::Role;
use crate::plan::certify::{Orders, Salvaged};
use crate::plan::edit::{Action, Edit, Proposal, to_pem};
use crate::x509::{Certificate, FlawKind, Material, PrivateKey, anchor};

/// It is embedded as PEM, and holds nothing. The next round takes it for a damaged certificate or key.
const PEM_TO_BE_ISSUED: &str = "-----";

pub(super) struct Restorer<'a, 'c> {
    pub context: &'a CheckContext<'a>,
    pub lookup: &'a Lookup<'c>,
    pub why: &'a str,
    pub proposal: &'a mut Proposal,
    pub orders: &'a mut Orders,
}

/// A sound kubeconfig, after which a lost one is made.
struct ModelKubeconfig<'a> {
    client: &'a Client,
    dial: &'a Dial,
    pool: &'a FileUse,
}

impl<'a> Restorer<'a, '_> {
    /// Brings back the certificate's own key if that is still somewhere, or else orders a new certificate.
    pub fn restore_pair(&mut self, credential: &Arc<Credential>) {
        let salvaged = Salvaged::from(credential);
        if let Some(key) = self.key_to_restore(credential, &salvaged) {
            let mut edits = Vec::new();
            if credential.cert.problem.is_some() || credential.is_out_of_order() {
                edits.push(Edit::set_chain(credential, salvaged.chain, self.why));
            }
            edits.push(Edit::set_key(credential, key, self.why));
            self.proposal.add_together(edits);
        } else if credential.is_signer() {
            let place = self.context.cluster.locate(&credential.cert.location);
            self.proposal
                .note(format!("no node given holds the key of the CA in {place}"));
        } else {
            self.orders.add(credential, Amendment::None, self.why);
        }
    }

    /// The key of the pair's certificate, if it is at hand and is this node's to have.
    fn key_to_restore(&self, credential: &Credential, salvaged: &Salvaged) -> Option<PrivateKey> {
        let index = &self.context.trust_index;
        let public = salvaged.chain.first()?.public_key();
        let held = salvaged
            .key
            .as_ref()
            .filter(|key| key.public_key() == public);
        let key = held
            .or(index.key_for(public))
            .filter(|key| key.has_secret())?;
        let may_hold = if credential.is_signer() {
            self.context.cluster.machines[credential.node()]
                .api
                .is_some()
        } else {
            index.ca_with_key(public).is_none()
                && (held.is_some() || self.lies_at_same_path(credential, key))
        };
        may_hold.then(|| key.clone())
    }

    /// Whether some node keeps `key` where this pair's key belongs, and the pair is not that node's own.
    fn lies_at_same_path(&self, credential: &Credential, key: &PrivateKey) -> bool {
        self.context.trust_index.belongs_to_its_node(credential)
            && self
                .lookup
                .has_key_at(credential.key.path(), key.public_key())
    }

    pub fn restore_pool(&mut self, file: &Arc<FileUse>) {
        let found = salvaged_pool(file)
            .or_else(|| self.pool_by_vote(file))
            .or_else(|| Some(self.lookup.sound_counterpart(file)?.certificates()));
        match found {
            Some(pool) => self.proposal.add(Edit::serving(
                file,
                Action::set_file(to_pem(&pool)),
                self.why,
            )),
            None => {
                let place = self.context.cluster.locate(&file.location);
                self.proposal
                    .note(format!("no node given has a copy of {place}"));
            }
        }
    }

    /// What others trust for the certificates that `file` is to verify.
    fn pool_by_vote(&self, file: &FileUse) -> Option<Vec<Certificate>> {
        let index = &self.context.trust_index;
        for credential in self.lookup.verified_with(file) {
            if !index.vouches_for(credential) {
                continue;
            }
            let chain = credential.chain();
            for vote in index.votes_on(credential) {
                if let Some(store) = vote.strongest_accepting(&chain) {
                    return Some(store.pool.clone());
                }
            }
            if let Some(ca) = anchor(index.authorities(), &chain) {
                return Some(vec![ca.clone()]);
            }
        }
        None
    }

    /// Writes a kubeconfig with the cluster's server and CA. The next round issues its certificate.
    pub fn restore_kubeconfig(&mut self, lost: &Credential) {
        let file = &lost.cert;
        // Only its owner knows which of two contradicting entries was meant.
        if file
            .problem
            .as_ref()
            .is_some_and(|problem| problem.kind == ProblemKind::Malformed(FlawKind::Ambiguous))
        {
            return;
        }
        let Some(model) = self.model_for(file) else {
            return;
        };
        let (cert, key) = match &model.client.credential {
            // The same file on another node names files of the node's own, as a kubelet's does.
            Some(pair) if !pair.cert.is_embedded() && model.client.origin.is_in(file.path()) => {
                (&**pair.cert.path(), &**pair.key.path())
            }
            _ => (PEM_TO_BE_ISSUED, PEM_TO_BE_ISSUED),
        };
        let server = self.server_for(lost, &model).to_string();
        let text = kubeconfig::render(
            &server,
            lost.role.id(),
            [&to_pem(&model.pool.certificates()), cert, key],
        );
        self.proposal.add(Edit {
            location: file.location.whole_file(),
            ..Edit::serving(file, Action::set_file(text), self.why)
        });
    }

    /// Best is the same file on another node, and next best is another file on the same node.
    fn model_for(&self, file: &FileUse) -> Option<ModelKubeconfig<'a>> {
        let machines = &self.context.cluster.machines;
        let on_node = machines[file.node()].api_clients.iter();
        let anywhere = machines.iter().flat_map(|machine| &machine.api_clients);
        let user = match self.lookup.sound_kubeconfig_at(file.path()) {
            Some(user) => user,
            None => on_node
                .chain(anywhere)
                .find(|user| self.lookup.has_sound_kubeconfig(user))?,
        };
        Some(ModelKubeconfig {
            client: &user.client,
            dial: user.dial.as_ref()?,
            pool: user.client.trust.file()?,
        })
    }

    /// If the model dials its own node's API server, so does the new one. An administrator's does not.
    fn server_for(&self, lost: &Credential, model: &ModelKubeconfig<'a>) -> &'a Url {
        let advertised_by = |node: usize| match &self.context.cluster.machines[node].api {
            Some(api) => &api.server.advertised[..],
            None => &[],
        };
        let url = &model.dial.url;
        if lost.role != Role::Admin && advertised_by(model.client.node).contains(url) {
            return advertised_by(lost.node()).first().unwrap_or(url);
        }
        url
    }
}

/// The certificates that a person could still read from the damaged file.
fn salvaged_pool(file: &FileUse) -> Option<Vec<Certificate>> {
    if file.is_embedded() {
        return None;
    }
    let material = Material::salvage(file.content.as_ref()?.bytes());
    let pool: Vec<_> = material.certificates().cloned().collect();
    if pool.is_empty() { None } else { Some(pool) }
}
