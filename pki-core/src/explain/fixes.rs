//! What to do, by the cause and by who dialled whom.
//!
//! The first row that fits wins, and `advice` has general words for all else. A row may hold these placeholders:
//!
//! - `{client}`, `{host}` and `{address}`: who dialled, and where.
//! - `{name}` and `{user}`: the name that a certificate lacks, and the user that a server turned away.
//! - `{trust}`: how this client is given a CA.

use super::clients::LoggedClient as Client;
use super::servers::LoggedServer as Server;
use crate::check::Rule::{self, *};
use crate::x509::Usage;

/// An empty list fits everything.
pub(super) struct FixRow {
    pub causes: &'static [Rule],
    pub servers: &'static [Server],
    pub clients: &'static [Client],
    /// Whose certificate was refused.
    pub side: Option<Usage>,
    /// One of these is on the line.
    pub words: &'static [&'static str],
    pub fix: &'static str,
}

const ANY_CAUSE: &[Rule] = &[];

const fn on(causes: &'static [Rule]) -> FixRow {
    FixRow {
        causes,
        servers: &[],
        clients: &[],
        side: None,
        words: &[],
        fix: "",
    }
}

impl FixRow {
    const fn at(self, servers: &'static [Server]) -> FixRow {
        FixRow { servers, ..self }
    }

    const fn by(self, clients: &'static [Client]) -> FixRow {
        FixRow { clients, ..self }
    }

    const fn of(self, side: Usage) -> FixRow {
        FixRow {
            side: Some(side),
            ..self
        }
    }

    const fn with(self, words: &'static [&'static str]) -> FixRow {
        FixRow { words, ..self }
    }

    const fn say(self, fix: &'static str) -> FixRow {
        FixRow { fix, ..self }
    }
}

