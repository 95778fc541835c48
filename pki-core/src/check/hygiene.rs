//! Findings that belong to a node or a file, not to a connection.

use std::sync::Arc;

use super::blame::Blame;
use super::census::anchor;
use super::draft::{Draft, Drafts, Remedy};
use crate::cluster::{Demand, FileUse, Holds, Machine, Program};
use crate::config::path::{file_name, key_beside};
use crate::home::{DUE, PENDING_JOURNAL};
use crate::layout::Role;
use crate::snapshot::{Entry, Node, Stat};
use crate::text::some_of;
use crate::x509::Certificate;
use crate::{Rule, Severity, Time, time};

/// Tokens and leases go wrong well before certificates do.
const TOLERATED_SKEW_SECONDS: u64 = 30;

impl Blame<'_> {
    pub(super) fn inspect_nodes(&self, horizon: Time, drafts: &mut Drafts) {
        let mut offsets: Vec<_> = self
            .cluster
            .snapshot
            .nodes
            .iter()
            .filter(|node| node.facts.is_live)
            .map(|node| node.facts.clock_offset)
            .chain([0])
            .collect();
        offsets.sort_by_key(|offset| (*offset, offset.abs()));
        let usual_offset = offsets[offsets.len() / 2..offsets.len() / 2 + 1]
            .iter()
            .chain(&offsets[(offsets.len() - 1) / 2..][..1])
            .copied()
            .min_by_key(|offset| offset.abs());
        for (machine, node) in self.cluster.machines.iter().zip(&self.cluster.snapshot.nodes) {
            let found = (machine.problems.iter().map(|problem| Draft::of_problem(machine.index, problem)))
                .chain(machine.files.iter().filter_map(|file| self.unusable(file)))
                .chain(machine.credentials.iter().filter(|own| own.has_wrong_key()).map(|own| self.wrong_key(own)))
                .chain(self.signers(machine))
                .chain(self.ca_keys(machine, node))
                .chain(machine.files.iter().filter_map(|file| forbidden(node, file)))
                .chain(exposed_keys(machine, node))
                .chain(open_listeners(machine))
                .chain(self.shared_ca(machine))
                .chain(self.front_proxy_ca(machine))
                .chain(self.strays(machine, node, horizon))
                .chain(state(machine, node, usual_offset.unwrap_or(0)));
            for draft in found {
                drafts.add(self.reconsider(draft, &[]));
            }
        }
        self.cluster.problems.iter().for_each(|(node, problem)| drafts.add(Draft::of_problem(*node, problem)));
    }

    fn signers<'m>(&'m self, machine: &'m Machine) -> impl Iterator<Item = Draft> {
        machine.credentials.iter().filter(|own| own.role == Role::Ca).filter_map(|signer| {
            let (all, name) = (signer.cert.certificates(), file_name(&signer.cert.path));
            if all.len() > 1 {
                let draft = Draft::at(
                    Rule::FileMalformed,
                    "signing-bundle",
                    &signer.cert,
                    format!("{name} is a bundle, and the controller manager signs only with a single CA"),
                );
                let draft = draft.logging(format!("expected 1 certificate, found {}", all.len()), "");
                return Some(draft.advising(format!(
                    "point {} at a file that holds only the signing CA",
                    signer.cert.origin.name()
                )));
            }
            let ca = all.first().filter(|ca| ca.not_after() < self.now)?;
            let draft = Draft::at(
                Rule::Expired,
                "ca",
                &signer.cert,
                format!("the CA in {name} expired {}", ca.not_after().relative_to(self.now)),
            );
            Some(draft.logging("the signer has expired", "").healed_by(Remedy::Extend(ca.clone())))
        })
    }

    /// Nothing loads such a key, but the next renewal would.
    fn ca_keys<'m>(&'m self, machine: &'m Machine, node: &'m Node) -> impl Iterator<Item = Draft> {
        machine.files.iter().filter(|file| file.is_pool() && file.field.is_none() && file.problem.is_none()).filter_map(
            |file| {
                let path: Arc<str> = key_beside(&file.path).into();
                let key = node.file(&path).filter(|_| machine.others.contains(&path))?.content.material().key().ok()?;
                let belongs = file.material.certificates().any(|ca| ca.public_key() == key.public_key());
                let message = format!("{} is not the key of any CA in {}", file_name(&path), file_name(&file.path));
                (!belongs).then(|| {
                    Draft::new(Rule::KeyMismatch, "unused-ca-key", file.node, &path, message)
                        .capped(Severity::Warning)
                        .advising("restore it from another node before you renew anything here")
                })
            },
        )
    }

    fn shared_ca(&self, machine: &Machine) -> Option<Draft> {
        let server = &machine.etcd.first()?.clients;
        let file = server.trust.file().filter(|_| server.allowed_hosts.is_none())?;
        let of_kubernetes = self.cluster.machines.iter().filter_map(|other| other.api.as_ref()?.server.trust.file());
        let shared = of_kubernetes
            .flat_map(|other| other.material.certificates())
            .find(|ca| file.material.certificates().any(|own| own.is_same_authority(ca)))?;
        let draft = Draft::at(
            Rule::SharedCa,
            "clients",
            file,
            "etcd admits every client of Kubernetes, since one CA signs for both",
        );
        let is_by_design = machine.layouts.iter().any(|layout| layout.has_one_ca);
        Some(
            draft
                .fact("CA", shared.label())
                .fact("installer", if is_by_design { "sets it up this way" } else { "does not ask for this" })
                .capped(Severity::Warning),
        )
    }

    /// Each API server verifies only its own front proxy, so no link shows that they disagree.
    fn front_proxy_ca(&self, machine: &Machine) -> Option<Draft> {
        let pool = |machine: &Machine| Some(machine.api.as_ref()?.front_proxy.as_ref()?.1.trust.file()?.certificates());
        let (client, server) = machine.api.as_ref()?.front_proxy.as_ref()?;
        let chain = client.credential.as_ref()?.cert.certificates();
        anchor(&pool(machine)?, &chain)?;
        let (with, against): (Vec<_>, Vec<_>) = self
            .cluster
            .machines
            .iter()
            .filter_map(pool)
            .filter(|pool| !pool.is_empty())
            .partition(|pool| anchor(pool, &chain).is_some());
        let draft = Draft::at(
            Rule::CaMismatch,
            "front-proxy",
            server.trust.file()?,
            "this API server has a front-proxy CA of its own",
        );
        let draft = draft.advising(
            "copy the front-proxy CA from another API server, then repair: aggregated APIs may trust only that one",
        );
        (against.len() > with.len()).then(|| {
            draft.fact("cluster uses", some_of(against[0].iter().map(Certificate::label))).capped(Severity::Warning)
        })
    }

    /// Loose files were named by the operator, so they are judged even where their role is unknown.
    fn strays(&self, machine: &Machine, node: &Node, horizon: Time) -> Vec<Draft> {
        let mut found = Vec::new();
        for path in machine.others.iter().filter(|_| node.is_loose()) {
            let Some(material) = node.file(path).map(|file| file.content.material()) else { continue };
            let most = if machine.programs.is_empty() { Severity::Error } else { Severity::Info };
            let mut add = |rule, detail, what: String, severity: Severity| {
                found.push(
                    Draft::new(rule, detail, machine.index, path, format!("{} {what}", file_name(path)))
                        .capped(severity.min(most)),
                );
            };
            let looks_like_pem = [".crt", ".pem", ".key"].iter().any(|end| path.ends_with(end));
            let Some(cert) = material.certificates().next() else {
                if let Some(flaw) = material.damage().filter(|_| looks_like_pem) {
                    add(Rule::FileMalformed, flaw.detail, flaw.message.clone(), Severity::Error);
                }
                continue;
            };
            match cert.not_after() {
                end if end < self.now => {
                    add(Rule::Expired, "leaf", format!("expired {}", end.relative_to(self.now)), Severity::Error)
                }
                end if end <= horizon => {
                    add(Rule::Expiring, "leaf", format!("expires {}", end.relative_to(self.now)), Severity::Warning)
                }
                _ if cert.not_before() > self.now => add(
                    Rule::NotYetValid,
                    "leaf",
                    format!("only becomes valid {}", cert.not_before().relative_to(self.now)),
                    Severity::Error,
                ),
                _ => {}
            }
            if node
                .file(&key_beside(path))
                .and_then(|file| file.content.material().key().ok())
                .is_some_and(|key| key.public_key() != cert.public_key())
            {
                add(
                    Rule::KeyMismatch,
                    "pair",
                    format!("does not belong to {}", file_name(&key_beside(path))),
                    Severity::Error,
                );
            }
            let namesakes: Vec<_> =
                self.authorities().iter().filter(|ca| ca.subject_name() == cert.issuer_name()).collect();
            if !namesakes.is_empty() && !namesakes.iter().any(|ca| cert.is_issued_by(ca)) {
                add(
                    Rule::UnknownAuthority,
                    "foreign-issuer",
                    format!("was signed by another CA named {}", cert.issuer()),
                    Severity::Error,
                );
            }
        }
        found
    }
}

