//! A certificate that its verifier cannot chain to a CA. The odd one out is at fault: the leaf, or the CA file.

use std::cmp::Ordering;
use std::slice;
use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::{BAD_CERTIFICATE, RejectedChain};
use crate::check::remedy::{Amendment, Remedy};
use crate::cluster::{
    ClientAuth, ClusterLink, Credential, FileUse, Launch, Machine, Problem, Server, Trust,
    TrustDomain, TrustStore, TrustVote,
};
use crate::text::some_of;
use crate::x509::{Certificate, Usage, anchor, holds_authority, leads_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum UnknownAuthority {
    ForeignIssuer,
    MissingIntermediate,
    /// The client is given no CA file.
    NoCaFile,
    /// The server is given no CA for its clients.
    NoClientCa,
    /// cert-manager has renewed its CA with a new key, and has left the leaf as it was.
    RenewedCa,
}

impl RuleDefinition for UnknownAuthority {
    const ID: &str = "unknown-authority";
    const MEANING: &str = "A certificate does not lead to a CA that its verifier trusts. Often two CAs have one name, or an \
        intermediate is missing.";
    const LOGS: &str = "verifier: x509: certificate signed by unknown authority\n\
        refused client: remote error: tls: bad certificate, unknown certificate authority, or Unauthorized";
    const FIX: &str = "`kubepki repair` issues it again under the cluster's CA.";
    const BY_HAND: Option<&str> = Some(
        "Have the certificate issued by a CA that its verifier trusts, or give the verifier the CA that signed it.",
    );

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for file in node.loose_files() {
            let Some(leaf) = file.leaf() else { continue };
            let authorities = node.context.trust_index.authorities().iter();
            let namesakes: Vec<_> = authorities
                .filter(|ca| ca.subject_name() == leaf.issuer_name())
                .collect();
            if !namesakes.is_empty() && !namesakes.iter().any(|ca| leaf.is_issued_by(ca)) {
                let what = format!("was signed by another CA named {}", leaf.issuer());
                found.push(file.diagnostic(UnknownAuthority::ForeignIssuer, &what));
            }
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum CaMismatch {
    ForeignCa,
    /// The file has one of the cluster's CAs, and lacks another.
    LacksCa,
    /// Two CAs have as many votes.
    Tie,
    /// The CA signed nothing that is in use, and the right one is nowhere.
    Orphan,
    FrontProxy,
    /// A ConfigMap that hands out the cluster's CA holds another.
    Copy,
}

impl RuleDefinition for CaMismatch {
    const ID: &str = "ca-mismatch";
    const MEANING: &str = "A node's CA differs from the one that the rest of the cluster uses.";
    const LOGS: &str = "both ends: x509: certificate signed by unknown authority (possibly because of \"crypto/rsa: verification error\" …)";
    const FIX: &str = "`kubepki repair` brings the node back to the cluster's CA. In a tie, name the right side with `--trust NODE`.";
    const BY_HAND: Option<&str> = Some(
        "The files are from two different CAs. Remove those of the earlier install, and issue them again.",
    );

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        odd_front_proxy_ca(node).into_iter().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SharedCa {
    Clients,
}

impl RuleDefinition for SharedCa {
    const ID: &str = "shared-ca";
    const MEANING: &str = "etcd trusts the CA of Kubernetes' clients, so any kubelet or user with a certificate can read every secret.";
    const LOGS: &str = "nothing";
    const FIX: &str =
        "Give etcd a CA of its own, or limit its clients with --client-cert-allowed-hostname.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        ca_shared_with_kubernetes(node).into_iter().collect()
    }
}

/// Decides between the leaf and the verifier's CA file `pool`.
pub(super) fn unchained(
    context: &CheckContext,
    link: &ClusterLink,
    rejected: &RejectedChain,
    pool: &Arc<FileUse>,
) -> Vec<Diagnostic> {
    let dispute = Dispute {
        context,
        vote: context
            .trust_index
            .vote(TrustDomain::of(link, rejected.side)),
        pool,
        trusted: pool.certificates(),
        chain: rejected.credential.chain(),
    };
    if let Some(supporters) = dispute.vote.strongest_accepting(&dispute.chain) {
        let other = &supporters.files[0];
        match dispute.support_for_leaf(supporters) {
            Ordering::Greater => return vec![dispute.outvoted_pool(supporters)],
            Ordering::Equal => return vec![tie(context, pool, other), tie(context, other, pool)],
            Ordering::Less => {}
        }
    }
    vec![
        dispute
            .orphaned_pool()
            .unwrap_or_else(|| dispute.odd_leaf(link, rejected)),
    ]
}

/// A chain and a CA file that do not agree.
struct Dispute<'a> {
    context: &'a CheckContext<'a>,
    /// Of all who verify certificates for this purpose.
    vote: &'a TrustVote,
    pool: &'a Arc<FileUse>,
    /// What `pool` holds.
    trusted: Vec<Certificate>,
    chain: Vec<Certificate>,
}

impl Dispute<'_> {
    /// The verifiers' votes decide. If they are even, the side with more certificates in use wins.
    fn support_for_leaf(&self, supporters: &TrustStore) -> Ordering {
        let by_votes = self.vote.balance(|pool| leads_to(pool, &self.chain));
        by_votes.then_with(|| {
            self.vote
                .presenters(&supporters.pool)
                .cmp(&self.vote.presenters(&self.trusted))
        })
    }

    fn outvoted_pool(&self, majority: &TrustStore) -> Diagnostic {
        let is_partly_right = self
            .trusted
            .iter()
            .any(|ca| self.vote.accepts(ca) && holds_authority(&majority.pool, ca));
        let diagnostic = match anchor(&majority.pool, &self.chain) {
            Some(lacking) if is_partly_right => self.incomplete_pool(lacking),
            _ => self.foreign_pool(&majority.pool),
        };
        diagnostic.fact("as found on", majority.found_on(self.context.cluster))
    }

    fn incomplete_pool(&self, lacking: &Certificate) -> Diagnostic {
        let message = format!(
            "{} lacks a CA that the rest of the cluster trusts",
            self.pool.name()
        );
        Diagnostic::at(CaMismatch::LacksCa, self.pool, message)
            .fact("holds", labels(&self.trusted))
            .further_fact("lacks", lacking.label())
            .healed_by(Remedy::AddCa(self.pool.clone(), lacking.clone()))
    }

    fn foreign_pool(&self, right: &[Certificate]) -> Diagnostic {
        let message = format!(
            "{} holds another CA than the rest of the cluster",
            self.pool.name()
        );
        Diagnostic::at(CaMismatch::ForeignCa, self.pool, message)
            .fact("holds", labels(&self.trusted))
            .fact("cluster uses", labels(right) + self.namesake_note())
            .healed_by(Remedy::ReplaceCas(self.pool.clone(), right.to_vec()))
            .with_stray_cas(self.trusted.clone())
    }

    /// A CA file that signs nothing in use is at fault, even with nobody to outvote it.
    fn orphaned_pool(&self) -> Option<Diagnostic> {
        let index = &self.context.trust_index;
        if index.is_in_use(&self.trusted) {
            return None;
        }
        // A single leaf is as likely to be the stray one.
        let issuer = self.chain.last()?.issuer_name();
        let leaves = self
            .vote
            .credentials
            .values()
            .filter_map(|credential| credential.leaf());
        if leaves.filter(|leaf| leaf.issuer_name() == issuer).count() < 2 {
            return None;
        }
        // A CA whose key is at hand may be a new one that somebody has begun to move to.
        let has_key = self
            .trusted
            .iter()
            .any(|ca| index.key_for(ca.public_key()).is_some());
        let is_namesake = self.trusted.iter().any(|ca| ca.subject_name() == issuer);
        match self.issuer_elsewhere() {
            Some((right, _)) if is_namesake || !has_key => {
                Some(self.foreign_pool(slice::from_ref(right)))
            }
            None if !has_key => {
                let message = format!(
                    "{} holds a CA that signed none of the certificates in use",
                    self.pool.name()
                );
                let diagnostic = Diagnostic::at(CaMismatch::Orphan, self.pool, message)
                    .fact("holds", labels(&self.trusted))
                    .fact("needed", issuer.to_string())
                    .with_fix("restore the CA's certificate from a backup or another node");
                Some(diagnostic)
            }
            _ => None,
        }
    }

    fn odd_leaf(&self, link: &ClusterLink, rejected: &RejectedChain) -> Diagnostic {
        let issuer = self
            .chain
            .last()
            .map(Certificate::issuer)
            .unwrap_or_default();
        let issued_by = match self.issuer_elsewhere() {
            Some((ca, file)) => format!("{}, the CA in {}", ca.label(), file.path()),
            None => issuer,
        };
        let (code, what) = if self.lacks_intermediate() {
            (
                UnknownAuthority::MissingIntermediate,
                "without its intermediate CA",
            )
        } else {
            (UnknownAuthority::ForeignIssuer, "from another CA")
        };
        let message = format!(
            "{} presents a certificate {what}",
            self.context.presenter(link, rejected.side)
        );
        Diagnostic::at(code, &rejected.credential.cert, message)
            .fact("issued by", issued_by)
            .fact("trusted", labels(&self.trusted) + self.namesake_note())
            .healed_by(Remedy::Reissue(
                rejected.credential.clone(),
                Amendment::None,
            ))
    }

    fn lacks_intermediate(&self) -> bool {
        let Some(top) = self.chain.last() else {
            return false;
        };
        let mut intermediates = self.context.trust_index.intermediates().iter();
        intermediates.any(|ca| top.is_issued_by(ca) && leads_to(&self.trusted, slice::from_ref(ca)))
    }

    /// The CA that the chain leads to, if that is trusted for any purpose, and a file that holds it.
    fn issuer_elsewhere(&self) -> Option<(&Certificate, &Arc<FileUse>)> {
        let mut stores = self.context.trust_index.stores();
        stores.find_map(|store| Some((anchor(&store.pool, &self.chain)?, &store.files[0])))
    }

    /// Why a trusted CA that has the name of the chain's issuer does not verify it.
    fn namesake_note(&self) -> &'static str {
        let Some(top) = self.chain.last() else {
            return "";
        };
        let mut namesakes = self
            .trusted
            .iter()
            .filter(|ca| ca.subject() == top.issuer())
            .peekable();
        if namesakes.peek().is_none() {
            ""
        } else if namesakes.any(|ca| top.check_signature(ca.public_key()).is_ok()) {
            "; same key and same name, but the name is written in another string type, as openssl writes it, and Go compares bytes"
        } else {
            "; same name, different key: the installer probably ran twice"
        }
    }
}

