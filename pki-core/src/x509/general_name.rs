//! The kinds of name in alternative names and name constraints (RFC 5280, 4.2.1.6).

use std::net::IpAddr;

use super::der;
use super::host::Host;

pub(super) const EMAIL: u8 = der::primitive(1);
pub(super) const DNS: u8 = der::primitive(2);
pub(super) const URI: u8 = der::primitive(6);
pub(super) const IP: u8 = der::primitive(7);

pub(super) fn decode_ip(bytes: &[u8]) -> Option<IpAddr> {
    if let Ok(v4) = <[u8; 4]>::try_from(bytes) {
        return Some(v4.into());
    }
    let v6 = <[u8; 16]>::try_from(bytes).ok()?;
    Some(v6.into())
}

pub(super) fn encode(host: &Host) -> Vec<u8> {
    match host {
        Host::Dns(name) => der::encode(DNS, &[name.as_bytes()]),
        Host::Ip(IpAddr::V4(ip)) => der::encode(IP, &[&ip.octets()]),
        Host::Ip(IpAddr::V6(ip)) => der::encode(IP, &[&ip.octets()]),
    }
}
