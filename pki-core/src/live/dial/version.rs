//! The request with which every connection is tried: etcd and Kubernetes both answer `/version`.

use super::dialler::Dialler;
use super::etcd;
use super::exchange::{Exchange, ExchangeError};

impl Dialler<'_> {
    /// Asks for the server's version, over gRPC if the port speaks nothing else.
    pub fn get_version(&self) -> Exchange {
        let mut exchange = self.get("/version");
        let is_admitted = exchange.is_handshake_complete || !self.url.tls;
        let may_be_grpc = matches!(
            exchange.error,
            Some(ExchangeError::Closed | ExchangeError::WrongProtocol(_))
        );
        if !is_admitted || !may_be_grpc {
            return exchange;
        }
        // The certificate has been judged already.
        let unverified = Dialler {
            roots: None,
            ..self.clone()
        };
        if let Ok(status) = etcd::status(&unverified) {
            let body = serde_json::json!({ "etcdserver": status.version });
            exchange.error = None;
            exchange.status = 200;
            exchange.body = body.to_string().into_bytes();
        }
        exchange
    }
}
