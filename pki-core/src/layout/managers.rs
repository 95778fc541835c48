//! Systems that keep a cluster's CAs away from its nodes, and would put the old ones back after a rotation.

use crate::error::Error;

#[derive(Debug)]
pub(crate) struct Manager {
    pub name: &'static str,
    /// A folder and a name in it that show on each of its nodes. The file is never read: it may hold secrets.
    pub marker: (&'static str, &'static str),
    /// It sets this on each Node. Unlike a file under `/run`, that outlasts a reboot.
    #[cfg_attr(
        not(feature = "live"),
        expect(dead_code, reason = "only a live rotation reads Nodes")
    )]
    pub annotation: &'static str,
    pub advice: &'static str,
}

impl Manager {
    /// What to say after its name. `evidence` is what showed it.
    pub fn claim(&self, evidence: &str) -> String {
        format!("owns this cluster's CAs ({evidence}), and would put the old ones back")
    }

    pub fn refusal(&self, evidence: &str) -> Error {
        let claim = self.claim(evidence);
        Error::refused(format!("{} {claim}: {}", self.name, self.advice))
    }
}

pub(crate) static MANAGERS: [Manager; 2] = [
    Manager {
        name: "Cluster API",
        marker: ("/run/cluster-api", "bootstrap-success.complete"),
        annotation: "cluster.x-k8s.io/machine",
        advice: "it gives each new machine the CAs in the management cluster's Secrets CLUSTER-ca, CLUSTER-etcd, \
                 CLUSTER-proxy and CLUSTER-sa; change them there and roll out the machines, or move to a new cluster",
    },
    Manager {
        name: "OpenShift 4",
        marker: ("/etc/machine-config-daemon", "currentconfig"),
        annotation: "machineconfiguration.openshift.io/currentConfig",
        advice: "its operators write the nodes' files from their signer Secrets, and rotate those themselves; to do so \
                 early, follow OpenShift's procedure for that signer",
    },
];
