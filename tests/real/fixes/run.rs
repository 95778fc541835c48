//! Runs the commands that a report prints.

use serde_json::Value;

use super::terminal::Terminal;

/// The findings that never have a command, as `rule` or `rule:detail`.
const WITHOUT_COMMAND: &[&str] = &[
    // Only configuration, a clock or a process is at fault.
    "clock-skew",
    "config-conflict",
    "file-unreadable",
    "no-client-auth",
    "no-client-cert",
    "scheme-mismatch",
    "several-clusters",
    "shared-ca",
    "stale-cert",
    "unreachable",
    "unused-ignore",
    "unknown-authority:no-ca-file",
    "unknown-authority:no-client-ca",
    "file-missing:not-mounted",
    "file-missing:not-set",
    "file-malformed:signing-bundle",
    // A person must decide, or bring a file that no node has.
    "revoked",
    "ca-mismatch:front-proxy",
    "ca-mismatch:orphan",
    "ca-mismatch:tie",
    "sa-key-mismatch:tie",
    "key-mismatch:unused-ca-key",
    "file-malformed:encrypted",
    "file-malformed:not-a-file",
    "not-a-ca:name-constraint",
    "file-malformed:ambiguous",
];
/// No command of kubepki's could help these fixtures: their fault is in configuration, or in a file that is loose or
/// an installer's.
const FIXTURES_WITHOUT_COMMAND: &[&str] = &[
    "_loose_file",
    "clock_skew_before_ca",
    "eku_missing_in_the_ca",
    "expired_leaf_that_the_installer_owns",
    "file_malformed_corrupt_revocation_list",
    "file_malformed_empty_environment_file",
    "file_malformed_empty_manifest",
    "file_malformed_encoding_of_a_revocation_list",
    "file_malformed_encoding_of_an_environment_file",
    "file_malformed_invalid_manifest",
    "file_missing_environment_file",
    "name_not_allowed_by_a_mistyped_list",
    "weak_algorithm",
    "ca_mismatch_orphan",
];
/// Their commands restart processes, so `restarts` and `running` try them.
const NEEDING_A_SERVER: &[&str] = &["interrupted-change:restart"];

#[track_caller]
pub fn assert_fixes_work(terminal: &Terminal) {
    let folder = &terminal.folder;
    let check = format!(
        "kubepki check {}",
        terminal.checked.as_deref().unwrap_or("nodes")
    );
    let findings = || {
        let run = folder.run(&format!("{check} --format json"));
        if run.out.is_empty() {
            return Vec::new();
        }
        run.json()["findings"].as_array().unwrap().clone()
    };
    let text = folder.run(&check).out;
    for finding in findings() {
        if is_among(&finding, NEEDING_A_SERVER) {
            continue;
        }
        let Some(command) = printed_command(&finding, &text) else {
            assert!(
                is_among(&finding, WITHOUT_COMMAND)
                    || finding["detail"] == "wrong-file"
                    || is_fixture_without_command(),
                "no command: {}:{} {}",
                finding["rule"],
                finding["detail"],
                finding["fix"]
            );
            continue;
        };
        let run = folder.run(&command);
        let remains = findings().iter().any(|later| {
            ["rule", "node", "path"]
                .iter()
                .all(|key| later[key] == finding[key])
        });
        assert!(
            !remains,
            "`{command}` leaves {}: {}\n{}{}",
            finding["rule"], finding["message"], run.out, run.err
        );
    }
}

fn is_fixture_without_command() -> bool {
    let test = std::thread::current();
    let mut endings = FIXTURES_WITHOUT_COMMAND.iter();
    endings.any(|ending| test.name().unwrap().ends_with(ending))
}

fn is_among(finding: &Value, list: &[&str]) -> bool {
    let rule = finding["rule"].as_str().unwrap();
    let with_detail = format!("{rule}:{}", finding["detail"].as_str().unwrap());
    list.contains(&rule) || list.contains(&with_detail.as_str())
}

/// The command that the fix begins with. One that follows a step of the operator's cannot be run as it stands.
fn printed_command(finding: &Value, text: &str) -> Option<String> {
    // The plan is then a request, which someone must sign.
    if finding["fix"]
        .as_str()
        .unwrap()
        .contains("It needs the CA's key")
    {
        return None;
    }
    if finding["repairable"] == true {
        let mut fixes = text.lines().filter_map(|line| line.strip_prefix("  fix "));
        let command = fixes.find(|fix| fix.trim().starts_with("kubepki")).unwrap();
        return Some(format!("{} --apply", command.trim()));
    }
    let (before, rest) = finding["fix"].as_str().unwrap().split_once('`')?;
    let command = rest.split('`').next()?;
    if !["", "run "].contains(&before) {
        return None;
    }
    if let Some(path) = command.strip_prefix("chmod o-rwx ") {
        return Some(format!(
            "chmod o-rwx nodes/{}{path}",
            finding["node"].as_str().unwrap()
        ));
    }
    assert!(
        command.starts_with("kubepki "),
        "the test cannot run `{command}`"
    );
    Some(format!("{} --apply", command.trim_end_matches(" --apply")))
}
