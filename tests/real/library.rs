//! The library as others see it: its examples, and the listing of all that it promises.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command
        .current_dir(PROJECT)
        .args(arguments)
        .args(["--quiet", "--locked", "--workspace"]);
    command
}

#[test]
fn the_examples_run() {
    Run::of(&mut cargo(&["build", "--examples"]), b"").exits(0);
    let (folder, examples) = (
        Folder::of(&kubeadm(1, 0)),
        Path::new(KUBEPKI).with_file_name("examples"),
    );
    let run = |line: &str| {
        folder
            .run(&format!("cd nodes/cp1{PKI}; {}/{line}", examples.display()))
            .exits(0)
    };
    run("preflight").says("error[san-missing] /etc/kubernetes/pki/etcd/peer.crt");
    run("renew_secrets")
        .says("soon: renewed until")
        .says("later: not due");
    run("will_it_get_in apiserver-etcd-client.crt etcd/ca.crt").says("yes");
    run("will_it_get_in apiserver-etcd-client.crt ca.crt").says("no, unknown-authority");
    let mut apps = objects::Apps::at(pki_core::Time::now());
    apps.add_webhook("old-bundle");
    folder.write("chart.json", apps.objects.to_json());
    folder
        .run(&format!("{}/chart <chart.json", examples.display()))
        .exits(1)
        .says("error: ValidatingWebhookConfiguration old-bundle");
}

#[test]
fn programs_written_against_the_first_release_run() {
    Run::of(&mut cargo(&["build", "--examples"]), b"").exits(0);
    let folder = Folder::empty();
    let examples = Path::new(KUBEPKI).with_file_name("examples");
    let run = |line: &str| {
        folder
            .run(&format!("{}/first_release_{line}", examples.display()))
            .exits(0)
    };
    folder.run("kubepki demo nodes").exits(0);
    run("tour nodes").says("the tour is over");
    run("preflight").says("error[san-missing] /etc/kubernetes/pki/etcd/peer.crt");
    run("renew_secrets")
        .says("soon: renewed until")
        .says("later: not due");
    let client = format!("will_it_get_in nodes/cp1{PKI}/apiserver-etcd-client.crt");
    run(&format!("{client} nodes/cp1{PKI}/etcd/ca.crt")).says("yes");
    run(&format!("{client} nodes/cp1{PKI}/ca.crt")).says("no, unknown-authority");
}

#[test]
fn the_public_api_has_every_line_that_was_released() {
    let listed: Vec<&str> = include_str!("../../pki-core/public-api.txt")
        .lines()
        .collect();
    let mut lost = Vec::new();
    for line in include_str!("../../testdata/public-api-v1.txt").lines() {
        // These two now have a shorter path too. The listing declares both paths, and otherwise uses that one.
        let shorter = line
            .replace("live::RotateOptions", "RotateOptions")
            .replace("live::RotationStep", "RotationStep");
        let is_declaration = line.starts_with("#[non_exhaustive]");
        let is_kept = listed.contains(&line) || !is_declaration && listed.contains(&&*shorter);
        // That a type lacks a trait is no promise.
        if !is_kept && !line.starts_with("impl !") {
            lost.push(line);
        }
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

#[test]
fn the_public_api_is_the_listed_one() {
    Run::of(
        cargo(&["doc", "--no-deps"]).env("RUSTDOC", format!("{PROJECT}/scripts/rustdoc-json")),
        b"",
    )
    .exits(0);
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let api = public_api::Builder::from_rustdoc_json(target.join("doc/pki_core.json"))
        .omit_blanket_impls(true)
        .build()
        .unwrap();
    // The schemas come with the `unstable` feature. Of what a trait brings, its own line says all.
    let is_noise = |line: &str| {
        [
            "schemars",
            "::schema_",
            "::inline_schema",
            "Freeze",
            "Unpin",
            "Structural",
            "::clone(",
            "::fmt(",
            "::eq(",
            "cmp(",
            "::hash<",
            "::serialize<",
        ]
        .iter()
        .any(|part| line.contains(part))
    };
    let lines = api
        .items()
        .map(|item| item.to_string().replace("pki_core::", ""))
        .filter(|line| !is_noise(line));
    let (found, current) = (
        target.join("public-api.txt"),
        lines.map(|line| line + "\n").collect::<String>(),
    );
    std::fs::write(&found, current).unwrap();
    Folder::empty()
        .run(&format!(
            "diff -u {PROJECT}/pki-core/public-api.txt {}",
            found.display()
        ))
        .exits(0);
}
