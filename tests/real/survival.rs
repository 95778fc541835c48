//! The real binary is killed, starved of space and raced, and the cluster ends in the old state or the new one.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::Engine;

use crate::support::*;

/// An `--apply` that has nothing of its own to do.
const RECOVER: &str = "kubepki renew nodes --role kube-proxy --apply";

/// Its repair replaces keys, kubeconfigs and a file with two names, on three nodes.
struct Broken {
    cluster: Sample,
    /// The files that a whole repair changes.
    changed: BTreeSet<PathBuf>,
    /// How long that takes, from its first lock.
    span: Duration,
}

impl Broken {
    fn new() -> Broken {
        let (mut cluster, stranger) = (kubeadm(3, 0), kubeadm(3, 0));
        for (node, name) in [
            ("cp1", "etcd/peer.key"),
            ("cp2", "etcd/ca.crt"),
            ("cp2", "etcd/ca.key"),
            ("cp3", "sa.key"),
        ] {
            cluster.put(node, &pki(name), stranger.text(node, &pki(name)));
        }
        cluster.expire("cp1", "/etc/kubernetes/admin.conf").unwrap();
        let mut broken = Broken {
            cluster,
            changed: BTreeSet::new(),
            span: Duration::ZERO,
        };
        let (folder, start) = broken.folder();
        let (mut repair, began) = (start_repair(&folder), Instant::now());
        assert!(repair.wait().unwrap().success());
        (broken.span, broken.changed) = (began.elapsed(), changed(&folder, &start));
        assert_eq!(broken.changed.len(), 6, "{:?}", broken.changed);
        broken
    }

    fn folder(&self) -> (Folder, State) {
        let folder = Folder::of(&self.cluster);
        std::fs::hard_link(
            folder.path(&format!("nodes/cp3{PKI}/sa.key")),
            folder.path("nodes/cp3/twin"),
        )
        .unwrap();
        let start = folder.state();
        (folder, start)
    }

    /// Whether the state is the new one. It fails unless it is that or the old one.
    fn is_repaired(&self, folder: &Folder, start: &State) -> bool {
        let changed = changed(folder, start);
        if !changed.is_empty() {
            assert_eq!(changed, self.changed);
            folder.run("kubepki check nodes --fail-on warning").exits(0);
        }
        !changed.is_empty()
    }
}

fn changed(folder: &Folder, start: &State) -> BTreeSet<PathBuf> {
    let end = folder.state();
    let differing = start
        .keys()
        .chain(end.keys())
        .filter(|path| start.get(*path) != end.get(*path));
    differing
        .map(|path| path.strip_prefix(folder.path("")).unwrap().into())
        .collect()
}

/// Returns once the plan is made and the first node is being locked.
fn start_repair(folder: &Folder) -> Child {
    let mut command = Command::new(KUBEPKI);
    let mut child = command
        .args(["repair", "nodes", "--apply"])
        .current_dir(folder.path(""))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while !folder.path("nodes/cp1/var/lib/kubepki").exists() && child.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_micros(200));
    }
    child
}

pub fn assert_keys_are_kept_and_private(folder: &Folder, start: &State) {
    let is_secret = |bytes: &[u8]| {
        ["PRIVATE KEY", "client-key-data"]
            .iter()
            .any(|mark| String::from_utf8_lossy(bytes).contains(mark))
    };
    let (now, own_files) = (
        folder.state(),
        folder
            .run("find nodes/*/var/lib/kubepki -type f -size +0")
            .out,
    );
    now.iter().for_each(|(path, (mode, bytes))| {
        assert!(!is_secret(bytes) || mode & 0o077 == 0, "{path:?} is open")
    });
    own_files.lines().for_each(|path| {
        assert_eq!(
            folder.path(path).metadata().unwrap().mode() & 0o077,
            0,
            "{path}"
        )
    });
    let journals: String = own_files.lines().map(|path| folder.read(path)).collect();
    for (path, old) in start
        .iter()
        .filter(|(path, old)| is_secret(&old.1) && now.get(*path) != Some(old))
    {
        assert!(
            journals.contains(&base64::engine::general_purpose::STANDARD.encode(&old.1)),
            "{path:?} is lost"
        );
    }
}

#[test]
fn two_hundred_kills_end_in_the_old_state_or_the_new() {
    let (broken, mut dice) = (Broken::new(), Dice(0x0200));
    let (mut kills, mut repaired, mut recovered) = (0, 0, 0);
    while kills < 200 {
        let (folder, start) = broken.folder();
        let mut repair = start_repair(&folder);
        // Halving at random spreads the moments over the change, even if the measured run was a slow one.
        std::thread::sleep(broken.span * dice.below(1000) as u32 / (1000 << dice.below(3)));
        repair.kill().unwrap();
        if repair.wait().unwrap().success() {
            continue;
        }
        assert_keys_are_kept_and_private(&folder, &start);
        recovered += usize::from(
            folder
                .run(RECOVER)
                .exits(0)
                .err
                .contains("an interrupted repair was"),
        );
        assert_keys_are_kept_and_private(&folder, &start);
        repaired += usize::from(broken.is_repaired(&folder, &start));
        kills += 1;
    }
    println!("{recovered} kills left a journal; {repaired} ended in the new state");
    assert!(recovered > 0 && (1..200).contains(&repaired));
}

#[test]
fn a_disk_that_fills_at_any_point_ends_in_the_old_state_or_the_new() {
    let broken = Broken::new();
    let is_repaired = |pages: usize| {
        let (folder, start) = broken.folder();
        folder.write("script", format!(
            "set -e; mv nodes disk; mkdir nodes; mount -t tmpfs -o size=2m none nodes; cp -a disk/. nodes; rm -r disk
             cat /dev/zero >nodes/ballast || truncate -s -{}K nodes/ballast
             kubepki repair nodes --apply || test $? = 2
             cp -a nodes full; {RECOVER}; rm nodes/ballast full/ballast; cp -a nodes disk; umount nodes; rmdir nodes; mv full nodes", 4 * pages));
        let run = folder.run("unshare -m sh script").exits(0);
        assert_keys_are_kept_and_private(&folder, &start);
        folder.run("rm -r nodes; mv disk nodes").exits(0);
        let is_repaired = broken.is_repaired(&folder, &start);
        assert!(
            is_repaired || run.err.contains("nothing was changed"),
            "{}",
            run.err
        );
        is_repaired
    };
    assert!((1..100).find(|pages| is_repaired(*pages)).unwrap() > 5);
}

#[test]
fn runs_at_once_do_not_interleave() {
    let folder = Folder::of(&kubeadm(3, 0));
    let start = folder.state();
    let race = "for round in 1 2 3 4 5 6; do for runner in 1 2 3; do kubepki renew nodes --new-keys --apply | grep ^Changed & done; wait; done";
    let run = folder.run(race);
    assert!(
        !run.err.is_empty()
            && run.err.lines().all(|line| line.contains("another kubepki")
                || line.contains("changed by something else")
                || line.contains("would break")),
        "{}",
        run.err
    );
    folder.run("kubepki check nodes --fail-on warning").exits(0);
    run.out.lines().for_each(|_| {
        drop(
            folder
                .run("kubepki rollback nodes --apply")
                .exits(0)
                .says("Restored"),
        )
    });
    assert!(folder.state() == start);
}
