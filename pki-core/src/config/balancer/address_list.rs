//! A proxy on a worker, whose file lists only the API servers.

use std::sync::Arc;

use super::routes::{Balancer, BalancerListener, BalancerRoutes};
use crate::config::url::Url;
use crate::config::yaml::Yaml;
use crate::model::Origin;
use crate::x509::Host;

/// Each item of `list` is `host:port`, or a map with that under `address`. The proxy listens on `port`.
pub(crate) fn address_list(list: &Yaml, port: u16, file: &Arc<str>) -> Vec<Balancer> {
    let mut routes = BalancerRoutes::default();
    routes.add_listener(BalancerListener {
        address: Url::https(Host::parse("0.0.0.0"), port),
        origin: Origin::written(file, list.span, "the list of API servers"),
        ends_tls: false,
        group: String::new(),
    });
    for item in list.items() {
        let address = item.text().or(item.get("address").text());
        let origin = Origin::written(file, item.span, "address");
        routes.add_backend("", address.and_then(Url::parse), origin);
    }
    routes.finish()
}

#[cfg(test)]
mod tests {
    use super::super::routes::describe;
    use super::*;
    use crate::config::yaml;

    #[test]
    fn an_address_stands_alone_or_in_a_map() {
        let read = |text| describe(&address_list(&yaml::document(text), 6443, &"/list".into()));
        assert_eq!(read("['cp1:6443']"), ["0.0.0.0:6443 -> cp1:6443"]);
        assert_eq!(read("[{address: 'cp1:443'}]"), ["0.0.0.0:6443 -> cp1:443"]);
        assert!(read("[]").is_empty());
    }
}
