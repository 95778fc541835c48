//! Findings about the contexts that are only judged. Each context's stay apart from the cluster's, and from each other.

use std::sync::Arc;

use super::context::CheckContext;
use super::diagnostic::Diagnostic;
use super::fold::Findings;
use super::judge::{Judgement, LinkFault};
use super::rejected::BAD_CERTIFICATE;
use super::remedy::{Amendment, Remedy};
use super::rules::authority::CaMismatch;
use super::rules::dates::{Expired, Expiring, NotYetValid};
use super::rules::files::FileMalformed;
use super::rules::{Code, code_of};
use super::spare;
use crate::cluster::{Client, ClusterLink};
use crate::config::path::file_name;
use crate::model::Severity;
use crate::text::shell_word;
use crate::text::some_of;
use crate::x509::{Certificate, FlawKind, Usage};

/// `links` are all those of one client, each with its index. What lies in a server's files goes to `of_cluster`.
pub(super) fn diagnose(
    context: &CheckContext,
    links: &[(usize, &ClusterLink, &Judgement)],
    of_cluster: &mut Findings,
) -> Vec<Diagnostic> {
    let Some(&(_, first, _)) = links.first() else {
        return Vec::new();
    };
    let client = &first.client;
    let mut own = Findings::default();
    for &(index, link, judgement) in links {
        for (fault, most) in judgement.faults(link) {
            for mut diagnostic in diagnose_fault(context, link, fault) {
                diagnostic.links.insert(index);
                if spare::is_own_file(context, client, &diagnostic) {
                    own.add(diagnostic.capped(most));
                } else {
                    of_cluster.add(without_claim(diagnostic));
                }
            }
        }
    }
    if first.server().is_none()
        && let Some(diagnostic) = authority_dates(context, client)
    {
        own.add(diagnostic);
    }
    let mut found = own.finish();
    for diagnostic in &mut found {
        grade_unusable(client, diagnostic);
        spare::advise(context, first, diagnostic);
    }
    found
}

fn diagnose_fault(
    context: &CheckContext,
    link: &ClusterLink,
    fault: &dyn LinkFault,
) -> Vec<Diagnostic> {
    // If nobody else verifies the server, there is no vote, and the server is still not the one to doubt.
    if let Some(rejected) = fault.as_rejected()
        && let (Usage::Server, Some(pool)) = (rejected.side, &rejected.pool)
        && matches!(code_of(&rejected.rejection), Code::UnknownAuthority(_))
        && context
            .trust_index
            .votes_on(&rejected.credential)
            .is_empty()
    {
        let message = format!("{} holds another CA than the API server's", pool.name());
        let diagnostic = Diagnostic::at(CaMismatch::ForeignCa, pool, message)
            .fact(
                "holds",
                some_of(pool.material.certificates().map(Certificate::label)),
            )
            .client_logs(rejected.rejection.go_error(rejected.go, rejected.now))
            .server_logs(BAD_CERTIFICATE);
        return vec![diagnostic];
    }
    fault.diagnose(context, link)
}

/// What one person's context asks of a server is no reason to change that server.
fn without_claim(mut diagnostic: Diagnostic) -> Diagnostic {
    for remedy in std::mem::take(&mut diagnostic.remedies) {
        if let Remedy::Reissue(_, Amendment::Name(host)) = remedy {
            let name = shell_word(&host.to_string()).into_owned();
            diagnostic.fix =
                Some("have the kubeconfig dial a name that the certificate holds".into());
            diagnostic.command = Some(format!(
                "or add this one with `kubepki renew --add-san {name}`"
            ));
        }
    }
    diagnostic.warning()
}

/// With no server to verify, a CA file is still of no use unless one of its CAs is valid.
fn authority_dates(context: &CheckContext, client: &Client) -> Option<Diagnostic> {
    let now = context.now;
    let pool = client.trust.file()?;
    let cas = pool.material.certificates();
    let best = cas.max_by_key(|ca| (ca.is_valid_at(now), ca.not_after()))?;
    let at_pool = |code: Code, what: &str, when: String| {
        let message = format!("the CA in {} {what} {when}", pool.name());
        Diagnostic::at(code, pool, message).fact("subject", best.subject())
    };
    let end = best.not_after();
    if end < now {
        Some(at_pool(Expired::Ca.into(), "expired", end.relative_to(now)))
    } else if best.not_before() > now {
        let when = best.not_before().relative_to(now);
        Some(at_pool(NotYetValid::Ca.into(), "only becomes valid", when))
    } else if end <= context.horizon {
        Some(at_pool(Expiring::Ca.into(), "expires", end.relative_to(now)).warning())
    } else {
        None
    }
}

/// A file that kubectl cannot load is an error wherever kubectl would look for it. A context that is incomplete
/// stops nobody unless it is the current one.
fn grade_unusable(client: &Arc<Client>, diagnostic: &mut Diagnostic) {
    let (Some(whole), Some(personal)) = (client.broken_kubeconfig(), &client.personal) else {
        return;
    };
    let load_flaw = whole
        .content
        .as_ref()
        .and_then(|content| content.loaded_kubeconfig().err());
    let cannot_load = load_flaw.is_some_and(|flaw| flaw.kind != FlawKind::Empty);
    if cannot_load && whole.is_optional && file_name(whole.path()) == "config" {
        diagnostic.code = FileMalformed::UsersKubeconfig.into();
        diagnostic.severity = Severity::Error;
    } else if !personal.is_current {
        diagnostic.severity = Severity::Warning;
    }
}
