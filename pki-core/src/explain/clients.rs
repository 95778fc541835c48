//! The clients that a log may tell of: the words by which each is known, and how each is given a CA or a certificate.

use std::sync::LazyLock;

use super::servers::LoggedServer;
use super::words::WordTable;
use crate::config::url::Url;
use crate::x509::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoggedClient {
    MetricsServer,
    Prometheus,
    NetworkPlugin,
    Containerd,
    Docker,
    Crio,
    ArgoCd,
    Helm,
    Git,
    Patroni,
    OpenResty,
    Nginx,
    Python,
    Java,
    Node,
    Rust,
    Dotnet,
    Curl,
    Openssl,
    RancherAgent,
    Kubeadm,
    Etcdctl,
    EtcdPeer,
    ApiServer,
    Kubectl,
    ControllerManager,
    Scheduler,
    Kubelet,
    /// Any program that dials the `kubernetes` Service.
    Pod,
}

use LoggedClient::*;

/// The first row with a word in the line wins, so a program comes before its library, and before one that relays its errors.
const WORDS: &[(LoggedClient, &[&str])] = &[
    (
        MetricsServer,
        &[
            "scraper.go",
            "Failed to scrape node",
            "unable to fully scrape",
            "unable to fully collect",
        ],
    ),
    (
        Prometheus,
        &[
            "server returned HTTP status",
            "scrape_pool",
            "/metrics: ",
            "/metrics\": ",
        ],
    ),
    (
        NetworkPlugin,
        &[
            "plugin type=",
            "networkPlugin cni",
            "ClusterInformation",
            "Multus:",
        ],
    ),
    (
        Containerd,
        &[
            "failed to resolve reference",
            "pull and unpack",
            "failed to do request",
            "ctr: ",
        ],
    ),
    (
        Docker,
        &[
            "Error response from daemon",
            "dockerd",
            "docker login",
            "docker push",
        ],
    ),
    (
        Crio,
        &["pinging container registry", "pinging docker registry"],
    ),
    (
        ArgoCd,
        &["argocd", "Manifest generation error", "Unable to load data"],
    ),
    (Helm, &["helm repo", "chart repository"]),
    (Git, &["fatal: unable to access"]),
    (Patroni, &["patroni", "list of machines"]),
    (OpenResty, &["[lua]", "ngx.timer", "apisix", "openresty"]),
    (
        Nginx,
        &["SSL handshaking to upstream", "upstream SSL certificate"],
    ),
    (
        Python,
        &[
            "_ssl.c",
            "urllib3",
            "SSLCertVerificationError",
            "requests.exceptions",
            "kubernetes.client.rest",
            "kubernetes.client.exceptions",
            "aiohttp",
            "HTTPSConnectionPool",
        ],
    ),
    (
        Java,
        &[
            "javax.net.ssl",
            "sun.security",
            "PKIX",
            "java.security",
            "okhttp",
            "io.fabric8",
        ],
    ),
    (
        Node,
        &[
            "UNABLE_TO_",
            "SELF_SIGNED_CERT",
            "ERR_TLS",
            "CERT_HAS_EXPIRED",
            "TLSSocket",
            "FetchError",
            "node:_tls",
            "certificate's altnames",
        ],
    ),
    (
        Rust,
        &[
            "invalid peer certificate",
            "kube_client",
            "kube::",
            "HyperError",
            "ReqwestError",
            "rustls",
            "error trying to connect",
        ],
    ),
    (
        Dotnet,
        &["System.Net.", "System.Security.", "AuthenticationException"],
    ),
    (Curl, &["curl: (", "curl failed to verify"]),
    (Openssl, &["verify error:num", "Verify return code"]),
    (
        RancherAgent,
        &[
            "cacerts setting",
            "ca-checksum",
            "CATTLE_",
            "cattle-cluster-agent",
            "Strict CA verification",
            "/serverca",
        ],
    ),
    (Kubeadm, &["error execution phase", "[discovery]"]),
    (Etcdctl, &["etcdctl", "Error: client: etcd"]),
    (
        EtcdPeer,
        &["rafthttp", "remote-peer-id", "on peer endpoint"],
    ),
    (
        ApiServer,
        &[
            "error dialing backend",
            "kube-apiserver[",
            "storage backend",
            "oidc authenticator",
            "fetch provider config",
        ],
    ),
    (
        Kubectl,
        &[
            "Unable to connect to the server",
            "You must be logged in",
            "Error from server",
            "memcache.go",
            "The connection to the server",
            "kubectl ",
            "Kubernetes cluster unreachable",
        ],
    ),
    (
        ControllerManager,
        &[
            "kube-system/kube-controller-manager",
            "kube-controller-manager[",
        ],
    ),
    (
        Scheduler,
        &["kube-system/kube-scheduler", "kube-scheduler["],
    ),
    (
        Kubelet,
        &[
            "kubelet[",
            "kubelet: ",
            "kubelet_node_status",
            "kubelet.go",
            "bootstrap client certificate",
            "certificate_manager.go",
            "run Kubelet",
        ],
    ),
];

