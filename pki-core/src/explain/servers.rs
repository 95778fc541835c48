//! The servers that a log may tell of, and the words by which each is known.

use std::sync::LazyLock;

use super::words::WordTable;
use crate::config::url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoggedServer {
    Etcd,
    ApiServer,
    Kubelet,
    /// The metrics port of the controller manager or the scheduler.
    ComponentPort,
    /// The port at which k3s and RKE2 hand out certificates.
    Supervisor,
    /// That of EKS, AKS and their like, whose files no user sees.
    ManagedApiServer,
    Webhook,
    AggregatedApi,
    Ingress,
    Rancher,
    Registry,
    /// Of Helm charts, or of git.
    Repository,
    OidcIssuer,
    Proxy,
}

use LoggedServer::*;

/// The first row with a word in the line wins, so a server that wraps another's error comes before it.
const WORDS: &[(LoggedServer, &[&str])] = &[
    (
        Proxy,
        &[
            "proxyconnect",
            "Tunnel or SSL",
            "Tunnel connection failed",
            "ProxyError",
            "from proxy after CONNECT",
            "CONNECT tunnel failed",
            "Proxy Authentication Required",
            "tunneling socket",
        ],
    ),
    (
        OidcIssuer,
        &[
            ".well-known/openid",
            "oidc authenticator",
            "oidc: failed to query",
            "oidc: get keys",
            "oidc discovery",
            "fetching keys",
            "failed to refresh token",
            "oauth2: cannot fetch",
        ],
    ),
    (
        Webhook,
        &[
            "failed calling webhook",
            "failed calling admission webhook",
            "failed to call webhook",
            "Failed calling webhook",
            "conversion webhook",
        ],
    ),
    (
        AggregatedApi,
        &[
            "failing or missing response",
            "FailedDiscoveryCheck",
            "error trying to reach service",
            "loading OpenAPI spec",
            "available_controller",
            "remote_available",
            "extension-apiserver-authentication",
        ],
    ),
    (
        Registry,
        &[
            "/v2/:",
            "/v2/\"",
            "/manifests/sha256",
            "/manifests/latest",
            "/blobs/",
            "pull image",
            "pulling image",
            "Pulling image",
            "PullImage",
            "unpack image",
            "ErrImagePull",
            "ImagePull]",
            "pinging container registry",
            "pinging docker registry",
            "docker login",
            "docker push",
            "docker pull",
            "failed to resolve reference",
            "/v1/_ping",
        ],
    ),
    (
        Rancher,
        &[
            "cacerts setting",
            "cacerts checksum",
            "ca-checksum",
            "CATTLE_",
            "cattle-cluster-agent",
            "cattle-node-agent",
            "Strict CA verification",
            "/serverca",
            "/v3/connect",
            "/k8s/clusters/",
            "dynamiclistener-ca",
            "//rancher.",
            "Waiting for probes",
            "waiting for probes",
        ],
    ),
    (
        Supervisor,
        &[
            "/cacerts",
            "/v1-k3s/",
            "/v1-rke2/",
            ":9345",
            "token CA hash",
            "Node password",
            "failed to get CA certs",
        ],
    ),
    (
        Ingress,
        &[
            "ingress.local",
            "Fake Certificate",
            "TRAEFIK DEFAULT CERT",
            ".traefik.default",
        ],
    ),
    (
        Repository,
        &[
            "index.yaml",
            "chart repository",
            "/info/refs",
            "git-upload-pack",
            "fatal: unable to access",
        ],
    ),
    (
        ManagedApiServer,
        &[
            ".eks.amazonaws.com",
            ".azmk8s.io",
            ".k8s.ondigitalocean.com",
            ".gke.goog",
            ".linodelke.net",
        ],
    ),
    (
        Kubelet,
        &[
            "error dialing backend",
            "scrape node",
            "metrics from Kubelet",
            "metrics from node",
            "/containerLogs/",
            "/stats/summary",
            "available for the kubelet",
            "subresource=proxy",
        ],
    ),
    (
        Etcd,
        &[
            "etcd-endpoints://",
            "etcdctl",
            "rafthttp",
            "etcd cluster",
            "etcdserver",
            "clientv3",
            "from etcd",
            "etcd endpoint",
            "rejected connection",
            "etcdmain",
            "etcd[",
            "storage backend",
        ],
    ),
    (
        ApiServer,
        &[
            "/api/v1",
            "/apis/",
            "/api?timeout",
            "/version?timeout",
            "url: /version",
            "/openapi/v",
            "Unable to connect to the server",
            "logged in to the server",
            "kubernetes.default",
            "cluster-info",
            "Unable to authenticate the request",
            "API group list",
            "Kubernetes cluster unreachable",
            "kubernetes.client",
            "kube_client",
            "io.fabric8",
            "is forbidden: User",
            "resource lock",
            "ClusterInformation",
            "bootstrap client certificate",
            "provide credentials",
            "Failed to list *v1",
            "failed to list *v1",
        ],
    ),
];

