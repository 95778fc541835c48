//! Puts a logged failure into words: what happened, the facts, and the command to run next.

use std::collections::BTreeSet;

use super::clients::LoggedClient;
use super::context::LogContext;
use super::event::{LogEvent, LoggedValue};
use super::explanation::LoggedFailure;
use super::servers::LoggedServer;
use super::signatures::Direction;
use crate::check::{Fact, Rule};
use crate::config::path::file_name;
use crate::config::url::Url;
use crate::text::{shell_word, some_of};
use crate::time::Time;
use crate::x509::{Certificate, Usage};

pub(super) fn describe(event: &LogEvent, context: &LogContext) -> LoggedFailure {
    LoggedFailure {
        summary: summary(event, context),
        client: event.client.map(|client| client.name().into()),
        server: event.server.map(|server| server.name().into()),
        count: event.count,
        quotes: event.quotes.clone(),
        facts: facts(event, context),
        known_from: event.written_by.map(String::from),
        next: next_command(event, context),
    }
}

fn server_name(event: &LogEvent) -> String {
    let unnamed = if event.by_server {
        "this server"
    } else {
        "the server"
    };
    let name = event.server.map_or(unnamed, LoggedServer::name);
    match &event.endpoint {
        // The address in the line is the one behind the proxy.
        Some(url) if event.server != Some(LoggedServer::Proxy) => {
            format!("{name} at {}", url.address())
        }
        _ => name.into(),
    }
}

fn client_name(event: &LogEvent) -> String {
    let name = event.client.map(LoggedClient::name);
    match (name, &event.source) {
        (name, Some(source)) => format!("{} at {source}", name.unwrap_or("the client")),
        (Some(name), None) => name.into(),
        (None, None) if event.by_server && event.endpoint.is_none() => "a client".into(),
        (None, None) => "the client".into(),
    }
}

fn summary(event: &LogEvent, context: &LogContext) -> String {
    let server = server_name(event);
    let client = client_name(event);
    match event.faulty_side() {
        _ if event.by_either => "the other end refused this end's certificate".into(),
        _ if event.causes[0] == Rule::TokenRejected => {
            format!("{server} did not accept the token of {client}")
        }
        Some(_) if event.is_only(Rule::NoClientCert) => {
            format!("{server} demands a client certificate, and got none")
        }
        Some(Usage::Client) if event.by_server => {
            format!("{server} refused the certificate of {client}")
        }
        Some(Usage::Client) => match &context.cert {
            Some(path) => {
                let file = file_name(path);
                format!("{server} refused the certificate that {client} presented, {file}")
            }
            None => format!("{server} refused the certificate of {client}"),
        },
        Some(Usage::Server) => format!("{client} refused the certificate of {server}"),
        None => summary_without_refusal(event),
    }
}

fn summary_without_refusal(event: &LogEvent) -> String {
    let server = server_name(event);
    match event.causes[0] {
        Rule::ConnectionClosed if event.by_server => {
            let client = client_name(event);
            format!("{client} closed the connection without a handshake, as a health check does")
        }
        Rule::ConnectionClosed => {
            format!("the connection to {server} was cut, with no certificate error")
        }
        Rule::Unreachable => format!("{server} did not answer"),
        Rule::CsrPending if event.server == Some(LoggedServer::Kubelet) => {
            format!("{server} has no certificate to serve")
        }
        Rule::Unrecognised => {
            "something failed in TLS or in signing in, in words that kubepki does not know".into()
        }
        Rule::NotPki | Rule::WrongIdentity if event.user.is_some() => {
            let user = event.user.as_deref().unwrap_or_default();
            format!("{server} knows the client as {user}, who may not do this")
        }
        Rule::Expired if event.server == Some(LoggedServer::Rancher) => {
            "Rancher's probe of a component does not pass".into()
        }
        Rule::NotPki => "something failed that has nothing to do with certificates".into(),
        Rule::CsrMissing => "some nodes never submitted a certificate request".into(),
        rule => first_sentence(rule.meaning()).into(),
    }
}

fn first_sentence(text: &str) -> &str {
    let sentence = text.split(". ").next().unwrap_or(text);
    sentence.trim_end_matches('.')
}

fn facts(event: &LogEvent, context: &LogContext) -> Vec<Fact> {
    let mut facts: Vec<Fact> = event.values.iter().map(fact_of_value).collect();
    if let Some(path) = &event.path {
        facts.push(Fact::new("file", path));
    }
    match event.causes[0] {
        Rule::EkuMissing | Rule::UnknownAuthority | Rule::Expired if event.is_from_loopback() => {
            let hint = "in etcd's log this is often its own gRPC gateway, \
                        which dials with the server certificate (--cert-file)";
            facts.push(Fact::new("from loopback", hint));
        }
        Rule::CsrMissing => facts.extend(request_facts(context)),
        Rule::ConnectionClosed if !event.by_server => {
            let hint = "any balancer at that address: does it pass TCP through, and are its backends up? \
                        A bad certificate would have given an x509 error or a 401";
            facts.push(Fact::new("look at", hint));
        }
        _ => {}
    }
    if event.causes.len() > 1 && event.direction == Direction::Refused {
        let refuser = if event.by_either {
            "the other end".into()
        } else if event.by_server {
            client_name(event)
        } else {
            server_name(event)
        };
        let hint = format!("only the refuser logs the reason: add the log of {refuser}");
        facts.push(Fact::new("who knows", hint));
    }
    facts
}

