//! What lets others in, though every connection works. Only `audit` raises these.

use strum::IntoStaticStr;

use super::Rule;
use super::definition::RuleDefinition;

impl Rule {
    /// Whether `check` never raises it.
    pub(crate) fn is_of_audit_alone(self) -> bool {
        matches!(
            self,
            Rule::Superuser
                | Rule::CaKeyMisplaced
                | Rule::WeakKey
                | Rule::SharedKey
                | Rule::FileWritable
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Superuser {
    /// The installer made it so, and it is in its place.
    OfInstaller,
    Other,
    OnWorker,
}

impl RuleDefinition for Superuser {
    const ID: &str = "superuser";
    const MEANING: &str = "A certificate is in `system:masters`. It bypasses RBAC and cannot be revoked, so it works until it \
        ends or its CA is replaced.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Delete it where it is not needed, and give people a group that RBAC binds. If a stranger may have its \
        key, only `kubepki rotate-ca --compromised` shuts them out.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum CaKeyMisplaced {
    OnWorker,
    /// On a server that does not run what the CA is for.
    OtherRealm,
    Copy,
    InSecret,
    /// The key that signs service-account tokens is as good as a CA's.
    TokenKey,
}

impl RuleDefinition for CaKeyMisplaced {
    const ID: &str = "ca-key-misplaced";
    const MEANING: &str = "The key of a CA, or the service-account key, lies where nothing needs it. Whoever reads it can sign \
        in as anyone.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Make sure that the key is kept elsewhere, and delete this copy. If strangers have had access, replace it \
        with `kubepki rotate-ca --compromised`.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum WeakKey {
    Leaf,
    Ca,
    TokenKey,
}

impl RuleDefinition for WeakKey {
    const ID: &str = "weak-key";
    const MEANING: &str = "A key is RSA with fewer than 2048 bits, or ECDSA on P-224.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Replace a leaf's key with `kubepki renew --new-keys`, a CA's with `kubepki rotate-ca`, and the \
        service-account key with `kubepki rotate-ca --service-account`.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SharedKey {
    Identities,
    Nodes,
    OfInstaller,
}

impl RuleDefinition for SharedKey {
    const ID: &str = "shared-key";
    const MEANING: &str = "One leaf's key is on several nodes, or is certified for several identities. A leak in one place \
        then exposes them all.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Delete the copies that nothing uses, and give the others keys of their own with `kubepki renew --new-keys`.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileWritable {
    Everyone,
    Group,
    Owner,
}

impl RuleDefinition for FileWritable {
    const ID: &str = "file-writable";
    const MEANING: &str = "Someone other than root can change a certificate, a key, a component's configuration or a folder \
        above one. They can then choose whom the component trusts.";
    const LOGS: &str = "nothing";
    const FIX: &str =
        "Take the permission away with `chmod go-w`, and give the file to root with `chown`.";
}