fn tie(context: &CheckContext, file: &FileUse, other: &FileUse) -> Diagnostic {
    let cluster = context.cluster;
    let other_node = &cluster.machines[other.node()].name;
    let message = format!(
        "{} holds another CA than {other_node}, and neither side has a majority",
        file.name()
    );
    let other_side = format!(
        "{} in {}",
        labels(&other.certificates()),
        cluster.locate(&other.location)
    );
    let diagnostic = Diagnostic::at(CaMismatch::Tie, file, message)
        .fact("holds", labels(&file.certificates()))
        .fact("other side", other_side)
        .with_stray_cas(file.certificates());
    left_to_operator(diagnostic)
}

/// The advice for a tie.
pub(super) fn left_to_operator(diagnostic: Diagnostic) -> Diagnostic {
    diagnostic
        .with_fix("decide which node is right")
        .with_command("then run `kubepki repair --trust NODE`")
}

pub(in crate::check) fn labels(pool: &[Certificate]) -> String {
    some_of(pool.iter().map(Certificate::label))
}

/// The node `verifier` has no CA file for `credential`, and its system's roots are not read.
pub(in crate::check) fn check_system_roots(
    judge: &mut Judge,
    credential: &Credential,
    side: Usage,
    verifier: usize,
) {
    let machines = &judge.cluster.machines;
    let mut pools = machines[credential.node()].pools();
    if side == Usage::Server
        && pools.any(|pool| leads_to(&pool.certificates(), &credential.chain()))
    {
        judge.doubt(PrivateCaUnnamed);
    }
    judge.lacks(format_args!(
        "the system roots of {}, since no CA file is set",
        machines[verifier].name
    ));
}

