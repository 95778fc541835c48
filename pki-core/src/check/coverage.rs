//! How far a check got: whether it judged anything at all, and which people's contexts it could not judge.

use std::collections::HashSet;
use std::sync::Arc;

use super::analysis::Analysis;
use super::objects;
use super::report::{NotJudged, Verdict};
use super::rules::Rule;
use crate::cluster::{ClusterLink, Machine};
use crate::model::Severity;
use crate::text::first_of;

impl Analysis<'_> {
    /// One date is enough.
    pub(super) fn has_judged_anything(&self) -> bool {
        if self.cluster().objects().is_some() {
            return objects::has_anything_to_judge(self.cluster());
        }
        let mut links = self.links();
        let mut diagnostics = self.diagnostics.iter();
        let mut machines = self.cluster().machines.iter();
        links.any(|(_, judgement)| {
            judgement.verdict() != Verdict::Unknown || judgement.until.is_some()
        }) || diagnostics
            .any(|found| found.severity > Severity::Info && !says_nothing_of_content(found.rule()))
            || machines.any(|machine| self.has_dates_without_links(machine))
    }

    fn has_dates_without_links(&self, machine: &Machine) -> bool {
        let node = self.cluster().node(machine.index);
        let given = machine
            .unused_files
            .iter()
            .filter(|path| node.is_given(path));
        let loose = given.filter_map(|path| Some(node.file(path)?.content.material()));
        let pools = machine
            .asides
            .iter()
            .filter_map(|user| user.client.trust.file());
        let mut materials = loose.chain(pools.map(|pool| &pool.material));
        materials.any(|material| material.certificates().next().is_some())
    }

    pub(super) fn not_judged(&self) -> Vec<NotJudged> {
        let cluster = self.cluster();
        let mut list = super::not_judged::on_nodes(cluster);
        let mut seen = HashSet::new();
        for link in &cluster.links {
            if let Some(whole) = &link.client.kubeconfig
                && let Some(reason) = limit_of_context(link)
                && seen.insert(Arc::as_ptr(&link.client))
            {
                let place = cluster.locate(&whole.location);
                list.push(NotJudged { place, reason });
            }
        }
        if list.is_empty() && !self.has_judged_anything() {
            for machine in &cluster.machines {
                list.push(NotJudged {
                    place: machine.name.to_string(),
                    reason: "the files given settle none of its dates and connections".into(),
                });
            }
        }
        list
    }
}

fn says_nothing_of_content(rule: Rule) -> bool {
    matches!(rule, Rule::FileUnreadable | Rule::KeyExposed)
}

/// What cannot be said of a person's context.
fn limit_of_context(link: &ClusterLink) -> Option<String> {
    let client = &link.client;
    let url = &link.dial.as_ref()?.url;
    let Some(personal) = &client.personal else {
        return link
            .is_foreign()
            .then(|| format!("its current context is for another cluster, at {url}"));
    };
    let mut limits = Vec::new();
    if link.is_foreign() {
        limits.push(format!("is for another cluster, at {url}"));
    } else if link.server().is_none() {
        limits.push(format!("dials {url}, whose files were not given"));
    }
    if let (Some(sign_in), None) = (personal.other_sign_in, &client.credential) {
        limits.push(format!("signs in with {sign_in}, which files cannot judge"));
    }
    if limits.is_empty() {
        return None;
    }
    let names = first_of(personal.names.iter().map(|name| format!("{name:?}")), 3);
    Some(format!("its context {names} {}", limits.join(", and ")))
}
