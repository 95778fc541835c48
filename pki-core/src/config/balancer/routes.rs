//! What every balancer's configuration comes down to: listeners, each routed to a named group of backends.

use std::collections::HashMap;
use std::sync::Arc;

use crate::config::url::{Url, host_and_port};
use crate::model::Origin;
use crate::x509::Host;

/// Later ones are not read, and their addresses are then treated like those of a balancer that was not given.
const MAX_LISTENERS: usize = 1_000;

/// One listener, and the backends to which it forwards.
#[derive(Clone, Debug)]
pub(crate) struct Balancer {
    pub listens: Url,
    pub origin: Origin,
    /// It decrypts, so client certificates never reach a backend.
    pub ends_tls: bool,
    /// Listeners that forward to the same group share this.
    pub backends: Arc<[(Url, Origin)]>,
}

pub(super) struct BalancerListener {
    pub address: Url,
    pub origin: Origin,
    pub ends_tls: bool,
    /// The name of its group of backends.
    pub group: String,
}

/// Collects listeners and backends, which a file may give in any order.
#[derive(Default)]
pub(super) struct BalancerRoutes {
    listeners: Vec<BalancerListener>,
    /// The index of the first listener of the section that is being read.
    section_start: usize,
    groups: HashMap<String, Vec<(Url, Origin)>>,
}

impl BalancerRoutes {
    pub fn start_section(&mut self) {
        self.section_start = self.listeners.len();
    }

    /// Routes the listeners that this section has had so far.
    pub fn route_section_to(&mut self, group: &str) {
        for listener in &mut self.listeners[self.section_start..] {
            listener.group = group.into();
        }
    }

    pub fn add_listener(&mut self, listener: BalancerListener) {
        if self.listeners.len() < MAX_LISTENERS {
            self.listeners.push(listener);
        }
    }

    /// A backend whose address cannot be read still shows that its group exists.
    pub fn add_backend(&mut self, group: &str, address: Option<Url>, origin: Origin) {
        let backends = self.groups.entry(group.into()).or_default();
        if let Some(address) = address {
            backends.push((address, origin));
        }
    }

    /// A listener whose group does not exist is left out.
    pub fn finish(self) -> Vec<Balancer> {
        let mut groups: HashMap<String, Arc<[(Url, Origin)]>> = HashMap::new();
        for (name, backends) in self.groups {
            groups.insert(name, backends.into());
        }
        let mut balancers = Vec::new();
        for listener in self.listeners {
            if let Some(backends) = groups.get(&listener.group) {
                balancers.push(Balancer {
                    listens: listener.address,
                    origin: listener.origin,
                    ends_tls: listener.ends_tls,
                    backends: backends.clone(),
                });
            }
        }
        balancers
    }
}

/// An address with a port, or a port alone, as haproxy and nginx write them.
pub(super) fn parse_address(text: &str) -> Option<Url> {
    // haproxy allows a prefix such as `ipv4@`.
    let text = text.rsplit('@').next()?;
    if let Ok(port) = text.strip_prefix(":::").unwrap_or(text).parse() {
        return Some(Url::https(Host::parse("0.0.0.0"), port));
    }
    if let Some((host, Some(port))) = host_and_port(text) {
        return Some(Url::https(host, port));
    }
    // haproxy writes IPv6 without brackets, the port last.
    let (host, port) = text.rsplit_once(':')?;
    Some(Url::https(Host::parse(host), port.parse().ok()?))
}

/// Each balancer as `listener -> backend backend`, with `tls` after a listener that decrypts.
#[cfg(test)]
pub(super) fn describe(balancers: &[Balancer]) -> Vec<String> {
    let mut lines = Vec::new();
    for balancer in balancers {
        let tls = if balancer.ends_tls { " tls" } else { "" };
        let backends =
            crate::text::join(balancer.backends.iter().map(|(url, _)| url.address()), " ");
        lines.push(format!("{}{tls} -> {backends}", balancer.listens.address()));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_address_is_read() {
        for (text, expected) in [
            ("6443", "0.0.0.0:6443"),
            ("*:6443", "0.0.0.0:6443"),
            (":::6443", "0.0.0.0:6443"),
            ("ipv4@cp1:6443", "cp1:6443"),
            ("[fd00::1]:6443", "[fd00::1]:6443"),
            ("fd00::1:6443", "[fd00::1]:6443"),
        ] {
            assert_eq!(parse_address(text).unwrap().address(), expected);
        }
        assert_eq!(parse_address("unix:/run/api.sock"), None);
    }
}
