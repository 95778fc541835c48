//! Getting in as operators do: sudo with a password, doas, and inventories that only Ansible can read.

use crate::restarts::{etcd_only, read};
use crate::running::Running;
use crate::support::*;

const PASSWORD: &str = "it's $3cret \"x\"";

/// `user.ini` signs in as `operator`, whom sudo asks for the password in the file `password` every time.
fn start(programs: &str) -> Running {
    let running = Running::start(&etcd_only(1), programs);
    running.folder.write("password", format!("{PASSWORD}\n"));
    running
        .run(
            "sed -i \"s,^operator:[*],operator:$(openssl passwd -6 -in password),\" nodes/cp1/etc/shadow && \
             sed -i 's,^operator:[*],operator:x,' nodes/cp1/etc/passwd && \
             printf 'Defaults timestamp_timeout=0\\noperator ALL=(ALL) ALL\\n' >nodes/cp1/etc/sudoers && \
             sed 's/=root/=operator/' hosts.ini >user.ini",
        )
        .exits(0);
    running
}

fn put_password(running: &Running, password: &str) {
    let variables =
        serde_json::json!({"ansible_become": true, "ansible_become_password": password});
    running
        .folder
        .write("group_vars/all.yml", variables.to_string());
}

#[test]
fn sudo_gets_its_password_and_nothing_else_does() {
    let running = start("etcd");
    running.await_success(&read("cp1"));
    running
        .run("kubepki check -i user.ini --become")
        .exits(2)
        .says("--ask-become-pass");
    put_password(&running, "wrong");
    running
        .run("kubepki check -i user.ini")
        .exits(2)
        .says("sudo does not accept the password");

    // A rotation uses every way onto a node: the session, tunnels, and a second shell for etcd's snapshot.
    put_password(&running, PASSWORD);
    running.folder.write(
        "tap/ssh",
        "#!/bin/sh\n{ echo \"$@\"; env; } >>tapped\nexec /usr/bin/ssh \"$@\"\n",
    );
    running
        .run("chmod +x tap/ssh; PATH=$PWD/tap:$PATH kubepki rotate-ca -i user.ini --apply >printed 2>&1")
        .exits(0);
    running
        .run("etcdctl snapshot status nodes/cp1/var/lib/kubepki/etcd-before-rotation.db")
        .exits(0);
    running
        .run("grep -q 'sudo -S' tapped && ! grep -r 3cret tapped printed nodes")
        .exits(0);

    // Where sudo does not ask, the shell must not be sent it.
    running
        .run("echo 'operator ALL=(ALL) NOPASSWD: ALL' >nodes/cp1/etc/sudoers")
        .exits(0);
    put_password(&running, "touch /var/ran");
    running
        .run("kubepki check -i user.ini && test ! -e nodes/cp1/var/ran")
        .exits(0);
}

#[test]
fn the_password_can_be_typed() {
    let running = start("");
    let typed = running
        .run(
            "(until grep -q 'sudo password' screen; do sleep 0.1; done 2>/dev/null; sleep 0.5; cat password) | \
             script -qefc 'kubepki check -i user.ini --ask-become-pass' screen",
        )
        .exits(0);
    assert!(!typed.out.contains("3cret"), "{}", typed.out);
    running
        .run("setsid -w kubepki check -i user.ini -K")
        .exits(2)
        .says("needs a terminal");
}

#[test]
fn doas_works_with_a_nopass_rule() {
    let running = start("");
    let check = "kubepki check -i user.ini --become-method doas";
    running
        .folder
        .write("nodes/cp1/etc/doas.conf", "permit operator\n");
    running.run(check).exits(2).says("permit nopass");
    running
        .folder
        .write("nodes/cp1/etc/doas.conf", "permit nopass operator\n");
    running.run(check).exits(0);
    running.folder.write(
        "group_vars/all.yml",
        "ansible_become: yes\nansible_become_method: community.general.doas\n",
    );
    running
        .run("kubepki check -i user.ini --live")
        .exits(1)
        .says("etcd");
}

#[test]
fn a_script_a_template_and_a_vault_go_through_ansible() {
    let running = start("");
    let variables = serde_json::json!({
        "ansible_host": "{{ ['10.88.0', 11] | join('.') }}",
        "ansible_user": "operator",
        "ansible_become": true,
        "ansible_ssh_private_key_file": running.folder.path("key"),
        "ansible_ssh_common_args": format!("-o UserKnownHostsFile={}", running.folder.path("known_hosts").display()),
    });
    let listing =
        serde_json::json!({"etcd": {"hosts": ["cp1"]}, "_meta": {"hostvars": {"cp1": variables}}});
    running.folder.write(
        "cloud.sh",
        format!("#!/bin/sh\ncat <<'END'\n{listing}\nEND\n"),
    );
    let vault = "ANSIBLE_VAULT_PASSWORD_FILE=vault-key";
    running
        .run(&format!(
            "chmod +x cloud.sh; echo open >vault-key; mkdir group_vars; tr -d '\\n' <password | \
             {vault} ansible-vault encrypt_string --stdin-name ansible_become_password >group_vars/etcd.yml"
        ))
        .exits(0);
    running
        .run(&format!("{vault} kubepki check -i cloud.sh"))
        .exits(0)
        .says("1 node");
    running
        .run("kubepki check -i cloud.sh")
        .exits(2)
        .says("ANSIBLE_VAULT_PASSWORD_FILE");
    running
        .run(&format!("PATH=/nowhere {KUBEPKI} check -i cloud.sh"))
        .exits(2)
        .says("ansible-inventory is not installed");

    // A whole file may be encrypted, and hold the password under its own name.
    put_password(&running, PASSWORD);
    running
        .run(&format!("rm group_vars/etcd.yml; export {vault}; ansible-vault encrypt group_vars/all.yml && kubepki check -i user.ini"))
        .exits(0);

    running.folder.write(
        "cloud.sh",
        "#!/bin/sh\necho the cloud is down >&2; exit 1\n",
    );
    running
        .run("kubepki check -i cloud.sh")
        .exits(2)
        .says("the cloud is down");
}
