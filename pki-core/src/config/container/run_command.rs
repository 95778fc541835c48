//! The container that a `docker run`, `podman run` or `nerdctl run` line starts.

use super::spec::Container;
use crate::config::path;
use crate::config::settings::ConfigValue;

const ENGINES: [&str; 3] = ["docker", "podman", "nerdctl"];
/// The options that take no value. Any other is assumed to take one.
const SWITCHES: [&str; 9] = [
    "--rm",
    "--privileged",
    "--detach",
    "--init",
    "--read-only",
    "-d",
    "-i",
    "-t",
    "-it",
];

/// `None` if the words are no such command.
pub(crate) fn of_run_command(words: &[ConfigValue]) -> Option<Container> {
    let is_run = |pair: &[ConfigValue]| {
        ENGINES.contains(&path::file_name(&pair[0].text)) && pair[1].text == "run"
    };
    let engine = words.windows(2).position(is_run)?;
    let mut arguments = words[engine + 2..].iter();
    let mut container = Container::default();
    while let Some(argument) = arguments.next() {
        let text = argument.text.as_str();
        if !text.starts_with('-') {
            container.image = text.into();
            break;
        }
        if let Some((option, value)) = text.split_once('=') {
            apply_option(&mut container, option, argument.with_text(value));
        } else if !SWITCHES.contains(&text) {
            apply_option(&mut container, text, arguments.next()?.clone());
        }
    }
    container.command.extend(arguments.cloned());
    Some(container)
}

fn apply_option(container: &mut Container, option: &str, value: ConfigValue) {
    match option {
        "-v" | "--volume" => container.add_volume(&value.text, "/"),
        "-e" | "--env" => container.environment.push_assignment(&value),
        "--env-file" => container.environment_files.push(value),
        "--entrypoint" => container.command.push(value),
        "--name" => container.name = value.text,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::{texts, words};

    #[test]
    fn options_end_at_the_image() {
        let line = "exec /usr/bin/docker run --rm --net host -v /ssl:/pki:ro --env=A=1 --entrypoint etcd etcd:v3.5.1 --name e1";
        let container = of_run_command(&words(line)).unwrap();
        assert_eq!(container.image, "etcd:v3.5.1");
        assert_eq!(container.name, "");
        assert_eq!(texts(&container.command), ["etcd", "--name", "e1"]);
        assert_eq!(container.environment.assignments(), ["A=1"]);
        assert_eq!(container.mounts, [("/pki".into(), "/ssl".into())]);
    }

    #[test]
    fn other_commands_start_no_container() {
        assert!(of_run_command(&words("docker start etcd")).is_none());
        assert!(of_run_command(&words("docker run -v")).is_none());
    }
}
