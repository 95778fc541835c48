//! Names as a pod's resolver completes them.

use crate::snapshot::objects::PodAddress;

pub(crate) const USUAL_DOMAIN: &str = "cluster.local";

/// The resolver of a pod.
#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub namespace: &'a str,
    /// The cluster's domain. If it is not known, any is taken for it.
    pub domain: Option<&'a str>,
}

impl Resolver<'_> {
    /// `name` before the cluster's domain, if it ends in that.
    fn without_domain<'n>(&self, name: &'n str) -> Option<&'n str> {
        if let Some(domain) = self.domain {
            return name.strip_suffix(domain)?.strip_suffix('.');
        }
        match name.find(".svc.").or(name.find(".pod.")) {
            Some(start) => Some(&name[..start + ".svc".len()]),
            None => name.strip_suffix(USUAL_DOMAIN)?.strip_suffix('.'),
        }
    }

    /// Whether `asked`, by itself or along the search path, is `known`.
    pub fn finds(&self, asked: &str, known: &str) -> bool {
        let asked = asked.trim_end_matches('.');
        // The search path completes a name only at its end.
        if let Some(whole) = self.without_domain(asked) {
            return whole == known;
        }
        match known.strip_prefix(asked) {
            Some("" | ".svc") => true,
            Some(rest) => rest == format!(".{}.svc", self.namespace),
            None => false,
        }
    }

    /// etcd resolves an exact name. A wildcard it holds against the address's reverse entries, which are whole.
    pub fn admits(&self, name: &str, pod: &PodAddress) -> bool {
        let Some(suffix) = name.strip_prefix('*') else {
            return pod.names.iter().any(|known| self.finds(name, known));
        };
        let Some(suffix) = self.without_domain(suffix) else {
            return false;
        };
        pod.reverse_names
            .iter()
            .any(|known| known.ends_with(suffix))
    }

    /// Whether a DNS server outside the cluster may know the name.
    pub fn may_be_outside(&self, name: &str) -> bool {
        let last_label = name.rsplit('.').next().unwrap_or(name);
        name.contains('.')
            && last_label != "svc"
            && last_label != self.namespace
            && self.without_domain(name).is_none()
    }

    /// The name that admits the pod and its fellows, wherever they run.
    pub fn wildcard_for(&self, pod: &PodAddress) -> Option<String> {
        let is_by_address = |name: &&String| name.starts_with(|c: char| c.is_ascii_digit());
        let name = pod.reverse_names.iter().min_by_key(is_by_address)?;
        let (_, of_service) = name.split_once('.')?;
        Some(format!(
            "*.{of_service}.{}",
            self.domain.unwrap_or(USUAL_DOMAIN)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_must_reach_the_domain_and_an_exact_name_need_not() {
        let own = vec!["etcd-0.peers.db.svc".to_string()];
        let pod = PodAddress {
            names: [&own[..], &["peers.db.svc".into()]].concat(),
            reverse_names: own,
            ..PodAddress::default()
        };
        let resolver = Resolver {
            namespace: "db",
            domain: Some("cluster.local"),
        };
        for name in [
            "*.peers.db.svc.cluster.local",
            "*.cluster.local",
            "etcd-0.peers",
            "etcd-0.peers.db.svc.cluster.local",
            "etcd-0.peers.db",
            "peers.db.svc",
        ] {
            assert!(resolver.admits(name, &pod), "{name}");
        }
        for name in [
            "*.peers.db.svc",
            "*.peers.db.svc.other",
            "etcd-0",
            "etcd-0.peers.db.cluster.local",
            "etcd-0.peers.cluster.local",
            "etcd-1.peers.db.svc",
            "*.peers",
        ] {
            assert!(!resolver.admits(name, &pod), "{name}");
        }
        assert!(
            Resolver {
                domain: None,
                ..resolver
            }
            .admits("*.peers.db.svc.other", &pod)
        );
        assert_eq!(
            resolver.wildcard_for(&pod).unwrap(),
            "*.peers.db.svc.cluster.local"
        );
    }
}
