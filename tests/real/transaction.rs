//! A change fails at each of its steps in turn, and the cluster ends in the old state or the new one.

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
            folder
                .run(&format!("ln nodes/cp2{PKI}/etcd/peer.key nodes/cp2/twin"))
                .exits(0);
            let (mut sources, start, taken) =
                (folder.sources(), folder.state(), AtomicUsize::new(0));
            let plan = pki_core::renew(&sources.read().unwrap(), &options).unwrap();
            pki_core::unstable::inject_faults(&mut sources, move || {
                Some(taken.fetch_add(1, Ordering::SeqCst))
                    .is_some_and(|failing| failing == step || stays_dead && failing > step)
            });
            if plan.apply(&sources).is_ok() {
                break;
            }
            pki_core::recover(&folder.sources()).unwrap();
            let end = folder.state();
            let changed = end
                .iter()
                .filter(|(path, file)| start.get(*path) != Some(file))
                .count();
            assert!(
                end.len() == start.len() && matches!(changed, 0 | 5),
                "step {step}: {changed} files changed"
            );
            *(if changed == 0 {
                &mut undone
            } else {
                &mut finished
            }) += 1;
            folder.run("kubepki check nodes --fail-on warning").exits(0);
        }
        assert!(
            finished > 3 && undone > 10,
            "{finished} finished, {undone} undone"
        );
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
        pki_core::unstable::inject_faults(&mut sources, move || {
            taken.fetch_add(1, Ordering::SeqCst) >= step
        });
        let Err(error) = plan.apply(&sources) else {
            break;
        };
        let end = folder.state();
        let is_changed = start.iter().any(|(path, file)| end.get(path) != Some(file));
        assert!(error.has_written() || !is_changed, "step {step}");
        assert!(step > 0 || !error.has_written());
        if is_changed {
            interrupted += 1;
            folder
                .run(&format!(
                    "echo '# mine' >>nodes/cp2{PKI}/etcd/peer.crt; kubepki repair nodes --apply"
                ))
                .exits(0);
            assert!(
                folder
                    .read(&format!("nodes/cp2{PKI}/etcd/peer.crt"))
                    .ends_with("# mine\n"),
                "step {step}"
            );
            folder
                .run("kubepki check nodes --fail-on warning && kubepki renew nodes --apply")
                .exits(0);
        }
    }
    assert!(interrupted > 1);
}
