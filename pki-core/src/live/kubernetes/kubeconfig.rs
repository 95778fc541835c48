//! A `kube::Client` from the user's kubeconfig.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::error::kubeconfig_error;
use crate::error::{Error, Result};
use crate::live::dial::access::Access;
use crate::x509::Certificate;

/// Also returns the fingerprints of the CAs that it trusts.
pub(super) async fn connect(access: &Access) -> Result<(kube::Client, Vec<String>)> {
    // This fails if the process has a provider already, which is as good.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut config = configuration(access).await?;
    if would_leak_secret(&config) {
        return Err(Error::refused(
            "this kubeconfig would send its token to a server that is not verified",
        ));
    }
    // Its own retries would repeat writes too.
    config.default_retry = false;
    config
        .headers
        .push((USER_AGENT, HeaderValue::from_static("kubepki")));
    let roots = config
        .root_cert
        .iter()
        .flatten()
        .filter_map(|der| Certificate::parse(der).ok());
    let trusted = roots.map(|ca| ca.fingerprint()).collect();
    Ok((
        kube::Client::try_from(config).map_err(kubeconfig_error)?,
        trusted,
    ))
}

/// Without a kubeconfig in `access`, it takes what kubectl would: those that exist, or else the pod's own account.
async fn configuration(access: &Access) -> Result<kube::Config> {
    let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.retain(|path| path.is_file());
    if let Some(path) = &access.kubeconfig {
        paths = vec![path.clone()];
    }
    if paths.is_empty() {
        return kube::Config::incluster().map_err(|_| {
            Error::input("there is no kubeconfig: set KUBECONFIG, or write ~/.kube/config")
        });
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        // The parser's own message may quote the file, keys and all.
        merged = Kubeconfig::read_from(&path)
            .and_then(|file| merged.merge(file))
            .map_err(|_| {
                Error::input(format!(
                    "the kubeconfig {0} cannot be read; `kubepki check {0}` says why",
                    path.display()
                ))
            })?;
    }
    let selection = KubeConfigOptions {
        context: access.context.clone(),
        ..KubeConfigOptions::default()
    };
    let stated_proxy = stated_proxy(&merged, access.context.as_ref());
    let mut config = kube::Config::from_custom_kubeconfig(merged, &selection)
        .await
        .map_err(kubeconfig_error)?;
    let no_proxy = env::var("NO_PROXY")
        .or(env::var("no_proxy"))
        .unwrap_or_default();
    config.proxy_url = proxy_as_in_go(&config, stated_proxy, &no_proxy);
    Ok(config)
}

/// The `proxy-url` of the context's cluster.
fn stated_proxy(file: &Kubeconfig, context: Option<&String>) -> Option<Uri> {
    let name = context.or(file.current_context.as_ref())?;
    let context = file.contexts.iter().find(|entry| entry.name == *name)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = file.clusters.iter().find(|entry| entry.name == *name)?;
    cluster.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok()
}

/// kube has chosen a proxy by rules of its own. These are the points at which kubectl differs.
fn proxy_as_in_go(config: &kube::Config, stated: Option<Uri>, no_proxy: &str) -> Option<Uri> {
    if stated.is_some() {
        return stated;
    }
    let host = config.cluster_url.host()?;
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_loopback = host == "localhost" || address.is_ok_and(|ip| ip.is_loopback());
    let mut domains = no_proxy.split(',').map(str::trim);
    if is_loopback || domains.any(|domain| host.ends_with(&format!(".{domain}"))) {
        return None;
    }
    let proxy = config.proxy_url.clone()?;
    match proxy.scheme() {
        Some(_) => Some(proxy),
        None => format!("http://{proxy}").parse().ok(),
    }
}

fn would_leak_secret(config: &kube::Config) -> bool {
    let user = &config.auth_info;
    let has_secret = user.token.is_some()
        || user.token_file.is_some()
        || user.password.is_some()
        || user.exec.is_some()
        || user.auth_provider.is_some();
    let is_verified =
        !config.accept_invalid_certs && config.cluster_url.scheme_str() == Some("https");
    has_secret && !is_verified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_chosen_as_kubectl_chooses_it() {
        let chosen = |server: &str, stated: Option<&str>| {
            let mut config = kube::Config::new(server.parse().unwrap());
            config.proxy_url = "proxy.test:3128".parse().ok();
            let stated = stated.map(|url| url.parse().unwrap());
            proxy_as_in_go(&config, stated, "a.test, corp.test").map(|url| url.to_string())
        };
        assert_eq!(
            chosen("https://api.test", None).unwrap(),
            "http://proxy.test:3128/"
        );
        assert!(chosen("https://notcorp.test", None).is_some());
        for direct in [
            "https://api.corp.test",
            "https://127.0.0.1:6443",
            "https://[::1]",
            "https://localhost",
        ] {
            assert_eq!(chosen(direct, None), None, "{direct}");
            assert_eq!(
                chosen(direct, Some("socks5://b.test:1")).unwrap(),
                "socks5://b.test:1/"
            );
        }
    }

    #[test]
    fn a_token_goes_only_to_a_verified_server() {
        let with_token = |url: &str| {
            let mut config = kube::Config::new(url.parse().unwrap());
            config.auth_info.token_file = Some("token".into());
            config
        };
        let mut config = with_token("https://api.test");
        assert!(!would_leak_secret(&config));
        config.accept_invalid_certs = true;
        assert!(would_leak_secret(&config));
        config.auth_info.token_file = None;
        assert!(!would_leak_secret(&config));
        config.auth_info.auth_provider = serde_json::from_str(r#"{"name": "oidc"}"#).unwrap();
        assert!(would_leak_secret(&config));
        assert!(would_leak_secret(&with_token("http://api.test")));
    }
}
