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

/// Lines may be added to the listing. None that was released may change or go.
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
