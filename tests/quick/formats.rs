//! Output formats, their schemas, the help and the manual.

use crate::support::*;

#[test]
fn each_format_names_the_fault() {
    let folder = hostile();
    for format in ["html", "markdown", "dot", "prometheus", "sarif", "junit"] {
        let run = folder
            .run(&format!("kubepki check nodes --format {format}"))
            .exits(1);
        run.says(if format == "dot" {
            "color=red"
        } else {
            "wrong-identity"
        });
    }
    folder.write("quiet.toml", "ignore = ['wrong-identity:w1']\n");
    folder
        .run("kubepki check nodes --config quiet.toml")
        .exits(0);
}

#[test]
fn every_json_output_fits_its_schema() {
    let folder = hostile();
    folder.write("csr.json", r#"{"kind": "List", "items": []}"#);
    folder.write("a.log", "remote error: tls: bad certificate\n");
    folder
        .run("kubepki generate share && test -s share/man/kubepki-check.1 && test -s share/completions/_kubepki")
        .exits(0);
    for (schema, command) in [
        ("check", "check nodes"),
        ("explain", "explain a.log --cluster nodes"),
        ("probe", "probe --kubeconfig none"),
        ("csr", "csr csr.json --expect w9"),
        ("plan", "repair nodes --apply"),
        ("rotate-ca", "rotate-ca nodes"),
        ("issue-user", "issue nodes --user a -o a.conf"),
        ("list", "list nodes"),
        ("inspect", "inspect nodes/cp1/etc/kubernetes/admin.conf"),
        ("history", "history nodes"),
        ("rules", "rules"),
    ] {
        let validator = jsonschema::validator_for(
            &serde_json::from_str(&folder.read(&format!("share/schemas/{schema}.json"))).unwrap(),
        )
        .unwrap();
        let output = folder
            .run(&format!("kubepki {command} --format json"))
            .json();
        assert_eq!(
            validator.validate(&output).map_err(|why| why.to_string()),
            Ok(()),
            "{command}"
        );
        assert!(
            !validator.is_valid(&serde_json::json!({"schema": 1})),
            "{schema}"
        );
    }
}

#[test]
fn every_help_has_an_example() {
    let folder = Folder::empty();
    let pages = folder
        .run("kubepki generate share && ls share/man")
        .exits(0)
        .out;
    let commands: Vec<_> = pages
        .lines()
        .filter_map(|page| page.strip_prefix("kubepki-")?.strip_suffix(".1"))
        .collect();
    assert!(commands.len() > 15);
    commands.iter().for_each(|command| {
        drop(
            folder
                .run(&format!("kubepki {command} --help"))
                .exits(0)
                .says("Example"),
        )
    });
}

#[test]
fn completions_describe_every_command() {
    let folder = Folder::empty();
    folder.run("kubepki generate share").exits(0);
    let script = folder.read("share/completions/_kubepki");
    assert!(script.contains("'check:Judge every"));
    assert_eq!(script.lines().find(|line| line.ends_with(":' \\")), None);
}

#[test]
fn the_configuration_file_may_be_named_before_the_command_after_it_or_by_a_variable() {
    let folder = Folder::empty();
    folder.run("kubepki demo nodes").exits(0);
    for line in [
        "kubepki --config lost.toml check nodes",
        "kubepki check nodes --config lost.toml",
        "KUBEPKI_CONFIG=lost.toml kubepki check nodes",
    ] {
        folder.run(line).exits(2).says("lost.toml");
    }
}

/// A line that ends in `# cluster` needs a running one, or files that the demo lacks; it is only parsed.
#[test]
fn every_command_in_the_manual_works() {
    let mut tried = 0;
    for page in manual::pages() {
        let (text, folder) = (std::fs::read_to_string(&page).unwrap(), Folder::empty());
        folder.run("kubepki demo nodes").exits(0);
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        for line in blocks
            .flat_map(str::lines)
            .filter(|line| line.starts_with("kubepki "))
        {
            let run = folder.run(
                &line
                    .strip_suffix("# cluster")
                    .map_or(line.into(), |command| format!("{command} --help")),
            );
            assert!(run.code < 2, "{}: {line}\n{}", page.display(), run.err);
            tried += 1;
        }
    }
    assert!(tried > 30, "{tried}");
}

#[test]
fn the_output_in_the_manual_is_real() {
    let mut tried = 0;
    for page in manual::pages() {
        let folder = Folder::empty();
        folder.run("kubepki demo nodes").exits(0);
        tried += manual::assert_sessions_are_real(&page, &folder, |line| folder.run(line));
    }
    assert!(tried > 5, "{tried}");
}
