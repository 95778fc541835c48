//! What comes before each step of a rotation: it must see the whole cluster, and cut nobody off.

use super::config_maps::PodTrust;
use super::report::RotationReport;
use super::workloads::PodReplacer;
use super::{cleanup, coverage, owner, search, tokens};
use crate::error::{Error, Result};
use crate::holders::{Holder, impact};
use crate::live::admin_api::AdminApi;
use crate::live::dial::connector::Connector;
use crate::live::objects::waiter::Waiter;
use crate::live::options::LiveOptions;
use crate::plan::rotate::RotateOptions;
use crate::plan::rotate::{Rotation, RotationStep};

const BY_HAND: &str = "kubepki cannot read the cluster, so it has not looked at Secrets, ConfigMaps or pods: update those \
    that hold the old CA, cluster-info and extension-apiserver-authentication among them, and restart all pods";

pub(super) struct Preconditions<'a> {
    pub connector: &'a Connector<'a>,
    pub rotation: &'a Rotation,
    pub options: &'a RotateOptions,
    pub live: &'a LiveOptions,
}

impl<'a> Preconditions<'a> {
    /// Fails unless a new rotation may begin. It changes nothing.
    pub fn require_for_start(&self) -> Result<()> {
        coverage::require_all_members(self.connector)?;
        let api = self.connect()?;
        self.require_whole_cluster(api.as_ref())?;
        owner::require_none(self.connector.cluster, api.as_ref())
    }

    /// Updates `cluster-info`, and says whether `step` may be taken. What stops it enters `report`.
    pub fn prepare_step(&self, step: RotationStep, report: &mut RotationReport) -> Result<bool> {
        let api = self.connect()?;
        let api = api.as_ref();
        self.require_whole_cluster(api)?;
        if api.is_none() {
            self.note_unread_cluster(report);
        }
        coverage::require_all_members(self.connector)?;
        // Adding a CA cuts nobody off.
        if step == RotationStep::TrustBoth {
            return Ok(true);
        }
        if let Some(api) = api {
            self.check_pod_trust(api, step, report)?;
            self.check_token_secrets(api, step, report)?;
        }
        if self.options.pauses_before(step) {
            return Ok(false);
        }
        let holders = self.find_holders(api, step, report);
        if self.options.force {
            note_passed_over(holders, report);
            let old_pods = std::mem::take(&mut report.old_pods);
            report.add_list(
                "--force passed over these pods, which know only the old CA",
                &old_pods,
            );
            return Ok(true);
        }
        report.holders = holders?;
        if step == RotationStep::DropOld
            && !report.is_stopped()
            && let Some(api) = api
            && let Some(token_key) = &self.rotation.token
        {
            if self.options.restart_workloads {
                let pods = tokens::pods_with_old(self.connector, api, token_key.new.public_key())?;
                self.replace_pods(api, &pods, report);
            }
            let patience = self.options.restart.patience;
            report.holders = tokens::await_new(
                self.connector,
                api,
                token_key.new.public_key(),
                patience,
                self.live,
            )?;
        }
        Ok(!report.is_stopped())
    }

    /// Cleans up in the API after the last step. No node that is missing can stop that.
    pub fn prepare_end(&self, report: &mut RotationReport) -> Result<()> {
        match self.connect()? {
            Some(api) => cleanup::run(&api, self.connector.cluster, self.rotation, report)?,
            None => self.note_unread_cluster(report),
        }
        Ok(())
    }

    fn has_api_server(&self) -> bool {
        self.connector
            .cluster
            .machines
            .iter()
            .any(|machine| machine.api.is_some())
    }