static ON_LINE: LazyLock<WordTable<LoggedClient>> = LazyLock::new(|| WordTable::new(WORDS));

impl LoggedClient {
    /// The client that wrote `line`, with the text `around` it.
    pub fn writing(
        line: &str,
        around: &str,
        server: Option<LoggedServer>,
        endpoint: Option<&Url>,
    ) -> Option<LoggedClient> {
        match (ON_LINE.find(line), server) {
            (_, Some(LoggedServer::Webhook | LoggedServer::AggregatedApi)) => Some(ApiServer),
            // kubectl only relays what the API server says of a kubelet.
            (Some(Kubectl), Some(LoggedServer::Kubelet)) => Some(ApiServer),
            // The kubelet only relays what the container runtime says.
            (Some(Kubelet | Kubeadm | Kubectl), Some(LoggedServer::Registry)) => None,
            (Some(client), _) => Some(client),
            (None, _) if endpoint.is_some_and(is_kubernetes_service) => Some(Pod),
            // A stack trace names the library some lines away from the message.
            (None, _) => ON_LINE.find(around).filter(|client| client.is_library()),
        }
    }

    fn is_library(self) -> bool {
        matches!(self, Python | Java | Node | Rust | Dotnet)
    }

    /// Whether its certificate and CA are among a node's files, where `check` and `repair` see them.
    pub fn is_on_node(self) -> bool {
        matches!(
            self,
            Etcdctl | EtcdPeer | ApiServer | ControllerManager | Scheduler | Kubelet | Kubeadm
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            MetricsServer => "metrics-server",
            Prometheus => "Prometheus",
            NetworkPlugin => "the network plugin",
            Containerd => "containerd",
            Docker => "Docker",
            Crio => "CRI-O or Podman",
            ArgoCd => "Argo CD",
            Helm => "Helm",
            Git => "git",
            Patroni => "Patroni",
            OpenResty => "OpenResty or APISIX",
            Nginx => "nginx",
            Python => "the Python client",
            Java => "the Java client",
            Node => "the Node client",
            Rust => "the Rust client",
            Dotnet => "the .NET client",
            Curl => "curl",
            Openssl => "openssl",
            RancherAgent => "Rancher's agent",
            Kubeadm => "kubeadm",
            Etcdctl => "etcdctl",
            EtcdPeer => "an etcd member",
            ApiServer => "the API server",
            Kubectl => "kubectl",
            ControllerManager => "the controller manager",
            Scheduler => "the scheduler",
            Kubelet => "the kubelet",
            Pod => "a pod",
        }
    }