/// The client trusts only its system's roots, and the server's certificate is from one of the cluster's own CAs.
#[derive(Debug)]
struct PrivateCaUnnamed;

impl LinkFault for PrivateCaUnnamed {
    fn diagnose(&self, _: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let client = &link.client;
        let message = format!(
            "{} is given no CA file, and the server's certificate is from a private CA",
            client.name()
        );
        let diagnostic = Diagnostic::at_setting(
            UnknownAuthority::NoCaFile,
            client.node,
            &client.origin,
            message,
        )
        .client_logs("x509: certificate signed by unknown authority")
        .server_logs(BAD_CERTIFICATE)
        .with_fix("name the CA file, unless the node's system roots hold that CA");
        vec![diagnostic]
    }
}

/// Fails the link if Kubernetes has no CA for its clients, so that a certificate authenticates nobody.
pub(in crate::check) fn has_client_ca(judge: &mut Judge, server: &Arc<Server>) -> bool {
    if server.client_auth != ClientAuth::Request
        || !matches!(server.trust, Trust::System)
        || judge.link.client.has_token
    {
        return true;
    }
    // A setting that was not seen may well exist, unless the whole configuration was read.
    let mut problems = judge.cluster.machines[server.node].problems.iter();
    if !matches!(
        server.program.launch,
        Launch::Unit(_) | Launch::StaticPod(_)
    ) || problems.any(Problem::leaves_program_unknown)
    {
        return true;
    }
    judge.fail(ClientCaUnnamed(server.clone()));
    false
}