    /// `None` if no API server was given, or no kubeconfig may read it.
    fn connect(&self) -> Result<Option<AdminApi<'a>>> {
        if !self.has_api_server() {
            return Ok(None);
        }
        AdminApi::connect(self.connector, self.options.restart.patience).map_err(|error| {
            error.followed_by(", so the rotation cannot see what depends on the old CA")
        })
    }

    fn note_unread_cluster(&self, report: &mut RotationReport) {
        if self.has_api_server() {
            report.add_note(BY_HAND.into());
        }
    }

    /// Unless forced, fails if an API server or a node was not given, or the API cannot be read.
    fn require_whole_cluster(&self, api: Option<&AdminApi>) -> Result<()> {
        if self.options.force {
            return Ok(());
        }
        if !self.has_api_server() {
            return coverage::require_no_kubernetes(self.connector);
        }
        let Some(api) = api else {
            return Err(Error::refused(
                "no kubeconfig on the nodes may read the cluster's Secrets, so the rotation cannot see who else holds \
                 the CA: put an administrator's at /etc/kubernetes/admin.conf on a control plane, or add --force and \
                 update Secrets, ConfigMaps and pods by hand",
            ));
        };
        coverage::require_all_nodes(api, self.connector.cluster, self.rotation)?;
        coverage::require_all_api_servers(api, self.connector.cluster)
    }

    /// Whether what is found now stops the rotation. It does not if the step is forced, or is not to be taken yet.
    fn may_stop(&self, step: RotationStep) -> bool {
        !self.options.force && !self.options.pauses_before(step)
    }

    /// Updates `cluster-info`, and looks for pods that `reissue` would cut off.
    fn check_pod_trust(
        &self,
        api: &AdminApi,
        step: RotationStep,
        report: &mut RotationReport,
    ) -> Result<()> {
        let Some(trust) = PodTrust::of(self.connector.cluster, self.rotation) else {
            return Ok(());
        };
        trust.update_cluster_info(api)?;
        let is_wanted = self.may_stop(step)
            || self.options.restart_workloads && !self.options.pauses_before(step);
        if step == RotationStep::Reissue && is_wanted {
            let old_pods = || trust.pods_without_new_ca(api, self.options.restart.patience);
            report.old_pods = old_pods()?;
            if self.replace_pods(api, &report.old_pods.clone(), report) {
                report.old_pods = old_pods()?;
            }
        }
        Ok(())
    }

    /// Returns whether it has tried. A pod that is left then stops the rotation, and a note says why it is.
    fn replace_pods(&self, api: &AdminApi, pods: &[String], report: &mut RotationReport) -> bool {
        if !self.options.restart_workloads || pods.is_empty() {
            return false;
        }
        let replacer = PodReplacer {
            api,
            waiter: Waiter {
                api: api.api(),
                patience: self.options.restart.patience,
            },
            live: self.live,
        };
        if let Err(error) = replacer.replace(pods) {
            report.add_note(format!("not every pod could be replaced: {error}"));
        }
        true
    }

    fn check_token_secrets(
        &self,
        api: &AdminApi,
        step: RotationStep,
        report: &mut RotationReport,
    ) -> Result<()> {
        let (RotationStep::DropOld, Some(token_key)) = (step, &self.rotation.token) else {
            return Ok(());
        };
        let secrets = tokens::secrets_of_other_keys(api, token_key.new.public_key())?;
        if self.may_stop(step) {
            report.old_tokens = secrets;
        } else {
            report.add_list(
                "dropping the old service-account key voids these token Secrets",
                &secrets,
            );
        }
        Ok(())
    }

    fn find_holders(
        &self,
        api: Option<&AdminApi>,
        step: RotationStep,
        report: &mut RotationReport,
    ) -> Result<Vec<Holder>> {
        let cluster = self.connector.cluster;
        let assess = || {
            let hits = search::everywhere(self.connector, api, self.rotation, step)?;
            Ok::<_, Error>(impact::assess(&hits, step, cluster))
        };
        let mut impact = assess()?;
        if api.is_some_and(|api| self.replace_pods(api, &impact.stale_pods, report)) {
            impact = assess()?;
        }
        // An owner may show only after the rotation has begun.
        if step == RotationStep::DropOld {
            impact.holders.extend(owner::find(cluster, api)?);
        }
        for note in impact.notes {
            report.add_note(note);
        }
        Ok(impact.holders)
    }
}

fn note_passed_over(holders: Result<Vec<Holder>>, report: &mut RotationReport) {
    match holders {
        Ok(holders) => {
            for holder in holders {
                report.add_note(format!(
                    "--force passed over {}, which {}",
                    holder.place, holder.message
                ));
            }
        }
        Err(error) => report.add_note(format!(
            "--force went on without a search for other holders: {error}"
        )),
    }
}
