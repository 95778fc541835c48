//! Finds a known program in a command line, behind wrappers such as `sh -c`, `nice` or `hyperkube`.

use crate::config::settings::{ConfigValue, Settings};
use crate::config::{environment, path};
use crate::layout::Component;

/// Programs that run the rest of their command line.
const WRAPPERS: &[&str] = &[
    "chrt",
    "dumb-init",
    "env",
    "exec",
    "flock",
    "go-runner",
    "gosu",
    "ionice",
    "nice",
    "nohup",
    "nsenter",
    "numactl",
    "setpriv",
    "stdbuf",
    "sudo",
    "taskset",
    "tini",
];

/// The program and its flags. An inline script may add to `variables`.
pub(crate) fn recognise(
    command: &[ConfigValue],
    variables: &mut Settings,
) -> Option<(Component, Settings)> {
    for (index, word) in command.iter().enumerate() {
        let before = &command[..index];
        if let Some(kind) = component_run_by(before, &word.text) {
            let arguments = &command[index + 1..];
            // These two subcommands of etcd are proxies, and no members.
            if arguments
                .first()
                .is_some_and(|first| matches!(&*first.text, "gateway" | "grpc-proxy"))
            {
                return None;
            }
            return Some((kind, Settings::from_flags(arguments)));
        }
        if expects_script(before) {
            let script = environment::inline_shell(word, variables);
            return script.iter().find_map(|inner| recognise(inner, variables));
        }
    }
    None
}

/// The component that `word` starts, if it follows the words `before`.
fn component_run_by(before: &[ConfigValue], word: &str) -> Option<Component> {
    let name = path::file_name(word);
    let previous = before.last().map_or("", |last| path::file_name(&last.text));
    let is_option_value = previous.starts_with('-') && previous != "--" && !previous.contains('=');
    if is_option_value || word.contains('=') {
        return None;
    }
    if previous == "hyperkube" {
        let suffix = format!("-{name}");
        let mut components = Component::SERVERS.into_iter();
        return components.find(|kind| kind.name() == name || kind.name().ends_with(&suffix));
    }
    // `systemctl restart kubelet` starts no kubelet itself.
    let is_run = match before.first() {
        Some(first) => word.contains("bin/") || WRAPPERS.contains(&path::file_name(&first.text)),
        None => true,
    };
    Component::named(name).filter(|_| is_run)
}

/// Whether the words are such as `sh -c` or `bash -ec`.
fn expects_script(words: &[ConfigValue]) -> bool {
    let [_, .., option] = words else {
        return false;
    };
    let option = path::file_name(&option.text);
    option.starts_with('-')
        && option.ends_with('c')
        && words.iter().any(|word| word.text.ends_with("sh"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Origin;

    fn program_in(words: &[&str]) -> Option<String> {
        let word = |text: &&str| ConfigValue {
            text: text.to_string(),
            origin: Origin::Found,
        };
        let command: Vec<_> = words.iter().map(word).collect();
        let (kind, flags) = recognise(&command, &mut Settings::default())?;
        Some(format!("{} {}", kind.name(), flags.text("name")?))
    }

    #[test]
    fn a_component_is_found_behind_its_wrappers() {
        for command in [
            &["/usr/bin/etcd", "--name=a"][..],
            &["nice", "-n", "5", "etcd", "--name", "a"],
            &["/bin/sh", "-ec", "cd /; exec etcd --name=a"],
        ] {
            assert_eq!(program_in(command).unwrap(), "etcd a", "{command:?}");
        }
        let hyperkube = program_in(&["/hyperkube", "apiserver", "--name=a"]);
        assert_eq!(hyperkube.unwrap(), "kube-apiserver a");
    }

    #[test]
    fn a_mention_of_a_component_does_not_start_it() {
        for command in [
            &["systemctl", "restart", "etcd", "--name=a"][..],
            &["sudo", "-u", "etcd", "backup", "--name=a"],
            &["etcd", "grpc-proxy", "--name=a"],
        ] {
            assert_eq!(program_in(command), None, "{command:?}");
        }
    }
}
