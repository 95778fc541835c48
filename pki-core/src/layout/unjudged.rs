//! What an installer puts on a node, and kubepki does not judge.

use super::component::Component;

#[derive(Debug)]
pub(crate) struct Unjudged {
    /// A file or folder. Only its name is looked for, since it may hold secrets.
    pub place: &'static str,
    /// It follows the place, as in "it is dqlite's certificate".
    pub reason: &'static str,
    /// It is not in use if any of these exists.
    pub unless: &'static [&'static str],
    /// The server that it belongs to. Nothing is left out if that server's settings were found after all.
    pub server: Option<Component>,
}

impl Unjudged {
    pub(super) const fn new(place: &'static str, reason: &'static str) -> Unjudged {
        Unjudged {
            place,
            reason,
            unless: &[],
            server: None,
        }
    }

    pub(super) const fn unless(self, markers: &'static [&'static str]) -> Unjudged {
        Unjudged {
            unless: markers,
            ..self
        }
    }

    pub(super) const fn of_server(self, kind: Component) -> Unjudged {
        Unjudged {
            server: Some(kind),
            ..self
        }
    }
}
