//! Reads the text around a signature's wording. It gives the failure's values, and may change what it means.

use std::ops::Range;

use super::block::{CONTEXT_BYTES, LogBlock};
use super::clients::LoggedClient;
use super::clues::{self, first_group};
use super::event::{LogEvent, LoggedValue};
use super::matcher::SignatureMatch;
use super::narrow::narrow;
use super::servers::LoggedServer;
use super::signatures::{LogSignature, Reading, Tier};
use crate::check::Rule;
use crate::x509::Host;

/// Installers give these names to certificates that are never meant to be turned away.
const PRIVILEGED_USERS: [&str; 9] = [
    "kubernetes-admin",
    "kubernetes",
    "kube-apiserver",
    "kube-apiserver-kubelet-client",
    "apiserver",
    "kubelet-bootstrap",
    "front-proxy-client",
    "aggregator",
    "system:auth-proxy",
];

/// The text around a wording.
struct MessageText<'a> {
    block: &'a str,
    /// The lines on which the wording stands.
    line: Range<usize>,
    wording: Range<usize>,
}

impl<'a> MessageText<'a> {
    fn line(&self) -> &'a str {
        &self.block[self.line.clone()]
    }

    fn wording(&self) -> &'a str {
        &self.block[self.wording.clone()]
    }

    fn before(&self) -> &'a str {
        &self.block[self.line.start..self.wording.start]
    }

    fn after(&self) -> &'a str {
        &self.block[self.wording.end..self.line.end]
    }

    /// From the wording into the next lines, onto which its values may have been wrapped.
    fn onward(&self) -> &'a str {
        let end = self.wording.end + 2 * CONTEXT_BYTES;
        &self.block[self.wording.start..self.block.floor_char_boundary(end)]
    }

    /// The lines just before and after, such as those of a stack trace.
    fn around(&self) -> &'a str {
        let end = self
            .block
            .floor_char_boundary(self.wording.end + CONTEXT_BYTES);
        &self.block[self.offset_back(CONTEXT_BYTES)..end]
    }

    /// The offset that lies `bytes` before the wording, on whichever line.
    fn offset_back(&self, bytes: usize) -> usize {
        self.block
            .floor_char_boundary(self.wording.start.saturating_sub(bytes))
    }
}

/// `None` if the text shows that the match is no failure.
pub(super) fn interpret(block: &LogBlock, found: &SignatureMatch) -> Option<LogEvent> {
    let signature = found.signature;
    let text = MessageText {
        block: &block.text,
        line: block.lines_around(&found.span),
        wording: found.span.clone(),
    };
    if is_false_alarm(signature.reading, &text) {
        return None;
    }
    let mut event = LogEvent::new(signature.tier, signature.direction, signature.causes);
    event.written_by = Some(signature.written_by);
    read_connection(&mut event, &text);
    match signature.reading {
        Reading::Dates => read_dates(&mut event, &text),
        Reading::NamesAfter => read_names(&mut event, text.onward()),
        Reading::NameBefore => {
            let start = text.offset_back(120).max(text.line.start);
            read_names(&mut event, &text.block[start..text.wording.end]);
        }
        Reading::Path => read_path(&mut event, &text),
        Reading::User => read_user(&mut event, first_group(&clues::USER, text.onward())?),
        Reading::Plain
        | Reading::BareForbidden
        | Reading::BareEof
        | Reading::UnexpectedEof
        | Reading::HttpStatus => {}
    }
    adjust_causes(&mut event, signature, &text);
    narrow(&mut event, signature)?;
    let line_index = block.line_at(found.span.start);
    event.quotes = vec![block.quote(line_index, text.line, text.wording)];
    Some(event)
}

fn is_false_alarm(reading: Reading, text: &MessageText) -> bool {
    let before = text.before();
    let after = text.after();
    match reading {
        Reading::BareEof => {
            let is_upper_case = !text.wording().contains(char::is_lowercase);
            let follows_words = before.trim_end_matches('"').ends_with([':', '(', ' ', '=']);
            !is_upper_case || !follows_words || before.contains("<<")
        }
        Reading::BareForbidden => {
            let follows_request = before.trim_end().ends_with(':')
                && (before.contains(" https://")
                    || before.contains("\"https://")
                    || before.ends_with("connect to the server: "));
            !follows_request
                || !text.wording().starts_with('F')
                || after.starts_with([':', ')'])
                || after.starts_with(" (")
        }
        Reading::UnexpectedEof => after.starts_with(" while looking") || before.contains("tar:"),
        Reading::HttpStatus => {
            let is_of_registry =
                before.contains("pull") || after.starts_with(": authentication required");
            is_of_registry || !text.wording().starts_with('U')
        }
        // Ansible tries sftp first, and goes on without it.
        _ => before.ends_with("stat remote file: "),
    }
}

