//! The simple commands and assignments of a shell script. Nothing is run, and no condition is evaluated.
//!
//! So the commands of every branch count, and what a branch assigns is unknown once that branch has ended.

mod script;
mod state;
mod word;

use std::sync::Arc;

pub(crate) use script::Script;
pub(crate) use state::Shell;

use crate::config::settings::{ConfigValue, Settings};

/// The words of each command, with quotes removed and variables expanded. Assignments are added to `variables`.
pub(crate) fn shell(
    text: &str,
    file: &Arc<str>,
    variables: &mut Settings,
) -> Vec<Vec<ConfigValue>> {
    commands_of(Script::in_file(text, file), variables)
}

/// The same, for a script that is one value, as after `sh -c`.
pub(crate) fn inline_shell(
    script: &ConfigValue,
    variables: &mut Settings,
) -> Vec<Vec<ConfigValue>> {
    commands_of(Script::inline(script), variables)
}

fn commands_of(mut script: Script, variables: &mut Settings) -> Vec<Vec<ConfigValue>> {
    let mut shell = Shell::new(variables);
    let mut commands = Vec::new();
    while let Some(words) = script.next_command(&mut shell) {
        commands.push(words);
    }
    *variables = std::mem::take(variables).then(shell.into_assignments());
    commands
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::{texts, words};
    use crate::model::Origin;

    /// Each command, with `|` between its words, in a shell that was started as `/opt/run a b` on `cp1.example`.
    fn run(text: &str) -> (Vec<String>, Shell) {
        let mut shell = Shell::new(&Settings::default());
        shell.arguments = words("/opt/run a b");
        shell.host_name = Some("cp1.example".into());
        shell.knows_every_variable = true;
        let mut script = Script::in_file(text, &"/opt/run".into());
        let mut commands = Vec::new();
        while let Some(words) = script.next_command(&mut shell) {
            commands.push(texts(&words).join("|"));
        }
        (commands, shell)
    }

    fn read(text: &str) -> Vec<String> {
        run(text).0
    }

    #[test]
    fn separators_end_commands_unless_they_are_quoted() {
        assert_eq!(
            read("a 'b; c' && d \\\n \"e|f\" '' # g\nh\\ i"),
            ["a|b; c", "d|e|f|", "h i"]
        );
    }

    #[test]
    fn variables_expand_but_not_in_single_quotes() {
        assert_eq!(
            read("A=/pki\netcd $A/a \"${A}/b\" '$A' ${B:-$A/c} ${C:=d} $C ${A:+e}"),
            ["etcd|/pki/a|/pki/b|$A|/pki/c|d|d|e"]
        );
    }

    #[test]
    fn only_what_is_not_quoted_splits_into_words() {
        let text = "F=\"$F -a 1\"; F+=' -b'; L=(x 'y z' # why\n); L+=(w)\netcd $F \"$F\" \"${L[@]}\" $UNSET \"$@\" $2";
        assert_eq!(read(text), ["etcd|-a|1|-b| -a 1 -b|x|y z|w|a|b|b"]);
    }

    #[test]
    fn what_only_a_running_shell_knows_stays_in_sight() {
        assert_eq!(
            read("IP=`ip a`; read N\netcd $HOME $X/a $IP $N $(cat (a) b).pem ${IP%.*}"),
            ["etcd|${HOME}|${X}/a|${IP}|${N}|$(…).pem|${IP}"]
        );
    }

    #[test]
    fn the_hosts_name_and_the_scripts_folder_are_known() {
        let text = "etcd $(hostname -s) $HOSTNAME \"$(cd \"$(dirname \"$0\")\" && pwd)\" ${0%/*}";
        assert_eq!(read(text), ["etcd|cp1|cp1.example|/opt|/opt"]);
    }

    #[test]
    fn redirections_documents_and_patterns_are_no_words() {
        let text = "cat >a <<-'END'\netcd\n\tEND\ncase $1 in\netcd|x) b 2>&1 <c;;\n*) (d)\nesac\nf() { g; }";
        assert_eq!(read(text), ["cat", "b", "d", "g"]);
    }

    #[test]
    fn what_a_branch_assigns_is_known_only_within_it() {
        let text =
            "A=1 B=1\nif t; then A=2; B=1; x $A; else y $A; fi\nt && C=3 && z $C\nw $A $B $C";
        assert_eq!(
            read(text),
            ["t", "x|2", "y|${A}", "t", "z|3", "w|${A}|1|${C}"]
        );
    }

    #[test]
    fn a_program_sees_only_what_is_exported() {
        let (_, shell) = run("A=1 B=2; export B C=3; D=4 true; set -ea; E=5; unset C");
        assert_eq!(shell.environment().assignments(), ["B=2", "D=4", "E=5"]);
    }

    #[test]
    fn an_argument_is_no_assignment() {
        let text = "export C=3 D=4\nE=5 echo F=6\n";
        let mut variables = Settings::default();
        shell(text, &"/script".into(), &mut variables);
        assert_eq!(variables.assignments(), ["C=3", "D=4", "E=5"]);
        assert_eq!(variables.source_of("D", text), "D=4");
    }

    #[test]
    fn a_word_of_an_inline_script_knows_its_line() {
        let mut origin = Origin::on_line(&"/pod".into(), 7, "");
        origin.extend_to(&Origin::on_line(&"/pod".into(), 8, ""));
        let script = ConfigValue::new("A=1\netcd", origin);
        let command = Script::inline(&script).next_command(&mut Shell::new(&Settings::default()));
        assert_eq!(command.unwrap()[0].origin.line(), Some(8));
    }
}
