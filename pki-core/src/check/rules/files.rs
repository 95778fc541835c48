//! Files that a component is told to load, and cannot.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{LooseFile, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::rejected::FlawedCertificate;
use crate::cluster::{Credential, FileUse};
use crate::config::accounts::Account;
use crate::snapshot::{Node, Stat};
use crate::x509::{Flaw, FlawKind};

const READABLE_BY_GROUP: u32 = 0o040;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileMissing {
    Missing,
    /// A symlink's target does not exist.
    Dangling,
    NotMounted,
    /// No setting names it.
    NotSet,
}

impl RuleDefinition for FileMissing {
    const ID: &str = "file-missing";
    const MEANING: &str = "A file that a component is told to load does not exist, or is not mounted into its container.";
    const LOGS: &str = "owner: open …: no such file or directory";
    const FIX: &str =
        "`kubepki repair` restores a CA from another node, and issues a lost leaf again.";
    const BY_HAND: Option<&str> = Some("Correct the path, or restore the file.");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileUnreadable {
    /// The component's user may not read it.
    Permissions,
    ByKubepki,
    /// It is not among the loose files.
    NotGiven,
    /// kubepki cannot tell whether its reader would accept it.
    #[strum(transparent)]
    Undecided(FlawKind),
}

impl RuleDefinition for FileUnreadable {
    const ID: &str = "file-unreadable";
    const MEANING: &str = "A file cannot be read: by the component's user (an error), or only by kubepki (a warning).";
    const LOGS: &str = "owner: open …: permission denied";
    const FIX: &str = "Correct the owner or mode. If only kubepki was refused, run it as root, or with `--become` over ssh.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        // A copy of a node need not keep the files' owners.
        if !node.node.facts.is_live {
            return Vec::new();
        }
        let files = node.machine.files.iter();
        files
            .filter_map(|file| forbidden_to_reader(node.node, file))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileMalformed {
    #[strum(transparent)]
    Flaw(FlawKind),
    /// It is a folder, a device or the like.
    NotAFile,
    /// The controller manager is to sign with a file of several CAs.
    SigningBundle,
    CriticalExtension,
    /// kubectl cannot load the kubeconfig in a user's home. That stops no change to the cluster.
    UsersKubeconfig,
}

impl RuleDefinition for FileMalformed {
    const ID: &str = "file-malformed";
    const MEANING: &str = "A file is empty, cut short, encrypted, swapped with another, or written in a way that its reader refuses.";
    const LOGS: &str = "owner: tls: failed to find any PEM data in certificate input";
    const FIX: &str =
        "`kubepki repair` writes certificates and keys again. Configuration is yours to correct.";
    const BY_HAND: Option<&str> = Some("Correct the file, or restore it from a backup.");

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for signer in node
            .machine
            .credentials
            .iter()
            .filter(|pair| pair.is_signer())
        {
            found.extend(signing_bundle(signer));
        }
        for file in node.loose_files() {
            if let Some(flaw) = unusable(node.node, &file) {
                found.push(file.diagnostic(FileMalformed::Flaw(flaw.kind), &flaw.message));
            }
        }
        found
    }
}

fn unusable(node: &Node, file: &LooseFile) -> Option<Flaw> {
    let path = &file.location.path;
    if let Some(damage) = node.file(path)?.content.pem_damage(path) {
        return Some(damage.clone());
    }
    let flaws = [file.material.chain().err(), file.material.key().err()];
    let mut flaws = flaws.into_iter().flatten();
    flaws.find(|flaw| flaw.kind == FlawKind::Corrupt && file.material.damage().is_none())
}

/// For a refusal about which there is no more to say.
pub(super) fn refused_certificate(flawed: &FlawedCertificate) -> Diagnostic {
    let what = format!("is one that {} refuses", flawed.rejected.go);
    flawed.diagnostic(&what).healed_by(flawed.renewal())
}

fn signing_bundle(signer: &Credential) -> Option<Diagnostic> {
    let file = &signer.cert;
    let count = file.material.certificates().count();
    if count < 2 {
        return None;
    }
    let message = format!(
        "{} is a bundle, and the controller manager signs only with a single CA",
        file.name()
    );
    let diagnostic = Diagnostic::at(FileMalformed::SigningBundle, file, message)
        .client_logs(format!("expected 1 certificate, found {count}"))
        .with_fix(format!(
            "point {} at a file that holds only the signing CA",
            file.origin.name()
        ));
    Some(diagnostic)
}

fn forbidden_to_reader(node: &Node, file: &FileUse) -> Option<Diagnostic> {
    let reader = file.reader.as_ref()?;
    let user = reader.user.as_ref()?;
    let passwd = node.file("/etc/passwd")?.content.text();
    let groups = node.file("/etc/group")?.content.text();
    let Stat { mode, uid, gid, .. } = node.file(file.path())?.stat;
    if Account::find(user, &passwd, &groups)?.may_read(mode, uid, gid) {
        return None;
    }
    let message = format!(
        "{} runs as {user}, who may not read {}",
        reader.name,
        file.name()
    );
    let diagnostic = Diagnostic::at(FileUnreadable::Permissions, file, message)
        .fact("file", format!("mode {mode:04o}, owner {uid}, group {gid}"))
        .client_logs(format!("open {}: permission denied", file.path()))
        .with_fix(format!("give the file to {user}"));
    // An ACL or the unit's Group= may still let the user in.
    if mode & READABLE_BY_GROUP != 0 {
        return Some(diagnostic.warning());
    }
    Some(diagnostic)
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_file_that_many_links_need_is_one_finding() {
        let mut cluster = kubeadm(3);
        cluster.put("cp1", &pki("etcd/ca.crt"), "");
        assert_eq!(
            findings(&cluster),
            ["error[file-malformed] empty at cp1:/etc/kubernetes/pki/etcd/ca.crt"]
        );
    }

    #[test]
    fn a_mistyped_path_is_the_settings_fault() {
        let mut cluster = kubeadm(1);
        replace(
            &mut cluster,
            "cp1",
            API_MANIFEST,
            "apiserver.key",
            "apiservr.key",
        );
        assert_eq!(
            findings(&cluster),
            [format!(
                "error[file-missing] wrong-file at cp1:{API_MANIFEST}"
            )]
        );
    }
}
