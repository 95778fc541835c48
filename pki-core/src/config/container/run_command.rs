//! The container that a `docker run`, `podman run` or `nerdctl run` line starts.

use super::spec::Container;
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};

/// The long options that take no value. Any other is assumed to take one.
const SWITCHES: [&str; 17] = [
    "--detach",
    "--env-host",
    "--http-proxy",
    "--init",
    "--interactive",
    "--no-healthcheck",
    "--no-hosts",
    "--oom-kill-disable",
    "--privileged",
    "--publish-all",
    "--quiet",
    "--read-only",
    "--replace",
    "--rm",
    "--rmi",
    "--sig-proxy",
    "--tty",
];
const SHORT_SWITCHES: [char; 5] = ['d', 'i', 'P', 'q', 't'];

/// `arguments` follow the word `run`. `folder` and `variables` are the caller's. `None` if no image is named.
pub(crate) fn of_run_command(
    arguments: &[ConfigValue],
    folder: &str,
    variables: &Settings,
) -> Option<Container> {
    let mut arguments = arguments.iter();
    let mut container = Container::default();
    loop {
        let argument = arguments.next()?;
        let (option, attached) = match split_option(&argument.text) {
            Some(option) => option,
            None => {
                container.image = argument.text.clone();
                container.command.extend(arguments.cloned());
                return Some(container);
            }
        };
        let value = match attached {
            Some(value) => argument.with_text(value),
            None if option.is_empty() || SWITCHES.contains(&option) => continue,
            None => arguments.next()?.clone(),
        };
        match option {
            "v" | "--volume" => container.add_volume(&value.text, folder),
            "--mount" => add_mount(&mut container, &value.text, folder),
            "--volumes-from" => container.inherits = true,
            "e" | "--env" => match variables.get(&value.text) {
                Some(passed_on) => container.environment.push(&value.text, passed_on.clone()),
                None => container.environment.push_assignment(&value),
            },
            "--env-file" => {
                let file = value.with_text(path::join(folder, &value.text));
                container.environment_files.push(file);
            }
            "--entrypoint" if !value.text.is_empty() => container.command.push(value),
            "w" | "--workdir" => container.working_directory = Some(value.text),
            "--name" => container.name = value.text,
            _ => {}
        }
    }
}

/// A long option with its dashes, or the first letter that takes a value; and the value, if it is in the same word.
fn split_option(word: &str) -> Option<(&str, Option<&str>)> {
    if word.starts_with("--") && word != "--" {
        return Some(match word.split_once('=') {
            Some((option, value)) => (option, Some(value)),
            None => (word, None),
        });
    }
    let letters = word.strip_prefix('-')?.trim_start_matches('-');
    let letters = letters.trim_start_matches(SHORT_SWITCHES);
    Some(match letters.split_at_checked(1) {
        Some((letter, value)) if !value.is_empty() => (letter, Some(value.trim_start_matches('='))),
        _ => (letters, None),
    })
}

/// Takes `type=bind,source=/a,target=/b`.
fn add_mount(container: &mut Container, fields: &str, folder: &str) {
    let (mut source, mut inside, mut sub_path) = ("", "", "");
    let mut is_bind = false;
    for field in fields.split(',') {
        let (key, value) = field.trim_matches('"').split_once('=').unwrap_or_default();
        match &*key.to_ascii_lowercase() {
            "type" => is_bind = value == "bind",
            "source" | "src" => source = value,
            "target" | "destination" | "dst" => inside = value,
            "volume-subpath" | "subpath" => sub_path = value,
            _ => {}
        }
    }
    if is_bind {
        container.add_mount(&path::join(folder, source), inside, "", folder);
    } else {
        container.add_mount(source, inside, sub_path, folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::{texts, words};

    fn run(line: &str) -> Option<Container> {
        let mut variables = Settings::default();
        variables.push_assignment(&words("PASSED=on")[0]);
        of_run_command(&words(line), "/opt", &variables)
    }

    #[test]
    fn options_end_at_the_image() {
        let line = "--rm -dit --net host -v /ssl:/pki:ro --env=A=1 -eB=2 -e PASSED --entrypoint etcd etcd:v3.5.1 --name e1";
        let container = run(line).unwrap();
        assert_eq!(container.image, "etcd:v3.5.1");
        assert_eq!(container.name, "");
        assert_eq!(texts(&container.command), ["etcd", "--name", "e1"]);
        assert_eq!(
            container.environment.assignments(),
            ["A=1", "B=2", "PASSED=on"]
        );
        assert_eq!(container.mounts, [("/pki".into(), "/ssl".into())]);
        assert!(run("-v").is_none());
    }

    #[test]
    fn a_mount_is_of_a_path_or_of_a_volume() {
        let line = "--mount type=bind,src=./ssl,dst=/a,readonly --mount=source=certs,target=/b \
                    --mount type=tmpfs,destination=/c -v data:/d etcd";
        let container = run(line).unwrap();
        assert_eq!(container.mounts, [("/a".into(), "/opt/ssl".into())]);
        let names: Vec<_> = container.volumes.iter().map(|it| &*it.name).collect();
        assert_eq!(names, ["certs", "data"]);
    }
}
