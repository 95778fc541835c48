//! The two extended key usages that matter to a handshake.

use std::fmt;

use super::oid;

/// The part that a certificate plays in a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Usage {
    /// `serverAuth`: it answers connections.
    Server,
    /// `clientAuth`: it makes them.
    Client,
}

impl Usage {
    pub(super) fn oid(self) -> &'static [u8] {
        match self {
            Usage::Server => oid::SERVER_AUTH,
            Usage::Client => oid::CLIENT_AUTH,
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Usage::Server => "serverAuth",
            Usage::Client => "clientAuth",
        })
    }
}

/// What a report calls an extended key usage.
pub(super) fn name(usage: &[u8]) -> String {
    match usage {
        oid::SERVER_AUTH => Usage::Server.to_string(),
        oid::CLIENT_AUTH => Usage::Client.to_string(),
        oid::ANY_USAGE => "any".into(),
        other => oid::dotted(other),
    }
}
