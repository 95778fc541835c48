//! What an installer's table can say.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::owner::{NO_OWNER, Owner};
use super::placeholder::fill_in;
use super::preset::{Preset, SettingsFile};
use super::role::{Role, Subject};
use super::supervisor::Supervisor;
use super::unjudged::Unjudged;
use crate::snapshot::Facts;

/// One installer. Start from [`EMPTY`], and fill in what applies.
///
/// Paths and flags may hold the layout's own `variables`. Presets may also hold these:
///
/// - `{node}` and `{address}`: the node's host name and address.
/// - `{id}`: whichever of the node's names and addresses makes a path in `when` exist.
/// - `{etcd}`: the client URL of the node's etcd member.
/// - `{etcd-folder}`: the folder of that member's certificate.
///
/// A flag is left out on a node where one of its placeholders has no value.
#[derive(Debug)]
pub(crate) struct Layout {
    pub name: &'static str,
    /// Any one of these files or folders shows the installer.
    pub markers: &'static [&'static str],
    /// The markers count only on a node that has this too.
    pub requires: Option<&'static str>,
    /// Installers whose marks its nodes may bear, and whose tables would be wrong there.
    pub rules_out: &'static [&'static Layout],
    /// Each placeholder, such as `{pki}`, and what it stands for. A placeholder always has braces.
    pub variables: &'static [(&'static str, &'static str)],
    /// Searched for CA keys, copies and unused certificates.
    pub folders: &'static [&'static str],
    /// It fills this folder on every host, also with certificates that nothing there uses.
    #[cfg_attr(
        not(feature = "live"),
        allow(dead_code, reason = "only a rotation asks")
    )]
    pub shared_folder: Option<&'static str>,
    /// Where static pods are, if no kubelet's settings say.
    pub manifest_folders: &'static [&'static str],
    pub presets: &'static [Preset],
    pub settings_files: &'static [SettingsFile],
    /// The program whose options amend the presets, and move the files.
    pub supervisor: Option<Supervisor>,
    pub unjudged: &'static [Unjudged],
    /// Kubeconfigs that people and scripts use. Those of components are found through their flags.
    pub kubeconfigs: &'static [(&'static str, Role)],
    /// The configuration files of its balancers. They are looked for on every node.
    pub balancers: &'static [(&'static str, BalancerKind)],
    /// Shell patterns for files that nearly every one of its nodes has. Over ssh, they are fetched unasked.
    pub usual_files: &'static [&'static str],
    /// For a folder that was copied off a node: a file by which it is known, and where the node keeps that folder.
    pub loose: &'static [(&'static str, &'static str)],
    /// The common name and groups of a role, where they differ from kubeadm's.
    pub subjects: &'static [(Role, &'static str, &'static [&'static str])],
    /// Roles whose key the installer gives to several nodes on purpose.
    pub shared_keys: &'static [Role],
    /// The installer signs for etcd and Kubernetes with one CA, and offers no other way.
    pub has_one_ca: bool,
    /// It gives each component an identity of its own. Others run some components as an administrator.
    pub separates_identities: bool,
    /// Some version of it starts each leaf when its CA starts, so a leaf's dates do not show the lifetime meant.
    pub backdates_leaves: bool,
    /// One unit runs the kubelet and the container runtime, so its restart may take every pod of the node along.
    pub supervises: bool,
    /// Each control plane makes a front-proxy CA of its own, and the API servers merge them for aggregated APIs.
    pub has_front_proxy_ca_per_node: bool,
    /// Its way to restart has been tried on running servers, and not only read from its source.
    pub are_restarts_tried: bool,
    /// What its own way to add a node makes of files that kubepki has issued for that node.
    pub on_joining: Option<&'static str>,
    pub state_file: Option<StateFile>,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BalancerKind {
    Haproxy,
    Nginx,
    Envoy,
    /// YAML or JSON that lists only the backends, under `key`. The balancer listens on `port`.
    AddressList {
        key: &'static str,
        port: u16,
    },
}

/// A file, kept away from the nodes, from which the installer deploys their certificates.
#[derive(Debug)]
pub(crate) struct StateFile {
    pub name: &'static str,
    /// How the name of such a file ends.
    pub suffix: &'static str,
    /// What to do about a node's file that differs from it.
    pub advice: &'static str,
    /// `None` if the bytes are no such file.
    pub read: fn(&[u8]) -> Option<Vec<DeployedNode>>,
}

/// A node as a [`StateFile`] would leave it.
pub(crate) struct DeployedNode {
    pub name: String,
    pub facts: Facts,
    /// By path.
    pub files: BTreeMap<String, Vec<u8>>,
}

pub(super) const EMPTY: Layout = Layout {
    name: "",
    markers: &[],
    requires: None,
    rules_out: &[],
    variables: &[],
    folders: &[],
    shared_folder: None,
    manifest_folders: &[],
    presets: &[],
    settings_files: &[],
    supervisor: None,
    unjudged: &[],
    kubeconfigs: &[],
    balancers: &[],
    usual_files: &[],
    loose: &[],
    subjects: &[],
    shared_keys: &[],
    has_one_ca: false,
    separates_identities: false,
    backdates_leaves: false,
    supervises: false,
    has_front_proxy_ca_per_node: false,
    are_restarts_tried: false,
    on_joining: None,
    state_file: None,
    owner: NO_OWNER,
};

impl Layout {
    /// Fills in the layout's own variables.
    pub fn expand(&self, text: &str) -> String {
        self.expand_with(text, &BTreeMap::new())
    }

    /// The same on a node whose settings give some of the variables other `values`.
    pub fn expand_with(&self, text: &str, values: &BTreeMap<String, String>) -> String {
        fill_in(text, |placeholder| {
            let mut variables = self.variables.iter();
            let (_, usual) = variables.find(|(name, _)| *name == placeholder)?;
            Some(match values.get(placeholder) {
                Some(value) => value.into(),
                None if usual.contains('{') => self.expand_with(usual, values).into(),
                None => Cow::Borrowed(*usual),
            })
        })
    }

    pub fn subject(&self, role: Role) -> Option<Subject> {
        let (_, name, groups) = self.subjects.iter().find(|(known, ..)| *known == role)?;
        Some(Subject::new(name, groups))
    }
}