/// A server's log seldom names it on the line of a refusal, but it does on the lines around.
const WORDS_IN_ITS_LOG: &[(LoggedServer, &[&str])] = &[
    (
        AggregatedApi,
        &[
            "metrics-server",
            "scraper.go",
            "extension-apiserver-authentication",
        ],
    ),
    (
        Webhook,
        &[
            "webhook server",
            "-webhook",
            "webhook.go",
            "controller-runtime.webhook",
            "admission-controller",
        ],
    ),
    (Supervisor, &["Cluster-Http-Server"]),
    (Kubelet, &["kubelet[", "kubelet: "]),
];

/// openssl and curl print the certificate that they were served some lines before their verdict.
const WORDS_IN_ITS_CERTIFICATE: &[(LoggedServer, &[&str])] = &[(
    Ingress,
    &["Controller Fake Certificate", "TRAEFIK DEFAULT CERT"],
)];

static ON_LINE: LazyLock<WordTable<LoggedServer>> = LazyLock::new(|| WordTable::new(WORDS));
static IN_ITS_LOG: LazyLock<WordTable<LoggedServer>> =
    LazyLock::new(|| WordTable::new(WORDS_IN_ITS_LOG));
static IN_ITS_CERTIFICATE: LazyLock<WordTable<LoggedServer>> =
    LazyLock::new(|| WordTable::new(WORDS_IN_ITS_CERTIFICATE));

impl LoggedServer {
    /// The server that a client dialled, by the client's `line`.
    pub fn dialled(line: &str, endpoint: Option<&Url>) -> Option<LoggedServer> {
        let by_port = endpoint.and_then(|url| LoggedServer::at_port(url.port));
        match (ON_LINE.find(line), by_port) {
            (_, Some(Etcd)) => Some(Etcd),
            // These words are weaker than a port: the API server's errors quote the kubelet's, and so on.
            (Some(Etcd | ApiServer | Kubelet) | None, Some(server)) => Some(server),
            (by_words, _) => by_words,
        }
    }

    /// The server whose certificate is printed in `text`.
    pub fn printed_in(text: &str) -> Option<LoggedServer> {
        IN_ITS_CERTIFICATE.find(text)
    }

    /// The server that wrote `line`, with the text `around` it.
    pub fn writing(line: &str, around: &str) -> Option<LoggedServer> {
        match ON_LINE.find(line) {
            Some(Etcd) => Some(Etcd),
            by_words => IN_ITS_LOG.find(around).or(by_words),
        }
    }

    pub fn at_port(port: u16) -> Option<LoggedServer> {
        match port {
            2379 | 2380 | 4001 => Some(Etcd),
            6443 | 6444 | 16443 => Some(ApiServer),
            10250 => Some(Kubelet),
            10257 | 10259 => Some(ComponentPort),
            _ => None,
        }
    }

    /// Whether its certificate is among a node's files, where `check` and `repair` see it.
    pub fn is_on_node(self) -> bool {
        matches!(self, Etcd | ApiServer | Kubelet)
    }

    pub fn name(self) -> &'static str {
        match self {
            ComponentPort => "the controller manager or scheduler",
            Proxy => "the proxy",
            OidcIssuer => "the OIDC issuer",
            Webhook => "the webhook",
            AggregatedApi => "the aggregated API",
            Registry => "the image registry",
            Rancher => "Rancher",
            Supervisor => "the k3s or RKE2 server",
            Ingress => "the ingress controller",
            Repository => "the repository",
            ManagedApiServer => "the managed API server",
            Kubelet => "the kubelet",
            Etcd => "etcd",
            ApiServer => "the API server",
        }
    }

    /// What a client must trust.
    pub fn ca(self) -> &'static str {
        match self {
            ComponentPort => "the CA of its --tls-cert-file",
            Proxy => "the proxy's CA",
            OidcIssuer => "the issuer's CA",
            Webhook => "the CA of the webhook's Secret",
            AggregatedApi => "the CA of its Secret",
            Registry => "the registry's CA",
            Rancher => "the CA in Rancher's cacerts setting",
            Supervisor => "server-ca.crt from the server's tls folder",
            Ingress => "the CA of the Ingress's Secret",
            Repository => "the repository's CA",
            ManagedApiServer => "the CA in the kubeconfig that your provider gives",
            Kubelet => "the CA of the kubelet's serving certificate",
            Etcd => "etcd's CA",
            ApiServer => {
                "the cluster's CA (certificate-authority-data in a kubeconfig, ca.crt of the service account in a pod)"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialled(line: &str, url: &str) -> Option<LoggedServer> {
        LoggedServer::dialled(line, Url::parse(url).as_ref())
    }

    #[test]
    fn the_outer_error_names_the_server_and_a_port_beats_only_weak_words() {
        let webhook = "Error from server: failed calling webhook";
        assert_eq!(dialled(webhook, "https://hook.ns.svc:10250"), Some(Webhook));
        assert_eq!(
            dialled("Get /api/v1/nodes", "https://w1:10250"),
            Some(Kubelet)
        );
        assert_eq!(dialled("docker pull, then", "https://e1:2379"), Some(Etcd));
        assert_eq!(dialled("Get /", "https://example.com"), None);
    }
}
