//! Holds what pods really serve against their Secrets, and against the bundles that verify them.

use std::collections::BTreeMap;

use super::served::{Served, Sighting};
use crate::check::objects::signing::owners_advice;
use crate::check::rules::settings::StaleCert;
use crate::check::rules::{Code, code_of};
use crate::check::{Analysis, Fact, Finding, NotJudged, Report, Rule, Verdict, sort_findings};
use crate::cluster::{ClusterLink, Trust};
use crate::model::{ObjectRef, Severity};
use crate::snapshot::objects::Objects;
use crate::source::Sources;
use crate::store::api::ApiError;
use crate::text::shell_word;
use crate::time::Time;
use crate::x509::{Certificate, Rejection, Usage, Verifier};

struct LiveCheck<'a> {
    report: Report,
    objects: &'a Objects,
    source: &'a str,
    now: Time,
    /// By the path of their object, and their rule.
    findings: BTreeMap<(String, Rule), Finding>,
}

pub(in crate::live) fn check(sources: &Sources, analysis: &Analysis, objects: &Objects) -> Report {
    let cluster = analysis.cluster();
    let mut check = LiveCheck {
        report: analysis.report(),
        objects,
        source: &cluster.machines[0].name,
        now: analysis.context.now,
        findings: BTreeMap::new(),
    };
    let Some((_, api)) = sources.api() else {
        check.leave_out(
            check.source.into(),
            "it is a copy, so no pod was asked what it serves; give k8s://".into(),
        );
        return check.report;
    };
    check.report.live = true;
    let served = Served::ask(api, cluster, objects, |_| true);
    let mut next_index = 0;
    for link in &cluster.links {
        let index = link.importance.is_listed().then_some(next_index);
        next_index += usize::from(index.is_some());
        check.weigh(link, index, &served.behind(link));
    }
    check.report.findings.extend(check.findings.into_values());
    sort_findings(&mut check.report.findings);
    check.report
}