/// Who wrote the line, when, and about which connection.
fn read_connection(event: &mut LogEvent, text: &MessageText) {
    let line = text.line();
    event.line = line.into();
    // A server may say that it could not authenticate someone because its own request to another server failed.
    let is_of_request = text.before().contains("Get http") || text.before().contains("Get \"http");
    event.by_server = clues::SERVER_SIDE.is_match(line) && !is_of_request;
    event.source = first_group(&clues::SOURCE, line).map(Host::parse);
    if event.by_server {
        event.server = LoggedServer::writing(line, text.around());
        let is_of_peer = line.contains("peer endpoint");
        event.client = is_of_peer.then_some(LoggedClient::EtcdPeer);
    } else {
        event.endpoint = clues::endpoint(text.before(), text.after());
        let endpoint = event.endpoint.as_ref();
        event.server = LoggedServer::dialled(line, endpoint)
            .or_else(|| LoggedServer::printed_in(text.around()));
        event.client = LoggedClient::writing(line, text.around(), event.server, endpoint);
        if event.client == Some(LoggedClient::Pod) {
            event.server.get_or_insert(LoggedServer::ApiServer);
        }
    }
    event.writer = first_group(&clues::WRITER, line).map(String::from);
    event.time = clues::time(line);
}

fn read_dates(event: &mut LogEvent, text: &MessageText) {
    let Some(dates) = clues::DATES.captures(text.onward()) else {
        return;
    };
    // Dates that do not follow at once belong to a later message.
    if dates.get_match().start() >= text.wording.len() + 8 {
        return;
    }
    let has_ended = &dates[2] == "after";
    event.causes = vec![if has_ended {
        Rule::Expired
    } else {
        Rule::NotYetValid
    }];
    if let Ok(time) = dates[1].parse() {
        event.time = Some(time);
    }
    if let Some(verifier_time) = event.time
        && let Some(limit) = dates.get(3)
        && let Ok(limit) = limit.as_str().trim_end_matches(['.', ':']).parse()
    {
        event.values.push(if has_ended {
            LoggedValue::Ended {
                limit,
                verifier_time,
            }
        } else {
            LoggedValue::Starts {
                limit,
                verifier_time,
            }
        });
    }
}

fn read_names(event: &mut LogEvent, text: &str) {
    let Some(names) = clues::NAMES.captures(text) else {
        return;
    };
    if let Some(held) = names.get(1) {
        event
            .values
            .push(LoggedValue::ValidFor(held.as_str().into()));
    }
    if let Some(wanted) = names.iter().skip(2).flatten().next() {
        let wanted = Host::parse(wanted.as_str());
        // The missing name is the client's address, which etcd checks on its peer port.
        if event.source.as_ref() == Some(&wanted) {
            event.causes = vec![Rule::PeerIpNotInSan];
        }
        event.values.push(LoggedValue::NotValidFor(wanted.clone()));
        event.missing_name = Some(wanted);
    }
}

fn read_user(event: &mut LogEvent, user: &str) {
    event.user = Some(user.into());
    if user == "system:anonymous" {
        event.causes = vec![
            Rule::NoClientCert,
            Rule::BootstrapToken,
            Rule::UnknownAuthority,
        ];
    } else if user.starts_with("system:node:") {
        event.tier = Tier::Wrapper;
        event.causes = vec![Rule::WrongIdentity, Rule::NotPki];
    } else if PRIVILEGED_USERS.contains(&user) || user.starts_with("system:bootstrap:") {
        event.causes = vec![Rule::WrongIdentity, Rule::NotPki];
    } else {
        // What any other user may do is a matter of RBAC.
        event.tier = Tier::Unknown;
        event.causes = vec![Rule::NotPki];
    }
}

fn read_path(event: &mut LogEvent, text: &MessageText) {
    let before = text.before();
    if let Some(path) = path_beside(text)
        && clues::PKI_PATH.is_match(path)
    {
        if path.contains("bootstrap") && event.is_only(Rule::FileMissing) {
            // The kubelet looks for this file only once its certificate has run out.
            event.tier = Tier::Vague;
            event.causes = vec![Rule::FileMissing, Rule::Expired];
        } else {
            event.path = Some(path.into());
        }
        return;
    }
    // A TLS library opened the file, so it is about PKI whatever its name.
    if before.contains("fopen") || before.contains("SSLError") {
        return;
    }
    event.causes = vec![Rule::NotPki];
    event.tier = if clues::HARMLESS.is_match(before) {
        Tier::Unknown
    } else {
        Tier::Elsewhere
    };
    // This is how Ansible reports that a task's program does not exist.
    if before.ends_with("[Errno 2] ") {
        let result = &text.block[text.offset_back(400)..text.wording.start];
        if let Some(command) = clues::COMMAND.captures_iter(result).last() {
            event
                .values
                .push(LoggedValue::MissingProgram(command[1].into()));
        }
    }
}

