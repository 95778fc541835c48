//! Which remedies an installer would refuse or undo.

use super::Analysis;
use super::draft::Remedy;
use crate::layout::Role;

impl Analysis<'_> {
    /// The installer's own command, where it would refuse or undo this remedy.
    pub fn owner_command(&self, node: usize, remedy: &Remedy) -> Option<String> {
        let is_leaf = match remedy {
            Remedy::Reissue(..) => true,
            Remedy::RestoreKey(credential) => credential.role != Role::Ca,
            Remedy::Restore(file) => self.blame.cluster.machines[node]
                .credentials
                .iter()
                .any(|own| own.role != Role::Ca && (own.cert.is_at(file) || own.key.is_at(file))),
            _ => false,
        };
        self.blame.cluster.machines[node].layouts.iter().find_map(|layout| {
            let is_copy = matches!(remedy, Remedy::Trust { .. } | Remedy::Restore(_))
                && layout.owner.renews_with.is_none()
                && !layout.owner.guards_copies;
            (if is_leaf { layout.owner.renews_with } else { layout.owner.rotates_with.filter(|_| !is_copy) })
                .map(|command| layout.expand(command))
        })
    }
}
