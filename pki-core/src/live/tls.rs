//! A TLS client that records what it sees and leaves the judging to Go's rules.

use std::sync::{Arc, Mutex, PoisonError};

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::x509::{Certificate, Host, Name, PrivateKey};

pub(super) type Pair = (Vec<Certificate>, PrivateKey);

#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub chain: Vec<Certificate>,
    /// Go's words, if it could not parse what the server sent.
    pub unparsable: Option<String>,
    /// Set if the server asked for a certificate: the CAs that it named.
    pub asked_for: Option<Vec<Name>>,
    /// The server showed that it holds its certificate's key.
    pub is_proven: bool,
}

#[derive(Debug)]
pub(super) struct Recorder {
    seen: Mutex<Seen>,
    provider: Arc<CryptoProvider>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Recorder {
    /// A certificate is always sent when one is asked for, as etcd and client-go send theirs.
    pub fn client(pair: Option<&Pair>) -> Result<(Arc<Recorder>, ClientConfig), String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let identity = pair.map(|(chain, key)| {
            let signer = provider.key_provider.load_private_key(PrivateKeyDer::try_from(key.expose_der())?.clone_key());
            let signer =
                signer.map_err(|_| format!("kubepki cannot make a handshake with the key {}", key.public_key()))?;
            // Unlike rustls's other constructors, this one takes version 1 certificates.
            Ok::<_, String>(Arc::new(CertifiedKey::new(
                chain.iter().map(|cert| cert.der().to_vec().into()).collect(),
                signer,
            )))
        });
        let recorder =
            Arc::new(Recorder { seen: Mutex::default(), provider: provider.clone(), identity: identity.transpose()? });
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|why| why.to_string())?;
        let config = builder
            .dangerous()
            .with_custom_certificate_verifier(recorder.clone())
            .with_client_cert_resolver(recorder.clone());
        Ok((recorder, config))
    }

    pub fn seen(&self) -> Seen {
        self.note(|seen| seen.clone())
    }

    fn note<T>(&self, change: impl FnOnce(&mut Seen) -> T) -> T {
        change(&mut self.seen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// rustls's own check would parse the certificate with webpki, which refuses some that Go takes.
    fn check_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = self
            .provider
            .signature_verification_algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let leaf = self.note(|seen| seen.chain.first().cloned());
        let verifies = |leaf: Certificate| {
            algorithms
                .flat_map(|(_, all)| *all)
                .any(|one| one.verify_signature(leaf.public_key().bits(), message, signed.signature()).is_ok())
        };
        // The handshake goes on either way, to see the rest; no secret is sent unless this is set.
        let is_proven = leaf.is_some_and(verifies);
        self.note(|seen| seen.is_proven = is_proven);
        Ok(HandshakeSignatureValid::assertion())
    }
}

pub(super) fn server_name(host: &Host) -> ServerName<'static> {
    let by_name = ServerName::try_from(host.to_string()).ok();
    by_name.unwrap_or_else(|| std::net::IpAddr::from(std::net::Ipv4Addr::UNSPECIFIED).into())
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match [leaf].into_iter().chain(rest).map(|der| Certificate::parse(der)).collect() {
            Ok(chain) => {
                self.note(|seen| seen.chain = chain);
                Ok(ServerCertVerified::assertion())
            }
            Err(why) => {
                self.note(|seen| seen.unparsable = Some(why));
                Err(CertificateError::BadEncoding.into())
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Recorder {
    fn resolve(&self, authorities: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.note(|seen| seen.asked_for = Some(authorities.iter().filter_map(|name| Name::parse(name).ok()).collect()));
        self.identity.clone()
    }

    fn has_certs(&self) -> bool {
        true
    }
}
