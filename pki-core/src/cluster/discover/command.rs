//! What one command line starts, behind wrappers such as `nice`, `sudo` or `go-runner`.

use super::follow::Follower;
use super::refusals::flag_kind;
use crate::config::environment::is_name;
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::layout::Component;

/// Programs that run the rest of their command line, each with its options that take a word other than a number.
const WRAPPERS: &[(&str, &[&str])] = &[
    ("catatonit", &[]),
    ("chrt", &[]),
    ("doas", &["-u"]),
    ("dumb-init", &[]),
    ("env", &["-u", "--unset"]),
    ("exec", &["-a"]),
    ("flock", &[]),
    ("go-runner", LOG_FILE),
    ("gosu", &[]),
    ("ionice", &["-c", "--class"]),
    ("kube-log-runner", LOG_FILE),
    ("nice", &[]),
    ("nohup", &[]),
    ("nsenter", &[]),
    ("numactl", &["-i", "--interleave"]),
    ("prlimit", &[]),
    ("runuser", USER_AND_GROUP),
    ("setpriv", &["--reuid", "--regid", "--groups"]),
    ("setsid", &[]),
    ("stdbuf", &["-i", "-o", "-e"]),
    ("su-exec", &[]),
    ("sudo", USER_AND_GROUP),
    ("systemd-cat", &["-t", "-p"]),
    ("taskset", &[]),
    ("timeout", &["-s", "--signal"]),
    ("tini", &["-p"]),
    ("tini-static", &["-p"]),
];
const LOG_FILE: &[&str] = &["-log-file", "--log-file"];
const USER_AND_GROUP: &[&str] = &["-u", "--user", "-g", "--group"];
/// These wrappers take a user or a file before the command.
const WITH_OPERAND: [&str; 3] = ["flock", "gosu", "su-exec"];
const SHELLS: [&str; 6] = ["ash", "bash", "dash", "ksh", "sh", "zsh"];
/// These hand what follows `-c` to a shell.
const SHELL_CALLERS: [&str; 3] = ["flock", "runuser", "su"];
const ENGINES: [&str; 3] = ["docker", "nerdctl", "podman"];

pub(super) enum Invocation<'a> {
    Component {
        kind: Component,
        program: &'a ConfigValue,
        arguments: &'a [ConfigValue],
    },
    /// A component's binary in another role, such as `etcd grpc-proxy`.
    Proxy,
    /// A script in one word, as after `sh -c`. Its arguments start with `$0`.
    Inline {
        script: &'a ConfigValue,
        arguments: &'a [ConfigValue],
    },
    /// A shell is to read the file that the first word names.
    Script(&'a [ConfigValue]),
    /// What follows `docker run`.
    Container {
        engine: &'a str,
        arguments: &'a [ConfigValue],
    },
    /// What follows `docker compose`.
    Compose {
        engine: &'a str,
        arguments: &'a [ConfigValue],
    },
    /// Any other program, with its arguments. It may be a script.
    Other(&'a [ConfigValue]),
}

/// The program and its flags, as far as the command line alone shows them. `variables` become the program's.
pub(crate) fn recognise(
    command: &[ConfigValue],
    variables: &mut Settings,
) -> Option<(Component, Settings)> {
    let mut follower = Follower::without_files();
    follower.follow_command(command, variables, "/");
    let started = follower.trail.started.into_iter().next()?;
    *variables = started.variables;
    Some((started.program.kind, started.program.settings))
}

/// The flags among a component's arguments, with the slips for which it would not start.
pub(super) fn flags_of(kind: Component, arguments: &[ConfigValue]) -> Settings {
    Settings::from_command_line(arguments, |name| flag_kind(kind, name))
}

/// What `words` start. The variables that a wrapper sets are added to `assignments`.
pub(super) fn invocation<'a>(
    mut words: &'a [ConfigValue],
    assignments: &mut Settings,
) -> Option<Invocation<'a>> {
    loop {
        let (program, arguments) = words.split_first()?;
        let name = path::file_name(&program.text);
        let Some((_, valued_options)) = WRAPPERS.iter().find(|(known, _)| *known == name) else {
            return direct(words);
        };
        let wrapped = after_options(name, valued_options, arguments, assignments);
        // Its `-c` is among its own options, or right after them.
        let own_words = words.len() - wrapped.len();
        if SHELL_CALLERS.contains(&name)
            && let Some(inline) = handed_to_shell(&words[..words.len().min(own_words + 3)])
        {
            return Some(inline);
        }
        words = wrapped;
    }
}

