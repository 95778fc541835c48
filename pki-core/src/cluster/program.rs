//! A component as it is started: its settings, and how it sees the disk.

use std::sync::Arc;

use super::known::is_known;
use crate::config::container::{self, PodName};
use crate::config::path;
use crate::config::settings::Settings;
use crate::layout::Component;
use crate::model::{Origin, Versions};
use crate::x509::Go;

const ETCD_CLIENT_PORT: u16 = 2379;

#[derive(Debug)]
pub(crate) struct Program {
    pub kind: Component,
    pub name: Arc<str>,
    pub launch: Launch,
    pub pod: Option<PodName>,
    /// Under their flag names, after the program's own precedence of flags, variables and files.
    pub settings: Settings,
    /// For a container: each path inside, and the host's path behind it.
    pub mounts: Option<Vec<(String, String)>>,
    pub working_directory: String,
    pub version: Option<(u32, u32, u32)>,
    /// The Go that built it, if the caller has said so.
    pub stated_go: Option<Go>,
    pub user: Option<String>,
    /// Its settings come from an installer's table, not from the node.
    pub is_assumed: bool,
}

/// What starts a program, and so what restarts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Launch {
    /// The kubelet, from the manifest at this path.
    StaticPod(Arc<str>),
    Unit(String),
    /// This shell command restarts it.
    Command(String),
    /// It was seen only as a running process, or is never kept running.
    Unmanaged,
}

impl Program {
    pub fn new(kind: Component, launch: Launch, settings: Settings) -> Program {
        Program {
            kind,
            name: kind.name().into(),
            launch,
            pod: None,
            settings,
            mounts: None,
            working_directory: "/".into(),
            version: None,
            stated_go: None,
            user: None,
            is_assumed: false,
        }
    }

    /// Where the host keeps the file that this program calls `inside`. `None` if no mount leads there.
    pub fn host_path(&self, inside: &str) -> Option<String> {
        let inside = path::join(&self.working_directory, inside);
        match &self.mounts {
            Some(mounts) => container::host_path(mounts, &inside),
            None => Some(inside),
        }
    }

    /// What this program would call the host's file `outside`. `None` if no mount leads there.
    pub fn inside_path(&self, outside: &str) -> Option<String> {
        let Some(mounts) = &self.mounts else {
            return Some(outside.into());
        };
        for (mount, source) in mounts {
            let Some(rest) = path::below(outside, source) else {
                continue;
            };
            let inside = path::join("/", &format!("{mount}{rest}"));
            if self.host_path(&inside).as_deref() == Some(outside) {
                return Some(inside);
            }
        }
        None
    }

    /// Whether the file itself is mounted, and not a folder above it.
    pub fn mounts_file(&self, outside: &str) -> bool {
        let mut mounts = self.mounts.iter().flatten();
        mounts.any(|(_, source)| source == outside)
    }

    pub fn take_versions(&mut self, stated: Versions) {
        self.stated_go = stated.go_minor.map(Go);
        self.version = self.version.or(match self.kind {
            Component::Etcd => stated.etcd,
            Component::EtcdClient => None,
            _ => stated.kubernetes,
        });
    }

    /// The Go release that it was built with.
    pub fn go(&self) -> Go {
        if let Some(go) = self.stated_go {
            return go;
        }
        match (self.kind, self.version) {
            (Component::Etcd | Component::EtcdClient, Some(version @ (2 | 3, ..))) => {
                Go::of_etcd(version)
            }
            (_, Some((1, minor, _))) => Go::of_kubernetes(minor),
            _ => Go::ASSUMED,
        }
    }

    /// A program of unknown version is taken to be recent.
    pub fn is_at_least(&self, version: (u32, u32, u32)) -> bool {
        self.version.is_none_or(|known| known >= version)
    }

    /// Other clients of etcd, such as Calico, are of the same kind under a name of their own.
    pub fn is_etcdctl(&self) -> bool {
        self.kind == Component::EtcdClient && *self.name == *self.kind.name()
    }

    /// Where the last of the settings that kubepki reads is written.
    pub fn origin(&self) -> Origin {
        for (name, value) in self.settings.iter().rev() {
            if value.origin.as_written().is_some() && is_known(self.kind, name) {
                return value.origin.clone();
            }
        }
        Origin::default_of(&*self.name)
    }

    /// An etcd member's port for clients, if it is not the usual one. It tells two members of a node apart.
    pub fn unusual_port(&self) -> Option<u16> {
        let listener = self.settings.get("listen-client-urls")?.urls().next()?;
        (listener.port != ETCD_CLIENT_PORT).then_some(listener.port)
    }

    /// Whether both describe one program, as a manifest and a running process do.
    pub fn is_same_as(&self, other: &Program) -> bool {
        self.kind == other.kind
            && self.unusual_port() == other.unusual_port()
            && (self.kind != Component::EtcdClient || self.name == other.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_mount_decides_where_a_file_is() {
        let mut etcd = Program::new(Component::Etcd, Launch::Unmanaged, Settings::default());
        let mounts = [("/pki/etcd", "/srv/etcd"), ("/pki", "/etc/pki")];
        etcd.mounts = Some(mounts.map(|(a, b)| (a.into(), b.into())).into());

        assert_eq!(etcd.host_path("/pki/ca.crt").unwrap(), "/etc/pki/ca.crt");
        assert_eq!(etcd.host_path("pki/etcd/a").unwrap(), "/srv/etcd/a");
        assert_eq!(etcd.host_path("/pkix/ca.crt"), None);
        assert_eq!(etcd.inside_path("/srv/etcd/a").unwrap(), "/pki/etcd/a");
        assert_eq!(etcd.inside_path("/etc/pki/etcd/hidden"), None);
    }
}
