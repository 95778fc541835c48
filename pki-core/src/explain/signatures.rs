//! What programs log, and what each message allows to be the cause.
//!
//! Wordings are matched on letters and digits alone, at word boundaries, so that case, quotes,
//! escapes and line wrapping make no difference. ` | ` parts alternatives.

use crate::Rule::{self, *};

/// Of several messages on one line, and of several failures in one log, the highest tier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    /// An explicit failure that no signature knows.
    Unknown,
    /// Healthy clusters log it too.
    Noise,
    /// Any failure may hide behind it.
    Wrapper,
    Transport,
    /// A known failure that has nothing to do with certificates, and that makes connections fail.
    Elsewhere,
    /// The other end refused, and kept the reason to itself.
    Vague,
    /// A reason that Go also prints around, or beside, a more telling one.
    Outer,
    Specific,
}

/// Whose fault the writer of the message is speaking of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    /// The writer refused the other end's certificate.
    Refusing,
    /// The other end refused the writer's.
    Refused,
    /// The writer's own files, or no certificate at all.
    Own,
}

/// The values that follow a wording, and may change what it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Values {
    None,
    Dates,
    Names,
    /// It is about PKI only if the path beside it is.
    Path,
    /// It is about a node's identity only if the user beside it is a node, or nobody.
    User,
}

#[derive(Debug)]
pub(super) struct Signature {
    pub wordings: &'static str,
    pub tier: Tier,
    pub direction: Direction,
    /// Likeliest first. One means that the message settles it.
    pub causes: &'static [Rule],
    pub values: Values,
    /// Who writes it.
    pub source: &'static str,
}

use Direction::{Own, Refused, Refusing};
use Tier::{Elsewhere, Noise, Outer, Specific, Transport, Vague, Wrapper};

const fn row(
    tier: Tier,
    direction: Direction,
    causes: &'static [Rule],
    source: &'static str,
    wordings: &'static str,
) -> Signature {
    Signature { wordings, tier, direction, causes, values: Values::None, source }
}

const fn carrying(values: Values, signature: Signature) -> Signature {
    Signature { values, ..signature }
}

/// Why a server refuses a client, and why a client refuses a server.
pub(super) const CLIENT_FAULTS: &[Rule] =
    &[UnknownAuthority, Expired, NoClientCert, EkuMissing, NotYetValid, NameNotAllowed];
pub(super) const SERVER_FAULTS: &[Rule] = &[UnknownAuthority, SanMissing, Expired, NotYetValid, EkuMissing, CnOnly];