    /// How it is given a CA, which the sentence before has named.
    pub fn how_to_trust(self) -> Option<&'static str> {
        Some(match self {
            MetricsServer => "Name it with --kubelet-certificate-authority.",
            Prometheus => {
                "Name it as ca_file in the job's tls_config, or as caFile in the ServiceMonitor."
            }
            NetworkPlugin => {
                "Restart the plugin's pod on that node, which writes its kubeconfig in /etc/cni/net.d again."
            }
            Containerd => {
                "Name it as `ca` in /etc/containerd/certs.d/{address}/hosts.toml, with config_path set to that folder in containerd's config.toml. On k3s and RKE2, use ca_file in registries.yaml."
            }
            Docker => {
                "Put it at /etc/docker/certs.d/{address}/ca.crt; or add it to the system's trust store, and restart Docker."
            }
            Crio => "Put it at /etc/containers/certs.d/{address}/ca.crt.",
            ArgoCd => {
                "For a repository, add it to the ConfigMap argocd-tls-certs-cm under the host's name. For a cluster, it is caData in that cluster's Secret."
            }
            Helm => "Pass it with `helm repo add --ca-file`.",
            Git => "Name it with `git config http.sslCAInfo`.",
            Patroni => "Name it as cacert under etcd3 in Patroni's configuration.",
            OpenResty => {
                "Name it with lua_ssl_trusted_certificate in the http block; in APISIX that is apisix.ssl.ssl_trusted_certificate."
            }
            Nginx => {
                "Name it with proxy_ssl_trusted_certificate; in ingress-nginx that is the annotation proxy-ssl-secret."
            }
            Python => {
                "The Kubernetes client takes it as ssl_ca_cert; requests reads REQUESTS_CA_BUNDLE, and others SSL_CERT_FILE. Unlike Go, it may need the chain up to the root."
            }
            Java => {
                "Load the kubeconfig or set the client's CA file; or import it into the JVM's trust store with `keytool -importcert`."
            }
            Node => {
                "Pass it as the `ca` option, or name its file in NODE_EXTRA_CA_CERTS. Unlike Go, Node needs the chain up to the root."
            }
            Rust => {
                "Put it into the kubeconfig, or add it to the client's roots. Unlike Go, it does not take the server's own certificate in place of its CA."
            }
            Dotnet => "Load the kubeconfig, or add it to the system's trust store.",
            Curl => "Pass it with --cacert.",
            Openssl => "Pass it with -CAfile.",
            Etcdctl => "Pass it with --cacert.",
            Kubectl => "It belongs in the kubeconfig, as certificate-authority-data.",
            _ => return None,
        })
    }

    /// How it is given a certificate and key.
    pub fn how_to_present(self) -> Option<&'static str> {
        Some(match self {
            Prometheus => "Name them as cert_file and key_file in the job's tls_config.",
            Patroni => "Name them as cert and key under etcd3 in Patroni's configuration.",
            OpenResty => {
                "In APISIX they are etcd.tls.cert and etcd.tls.key, which need APISIX's own build of OpenResty."
            }
            Nginx => "Name them with proxy_ssl_certificate and proxy_ssl_certificate_key.",
            Python => {
                "The Kubernetes client takes them as cert_file and key_file; requests as cert=."
            }
            Java => "Load the kubeconfig, or name a key store with javax.net.ssl.keyStore.",
            Node => "Pass them as the `cert` and `key` options.",
            Curl => "Pass them with --cert and --key.",
            Openssl => "Pass them with -cert and -key.",
            Etcdctl => "Pass them with --cert and --key.",
            Kubectl => "They belong in the kubeconfig.",
            _ => return None,
        })
    }
}

/// The Service has the first address of its range.
fn is_kubernetes_service(url: &Url) -> bool {
    match &url.host {
        Host::Dns(name) => name.starts_with("kubernetes.default"),
        Host::Ip(ip) => url.port == 443 && !ip.is_loopback() && ip.to_string().ends_with(".1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relayed_error_belongs_to_the_program_that_dialled() {
        let client = |line, server| LoggedClient::writing(line, line, Some(server), None);
        let relayed = "Error from server: Get /containerLogs/";
        assert_eq!(client(relayed, LoggedServer::Kubelet), Some(ApiServer));
        let pull = "kubelet[1]: failed to pull and unpack image";
        assert_eq!(client(pull, LoggedServer::Registry), Some(Containerd));
    }

    #[test]
    fn only_a_library_is_known_from_the_lines_around() {
        let client = |around| LoggedClient::writing("refused", around, None, None);
        assert_eq!(client("at TLSSocket.onConnectSecure"), Some(Node));
        assert_eq!(client("kubelet[1]: started"), None);
    }
}