fn state(machine: &Machine, node: &Node, usual_offset: i64) -> Vec<Draft> {
    let whole = |rule, detail, message: String| {
        Draft::new(rule, detail, machine.index, &"".into(), message).capped(Severity::Warning)
    };
    let mut found = Vec::new();
    if let Some(why) = &node.facts.unreachable {
        found.push(
            whole(Rule::Unreachable, "node", format!("{} could not be read", machine.name))
                .fact("because", why)
                .advising("make the node reachable, and check again"),
        );
    }
    let skew = node.facts.clock_offset - usual_offset;
    if node.facts.is_live && skew.unsigned_abs() > TOLERATED_SKEW_SECONDS {
        let way = if skew > 0 { "ahead" } else { "behind" };
        found.push(whole(
            Rule::ClockSkew,
            way,
            format!("the clock of {} is {} {way}", machine.name, time::span(skew.unsigned_abs())),
        ));
    }
    for (path, fingerprint) in &node.facts.deployed {
        if node
            .file(path)
            .and_then(|file| file.content.material().certificates().next())
            .is_some_and(|cert| cert.fingerprint() != *fingerprint)
        {
            let draft = Draft::new(
                Rule::StaleCert,
                "state-file",
                machine.index,
                &path.as_str().into(),
                format!("{} differs from cluster.rkestate", file_name(path)),
            );
            found.push(
                draft
                    .advising(
                        "RKE deploys the state's copy: check that this is the current state, then `rke cert rotate`",
                    )
                    .capped(Severity::Warning),
            );
        }
    }
    if matches!(node.entry(PENDING_JOURNAL), Entry::File(_)) {
        found.push(Draft::new(
            Rule::InterruptedChange,
            "journal",
            machine.index,
            &PENDING_JOURNAL.into(),
            "a change to this node was begun and not finished",
        ));
    }
    for name in &machine.due_restarts {
        let message = format!("the files of {name} were changed, and its restart was not finished");
        let draft =
            Draft::new(Rule::InterruptedChange, "restart", machine.index, &format!("{DUE}/{name}").into(), message);
        let advice = "run `kubepki repair --apply --restart`; or restart it yourself, and delete this file";
        found.push(draft.advising(advice).capped(Severity::Warning));
    }
    found
}