fn fact_of_value(value: &LoggedValue) -> Fact {
    let as_seen = |limit: Time, verifier_time: Time| {
        let distance = limit.relative_to(verifier_time);
        format!("{limit}, {distance} by the verifier's clock")
    };
    match value {
        LoggedValue::Ended {
            limit,
            verifier_time,
        } => Fact::new("ended", as_seen(*limit, *verifier_time)),
        LoggedValue::Starts {
            limit,
            verifier_time,
        } => Fact::new("starts", as_seen(*limit, *verifier_time)),
        LoggedValue::ValidFor(names) => Fact::new("valid for", names),
        LoggedValue::NotValidFor(name) => Fact::new("not for", name.to_string()),
        LoggedValue::NoRequestFrom(nodes) => Fact::new("no request from", nodes),
        LoggedValue::MissingProgram(program) => Fact::new(
            "not installed",
            format!("{program}, on the machine that runs this task"),
        ),
        LoggedValue::Embedded(cert) => {
            let validity = format!("valid {} to {}", cert.not_before(), cert.not_after());
            let text = format!("{} from {}, {validity}", cert.subject(), cert.issuer());
            Fact::new("in the log", text)
        }
    }
}

/// Which nodes did submit a request, and who signed the certificates in the log.
fn request_facts(context: &LogContext) -> Vec<Fact> {
    let mut nodes: BTreeSet<&str> = context.requesters.iter().map(String::as_str).collect();
    for request in &context.requests {
        let user = request.subject.common_name();
        nodes.insert(user.trim_start_matches("system:node:"));
    }
    let mut facts = vec![Fact::new("requests by", some_of(nodes))];
    let issuers: BTreeSet<String> = context
        .certificates
        .iter()
        .map(Certificate::issuer)
        .collect();
    if !issuers.is_empty() {
        facts.push(Fact::new("signed by", some_of(issuers)));
    }
    facts
}

fn next_command(event: &LogEvent, context: &LogContext) -> Option<String> {
    let command = match event.causes[0] {
        Rule::NotPki | Rule::ClockSkew => return None,
        Rule::ConnectionClosed if event.by_server => return None,
        Rule::TokenRejected | Rule::BootstrapToken if event.causes.len() == 1 => return None,
        Rule::CsrPending => "kubepki csr".into(),
        Rule::CsrMissing => csr_command(event),
        _ => match &event.endpoint {
            // Only pods can reach these addresses.
            _ if matches!(
                event.server,
                Some(LoggedServer::Webhook | LoggedServer::AggregatedApi)
            ) =>
            {
                "kubepki check k8s:// --live".into()
            }
            _ if event.client == Some(LoggedClient::Kubectl) => {
                let file = context.kubeconfig.as_deref().map(shell_word);
                format!(
                    "kubepki probe --kubeconfig {}",
                    file.as_deref().unwrap_or("~/.kube/config")
                )
            }
            Some(url) if event.path.is_none() => probe_command(url, context),
            _ if event.leaves_the_nodes() => return None,
            _ => "kubepki check".into(),
        },
    };
    Some(command)
}

fn csr_command(event: &LogEvent) -> String {
    for value in &event.values {
        if let LoggedValue::NoRequestFrom(nodes) = value {
            let nodes = nodes.replace(' ', "");
            return format!("kubepki csr --expect {}", shell_word(&nodes));
        }
    }
    "kubepki csr".into()
}

/// With the files that the client in the log was given.
fn probe_command(url: &Url, context: &LogContext) -> String {
    let mut command = format!("kubepki probe {}", shell_word(&url.to_string()));
    let mut add_flag = |flag: &str, path: &Option<String>| {
        if let Some(path) = path {
            command += &format!(" {flag} {}", shell_word(path));
        }
    };
    let is_etcd = matches!(url.port, 2379 | 2380);
    if is_etcd {
        add_flag("--cacert", &context.cacert);
        add_flag("--cert", &context.cert);
        add_flag("--key", &context.key);
    } else {
        add_flag("--kubeconfig", &context.kubeconfig);
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::scan::LogScanner;

    fn described(log: &str) -> LoggedFailure {
        let mut scanner = LogScanner::default();
        scanner.scan(log, 1);
        describe(&scanner.events[0], &scanner.context)
    }

    #[test]
    fn one_alert_means_opposite_things_in_the_logs_of_the_two_ends() {
        let of_client =
            described("etcdctl --cert /ssl/a.pem\nhttps://e1:2379: tls: bad certificate");
        assert_eq!(
            of_client.summary,
            "etcd at e1:2379 refused the certificate that the client presented, a.pem"
        );
        assert_eq!(
            of_client.next.unwrap(),
            "kubepki probe https://e1:2379 --cert /ssl/a.pem"
        );
        let of_server = described("rejected connection from 192.0.2.9:5123: tls: bad certificate");
        assert_eq!(
            of_server.summary,
            "the client at 192.0.2.9 refused the certificate of etcd"
        );
    }

    #[test]
    fn the_nodes_without_a_request_go_into_the_next_command() {
        let failure = described("Could not find csr for nodes: w1, w2");
        assert_eq!(failure.next.unwrap(), "kubepki csr --expect w1,w2");
    }
}