#[derive(Debug)]
struct ClientCaUnnamed(Arc<Server>);

impl LinkFault for ClientCaUnnamed {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let Server { node, program, .. } = &*self.0;
        let message = format!(
            "{} is given no CA for its clients, so no certificate signs anyone in",
            program.name
        );
        let diagnostic = Diagnostic::at_setting(
            UnknownAuthority::NoClientCa,
            *node,
            &program.origin(),
            message,
        )
        .client_logs("Unauthorized, or forbidden for system:anonymous")
        .with_fix("set --client-ca-file, or the kubelet's authentication.x509.clientCAFile");
        vec![diagnostic]
    }
}

/// Each API server verifies only its own front proxy, so no link shows that they disagree.
fn odd_front_proxy_ca(node: &NodeContext) -> Option<Diagnostic> {
    let chain = node
        .machine
        .api
        .as_ref()?
        .front_proxy
        .as_ref()?
        .client
        .credential
        .as_ref()?
        .chain();
    let file = front_proxy_pool(node.machine)?;
    let mut layouts = node.machine.layouts.iter();
    if layouts.any(|layout| layout.has_front_proxy_ca_per_node)
        || !leads_to(&file.certificates(), &chain)
    {
        return None;
    }
    let mut accepting = 0;
    let mut refusing = Vec::new();
    for other in node
        .context
        .cluster
        .machines
        .iter()
        .filter_map(front_proxy_pool)
    {
        let pool = other.certificates();
        if leads_to(&pool, &chain) {
            accepting += 1;
        } else if !pool.is_empty() {
            refusing.push(pool);
        }
    }
    if refusing.len() <= accepting {
        return None;
    }
    let diagnostic = Diagnostic::at(CaMismatch::FrontProxy, file, "this API server has a front-proxy CA of its own")
        .fact("cluster uses", labels(&refusing[0]))
        .with_fix("copy the front-proxy CA from another API server, then repair: aggregated APIs may trust only that one");
    Some(diagnostic.warning())
}