pub(super) static FIXES: &[FixRow] = &[
    // Clocks
    on(&[NotYetValid]).say(
        "Compare the clock of the machine that refused with that of the machine that issued the certificate or \
         token: one of them is wrong, or has a wrong time zone. Start time synchronisation on both. If the \
         issuer's was ahead, wait, or issue the certificate again.",
    ),
    // The network
    on(&[SchemeMismatch, Unreachable]).at(&[Server::Proxy]).with(&["first record does not look", "wrong version number", "oversized record"]).say(
        "The proxy's URL begins with https://, and the proxy speaks plain HTTP. Write http:// in HTTPS_PROXY or \
         in the kubeconfig's proxy-url.",
    ),
    on(&[UnknownAuthority, SanMissing]).at(&[Server::Proxy]).say(
        "The proxy's own certificate was refused. If this connection needs no proxy, add its address to NO_PROXY. \
         Otherwise trust the proxy's CA, and dial the proxy by a name that its certificate holds.",
    ),
    on(&[Unreachable, ConnectionClosed]).at(&[Server::Proxy]).say(
        "A proxy took the connection, and did not pass it on. Add the cluster's node addresses, its pod and \
         Service ranges, .svc and the API's name to NO_PROXY of the program that dials, and restart it. kubeadm \
         copies the proxy variables into the static pods' manifests.",
    ),
    on(&[Unreachable]).with(&["handshake timeout", "handshake timed out", "handshake operation timed out"]).say(
        "The connection opened, and the handshake did not finish. If it always happens, large packets are lost: \
         compare the MTU along the path (`ping -M do -s 1400 {host}`), and lower that of the overlay network or \
         VPN. If it comes and goes, the server is short of memory or processor time. A proxy in HTTPS_PROXY does \
         the same to an address that NO_PROXY lacks.",
    ),
    on(&[Unreachable, ConnectionClosed]).at(&[Server::Webhook, Server::AggregatedApi]).say(
        "No certificate was judged. See that the pods behind the Service are ready, and that the control plane \
         can reach their port through the pod network and any firewall.",
    ),
    on(&[Unreachable, ConnectionClosed]).at(&[Server::Registry]).say(
        "No certificate was judged. Check DNS and the firewall on that node. Behind a proxy, the container \
         runtime needs HTTPS_PROXY in its own unit; or name a mirror that it can reach.",
    ),
    on(&[Unreachable]).with(&["localhost:8080", "127.0.0.1:8080"]).say(
        "kubectl found no kubeconfig, and fell back to localhost:8080. Set KUBECONFIG, or copy admin.conf to \
         ~/.kube/config.",
    ),
    // Joining
    on(ANY_CAUSE).with(&["Node password rejected", "unable to verify password for node", "unable to verify hash for node"]).say(
        "The server remembers another password for this node's name, as after a reinstall or when two machines \
         share a host name. Delete the old Node, or its Secret NODE.node-password.k3s (.rke2 on RKE2) in \
         kube-system; or give the node another name with --node-name or --with-node-id.",
    ),
    on(ANY_CAUSE).with(&["token CA hash", "from server: not authorized", "failed to validate token", "failed to normalize"]).say(
        "The token is from another cluster, or from before this one was installed again. Copy the present one \
         from /var/lib/rancher/k3s/server/node-token (rke2 on RKE2) on a server into the joining node's token or \
         K3S_TOKEN.",
    ),
    on(ANY_CAUSE).with(&["encrypted with different token"]).say(
        "The datastore is encrypted with the token of the cluster's first start. Start this server with that \
         token, from /var/lib/rancher/k3s/server/token of another server or a backup. Without it the data cannot \
         be read.",
    ),
    on(ANY_CAUSE).with(&["newer than datastore"]).say(
        "The datastore holds the true CAs, and files on this server differ from it. Move the files that the line \
         names away, and restart; the server writes them again. To change a CA, use `k3s certificate rotate-ca`.",
    ),
    on(ANY_CAUSE).with(&["/cacerts: 401", "/cacerts: 403", "/cacerts: 404"]).say(
        "That address is not a k3s or RKE2 server: every one of those hands out /cacerts without asking. Correct \
         the server URL; RKE2 joins at port 9345, and a balancer must pass TCP through.",
    ),
    on(ANY_CAUSE).with(&["error decoding secret data", "download-certs", "downloading certs", "kubeadm-certs", "This Secret might have expired"]).say(
        "The --certificate-key is not that of the kubeadm-certs Secret, or the Secret is gone, as it is after two \
         hours. On a control plane run `kubeadm init phase upload-certs --upload-certs`, and join with the key \
         that it prints. Each run makes a new key.",
    ),
    on(&[CaMismatch]).with(&["cluster-info", "none of the public keys"]).say(
        "The --discovery-token-ca-cert-hash is not that of this cluster's CA. `kubeadm token create \
         --print-join-command` on a control plane prints a whole, current command.",
    ),
    on(&[BootstrapToken]).with(&["Connection failed. Invalid token"]).say(
        "Run `microk8s add-node` again: each token serves one join.",
    ),
    on(&[FileMissing, Expired]).with(&["bootstrap-kubelet"]).say(
        "The kubelet looks for its bootstrap file only when kubelet.conf is missing or its certificate has run \
         out. If the node has never joined, run `kubeadm join`. Otherwise `kubepki repair`, given this node and a \
         control plane, issues the kubelet's certificate again.",
    ),
    // Tokens
    on(&[TokenRejected]).at(&[Server::Kubelet]).say(
        "The kubelet does not accept the token. Set authentication.webhook.enabled in its configuration \
         (--authentication-token-webhook), and let the client's service account get nodes/metrics.",
    ),
    on(&[TokenRejected, SaKeyMismatch]).by(&[Client::NetworkPlugin]).say(
        "The plugin's kubeconfig in /etc/cni/net.d holds a service-account token that has expired or was made \
         with another key. Restart the plugin's pod on that node (calico-node, multus), which writes a new one. If \
         it returns, check the node's clock, and upgrade the plugin.",
    ),
    on(&[TokenRejected]).with(&["audience", "different provider", "issuer"]).say(
        "The token was issued for another audience or by another issuer. Compare its aud and iss with the API \
         server's --oidc-client-id and --oidc-issuer-url, or with --api-audiences and --service-account-issuer.",
    ),
    on(&[TokenRejected]).with(&["oidc", "oauth2", "refresh token"]).say(
        "The identity provider's token has expired, and was not refreshed. Sign in again; kubelogin keeps old \
         tokens in ~/.kube/cache/oidc-login. If a new token fails at once, compare the clocks.",
    ),
    on(&[TokenRejected]).with(&["getting credentials", "ExpiredToken", "exec plugin"]).say(
        "The credential plugin gave no token, or one that the cluster does not know. Sign in to the provider \
         again, as an identity that the cluster lists, and fetch the kubeconfig anew.",
    ),
    on(&[TokenRejected]).at(&[Server::ManagedApiServer]).say(
        "Sign in to the provider again, and fetch the kubeconfig anew. The identity must be one that the cluster \
         lists; on EKS, in an access entry or in aws-auth.",
    ),
    on(&[TokenRejected]).at(&[Server::Etcd]).say(
        "etcd's own sign-in token has expired, or is from before a restart. The client must sign in again; \
         restart it if it does not.",
    ),
    on(&[TokenRejected, SaKeyMismatch]).by(&[Client::Pod]).say(
        "The pod's service-account token has expired, its account was deleted, or it was signed with another key. \
         Restart the pod. If that helps for a while only, the program reads its token once, and needs a newer \
         client library.",
    ),
    // Identities
    on(&[NameNotAllowed]).with(&["against gateway", "non empty Common Name"]).say(
        "With authentication on, etcd's HTTP gateway refuses a client certificate that has a Common Name. Issue \
         the client a certificate with no CN, and let it sign in with a user and password. The gateway dials with \
         etcd's own certificate, which must have none either.",
    ),
    on(&[NameNotAllowed]).with(&["subject with cn"]).say(
        "The certificate is signed by the front proxy's CA, and its name is not in --requestheader-allowed-names. \
         If it is the API server's --proxy-client-cert-file, add its name there. If it is any other client's, the \
         front proxy shares its CA with them, and needs one of its own.",
    ),
    on(&[WrongIdentity]).with(&["kubernetes-admin"]).say(
        "The client signs in as kubernetes-admin. Since Kubernetes 1.29 that user gets its rights from the \
         binding kubeadm:cluster-admins, which `kubeadm init` makes only near its end. Until then, as for kube-vip \
         on the first node, use super-admin.conf.",
    ),
    on(&[WrongIdentity]).with(&["resource=nodes"]).say(
        "The API server reaches the kubelet as {user}, who may not use the kubelet's API. Bind that user to the \
         ClusterRole system:kubelet-api-admin.",
    ),
    on(&[WrongIdentity]).with(&["system:bootstrap", "kubelet-bootstrap"]).say(
        "The node signs in with its bootstrap token as {user}, who may not do this. Bind the token's group to the \
         ClusterRole system:node-bootstrapper.",
    ),
    on(&[WrongIdentity]).with(&["front-proxy-client", "\"aggregator\"", "system:auth-proxy"]).say(
        "The front proxy's own name, {user}, was taken for the user. Give the API server \
         --requestheader-username-headers=X-Remote-User and the other --requestheader flags, with a CA that signs \
         nothing else.",
    ),
    on(&[NotPki]).with(&["forbidden: User", "Forbidden (user="]).say(
        "The client signs in as {user}, and that user lacks the permission. If it should be someone else, it has \
         the wrong kubeconfig or certificate. Otherwise give the user a role with a binding.",
    ),
    // Servers inside the cluster
    on(&[NoClientCert, UnknownAuthority, FileMissing]).at(&[Server::AggregatedApi]).of(Usage::Client).say(
        "The aggregated API does not recognise the API server as its front proxy. Every API server needs \
         --requestheader-client-ca-file, and --proxy-client-cert-file and --proxy-client-key-file from that CA. \
         Then restart the aggregated API's pods, which read the CA from the ConfigMap \
         extension-apiserver-authentication.",
    ),
    on(&[UnknownAuthority]).at(&[Server::AggregatedApi]).say(
        "The APIService's caBundle is not the CA that signed what its pods serve. Put that CA into spec.caBundle, \
         or let cert-manager inject it. If the Secret was made again, restart the pods.",
    ),
    on(&[UnknownAuthority]).at(&[Server::Webhook]).say(
        "The caBundle of the webhook's configuration or CRD is not the CA that signed what its pods serve. Put \
         that CA into caBundle, or see that whatever injects it runs, such as cert-manager's cainjector. If the \
         Secret was made again, as by a Helm upgrade, restart the webhook's pods. `kubepki check k8s:// --live` \
         says which it is.",
    ),
    on(&[SanMissing, CnOnly]).at(&[Server::Webhook, Server::AggregatedApi]).say(
        "The API server verifies the name SERVICE.NAMESPACE.svc, and only as a DNS alternative name. Issue the \
         certificate in the pods' Secret again with that name, update caBundle if the CA changes, and restart the \
         pods.",
    ),
    on(&[Expired]).at(&[Server::Webhook, Server::AggregatedApi]).say(
        "The certificate in the pods' Secret has ended, or the CA in caBundle has. Have its owner issue it again; \
         many make a new one when the Secret is deleted. Then restart the pods, which may serve the old one even \
         where the Secret is new.",
    ),
    on(&[SchemeMismatch]).at(&[Server::Webhook, Server::AggregatedApi]).say(
        "The API server only ever dials it with TLS. Point the Service's targetPort at the pods' TLS port, and \
         keep a mesh's sidecar off that port.",
    ),
    on(&[UnknownAuthority, Expired, SanMissing, CnOnly, EkuMissing]).at(&[Server::Ingress]).say(
        "The controller answered with its default certificate, so it has no usable one for this name. The client \
         must send the name as SNI; a Host header is not enough. The Ingress must list it under tls.hosts, with a \
         secretName in its own namespace whose certificate holds that name.",
    ),
    on(&[UnknownAuthority, Expired, SanMissing, CnOnly, EkuMissing]).at(&[Server::ComponentPort]).say(
        "Without --tls-cert-file, it makes a certificate for localhost at each start, which nothing else can \
         verify. Give it --tls-cert-file and --tls-private-key-file with the address that is dialled.",
    ),
    on(&[SanMissing, CnOnly, UnknownAuthority]).at(&[Server::Kubelet]).of(Usage::Server).say(
        "By default a kubelet signs its own serving certificate, for its host name alone. Set serverTLSBootstrap: \
         true in each kubelet's configuration, restart it, and approve its request (`kubepki csr`). The client \
         must dial an address that the certificate holds; --kubelet-preferred-address-types chooses it.",
    ),
    on(&[Expired]).at(&[Server::Kubelet]).of(Usage::Server).say(
        "The kubelet does not renew a serving certificate that it signed itself. Delete kubelet.crt and \
         kubelet.key in /var/lib/kubelet/pki, and restart it. With serverTLSBootstrap, approve its request \
         (`kubepki csr`).",
    ),
    // Rancher
    on(&[Expired]).with(&["for probes"]).say(
        "On RKE2 and k3s, Rancher probes these with certificates that they made for themselves a year ago, and \
         that no rotation renews. On each server, delete the pairs in server/tls/kube-controller-manager and \
         server/tls/kube-scheduler under /var/lib/rancher/rke2 or k3s, and restart both components.",
    ),
    on(&[FileMissing, UnknownAuthority]).with(&["Strict CA verification", "/serverca"]).say(
        "With agent-tls-mode set to strict, the agent trusts only the CA in Rancher's cacerts setting, and that \
         is empty. Put the CA into the Secret tls-ca and install Rancher with privateCA=true; or, for a public CA, \
         set agent-tls-mode to system-store.",
    ),
    on(&[CaMismatch]).at(&[Server::Rancher]).say(
        "The checksum in the agent's command is of an earlier CA than Rancher's cacerts setting holds. Take the \
         registration command from Rancher again; for running agents, update CATTLE_CA_CHECKSUM.",
    ),
    on(&[UnknownAuthority]).at(&[Server::Rancher]).say(
        "What Rancher's address serves does not lead to the CA in its cacerts setting. Put the leaf and its \
         intermediates into the Secret tls-rancher-ingress. For a private CA, put the root into the Secret tls-ca, \
         and install with privateCA=true; for a public one, cacerts must be empty. Then register the agent or \
         fetch the kubeconfig again.",
    ),
    on(&[SanMissing, CnOnly]).at(&[Server::Rancher]).say(
        "Rancher's server-url must be a name that its certificate holds. Correct that setting, or issue the \
         Secret tls-rancher-ingress again with the name.",
    ),
    on(&[SanMissing]).at(&[Server::Supervisor]).say(
        "Add {name} to tls-san in each server's config.yaml, and restart it.",
    ),
    on(&[Expired]).at(&[Server::Supervisor]).say(
        "Restart k3s or RKE2, servers first: each start renews its leaves. If the server's own certificate stays \
         old, also delete the Secret k3s-serving or rke2-serving in kube-system, and \
         server/tls/dynamic-cert.json.",
    ),
    // Servers outside the cluster
    on(&[SchemeMismatch]).at(&[Server::Registry]).by(&[Client::Docker]).say(
        "The registry speaks plain HTTP. Give it TLS, or list {address} under insecure-registries in \
         /etc/docker/daemon.json, and restart Docker.",
    ),
    on(&[SchemeMismatch]).at(&[Server::Registry]).by(&[Client::Crio]).say(
        "The registry speaks plain HTTP. Give it TLS, or set insecure = true for {address} in \
         /etc/containers/registries.conf.",
    ),
    on(&[SchemeMismatch]).at(&[Server::Registry]).say(
        "The registry speaks plain HTTP. Give it TLS, or tell containerd on each node: in \
         /etc/containerd/certs.d/{address}/hosts.toml, add [host.\"http://{address}\"], with config_path set to \
         that folder in config.toml. On k3s and RKE2, use an http:// endpoint in registries.yaml.",
    ),
    on(&[UnknownAuthority]).at(&[Server::Registry]).say(
        "The cluster's own certificates have no part in this. A private registry has a CA of its own. A public \
         one is refused when a company's proxy signs its traffic again, and then the proxy's CA is needed. Each \
         node's container runtime must be given that CA. {trust}",
    ),
    on(&[UnknownAuthority]).at(&[Server::OidcIssuer]).say(
        "The API server does not trust the issuer's CA. Name that CA with --oidc-ca-file, or as \
         certificateAuthority in its authentication configuration, mount the file into its pod, and restart it. \
         kubelogin takes --certificate-authority.",
    ),
    on(&[UnknownAuthority]).at(&[Server::Repository]).say(
        "The cluster's own certificates have no part in this. A private server has a CA of its own. A public one \
         is refused when a company's proxy signs its traffic again, or the client's image has no ca-certificates. \
         Give {client} that CA. {trust}",
    ),
    on(&[UnknownAuthority, Expired, SanMissing, CnOnly, EkuMissing]).at(&[Server::ManagedApiServer]).of(Usage::Server).say(
        "The provider owns this certificate, so the fault is on this side. Fetch the kubeconfig again, as the \
         cluster may have been made anew or its CA rotated. If that changes nothing, a proxy signs the traffic \
         again: add {host} to NO_PROXY, or exempt it from inspection.",
    ),
    // Clients that are stricter than Go
    on(&[StrictVerification]).with(&["invalid dnsname", "InvalidDNSName", "UnsupportedNameType"]).say(
        "This rustls cannot verify an address, only a name. Upgrade the client's crates, or set tls-server-name \
         in the kubeconfig to kubernetes.default.svc.",
    ),
    on(&[StrictVerification]).by(&[Client::Rust]).say(
        "rustls refuses a version 1 certificate, and a CA that is served as a leaf. Issue a version 3 leaf under \
         a separate CA, or build the client with OpenSSL.",
    ),
    on(&[StrictVerification]).say(
        "Python 3.13 and urllib3 2.4 turn on VERIFY_X509_STRICT, which demands extensions that Go does not. Issue \
         the certificates again with them: `kubepki check` on a control plane says which. Until then, or on a \
         managed cluster, clear that flag in the client's SSL context, or use Python 3.12.",
    ),
    on(&[SanMissing, CnOnly]).by(&[Client::OpenResty]).say(
        "It verifies the name that it sends as SNI, and only against DNS names, so an address in the certificate \
         does not count. Dial a name that the certificate holds, or set that name as the SNI (etcd.tls.sni in \
         APISIX).",
    ),
    // Clients whose files are on no node
    on(&[UnknownAuthority]).by(&[Client::Kubectl]).of(Usage::Server).say(
        "The kubeconfig's CA is not the server's. After a reset or a new install, the copy in ~/.kube/config is \
         stale: copy it from the cluster again (admin.conf on kubeadm), and see which file and context are in use. \
         If it is current, a proxy or balancer ends TLS: add {host} to NO_PROXY, or pass TCP through.",
    ),
    on(&[Expired, UnknownAuthority]).by(&[Client::Kubectl]).of(Usage::Client).say(
        "The kubeconfig's certificate has ended, or is from an earlier cluster. Renewing the cluster's \
         certificates does not renew a copy: copy admin.conf to ~/.kube/config again. If that one has ended too, \
         `kubepki check` a control plane. After a renewal, restart the control plane's components, which hold the \
         old ones.",
    ),
    on(&[UnknownAuthority]).by(&[Client::Pod]).of(Usage::Server).say(
        "The pod trusts ca.crt of its service account, which comes from the controller manager's --root-ca-file. \
         After a change of CA, restart the pod. If a new pod fails too, `kubepki check` the control planes; and \
         keep the Service's address in NO_PROXY.",
    ),
    // Processes that hold a certificate in memory
    on(&[Expired]).with(&["loopback-client", "[::1]:6443"]).say(
        "The API server made this certificate for itself when it started, and keeps it only in memory. Restart \
         the API server.",
    ),
    on(&[SanMissing]).at(&[Server::ApiServer]).by(&[Client::Kubectl, Client::Python, Client::Java, Client::Node, Client::Rust, Client::Dotnet, Client::Curl, Client::ArgoCd]).say(
        "The certificate lacks {name}. Dial a name that it holds, or set that one as tls-server-name. To add the \
         name, run `kubepki renew --add-san {name}` on the servers; on k3s and RKE2, list it under tls-san.",
    ),
];
