//! Audits the certificate requests of kubelets.

mod findings;
mod objects;
mod report;
mod request;

use std::cmp::Reverse;

use self::objects::CsrObjects;
pub use self::report::{Audit, AuditedRequest, RequestState};
use self::request::KubeletRequest;
use crate::error::Result;
use crate::text::shell_word;

/// Audits the output of `kubectl get csr,nodes -o json`, in `certificates.k8s.io/v1` or `v1beta1`. `expected` are the
/// nodes that should join; without any, those in the Node list that are not Ready.
///
/// ```
/// let audit = pki_core::audit_requests(br#"{"kind": "List", "items": []}"#, &["worker1"])?;
/// assert_eq!(audit.findings[0].rule, pki_core::Rule::CsrMissing);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the input is not such JSON.
pub fn audit_requests(json: &[u8], expected: &[&str]) -> Result<Audit> {
    let objects = CsrObjects::parse(json)?;
    let mut requests = Vec::new();
    for object in objects.requests {
        requests.extend(KubeletRequest::audit(object, &objects.nodes, expected));
    }
    requests.sort_by(|a, b| (&a.node, &a.object.created).cmp(&(&b.node, &b.object.created)));

    let mut findings = findings::stuck_requests(&requests);
    findings.extend(findings::missing_requests(
        &requests,
        &objects.nodes,
        expected,
    ));
    findings.sort_by_key(|finding| Reverse(finding.severity));
    Ok(Audit {
        findings,
        requests: requests.iter().map(KubeletRequest::to_public).collect(),
        approve: approve_command(&requests),
    })
}

fn approve_command(requests: &[KubeletRequest]) -> Option<String> {
    let mut names = Vec::new();
    for request in requests {
        let name = &request.object.name;
        // kubectl would take such a name for a flag.
        if request.is_safe_to_approve() && !name.starts_with('-') {
            names.push(shell_word(name));
        }
    }
    if names.is_empty() {
        return None;
    }
    Some(format!("kubectl certificate approve {}", names.join(" ")))
}
