//! What follows a node's new address in the running cluster: etcd's member list, and the ConfigMaps.
//!
//! Both follow the files. So each step may be repeated, and a rollback takes the same steps.

use std::time::Duration;

use serde_json::json;

use super::wait::wait_until;
use crate::cluster::Cluster;
use crate::cluster::objects::system::{CLUSTER_INFO, KUBE_PROXY, KUBEADM_CONFIG};
use crate::config::address::AddressMove;
use crate::config::objects::json::text;
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::live::admin_api::AdminApi;
use crate::live::dial::connector::Connector;
use crate::live::dial::etcd;
use crate::live::health::roll_call::RollCall;
use crate::live::options::LiveOptions;
use crate::model::{ObjectKind, ObjectName};
use crate::store::api::Request;
use crate::x509::Host;

/// kubeadm before 1.22 lists the API servers here.
const CLUSTER_STATUS: &str = "/ConfigMap/kube-system/kubeadm-config/ClusterStatus";
const ADDRESS_ANNOTATION: &str = "kubepki/api-address";

pub(super) struct MoveFollower<'a> {
    /// With the files as the change leaves them.
    pub connector: &'a Connector<'a>,
    pub moved: AddressMove,
    pub patience: Duration,
    pub options: &'a LiveOptions,
}

impl MoveFollower<'_> {
    /// Refuses a mistyped address: no server could listen on it.
    pub fn require_address(&self) -> Result<()> {
        let to = self.moved.to;
        for machine in &self.connector.cluster.machines {
            let mut listeners = machine.servers().flat_map(|server| &server.listens);
            if listeners.any(|url| url.host == Host::Ip(to))
                && let Some(store) = self.connector.store(machine.index)
                && let Ok(addresses) = store.shell("ip -o address show")
                && addresses.succeeded
                && !self.moved.reversed().is_in(&addresses.printed)
            {
                return Err(Error::refused(format!(
                    "nothing is changed, since {} does not have the address {to}; give it that address first",
                    machine.name
                )));
            }
        }
        Ok(())
    }

    /// Returns why the list could not be changed, if a member has moved and it could not.
    pub fn try_member_list(&self) -> Result<(), String> {
        let mut members = self.connector.etcd_members();
        let new_host = Host::Ip(self.moved.to);
        if !members.any(|member| {
            member
                .peers
                .advertised
                .iter()
                .any(|url| url.host == new_host)
        }) {
            return Ok(());
        }
        let lists = RollCall::take(self.connector).member_lists();
        if lists.is_empty() {
            return Err("no member serves".into());
        }
        for (dialler, list) in lists {
            for entry in list {
                let urls: Vec<String> = entry
                    .peer_urls
                    .iter()
                    .map(|url| self.moved.apply(url))
                    .collect();
                if urls == entry.peer_urls {
                    continue;
                }
                let (name, place) = (&entry.name, urls.join(","));
                if entry.is_learner {
                    self.options.say(&format!(
                        "warning: {name} is a learner, and most releases of etcd would list it as a voter after an \
                         update; remove it, and add it again at {place}"
                    ));
                    continue;
                }
                self.options
                    .say(&format!("telling etcd that {name} is at {place}"));
                etcd::set_peer_urls(&dialler, entry.id, urls)?;
            }
        }
        Ok(())
    }

    /// Call this once the restarts are done.
    pub fn finish(&self) -> Result<()> {
        let mut outcome = Ok(());
        wait_until(self.patience, || {
            outcome = self.try_member_list();
            Ok(outcome.is_ok())
        })?;
        outcome.map_err(|why| Error::io("etcd's member list cannot be changed", why))?;
        if !has_moved_api_address(self.connector.cluster, self.moved) {
            return Ok(());
        }
        match AdminApi::connect(self.connector, self.patience)? {
            Some(api) => self.update_config_maps(&api),
            None => Err(Error::refused(
                "no kubeconfig on the nodes may change the ConfigMaps; put an administrator's at /etc/kubernetes/admin.conf",
            )),
        }
    }

    fn update_config_maps(&self, api: &AdminApi) -> Result<()> {
        for path in [CLUSTER_INFO, KUBEADM_CONFIG, CLUSTER_STATUS, KUBE_PROXY] {
            api.update(path, |value| self.moved.apply(&value.text()).into())?;
        }
        // kube-proxy reads its kubeconfig once. With the address in its template, it restarts once for each move.
        let config_map = ObjectName::new(ObjectKind::ConfigMap, "kube-system", "kube-proxy");
        if !self.moved.reversed().is_in(text(
            &api.get(&config_map.url())?["data"]["kubeconfig.conf"],
        )) {
            return Ok(());
        }
        let proxies = config_map.beside(ObjectKind::DaemonSet, "kube-proxy");
        let annotations = json!({ADDRESS_ANNOTATION: self.moved.to.to_string()});
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        match api.api().send(&proxies.url(), Request::Merge(&patch)) {
            Err(error) if !error.is_not_found() => Err(error.about(proxies)),
            _ => Ok(()),
        }
    }
}

/// Whether the files name a server by the new address, and none by the old.
fn has_moved_api_address(cluster: &Cluster, moved: AddressMove) -> bool {
    let mut urls: Vec<&Url> = Vec::new();
    for machine in &cluster.machines {
        urls.extend(machine.servers().flat_map(|server| &server.advertised));
        urls.extend(
            machine
                .api_clients
                .iter()
                .flat_map(|user| &user.dial)
                .map(|dial| &dial.url),
        );
    }
    let is_named = |address| urls.iter().any(|url| url.host == Host::Ip(address));
    cluster.machines.iter().any(|machine| machine.api.is_some())
        && is_named(moved.to)
        && !is_named(moved.from)
}
