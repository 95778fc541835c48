//! What holds over a real sshd: lost connections, the lock, sudo, and what may not be read.

use pki_core::unstable::{lock, shell};
use pki_core::{ErrorKind, Sources, SshOptions};

use crate::running::Running;
use crate::support::*;

const LOCK: &str = "/var/lock-under-test";

fn connect(running: &Running, user: &str) -> Sources {
    let home = running.folder.path("").display().to_string();
    let mut options = SshOptions::default();
    options.sudo = user != "root";
    options.arguments = vec![
        "-F/dev/null".into(),
        format!("-i{home}key"),
        format!("-oUserKnownHostsFile={home}known_hosts"),
        format!("-oProxyCommand={}", running.proxy_command()),
    ];
    let mut sources = Sources::new();
    sources
        .add_ssh(&format!("{user}@10.88.0.11"), &options)
        .unwrap();
    sources
}

/// The process that commands are told of, once it is seen to hold the lock.
#[track_caller]
fn owner(running: &Running, sources: &Sources) -> u32 {
    let pid = shell(sources, "printenv KUBEPKI_OWNER")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    running
        .run(&format!(
            "on cp1 'ls -l /proc/{pid}/fd; flock -n {LOCK} true'"
        ))
        .exits(1)
        .says(LOCK);
    pid
}

#[test]
fn a_lost_connection_is_made_again_and_takes_the_lock_again() {
    let running = Running::start(&kubeadm(1, 0), "");
    let sources = connect(&running, "root");
    let reads_the_node = || {
        sources
            .read()
            .unwrap()
            .expose_file("10.88.0.11", &pki("ca.crt"))
            .is_some()
    };
    lock(&sources, LOCK).unwrap();
    let first = owner(&running, &sources);

    // The node ends the session.
    running
        .run(&format!(
            "on cp1 'kill -9 $(cut -d\" \" -f4 /proc/{first}/stat)'"
        ))
        .exits(0);
    assert!(reads_the_node());
    let second = owner(&running, &sources);
    assert_ne!(second, first);

    // ssh dies, and the node does not learn of it, so the old shell still holds the lock.
    running.folder.run("kill -9 $(cat ssh.pid)").exits(0);
    assert_eq!(running.run(&format!("on cp1 flock -n {LOCK} true")).code, 1);
    assert!(reads_the_node());
    assert_ne!(owner(&running, &sources), second);

    // A script that was under way is not sent again.
    let lost = shell(&sources, "echo once >>/var/count; kill -9 $KUBEPKI_OWNER").unwrap_err();
    assert!(
        lost.to_string().contains("during a step that may have run"),
        "{lost}"
    );
    let last = owner(&running, &sources);
    assert_eq!(running.folder.read("nodes/cp1/var/count"), "once\n");

    // Another run takes the lock while the connection is away.
    running.run(&format!("on cp1 kill -9 {last}")).exits(0);
    let other = std::fs::File::open(running.folder.path(&format!("nodes/cp1{LOCK}"))).unwrap();
    other.lock().unwrap();
    assert!(!reads_the_node());
    let refused = shell(&sources, "touch /var/changed").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Refused, "{refused}");
    assert!(!running.folder.path("nodes/cp1/var/changed").exists());
}

#[test]
fn commands_find_usr_local_bin_and_the_owner_under_sudo() {
    let running = Running::start(&kubeadm(1, 0), "");
    running
        .folder
        .write("nodes/cp1/var/tools/only-here", "#!/bin/sh\nid -u\n");
    running
        .run("chmod +x nodes/cp1/var/tools/*; on cp1 mount --bind /var/tools /usr/local/bin")
        .exits(0);
    running
        .run("echo 'Defaults secure_path=/usr/bin:/bin' >>nodes/cp1/etc/sudoers")
        .exits(0);
    running
        .run("on cp1 'sudo -V >/dev/null && setpriv --reuid 1000 sudo -n sh -c only-here'")
        .exits(127);

    let sources = connect(&running, "operator");
    assert_eq!(shell(&sources, "only-here").unwrap(), "0\n");
    lock(&sources, LOCK).unwrap();
    owner(&running, &sources);
}