fn after_options<'a>(
    wrapper: &str,
    valued_options: &[&str],
    mut words: &'a [ConfigValue],
    assignments: &mut Settings,
) -> &'a [ConfigValue] {
    let mut awaits_operand = WITH_OPERAND.contains(&wrapper);
    while let Some((word, rest)) = words.split_first() {
        let text = word.text.as_str();
        let is_number = text.starts_with(|c: char| c.is_ascii_digit());
        if valued_options.contains(&text) {
            words = rest.get(1..).unwrap_or_default();
            continue;
        }
        if text.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            assignments.push_assignment(word);
        } else if text.starts_with('-') || is_number && (!awaits_operand || wrapper == "flock") {
            // An option, a priority, a mask or a time.
        } else if !std::mem::take(&mut awaits_operand) {
            break;
        }
        words = rest;
    }
    words
}

fn direct(words: &[ConfigValue]) -> Option<Invocation<'_>> {
    let (program, arguments) = words.split_first()?;
    let name = path::file_name(&program.text);
    if name == "hyperkube" {
        let (role, arguments) = arguments.split_first()?;
        let suffix = format!("-{}", role.text);
        let mut components = Component::SERVERS.into_iter();
        let kind = components.find(|it| it.name() == role.text || it.name().ends_with(&suffix))?;
        return component(kind, program, arguments);
    }
    if let Some(kind) = component_called(name) {
        return component(kind, program, arguments);
    }
    if SHELLS.contains(&name) {
        return of_shell(arguments);
    }
    if SHELL_CALLERS.contains(&name) {
        return handed_to_shell(words);
    }
    if let Some(engine) = name.strip_suffix("-compose") {
        return Some(Invocation::Compose { engine, arguments });
    }
    if ENGINES.contains(&name) {
        return of_engine(name, arguments);
    }
    Some(Invocation::Other(words))
}

/// A binary's or an image's name may go on with a version or an architecture, as in `etcd-v3.5.9` or `etcd-amd64`.
pub(super) fn component_called(name: &str) -> Option<Component> {
    Component::SERVERS.into_iter().find(|kind| {
        name.strip_prefix(kind.name()).is_some_and(|rest| {
            let rest = rest.trim_start_matches(['-', '_']);
            let mut version = rest.trim_start_matches('v').chars();
            matches!(rest, "amd64" | "arm64") || version.all(|c| c.is_ascii_digit() || c == '.')
        })
    })
}

fn component<'a>(
    kind: Component,
    program: &'a ConfigValue,
    arguments: &'a [ConfigValue],
) -> Option<Invocation<'a>> {
    match arguments.first().map(|word| word.text.as_str()) {
        Some("gateway" | "grpc-proxy") => Some(Invocation::Proxy),
        Some("--version" | "-version" | "--help" | "-h") => None,
        _ => Some(Invocation::Component {
            kind,
            program,
            arguments,
        }),
    }
}

fn of_shell(mut words: &[ConfigValue]) -> Option<Invocation<'_>> {
    let mut is_inline = false;
    loop {
        let (word, rest) = words.split_first()?;
        let Some(letters) = word.text.strip_prefix(['-', '+']) else {
            return Some(if is_inline {
                Invocation::Inline {
                    script: word,
                    arguments: rest,
                }
            } else {
                Invocation::Script(words)
            });
        };
        words = rest;
        if !letters.starts_with('-') {
            is_inline |= letters.contains('c');
            // As in `-o pipefail`.
            if letters.ends_with('o') {
                words = rest.get(1..)?;
            }
        }
    }
}

