//! Collects the steps of one connection, and the causes that its failed steps allow.

use super::report::{Attempt, ProbeStep};
use crate::check::{Fact, Rule, Verdict};
use crate::explain::{Cause, fix_at};
use crate::list::CertificateInfo;
use crate::live::dial::access::FileFault;
use crate::live::dial::exchange::Exchange;
use crate::x509::Usage;

#[derive(Default)]
pub(crate) struct Diagnosis {
    pub steps: Vec<ProbeStep>,
    /// Likeliest first.
    pub causes: Vec<Rule>,
    /// The first cause is settled.
    is_decided: bool,
}

impl Diagnosis {
    /// Begins with the client's files that did not load.
    pub fn of_files(faults: &[FileFault]) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        for fault in faults {
            diagnosis.fail("client files", fault.to_string(), &[fault.rule]);
        }
        diagnosis
    }

    pub fn pass(&mut self, step: &str, text: impl Into<String>) {
        self.steps.push(ProbeStep {
            name: step.into(),
            passed: true,
            text: text.into(),
        });
    }

    /// If the first step to name any cause names only one, that is settled.
    pub fn fail(&mut self, step: &str, text: impl Into<String>, causes: &[Rule]) {
        self.steps.push(ProbeStep {
            name: step.into(),
            passed: false,
            text: text.into(),
        });
        if self.causes.is_empty() && causes.len() == 1 {
            self.is_decided = true;
        }
        for cause in causes {
            if !self.causes.contains(cause) {
                self.causes.push(*cause);
            }
        }
    }

    pub fn has_passed(&self) -> bool {
        self.steps.iter().all(|step| step.passed)
    }

    pub fn into_attempt(
        mut self,
        endpoint: String,
        connections: usize,
        exchange: &Exchange,
        faults: &[FileFault],
    ) -> Attempt {
        // A certificate that did not load was not sent; that is no second fault.
        if faults.iter().any(|fault| fault.rule != Rule::NoClientCert) {
            self.causes.retain(|rule| *rule != Rule::NoClientCert);
        }
        let refused = if !faults.is_empty() {
            None
        } else if exchange.rejections.is_empty() {
            Some(Usage::Client)
        } else {
            Some(Usage::Server)
        };
        let mut causes = Vec::new();
        for rule in self.causes {
            let fault = faults.iter().find(|fault| fault.rule == rule);
            causes.push(Cause {
                path: fault.map(|fault| fault.path.clone()),
                fix: Some(fix_at(&endpoint, rule, refused))
                    .filter(|_| self.is_decided && causes.is_empty()),
                ..Cause::new(rule)
            });
        }
        let verdict = if !causes.is_empty() {
            Verdict::Fails
        } else if exchange.status == 401 {
            Verdict::Unknown
        } else {
            Verdict::Ok
        };
        Attempt {
            endpoint,
            connections,
            verdict,
            decided: self.is_decided || causes.is_empty(),
            causes,
            steps: self.steps,
            chain: exchange
                .handshake
                .chain
                .iter()
                .map(CertificateInfo::of)
                .collect(),
        }
    }
}

/// The steps that failed, as the evidence of a finding.
pub(crate) fn evidence(steps: &[ProbeStep]) -> Vec<Fact> {
    let failed = steps.iter().filter(|step| !step.passed);
    failed
        .map(|step| Fact::new("observed", format!("{}: {}", step.name, step.text)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(failures: &[&[Rule]]) -> Attempt {
        let mut diagnosis = Diagnosis::default();
        for causes in failures {
            diagnosis.fail("step", "text", causes);
        }
        diagnosis.into_attempt("endpoint".into(), 1, &Exchange::default(), &[])
    }

    #[test]
    fn only_the_first_step_with_causes_can_decide() {
        assert!(attempt(&[&[], &[Rule::Expired], &[Rule::Revoked, Rule::StaleCert]]).decided);
        let open = attempt(&[&[Rule::Revoked, Rule::Expired], &[Rule::Expired]]);
        assert!(!open.decided);
        let rules: Vec<Rule> = open.causes.iter().map(|cause| cause.rule).collect();
        assert_eq!(rules, [Rule::Revoked, Rule::Expired]);
    }

    #[test]
    fn a_failed_step_without_a_cause_leaves_the_verdict_ok() {
        assert_eq!(attempt(&[&[]]).verdict, Verdict::Ok);
        assert_eq!(attempt(&[&[Rule::Expired]]).verdict, Verdict::Fails);
    }
}
