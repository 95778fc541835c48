//! Where kubepki keeps its own files on a node.

pub(crate) const HOME: &str = "/var/lib/kubepki";
/// The journal of a change that is under way.
pub(crate) const PENDING_JOURNAL: &str = "/var/lib/kubepki/pending.json";
/// The journals of changes that have ended.
pub(crate) const HISTORY: &str = "/var/lib/kubepki/history";
/// New keys whose requests are away being signed.
pub(crate) const REQUESTS: &str = "/var/lib/kubepki/requests";
/// For each CA in rotation, the old certificate, the new one and the new key.
pub(crate) const ROTATION: &str = "/var/lib/kubepki/rotation";
/// The last step of a rotation whose restarts have all ended.
#[cfg(feature = "live")]
pub(crate) const ROTATION_RESTARTED: &str = "/var/lib/kubepki/rotation/restarted.conf";
/// While an API server is held down, a file that names its manifest. `parking.sh` names it too.
pub(crate) const PARKED: &str = "/var/lib/kubepki/parked";
/// A file for each restart that a journal lists and that is not finished, named after the component.
pub(crate) const DUE: &str = "/var/lib/kubepki/due";

/// On an object that kubepki has changed: a label to find it by, and an annotation that holds its journal.
pub(crate) const JOURNAL_LABEL: &str = "kubepki/journal";
/// The label's value while a change has not reached all its objects.
pub(crate) const UNFINISHED: &str = "unfinished";
/// The type of a Secret that holds the old values of another.
pub(crate) const BACKUP_TYPE: &str = "kubepki/backup";
