//! A `caBundle` that does not fit what the pods serve. Whichever end the Secret's own CA speaks against is at fault.

use std::sync::Arc;

use super::location;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::{BAD_CERTIFICATE, RejectedChain};
use crate::check::remedy::{Amendment, Remedy};
use crate::check::rules::authority::{CaMismatch, UnknownAuthority, labels};
use crate::check::rules::connection::Unreachable;
use crate::check::rules::dates::Expired;
use crate::cluster::{Cluster, ClusterLink, Credential, FileUse, ObjectEnds};
use crate::config::path;
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::objects::Reach;
use crate::x509::{Certificate, holds_authority};

/// What fails whatever the pods serve.
pub(in crate::check) fn check(judge: &mut Judge, ends: &ObjectEnds) {
    let Some(caller) = ends
        .caller
        .and_then(|index| judge.cluster.objects()?.callers.get(index))
    else {
        return;
    };
    if let (Some(service), Reach::Nowhere(why)) = (&caller.service, &caller.reach) {
        judge.fail(NoService {
            bundle: caller.bundle.clone(),
            message: format!("the API server is to call {service}, which {why}"),
        });
        return;
    }
    let Some(bundle) = judge
        .link
        .client
        .trust
        .file()
        .filter(|bundle| bundle.problem.is_none())
    else {
        return;
    };
    let last_end = bundle
        .material
        .certificates()
        .map(Certificate::not_after)
        .max();
    let has_leaf = judge
        .link
        .server_credential()
        .is_some_and(|pair| pair.leaf().is_some());
    // With a leaf at hand, verifying it finds the CA that has ended.
    if last_end.is_none_or(|end| end < judge.now && !has_leaf) {
        judge.fail(NothingTrusted(bundle.clone()));
    } else if !has_leaf && let Some(fault) = NotInjected::find(judge.cluster, bundle) {
        judge.doubt(fault);
    }
}

/// The bundle lacks the CA of the Secret that it is copied from. The pods may still serve from the one before.
#[derive(Debug)]
struct NotInjected {
    bundle: Arc<FileUse>,
    source: ObjectName,
}

impl NotInjected {
    fn find(cluster: &Cluster, bundle: &Arc<FileUse>) -> Option<NotInjected> {
        let source = cluster
            .objects()?
            .metadata_at(bundle.path())?
            .injected_from
            .clone()?;
        let file = cluster.node(0).file(&source.key_path("ca.crt"))?;
        let ca = file.content.material().certificates().next()?;
        (!bundle.holds_authority(ca)).then(|| NotInjected {
            bundle: bundle.clone(),
            source,
        })
    }
}

impl LinkFault for NotInjected {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let message = format!(
            "the caBundle lacks the CA in {}, from which it should be copied",
            self.source
        );
        vec![
            Diagnostic::at(CaMismatch::ForeignCa, &self.bundle, message)
                .fact("holds", labels(&self.bundle.certificates())),
        ]
    }
}

#[derive(Debug)]
struct NoService {
    bundle: Arc<str>,
    message: String,
}

impl LinkFault for NoService {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let object = path::parent(&self.bundle);
        let diagnostic = Diagnostic::new(Unreachable::Service, location(object), &self.message)
            .with_fix("install its application again, or correct the Service's name and port");
        vec![diagnostic]
    }
}

/// The bundle is empty, or all its CAs have ended.
#[derive(Debug)]
struct NothingTrusted(Arc<FileUse>);

impl LinkFault for NothingTrusted {
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let bundle = &self.0;
        if let Some(last) = bundle
            .material
            .certificates()
            .max_by_key(|ca| ca.not_after())
        {
            let message = format!(
                "the CA in the caBundle expired {}",
                last.not_after().relative_to(context.now)
            );
            let diagnostic = Diagnostic::at(Expired::Ca, bundle, message).fact("CA", last.label());
            return vec![
                diagnostic.client_logs("x509: certificate has expired or is not yet valid"),
            ];
        }
        let message = "the caBundle is empty, so the API server trusts only its system's roots";
        let mut diagnostic = Diagnostic::at(UnknownAuthority::NoCaFile, bundle, message)
            .client_logs("x509: certificate signed by unknown authority")
            .server_logs(BAD_CERTIFICATE)
            .with_fix("put the CA of the pods' certificate into it, or see why whatever injects that has not run");
        diagnostic.remedies.extend(
            link.server_credential()
                .map(|pair| remedy_for(context, bundle, pair)),
        );
        vec![diagnostic]
    }
}

