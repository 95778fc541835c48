//! A `kube::Client` from the user's kubeconfig.

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::error::kubeconfig_error;
use crate::error::{Error, Result};
use crate::live::dial::access::Access;

/// Without a kubeconfig in `access`, it takes the one that kubectl would.
pub(super) async fn connect(access: &Access) -> Result<kube::Client> {
    let file = match &access.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    // The parser's own message may quote the file, keys and all.
    let Ok(file) = file else {
        return Err(Error::input(
            "the kubeconfig cannot be read; name one with --kubeconfig, or see `kubepki inspect FILE`",
        ));
    };
    // This fails if the process has a provider already, which is as good.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let selection = KubeConfigOptions {
        context: access.context.clone(),
        ..KubeConfigOptions::default()
    };
    let config = kube::Config::from_custom_kubeconfig(file, &selection)
        .await
        .map_err(kubeconfig_error)?;
    if would_leak_secret(&config) {
        return Err(Error::refused(
            "this kubeconfig would send its token to a server that is not verified",
        ));
    }
    kube::Client::try_from(config).map_err(kubeconfig_error)
}

fn would_leak_secret(config: &kube::Config) -> bool {
    let user = &config.auth_info;
    let has_secret = user.token.is_some()
        || user.token_file.is_some()
        || user.password.is_some()
        || user.exec.is_some();
    let is_verified =
        !config.accept_invalid_certs && config.cluster_url.scheme_str() == Some("https");
    has_secret && !is_verified
}

#[cfg(test)]
mod tests {
    use super::*;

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
        assert!(would_leak_secret(&with_token("http://api.test")));
    }
}
