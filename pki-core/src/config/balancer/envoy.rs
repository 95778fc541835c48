//! The static resources of `envoy.yaml`.

use std::sync::Arc;

use super::routes::{Balancer, BalancerListener, BalancerRoutes};
use crate::config::url::Url;
use crate::config::yaml::Yaml;
use crate::model::Origin;
use crate::x509::Host;

pub(crate) fn envoy(document: &Yaml, file: &Arc<str>) -> Vec<Balancer> {
    let mut routes = BalancerRoutes::default();
    for listener in document.at("static_resources.listeners").items() {
        if let Some(listener) = read_listener(listener, file) {
            routes.add_listener(listener);
        }
    }
    for cluster in document.at("static_resources.clusters").items() {
        let name = cluster.get("name").text().unwrap_or("");
        cluster.walk(&mut |key, value| {
            if key == "socket_address" {
                let origin = Origin::written(file, value.span, key);
                routes.add_backend(name, socket_address(value), origin);
            }
        });
    }
    routes.finish()
}

fn read_listener(listener: &Yaml, file: &Arc<str>) -> Option<BalancerListener> {
    let mut cluster = "";
    let mut ends_tls = false;
    // How deep these keys lie depends on the filter and on envoy's version.
    listener.walk(&mut |key, value| match key {
        "cluster" => cluster = value.text().unwrap_or(""),
        "transport_socket" | "tls_context" => ends_tls = true,
        _ => {}
    });
    let address = listener.at("address.socket_address");
    Some(BalancerListener {
        address: socket_address(address)?,
        origin: Origin::written(file, address.span, "socket_address"),
        ends_tls,
        group: cluster.into(),
    })
}

fn socket_address(socket: &Yaml) -> Option<Url> {
    let host = Host::parse(socket.get("address").text()?);
    let port = socket.get("port_value").text()?.parse().ok()?;
    Some(Url::https(host, port))
}

#[cfg(test)]
mod tests {
    use super::super::routes::describe;
    use super::*;
    use crate::config::yaml;

    #[test]
    fn a_listener_finds_its_cluster() {
        let document = yaml::document(
            "
static_resources:
  listeners:
  - address: {socket_address: {address: 0.0.0.0, port_value: 8443}}
    filter_chains: [{transport_socket: {}, filters: [{typed_config: {cluster: api}}]}]
  clusters:
  - name: other
    hosts: [{socket_address: {address: other, port_value: 80}}]
  - name: api
    hosts: [{socket_address: {address: cp1, port_value: 6443}}]",
        );
        assert_eq!(
            describe(&envoy(&document, &"/envoy.yaml".into())),
            ["0.0.0.0:8443 tls -> cp1:6443"]
        );
    }
}
