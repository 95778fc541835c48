//! Where kubepki keeps its own files on a node.

pub(crate) const HOME: &str = "/var/lib/kubepki";
/// The journal of a change that is under way.
pub(crate) const PENDING_JOURNAL: &str = "/var/lib/kubepki/pending.json";
pub(crate) const HISTORY: &str = "/var/lib/kubepki/history";
/// New keys whose requests are away being signed.
pub(crate) const REQUESTS: &str = "/var/lib/kubepki/requests";
/// For each CA in rotation, the old certificate, the new one and the new key.
pub(crate) const ROTATION: &str = "/var/lib/kubepki/rotation";
/// While a static pod restarts, its manifest, beside a file that says where it belongs. `parking.sh` names it too.
pub(crate) const PARKED: &str = "/var/lib/kubepki/parked";