#[test]
fn the_owner_ends_when_kubepki_is_killed() {
    let running = Running::start(&kubeadm(1, 0), "");
    // kubepki never gets the first reply, in which the node's shell gives its id, and so goes on waiting.
    running
        .folder
        .write("tap/ssh", "#!/bin/sh\nexec /usr/bin/ssh \"$@\" >received\n");
    running.run("chmod +x tap/ssh; PATH=$PWD/tap:$PATH kubepki check -i hosts.ini >log 2>&1 & echo $! >pid").exits(0);
    let shell_id = || {
        running
            .folder
            .run("grep -E '^[0-9]+ [0-9]+$' received | cut -d' ' -f1")
            .out
    };
    eventually("the node's shell starts", || !shell_id().is_empty());
    let owner_lives = || running.run(&format!("on cp1 kill -0 {}", shell_id())).code == 0;
    assert!(owner_lives());
    running.run("kill -9 $(cat pid)").exits(0);
    eventually("the node's shell ends", || !owner_lives());
}

#[test]
fn without_keys_no_journal_leaves_the_node() {
    let running = Running::start(&kubeadm(1, 0), "");
    running
        .run("kubepki renew nodes --new-keys --apply")
        .exits(0);
    running
        .run("cd nodes/cp1/var/lib/kubepki && cp history/*.json pending.json")
        .exits(0);
    running.folder.write("tap/ssh", "#!/bin/sh\n/usr/bin/ssh \"$@\" | while IFS= read -r line; do\nprintf '%s\\n' \"$line\" >>received; printf '%s\\n' \"$line\"; done\n");
    let tapped = |command: &str| {
        let run = running.run(&format!(
            "chmod +x tap/ssh; : >received; PATH=$PWD/tap:$PATH kubepki {command}"
        ));
        (run, running.folder.read("received").contains("\"base64\""))
    };
    assert!(tapped("history -i hosts.ini").1);
    for (command, message) in [
        ("check", "interrupted"),
        ("collect -o bundle.tar.gz", "wrote bundle.tar.gz"),
        ("history", "leave out --no-keys"),
        ("rollback", "leave out --no-keys"),
        ("repair --apply", "leave out --no-keys"),
    ] {
        let (run, has_journal) = tapped(&format!("{command} -i hosts.ini --no-keys"));
        run.says(message);
        assert!(!has_journal, "{command}");
    }
}

#[test]
fn what_a_user_may_not_list_is_not_taken_for_empty() {
    let running = Running::start(&kubeadm(1, 0), "");
    running
        .run("sed 's/=root/=operator/' hosts.ini >user.ini && cp $(command -v kubepki) .")
        .exits(0);
    let as_user = |command: &str| {
        let on_disk =
            format!("setpriv --reuid 65534 --regid 65534 --clear-groups ./kubepki {command} nodes");
        [
            running.run(&on_disk),
            running.run(&format!("kubepki {command} -i user.ini")),
        ]
    };
    for run in as_user("history") {
        run.exits(0).says("changed nothing");
    }
    running.run("kubepki renew nodes --apply").exits(0);
    for modes in ["chmod 700 .", "chmod 755 . && chmod 711 history"] {
        running
            .run(&format!("cd nodes/cp1/var/lib/kubepki && {modes}"))
            .exits(0);
        for run in [as_user("rollback"), as_user("history")]
            .into_iter()
            .flatten()
        {
            run.exits(2)
                .says("cannot read the journal")
                .says("run as root");
        }
    }

    // A closed /root could hide a kubeconfig.
    running
        .run("on cp1 mount -t tmpfs -o mode=755 none /root")
        .exits(0);
    running
        .run("chmod -R a+rX nodes/cp1/etc/kubernetes nodes/cp1/var/lib/kubelet")
        .exits(0);
    for run in as_user("check") {
        run.exits(0);
    }
    running
        .run("chmod 711 nodes/cp1/etc/kubernetes/manifests")
        .exits(0);
    for run in as_user("check") {
        run.exits(2)
            .says("cp1:/etc/kubernetes/manifests")
            .says("could not be read");
    }
}

#[test]
fn a_remote_command_in_the_users_configuration_is_set_aside() {
    let running = Running::start(&kubeadm(1, 0), "");
    running.folder.write(
        "ssh_config",
        "Host *\n  RemoteCommand tmux attach\n  RequestTTY force\n",
    );
    running
        .run("kubepki check -i hosts.ini --ssh-config ssh_config")
        .exits(0);
}