fn front_proxy_pool(machine: &Machine) -> Option<&Arc<FileUse>> {
    machine
        .api
        .as_ref()?
        .front_proxy
        .as_ref()?
        .server
        .trust
        .file()
}

fn ca_shared_with_kubernetes(node: &NodeContext) -> Option<Diagnostic> {
    let etcd = &node.machine.etcd.first()?.clients;
    let file = etcd.trust.file()?;
    if etcd.allowed_hosts.is_some() {
        return None;
    }
    let machines = node.context.cluster.machines.iter();
    let of_kubernetes = machines.filter_map(|machine| machine.api.as_ref()?.server.trust.file());
    let shared = of_kubernetes
        .flat_map(|pool| pool.material.certificates())
        .find(|ca| file.holds_authority(ca))?;
    let installer = if node.machine.layouts.iter().any(|layout| layout.has_one_ca) {
        "sets it up this way"
    } else {
        "does not ask for this"
    };
    let message = "etcd admits every client of Kubernetes, since one CA signs for both";
    let diagnostic = Diagnostic::at(SharedCa::Clients, file, message)
        .fact("CA", shared.label())
        .fact("installer", installer);
    Some(diagnostic.warning())
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_leaf_from_a_namesake_ca_is_at_fault_and_its_verifiers_are_not() {
        let mut cluster = kubeadm(3);
        cluster.estrange("cp2", &pki("etcd/peer.crt")).unwrap();
        assert_eq!(
            findings(&cluster),
            ["error[unknown-authority] foreign-issuer at cp2:/etc/kubernetes/pki/etcd/peer.crt"]
        );
    }

    #[test]
    fn a_front_proxy_ca_of_its_own_is_odd_unless_the_installer_makes_one_on_each_node() {
        let mut cluster = kubeadm(3);
        reinstall(&mut cluster, "cp2", "front-proxy");
        let odd = "warning[ca-mismatch] front-proxy at cp2:/etc/kubernetes/pki/front-proxy-ca.crt"
            .to_string();
        assert!(findings(&cluster).contains(&odd));
        let ca = cluster.text("cp2", &pki("ca.crt"));
        cluster.put("cp2", "/var/lib/k0s/pki/ca.crt", ca);
        assert!(!findings(&cluster).contains(&odd));
    }

    #[test]
    fn the_servers_outvote_any_number_of_workers_with_cas_of_their_own() {
        let now = kubeadm(1).now;
        let mut cluster = Sample::kubeadm(
            now,
            crate::KeyAlgorithm::EcdsaP256,
            "10.88.0.",
            "k8s.test",
            1,
            20,
        )
        .unwrap();
        for number in 1..=20 {
            let (ca, _) = cluster.new_authority("kubernetes").unwrap();
            cluster.put(
                &format!("w{number}"),
                &pki("ca.crt"),
                ca.certificate().to_pem(),
            );
        }
        let found = findings(&cluster);
        assert_eq!(found.len(), 20);
        assert!(
            found
                .iter()
                .all(|line| line.starts_with("error[ca-mismatch] foreign-ca at w")),
            "{found:?}"
        );
    }

    #[test]
    fn a_node_with_a_ca_of_its_own_is_outvoted_by_two_and_tied_with_one() {
        let with_odd_node = |control_planes| {
            let mut cluster = kubeadm(control_planes);
            reinstall(&mut cluster, "cp2", "etcd");
            findings(&cluster)
        };
        assert_eq!(
            with_odd_node(3),
            ["error[ca-mismatch] foreign-ca at cp2:/etc/kubernetes/pki/etcd/ca.crt"]
        );
        assert_eq!(
            with_odd_node(2),
            [
                "error[ca-mismatch] tie at cp1:/etc/kubernetes/pki/etcd/ca.crt",
                "error[ca-mismatch] tie at cp2:/etc/kubernetes/pki/etcd/ca.crt"
            ]
        );
    }
}
