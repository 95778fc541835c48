//! A TLS client that records what it sees and leaves the judging to Go's rules.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::cluster::Credential;
use crate::x509::{Certificate, Host, Name, PrivateKey};

/// What a client presents, and its key.
#[derive(Clone)]
pub(crate) struct ClientCert {
    /// The leaf first. Never empty.
    pub chain: Vec<Certificate>,
    pub key: PrivateKey,
}

impl ClientCert {
    /// `None` unless the certificate and its own private key both load.
    pub fn of(credential: &Credential) -> Option<ClientCert> {
        let key = credential.key.key()?;
        if !key.has_secret() || credential.has_wrong_key() || credential.leaf().is_none() {
            return None;
        }
        Some(ClientCert {
            chain: credential.cert.certificates(),
            key: key.clone(),
        })
    }

    pub fn leaf(&self) -> &Certificate {
        &self.chain[0]
    }

    fn for_rustls(&self, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
        let der = PrivateKeyDer::try_from(self.key.expose_der())?.clone_key();
        let Ok(signer) = provider.key_provider.load_private_key(der) else {
            return Err(format!(
                "kubepki cannot make a handshake with the key {}",
                self.key.public_key()
            ));
        };
        let chain = self.chain.iter().map(|cert| cert.der().to_vec().into());
        // Unlike rustls's other constructors, this one takes version 1 certificates.
        Ok(CertifiedKey::new(chain.collect(), signer))
    }
}

/// What the server showed during a handshake.
#[derive(Clone, Debug, Default)]
pub(crate) struct Handshake {
    pub chain: Vec<Certificate>,
    /// Go's words, if it could not parse what the server sent.
    pub parse_error: Option<String>,
    /// Set if the server asked for a certificate: the CAs that it named.
    pub requested_cas: Option<Vec<Name>>,
    /// The server signed the handshake with its certificate's key.
    pub is_key_proven: bool,
}

/// Accepts every server whose chain parses, and notes what it sent.
#[derive(Debug)]
pub(in crate::live) struct Recorder {
    handshake: Mutex<Handshake>,
    provider: Arc<CryptoProvider>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Recorder {
    /// `cert` is sent whichever CAs the server asks for, as etcd and client-go send theirs.
    pub fn with_config(cert: Option<&ClientCert>) -> Result<(Arc<Recorder>, ClientConfig), String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let identity = match cert {
            Some(cert) => Some(Arc::new(cert.for_rustls(&provider)?)),
            None => None,
        };
        let recorder = Arc::new(Recorder {
            handshake: Mutex::default(),
            provider: provider.clone(),
            identity,
        });
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|why| why.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(recorder.clone())
            .with_client_cert_resolver(recorder.clone());
        Ok((recorder, config))
    }

    pub fn handshake(&self) -> Handshake {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Handshake> {
        self.handshake
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The handshake goes on after a bad signature, so that a probe sees the rest.
    fn record_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> HandshakeSignatureValid {
        let mut handshake = self.lock();
        handshake.is_key_proven = match handshake.chain.first() {
            Some(leaf) => self.is_signed_by(leaf, message, signed),
            None => false,
        };
        HandshakeSignatureValid::assertion()
    }

    /// rustls's own check would parse the certificate with webpki, which refuses some that Go takes.
    fn is_signed_by(
        &self,
        leaf: &Certificate,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> bool {
        let key = leaf.public_key().bits();
        for (scheme, algorithms) in self.provider.signature_verification_algorithms.mapping {
            if *scheme != signed.scheme {
                continue;
            }
            for algorithm in *algorithms {
                if algorithm
                    .verify_signature(key, message, signed.signature())
                    .is_ok()
                {
                    return true;
                }
            }
        }
        false
    }
}

/// A name that rustls refuses is replaced by an address, for which it sends no SNI.
pub(in crate::live) fn server_name(host: &Host) -> ServerName<'static> {
    ServerName::try_from(host.to_string()).unwrap_or(IpAddr::from(Ipv4Addr::UNSPECIFIED).into())
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let mut chain = Vec::new();
        for der in std::iter::once(leaf).chain(intermediates) {
            match Certificate::parse(der) {
                Ok(certificate) => chain.push(certificate),
                Err(why) => {
                    self.lock().parse_error = Some(why);
                    return Err(CertificateError::BadEncoding.into());
                }
            }
        }
        self.lock().chain = chain;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(self.record_signature(message, signed))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(self.record_signature(message, signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}

impl ResolvesClientCert for Recorder {
    fn resolve(&self, authorities: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let names = authorities.iter().filter_map(|name| Name::parse(name).ok());
        self.lock().requested_cas = Some(names.collect());
        self.identity.clone()
    }

    fn has_certs(&self) -> bool {
        true
    }
}
