//! The fix for a file that its installer owns. kubepki's own commands would decline to change it, so none is named.

use super::context::CheckContext;
use super::diagnostic::Diagnostic;
use super::remedy::{Amendment, Remedy, is_about_dates};
use super::rules::Rule;
use super::rules::dates::Expiring;
use crate::cluster::{Machine, Purpose};
use crate::layout::{OwnedChange, Role};
use crate::model::Realm;

const OWNED: &str = "the installer owns this file";

/// For a finding that has a remedy, if the installer makes that change itself.
pub(super) fn in_place_of_repair(
    context: &CheckContext,
    diagnostic: &Diagnostic,
) -> Option<String> {
    let machine = &context.cluster.machines[diagnostic.node()];
    let mut remedies = diagnostic.remedies.iter();
    let command =
        remedies.find_map(|remedy| remedy.installers_command(diagnostic.rule(), machine))?;
    Some(match place_for_names(diagnostic, machine) {
        Some(place) => format!("{OWNED}: {command}. First add the name to {place}"),
        None => format!("{OWNED}: {command}"),
    })
}

/// The installer would issue the same certificate again, unless it is told of a name that is not the node's own.
fn place_for_names(diagnostic: &Diagnostic, machine: &Machine) -> Option<String> {
    for remedy in &diagnostic.remedies {
        if let Remedy::Reissue(pair, Amendment::Name(name)) = remedy
            && !machine.names.contains(name)
        {
            let mut installers = machine.layouts.iter();
            return installers.find_map(|installer| {
                Some(installer.expand(installer.owner.names_in(pair.role)?))
            });
        }
    }
    None
}

/// For any other finding, if its advice names a command that would decline. The rest of the advice stays.
pub(super) fn in_place_of_command(
    context: &CheckContext,
    diagnostic: &Diagnostic,
) -> Option<String> {
    diagnostic.command.as_ref()?;
    let machine = &context.cluster.machines[diagnostic.node()];
    let Some(change) = change_for(context, diagnostic, machine) else {
        let mut installers = machine.layouts.iter();
        let is_owned = installers.any(|installer| installer.owner.owns_every_leaf());
        return diagnostic.fix.clone().filter(|_| is_owned);
    };
    let command = machine.installers_command(change)?;
    Some(match (diagnostic.rule(), &diagnostic.fix) {
        (Rule::KeyExposed, Some(fix)) => {
            format!(
                "{fix}; if strangers have had access, it needs a new key, and {OWNED}: {command}"
            )
        }
        (_, Some(fix)) => format!("{fix}; {OWNED}: {command}"),
        (_, None) => format!("{OWNED}: {command}"),
    })
}

/// What would mend the file of the finding. `None` if the finding is not about a certificate or a key.
fn change_for(
    context: &CheckContext,
    diagnostic: &Diagnostic,
    machine: &Machine,
) -> Option<OwnedChange> {
    let rule = diagnostic.rule();
    let is_about_ca = diagnostic.is(Expiring::Ca) || rule == Rule::OutlivesCa;
    let is_about_copies = matches!(rule, Rule::CaMismatch | Rule::SaKeyMismatch);
    Some(match purpose_of(context, diagnostic, machine)? {
        _ if is_about_copies => OwnedChange::StrayCopy,
        Purpose::Leaf(role) | Purpose::Kubeconfig(role) if is_about_ca => {
            OwnedChange::Ca(role.realm())
        }
        Purpose::Leaf(role) | Purpose::Kubeconfig(role) if is_about_dates(rule) => {
            OwnedChange::Renewal(role)
        }
        Purpose::Leaf(role) | Purpose::Kubeconfig(role) => OwnedChange::Leaf(role),
        Purpose::Authority(realm) => OwnedChange::Ca(realm),
        Purpose::Tokens => OwnedChange::TokenKey,
        Purpose::Revocations => return None,
    })
}

fn purpose_of(
    context: &CheckContext,
    diagnostic: &Diagnostic,
    machine: &Machine,
) -> Option<Purpose> {
    let file = context
        .cluster
        .node(machine.index)
        .file(&diagnostic.location.path);
    let key = file.and_then(|file| file.content.material().key().ok());
    // No setting need name a CA's key, and one that does may take it for the key of tokens.
    if let Some(ca) = key.and_then(|key| context.trust_index.ca_with_key(key.public_key())) {
        let realm = machine.realm_of(ca).unwrap_or(Realm::Kubernetes);
        return Some(Purpose::Authority(realm));
    }
    let uses = || machine.uses().filter(|file| file.real == diagnostic.real);
    let same_field = uses().find(|file| file.location.field == diagnostic.location.field);
    if let Some(file) = same_field.or(uses().next()) {
        return Some(machine.purpose_of(file));
    }
    // Of a leaf that nothing uses, only an installer that owns them all can say anything.
    key.map(|_| Purpose::Leaf(Role::ComponentServer))
}