/// What makes `bundle` trust `pair`.
pub(super) fn remedy_for(
    context: &CheckContext,
    bundle: &Arc<FileUse>,
    pair: &Arc<Credential>,
) -> Remedy {
    match issuer_of(context, pair) {
        Some(ca) => Remedy::AddCa(bundle.clone(), ca),
        None => Remedy::Reissue(pair.clone(), Amendment::None),
    }
}

/// What a bundle must hold for `pair`, if any object has that.
fn issuer_of(context: &CheckContext, pair: &Credential) -> Option<Certificate> {
    let top = pair.chain().pop()?;
    let issuers = context.trust_index.issuers_of(&top);
    let latest = issuers.max_by_key(|ca| ca.not_after()).cloned();
    latest.or((top.is_ca() || top.is_self_issued()).then_some(top))
}

/// `None` for an empty bundle, which has a finding already.
pub(in crate::check) fn unchained(
    context: &CheckContext,
    link: &ClusterLink,
    rejected: &RejectedChain,
    bundle: &Arc<FileUse>,
) -> Option<Diagnostic> {
    let pair = &rejected.credential;
    let trusted = bundle.certificates();
    trusted.first()?;
    let issuer = issuer_of(context, pair);
    let issued_by = match &issuer {
        Some(ca) => ca.label(),
        None => format!(
            "{}, a CA that no object holds",
            pair.chain().last()?.issuer()
        ),
    };
    let secret = ObjectName::of(pair.cert.path())?;
    let mut beside = Vec::new();
    for (_, file) in context.cluster.node(0).keys_of(&secret) {
        beside.extend(
            file.content
                .material()
                .certificates()
                .filter(|cert| cert.is_ca())
                .cloned(),
        );
    }
    let is_vouched_for = |ca: &Certificate| holds_authority(&beside, ca);
    let can_sign = |ca: &Certificate| context.trust_index.key_for(ca.public_key()).is_some();
    let is_leaf_odd = match &issuer {
        Some(issuer) => !is_vouched_for(issuer) && trusted.iter().any(is_vouched_for),
        None => trusted.iter().any(|ca| is_vouched_for(ca) || can_sign(ca)),
    };
    let server = &link.server()?.program.name;
    if is_leaf_odd {
        let message = format!("{server} presents a certificate from another CA than its own");
        let diagnostic = Diagnostic::at(UnknownAuthority::ForeignIssuer, &pair.cert, message)
            .fact("issued by", issued_by)
            .fact("trusted", labels(&trusted));
        return Some(diagnostic.healed_by(Remedy::Reissue(pair.clone(), Amendment::None)));
    }
    let code = if issuer.is_some() {
        CaMismatch::ForeignCa
    } else {
        CaMismatch::Orphan
    };
    let has_namesake = trusted.iter().any(|ca| {
        issuer
            .as_ref()
            .is_some_and(|it| it.subject() == ca.subject())
    });
    let note = if has_namesake {
        "; same name, different key: the Secret was made again"
    } else {
        ""
    };
    let what = match ObjectName::of(bundle.path())?.kind {
        ObjectKind::ApiService => "the aggregated API",
        _ => "the webhook",
    };
    let diagnostic = Diagnostic::at(
        code,
        bundle,
        format!("the caBundle lacks the CA that signed the certificate of {what}"),
    )
    .fact("holds", labels(&trusted))
    .fact("needed", issued_by + note)
    .fact("served from", secret.to_string())
    .with_fix("put the CA of the pods' certificate into it");
    Some(diagnostic.healed_by(remedy_for(context, bundle, pair)))
}
