//! What a new certificate may say. An old one's word counts only if the cluster's CA vouches for it.

use std::collections::BTreeSet;

use crate::check::{Amendment, CheckContext};
use crate::cluster::{Credential, Identity, Importance, Machine};
use crate::layout::Role;
use crate::text::some_of;
use crate::x509::{Certificate, Host, Name, Template, Usage};

/// No file's own word is enough for a user or group that starts so.
const PRIVILEGED_PREFIXES: [&str; 2] = ["system:", "kubeadm:"];

pub(super) struct Profile {
    pub template: Template,
    /// The old certificate was another node's, or another user's, so its key must not be kept.
    pub needs_own_key: bool,
    /// Nothing is taken over from the old certificate.
    pub is_by_role: bool,
    pub note: Option<String>,
}

/// One leaf that is to be issued again.
pub(super) struct Reissue<'a> {
    pub context: &'a CheckContext<'a>,
    pub credential: &'a Credential,
    /// What could be saved of the old chain.
    pub old: &'a [Certificate],
    pub amendments: &'a [Amendment],
    /// Take the identity from the role even if the old certificate is sound.
    pub distrusts_old: bool,
    pub days: u32,
}

/// The sound certificate in the same role and file on another server.
struct Sibling<'a> {
    leaf: &'a Certificate,
    machine: &'a Machine,
}

impl<'a> Reissue<'a> {
    pub fn profile(&self) -> Profile {
        let index = &self.context.trust_index;
        let old = self.old.first();
        let is_shared = self.machine().shares_key(self.credential.role);
        let is_impostor = self
            .amendments
            .iter()
            .any(|change| matches!(change, Amendment::Identity(_)));
        let is_renamed = is_impostor
            || self
                .amendments
                .iter()
                .any(|change| matches!(change, Amendment::Name(_)));
        let is_a_ca = old.is_some_and(|leaf| index.ca_with_key(leaf.public_key()).is_some());
        let is_vouched =
            !self.distrusts_old && !is_a_ca && index.vouches_for_chain(self.credential, self.old);
        let is_suspect = is_renamed || !is_vouched || self.has_wrong_key();
        // Where every key is replaced anyway, the search through all nodes would tell nothing.
        let is_copy =
            is_suspect && !is_shared && !self.distrusts_old && self.has_a_half_from_another_node();
        let is_by_role =
            !is_vouched || is_impostor || is_copy && self.is_presented_by_another_node();

        let mut note = None;
        let mut template = match old {
            Some(leaf) if !is_by_role => {
                Template::renewing(leaf, self.context.now, self.days).for_leaf()
            }
            _ => self.template_by_role(&mut note),
        };
        for amendment in self.amendments {
            template = amended(template, amendment);
        }
        // Alternative names switch off the common name, for every client.
        if is_renamed && old.is_some_and(|leaf| leaf.hosts().is_empty()) {
            for name in self.names_in_use() {
                template.add_host(&name);
            }
        }
        Profile {
            template,
            needs_own_key: is_copy || is_impostor && !is_shared,
            is_by_role,
            note,
        }
    }

