//! Whether a rotation may take its next step: it must see the whole cluster, and cut nobody off.

use std::collections::HashSet;

use super::dependants::Api;
use super::exchange::Dialler;
use super::health::Observer;
use super::reach::Reach;
use super::rotation::{RotateOptions, RotationReport};
use super::survey::{short_name, survey};
use super::{LiveOptions, tokens};
use crate::Certificate;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::holders::{self, Holder};
use crate::layout::Manager;
use crate::plan::rotate::{Rotation, RotationStep};
use crate::text::{count, join, some_of};
use crate::x509::pem;

const BY_HAND: &str = "kubepki cannot read the cluster, so it has not looked at Secrets, ConfigMaps or pods: update those \
    that hold the old CA, cluster-info and extension-apiserver-authentication among them, and restart all pods";

pub(super) struct Clearance<'a> {
    pub reach: &'a Reach<'a>,
    pub rotation: &'a Rotation,
    pub options: &'a RotateOptions,
    pub live: &'a LiveOptions,
}

/// Fails if something else owns the CAs. Without `api`, only the nodes' files can show that.
pub(super) fn require_unmanaged(cluster: &Cluster, api: Option<&Api>) -> Result<()> {
    match find_manager(cluster, api)? {
        Some(owner) => Err(Error::refused(format!("{} {}: {}", owner.place, owner.message, owner.fix))),
        None => Ok(()),
    }
}

fn find_manager(cluster: &Cluster, api: Option<&Api>) -> Result<Option<Holder>> {
    let holder = |manager: &Manager, evidence: String| Holder {
        place: manager.name.into(),
        message: format!("owns this cluster's CAs ({evidence}), and would put the old ones back"),
        fix: manager.advice.into(),
    };
    for machine in &cluster.machines {
        if let Some(manager) = machine.manager {
            let (folder, file) = manager.marker;
            return Ok(Some(holder(manager, format!("{} has {folder}/{file}", machine.name))));
        }
    }
    if let Some(api) = api
        && let Some((manager, node)) = api.manager()?
    {
        return Ok(Some(holder(manager, format!("Node {node} is annotated with {}", manager.annotation))));
    }
    Ok(None)
}

impl<'a> Clearance<'a> {
    /// Fails unless a new rotation may begin. It changes nothing.
    pub fn require_start(&self) -> Result<()> {
        self.require_all_members()?;
        require_unmanaged(self.reach.cluster, self.connect(!self.options.force)?.as_ref())
    }

    /// Updates what the rotation keeps in the API, and says whether `next` may be taken. `None` is the clearing up.
    pub fn allows(&self, next: Option<RotationStep>, outcome: &mut RotationReport) -> Result<bool> {
        let api = self.connect(next.is_some() && !self.options.force)?;
        if api.is_none() && self.has_api_server() {
            outcome.add_note(BY_HAND.into());
        }
        let Some(step) = next else {
            if let Some(api) = &api {
                self.clear_up(api, outcome)?;
            }
            return Ok(true);
        };
        self.require_all_members()?;
        if step == RotationStep::TrustBoth {
            return Ok(true);
        }
        if let Some(api) = &api {
            self.publish(api)?;
            self.check_pods_and_tokens(api, step, outcome)?;
        }
        if !self.is_due(step) {
            return Ok(false);
        }
        let found = self.find_holders(api.as_ref(), step, outcome);
        if self.options.force {
            match found {
                Ok(holders) => {
                    for holder in holders {
                        outcome.add_note(format!("--force passed over {}, which {}", holder.place, holder.message));
                    }
                }
                Err(error) => outcome.add_note(format!("--force went on without a search for other holders: {error}")),
            }
            return Ok(true);
        }
        outcome.holders = found?;
        if let (Some(api), Some((_, new))) = (&api, &self.rotation.token)
            && step == RotationStep::DropOld
            && !outcome.is_stopped()
        {
            outcome.holders =
                tokens::await_new(self.reach, api, new.public_key(), self.options.restart.patience, self.live)?;
        }
        Ok(!outcome.is_stopped())
    }

    fn find_holders(&self, api: Option<&Api>, step: RotationStep, outcome: &mut RotationReport) -> Result<Vec<Holder>> {
        let cluster = self.reach.cluster;
        let mut verdict = holders::judge(&survey(self.reach, api, self.rotation, step)?, step, cluster);
        // A rotation may have begun where the owner did not show, or before kubepki knew of it.
        if step == RotationStep::DropOld {
            verdict.holders.extend(find_manager(cluster, api)?);
        }
        for note in verdict.notes {
            outcome.add_note(note);
        }
        Ok(verdict.holders)
    }

    fn is_due(&self, step: RotationStep) -> bool {
        self.options.until.is_none_or(|until| step <= until)
    }

    fn has_api_server(&self) -> bool {
        self.reach.cluster.machines.iter().any(|machine| machine.api.is_some())
    }

