//! The Kubernetes API by the operator's own kubeconfig, with its plugins and proxies.

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Access, LiveOptions, etcd};
use crate::Audit;
use crate::error::{Error, Result};

const REQUESTS: [&str; 2] = [
    "/apis/certificates.k8s.io/v1/certificatesigningrequests",
    "/apis/certificates.k8s.io/v1beta1/certificatesigningrequests",
];

/// Audits kubelet certificate requests through the API, as [`crate::audit_requests`] does from a file. Without a
/// kubeconfig in `access`, it takes the one that kubectl would. If the process has no default rustls provider
/// yet, aws-lc-rs becomes it.
///
/// # Errors
/// If the kubeconfig does not load, or the API server does not answer or refuses.
pub fn audit_requests(access: &Access, expected: &[&str], options: &LiveOptions) -> Result<Audit> {
    let replies = get(access, &[&REQUESTS, &["/api/v1/nodes"]], options)?;
    crate::audit_requests(replies.concat().as_bytes(), expected)
}

/// For each list of paths, the body of the first that exists.
pub(super) fn get(access: &Access, wanted: &[&[&str]], options: &LiveOptions) -> Result<Vec<String>> {
    let failed = |why: &dyn std::fmt::Display| {
        Error::io(
            "the Kubernetes API",
            crate::mask::log_line(&format!("{why}; `kubepki probe --kubeconfig FILE` says more")),
        )
    };
    let file = access.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    // The parser's own message may quote the file, keys and all.
    let file = file.map_err(|_| {
        Error::input("the kubeconfig cannot be read; name one with --kubeconfig, or see `kubepki inspect FILE`")
    })?;
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let session = async {
        let selection = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
        let config = kube::Config::from_custom_kubeconfig(file, &selection).await.map_err(|why| failed(&why))?;
        let has_secret = config.auth_info.token.is_some()
            || config.auth_info.token_file.is_some()
            || config.auth_info.password.is_some()
            || config.auth_info.exec.is_some();
        if has_secret && (config.accept_invalid_certs || config.cluster_url.scheme_str() != Some("https")) {
            return Err(Error::refused("this kubeconfig would send its token to a server that is not verified"));
        }
        let (client, mut bodies) = (kube::Client::try_from(config).map_err(|why| failed(&why))?, Vec::new());
        for paths in wanted {
            for (index, path) in paths.iter().enumerate() {
                let request = http::Request::get(*path).body(Vec::new()).map_err(|why| failed(&why))?;
                match tokio::time::timeout(options.timeout, client.request_text(request))
                    .await
                    .map_err(|why| failed(&why))?
                {
                    Err(kube::Error::Api(status)) if status.code == 404 && index + 1 < paths.len() => continue,
                    Err(kube::Error::Api(status)) => return Err(failed(&status.message)),
                    reply => bodies.push(reply.map_err(|why| failed(&why))?),
                }
                break;
            }
        }
        Ok(bodies)
    };
    // On a thread of its own, so that a caller inside another runtime does not make tokio panic.
    let run = || etcd::runtime().map_err(|why| failed(&why))?.block_on(session);
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
