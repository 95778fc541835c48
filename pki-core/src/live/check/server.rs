//! Findings about one server that does not behave as its files say.

use super::trial::LinkTrial;
use crate::check::rules::connection::Unreachable;
use crate::check::rules::other::Unrecognised;
use crate::check::rules::settings::StaleCert;
use crate::check::rules::{Code, code_of};
use crate::check::{Fact, Finding, Rule};
use crate::cluster::{Launch, Server};
use crate::explain::Explainer;
use crate::live::dial::connector::Connector;
use crate::live::dial::exchange::ExchangeError;
use crate::live::probe::diagnosis::{self, Diagnosis};
use crate::live::probe::steps;
use crate::model::{LinkKind, Severity};
use crate::text::shell_word;
use crate::x509::{Certificate, Usage};

/// `trials` are those of the links to `server`.
pub(super) fn findings(
    connector: &Connector,
    server: &Server,
    trials: &[&LinkTrial],
) -> Vec<Finding> {
    let check = ServerCheck {
        connector,
        server,
        trials,
        name: &server.program.name,
        node: &connector.cluster.machines[server.node].name,
    };
    let mut findings = Vec::new();
    findings.extend(check.silence());
    findings.extend(check.stale_certificate());
    findings.extend(check.peer_address());
    findings.extend(check.stale_trust());
    findings.extend(check.unexplained(&findings));
    findings
}

struct ServerCheck<'a> {
    connector: &'a Connector<'a>,
    server: &'a Server,
    trials: &'a [&'a LinkTrial<'a>],
    name: &'a str,
    node: &'a str,
}

impl<'a> ServerCheck<'a> {
    fn silence(&self) -> Option<Finding> {
        let silent = self.select(|trial| {
            !trial.exchange.was_answered() && !trial.predicts(|fault| fault.explains_silence())
        });
        let (detail, what) = if silent.len() == self.trials.len() {
            (Unreachable::Down, "does not answer")
        } else {
            (Unreachable::Blocked, "does not answer some of its clients")
        };
        let port = self.server.listens.first().map_or(0, |url| url.port);
        let message = format!("{} on {} {what} on port {port}", self.name, self.node);
        let mut finding = self.finding(detail, message, &silent)?;
        // A stuck install is as often a firewall, an old data directory or a proxy variable, and the log tells.
        if let Some(log) = self.read_log() {
            finding.evidence.extend(evidence_in_log(&log));
        }
        Some(finding)
    }

    fn stale_certificate(&self) -> Option<Finding> {
        let stale = self.select(|trial| StaleLeaf::of(trial).is_some());
        let first = StaleLeaf::of(stale.first()?)?;
        let message = format!(
            "{} serves another certificate than its file holds",
            self.name
        );
        let mut finding = self.finding(StaleCert::Serves, message, &stale)?;
        finding.path = Some(first.path.into());
        finding.evidence = vec![
            Fact::new("serves", summary(first.served)),
            Fact::new("file holds", summary(first.in_file)),
        ];
        if stale
            .iter()
            .all(|trial| trial.exchange.rejections.is_empty())
        {
            finding.severity = Severity::Warning;
        }
        finding.fix = self.restart_advice();
        Some(finding)
    }

    fn peer_address(&self) -> Option<Finding> {
        let cut_off = self.select(|trial| is_wrongly_refused(trial) && is_hang_up_on_peer(trial));
        let message = format!(
            "{} on {} hangs up on a peer, whose connection comes from an address that its certificate lacks",
            self.name, self.node
        );
        self.finding(Code::Observed(Rule::PeerIpNotInSan), message, &cut_off)
    }

    /// The gravest sign that the process runs on other CAs than its file holds.
    fn stale_trust(&self) -> Option<Finding> {
        let refused = self.select(|trial| is_wrongly_refused(trial) && !is_hang_up_on_peer(trial));
        if let Some(finding) =
            self.trust_finding("refuses clients that its CA file admits", &refused)
        {
            return Some(finding);
        }
        let admitted = self.select(is_wrongly_admitted);
        let what = "admits clients that its CA file refuses, until it restarts";
        if let Some(mut finding) = self.trust_finding(what, &admitted) {
            finding.severity = Severity::Warning;
            finding.fix = "mend the file before this process restarts".into();
            return Some(finding);
        }
        let lacking = self.select(|trial| self.omits_a_ca(trial));
        let mut finding = self.trust_finding("has not loaded every CA in its file", &lacking)?;
        finding.severity = Severity::Warning;
        Some(finding)
    }

    fn trust_finding(&self, what: &str, trials: &[&LinkTrial]) -> Option<Finding> {
        let message = format!("{} {what}", self.name);
        let mut finding = self.finding(StaleCert::Trusts, message, trials)?;
        finding.path = self.server.trust.file().map(|file| file.path().to_string());
        finding.fix = self.restart_advice();
        Some(finding)
    }