    /// With `must_see_all`, it fails unless every API server and node was given and the API can be read.
    fn connect(&self, must_see_all: bool) -> Result<Option<Api<'a>>> {
        if !self.has_api_server() {
            if must_see_all {
                self.require_no_kubernetes()?;
            }
            return Ok(None);
        }
        let api = Api::connect(self.reach, self.options.restart.patience)?;
        if must_see_all {
            let Some(api) = &api else {
                return Err(Error::refused(
                    "no kubeconfig on the nodes may read the cluster's Secrets, so the rotation cannot see who else holds \
                     the CA: put an administrator's at /etc/kubernetes/admin.conf on a control plane, or add --force and \
                     update Secrets, ConfigMaps and pods by hand",
                ));
            };
            self.require_all_nodes(api)?;
            self.require_all_api_servers(api)?;
        }
        Ok(api)
    }

    /// Not even `--force` goes on without a member, since that may cost etcd its quorum.
    fn require_all_members(&self) -> Result<()> {
        let reach = || Reach::new(self.reach.sources, self.reach.cluster, self.reach.timeout);
        let missing = Observer { reach: reach(), earlier: reach() }.members_not_given();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "a rotation needs every etcd member, and was not given {}; if it is gone for good, `etcdctl member remove` it",
            some_of(missing)
        )))
    }

    /// No file of an external etcd names the API servers that use it, but their keys show.
    fn require_no_kubernetes(&self) -> Result<()> {
        let [key, end] = ["/registry/", "/registry0"].map(|key| pem::to_base64(key.as_bytes()));
        let query = serde_json::json!({ "key": key, "range_end": end, "limit": 1, "keys_only": true }).to_string();
        for member in self.reach.cluster.machines.iter().flat_map(|machine| &machine.etcd) {
            let Some(dialler) = self.reach.server(&member.clients) else { continue };
            let dialler = Dialler { pair: self.reach.pairs_for(&member.clients).into_iter().next(), ..dialler };
            if dialler.request("POST", "/v3/kv/range", "", query.as_bytes()).json()["kvs"].is_array() {
                return Err(Error::refused(format!(
                    "etcd on {} holds a Kubernetes cluster under /registry, and none of its API servers was given: add \
                     the control planes; --force cuts them off",
                    self.reach.cluster.machines[member.clients.node].name
                )));
            }
        }
        Ok(())
    }

    /// No file names the workers, so only the API can tell that one was left out.
    fn require_all_nodes(&self, api: &Api) -> Result<()> {
        let machines = &self.reach.cluster.machines;
        let is_replaced =
            |ca: &Certificate| self.rotation.pairs.iter().any(|(old, new, _)| old.is_same_authority(ca) || new == ca);
        let mut of_api = machines.iter().filter_map(|machine| machine.api.as_ref()?.server.trust.file());
        if !of_api.any(|file| file.material.certificates().any(is_replaced)) {
            return Ok(());
        }
        let given: HashSet<_> =
            machines.iter().flat_map(|machine| [short_name(&machine.name), short_name(&machine.node_name)]).collect();
        let mut absent = api.names("/api/v1/nodes?")?;
        absent.retain(|node| !given.contains(&short_name(node)));
        if absent.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "a rotation needs every node, and was not given {}; --force cuts them off",
            some_of(absent)
        )))
    }

    /// By number, since a server may advertise an address that none of its files states.
    fn require_all_api_servers(&self, api: &Api) -> Result<()> {
        let given = self.reach.cluster.machines.iter().filter(|machine| machine.api.is_some()).count();
        let running = api.server_addresses()?;
        if running.len() <= given {
            return Ok(());
        }
        Err(Error::refused(format!(
            "the cluster has API servers at {}, and the rotation was given only {}; --force cuts the others off",
            join(running, ", "),
            count(given, "API server")
        )))
    }

    /// The CAs that pods are handed, and the new one among them if it is theirs that is being replaced.
    fn pod_trust(&self) -> Option<(Vec<Certificate>, &Certificate)> {
        let pool = self.reach.cluster.machines.iter().find_map(|machine| machine.pod_trust.as_ref())?.certificates();
        let new = self.rotation.pairs.iter().map(|(_, new, _)| new).find(|new| pool.contains(new))?;
        Some((pool, new))
    }

    fn publish(&self, api: &Api) -> Result<()> {
        match self.pod_trust() {
            Some((pool, _)) => api.publish(&pool),
            None => Ok(()),
        }
    }

    fn check_pods_and_tokens(&self, api: &Api, step: RotationStep, outcome: &mut RotationReport) -> Result<()> {
        let may_stop = self.is_due(step) && !self.options.force;
        if let Some((_, new)) = self.pod_trust()
            && step == RotationStep::Reissue
            && may_stop
        {
            outcome.old_pods = api.pods_without(new)?;
        }
        if let Some((_, new)) = &self.rotation.token
            && step == RotationStep::DropOld
        {
            let secrets = api.token_secrets_without(new.public_key())?;
            if may_stop {
                outcome.old_tokens = secrets;
            } else {
                outcome.add_list("dropping the old service-account key voids these token Secrets", &secrets);
            }
        }
        Ok(())
    }

    fn clear_up(&self, api: &Api, outcome: &mut RotationReport) -> Result<()> {
        self.publish(api)?;
        api.prune(&self.rotation.pairs.iter().map(|(old, ..)| old).collect::<Vec<_>>())?;
        // It is encrypted, so no search finds it.
        outcome.add_list(
            "this Secret holds the old CA keys, and would give them to a joining control plane; delete it",
            &api.names("/api/v1/namespaces/kube-system/secrets?fieldSelector=metadata.name=kubeadm-certs")?,
        );
        if !self.rotation.is_compromised {
            return Ok(());
        }
        outcome.add_list(
            "an intruder may hold these bootstrap tokens; delete them",
            &api.names("/api/v1/namespaces/kube-system/secrets?fieldSelector=type=bootstrap.kubernetes.io/token")?,
        );
        let requests = api.names("/apis/certificates.k8s.io/v1/certificatesigningrequests?")?;
        if !requests.is_empty() {
            outcome.add_note(format!(
                "the new CA may have signed these requests during the overlap; review each: {}",
                some_of(requests)
            ));
        }
        outcome.add_note("whoever held the old keys could read every Secret; replace those too".into());
        Ok(())
    }
}