impl LiveCheck<'_> {
    fn leave_out(&mut self, place: String, reason: String) {
        let entry = NotJudged { place, reason };
        if !self.report.not_judged.contains(&entry) {
            self.report.not_judged.push(entry);
        }
    }

    /// `index` is the link's in the report, if it is listed there.
    fn weigh(&mut self, link: &ClusterLink, index: Option<usize>, sightings: &[Sighting]) {
        let mut observed = Some(Verdict::Ok).filter(|_| !sightings.is_empty());
        for sighting in sightings {
            let chain = match sighting.chain {
                Ok(chain) => chain,
                Err(error) => {
                    self.note_silence(sighting, error);
                    observed = observed.filter(|verdict| *verdict == Verdict::Fails);
                    continue;
                }
            };
            let rejection = self.rejection(link, chain);
            if rejection.is_some() {
                observed = Some(Verdict::Fails);
            }
            if sighting.is_stale(link) {
                self.add_stale(link, index, sighting, chain, rejection.as_ref());
            } else if let (None, Some(rejection)) = (link.server_credential(), &rejection) {
                self.add_refused(link, index, sighting, rejection);
            }
        }
        // Of etcd's links only the server's half was seen, and that can only show that one fails.
        let is_whole = link.kind.has_bundle() && !matches!(link.client.trust, Trust::Unseen);
        if let (Some(index), Some(observed)) = (
            index,
            observed.filter(|verdict| is_whole || *verdict == Verdict::Fails),
        ) {
            let reported = &mut self.report.links[index];
            reported.predicted = Some(reported.verdict);
            reported.observed = Some(observed);
            reported.verdict = observed;
            reported.missing = None;
        }
    }

    fn note_silence(&mut self, sighting: &Sighting, error: &ApiError) {
        self.report.complete &= !error.is_forbidden();
        let reason = match error.is_forbidden() {
            true => {
                "what it serves; that needs the verbs get and create on pods/portforward".into()
            }
            false => format!("what it serves, since it made no handshake ({error})"),
        };
        self.leave_out(sighting.pod.name.to_string(), reason);
    }

    /// The first thing that the link's client holds against `chain`.
    fn rejection(&self, link: &ClusterLink, chain: &[Certificate]) -> Option<Rejection> {
        let (roots, chain) = match &link.client.trust {
            Trust::Anything => return None,
            Trust::File(pool)
                if pool
                    .problem
                    .as_ref()
                    .is_none_or(|problem| problem.is_error()) =>
            {
                (pool.certificates(), chain)
            }
            // Its CAs are not known, so the leaf is judged as if it were trusted itself.
            _ => (chain[..1].to_vec(), &chain[..1]),
        };
        let verifier = Verifier {
            roots: &roots,
            usage: Usage::Server,
            host: link.host().filter(|host| host.is_valid()),
            now: self.now,
            go: link.client.go,
        };
        let mut rejections = verifier.verify(chain).err()?.into_iter();
        rejections.find(|rejection| !matches!(rejection, Rejection::Unverifiable(_)))
    }

    fn finding_at(&mut self, code: Code, path: &str, message: String) -> &mut Finding {
        let source = self.source;
        self.findings
            .entry((path.into(), code.rule()))
            .or_insert_with(|| Finding {
                path: Some(path.trim_start_matches('/').into()),
                object: ObjectRef::at(path),
                ..Finding::warning(code, source, message)
            })
    }

    fn add_stale(
        &mut self,
        link: &ClusterLink,
        index: Option<usize>,
        sighting: &Sighting,
        chain: &[Certificate],
        rejection: Option<&Rejection>,
    ) {
        let Some(pair) = link.server_credential() else {
            return;
        };
        let workload = sighting.pod.written_in();
        let secret = ObjectRef::at(pair.cert.path())
            .map(|key| key.to_string())
            .unwrap_or_default();
        let is_secret_sound =
            index.is_none_or(|index| self.report.links[index].verdict != Verdict::Fails);
        let now = self.now;
        let finding = self.finding_at(
            StaleCert::Serves.into(),
            &workload.path(),
            format!(
                "{} serves another certificate than its Secret holds",
                sighting.pod.name
            ),
        );
        if finding.evidence.is_empty() {
            let describe = |leaf: &Certificate| {
                format!(
                    "{} from {}, until {}",
                    leaf.label(),
                    leaf.issuer(),
                    leaf.not_after().civil().date()
                )
            };
            finding
                .evidence
                .push(Fact::new("serves", describe(&chain[0])));
            finding.evidence.extend(
                pair.leaf().map(|leaf| {
                    Fact::new("should serve", format!("{} ({secret})", describe(leaf)))
                }),
            );
            finding.fix = "`kubepki repair --restart` has its pods load the Secret".into();
        }
        if !is_secret_sound {
            finding.fix = "mend the Secret before any pod restarts".into();
        }
        if let Some(rejection) = rejection {
            finding.severity = finding.severity.max(link.importance.severity());
            finding
                .client_logs
                .get_or_insert(rejection.go_error(link.client.go, now));
        }
        add_link(finding, index);
    }

    /// For a pod whose certificate is in no Secret, as with Istio's.
    fn add_refused(
        &mut self,
        link: &ClusterLink,
        index: Option<usize>,
        sighting: &Sighting,
        rejection: &Rejection,
    ) {
        // An empty or broken bundle has a finding already.
        if index.is_some_and(|index| self.report.links[index].verdict == Verdict::Fails) {
            return;
        }
        let code = code_of(rejection);
        let workload = sighting.pod.written_in();
        let restart = format!(
            "restart the pods of {} in the namespace {}",
            shell_word(&workload.name),
            shell_word(&workload.namespace)
        );
        let (path, fix) = match link
            .client
            .trust
            .file()
            .filter(|_| code.rule() == Rule::UnknownAuthority)
        {
            Some(bundle) => {
                let of_owner = self
                    .objects
                    .metadata_at(bundle.path())
                    .and_then(owners_advice);
                (
                    bundle.path().to_string(),
                    of_owner.unwrap_or(format!(
                        "put the CA of that certificate into it, or {restart}"
                    )),
                )
            }
            None => (
                workload.path(),
                format!("it makes its own certificate, so correct its settings, and {restart}"),
            ),
        };
        let go_error = rejection.go_error(link.client.go, self.now);
        let finding = self.finding_at(
            code,
            &path,
            format!("the API server refuses what {} serves", sighting.pod.name),
        );
        finding.severity = Severity::Error;
        finding.client_logs = Some(go_error);
        finding.fix = fix;
        add_link(finding, index);
    }
}

fn add_link(finding: &mut Finding, index: Option<usize>) {
    if let Some(index) = index.filter(|index| !finding.links.contains(index)) {
        finding.links.push(index);
    }
}
