//! Whatever happens during a change, the cluster ends in the old state or the new one.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use pki_core::{RenewOptions, Time};

use crate::support::*;

#[test]
fn a_failure_or_death_at_every_single_step_loses_nothing() {
    let cluster = kubeadm(2, 0);
    let mut options = RenewOptions::at(Time::now());
    (options.roles, options.new_keys) = (vec![pki_core::Role::EtcdPeer], true);
    for stays_dead in [false, true] {
        let (mut finished, mut undone) = (0, 0);
        for step in 0.. {
            let folder = Folder::of(&cluster);
            folder.run(&format!("ln nodes/cp2{PKI}/etcd/peer.key nodes/cp2/twin")).exits(0);
            let (mut sources, start, taken) = (folder.sources(), folder.state(), AtomicUsize::new(0));
            let plan = pki_core::renew(&sources.read().unwrap(), &options).unwrap();
            pki_core::unstable::inject_faults(&mut sources, move || {
                Some(taken.fetch_add(1, Ordering::SeqCst)).is_some_and(|own| own == step || stays_dead && own > step)
            });
            if plan.apply(&sources).is_ok() {
                break;
            }
            pki_core::recover(&folder.sources()).unwrap();
            let end = folder.state();
            let changed = end.iter().filter(|(path, file)| start.get(*path) != Some(file)).count();
            assert!(end.len() == start.len() && matches!(changed, 0 | 5), "step {step}: {changed} files changed");
            *(if changed == 0 { &mut undone } else { &mut finished }) += 1;
            folder.run("kubepki check nodes --fail-on warning").exits(0);
        }
        assert!(finished > 3 && undone > 10, "{finished} finished, {undone} undone");
    }
}

#[test]
fn an_error_tells_whether_anything_was_written_and_a_fix_by_hand_blocks_nothing() {
    let cluster = kubeadm(2, 0);
    let mut options = RenewOptions::at(Time::now());
    options.roles = vec![pki_core::Role::EtcdPeer];
    let mut interrupted = 0;
    for step in 0.. {
        let folder = Folder::of(&cluster);
        let (mut sources, start, taken) = (folder.sources(), folder.state(), AtomicUsize::new(0));
        let plan = pki_core::renew(&sources.read().unwrap(), &options).unwrap();
        pki_core::unstable::inject_faults(&mut sources, move || taken.fetch_add(1, Ordering::SeqCst) >= step);
        let Err(error) = plan.apply(&sources) else { break };
        let end = folder.state();
        let is_changed = start.iter().any(|(path, file)| end.get(path) != Some(file));
        assert!(error.has_written() || !is_changed, "step {step}");
        assert!(step > 0 || !error.has_written());
        if is_changed {
            interrupted += 1;
            folder.run(&format!("echo '# mine' >>nodes/cp2{PKI}/etcd/peer.crt; kubepki repair nodes --apply")).exits(0);
            assert!(folder.read(&format!("nodes/cp2{PKI}/etcd/peer.crt")).ends_with("# mine\n"), "step {step}");
            folder.run("kubepki check nodes --fail-on warning && kubepki renew nodes --apply").exits(0);
        }
    }
    assert!(interrupted > 1);
}

#[test]
fn a_key_that_changed_since_the_plan_stops_its_certificate() {
    let folder = Folder::of(&kubeadm(1, 0));
    let plan = pki_core::renew(&folder.sources().read().unwrap(), &RenewOptions::at(Time::now())).unwrap();
    folder.run(&format!("cp nodes/cp1{PKI}/sa.key nodes/cp1{PKI}/apiserver.key")).exits(0);
    assert!(plan.apply(&folder.sources()).unwrap_err().to_string().contains("apiserver.key has been changed"));
}

#[test]
fn a_locked_node_is_left_alone() {
    let folder = Folder::of(&kubeadm(1, 0));
    let start = folder.state();
    folder
        .run("mkdir nodes/cp1/var/lib/kubepki; flock nodes/cp1/var/lib/kubepki/lock kubepki renew nodes --apply")
        .exits(2)
        .says("another kubepki");
    assert!(folder.state() == start);
}

#[test]
fn a_label_survives_and_a_linked_file_is_closed_before_it_gets_a_key() {
    let (mut cluster, label) = (kubeadm(1, 0), b"system_u:object_r:cert_t:s0\0");
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    cluster.put("cp1", &pki("etcd/peer.key"), "");
    let folder = Folder::of(&cluster);
    let (cert, twin) = (folder.path(&format!("nodes/cp1{PKI}/apiserver.crt")), folder.path("twin"));
    rustix::fs::setxattr(&cert, "security.selinux", label, rustix::fs::XattrFlags::empty()).unwrap();
    folder
        .run(&format!("ln nodes/cp1{PKI}/etcd/peer.key twin && kubepki repair nodes --apply"))
        .exits(0)
        .says("apiserver.crt");
    let mut found = [0; 28];
    rustix::fs::getxattr(&cert, "security.selinux", &mut found[..]).unwrap();
    assert_eq!((&found, twin.metadata().unwrap().mode() & 0o777), (label, 0o600));
    folder.run("grep -q PRIVATE twin && kubepki rollback nodes --apply && stat -c %a twin").exits(0).says("644");
}

#[test]
fn an_exported_rollback_marks_its_change_as_undone() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.run("kubepki renew nodes --apply; kubepki rollback nodes --export out; kubepki apply out/cp1.json nodes --apply").exits(0);
    folder.run("kubepki history nodes && kubepki rollback nodes").exits(0).says("renew undone").says("Nothing to do");
}

#[test]
fn more_nodes_than_open_files_can_be_changed() {
    Folder::of(&kubeadm(1, 100)).run("ulimit -Sn 50; kubepki renew nodes --apply").exits(0).says("on 101 nodes");
}

#[test]
fn a_symlink_never_leads_a_write_out_of_its_node() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.run("mkdir outside; ln -s $PWD/outside nodes/cp1/var/lib/kubepki; kubepki renew nodes --apply").exits(2);
    assert_eq!(folder.run("ls -A outside").out, "");
}

#[test]
fn stored_formats_of_version_1_still_open() {
    let folder = Folder::empty();
    folder.write("node/etc/hostname", "old\n");
    folder.write("node/var/lib/kubepki/pending.json", include_str!("../testdata/journal-v1.json"));
    folder
        .run("kubepki rollback node --apply")
        .exits(0)
        .says("an interrupted repair was finished")
        .says("Restored 1 file");
    assert_eq!(folder.read("node/etc/hostname"), "old\n");
    folder.write("bundle.tar.gz", include_bytes!("../testdata/bundle-v1.tar.gz"));
    folder.run("kubepki check bundle.tar.gz --at 2027-01-01").exits(1).says("3 nodes").says("error[san-missing]");
    folder.write("later.json", r#"{"version": 3}"#);
    folder.run("kubepki apply later.json node").exits(2).says("format version 3");
}

#[test]
fn a_journal_of_version_2_leaves_its_restarts_due() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.write("nodes/cp1/etc/hostname", "old\n");
    folder.write("nodes/cp1/var/lib/kubepki/pending.json", include_str!("../testdata/journal-v2.json"));
    let recovered = pki_core::recover(&folder.sources()).unwrap();
    assert_eq!(recovered[0].to_string(), "an interrupted repair was finished");
    folder.run("kubepki check nodes").says("the files of etcd were changed, and its restart was not finished");
}
