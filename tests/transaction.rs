//! Whatever happens during a change, the cluster ends in the old state or the new one.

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
fn a_full_disk_or_a_second_run_changes_nothing() {
    let folder = Folder::of(&kubeadm(1, 0));
    let start = folder.state();
    let on_full_disk = "mount -t tmpfs -o size=8k none nodes/cp1/var/lib/kubepki && kubepki renew nodes --apply";
    folder
        .run(&format!("mkdir nodes/cp1/var/lib/kubepki; unshare -m sh -c '{on_full_disk}'"))
        .exits(2)
        .says("nothing was changed");
    folder.run("flock nodes/cp1/var/lib/kubepki/lock kubepki renew nodes --apply").exits(2).says("another kubepki");
    assert!(folder.state() == start);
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
    folder.write("later.json", r#"{"version": 2}"#);
    folder.run("kubepki apply later.json node").exits(2).says("format version 2");
}
