//! A cluster of real servers, in namespaces that vanish with it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::support::{Folder, Run, Sample, eventually};

/// Two clusters at once would starve each other on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Running {
    init: Child,
    pub folder: Folder,
    _turn: MutexGuard<'static, ()>,
}

impl Running {
    /// Runs `programs` on each node that has their manifests. `hosts.ini` is the inventory.
    pub fn start(cluster: &Sample, programs: &str) -> Running {
        Running::start_with_path(cluster, programs, &std::env::var("PATH").unwrap())
    }

    /// The same, with etcd 3.5 in place of the system's 3.4.
    pub fn start_with_newer_etcd(cluster: &Sample, programs: &str) -> Running {
        let newer =
            std::env::var("KUBEPKI_NEWER_ETCD").expect("scripts/test says where etcd 3.5 is");
        Running::start_with_path(
            cluster,
            programs,
            &format!("{newer}:{}", std::env::var("PATH").unwrap()),
        )
    }

    fn start_with_path(cluster: &Sample, programs: &str, path: &str) -> Running {
        let (turn, folder) = (
            ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner),
            Folder::of(cluster),
        );
        let nodes: Vec<_> = cluster
            .nodes
            .keys()
            .zip(11..)
            .map(|(name, number)| format!("{name}=10.88.0.{number}"))
            .collect();
        let (home, hosts) = (
            folder.path("").display().to_string(),
            nodes.join("\n").replace('=', " ansible_host="),
        );
        let access = format!(
            "ansible_user=root\nansible_ssh_private_key_file={home}key\nansible_ssh_common_args='-o UserKnownHostsFile={home}known_hosts'"
        );
        folder.write(
            "hosts.ini",
            format!("[kube_node]\n{hosts}\n[all:vars]\n{access}\n"),
        );
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/cluster.sh");
        let mut command = Command::new("unshare");
        command
            .args([
                "-n",
                "-m",
                "-p",
                "-f",
                "--mount-proc",
                "--kill-child",
                "bash",
                script,
                &home,
                programs,
            ])
            .args(nodes)
            .env("PATH", path);
        let mut init = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut first = String::new();
        BufReader::new(init.stdout.take().unwrap())
            .read_line(&mut first)
            .unwrap();
        assert_eq!(
            first, "ready\n",
            "the cluster did not start; it needs root, and scripts/test installs its programs"
        );
        Running {
            init,
            folder,
            _turn: turn,
        }
    }

    /// A shell line on the operator's machine, which shares the nodes' network. `on NODE …` runs a command on a node.
    pub fn command(&self, line: &str) -> Command {
        let pid = self.init.id();
        let enter = [
            "nsenter".into(),
            format!("-t{pid}"),
            "-n".into(),
            "-m".into(),
            format!("--pid=/proc/{pid}/ns/pid_for_children"),
        ];
        let on = r#"on() { n=$1; shift; ssh -i key -o UserKnownHostsFile=known_hosts root@$(sed -n "s/^$n ansible_host=//p" hosts.ini) "$@"; }"#;
        self.folder.command(&enter, &format!("{on}; {line}"))
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line), b"")
    }

    /// Starts kubepki on the nodes' network. The child is kubepki itself, so a kill ends nothing else.
    pub fn spawn_kubepki(&self, arguments: &str) -> Child {
        let enter = [
            "nsenter".into(),
            format!("-t{}", self.init.id()),
            "-n".into(),
        ];
        self.folder
            .command(&enter, &format!("exec kubepki {arguments}"))
            .spawn()
            .unwrap()
    }

    /// The ids of a program's processes on a node.
    pub fn pids(&self, node: &str, program: &str) -> String {
        self.run(&format!("on {node} pidof {program}")).out
    }

    /// A `ProxyCommand` by which an ssh outside the nodes' network reaches them. It notes that ssh's id in `ssh.pid`.
    pub fn proxy_command(&self) -> String {
        let (pid, note) = (self.init.id(), self.folder.path("ssh.pid"));
        let relay = "exec 3<>/dev/tcp/%h/%p; cat <&0 >&3 & exec cat <&3";
        format!(
            "nsenter -t{pid} -n bash -c 'echo $PPID >{}; {relay}'",
            note.display()
        )
    }

    /// The flags with which etcdctl, or a probe, signs in to a member.
    pub fn etcd_flags(node: &str) -> String {
        let files = format!("nodes/{node}/etc/kubernetes/pki/etcd");
        format!(
            "--endpoints https://10.88.0.1{}:2379 --cacert {files}/ca.crt --cert {files}/healthcheck-client.crt --key {files}/healthcheck-client.key",
            &node[2..]
        )
    }

    #[track_caller]
    pub fn await_success(&self, line: &str) {
        eventually(line, || self.run(line).code == 0);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.init.kill();
        let _ = self.init.wait();
    }
}
