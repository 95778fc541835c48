//! What can be shown of remote nodes without an sshd: which are dialled, and the scripts that run on them.

use pki_core::Sources;
use pki_core::unstable::shell;

use crate::support::*;

const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";

#[test]
fn only_the_hosts_that_ansible_would_reach_are_dialled() {
    let folder = Folder::empty();
    folder.write(
        "ssh",
        "#!/bin/sh\necho \"$@\" | sed 's/.*-- //' >>dialled\n",
    );
    folder.write(
        "all/hosts",
        "other\n[etcd]\na ansible_host=x ansible_ssh_host=y\nb\n",
    );
    folder.write("all/hosts~", "[etcd]\nremoved\n");
    let run =
        folder.run("chmod +x ssh; PATH=$PWD:$PATH kubepki check -i all --limit '!b' 2>/dev/null; sort -u dialled");
    assert_eq!(run.out, "y sh\n");
    folder
        .run("PATH=$PWD:$PATH kubepki check -i all --limit 'etcd:!etcd[0]'")
        .exits(2)
        .says("is not a name");
}

#[test]
fn no_way_of_writing_a_kubeconfig_lets_its_key_leave_the_node() {
    let (folder, script) = (
        Folder::empty(),
        include_str!("../../pki-core/src/store/ssh/node.sh"),
    );
    for value in [
        "SECRET",
        "'SECRET'",
        "\"SECRET\"",
        ">-\n    SECRET\n    SECRET",
        "\n    'SECRET'",
        "!!binary SECRET",
    ] {
        folder.write(
            "config",
            format!("user:\n  client-key-data: {value}\n  kept: KEPT\n"),
        );
        let run = folder.run(&format!(
            "{script}\nK_LIMIT=999 K_PART=end K_NO_KEYS=NONE; k_files $PWD/config"
        ));
        assert!(
            !run.says("client-key-data: \"NONE\" kept: KEPT")
                .out
                .contains("SECRET"),
            "{value}"
        );
    }
}

#[test]
fn on_this_machine_the_owner_is_kubepki_itself() {
    let mut sources = Sources::new();
    sources.add_this_machine();
    assert_eq!(
        shell(&sources, "printenv KUBEPKI_OWNER").unwrap().trim(),
        std::process::id().to_string()
    );
}

#[test]
fn a_manifest_that_is_a_relative_symlink_comes_back() {
    let (folder, script) = (
        Folder::empty(),
        include_str!("../../pki-core/src/apply/parking.sh"),
    );
    folder.write("parking.sh", format!("{script}\nk_parked=$PWD/parked\n"));
    folder.write("real/api.yaml", "manifest");
    folder
        .run("mkdir pods; ln -s ../real/api.yaml pods/api.yaml")
        .exits(0);
    let park = ". ./parking.sh; KUBEPKI_OWNER=$$; k_park $PWD/pods/api.yaml; ls pods";
    assert_eq!(
        folder
            .run(&format!("{park}; k_unpark; readlink pods/api.yaml"))
            .exits(0)
            .out,
        "../real/api.yaml\n"
    );
    // Nobody returns it, so the watcher must.
    assert_eq!(folder.run(park).exits(0).out, "");
    eventually("the manifest is back", || {
        folder.path("pods/api.yaml").is_symlink()
    });
    assert_eq!(folder.read("pods/api.yaml"), "manifest");
}

#[test]
fn a_manifest_that_an_older_release_parked_comes_back() {
    let folder = Folder::of(&kubeadm(1, 0));
    let (start, parked) = (folder.state(), "nodes/cp1/var/lib/kubepki/parked");
    folder.write(&format!("{parked}/etcd.yaml.home"), format!("{MANIFEST}\n"));
    folder
        .run(&format!(
            "mv nodes/cp1{MANIFEST} {parked}; kubepki repair nodes --apply"
        ))
        .exits(0)
        .says("was put back");
    assert!(folder.state() == start);
}
