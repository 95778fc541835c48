//! The last step of a probe: what the server is good for, once the connection works.

use super::diagnosis::Diagnosis;
use crate::check::Rule;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd;
use crate::live::dial::exchange::Exchange;

const STEP: &str = "request";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const ANONYMOUS: &str = "system:anonymous";

/// `version` is the reply to `/version`. Only an anonymous sign-in counts against the verdict.
pub(super) fn diagnose(diagnosis: &mut Diagnosis, dialler: &Dialler, version: &Exchange) {
    let answer = version.json();
    if let Some(release) = answer["etcdserver"].as_str() {
        ask_etcd(diagnosis, dialler, release);
    } else if answer["gitVersion"].is_string() || answer["kind"] == "Status" {
        ask_api_server(diagnosis, dialler, version.status);
    } else {
        diagnosis.pass(STEP, format!("status {}", version.status));
    }
}

fn ask_etcd(diagnosis: &mut Diagnosis, dialler: &Dialler, release: &str) {
    if dialler.get("/members").status == 200 {
        return diagnosis.pass(STEP, format!("the peer port of etcd {release} answers"));
    }
    match etcd::status(dialler) {
        Ok(status) if status.has_leader() => {
            let text = format!(
                "etcd {release}, member {:x} of cluster {:x}, has a leader",
                status.member_id, status.cluster_id
            );
            diagnosis.pass(STEP, text);
        }
        Ok(_) => {
            let text = format!("etcd {release} has no leader; check the peer ports");
            diagnosis.fail(STEP, text, &[]);
        }
        Err(why) => {
            let text = format!("etcd {release} does not answer over gRPC: {why}");
            diagnosis.fail(STEP, text, &[]);
        }
    }
}

/// This asks over the probe's own connection, since it is that connection which is on trial.
fn ask_api_server(diagnosis: &mut Diagnosis, dialler: &Dialler, version_status: u16) {
    let review = dialler.post(WHO_AM_I, "Content-Type: application/json\r\n", b"{}");
    let answer = review.json();
    let user = &answer["status"]["userInfo"];
    if let Some(name) = user["username"].as_str()
        && name != ANONYMOUS
    {
        let groups = user["groups"].to_string().replace('"', "");
        diagnosis.pass(STEP, format!("signed in as {name}, in {groups}"));
    } else if !review.text().contains(ANONYMOUS) {
        let text = format!("the API server answers with status {version_status}");
        diagnosis.pass(STEP, text);
    } else if dialler.roots.is_none() && dialler.authorization.is_some() {
        let text = "the token was withheld, since the server is not verified";
        diagnosis.fail(STEP, text, &[]);
    } else {
        let text = "the API server takes this client for system:anonymous";
        diagnosis.fail(STEP, text, &[Rule::NoClientCert]);
    }
}
