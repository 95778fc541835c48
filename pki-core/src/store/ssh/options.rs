//! What a user says about reaching nodes over ssh.

use super::escalation::{BecomeMethod, Password};
use crate::config::url::host_and_port;
use crate::error::{Error, Result};

/// How nodes are read over ssh.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SshOptions {
    /// Become root on the nodes.
    pub sudo: bool,
    /// How, unless the inventory says.
    pub become_method: BecomeMethod,
    pub(crate) become_password: Option<Password>,
    /// Read no private key. Key pairs and tokens then cannot be judged, and nothing can be changed.
    pub no_keys: bool,
    /// Further arguments for `ssh`, such as `-F` and a file.
    pub arguments: Vec<String>,
}

impl SshOptions {
    /// Gives sudo this password wherever it asks for one. It overrides that of an inventory.
    pub fn set_become_password(&mut self, password: String) {
        self.become_password = Some(Password::new(password));
    }
}

/// One node, as a URL or an inventory gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SshTarget {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub arguments: Vec<String>,
    pub sudo: bool,
    pub become_method: Option<BecomeMethod>,
    pub become_password: Option<Password>,
}

impl SshTarget {
    /// Parses `[ssh://][user@]host[:port]`.
    pub fn parse(text: &str) -> Result<SshTarget> {
        let destination = text
            .strip_prefix("ssh://")
            .unwrap_or(text)
            .trim_end_matches('/');
        let (user, address) = match destination.rsplit_once('@') {
            Some((user, address)) => (Some(user.to_string()), address),
            None => (None, destination),
        };
        match host_and_port(address) {
            Some((host, port)) if !host.is_unspecified() && !address.contains('/') => {
                Ok(SshTarget {
                    host: host.to_string(),
                    user,
                    port,
                    ..SshTarget::default()
                })
            }
            _ => Err(Error::usage(format!(
                "{text:?} is not of the form ssh://[user@]host[:port]"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_may_have_a_user_and_a_port() {
        let target = SshTarget::parse("ssh://me@corp@[2001:db8::1]:2222/").unwrap();
        assert_eq!(target.host, "2001:db8::1");
        assert_eq!(target.user.as_deref(), Some("me@corp"));
        assert_eq!(target.port, Some(2222));

        let bare = SshTarget {
            host: "cp1".into(),
            ..SshTarget::default()
        };
        assert_eq!(SshTarget::parse("cp1").unwrap(), bare);
    }

    #[test]
    fn a_destination_has_no_path() {
        assert_eq!(
            SshTarget::parse("ssh://cp1/etc").unwrap_err().to_string(),
            "\"ssh://cp1/etc\" is not of the form ssh://[user@]host[:port]"
        );
    }
}
