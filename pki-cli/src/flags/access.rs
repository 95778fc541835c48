//! The flags that name a client's endpoints and credentials, as etcdctl and kubectl take them.

use std::path::PathBuf;

use pki_core::live::Access;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "The client, as etcdctl or kubectl takes it")]
pub struct AccessArgs {
    /// Endpoints, parted by commas [env: ETCDCTL_ENDPOINTS]
    #[arg(long, value_name = "URLS", value_delimiter = ',')]
    pub endpoints: Vec<String>,
    /// The CAs to trust [env: ETCDCTL_CACERT]
    #[arg(long, value_name = "FILE", alias = "ca-file")]
    cacert: Option<PathBuf>,
    /// The client's certificate [env: ETCDCTL_CERT]
    #[arg(long, value_name = "FILE", alias = "cert-file")]
    cert: Option<PathBuf>,
    /// Its key [env: ETCDCTL_KEY]
    #[arg(long, value_name = "FILE", alias = "key-file")]
    key: Option<PathBuf>,
    /// Accept any server certificate; no token is then sent
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

#[derive(clap::Args, Clone)]
pub struct KubeconfigArgs {
    /// Sign in as this kubeconfig does
    #[arg(long = "kubeconfig", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Its context, if not the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeconfigArgs {
    pub fn access(&self) -> Access {
        let mut access = Access::default();
        access.kubeconfig = self.file.clone();
        access.context = self.context.clone();
        access
    }
}

impl AccessArgs {
    pub fn names_servers(&self) -> bool {
        !self.endpoints.is_empty() || self.kubeconfig.file.is_some()
    }

    pub fn names_files(&self) -> bool {
        self.cacert.is_some() || self.cert.is_some() || self.key.is_some()
    }

    pub fn access(&self) -> Access {
        let mut access = self.kubeconfig.access();
        access.cacert = self.file(&self.cacert, "ETCDCTL_CACERT", "ETCDCTL_CA_FILE");
        access.cert = self.file(&self.cert, "ETCDCTL_CERT", "ETCDCTL_CERT_FILE");
        access.key = self.file(&self.key, "ETCDCTL_KEY", "ETCDCTL_KEY_FILE");
        access.skip_verification = self.insecure_skip_tls_verify;
        access
    }

    /// `named` and `--endpoints`; failing those, etcdctl's variable.
    pub fn all_endpoints(&self, named: &[String]) -> Vec<String> {
        let mut endpoints = [named, &self.endpoints].concat();
        if endpoints.is_empty()
            && let Some(urls) = self.variable("ETCDCTL_ENDPOINTS", "ETCDCTL_ENDPOINT")
        {
            let urls = urls.split(',').filter(|url| !url.is_empty());
            endpoints.extend(urls.map(String::from));
        }
        endpoints
    }

    fn file(&self, flag: &Option<PathBuf>, variable: &str, older_name: &str) -> Option<PathBuf> {
        match flag {
            Some(file) => Some(file.clone()),
            None => self.variable(variable, older_name).map(PathBuf::from),
        }
    }

    fn variable(&self, name: &str, older_name: &str) -> Option<String> {
        // etcdctl's variables say nothing about a kubeconfig's cluster.
        if self.kubeconfig.file.is_some() {
            return None;
        }
        match std::env::var(name).or_else(|_| std::env::var(older_name)) {
            Ok(value) if !value.is_empty() => Some(value),
            _ => None,
        }
    }
}
