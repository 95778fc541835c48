//! One failure that a log tells of, with the values that it gives.

use super::clients::LoggedClient;
use super::explanation::Quote;
use super::servers::LoggedServer;
use super::signatures::{Direction, Tier};
use crate::check::Rule;
use crate::config::url::Url;
use crate::time::Time;
use crate::x509::{Certificate, Host, Usage};

/// One failure, however often it was logged.
#[derive(Clone, Debug)]
pub(super) struct LogEvent {
    pub tier: Tier,
    pub direction: Direction,
    /// Likeliest first, and never empty.
    pub causes: Vec<Rule>,
    /// A server wrote it, about a connection that it accepted.
    pub by_server: bool,
    /// Nothing on the line says whether a client or a server wrote it.
    pub by_either: bool,
    pub client: Option<LoggedClient>,
    pub server: Option<LoggedServer>,
    /// The first line that told of it. It is not masked, so it is only ever searched.
    pub line: String,
    /// Whom the server turned away.
    pub user: Option<String>,
    /// What the client dialled.
    pub endpoint: Option<Url>,
    /// Where the client connected from.
    pub source: Option<Host>,
    /// The file that the message is about.
    pub path: Option<String>,
    /// The host whose log it is.
    pub writer: Option<String>,
    pub time: Option<Time>,
    pub values: Vec<LoggedValue>,
    pub quotes: Vec<Quote>,
    pub count: u64,
    /// The programs that are known to write this message.
    pub written_by: Option<&'static str>,
    /// The name that a certificate lacks, by the first line that told of it.
    pub missing_name: Option<Host>,
}

/// A value from the log that the explanation shows.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum LoggedValue {
    Ended {
        limit: Time,
        verifier_time: Time,
    },
    Starts {
        limit: Time,
        verifier_time: Time,
    },
    /// The names that a certificate holds, as Go lists them.
    ValidFor(String),
    NotValidFor(Host),
    /// The nodes that submitted no certificate request, as a list with commas.
    NoRequestFrom(String),
    MissingProgram(String),
    /// A certificate that is printed in the log, and shows the cause.
    Embedded(Certificate),
}

impl LogEvent {
    pub fn new(tier: Tier, direction: Direction, causes: &[Rule]) -> LogEvent {
        LogEvent {
            tier,
            direction,
            causes: causes.into(),
            by_server: false,
            by_either: false,
            client: None,
            server: None,
            line: String::new(),
            user: None,
            endpoint: None,
            source: None,
            path: None,
            writer: None,
            time: None,
            values: Vec::new(),
            quotes: Vec::new(),
            count: 1,
            written_by: None,
            missing_name: None,
        }
    }

    /// Whether `rule` is the one cause that it allows.
    pub fn is_only(&self, rule: Rule) -> bool {
        self.causes == [rule]
    }

    pub fn is_from_loopback(&self) -> bool {
        self.source.as_ref().is_some_and(Host::is_loopback)
    }

    /// Whether the log shows an end whose files are on no node, such as a registry or a library.
    pub fn leaves_the_nodes(&self) -> bool {
        self.server.is_some_and(|server| !server.is_on_node())
            || self.client.is_some_and(|client| !client.is_on_node())
    }

    /// Whether both could be about one server.
    pub fn may_share_server(&self, other: &LogEvent) -> bool {
        self.server.is_none() || other.server.is_none() || self.server == other.server
    }

    /// Takes what it lacks of the two ends from another line about the same failure.
    pub fn learn_ends(&mut self, other: &LogEvent) {
        self.client = self.client.or(other.client);
        self.server = self.server.or(other.server);
        if self.endpoint.is_none() {
            self.endpoint = other.endpoint.clone();
        }
    }

    /// The part that the certificate at fault plays, if one was refused.
    pub fn faulty_side(&self) -> Option<Usage> {
        // Only a client is ever at fault in these ways, whoever passes the message on.
        if let [Rule::NoClientCert | Rule::NameNotAllowed | Rule::PeerIpNotInSan] = self.causes[..]
        {
            return Some(Usage::Client);
        }
        match self.direction {
            _ if self.by_either => None,
            Direction::Neither => None,
            Direction::Refusing if self.by_server => Some(Usage::Client),
            Direction::Refusing => Some(Usage::Server),
            Direction::Refused if self.by_server => Some(Usage::Server),
            Direction::Refused => Some(Usage::Client),
        }
    }
}
