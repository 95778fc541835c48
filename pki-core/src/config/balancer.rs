//! Load balancers in front of API servers: haproxy, nginx and envoy.

use std::collections::HashMap;
use std::sync::Arc;

use super::origin::Origin;
use super::url::{Url, host_and_port};
use super::yaml::Yaml;
use crate::x509::Host;

/// Later ones are not read, and their addresses are then treated like those of a balancer that was not given.
const MAX_LISTENERS: usize = 1_000;

#[derive(Clone, Debug)]
pub(crate) struct Balancer {
    pub listens: Url,
    pub origin: Origin,
    /// It decrypts, so client certificates never reach a backend.
    pub ends_tls: bool,
    pub backends: Arc<[(Url, Origin)]>,
}

fn endpoint(text: &str) -> Option<Url> {
    let text = text.rsplit('@').next()?;
    if let Ok(port) = text.strip_prefix(":::").unwrap_or(text).parse() {
        return Some(Url::https(Host::parse("0.0.0.0"), port));
    }
    // haproxy writes IPv6 without brackets, the port last.
    let unbracketed = || text.rsplit_once(':').and_then(|(host, port)| Some((Host::parse(host), port.parse().ok()?)));
    let (host, port) = host_and_port(text).and_then(|(host, port)| Some((host, port?))).or_else(unbracketed)?;
    Some(Url::https(host, port))
}

/// Listeners that name their group of backends, and those groups.
#[derive(Default)]
struct Parts {
    listeners: Vec<(Balancer, String)>,
    groups: HashMap<String, Vec<(Url, Origin)>>,
}

impl Parts {
    fn listen(&mut self, address: Option<Url>, ends_tls: bool, origin: Origin, group: &str) {
        let balancer = address.map(|listens| Balancer { listens, origin, ends_tls, backends: Arc::default() });
        self.listeners
            .extend(balancer.filter(|_| self.listeners.len() < MAX_LISTENERS).map(|balancer| (balancer, group.into())));
    }

    fn backend(&mut self, group: &str, address: Option<Url>, origin: Origin) {
        self.groups.entry(group.into()).or_default().extend(address.map(|url| (url, origin)));
    }

    fn route(&mut self, from: usize, group: &str) {
        self.listeners.iter_mut().skip(from).for_each(|(_, own)| *own = group.into());
    }

    fn finish(self) -> Vec<Balancer> {
        let groups: HashMap<_, Arc<[_]>> =
            self.groups.into_iter().map(|(name, backends)| (name, backends.into())).collect();
        let with_backends = |(balancer, group)| Some(Balancer { backends: groups.get(&group)?.clone(), ..balancer });
        self.listeners.into_iter().filter_map(with_backends).collect()
    }
}

pub(crate) fn haproxy(text: &str, file: &Arc<str>) -> Vec<Balancer> {
    let (mut parts, mut section, mut first) = (Parts::default(), "", 0);
    let mut chosen = None;
    for (line, content) in (1..).zip(text.lines()) {
        match content.split('#').next().unwrap_or("").split_whitespace().collect::<Vec<_>>()[..] {
            ["frontend" | "backend" | "listen", name, ..] => {
                (section, first, chosen) = (name, parts.listeners.len(), None)
            }
            ["bind", addresses, ref options @ ..] => addresses.split(',').for_each(|address| {
                let group = chosen.unwrap_or(section);
                parts.listen(endpoint(address), options.contains(&"ssl"), Origin::on_line(file, line, "bind"), group);
            }),
            ["default_backend", name] => {
                parts.route(first, name);
                chosen = Some(name);
            }
            ["server", _, address, ..] => {
                parts.backend(section, endpoint(address), Origin::on_line(file, line, "server"))
            }
            _ => {}
        }
    }
    parts.finish()
}

pub(crate) fn nginx(text: &str, file: &Arc<str>) -> Vec<Balancer> {
    let (mut parts, mut upstream, mut first) = (Parts::default(), None, 0);
    let (mut words, mut chosen) = (Vec::new(), "");
    for (line, content) in (1..).zip(text.lines()) {
        for piece in content.split('#').next().unwrap_or("").split_inclusive([';', '{', '}']) {
            words.extend(piece.trim_end_matches([';', '{', '}']).split_whitespace());
            match (piece.chars().last(), &words[..]) {
                (Some('{'), ["upstream", name]) => upstream = Some(*name),
                (Some('{'), ["server"]) => (first, chosen) = (parts.listeners.len(), ""),
                (Some('}'), _) => upstream = None,
                (Some(';'), ["server", address, ..]) => {
                    parts.backend(upstream.unwrap_or(""), endpoint(address), Origin::on_line(file, line, "server"))
                }
                (Some(';'), ["listen", address, options @ ..]) => parts.listen(
                    endpoint(address),
                    options.contains(&"ssl"),
                    Origin::on_line(file, line, "listen"),
                    chosen,
                ),
                (Some(';'), ["proxy_pass", target]) => {
                    chosen = target.rsplit("://").next().unwrap_or(target).trim_end_matches('/');
                    parts.route(first, chosen);
                    parts.backend(chosen, endpoint(chosen), Origin::on_line(file, line, "proxy_pass"));
                }
                (Some(';' | '{'), _) => {}
                _ => continue,
            }
            words.clear();
        }
    }
    parts.finish()
}

pub(crate) fn envoy(document: &Yaml, file: &Arc<str>) -> Vec<Balancer> {
    let socket = |address: &Yaml| {
        Some(Url::https(Host::parse(address.get("address").text()?), address.get("port_value").text()?.parse().ok()?))
    };
    let mut parts = Parts::default();
    for listener in document.at("static_resources.listeners").items() {
        let (mut group, mut ends_tls) = ("", false);
        listener.walk(&mut |key, value| match key {
            "cluster" => group = value.text().unwrap_or(""),
            "transport_socket" | "tls_context" => ends_tls = true,
            _ => {}
        });
        let address = listener.at("address.socket_address");
        parts.listen(socket(address), ends_tls, Origin::written(file, address.span, "socket_address"), group);
    }
    for cluster in document.at("static_resources.clusters").items() {
        cluster.walk(&mut |key, value| {
            if key == "socket_address" {
                parts.backend(
                    cluster.get("name").text().unwrap_or(""),
                    socket(value),
                    Origin::written(file, value.span, key),
                );
            }
        });
    }
    parts.finish()
}
