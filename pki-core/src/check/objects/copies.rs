//! The cluster's copies of its own CA, names and keys. Nothing refreshes most of them.

use std::collections::HashMap;
use std::sync::Arc;

use super::location;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::remedy::Remedy;
use crate::check::rules::authority::{CaMismatch, labels};
use crate::check::rules::dates::Expired;
use crate::check::rules::identity::NameNotAllowed;
use crate::check::rules::names::SanMissing;
use crate::check::rules::other::TokenRejected;
use crate::check::rules::tokens::SaKeyMismatch;
use crate::cluster::objects::system::{self, CLUSTER_INFO, KUBEADM_CONFIG, PROXY_CAS, PROXY_NAMES};
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::Node;
use crate::snapshot::objects::{ApiServerFiles, Objects};
use crate::text::{count, join, shell_word, some_of};
use crate::time::Time;
use crate::x509::{Certificate, Go, Host, holds_authority, leads_to};

const UNKNOWN_AUTHORITY: &str = "x509: certificate signed by unknown authority";

struct Copies<'a> {
    node: &'a Node,
    objects: &'a Objects,
    /// Empty if no nodes of this cluster were given.
    api_servers: &'a [ApiServerFiles],
    now: Time,
}

pub(super) fn diagnose(context: &CheckContext, objects: &Objects) -> Vec<Diagnostic> {
    let control_plane = context.cluster.snapshot.control_plane.as_deref();
    let copies = Copies {
        node: context.cluster.node(0),
        objects,
        api_servers: control_plane.map_or(&[], |files| &files.api_servers),
        now: context.now,
    };
    let right = copies.clusters_cas();
    let mut found = Vec::new();
    found.extend(copies.cluster_info(&right));
    found.extend(copies.root_cas(&right));
    found.extend(copies.endpoints());
    found.extend(copies.unconfigured_names());
    found.extend(copies.front_proxy());
    let key_ids = control_plane.map_or(&objects.system.token_key_ids, |files| &files.token_key_ids);
    found.extend(legacy_tokens(objects, key_ids));
    found
}