#[rustfmt::skip]
pub(super) static SIGNATURES: &[Signature] = &[
    // Time
    carrying(Values::Dates, row(Specific, Refusing, &[Expired, NotYetValid], "Go; with dates from 1.14",
        "certificate has expired or is not yet valid")),
    row(Specific, Own, &[Expired], "kubelet, controller manager, kubeadm, k3s",
        "part of the existing bootstrap client certificate | client certificate has expired | the signer has expired \
         | the certificate has expired | current certificate is expired | Client certificate expired"),
    row(Specific, Refusing, &[Expired], "OpenSSL, Java, Node",
        "certificate has expired | CERT_HAS_EXPIRED | CertificateExpiredException | SEC_ERROR_EXPIRED_CERTIFICATE"),
    row(Specific, Refusing, &[NotYetValid], "OpenSSL, Java, Node, kubeadm, API server",
        "certificate is not yet valid | CERT_NOT_YET_VALID | CertificateNotYetValidException | certificate is not valid yet \
         | token is not valid yet | token used before issued"),
    row(Vague, Refused, &[Expired, NotYetValid], "a refuser built with Go 1.21 or later, or OpenSSL",
        "tls: expired certificate | alert certificate expired | fatal alert: certificate_expired"),
    row(Vague, Own, &[Expired], "API server, of a token", "service account token has expired"),
    row(Noise, Own, &[ClockSkew], "etcd", "clock difference against peer | prober found high clock drift"),
    // Trust
    row(Outer, Refusing, &[UnknownAuthority], "Go, OpenSSL, Java, Node, Rancher",
        "certificate signed by unknown authority | unable to get local issuer certificate | unable to get issuer certificate \
         | unable to verify the first certificate | self signed certificate in certificate chain | problem: self signed certificate \
         | failed: self signed certificate | UNABLE_TO_VERIFY_LEAF_SIGNATURE | UNABLE_TO_GET_ISSUER_CERT_LOCALLY \
         | SELF_SIGNED_CERT_IN_CHAIN | DEPTH_ZERO_SELF_SIGNED_CERT | PKIX path building failed | certificate signature failure \
         | unable to find valid certification path | does not chain with any of the trust anchors | CERT_SIGNATURE_FAILURE \
         | Certificate chain is not complete | SEC_ERROR_UNKNOWN_ISSUER | SEC_ERROR_UNTRUSTED_ISSUER | SEC_ERROR_BAD_SIGNATURE \
         | issuer is not recognized | certificate is not trusted | failed to load system roots"),
    row(Outer, Refused, &[UnknownAuthority], "a refuser built with Go 1.21 or later, or OpenSSL",
        "tls: unknown certificate authority | alert unknown ca | fatal alert: unknown_ca"),
    row(Outer, Own, &[CaMismatch], "kubeadm, k3s, Rancher, MicroK8s",
        "is not signed by corresponding CA | not signed by CA certificate | has got the wrong CA cert | none of the public keys \
         | cluster CA found in cluster-info ConfigMap is invalid | token CA hash does not match | does not match given --ca-checksum \
         | Could not verify the identity of | newer than datastore and could cause a cluster outage"),
    row(Specific, Refusing, &[NotACa], "Go, OpenSSL, Java, kubeadm",
        "parent certificate cannot sign this kind of certificate | not authorized to sign other certificates \
         | not authorized to sign for this name | too many intermediates for path length | invalid CA certificate \
         | key usage does not include certificate signing | is not a CA | not a certificate authority"),
    row(Specific, Refusing, &[Revoked], "etcd, OpenSSL, Java, Node",
        "transport: certificate serial | certificate revoked | CERT_REVOKED | certificate has been revoked | tls: revoked certificate"),
    row(Specific, Refusing, &[WeakAlgorithm], "Go from 1.18, OpenSSL, Java",
        "insecure algorithm | keys are insecure | md too weak | ee key too small | ca key too small | certificate key too weak \
         | digest algorithm too weak | Algorithm constraints check failed | uses an insecure SHA-1 signature | RSA key larger than"),
    row(Specific, Own, &[SaKeyMismatch], "API server",
        "error in cryptographic primitive | invalid bearer token, crypto/rsa: verification error | no keys found | failed to verify id token signature"),
    // Names
    carrying(Values::Names, row(Specific, Refusing, &[SanMissing], "Go",
        "certificate is valid for | doesn't contain any IP SANs | certificate is not valid for any names")),
    row(Specific, Refusing, &[SanMissing], "curl, Python, Java, Node, gRPC, nginx, envoy",
        "no alternative certificate subject name matches | does not match target host name | Hostname mismatch | IP address mismatch \
         | doesn't match either of | CertificateError: hostname | No subject alternative DNS name matching | No subject alternative names \
         | SSLPeerUnverifiedException: Hostname | does not match certificate's altnames | ERR_TLS_CERT_ALTNAME_INVALID \
         | is not in peer certificate | No match found for server name | upstream SSL certificate does not match \
         | SSL_ERROR_BAD_CERT_DOMAIN | requested domain name does not match | verify cert failed: SAN matcher"),
    row(Specific, Refusing, &[PeerIpNotInSan], "etcd from 3.2", "does not match any of DNSNames"),
    row(Specific, Refusing, &[CnOnly], "Go from 1.15", "relies on legacy Common Name field | relies on a legacy Common Name field"),
    row(Specific, Refusing, &[NameNotAllowed], "etcd, API server",
        "client certificate authentication failed | CommonName authentication failed | x509: subject with cn \
         | CommonName of client sending a request against gateway | cert has non empty Common Name"),
    row(Specific, Own, &[WrongIdentity], "API server, k3s",
        "with the same name as the requesting node | can only create a node CSR with | only its own Node object \
         | is not allowed to modify node | cannot modify node | with spec.nodeName set to itself | Node password rejected"),
    carrying(Values::User, row(Vague, Own, &[WrongIdentity], "API server", "forbidden: User | Forbidden (user=")),
    // Use
    row(Specific, Refusing, &[EkuMissing], "Go, OpenSSL, Java, Node",
        "certificate specifies an incompatible key usage | unsuitable certificate purpose | unsupported certificate purpose \
         | INVALID_PURPOSE | Extended key usage does not permit | SEC_ERROR_INADEQUATE_CERT_TYPE"),
    row(Specific, Own, &[KeyMismatch], "Go, OpenSSL, curl",
        "private key does not match public key | private key type does not match public key type | key values mismatch \
         | Private key does not match the certificate | key type mismatch"),
    row(Specific, Refusing, &[KeyMismatch], "Go", "invalid signature by the client certificate | invalid signature by the server certificate"),
    row(Specific, Refusing, &[NoClientCert], "Go, OpenSSL, Java, nginx",
        "client didn't provide a certificate | peer did not return a certificate | Empty client certificate chain | null cert chain \
         | sent no required SSL certificate | No required SSL certificate was sent"),
    row(Outer, Refused, &[NoClientCert], "a refuser built with Go 1.21 or later, OpenSSL, NSS",
        "tls: certificate required | alert certificate required | fatal alert: certificate_required | client certificate not found"),
    // Files
    carrying(Values::Path, row(Specific, Own, &[FileMissing], "any", "no such file or directory | cannot find the file specified | cannot find the path specified")),
    carrying(Values::Path, row(Specific, Own, &[FileUnreadable], "any", "permission denied")),
    row(Outer, Own, &[FileMissing], "etcd, kubeadm, Java",
        "KeyFile and CertFile | failed to find peer cert files | failed to find client cert files | invalid or incomplete external CA \
         | must be provided for client url | trustAnchors parameter must be non-empty"),
    row(Specific, Own, &[FileMalformed], "Go, client-go, kubeadm, OpenSSL",
        "failed to find any PEM data | PEM inputs may have been switched | found a certificate rather than a key | failed to find PEM block \
         | failed to find CERTIFICATE PEM block | failed to parse private key | does not contain any valid RSA or ECDSA \
         | does not contain a valid RSA or ECDSA | unable to parse bytes as PEM block | illegal base64 data | expected 1 certificate, found \
         | trailing data after first PEM block | no start line | Could not load any root certificate | x509: malformed | x509: trailing data \
         | asn1: structure error | asn1: syntax error | x509: negative serial number | certificate contains duplicate extension \
         | x509: unhandled critical extension | x509: invalid | failed to parse certificate | SAN dNSName is malformed \
         | could not read any certificates | to be a symlink but it is a file | SEC_ERROR_BAD_KEY | bad end line"),
    row(Vague, Own, &[FileMissing, FileUnreadable, FileMalformed, KeyMismatch], "curl, Python",
        "could not load PEM client certificate | unable to set private key file | error setting certificate | SSL PEM lib"),
    row(Specific, Own, &[ConfigConflict], "etcd from 3.4", "conflicting environment variable"),
    // Refusals without a reason
    row(Vague, Refused, CLIENT_FAULTS, "every Go client; Go servers before 1.21, for any reason",
        "tls: bad certificate | alert bad certificate | fatal alert: bad_certificate | SSL_ERROR_BAD_CERT_ALERT \
         | tls: unknown certificate | alert certificate unknown | fatal alert: certificate_unknown | tls: unsupported certificate"),
    row(Vague, Refused, &[KeyMismatch, UnknownAuthority], "Go, OpenSSL", "tls: error decrypting message | alert decrypt error"),
    row(Vague, Refused, &[TlsNegotiation, NoClientCert], "Go, OpenSSL, Java",
        "tls: handshake failure | alert handshake failure | fatal alert: handshake_failure"),
    row(Vague, Refusing, SERVER_FAULTS, "old Python, gRPC, envoy, haproxy",
        "certificate verify failed | server certificate verification failed | SSL client CA chain cannot be verified | certificate not trusted"),
    row(Vague, Refused, &[Expired, UnknownAuthority, SaKeyMismatch, NoClientCert, BootstrapToken, NotYetValid], "client-go, for status 401",
        "Unauthorized | the server has asked for the client to provide credentials"),
    row(Vague, Refusing, &[SaKeyMismatch, BootstrapToken, Expired], "API server", "invalid bearer token"),
    // Transport
    row(Specific, Own, &[SchemeMismatch], "Go, OpenSSL, Java",
        "first record does not look like a TLS handshake | server gave HTTP response to HTTPS client | HTTP request to an HTTPS server \
         | malformed HTTP response | wrong version number | oversized record received | Unsupported or unrecognized SSL message \
         | Unrecognized SSL message | packet length too long | plain HTTP request was sent to HTTPS port | SSL_ERROR_RX_RECORD_TOO_LONG"),
    row(Specific, Own, &[TlsNegotiation], "Go, OpenSSL, Java",
        "no cipher suite supported by both | client offered only unsupported versions | offered an unsupported, maximum protocol version \
         | protocol version not supported | server selected unsupported protocol version | alert protocol version | no shared cipher \
         | No appropriate protocol | unsupported SSLv2 handshake | tls: no application protocol | unsupported application protocols \
         | missing selected ALPN property | no ECDHE curve supported | should not be presented in certificate_request | BAD_ECC_CERT \
         | no cipher suites in common | SSL_ERROR_NO_CYPHER_OVERLAP | server chose an unconfigured cipher suite | tls: insufficient security"),
    row(Transport, Own, &[ConnectionClosed], "Go, OpenSSL, Python, Java, Node",
        "unexpected EOF | connection reset by peer | EOF occurred in violation of protocol | Remote host terminated the handshake \
         | Remote host closed connection | disconnected before secure TLS connection | Connection closed during SSL handshake \
         | SSL_ERROR_SYSCALL | Empty reply from server | forcibly closed by the remote host | http2: client connection lost"),
    row(Noise, Own, &[ConnectionClosed], "Go", "EOF | transport is closing"),
    row(Transport, Own, &[Unreachable], "Go, kubectl, curl, ssh, haproxy",
        "connection refused | was refused | no route to host | i/o timeout | network is unreachable | no such host | connection timed out \
         | TLS handshake timeout | exceeded header timeout | while waiting for connection | Could not resolve host | server misbehaving \
         | Name or service not known | failure in name resolution | actively refused it | has no server available | proxyconnect tcp"),
    row(Wrapper, Own, &[Unreachable, UnknownAuthority, Expired, SchemeMismatch, NoClientCert, SanMissing], "etcdctl, API server, RKE",
        "context deadline exceeded | etcd cluster is unavailable or misconfigured | Unable to create storage backend \
         | Failed to bring up Etcd Plane | timed out when dialing | Client.Timeout exceeded"),
    // Joining
    row(Specific, Own, &[CsrPending], "kubelet, openshift-ansible",
        "no serving certificate available | no certificate available | certificate request was not signed \
         | still not ready after approving server certs | waiting for the certificate signing request"),
    row(Vague, Refused, &[CsrPending, CsrMissing], "a client of a kubelet", "remote error: tls: internal error | alert internal error"),
    row(Specific, Own, &[CsrMissing], "openshift-ansible 3.10 and 3.11", "Could not find csr for nodes"),
    row(Specific, Own, &[BootstrapToken], "kubeadm, k3s, MicroK8s",
        "could not find a JWS signature | no JWS signed token | failed to verify JWS signature | is invalid for this cluster \
         | This Secret might have expired | error decoding secret data with provided key | encrypted with different token \
         | configuration from server: not authorized | Connection failed. Invalid token | was not of the form"),
    // Not PKI
    row(Elsewhere, Own, &[NotPki], "etcd",
        "cluster ID mismatch | database space exceeded | cannot access data directory | has already been bootstrapped \
         | member count is unequal | permanently removed from the cluster | snap: snapshot file doesn't exist | walpb: crc mismatch \
         | failed to find database snapshot file | couldn't find local name | flag provided but not defined | tocommit"),
    row(Elsewhere, Own, &[NotPki], "container runtimes, kubelet, kubeadm, Ansible, any",
        "failed to mount rootfs | failed to create shim | OCI runtime create failed | container runtime is not running \
         | running with swap on is not supported | is different from docker cgroup driver | no space left on device \
         | address already in use | cannot assign requested address | exec format error | command not found | unknown flag \
         | install the sshpass program | Permission denied (publickey | Missing sudo password | is undefined | failed to pull image \
         | Cannot connect to the Docker daemon | token has been invalidated | has got the wrong API Server URL | too many open files"),
];