fn exposed_keys<'m>(machine: &'m Machine, node: &'m Node) -> impl Iterator<Item = Draft> + 'm {
    let used = machine.files.iter().filter(|file| file.holds == Holds::Key).map(|file| &file.path);
    used.chain(&machine.others).filter_map(|path| {
        let file = node.file(path).filter(|file| file.stat.mode & 0o004 != 0 && file.content.is_secret())?;
        let draft = Draft::new(
            Rule::KeyExposed,
            "mode",
            machine.index,
            path,
            format!("every user can read the key in {}", file_name(path)),
        );
        Some(Draft {
            real: file.real.clone(),
            ..draft.fact("mode", format!("{:04o}", file.stat.mode)).capped(Severity::Warning)
        })
    })
}

fn open_listeners(machine: &Machine) -> impl Iterator<Item = Draft> {
    let etcd = machine.etcd.iter().flat_map(|member| [&member.clients, &member.peers]);
    etcd.chain(machine.kubelet.iter().map(|kubelet| &kubelet.server)).filter_map(|server| {
        let is_exposed = |url: &&crate::config::url::Url| !url.host.is_loopback() || url.host.is_unspecified();
        let url = server.listens.iter().filter(is_exposed).find(|url| !url.tls || server.demand == Demand::Never)?;
        let message = format!("{} lets anyone in on port {}", server.program.name, url.port);
        let draft = Draft::at_setting(
            Rule::NoClientAuth,
            if url.tls { "no-ca" } else { "plain-http" },
            machine.index,
            &server.listen_origin,
            message,
        );
        Some(draft.fact("listener", url.to_string()).capped(Severity::Warning)).filter(|_| !server.program.is_assumed)
    })
}

/// Only on the node itself, since a copy need not keep owners.
fn forbidden(node: &Node, file: &FileUse) -> Option<Draft> {
    let Program { user: Some(user), name, .. } = &**file.reader.as_ref().filter(|_| node.facts.is_live)? else {
        return None;
    };
    let table = |path| Some(node.file(path)?.content.text().into_owned());
    let (passwd, groups) = (table("/etc/passwd")?, table("/etc/group")?);
    let account: Vec<_> = passwd
        .lines()
        .map(|line| line.split(':').collect::<Vec<_>>())
        .find(|row| row.len() > 3 && (row[0] == user || row[2] == user))?;
    let Stat { mode, uid, gid, .. } = node.file(&file.path)?.stat;
    let is_listed = |row: Vec<&str>| {
        row.len() > 3 && row[2] == gid.to_string() && row[3].split(',').any(|member| member == account[0])
    };
    let is_in_group =
        account[3] == gid.to_string() || groups.lines().map(|line| line.split(':').collect()).any(is_listed);
    let bit = if account[2] == uid.to_string() {
        0o400
    } else if is_in_group {
        0o040
    } else {
        0o004
    };
    // With group bits set, an ACL or the unit's Group= may still let the user in.
    let severity = if mode & 0o040 == 0 { Severity::Error } else { Severity::Warning };
    (account[2] != "0" && mode & bit == 0).then(|| {
        let draft = Draft::at(
            Rule::FileUnreadable,
            "permissions",
            file,
            format!("{name} runs as {user}, who may not read {}", file_name(&file.path)),
        );
        let draft = draft
            .fact("file", format!("mode {mode:04o}, owner {uid}, group {gid}"))
            .logging(format!("open {}: permission denied", file.path), "");
        draft.advising(format!("give the file to {user}")).capped(severity)
    })
}