impl Copies<'_> {
    fn in_cluster_info(&self) -> Vec<Certificate> {
        self.node
            .file(CLUSTER_INFO)
            .map(|file| system::embedded_cas(&file.content))
            .unwrap_or_default()
    }

    /// By the best evidence: the API servers' own files, the CA by which kubepki reached one, or what most pods get.
    fn clusters_cas(&self) -> Vec<Certificate> {
        let mut of_servers: Vec<Certificate> = Vec::new();
        for ca in self
            .api_servers
            .iter()
            .filter_map(|server| server.ca.as_ref())
        {
            if !holds_authority(&of_servers, ca) {
                of_servers.push(ca.clone());
            }
        }
        let mut votes = HashMap::new();
        for (_, content) in system::root_cas(self.node) {
            votes.entry(content.bytes()).or_insert((0, content)).0 += 1;
        }
        let most = votes
            .into_iter()
            .max_by_key(|(bytes, (votes, _))| (*votes, *bytes));
        let handed_out: Vec<Certificate> = most
            .iter()
            .flat_map(|(_, (_, content))| content.material().certificates())
            .cloned()
            .collect();
        if !of_servers.is_empty() {
            // Nodes that disagree about their CA have a finding of their own, and are no evidence until it is mended.
            let is_agreed = of_servers.len() == 1
                || of_servers.iter().all(|ca| holds_authority(&handed_out, ca));
            return if is_agreed { of_servers } else { handed_out };
        }
        let has_verified = |cas: &[Certificate]| {
            cas.iter()
                .any(|ca| self.objects.system.verified_by.contains(&ca.fingerprint()))
        };
        let announced = self.in_cluster_info();
        if has_verified(&announced) && !has_verified(&handed_out) {
            announced
        } else {
            handed_out
        }
    }

    /// Whether those who trust `held` can verify the API server, as far as `right` tells.
    fn works(&self, held: &[Certificate], right: &[Certificate]) -> bool {
        let is_held = |ca: &Certificate| {
            held.iter().any(|own| {
                own.is_same_authority(ca) && own.not_after() >= self.now.min(ca.not_after())
            })
        };
        right.is_empty() || right.iter().any(is_held)
    }

    fn wrong_ca(
        &self,
        path: &str,
        held: &[Certificate],
        right: &[Certificate],
        consequence: &str,
    ) -> Diagnostic {
        let name = ObjectName::of(path)
            .map(|object| object.name)
            .unwrap_or_default();
        let diagnostic = if right.iter().any(|ca| holds_authority(held, ca)) {
            Diagnostic::new(
                Expired::Ca,
                location(path),
                format!("{name} holds an issue of the CA that has expired, so {consequence}"),
            )
        } else {
            Diagnostic::new(
                CaMismatch::Copy,
                location(path),
                format!("{name} holds another CA than the cluster, so {consequence}"),
            )
            .client_logs(UNKNOWN_AUTHORITY)
        };
        diagnostic
            .fact("holds", labels(held))
            .fact("cluster uses", labels(right))
    }

    fn cluster_info(&self, right: &[Certificate]) -> Option<Diagnostic> {
        let held = self.in_cluster_info();
        if held.is_empty() || self.works(&held, right) {
            return None;
        }
        let diagnostic = self.wrong_ca(CLUSTER_INFO, &held, right, "no node can join");
        Some(diagnostic.healed_by(Remedy::EmbedCas(location(CLUSTER_INFO), right.to_vec())))
    }

    /// They all come from one file, so they have one finding.
    fn root_cas(&self, right: &[Certificate]) -> Option<Diagnostic> {
        let mut wrong: Vec<(Arc<str>, Vec<Certificate>)> = Vec::new();
        for (path, content) in system::root_cas(self.node) {
            let held: Vec<_> = content.material().certificates().cloned().collect();
            if !self.works(&held, right) {
                wrong.push((path, held));
            }
        }
        let (path, held) = wrong.first()?;
        let diagnostic = self
            .wrong_ca(path, held, right, "pods cannot verify the API server")
            .fact("found in", count(wrong.len(), "namespace"));
        Some(diagnostic.with_fix(
            "the controller manager writes it, from the --root-ca-file that it read at its start: restart every \
             controller manager, and then the pods",
        ))
    }

    /// A name that only some API servers lack is their fault, and has a finding there.
    fn endpoints(&self) -> Vec<Diagnostic> {
        let leaves: Vec<_> = self
            .api_servers
            .iter()
            .filter_map(|server| server.chain.first())
            .collect();
        let configured = self.objects.system.api_names.as_deref().unwrap_or_default();
        let mut found = Vec::new();
        for (path, host) in &self.objects.system.endpoints {
            let is_valid =
                |leaf: &&Certificate| leaf.check_host(&Host::parse(host), Go::ASSUMED).is_ok();
            let is_own = |server: &ApiServerFiles| server.own_names.contains(&Host::parse(host));
            if leaves.is_empty()
                || leaves.iter().any(is_valid)
                || self.api_servers.iter().any(is_own)
            {
                continue;
            }
            let who = if **path == *CLUSTER_INFO {
                "joining nodes dial"
            } else {
                "kube-proxy dials"
            };
            let message = format!(
                "{who} {host}, and no API server that was given has a certificate for that"
            );
            let mut diagnostic = Diagnostic::new(SanMissing::Name, location(path), message)
                .fact("valid for", some_of(leaves[0].hosts()))
                .with_fix("correct the server's address in it")
                .with_command(format!(
                    "or if that is right, run `kubepki renew --add-san {}`",
                    shell_word(host)
                ));
            // It may be the address of a control plane that was not given.
            if Host::parse(host).ip().is_some() && !configured.contains(host) {
                diagnostic = diagnostic.warning();
            }
            found.push(diagnostic);
        }
        found
    }

    /// kubeadm copies names from the old certificate when it renews, and takes them from here when a node joins.
    fn unconfigured_names(&self) -> Option<Diagnostic> {
        let configured = self.objects.system.api_names.as_ref()?;
        let server = self
            .api_servers
            .iter()
            .find(|server| !server.chain.is_empty())?;
        let is_usual =
            |name: &str| name == "localhost" || name.split('.').next() == Some("kubernetes");
        let is_of_node = |name: &str| {
            self.api_servers
                .iter()
                .any(|any| any.own_names.contains(&Host::parse(name)))
        };
        let names = server.chain[0].dns_names();
        let lacking: Vec<_> = names
            .filter(|name| {
                !is_usual(name) && !is_of_node(name) && !configured.iter().any(|it| it == name)
            })
            .collect();
        let flags = join(
            lacking
                .iter()
                .map(|name| format!("--add-san {}", shell_word(name))),
            " ",
        );
        let message = format!(
            "certSANs lacks {}, so a control plane that joins will lack that too",
            some_of(&lacking)
        );
        let diagnostic = Diagnostic::new(SanMissing::Name, location(KUBEADM_CONFIG), message)
            .fact("as found on", server.node.to_string())
            .with_command(format!("`kubepki renew {flags}` adds it there"));
        (!lacking.is_empty()).then(|| diagnostic.warning())
    }

    /// Aggregated APIs verify the API server against what it has published.
    fn front_proxy(&self) -> Option<Diagnostic> {
        const FIX: &str = "each API server adds its own settings there: restart the one on that node, and then the aggregated APIs' pods";
        let mut callers = self.objects.callers.iter();
        callers.find(|caller| {
            ObjectName::of(&caller.bundle).is_some_and(|it| it.kind == ObjectKind::ApiService)
        })?;
        let material = self.node.file(PROXY_CAS)?.content.material();
        let held: Vec<_> = material
            .certificates()
            .filter(|ca| ca.not_after() >= self.now)
            .cloned()
            .collect();
        if held.is_empty() {
            let message = "aggregated APIs are given no valid CA for the API server's front proxy";
            let diagnostic = Diagnostic::new(CaMismatch::FrontProxy, location(PROXY_CAS), message);
            return Some(diagnostic.with_fix(
                "mend the API servers' --requestheader-client-ca-file, and they publish it there",
            ));
        }
        let names = &self.objects.system.proxy_names;
        for server in self.api_servers {
            let Some(leaf) = server.proxy_chain.first() else {
                continue;
            };
            let name = leaf.subject_name().common_name();
            let diagnostic = if !leads_to(&held, &server.proxy_chain) {
                let message = format!(
                    "aggregated APIs do not trust the front proxy of {}",
                    server.node
                );
                Diagnostic::new(CaMismatch::FrontProxy, location(PROXY_CAS), message)
                    .fact("holds", labels(&held))
                    .server_logs(format!(
                        "Unable to authenticate the request: {UNKNOWN_AUTHORITY}"
                    ))
            } else if !names.is_empty() && !names.iter().any(|allowed| allowed == name) {
                let message = format!(
                    "aggregated APIs do not allow {name}, the front proxy of {}",
                    server.node
                );
                Diagnostic::new(NameNotAllowed::CommonName, location(PROXY_NAMES), message)
                    .fact("allowed", some_of(names))
            } else {
                continue;
            };
            return Some(diagnostic.with_fix(FIX));
        }
        None
    }
}

/// Nothing shows whether anyone still uses such a token, so these are warnings.
fn legacy_tokens(objects: &Objects, key_ids: &[String]) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for token in &objects.tokens {
        let at = location(&token.secret.key_path("token"));
        let is_of_other_key = token
            .key_id
            .as_ref()
            .is_some_and(|id| !key_ids.is_empty() && !key_ids.contains(id));
        let diagnostic = if is_of_other_key {
            Diagnostic::new(SaKeyMismatch::LegacyToken, at, "the token was signed with a key that the API server no longer has")
                .with_fix("remove the key token from the Secret, and the controller manager fills in a new one; then hand that to its users")
        } else if token.is_invalidated {
            Diagnostic::new(TokenRejected::Invalidated, at, "the token went unused for too long, and the API server refuses it")
                .with_fix("delete the Secret; or to use it again, remove the label kubernetes.io/legacy-token-invalid-since")
        } else {
            continue;
        };
        found.push(diagnostic.client_logs("Unauthorized").warning());
    }
    found
}