/// The path right after the wording, as Python and OpenSSL write it, or else right before, as Go does.
fn path_beside<'a>(text: &MessageText<'a>) -> Option<&'a str> {
    let after = text.after();
    // OpenSSL names its source file and line before the path.
    let max_gap_after = if after.contains("fopen") { 120 } else { 12 };
    if let Some(path) = clues::PATH.find(after)
        && path.start() < max_gap_after
    {
        return Some(path.as_str());
    }
    let before = text.before();
    let path = clues::PATH.find_iter(before).last()?;
    let gap_before = before.len() - path.end();
    (gap_before < 60).then_some(path.as_str())
}

/// What follows for every signature with certain causes, whatever its wording.
fn adjust_causes(event: &mut LogEvent, signature: &LogSignature, text: &MessageText) {
    match signature.causes {
        // Health checks open a port and close it again.
        [Rule::ConnectionClosed] if event.by_server => event.tier = Tier::Noise,
        [Rule::ConnectionClosed] if event.tier == Tier::Noise && event.endpoint.is_some() => {
            event.tier = Tier::Transport
        }
        [Rule::Unreachable] => {
            let is_unix_socket = text.before().contains("unix") || text.before().contains(".sock");
            if is_unix_socket {
                event.causes = vec![Rule::NotPki];
            }
        }
        [Rule::CsrMissing] => {
            if let Some(nodes) = first_group(&clues::ABSENT_NODES, text.onward()) {
                event.values.push(LoggedValue::NoRequestFrom(nodes.into()));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::matcher::find_signatures;

    /// What the first wording in `log` means.
    fn read(log: &str) -> Option<LogEvent> {
        let block = LogBlock::new("log", 1, log);
        interpret(&block, &find_signatures(&block.text)[0])
    }

    #[test]
    fn wrapped_dates_still_decide() {
        let log = "certificate has expired or is not yet valid: current time\n2030-01-01T00:00:00Z is before 2031-01-01T00:00:00Z.";
        let event = read(log).unwrap();
        assert_eq!(event.causes, [Rule::NotYetValid]);
        let limit = "2031-01-01".parse().unwrap();
        let verifier_time = "2030-01-01".parse().unwrap();
        assert_eq!(
            event.values,
            [LoggedValue::Starts {
                limit,
                verifier_time
            }]
        );
    }

    #[test]
    fn the_missing_name_is_read_on_either_side_of_the_wording() {
        let missing = |log| read(log).unwrap().missing_name.unwrap().to_string();
        assert_eq!(missing("certificate is valid for a, b, not c."), "c");
        assert_eq!(
            missing("certificate for 192.0.2.1 because it doesn't contain any IP SANs"),
            "192.0.2.1"
        );
    }

    #[test]
    fn a_missing_file_matters_only_if_it_is_of_the_pki() {
        let event = read("[Errno 2] No such file or directory: '/ssl/ca.pem'").unwrap();
        assert_eq!(event.path.as_deref(), Some("/ssl/ca.pem"));
        let event =
            read(r#""cmd": "etcdctl get", "msg": "[Errno 2] No such file or directory""#).unwrap();
        assert_eq!(event.causes, [Rule::NotPki]);
        assert_eq!(
            event.values,
            [LoggedValue::MissingProgram("etcdctl".into())]
        );
    }

    #[test]
    fn a_closed_connection_is_noise_only_to_a_server() {
        let tier = |log| read(log).unwrap().tier;
        assert_eq!(
            tier("TLS handshake error from 192.0.2.9:5123: EOF"),
            Tier::Noise
        );
        assert_eq!(tier("Get https://lb:6443: EOF"), Tier::Transport);
    }

    #[test]
    fn the_same_words_elsewhere_are_no_failure() {
        for log in [
            "cat << EOF",
            "EOF",
            "read until: eof",
            "missing argument: e of sed",
            "bash: unexpected EOF while looking for matching quote",
            "cannot pull etcd: 401 Unauthorized",
            "unauthorized access is prohibited",
        ] {
            assert!(read(log).is_none(), "{log}");
        }
    }
}
