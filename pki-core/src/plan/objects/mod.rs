//! Changes to Kubernetes objects. They pass the same guard and the same proof as those to files.

pub(super) mod kubeadm_config;
mod reissue;
pub(crate) mod rollouts;

use std::collections::{BTreeSet, HashMap};

pub(super) use self::reissue::Reissuer;
use super::authority;
use super::data::{Change, Plan};
use super::difference::difference;
use super::edit::{Action, Edit, Proposal, to_pem};
use super::guard::{Guard, Review};
use super::working_copy::WorkingCopy;
use super::write::{FileState, Write};
use crate::check::{Analysis, CheckContext, Remedy};
use crate::cluster::FileUse;
use crate::config::{kubeconfig, yaml};
use crate::error::Result;
use crate::model::{Field, Location, ObjectName};
use crate::snapshot::objects::Objects;
use crate::snapshot::{Content, Node};
use crate::x509::{Certificate, Issuers, pem};

/// One round of a repair.
pub(super) fn mend(analysis: &Analysis, objects: &Objects, guard: &Guard) -> Result<Review> {
    let context = &analysis.context;
    let mut proposal = Proposal::default();
    let mut reissuer = Reissuer::new(context, objects);
    let mut extensions = HashMap::new();
    for diagnostic in analysis
        .diagnostics
        .iter()
        .filter(|found| found.is_repairable())
    {
        let why = &format!("{}: {}", diagnostic.rule(), diagnostic.message);
        for remedy in &diagnostic.remedies {
            match remedy {
                Remedy::Reissue(pair, amendment) => reissuer.order(pair, amendment.clone(), why),
                Remedy::AddCa(pool, ca) => proposal.add(adding_ca(context, pool, ca, why)),
                Remedy::ReplaceCas(pool, cas) => {
                    proposal.add(Edit::new(
                        pool.location.clone(),
                        Action::SetCertificates(cas.clone()),
                        why,
                    ));
                }
                Remedy::EmbedCas(location, cas) => {
                    if let Some(file) = context.cluster.node(0).file(&location.path) {
                        proposal.add(Edit::new(
                            location.clone(),
                            Action::set_file(with_cas(&file.content, cas)),
                            why,
                        ));
                    }
                }
                Remedy::Extend(ca) => {
                    if let Some(renewed) = authority::renewed(context, ca, None)? {
                        let why = why.clone();
                        extensions.insert(ca, Extension { renewed, why });
                    }
                }
                _ => {}
            }
        }
    }
    extend(context.cluster.node(0), &extensions, &mut proposal);
    let mut review = guard.review(proposal);
    // Leaves wait until the CAs are right, since they are issued under those.
    if review.approved().is_empty() {
        let mut leaves = Proposal::default();
        reissuer.propose(&mut leaves)?;
        review.append(guard.review(leaves));
    }
    Ok(review)
}

/// The CAs that have not ended stay, since a pod may still serve a certificate of theirs.
fn adding_ca(context: &CheckContext, pool: &FileUse, ca: &Certificate, why: &str) -> Edit {
    let mut cas = pool.certificates();
    cas.retain(|old| old.not_after() >= context.now && old != ca);
    cas.push(ca.clone());
    Edit::new(pool.location.clone(), Action::SetCertificates(cas), why)
}

/// A kubeconfig's text, with `cas` in place of each CA that it embeds.
pub(crate) fn with_cas(config: &Content, cas: &[Certificate]) -> Vec<u8> {
    let encoded = pem::to_base64(to_pem(cas).as_bytes());
    let mut replacements = Vec::new();
    for (field, _, value) in config
        .yaml()
        .map(kubeconfig::embedded_values)
        .unwrap_or_default()
    {
        if field == Field::Authority {
            replacements.push((value, encoded.as_str()));
        }
    }
    yaml::replace(config.bytes(), &replacements)
}

/// What takes the place of a CA that has ended, or soon will.
struct Extension {
    renewed: Certificate,
    why: String,
}

