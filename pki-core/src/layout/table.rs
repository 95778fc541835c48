//! What an installer's table can say.

use std::collections::BTreeMap;

use super::preset::Preset;
use super::role::{Role, Subject};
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
    /// Any one of these files shows the installer. `path#text` must also hold that text.
    pub markers: &'static [&'static str],
    /// Each placeholder, such as `{pki}`, and what it stands for.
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
    pub state_file: Option<StateFile>,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BalancerKind {
    Haproxy,
    Nginx,
    Envoy,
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

/// What the installer does about files that change behind its back.
#[derive(Debug)]
pub(crate) struct Owner {
    /// It would undo new leaves: run this instead. A rotation makes new leaves too, so set `rotates_with` as well.
    pub renews_with: Option<&'static str>,
    /// It would refuse or undo a change to a CA or service-account key: run this instead.
    pub rotates_with: Option<&'static str>,
    /// That holds even for bringing one node's stray copy back in line.
    pub guards_copies: bool,
    /// What a later run of the installer does to a repair, and how to prevent that.
    pub later_run: Option<&'static str>,
    /// Where the API server's extra names must be written, so that its next run keeps them.
    pub api_names_in: Option<&'static str>,
    /// Where etcd's extra names must be written, so that its next run keeps them.
    pub etcd_names_in: Option<&'static str>,
}

/// The kinds of change that an installer may want to make itself.
#[derive(Clone, Copy)]
pub(crate) enum OwnedChange {
    Leaf,
    /// A CA or the service-account key.
    Authority,
    /// One node's copy of a CA or of that key is brought back in line with the others.
    StrayCopy,
}

/// An installer that leaves changed files alone.
pub(super) const NO_OWNER: Owner = Owner {
    renews_with: None,
    rotates_with: None,
    guards_copies: false,
    later_run: None,
    api_names_in: None,
    etcd_names_in: None,
};

pub(super) const EMPTY: Layout = Layout {
    name: "",
    markers: &[],
    variables: &[],
    folders: &[],
    shared_folder: None,
    manifest_folders: &[],
    presets: &[],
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
    state_file: None,
    owner: NO_OWNER,
};

impl Layout {
    /// Fills in the layout's own variables.
    pub fn expand(&self, text: &str) -> String {
        let mut text = text.to_string();
        for (name, value) in self.variables {
            if text.contains(name) {
                text = text.replace(name, value);
            }
        }
        text
    }

    /// The command to run instead, if the installer would refuse or undo such a change.
    pub fn command_for(&self, change: OwnedChange) -> Option<String> {
        let owner = &self.owner;
        let command = match change {
            OwnedChange::Leaf => owner.renews_with?,
            OwnedChange::StrayCopy if owner.renews_with.is_none() && !owner.guards_copies => {
                return None;
            }
            OwnedChange::StrayCopy | OwnedChange::Authority => owner.rotates_with?,
        };
        Some(self.expand(command))
    }

    pub fn subject(&self, role: Role) -> Option<Subject> {
        let (_, name, groups) = self.subjects.iter().find(|(known, ..)| *known == role)?;
        Some(Subject::new(name, groups))
    }
}
