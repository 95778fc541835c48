//! Reads a command line as people paste it: from a shell, a unit, a manifest or the output of `ps`.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::settings::{ConfigValue, Settings};
use crate::config::{environment, path};
use crate::error::{Error, Result};
use crate::layout::Component;
use crate::mask::pattern;
use crate::model::Origin;
use crate::snapshot::StatedProgram;

const MAX_BYTES: usize = 128 << 10;
const PROGRAMS: [Component; 3] = [Component::Etcd, Component::EtcdClient, Component::ApiServer];
/// After one of these, `etcd` is a user, a container or the like.
const TAKE_A_NAME: [&str; 10] = [
    "-u",
    "--user",
    "-g",
    "--group",
    "--name",
    "-n",
    "-c",
    "--hostname",
    "-w",
    "--entrypoint",
];
/// What these start has its files somewhere else.
const RUN_ELSEWHERE: [&str; 7] = [
    "docker", "podman", "nerdctl", "crictl", "kubectl", "oc", "ssh",
];
/// A flag whose name ends with one of these names a file that kubepki reads.
const FILE_FLAG_ENDINGS: [&str; 5] = [
    "file",
    "cert",
    "key",
    "certificate",
    "certificate-authority",
];

/// A backslash still continues its line if blanks follow it.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[ \t]*\n"));
static PROMPT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:# +(\S*(?:etcd|kube-|sudo|ETCD))|ExecStart=-?)"));
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d?[<>]"));

#[derive(Clone, Debug)]
pub(super) struct PastedCommand {
    pub program: StatedProgram,
    /// It runs in a container or on another host, so a file that is not here may well be there.
    pub runs_elsewhere: bool,
}

/// `folder` and `environment` are those of the shell that would run it.
pub(super) fn parse(
    line: &str,
    folder: &str,
    environment: &[(String, String)],
) -> Result<Vec<PastedCommand>> {
    if line.len() > MAX_BYTES {
        return Err(Error::usage(format!(
            "the command line is longer than {} KiB",
            MAX_BYTES >> 10
        )));
    }
    let mut shell = Shell {
        folder: folder.into(),
        variables: Settings::default(),
        found: Vec::new(),
    };
    for (name, value) in environment {
        shell
            .variables
            .push(name, ConfigValue::new(value, Origin::Found));
    }
    shell.enter(folder);
    // Whoever pastes `cd pki && etcd …` means that each step succeeds.
    let line = line
        .replace("&&", ";")
        .replace('\r', "")
        .replace('\u{a0}', " ")
        .replace("$(pwd)", "${PWD}");
    shell.run(
        &CONTINUATION.replace_all(&PROMPT.replace(&line, "$1"), " "),
        0,
    );
    if shell.found.is_empty() {
        // The line may hold a password, so it is not quoted.
        return Err(Error::usage(
            "the command line starts none of etcd, etcdctl and kube-apiserver with any setting",
        ));
    }
    for command in &shell.found {
        command.require_plain_paths()?;
    }
    Ok(shell.found)
}

struct Shell {
    folder: String,
    variables: Settings,
    found: Vec<PastedCommand>,
}

impl Shell {
    fn enter(&mut self, folder: &str) {
        self.folder = path::join(&self.folder, folder);
        self.variables
            .push("PWD", ConfigValue::new(&self.folder, Origin::Found));
    }

    fn run(&mut self, script: &str, depth: usize) {
        let script = ConfigValue::new(script, Origin::Found);
        let mut commands: Vec<Vec<String>> = Vec::new();
        for words in environment::inline_shell(&script, &mut self.variables) {
            let words = self.tidied(&words);
            match commands.last_mut() {
                // Flags on lines of their own have lost their backslashes, or come from a manifest.
                Some(last) if words.first().is_some_and(|word| word.starts_with('-')) => {
                    last.extend(words)
                }
                _ => commands.push(words),
            }
        }
        for words in commands {
            match &words[..] {
                [cd, folder] if cd == "cd" => self.enter(folder),
                [.., option, script]
                    if depth < 2 && is_script_option(option) && script.contains(' ') =>
                {
                    let first = self.found.len();
                    self.add_assignments(&words[..words.len() - 1]);
                    self.run(script, depth + 1);
                    for command in &mut self.found[first..] {
                        command.runs_elsewhere |= runs_elsewhere(&words);
                    }
                }
                _ => self.add_program(&words),
            }
        }
    }

    /// Without a list's dashes and without redirections, and with `~` filled in.
    fn tidied(&self, words: &[ConfigValue]) -> Vec<String> {
        let mut tidied = Vec::new();
        // A continuation that was joined into one line leaves an escaped blank.
        for word in words.iter().map(|word| word.text.trim()) {
            if REDIRECTION.is_match(word) {
                break;
            }
            match (word.strip_prefix("~/"), self.variables.text("HOME")) {
                _ if matches!(word, "" | "-") => {}
                (Some(rest), Some(home)) => tidied.push(path::join(home, rest)),
                _ => tidied.push(word.into()),
            }
        }
        tidied
    }