/// In every object that has such a CA, since the CA's own Secret is in no link.
fn extend(node: &Node, extensions: &HashMap<&Certificate, Extension>, proposal: &mut Proposal) {
    for (path, file) in node.present() {
        let mut cas = Vec::new();
        let mut why = None;
        for held in file.content.material().certificates() {
            match extensions.get(held) {
                Some(extension) => {
                    cas.push(extension.renewed.clone());
                    why = Some(&extension.why);
                }
                None => cas.push(held.clone()),
            }
        }
        if let Some(why) = why {
            let action = Action::SetCertificates(cas);
            proposal.add(Edit::new(Location::file(0, path.clone()), action, why));
        }
    }
}

/// Joins `part`, the plan for a snapshot of objects, to that for the nodes.
pub(super) fn add_to(whole: &mut Plan, mut part: Plan) {
    let mut writes = std::mem::take(&mut part.writes);
    // Kinds are ordered so that bundles come before Secrets.
    writes.sort_by_cached_key(|write| ObjectName::of(&write.path));
    part.changes
        .sort_by_cached_key(|change| ObjectName::of(&format!("/{}", change.path)));
    let after = std::mem::take(&mut part.after);
    let rollouts = rollouts::after(&after, &writes);
    part.notes.extend(rollouts.notes.iter().cloned());
    part.set_waves(rollouts.waves(&after.nodes[0].name));

    let mut lasting = BTreeSet::new();
    for write in &writes {
        let metadata = after.nodes[0]
            .objects
            .as_ref()
            .and_then(|objects| objects.metadata_at(&write.path));
        if let (Some(deployer), Some(object)) = (
            metadata.and_then(|it| it.deployer.as_ref()),
            ObjectName::of(&write.path),
        ) {
            lasting.insert(format!(
                "{} may put the old {object} back; to make the change last, {}",
                deployer.owner, deployer.advice
            ));
        }
    }
    part.notes.extend(lasting);
    whole.absorb(part);
    whole.object_writes = writes;
    whole.after.objects = after.nodes.into_iter().next();
}

impl Plan {
    /// Adds the writes by which a rollback undoes a change to objects.
    pub(crate) fn add_recorded_objects(&mut self, why: &str, writes: Vec<Write>) {
        let Some(before) = self.after.of_objects(None) else {
            return;
        };
        let node = &before.nodes[0];
        let issuers = Issuers::among(node.certificates());
        let mut part = Plan::empty(self.operation);
        let mut edits = Vec::new();
        for write in &writes {
            let action = match &write.new {
                FileState::File(content, _) => Action::SetFile(content.clone()),
                _ => Action::Remove,
            };
            edits.push(Edit::new(
                Location::file(0, write.path.clone()),
                action,
                why,
            ));
            part.changes.push(Change {
                node: node.name.to_string(),
                path: node.shown(&write.path),
                object: node.object_at(&write.path),
                reasons: vec![why.into()],
                differences: difference(write.old.content(), write.new.content(), &issuers),
            });
        }
        let mut copy = WorkingCopy::new(&before);
        copy.apply(Review::of_recorded(edits));
        part.writes = writes;
        part.after = copy.snapshot;
        add_to(self, part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures;

    #[test]
    fn only_the_ca_of_a_kubeconfig_is_replaced() {
        let kubeconfig = |ca: &str| {
            format!(
                "# kept\nclusters:\n- cluster:\n    certificate-authority-data: {ca}\n    server: https://a\n\
                 users:\n- user:\n    client-certificate-data: b2xk\n"
            )
        };
        let cas = [fixtures::root("ca").certificate().clone()];
        let encoded = pem::to_base64(cas[0].to_pem().as_bytes());
        assert_eq!(
            with_cas(&Content::new(kubeconfig("b2xk")), &cas),
            kubeconfig(&encoded).as_bytes()
        );
        assert_eq!(with_cas(&Content::new("{ not yaml"), &cas), b"{ not yaml");
    }
}
