//! The one registry of rules. Findings, log causes, ignore lists and `docs/rules.md` all come from it.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::Error;

macro_rules! rules {
    ($($variant:ident $id:literal { $meaning:literal, logs: $logs:literal, fix: $fix:literal })*) => {
        /// A kind of fault. Its [id](Rule::id) never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        #[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $meaning] #[serde(rename = $id)] $variant,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Rule] = &[$(Rule::$variant),*];

            fn texts(self) -> [&'static str; 4] {
                match self { $(Rule::$variant => [$id, $meaning, $logs, $fix],)* }
            }
        }
    };
}

rules! {
    Expired "expired" {
        "A certificate, or a CA above it, is past its end. Go checks the dates of roots too.",
        logs: "verifier: x509: certificate has expired or is not yet valid: current time … is after …\n\
               refused client: remote error: tls: bad certificate, expired certificate, or Unauthorized",
        fix: "`kubepki repair` reissues a leaf with its key and names, and extends a CA with its key."
    }
    NotYetValid "not-yet-valid" {
        "A certificate starts in the future: the clock of its issuer or of its verifier is wrong.",
        logs: "verifier: x509: certificate has expired or is not yet valid: current time … is before …",
        fix: "Set the clocks right first. If the certificate is still ahead, `kubepki repair` reissues it."
    }
    Expiring "expiring" {
        "A certificate in use ends soon.",
        logs: "nothing yet",
        fix: "`kubepki renew --within 30` reissues what ends within 30 days."
    }
    OutlivesCa "outlives-ca" {
        "A certificate's CA ends before it does, so it will fail sooner than its own date suggests.",
        logs: "nothing yet",
        fix: "Before that date, extend the CA with `kubepki renew --role ca`, or replace it with `kubepki rotate-ca`."
    }
    ClockSkew "clock-skew" {
        "A node's clock differs from the others', so it judges dates differently. Or a clock is far behind the files' \
         own times, or before the start of a CA and all its leaves: then kubepki changes nothing.",
        logs: "etcd: prober found high clock drift",
        fix: "Start time synchronisation on that node."
    }
    UnknownAuthority "unknown-authority" {
        "A certificate does not lead to a CA that its verifier trusts. Often two CAs have one name, or an \
         intermediate is missing.",
        logs: "verifier: x509: certificate signed by unknown authority\n\
               refused client: remote error: tls: bad certificate, unknown certificate authority, or Unauthorized",
        fix: "`kubepki repair` issues it again under the cluster's CA."
    }
    CaMismatch "ca-mismatch" {
        "A node's CA differs from the one that the rest of the cluster uses.",
        logs: "both ends: x509: certificate signed by unknown authority (possibly because of \"crypto/rsa: verification error\" …)",
        fix: "`kubepki repair` brings the node back to the cluster's CA. In a tie, name the right side with `--trust NODE`."
    }
    NotACa "not-a-ca" {
        "An issuer is not allowed to sign: it lacks CA:TRUE or keyCertSign, or its constraints forbid this chain.",
        logs: "verifier: x509: invalid signature: parent certificate cannot sign this kind of certificate",
        fix: "`kubepki repair` issues a root again as a CA, with the same key. Other constraints are the CA owner's to lift."
    }
    Revoked "revoked" {
        "etcd's revocation list holds the certificate's serial number.",
        logs: "etcd: transport: certificate serial … revoked\nclient: EOF, or connection reset by peer",
        fix: "Find out why it was revoked. Then `kubepki renew --new-keys` for that node, or correct the list."
    }
    WeakAlgorithm "weak-algorithm" {
        "A certificate is signed with SHA-1 or MD5, or by a key that Go finds too small.",
        logs: "verifier: x509: certificate signed by unknown authority (possibly because of \"… insecure algorithm SHA1-RSA\" …)",
        fix: "`kubepki repair` signs it again with SHA-256."
    }
    SaKeyMismatch "sa-key-mismatch" {
        "An API server cannot verify service-account tokens that were signed elsewhere.",
        logs: "API server: invalid bearer token, square/go-jose: error in cryptographic primitive\npod: Unauthorized",
        fix: "`kubepki repair` gives the odd node the cluster's key. Restart pods that hold a token from that node."
    }
    SharedCa "shared-ca" {
        "etcd trusts the CA of Kubernetes' clients, so any kubelet or user with a certificate can read every secret.",
        logs: "nothing",
        fix: "Give etcd a CA of its own, or limit its clients with --client-cert-allowed-hostname."
    }
    SanMissing "san-missing" {
        "A server's certificate lacks the name or address by which it is dialled.",
        logs: "client: x509: certificate is valid for …, not …\nserver: remote error: tls: bad certificate",
        fix: "`kubepki repair` adds the name. For a name that no file mentions: `kubepki renew --add-san NAME`."
    }
    PeerIpNotInSan "peer-ip-not-in-san" {
        "An etcd member dials from an address that its peer certificate neither holds nor resolves to.",
        logs: "dialled member: tls: \"10.0.0.2\" does not match any of DNSNames […]\ndialler: EOF",
        fix: "`kubepki repair` adds the address. Behind NAT, add the translated one with `kubepki renew --add-san`."
    }
    CnOnly "cn-only" {
        "A server's name is only in its common name, which Go ignores since 1.15.",
        logs: "client: x509: certificate relies on legacy Common Name field, use SANs instead",
        fix: "`kubepki repair` adds alternative names."
    }
    NameNotAllowed "name-not-allowed" {
        "The client's certificate is sound, but its name is not on the server's list of allowed names.",
        logs: "etcd: client certificate authentication failed\nAPI server: x509: subject with cn=… is not in the allowed list",
        fix: "`kubepki repair` reissues it under an allowed name; or add the name to the server's list."
    }
    WrongIdentity "wrong-identity" {
        "A client signs in as someone else: another node, or a user without the group that it needs.",
        logs: "client: … is forbidden: User \"system:node:other\" cannot …",
        fix: "`kubepki repair` issues the identity that the role needs, with a new key."
    }
    EkuMissing "eku-missing" {
        "A certificate lacks serverAuth or clientAuth for a connection that it takes part in. etcd dials with both of \
         its certificates, so they need both.",
        logs: "verifier: x509: certificate specifies an incompatible key usage\nother end: remote error: tls: bad certificate",
        fix: "`kubepki repair` adds the usage."
    }
    KeyMismatch "key-mismatch" {
        "A private key does not belong to its certificate.",
        logs: "owner: tls: private key does not match public key",
        fix: "`kubepki repair` restores the key from a copy, or else certifies a key of the node's own."
    }
    KeyExposed "key-exposed" {
        "Every user of the node can read a private key.",
        logs: "nothing",
        fix: "`chmod o-rwx` the file. If strangers have had access, `kubepki renew --new-keys`."
    }
    NoClientCert "no-client-cert" {
        "The server demands a certificate, and the client is set up to send none.",
        logs: "server: tls: client didn't provide a certificate\nclient: remote error: tls: bad certificate, or certificate required",
        fix: "Name a certificate and key in the client's configuration. If a balancer ends TLS, make it pass TCP through."
    }
    NoClientAuth "no-client-auth" {
        "A listener that the network can reach authenticates nobody.",
        logs: "nothing",
        fix: "Serve https, and set a trusted CA file with client certificate authentication."
    }
    StaleCert "stale-cert" {
        "A running process serves or trusts something other than what its files hold.",
        logs: "any verification error, though the files are right",
        fix: "Restart that process."
    }
    FileMissing "file-missing" {
        "A file that a component is told to load does not exist, or is not mounted into its container.",
        logs: "owner: open …: no such file or directory",
        fix: "`kubepki repair` restores a CA from another node, and issues a lost leaf again."
    }
    FileUnreadable "file-unreadable" {
        "A file cannot be read: by the component's user (an error), or only by kubepki (a warning).",
        logs: "owner: open …: permission denied",
        fix: "Correct the owner or mode. If only kubepki was refused, run it as root, or with `--become` over ssh."
    }
    FileMalformed "file-malformed" {
        "A file is empty, cut short, encrypted, swapped with another, or written in a way that its reader refuses.",
        logs: "owner: tls: failed to find any PEM data in certificate input",
        fix: "`kubepki repair` writes certificates and keys again. Configuration is yours to correct."
    }
    ConfigConflict "config-conflict" {
        "Settings contradict each other, or one is written so that it has no effect.",
        logs: "etcd: conflicting environment variable is shadowed by corresponding command-line flag",
        fix: "Keep one of the settings."
    }
    SchemeMismatch "scheme-mismatch" {
        "One end speaks TLS and the other plain HTTP.",
        logs: "server: tls: first record does not look like a TLS handshake\nclient: http: server gave HTTP response to HTTPS client",
        fix: "Correct the scheme in the URL."
    }
    TlsNegotiation "tls-negotiation" {
        "The two ends have no TLS version, cipher suite or application protocol in common.",
        logs: "server: tls: no cipher suite supported by both client and server\nclient: remote error: tls: protocol version not supported",
        fix: "Compare the cipher suites and minimum TLS versions of both ends."
    }
    ConnectionClosed "connection-closed" {
        "The connection was cut with no certificate error: by a balancer with no backend, a restarting server, or a \
         health check that only opens a port.",
        logs: "either end: EOF, unexpected EOF, or connection reset by peer",
        fix: "`kubepki probe` the balancer, then each server behind it."
    }
    Unreachable "unreachable" {
        "Nothing answers at the address: the server is down or listens elsewhere, or a firewall, proxy or DNS is in the way.",
        logs: "client: connection refused, no route to host, or i/o timeout",
        fix: "Read the server's own log, then `kubepki probe` it from the client's node."
    }
    CsrPending "csr-pending" {
        "A kubelet has asked for a certificate, and the request is not approved or not signed.",
        logs: "kubelet: no serving certificate available for the kubelet\nclient: remote error: tls: internal error",
        fix: "`kubepki csr` says why, and which requests are safe to approve."
    }
    CsrMissing "csr-missing" {
        "A node that should join has never asked for a certificate, or has asked under another name.",
        logs: "openshift-ansible: Could not find csr for nodes",
        fix: "On that node: is the kubelet running, does it reach the API server, is its bootstrap kubeconfig from this \
              cluster, and is its host name the expected one?"
    }
    BootstrapToken "bootstrap-token" {
        "A join token has expired, was deleted, or belongs to another cluster.",
        logs: "kubeadm: could not find a JWS signature in the cluster-info ConfigMap for token ID",
        fix: "Make a new one: `kubeadm token create --print-join-command`."
    }
    InterruptedChange "interrupted-change" {
        "An earlier change by kubepki was interrupted, so files may be half old and half new.",
        logs: "nothing",
        fix: "Run any changing command with `--apply`. It first finishes or undoes that change, and says which. A node that was changed by hand since is left as it is."
    }
    UnusedIgnore "unused-ignore" {
        "An entry of the ignore list matches no finding.",
        logs: "nothing",
        fix: "Remove the entry, or correct it."
    }
    NotPki "not-pki" {
        "Something failed that has nothing to do with TLS, credentials or a connection.",
        logs: "the quoted line",
        fix: "Leave the certificates alone, and follow the quoted line."
    }
    Unrecognised "unrecognised" {
        "A failure about TLS, credentials or a connection that matches nothing that kubepki knows.",
        logs: "the quoted line",
        fix: "`kubepki check` the nodes at both ends."
    }
    SeveralClusters "several-clusters" {
        "The nodes given are not one cluster: no member list, endpoint or key ties them together, or one is a copy of \
         another. Each cluster is judged and changed alone, and a copy is left out.",
        logs: "nothing",
        fix: "Give one cluster's nodes, each once. If a node should belong to the others, correct the address that it dials."
    }
}

impl Rule {
    /// Its name in reports, JSON and ignore lists, such as `unknown-authority`.
    pub fn id(self) -> &'static str {
        self.texts()[0]
    }

    /// What it means.
    pub fn meaning(self) -> &'static str {
        self.texts()[1]
    }

    /// What each end logs, one line each.
    pub fn logs(self) -> impl Iterator<Item = &'static str> {
        self.texts()[2].lines()
    }

    /// How to fix it.
    pub fn remedy(self) -> &'static str {
        self.texts()[3]
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(id: &str) -> Result<Rule, Error> {
        let found = Rule::ALL.iter().copied().find(|rule| rule.id() == id);
        found.ok_or_else(|| Error::usage(format!("there is no rule {id:?}; `kubepki rules` lists them")))
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// It will fail later, or is unsafe.
    Warning,
    /// Something fails now, or will at a component's next start.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Error => "error",
        })
    }
}