    /// `sudo` and `env` take them as arguments.
    fn add_assignments(&mut self, words: &[String]) {
        for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
            if environment::is_name(name) {
                self.variables
                    .push(name, ConfigValue::new(value, Origin::Found));
            }
        }
    }

    fn add_program(&mut self, words: &[String]) {
        let Some((index, kind)) =
            (0..words.len()).find_map(|index| Some((index, program_at(words, index)?)))
        else {
            return;
        };
        self.add_assignments(&words[..index]);
        let prefix = match kind {
            Component::Etcd => Some("ETCD_"),
            Component::EtcdClient => Some("ETCDCTL_"),
            _ => None,
        };
        let mut variables = Vec::new();
        for (name, value) in self.variables.iter() {
            if prefix.is_some_and(|prefix| name.starts_with(prefix)) {
                variables.push((name.to_string(), value.text.clone()));
            }
        }
        let arguments = words[index + 1..].to_vec();
        if arguments.is_empty() && variables.is_empty() {
            return;
        }
        self.found.push(PastedCommand {
            program: StatedProgram {
                executable: kind.name().into(),
                name: None,
                arguments,
                variables,
                working_directory: self.folder.clone(),
            },
            runs_elsewhere: runs_elsewhere(&words[..index]),
        });
    }
}

fn is_script_option(word: &str) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.ends_with('c')
}

fn runs_elsewhere(words: &[String]) -> bool {
    words
        .iter()
        .any(|word| RUN_ELSEWHERE.contains(&path::file_name(word)))
}

/// The program that the word at `index` starts. A server's name is followed by a flag, or by nothing.
fn program_at(words: &[String], index: usize) -> Option<Component> {
    let word = &words[index];
    let kind = PROGRAMS
        .into_iter()
        .find(|kind| kind.name() == path::file_name(word))?;
    let is_value =
        word.contains(['=', ':']) || index > 0 && TAKE_A_NAME.contains(&words[index - 1].as_str());
    let is_started = kind == Component::EtcdClient
        || words
            .get(index + 1)
            .is_none_or(|next| next.starts_with('-') && next != "--");
    (is_started && !is_value).then_some(kind)
}

impl PastedCommand {
    /// Its flags, and its variables under the names of theirs.
    pub fn settings(&self) -> Settings {
        let value = |text: &String| ConfigValue::new(text, Origin::Found);
        let mut variables = Settings::default();
        for (name, text) in &self.program.variables {
            let flag = name.split_once('_').map_or("", |(_, rest)| rest);
            variables.push(flag.to_ascii_lowercase().replace('_', "-"), value(text));
        }
        let words: Vec<_> = self.program.arguments.iter().map(value).collect();
        variables.then(Settings::from_flags(&words))
    }

    /// Each path that it names, as it is written, with its flag.
    pub fn paths(&self) -> Vec<(String, String)> {
        let mut paths = Vec::new();
        for (flag, value) in self.settings().iter() {
            if !FILE_FLAG_ENDINGS.iter().any(|end| flag.ends_with(end)) {
                continue;
            }
            match value.text.split(':').next() {
                Some(pair) if flag == "tls-sni-cert-key" => {
                    paths.extend(pair.split(',').map(|file| (flag.into(), file.into())));
                }
                _ => paths.push((flag.into(), value.text.clone())),
            }
        }
        paths
    }

    fn require_plain_paths(&self) -> Result<()> {
        for (flag, path) in self.paths() {
            if path.contains("${") || path.contains("$(") || path.contains('`') {
                return Err(Error::usage(format!(
                    "the command line gives --{flag} as {path}, which kubepki cannot fill in; export the variable, \
                     or write the path out"
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command as `folder: variables program arguments`.
    fn read(line: &str) -> Result<String> {
        let environment = [("HOME".into(), "/home/me".into())];
        let mut shown = Vec::new();
        for PastedCommand { program, .. } in parse(line, "/here", &environment)? {
            let variables = program
                .variables
                .iter()
                .map(|(name, value)| format!("{name}={value}"));
            let words: Vec<_> = variables
                .chain([program.executable])
                .chain(program.arguments)
                .collect();
            shown.push(format!(
                "{}: {}",
                program.working_directory,
                words.join("|")
            ));
        }
        Ok(shown.join("; "))
    }

    #[test]
    fn what_surrounds_a_pasted_command_is_passed_over() {
        for line in [
            "etcd --cert-file 'a b'",
            "$ sudo -E -u etcd etcd \\\n  --cert-file \"a b\" >log 2>&1 &",
            "# /usr/bin/etcd \\ \r\n  --cert-file a\\ b\r\n",
            "# a comment\netcd \\ --cert-file 'a b'",
            "ExecStart=/usr/local/bin/etcd --cert-file 'a b'",
            "etcd  812  1  2 09:00 ?  00:01:02 /usr/bin/etcd --cert-file 'a b'",
            "- etcd\n- --cert-file\n  --x",
            "sudo sh -c \"exec etcd --cert-file 'a b'\"",
            "docker run --name etcd -v /a:/etc/etcd img/etcd:v3 etcd --cert-file 'a b'",
        ] {
            let read = read(line).unwrap().replace("|--x", "|a b");
            assert_eq!(read, "/here: etcd|--cert-file|a b", "{line}");
        }
    }

    #[test]
    fn variables_and_the_working_folder_are_followed() {
        assert_eq!(
            read(
                "cd pki && D=/d; sudo ETCDCTL_API=3 etcdctl --cert $D/a --key ~/b endpoint health"
            )
            .unwrap(),
            "/here/pki: ETCDCTL_API=3|etcdctl|--cert|/d/a|--key|/home/me/b|endpoint|health"
        );
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        for (line, words) in [
            ("systemctl restart etcd", "starts none of"),
            ("etcd grpc-proxy start --cert a", "starts none of"),
            ("etcd --cert-file $PKI/a", "gives --cert-file as ${PKI}/a"),
            ("etcd --key-file $(hostname).key", "gives --key-file as"),
        ] {
            assert!(
                read(line).unwrap_err().to_string().contains(words),
                "{line}"
            );
        }
    }
}
