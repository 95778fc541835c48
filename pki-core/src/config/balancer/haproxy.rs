//! `haproxy.cfg`.

use std::sync::Arc;

use super::routes::{Balancer, BalancerListener, BalancerRoutes, parse_address};
use crate::model::Origin;
use crate::text;

pub(crate) fn haproxy(text: &str, file: &Arc<str>) -> Vec<Balancer> {
    let mut routes = BalancerRoutes::default();
    let mut section = "";
    let mut default_backend = None;
    for (number, line) in (1..).zip(text.lines()) {
        let words: Vec<&str> = text::without_comment(line).split_whitespace().collect();
        match words[..] {
            ["frontend" | "backend" | "listen", name, ..] => {
                routes.start_section();
                section = name;
                default_backend = None;
            }
            ["bind", addresses, ref options @ ..] => {
                for address in addresses.split(',').filter_map(parse_address) {
                    routes.add_listener(BalancerListener {
                        address,
                        origin: Origin::on_line(file, number, "bind"),
                        ends_tls: options.contains(&"ssl"),
                        // A `listen` section is its own backend.
                        group: default_backend.unwrap_or(section).into(),
                    });
                }
            }
            ["default_backend", name] => {
                routes.route_section_to(name);
                default_backend = Some(name);
            }
            ["server", _name, address, ..] => {
                let origin = Origin::on_line(file, number, "server");
                routes.add_backend(section, parse_address(address), origin);
            }
            _ => {}
        }
    }
    routes.finish()
}

#[cfg(test)]
mod tests {
    use super::super::routes::describe;
    use super::*;

    #[test]
    fn frontends_and_listen_sections_find_their_servers() {
        let text = "\
frontend api
  bind *:8443
  default_backend masters
  bind lb:443 ssl crt /a.pem
frontend stats
  bind :9000
backend masters
  server cp1 192.0.2.1:6443 check
  # server cp2 192.0.2.2:6443
listen etcd
  bind a:2379,b:2379
  server e1 e1:2379";
        let balancers = haproxy(text, &"/haproxy.cfg".into());
        assert_eq!(
            describe(&balancers),
            [
                "0.0.0.0:8443 -> 192.0.2.1:6443",
                "lb:443 tls -> 192.0.2.1:6443",
                "a:2379 -> e1:2379",
                "b:2379 -> e1:2379"
            ]
        );
        assert_eq!(balancers[1].origin.line(), Some(4));
    }
}