    /// Whether the server named the CAs that it accepts, and left out one of its file.
    fn omits_a_ca(&self, trial: &LinkTrial) -> bool {
        let (Some(file), Some(requested)) = (
            self.server.trust.file(),
            &trial.exchange.handshake.requested_cas,
        ) else {
            return false;
        };
        let mut in_file = file.material.certificates();
        !requested.is_empty() && in_file.any(|ca| !requested.contains(ca.subject_name()))
    }

    fn unexplained(&self, findings: &[Finding]) -> Option<Finding> {
        let rest = self.select(|trial| {
            let is_explained = findings
                .iter()
                .any(|finding| finding.links.contains(&trial.report_index));
            trial.should_work() && !trial.exchange.works() && !is_explained
        });
        let message = format!(
            "connections to {} on {} fail, though its files say that they work",
            self.name, self.node
        );
        self.finding(Unrecognised::Disagreement, message, &rest)
    }

    fn select(&self, is_wanted: impl Fn(&LinkTrial) -> bool) -> Vec<&'a LinkTrial<'a>> {
        self.trials
            .iter()
            .copied()
            .filter(|trial| is_wanted(trial))
            .collect()
    }

    /// An error with the evidence of the first of `trials`. `None` if there are none.
    fn finding(
        &self,
        code: impl Into<Code>,
        message: String,
        trials: &[&LinkTrial],
    ) -> Option<Finding> {
        let first = trials.first()?;
        let mut diagnosis = Diagnosis::default();
        steps::diagnose(&mut diagnosis, &first.dialler, &first.exchange, || false);
        Some(Finding {
            links: trials.iter().map(|trial| trial.report_index).collect(),
            evidence: diagnosis::evidence(&diagnosis.steps),
            component: Some(self.name.into()),
            ..Finding::new(code, self.node, message)
        })
    }

    fn restart_advice(&self) -> String {
        format!("restart {} on {}", self.name, self.node)
    }

    /// The end of the server's log, from the journal or from its pod.
    fn read_log(&self) -> Option<String> {
        let script = match &self.server.program.launch {
            Launch::Unit(unit) => format!(
                "journalctl --no-pager -n 400 -u {} 2>/dev/null",
                shell_word(unit)
            ),
            _ => format!(
                "tail -qn 400 /var/log/pods/*_{0}-*/*/*.log /var/log/containers/{0}-*.log 2>/dev/null",
                shell_word(self.name)
            ),
        };
        let store = self.connector.store(self.server.node)?;
        let log = store.shell(&script).ok()?.printed;
        if log.trim().is_empty() {
            None
        } else {
            Some(log)
        }
    }
}

/// A server's certificate that is not the one in its file.
struct StaleLeaf<'a> {
    served: &'a Certificate,
    in_file: &'a Certificate,
    path: &'a str,
}

impl<'a> StaleLeaf<'a> {
    fn of(trial: &'a LinkTrial) -> Option<StaleLeaf<'a>> {
        let credential = trial.link.server_credential()?;
        let in_file = credential.leaf()?;
        let served = trial.exchange.handshake.chain.first()?;
        if served == in_file {
            return None;
        }
        Some(StaleLeaf {
            served,
            in_file,
            path: credential.cert.path(),
        })
    }
}

fn summary(cert: &Certificate) -> String {
    format!(
        "{}, serial {}, until {}",
        cert.subject(),
        cert.serial_number(),
        cert.not_after()
    )
}

fn is_wrongly_refused(trial: &LinkTrial) -> bool {
    trial.should_work() && trial.exchange.was_refused()
}

fn is_hang_up_on_peer(trial: &LinkTrial) -> bool {
    trial.link.kind == LinkKind::EtcdPeer && trial.exchange.error == Some(ExchangeError::Closed)
}

fn is_wrongly_admitted(trial: &LinkTrial) -> bool {
    let should_be_refused = trial.predicts(|fault| {
        let Some(rejected) = fault.as_rejected() else {
            return false;
        };
        let rule = code_of(&rejected.rejection).rule();
        rejected.side == Usage::Client && rule == Rule::UnknownAuthority
    });
    should_be_refused && trial.exchange.error.is_none() && trial.exchange.status != 401
}

/// The first failure that a log shows, and a line that shows it.
fn evidence_in_log(log: &str) -> Vec<Fact> {
    let mut explainer = Explainer::new();
    if explainer.read("log", log.as_bytes()).is_err() {
        return Vec::new();
    }
    let explanation = explainer.explain();
    let (Some(failure), Some(cause)) = (explanation.failures.first(), explanation.causes.first())
    else {
        return Vec::new();
    };
    let mut evidence = vec![Fact::new(
        "its log",
        format!("{}: {}", cause.rule, failure.summary),
    )];
    if let Some(quote) = failure.quotes.first() {
        evidence.push(Fact::new("", &quote.text));
    }
    evidence
}
