//! What a new certificate may say. An old one's word counts only if the cluster's CA vouches for it.

use std::collections::BTreeSet;

use crate::check::blame::Blame;
use crate::check::draft::Amendment;
use crate::cluster::{Credential, Identity};
use crate::config::path::file_name;
use crate::layout::Role;
use crate::x509::{Certificate, Host, Name, Template};
use crate::{Time, Usage};

/// No file's own word is enough for these.
const PRIVILEGED_PREFIXES: [&str; 2] = ["system:", "kubeadm:"];

pub(super) struct Profile {
    pub template: Template,
    /// The old certificate was another node's, or another user's, so its key must not be kept.
    pub needs_own_key: bool,
    /// Nothing is taken over from the old certificate.
    pub is_by_role: bool,
    pub note: Option<String>,
}

impl Blame<'_> {
    /// `distrust` takes the identity from the role even if the old certificate is sound.
    pub(super) fn profile(
        &self,
        credential: &Credential,
        old: &[Certificate],
        amendments: &[Amendment],
        distrust: bool,
        now: Time,
        days: u32,
    ) -> Profile {
        let machine = &self.cluster.machines[credential.cert.node];
        let is_shared = machine.shares_key(credential.role);
        let is_renamed = amendments.iter().any(|change| matches!(change, Amendment::Name(_) | Amendment::Identity(_)));
        let key = credential.key.key().map(|key| key.public_key());
        let is_twin = |other: &Credential| {
            other.cert.node != machine.index
                && other.leaf().is_some_and(|leaf| Some(leaf) == old.first() || Some(leaf.public_key()) == key)
        };
        let is_a_ca = old.first().is_some_and(|leaf| self.ca_with_key(leaf.public_key()).is_some());
        let is_vouched = !distrust && !is_a_ca && self.vouches_for(credential, old);
        let is_suspect = is_renamed || !is_vouched || credential.has_wrong_key();
        // Where every key is replaced anyway, the search through all nodes would tell nothing.
        let is_copy = !is_shared
            && is_suspect
            && !distrust
            && self
                .cluster
                .machines
                .iter()
                .filter(|other| other.is_control_plane() || credential.role == Role::Kubelet)
                .flat_map(|other| &other.credentials)
                .any(|other| is_twin(other));
        let is_impostor = amendments.iter().any(|change| matches!(change, Amendment::Identity(_)));
        let is_anothers = is_copy
            && old.first().is_some_and(|leaf| {
                self.cluster.credentials().any(|other| other.cert.node != machine.index && other.leaf() == Some(leaf))
            });
        let is_by_role = !is_vouched || is_anothers || is_impostor;
        let (mut template, note) = match old.first() {
            Some(leaf) if !is_by_role => (Template::renewing(leaf, now, days).for_leaf(), None),
            _ => self.by_role(credential, old.first(), now, days),
        };
        for change in amendments {
            match change {
                Amendment::Name(host) => {
                    template.hosts.retain(|own| own.to_string() != host.to_string());
                    template.add_host(host);
                }
                Amendment::Usage(usage) => template = template.with_usage(*usage),
                Amendment::CommonName(name) => template.subject = template.subject.with_common_name(name),
                Amendment::Identity(Identity::User { name, group, .. }) => {
                    template.subject = Name::new(name, group.as_slice())
                }
                Amendment::Identity(_) | Amendment::None => {}
            }
        }
        if is_renamed && old.first().is_some_and(|leaf| leaf.hosts().is_empty()) {
            // Alternative names switch off the common name, for every client.
            self.dialled_names(credential).iter().for_each(|host| template.add_host(host));
        }
        Profile { template, is_by_role, needs_own_key: is_copy || is_impostor && !is_shared, note }
    }

    fn by_role(
        &self,
        credential: &Credential,
        old: Option<&Certificate>,
        now: Time,
        days: u32,
    ) -> (Template, Option<String>) {
        let machine = &self.cluster.machines[credential.cert.node];
        let place = self.cluster.locate(machine.index, &credential.cert.path);
        let is_sibling = |other: &&std::sync::Arc<Credential>| {
            other.cert.node != machine.index
                && other.role == credential.role
                && other.cert.path == credential.cert.path
                && self.vouches_for(other, &other.cert.certificates())
        };
        let servers =
            self.cluster.machines.iter().filter(|other| other.is_control_plane() && credential.role != Role::Kubelet);
        let siblings: Vec<_> = servers
            .flat_map(|other| &other.credentials)
            .filter(is_sibling)
            .filter_map(|other| Some((other.leaf()?, other.cert.node)))
            .collect();
        let is_general = |(leaf, node): &&(&Certificate, usize)| {
            self.cluster.machines[*node].names.iter().all(|name| !leaf.subject().contains(&name.to_string()))
        };
        let of_siblings = siblings
            .iter()
            .find(is_general)
            .filter(|(first, _)| siblings.iter().all(|(leaf, _)| leaf.subject_name() == first.subject_name()));
        let mut note = None;
        let subject = match (of_siblings, machine.subject(credential.role), old) {
            (Some((leaf, _)), ..) => leaf.subject_name().clone(),
            (_, Some((name, groups)), _) => Name::new(&name, groups),
            (_, _, Some(old)) => {
                let is_plain = |name: &&str| {
                    !PRIVILEGED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.contains("admin")
                };
                let name = Some(old.subject_name().common_name()).filter(is_plain).unwrap_or("unverified");
                note = Some(format!(
                    "unverified: {place} keeps the name {name} on the word of a certificate that the cluster's CA did not sign; admin groups are dropped"
                ));
                Name::new(name, &old.subject_name().organizations().filter(is_plain).collect::<Vec<_>>())
            }
            _ => {
                let name = file_name(&credential.cert.path).split('.').next().unwrap_or("client");
                note = Some(format!("unverified: nothing says who {place} was, so it is issued to {name}"));
                Name::new(name, &[""; 0])
            }
        };
        let mut template = Template::named(subject, now, days);
        let same_file = machine.credentials.iter().filter(|other| other.cert.is_at(&credential.cert));
        let usages: BTreeSet<_> = same_file.flat_map(|other| other.role.usages()).copied().collect();
        template = usages.iter().copied().fold(template, Template::with_usage);
        if usages.contains(&Usage::Server) {
            let is_etcd = matches!(credential.role, Role::EtcdServer | Role::EtcdPeer);
            let own = [&*machine.node_name, "localhost", "127.0.0.1", "::1"]
                .into_iter()
                .take(if is_etcd { 4 } else { 1 })
                .map(Host::parse);
            let is_of_all = |host: &&Host| {
                siblings.iter().all(|(leaf, node)| {
                    leaf.hosts().contains(host)
                        && (siblings.len() > 1 || !self.cluster.machines[*node].names.contains(host))
                })
            };
            let common = siblings.iter().take(1).flat_map(|(leaf, _)| leaf.hosts()).filter(is_of_all).cloned();
            own.chain(self.dialled_names(credential)).chain(common).for_each(|host| template.add_host(&host));
        }
        let dropped = old
            .iter()
            .flat_map(|old| old.hosts())
            .filter(|host| !template.hosts.contains(host) && usages.contains(&Usage::Server));
        let dropped: Vec<_> = dropped
            .filter(|host| {
                self.cluster.machines.iter().all(|other| !other.is_control_plane() || !other.names.contains(host))
            })
            .collect();
        if !dropped.is_empty() {
            note = Some(format!(
                "{place} loses {}, which no setting vouches for; `kubepki renew --add-san` adds a name",
                crate::text::some_of(dropped)
            ));
        }
        (template, note)
    }

    /// Every name by which the holder of `credential` is dialled, and every address that etcd dials from.
    fn dialled_names(&self, credential: &Credential) -> BTreeSet<Host> {
        let is_it =
            |other: Option<&std::sync::Arc<Credential>>| other.is_some_and(|other| other.cert.is_at(&credential.cert));
        let verifies = |link: &&crate::cluster::Link| {
            !matches!(link.client.trust, crate::cluster::Trust::Anything)
                && link.weight != crate::cluster::Weight::Optional
        };
        let dialled = self
            .cluster
            .links
            .iter()
            .filter(verifies)
            .filter(|link| is_it(link.server_credential()))
            .filter_map(|link| link.host().cloned());
        let dialling = self.cluster.links.iter().filter(|link| is_it(link.client.credential.as_ref()));
        dialled
            .chain(dialling.filter_map(|link| Some(Host::Ip(link.dial.as_ref()?.source?))))
            .filter(|host| host.is_valid() && !host.is_unspecified())
            .collect()
    }
}