fn handed_to_shell(words: &[ConfigValue]) -> Option<Invocation<'_>> {
    let mut pairs = words.windows(2);
    let pair = pairs.find(|pair| matches!(&*pair[0].text, "-c" | "--command"))?;
    Some(Invocation::Inline {
        script: &pair[1],
        arguments: &[],
    })
}

fn of_engine<'a>(engine: &'a str, words: &'a [ConfigValue]) -> Option<Invocation<'a>> {
    for (index, word) in words.iter().enumerate() {
        let arguments = &words[index + 1..];
        let follows_option = index > 0 && words[index - 1].text.starts_with('-');
        match &*word.text {
            "run" | "create" => return Some(Invocation::Container { engine, arguments }),
            "compose" => return Some(Invocation::Compose { engine, arguments }),
            other if other == "container" || other.starts_with('-') || follows_option => {}
            _ => break,
        }
    }
    None
}

/// What a program that kubepki does not know seems to start, as `start-stop-daemon --exec /usr/bin/etcd -- …` does.
pub(super) fn behind_unknown_wrapper(words: &[ConfigValue]) -> Option<Vec<ConfigValue>> {
    for index in 1..words.len() {
        let text = &words[index].text;
        let name = path::file_name(text);
        let mut arguments = &words[index + 1..];
        if arguments.first().is_some_and(|word| word.text == "--") {
            arguments = &arguments[1..];
        }
        let has_flags = arguments
            .first()
            .is_some_and(|word| word.text.starts_with('-'));
        let is_placed = text.contains("bin/") || words[index - 1].text == "--";
        // `systemctl restart kubelet --now` and `cp new /usr/bin/etcd` start nothing.
        let is_server = component_called(name).is_some()
            && is_placed
            && (has_flags || index == 1 && arguments.is_empty());
        let starts_more = name == "hyperkube" || ENGINES.contains(&name) || SHELLS.contains(&name);
        if !text.contains('=') && (is_server || starts_more) {
            return Some([&words[index..=index], arguments].concat());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Origin;

    fn program_in(line: &str) -> Option<String> {
        let words = shlex::split(line).unwrap().into_iter();
        let command: Vec<_> = words
            .map(|word| ConfigValue::new(word, Origin::Found))
            .collect();
        let mut variables = Settings::default();
        let (kind, flags) = recognise(&command, &mut variables)?;
        assert!(flags.slips.is_empty(), "{line}");
        let name = flags.text("name").or(variables.text("ETCD_NAME"))?;
        Some(format!("{} {name}", kind.name()))
    }

    #[test]
    fn a_component_is_found_behind_its_wrappers() {
        for line in [
            "/usr/bin/etcd --name=a",
            "/opt/etcd-v3.5.9 --name=a",
            "nice -n 5 ionice -c best-effort etcd --name a",
            "gosu etcd etcd --name a",
            "flock -w 5 /run/etcd etcd --name a",
            "flock /run/etcd -c 'etcd --name a'",
            "env ETCD_NAME=a etcd",
            "/go-runner --log-file /var/log/etcd --also-stdout /usr/local/bin/etcd --name=a",
            "/bin/sh -ec 'cd /; etcd --version; exec etcd --name=a >>/var/log/etcd 2>&1'",
            "bash -o pipefail -c 'etcd \"$@\"' bash --name a",
            "su etcd -s /bin/sh -c 'etcd --name a'",
            "start-stop-daemon --start --exec /usr/bin/etcd -- --name a",
            "docker run -e ETCD_NAME=a etcd:v3.5.9",
        ] {
            assert_eq!(program_in(line).as_deref(), Some("etcd a"), "{line}");
        }
        let hyperkube = program_in("watch -- hyperkube apiserver --name=a");
        assert_eq!(hyperkube.unwrap(), "kube-apiserver a");
    }

    #[test]
    fn a_mention_of_a_component_does_not_start_it() {
        for line in [
            "systemctl restart etcd --name=a",
            "sudo systemctl restart etcd --name=a",
            "sudo -u etcd backup --name=a",
            "etcd grpc-proxy --name=a",
            "sh -c 'echo /usr/bin/etcd --name=a'",
        ] {
            assert_eq!(program_in(line), None, "{line}");
        }
    }
}
