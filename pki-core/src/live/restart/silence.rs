//! The components that may be silent after the restarts without that being an error.

use std::collections::BTreeMap;

use crate::check::{Fact, Finding, Rule};
use crate::layout::Component;
use crate::model::Severity;
use crate::plan::process_table::ProcessTable;
use crate::plan::schedule::{ClusterState, Need, Process};

/// Why each may be silent, by node and name.
#[derive(Default)]
pub(super) struct ExpectedSilences(BTreeMap<(String, String), &'static str>);

impl ExpectedSilences {
    /// `table` holds the state from before the restarts.
    pub fn add(&mut self, table: &ProcessTable, last_state: &ClusterState) {
        for (index, process) in table.state.processes.iter().enumerate() {
            if let Some(reason) = reason(process, last_state) {
                let node = table.machine(index).name.to_string();
                let component = table.programs[index].name.to_string();
                self.0.insert((node, component), reason);
            }
        }
    }

    /// Makes a warning of each error that is about such a silence.
    pub fn downgrade(&self, findings: &mut [Finding]) {
        for finding in findings {
            let component = finding.component.clone().unwrap_or_default();
            if finding.rule == Rule::Unreachable
                && let Some(reason) = self.0.get(&(finding.node.clone(), component))
            {
                finding.severity = finding.severity.min(Severity::Warning);
                finding.evidence.push(Fact::new("not awaited", *reason));
            }
        }
    }
}

fn reason(process: &Process, last_state: &ClusterState) -> Option<&'static str> {
    let is_kubelet = process.kind == Component::Kubelet;
    if !is_kubelet && last_state.waits_for_others() {
        Some("it waits for etcd members on nodes that were not given")
    } else if is_kubelet && process.need == Need::Nothing {
        Some("the change did not touch it")
    } else if !process.is_awaited {
        Some("it did not answer before the change either")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::rules::Code;

    #[test]
    fn only_the_silence_of_that_component_on_that_node_is_downgraded() {
        let key = ("w1".to_string(), "kubelet".to_string());
        let silences = ExpectedSilences(BTreeMap::from([(key, "why")]));
        let finding = |rule, node| Finding {
            component: Some("kubelet".into()),
            ..Finding::new(Code::Observed(rule), node, String::new())
        };
        let mut findings = [
            finding(Rule::Unreachable, "w1"),
            finding(Rule::Unreachable, "w2"),
            finding(Rule::StaleCert, "w1"),
        ];
        silences.downgrade(&mut findings);
        assert_eq!(findings[0].evidence[0].value, "why");
        assert_eq!(
            findings.map(|finding| finding.severity),
            [Severity::Warning, Severity::Error, Severity::Error]
        );
    }
}
