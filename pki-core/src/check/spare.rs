//! What to do about a kubeconfig that the cluster does not need. A repair writes hardly any of them: a certificate's
//! end is the only way in which Kubernetes takes a person's access away.

use super::context::CheckContext;
use super::diagnostic::{Diagnostic, Mender};
use super::remedy::Remedy;
use super::rules::Rule;
use super::rules::dates::Expired;
use crate::cluster::{Client, ClusterLink, Credential, Machine, PersonalContext};
use crate::layout::Role;
use crate::text::{shell_word, some_of};
use crate::x509::Certificate;

/// Whether the finding lies in a file of this client that the cluster's own clients and servers do not need.
pub(super) fn is_own_file(
    context: &CheckContext,
    client: &Client,
    diagnostic: &Diagnostic,
) -> bool {
    let mut own = client.files();
    let Some(file) =
        own.find(|file| file.real == diagnostic.real && diagnostic.node() == client.node)
    else {
        return false;
    };
    // A kubeconfig that is needed for one context may hold others.
    let mut others = context.cluster.machines[client.node].files.iter();
    client.is_aside() && (file.is_embedded() || file.is_kubeconfig())
        || !others.any(|other| other.real == file.real && !other.is_optional)
}

/// Replaces the remedies, which a repair would not carry out, with what a person can do.
pub(super) fn advise(context: &CheckContext, link: &ClusterLink, diagnostic: &mut Diagnostic) {
    let client = &link.client;
    if let Some(personal) = &client.personal
        && !personal.is_alone
        && !personal.names.is_empty()
    {
        *diagnostic = diagnostic.clone().fact("context", some_of(&personal.names));
    }
    if !client.is_aside() && follows_original(context, client, diagnostic) {
        return;
    }
    if may_be_renewed(context, link, diagnostic) {
        diagnostic.mender = Mender::Repair;
        return;
    }
    let is_about_login = !diagnostic.remedies.is_empty()
        || matches!(
            diagnostic.rule(),
            Rule::Expired | Rule::Expiring | Rule::NotYetValid | Rule::CaMismatch
        );
    diagnostic.remedies.clear();
    diagnostic.command = None;
    if diagnostic.rule() == Rule::FileMalformed && client.broken_kubeconfig().is_some() {
        diagnostic.fix = Some("correct the file by hand".into());
    } else if is_about_login {
        diagnostic.fix = Some(match &client.personal {
            Some(personal) => new_login(context, link, personal),
            None => "the cluster does not depend on this file, so kubepki leaves it alone: replace it, or delete it \
                     if nothing reads it"
                .into(),
        });
    }
}

/// Root's copy of a kubeconfig that the cluster needs is changed together with that.
fn follows_original(context: &CheckContext, client: &Client, diagnostic: &Diagnostic) -> bool {
    let (Some(pair), Some(_)) = (&client.credential, &client.personal) else {
        return false;
    };
    let users = context.cluster.machines[client.node].api_clients.iter();
    let mut originals = users.map(|user| &user.client).filter(|other| {
        other.credential.as_ref().is_some_and(|original| {
            !original.cert.is_optional
                && original.cert.is_embedded()
                && original.chain() == pair.chain()
        })
    });
    let cas = |client: &Client| client.trust.file().map(|pool| pool.certificates());
    let is_in_pool = client
        .trust
        .file()
        .is_some_and(|pool| pool.location == diagnostic.location);
    pair.cert.is_embedded() && originals.any(|original| !is_in_pool || cas(original) == cas(client))
}

/// Root gains nothing by a new certificate on a node that runs an API server, if the cluster's CA signed the old one.
fn may_be_renewed(context: &CheckContext, link: &ClusterLink, diagnostic: &Diagnostic) -> bool {
    let client = &link.client;
    let machine = &context.cluster.machines[client.node];
    let ([remedy @ Remedy::Reissue(pair, _)], Some(_)) =
        (&diagnostic.remedies[..], &client.personal)
    else {
        return false;
    };
    let index = &context.trust_index;
    let has_signer = pair.leaf().is_some_and(|leaf| {
        let mut issuers = index.issuers_of(leaf);
        issuers.any(|ca| index.key_for(ca.public_key()).is_some())
    });
    diagnostic.is(Expired::Leaf)
        && !client.is_aside()
        && !link.is_foreign()
        && machine.api.is_some()
        && remedy
            .installers_command(diagnostic.rule(), machine)
            .is_none()
        && has_signer
        && !pair.has_wrong_key()
        && index.vouches_for(pair)
}

fn new_login(context: &CheckContext, link: &ClusterLink, personal: &PersonalContext) -> String {
    let client = &link.client;
    let (Some(whole), Some(dial)) = (&client.kubeconfig, &link.dial) else {
        return "get a new kubeconfig from whoever runs its cluster".into();
    };
    let what = if personal.is_alone {
        "a new kubeconfig"
    } else {
        "a new cluster and user for this context"
    };
    if link.server().is_none() {
        return format!("get {what} from whoever runs the cluster at {}", dial.url);
    }
    let old = client.credential.as_ref().and_then(|pair| pair.leaf());
    let Some((source, admin)) = administrators_login(context, client.node, old) else {
        return match old {
            Some(old) => format!(
                "if that user is still to have access, `{}` on a control plane makes {what}",
                issue_command(old)
            ),
            None => format!("get {what} from whoever runs this cluster"),
        };
    };
    let path = admin.cert.path();
    let is_sound = admin
        .leaf()
        .is_some_and(|leaf| leaf.is_valid_at(context.now));
    let condition = if is_sound {
        ""
    } else {
        ", once that is mended"
    };
    match &personal.account {
        Some(account)
            if personal.is_alone && source.index == client.node && admin.cert.is_embedded() =>
        {
            format!(
                "if {account} is still to administer the cluster, copy {}{condition}: run `install -m 600 -o {} {} {}` on {}",
                admin.cert.name(),
                shell_word(account),
                shell_word(path),
                shell_word(whole.path()),
                source.name
            )
        }
        _ => format!("take {what} from {}:{path}{condition}", source.name),
    }
}

/// The administrator's pair of which `old` is an earlier issue. Best is the one on `node`.
fn administrators_login<'a>(
    context: &CheckContext<'a>,
    node: usize,
    old: Option<&Certificate>,
) -> Option<(&'a Machine, &'a Credential)> {
    let name = old?.subject_name().common_name();
    let cluster = context.cluster;
    for machine in [&cluster.machines[node]]
        .into_iter()
        .chain(cluster.control_planes())
    {
        for pair in &machine.credentials {
            if matches!(pair.role, Role::Admin | Role::SuperAdmin)
                && !pair.cert.is_optional
                && pair
                    .leaf()
                    .is_some_and(|leaf| leaf.subject_name().common_name() == name)
                && context.trust_index.vouches_for(pair)
            {
                return Some((machine, pair));
            }
        }
    }
    None
}

fn issue_command(old: &Certificate) -> String {
    let subject = old.subject_name();
    let mut command = format!("kubepki issue --user {}", shell_word(subject.common_name()));
    for group in subject.organizations() {
        command += &format!(" --group {}", shell_word(group));
    }
    command + " --output new.conf --apply"
}