    fn machine(&self) -> &'a Machine {
        &self.context.cluster.machines[self.credential.node()]
    }

    /// A certificate that had to be salvaged counts too.
    fn has_wrong_key(&self) -> bool {
        if let (Some(old), Some(key)) = (self.old.first(), self.credential.key.key())
            && old.public_key() != key.public_key()
        {
            return true;
        }
        self.credential.has_wrong_key()
    }

    fn has_a_half_from_another_node(&self) -> bool {
        let machines = &self.context.cluster.machines;
        let may_be_source = |node: usize| {
            node != self.credential.node()
                && (machines[node].is_control_plane() || self.credential.role == Role::Kubelet)
        };
        if self.nodes_with_old_leaf().any(may_be_source) {
            return true;
        }
        let Some(key) = self.credential.key.key() else {
            return false;
        };
        let pairs = self.context.trust_index.credentials_for(key.public_key());
        pairs.iter().any(|pair| may_be_source(pair.node()))
    }

    fn is_presented_by_another_node(&self) -> bool {
        self.nodes_with_old_leaf()
            .any(|node| node != self.credential.node())
    }

    fn nodes_with_old_leaf(&self) -> impl Iterator<Item = usize> {
        let index = &self.context.trust_index;
        let old = self.old.first().into_iter();
        old.flat_map(|leaf| index.credentials_with(leaf))
            .map(|pair| pair.node())
    }

    fn place(&self) -> String {
        self.context.cluster.locate(&self.credential.cert.location)
    }

    /// `note` is set if a person should look at the result.
    fn template_by_role(&self, note: &mut Option<String>) -> Template {
        let siblings = self.siblings();
        let subject = match (
            common_subject(&siblings),
            self.machine().subject(self.credential.role),
        ) {
            (Some(subject), _) => subject.clone(),
            (None, Some(subject)) => Name::new(&subject.name, subject.groups),
            (None, None) => self.unverified_subject(note),
        };
        let mut template = Template::named(subject, self.context.now, self.days);
        let usages = self.usages();
        for usage in &usages {
            template = template.with_usage(*usage);
        }
        if usages.contains(&Usage::Server) {
            for name in self.server_names(&siblings) {
                template.add_host(&name);
            }
            let dropped = self.dropped_names(&template);
            if !dropped.is_empty() {
                *note = Some(format!(
                    "{} loses {}, which no setting vouches for; `kubepki renew --add-san` adds a name",
                    self.place(),
                    some_of(dropped)
                ));
            }
        }
        template
    }

    fn siblings(&self) -> Vec<Sibling<'a>> {
        let mut siblings = Vec::new();
        if self.credential.role == Role::Kubelet {
            return siblings;
        }
        let servers = self.context.cluster.control_planes();
        for machine in servers.filter(|other| other.index != self.credential.node()) {
            for pair in &machine.credentials {
                if pair.role == self.credential.role
                    && pair.cert.path() == self.credential.cert.path()
                    && self.context.trust_index.vouches_for(pair)
                    && let Some(leaf) = pair.leaf()
                {
                    siblings.push(Sibling { leaf, machine });
                }
            }
        }
        siblings
    }

    /// For a role that settles no name. The old certificate's word is taken for what grants little.
    fn unverified_subject(&self, note: &mut Option<String>) -> Name {
        let place = self.place();
        let Some(old) = self.old.first().map(Certificate::subject_name) else {
            let name = self
                .credential
                .cert
                .name()
                .split('.')
                .next()
                .unwrap_or("client");
            *note = Some(format!(
                "unverified: nothing says who {place} was, so it is issued to {name}"
            ));
            return Name::new(name, &[""; 0]);
        };
        let name = if is_privileged(old.common_name()) {
            "unverified"
        } else {
            old.common_name()
        };
        let groups: Vec<_> = old
            .organizations()
            .filter(|group| !is_privileged(group))
            .collect();
        *note = Some(format!(
            "unverified: {place} keeps the name {name} on the word of a certificate that the cluster's CA did not \
             sign; admin groups are dropped"
        ));
        Name::new(name, &groups)
    }

    /// Those of every role in which the file is used.
    fn usages(&self) -> BTreeSet<Usage> {
        let mut usages = BTreeSet::new();
        for pair in &self.machine().credentials {
            if pair.cert.is_at(&self.credential.cert) {
                usages.extend(pair.role.usages());
            }
        }
        usages
    }

    fn server_names(&self, siblings: &[Sibling]) -> Vec<Host> {
        let mut names = vec![Host::parse(&self.machine().node_name)];
        if self.credential.role.is_of_etcd_member() {
            names.extend(["localhost", "127.0.0.1", "::1"].map(Host::parse));
        }
        names.extend(self.names_in_use());
        names.extend(common_names(siblings));
        names
    }

    /// The old certificate's names that `template` lacks, apart from those of servers, which nobody will miss.
    fn dropped_names(&self, template: &Template) -> Vec<&Host> {
        let is_of_server = |name: &Host| {
            self.context
                .cluster
                .control_planes()
                .any(|machine| machine.names.contains(name))
        };
        let old_names = self.old.first().into_iter().flat_map(|leaf| leaf.hosts());
        old_names
            .filter(|name| !template.hosts.contains(name) && !is_of_server(name))
            .collect()
    }

    /// Every name by which its holder is dialled, and every address from which it dials etcd's peers.
    fn names_in_use(&self) -> BTreeSet<Host> {
        let is_this = |pair: &Credential| pair.cert.is_at(&self.credential.cert);
        let mut names = BTreeSet::new();
        let cluster = self.context.cluster;
        for link in cluster.links_presented_by(self.credential.node()) {
            let is_verified =
                link.client.trust.verifies() && link.importance != Importance::Optional;
            if is_verified && link.server_credential().is_some_and(|pair| is_this(pair)) {
                names.extend(link.host().cloned());
            }
            if link.client.credential.as_deref().is_some_and(is_this)
                && let Some(source) = link.dial.as_ref().and_then(|dial| dial.source)
            {
                names.insert(Host::Ip(source));
            }
        }
        names.retain(|name| name.is_valid() && !name.is_unspecified());
        names
    }
}

fn amended(mut template: Template, amendment: &Amendment) -> Template {
    match amendment {
        Amendment::Name(host) => {
            // An address may be there as a DNS name, which Go ignores.
            template
                .hosts
                .retain(|held| held.to_string() != host.to_string());
            template.add_host(host);
        }
        Amendment::Usage(usage) => template = template.with_usage(*usage),
        Amendment::CommonName(name) => template.subject = template.subject.with_common_name(name),
        Amendment::Identity(Identity::User { name, group, .. }) => {
            template.subject = Name::new(name, group.as_slice())
        }
        Amendment::Identity(_) | Amendment::None => {}
    }
    template
}

fn is_privileged(name: &str) -> bool {
    name.contains("admin")
        || PRIVILEGED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The subject that all siblings have, unless it names their node.
fn common_subject<'a>(siblings: &[Sibling<'a>]) -> Option<&'a Name> {
    let names_its_node = |sibling: &Sibling| {
        let subject = sibling.leaf.subject();
        sibling
            .machine
            .names
            .iter()
            .any(|name| subject.contains(&name.to_string()))
    };
    let subject = siblings
        .iter()
        .find(|sibling| !names_its_node(sibling))?
        .leaf
        .subject_name();
    siblings
        .iter()
        .all(|sibling| sibling.leaf.subject_name() == subject)
        .then_some(subject)
}

/// The names that all siblings have. A lone sibling's own names are none of those.
fn common_names(siblings: &[Sibling]) -> Vec<Host> {
    let Some((first, others)) = siblings.split_first() else {
        return Vec::new();
    };
    let mut names = first.leaf.hosts().to_vec();
    if others.is_empty() {
        names.retain(|name| !first.machine.names.contains(name));
    }
    for other in others {
        names.retain(|name| other.leaf.hosts().contains(name));
    }
    names
}
