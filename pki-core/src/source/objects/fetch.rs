//! Reads from the API what bears on certificates, and no more. Each answer says what to ask for next.

use crate::cluster::objects::{Inventory, system};
use crate::config::objects::json;
use crate::home::{JOURNAL_LABEL, UNFINISHED};
use crate::model::{ObjectKind, Omission};
use crate::store::api::{Api, ApiError, Query};

/// These kinds are read whole. No selector finds the few objects among them that matter.
const EVERYWHERE: [ObjectKind; 4] = [
    ObjectKind::Deployment,
    ObjectKind::StatefulSet,
    ObjectKind::DaemonSet,
    ObjectKind::Ingress,
];
const CUSTOM: [ObjectKind; 3] = [
    ObjectKind::Gateway,
    ObjectKind::Issuer,
    ObjectKind::ClusterIssuer,
];
/// CoreOS's operator makes bare pods with this label.
const BARE_ETCD_PODS: &str = "app=etcd";
const TOKEN_KEYS: &str = "/openid/v1/jwks";

struct Fetcher<'a> {
    api: &'a dyn Api,
    inventory: Inventory,
}

pub(super) fn inventory(api: &dyn Api) -> Result<Inventory, ApiError> {
    let mut fetcher = Fetcher {
        api,
        inventory: Inventory::default(),
    };
    fetcher.inventory.verified_by = api.trusted();
    fetcher.read_cluster()?;
    fetcher.read_servers()?;
    fetcher.read_by_name()?;
    fetcher.read_token_keys();
    Ok(fetcher.inventory)
}

impl Fetcher<'_> {
    /// Returns whether it was allowed.
    fn list(
        &mut self,
        kind: ObjectKind,
        namespace: &str,
        narrow: impl Fn(Query) -> Query,
    ) -> Result<bool, ApiError> {
        let query = narrow(Query::of(kind, namespace));
        match self
            .api
            .list(&query, &mut |object| self.inventory.add(object))
        {
            Err(error) if error.is_forbidden() => {
                let scope = match namespace {
                    "" => "in the whole cluster".to_string(),
                    _ => format!("in the namespace {namespace}"),
                };
                let reason = format!("it needs the verb list on {} {scope}", kind.resource());
                self.inventory
                    .omissions
                    .push(Omission::of_server("", reason));
                Ok(false)
            }
            // The cluster is older than the kind.
            Err(error) if error.is_not_found() => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    fn read_cluster(&mut self) -> Result<(), ApiError> {
        let mut knows_every_caller = true;
        for kind in ObjectKind::CALLERS {
            knows_every_caller &= self.list(kind, "", |all| all)?;
        }
        self.inventory.knows_every_caller = knows_every_caller;
        let installed: Vec<_> = CUSTOM
            .into_iter()
            .filter(|kind| self.inventory.custom_kinds.contains(kind))
            .collect();
        for kind in EVERYWHERE.into_iter().chain(installed) {
            self.list(kind, "", |all| all)?;
        }
        self.list(ObjectKind::Pod, "", |all| all.with_labels(BARE_ETCD_PODS))?;
        for secret_type in Inventory::SECRET_TYPES {
            self.list(ObjectKind::Secret, "", |all| {
                all.with_fields(&format!("type={secret_type}"))
            })?;
        }
        self.list(ObjectKind::ConfigMap, "", |all| {
            all.with_fields(&format!("metadata.name={}", system::ROOT_CA))
        })?;
        for kind in [ObjectKind::Secret, ObjectKind::ConfigMap] {
            self.list(kind, "", |all| {
                all.with_labels(&format!("{JOURNAL_LABEL}={UNFINISHED}"))
            })?;
        }
        Ok(())
    }

    fn read_servers(&mut self) -> Result<(), ApiError> {
        for namespace in self.inventory.namespaces_of_servers() {
            if self.list(ObjectKind::Service, &namespace, |all| all)? {
                self.inventory.with_all_services.insert(namespace.clone());
            }
            // One of these may hold the key of the servers' CA.
            self.list(ObjectKind::Secret, &namespace, |all| {
                all.with_fields("type=Opaque")
            })?;
        }
        for (namespace, selector) in self.inventory.pod_selectors() {
            self.list(ObjectKind::Pod, &namespace, |all| {
                all.with_labels(&selector)
            })?;
        }
        Ok(())
    }

    fn read_by_name(&mut self) -> Result<(), ApiError> {
        for object in self.inventory.missing_objects() {
            match self.api.get(&object.url()) {
                Ok(Some(found)) => self.inventory.add(found),
                Ok(None) => drop(self.inventory.absent.insert(object)),
                Err(error) if error.is_forbidden() => {
                    let reason = format!("it needs the verb get on {}", object.kind.resource());
                    self.inventory
                        .omissions
                        .push(Omission::of_server(&object.path(), reason));
                    self.inventory.forbidden.insert(object);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn read_token_keys(&mut self) {
        if !self.inventory.has_legacy_tokens() {
            return;
        }
        let Ok(Some(keys)) = self.api.get(TOKEN_KEYS) else {
            let reason = format!(
                "which key signed its legacy tokens; that needs the verb get on the URL {TOKEN_KEYS}"
            );
            return self.inventory.omissions.push(Omission::new("", reason));
        };
        let ids = json::items(&keys["keys"])
            .iter()
            .map(|key| json::text(&key["kid"]).into());
        self.inventory.token_key_ids = ids.collect();
    }
}
