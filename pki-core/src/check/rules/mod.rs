//! The registry of rules. Findings, log causes, ignore lists and `docs/rules.md` all come from it.
//!
//! A family of rules is one file, with their details, words, detection, remedies and tests. The registry names the
//! families and they use the types that it makes, so this module is the one place where imports run both ways.

mod definition;
#[macro_use]
mod registry;
pub(super) mod problems;
mod rejection;

pub(crate) mod authority;
pub(crate) mod client_auth;
pub(crate) mod clock;
pub(crate) mod connection;
pub(crate) mod constraints;
pub(crate) mod dates;
pub(crate) mod exposure;
pub(crate) mod files;
pub(crate) mod identity;
pub(crate) mod invocation;
pub(crate) mod joining;
pub(crate) mod keys;
pub(crate) mod names;
pub(crate) mod other;
pub(crate) mod policy;
pub(crate) mod revocation;
pub(crate) mod settings;
pub(crate) mod strict;
pub(crate) mod tokens;

pub(crate) use rejection::code_of;

// A new rule goes last, since the order shows in the released `Rule`.
rules! {
    dates::Expired,
    dates::NotYetValid,
    dates::Expiring,
    dates::OutlivesCa,
    clock::ClockSkew,
    authority::UnknownAuthority,
    authority::CaMismatch,
    constraints::NotACa,
    revocation::Revoked,
    constraints::WeakAlgorithm,
    tokens::SaKeyMismatch,
    authority::SharedCa,
    names::SanMissing,
    names::PeerIpNotInSan,
    names::CnOnly,
    identity::NameNotAllowed,
    identity::WrongIdentity,
    constraints::EkuMissing,
    keys::KeyMismatch,
    keys::KeyExposed,
    client_auth::NoClientCert,
    client_auth::NoClientAuth,
    settings::StaleCert,
    files::FileMissing,
    files::FileUnreadable,
    files::FileMalformed,
    settings::ConfigConflict,
    connection::SchemeMismatch,
    connection::TlsNegotiation,
    connection::ConnectionClosed,
    connection::Unreachable,
    joining::CsrPending,
    joining::CsrMissing,
    joining::BootstrapToken,
    invocation::InterruptedChange,
    invocation::UnusedIgnore,
    other::NotPki,
    other::Unrecognised,
    invocation::SeveralClusters,
    other::TokenRejected,
    strict::StrictVerification,
    policy::Policy,
    exposure::Superuser,
    exposure::CaKeyMisplaced,
    exposure::WeakKey,
    exposure::SharedKey,
    exposure::FileWritable,
}
