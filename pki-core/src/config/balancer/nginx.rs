//! `nginx.conf`, in both its `stream` and its `http` form.

use std::sync::Arc;

use super::routes::{Balancer, BalancerListener, BalancerRoutes, parse_address};
use crate::model::Origin;
use crate::text;

const PUNCTUATION: [char; 3] = [';', '{', '}'];

pub(crate) fn nginx(text: &str, file: &Arc<str>) -> Vec<Balancer> {
    let mut parser = NginxParser {
        file,
        routes: BalancerRoutes::default(),
        upstream: "",
        proxy_target: "",
    };
    // A directive may span lines, and a line may hold several.
    let mut words = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        for piece in text::without_comment(line).split_inclusive(PUNCTUATION) {
            words.extend(piece.trim_end_matches(PUNCTUATION).split_whitespace());
            match piece.chars().last() {
                Some('{') => parser.open_block(&words),
                Some('}') => parser.upstream = "",
                Some(';') => parser.directive(&words, number),
                _ => continue,
            }
            words.clear();
        }
    }
    parser.routes.finish()
}

struct NginxParser<'a> {
    file: &'a Arc<str>,
    routes: BalancerRoutes,
    /// The name of the `upstream` block that is open, or empty.
    upstream: &'a str,
    /// The `proxy_pass` of the last `server` block, or empty.
    proxy_target: &'a str,
}

impl<'a> NginxParser<'a> {
    fn open_block(&mut self, words: &[&'a str]) {
        match words {
            ["upstream", name] => self.upstream = name,
            ["server"] => {
                self.routes.start_section();
                self.proxy_target = "";
            }
            _ => {}
        }
    }

    fn directive(&mut self, words: &[&'a str], line: u32) {
        let origin = |name| Origin::on_line(self.file, line, name);
        match words {
            ["server", address, ..] => {
                self.routes
                    .add_backend(self.upstream, parse_address(address), origin("server"))
            }
            ["listen", address, options @ ..] => {
                if let Some(address) = parse_address(address) {
                    self.routes.add_listener(BalancerListener {
                        address,
                        origin: origin("listen"),
                        ends_tls: options.contains(&"ssl"),
                        group: self.proxy_target.into(),
                    });
                }
            }
            ["proxy_pass", url] => {
                let target = url
                    .rsplit("://")
                    .next()
                    .unwrap_or(url)
                    .trim_end_matches('/');
                self.proxy_target = target;
                self.routes.route_section_to(target);
                // The target is either an upstream's name, or an address that is a group of one.
                self.routes
                    .add_backend(target, parse_address(target), origin("proxy_pass"));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::routes::describe;
    use super::*;

    #[test]
    fn a_server_passes_to_an_upstream_or_to_an_address() {
        let text = "\
stream {
  upstream api { server cp1:6443; server
    cp2:6443 backup; } # server cp3:6443;
  server { listen 127.0.0.1:6443; proxy_pass api; }
}
http {
  server { location / { proxy_pass https://cp1:6443/; } listen 443 ssl; }
  server { listen 8081; location /healthz { return 200; } }
}";
        assert_eq!(
            describe(&nginx(text, &"/nginx.conf".into())),
            [
                "127.0.0.1:6443 -> cp1:6443 cp2:6443",
                "0.0.0.0:443 tls -> cp1:6443"
            ]
        );
    }
}
