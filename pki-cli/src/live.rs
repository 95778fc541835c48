//! The flags of every command that talks to running servers.

use std::path::PathBuf;
use std::time::Duration;

use pki_core::live::{Access, LiveOptions, Progress, RestartOptions};

use crate::output;
use crate::output::progress::progress_bar;

#[derive(clap::Args, Clone)]
pub struct TimeoutArgs {
    /// The limit for each connection, such as 5s or 500ms
    #[arg(long, default_value = "5s", value_parser = duration, aliases = ["command-timeout", "dial-timeout"], overrides_with = "timeout")]
    timeout: Duration,
}

impl TimeoutArgs {
    pub fn options(&self) -> LiveOptions {
        let (mut options, bar) = (LiveOptions::default(), progress_bar("connecting"));
        options.timeout = self.timeout;
        options.on_progress(move |progress| match progress {
            Progress::Tried { done, total, .. } => bar(done, total),
            Progress::Doing(what) => output::note(what),
            _ => {}
        });
        options
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Restarts")]
pub struct RestartArgs {
    /// Run this on the node instead of systemctl or a signal; {component} and {node} are filled in
    #[arg(long, value_name = "COMMAND")]
    restart_command: Option<String>,
    /// How long to wait for each component [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    pub timeout: TimeoutArgs,
}

impl RestartArgs {
    pub fn options(&self) -> RestartOptions {
        let mut options = RestartOptions::default();
        (options.command, options.patience) = (self.restart_command.clone(), self.wait.unwrap_or(options.patience));
        options
    }

    pub fn is_set(&self) -> bool {
        self.restart_command.is_some() || self.wait.is_some()
    }
}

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
    pub kubeconfig: KubeconfigArgs,
}

#[derive(clap::Args, Clone)]
pub struct KubeconfigArgs {
    /// Sign in as this kubeconfig does
    #[arg(long = "kubeconfig", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Its context, if not the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeconfigArgs {
    pub fn access(&self) -> Access {
        let mut access = Access::default();
        (access.kubeconfig, access.context) = (self.file.clone(), self.context.clone());
        access
    }
}

impl AccessArgs {
    pub fn names_files(&self) -> bool {
        self.cacert.is_some() || self.cert.is_some() || self.key.is_some()
    }

    /// etcdctl's variables say nothing about a kubeconfig's cluster.
    fn variable(&self, names: [&str; 2]) -> Option<String> {
        names
            .iter()
            .find_map(|name| std::env::var(format!("ETCDCTL_{name}")).ok())
            .filter(|value| !value.is_empty() && self.kubeconfig.file.is_none())
    }

    pub fn access(&self) -> Access {
        let (mut access, file) = (self.kubeconfig.access(), |flag: &Option<PathBuf>, names| {
            flag.clone().or_else(|| self.variable(names).map(PathBuf::from))
        });
        access.cacert = file(&self.cacert, ["CACERT", "CA_FILE"]);
        access.cert = file(&self.cert, ["CERT", "CERT_FILE"]);
        access.key = file(&self.key, ["KEY", "KEY_FILE"]);
        access.skip_verification = self.insecure_skip_tls_verify;
        access
    }

    /// `named` and `--endpoints`; failing those, the variable.
    pub fn endpoints(&self, named: &[String]) -> Vec<String> {
        let given: Vec<_> = named.iter().chain(&self.endpoints).cloned().collect();
        let from_variable = || {
            self.variable(["ENDPOINTS", "ENDPOINT"])
                .unwrap_or_default()
                .split(',')
                .filter(|url| !url.is_empty())
                .map(String::from)
                .collect()
        };
        if given.is_empty() { from_variable() } else { given }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let (number, scale) = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("", 1.0)]
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))
        .unwrap_or((text, 1.0));
    let seconds =
        number.parse::<f64>().ok().map(|number| number * scale).filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "write a time of up to a day, such as 5s, 500ms or 3m".into())
}
