//! Owners, modes and labels that only root can set up.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn unreadable_files_are_never_healthy() {
    let folder = Folder::of(&kubeadm(1, 0));
    let as_nobody = folder
        .run("cp $(command -v kubepki) . && setpriv --reuid 65534 --regid 65534 --clear-groups ./kubepki check nodes");
    assert!(
        !as_nobody
            .exits(2)
            .says("could not be read")
            .out
            .contains("error[")
    );
}

#[test]
fn a_label_survives_and_a_linked_file_is_closed_before_it_gets_a_key() {
    let (mut cluster, label) = (kubeadm(1, 0), b"system_u:object_r:cert_t:s0\0");
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    cluster.put("cp1", &pki("etcd/peer.key"), "");
    let folder = Folder::of(&cluster);
    let (cert, twin) = (
        folder.path(&format!("nodes/cp1{PKI}/apiserver.crt")),
        folder.path("twin"),
    );
    rustix::fs::setxattr(
        &cert,
        "security.selinux",
        label,
        rustix::fs::XattrFlags::empty(),
    )
    .unwrap();
    folder
        .run(&format!(
            "ln nodes/cp1{PKI}/etcd/peer.key twin && kubepki repair nodes --apply"
        ))
        .exits(0)
        .says("apiserver.crt");
    let mut found = [0; 28];
    rustix::fs::getxattr(&cert, "security.selinux", &mut found[..]).unwrap();
    assert_eq!(
        (&found, twin.metadata().unwrap().mode() & 0o777),
        (label, 0o600)
    );
    folder
        .run("grep -q PRIVATE twin && kubepki rollback nodes --apply && stat -c %a twin")
        .exits(0)
        .says("644");
}

#[test]
fn a_reissue_keeps_the_owner() {
    let folder = Folder::of(&kubeadm(1, 0));
    let admin = "nodes/cp1/etc/kubernetes/admin.conf";
    let old = folder.read(admin);
    folder
        .run(&format!(
            "chown 7:8 {admin}; chmod 640 {admin}; kubepki renew nodes --apply"
        ))
        .exits(0);
    assert!(folder.read(admin) != old);
    let meta = folder.path(admin).metadata().unwrap();
    assert_eq!((meta.uid(), meta.gid(), meta.mode() & 0o777), (7, 8, 0o640));
}
