//! Whether a name suggests a component. This never decides what is judged, only what must not pass without a word.

use super::command::component_called;
use crate::config::container::Container;
use crate::layout::Component;

/// A name with a word that starts with one of these is of something that runs beside a server.
const CHORES: [&str; 26] = [
    "alarm",
    "backup",
    "balancer",
    "bootstrap",
    "cert",
    "check",
    "clean",
    "compact",
    "defrag",
    "dump",
    "export",
    "gateway",
    "guard",
    "haproxy",
    "health",
    "init",
    "lb",
    "metric",
    "monitor",
    "nginx",
    "proxy",
    "ready",
    "renew",
    "restore",
    "snapshot",
    "watch",
];
/// These words say how or where a server runs, and not what else it is.
const NEUTRAL: [&str; 20] = [
    "",
    "compose",
    "container",
    "docker",
    "events",
    "external",
    "json",
    "k",
    "kube",
    "kubernetes",
    "main",
    "manifest",
    "member",
    "podman",
    "s",
    "server",
    "service",
    "v",
    "yaml",
    "yml",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Likeness {
    pub kind: Component,
    /// The name says nothing else, as `etcd-events` does. `etcd-shop` might be anything.
    pub is_close: bool,
}

pub(super) fn mentions_component(text: &str) -> bool {
    text.contains("etcd") || text.contains("kube") || text.contains("apiserver")
}

pub(super) fn is_chore(name: &str) -> bool {
    let is_chore_word = |word: &str| CHORES.iter().any(|chore| word.starts_with(chore));
    let name = name.to_ascii_lowercase();
    !name.starts_with(Component::Proxy.name()) && words(&name).any(is_chore_word)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic())
}

/// `name` is that of a unit, a file, a pod or an image.
pub(super) fn of_name(name: &str) -> Option<Likeness> {
    if is_chore(name) {
        return None;
    }
    // A snap has a unit for every program that it could run, so only the snap's own name tells anything.
    let name = match name.strip_prefix("snap.") {
        Some(rest) => rest.split('.').next()?.to_string(),
        None => name.to_ascii_lowercase(),
    };
    let mut others: Vec<&str> = words(&name)
        .filter(|word| !NEUTRAL.contains(word))
        .collect();
    let kind = if others.contains(&"etcd") {
        Component::Etcd
    } else if others == ["apiserver"] || name.contains(Component::ApiServer.name()) {
        Component::ApiServer
    } else {
        let kind = component_called(name.split(['.', '@']).next()?)?;
        others.clear();
        kind
    };
    let is_close = others.len() <= 1;
    Some(Likeness { kind, is_close })
}

/// etcd's image also serves to run etcdctl, so the container's name and command have a say.
pub(super) fn of_container(container: &Container) -> Option<Likeness> {
    let pod = container.pod.as_ref().map_or("", |pod| &pod.name);
    let runs_client = container
        .command
        .iter()
        .any(|word| word.text.contains("etcdctl"));
    if is_chore(&container.name) || is_chore(pod) {
        return None;
    }
    let by_image = of_name(container.image_name()).filter(|_| !runs_client);
    of_name(&container.name)
        .filter(|it| it.is_close || !runs_client)
        .or(by_image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_told_from_its_chores() {
        let likeness = |name| of_name(name).map(|it| (it.kind.name(), it.is_close));
        for name in [
            "etcd.service",
            "etcd3@main.service",
            "k8s-etcd-events",
            "snap.etcd.etcd",
        ] {
            assert_eq!(likeness(name), Some(("etcd", true)), "{name}");
        }
        assert_eq!(likeness("etcd-shop.service"), Some(("etcd", false)));
        assert_eq!(likeness("apiserver.yaml"), Some(("kube-apiserver", true)));
        assert_eq!(likeness("kube-proxy.service"), Some(("kube-proxy", true)));
        for name in [
            "etcd-backups.service",
            "kube-apiserver-lb.yaml",
            "calico-apiserver",
            "snap.other.daemon-etcd.service",
            "etcdkeeper",
        ] {
            assert_eq!(likeness(name), None, "{name}");
        }
    }
}
