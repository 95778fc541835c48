//! The `ssh` command lines for one node.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::escalation::{BecomeMethod, Escalation};
use super::options::{SshOptions, SshTarget};

/// These come before the user's arguments and configuration, since with ssh the first value of an option wins.
const FIXED_OPTIONS: [&str; 9] = [
    // The keep-alives end every wait on a dead connection.
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    // OpenSSH before 8.7 lacks some of the next. A list of just those would displace the user's own list.
    "IgnoreUnknown=*",
    // What suits a login would take the place of kubepki's shell, cut off its input, or write into its output.
    "RemoteCommand=none",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
    "PermitLocalCommand=no",
    // Connections to several nodes would compete for one forwarded port.
    "ClearAllForwardings=yes",
];

pub(super) struct SshCommand {
    pub target: SshTarget,
    pub options: SshOptions,
    /// Holds the socket through which further commands share the session's connection.
    control_folder: Option<TempDir>,
}

impl SshCommand {
    pub fn new(target: SshTarget, options: SshOptions) -> SshCommand {
        // Under /tmp, since a socket's path must be short.
        let control_folder = tempfile::Builder::new()
            .prefix("kubepki-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")
            .ok();
        SshCommand {
            target,
            options,
            control_folder,
        }
    }

    pub fn control_socket(&self) -> Option<PathBuf> {
        Some(self.control_folder.as_ref()?.path().join("s"))
    }

    /// Opens the connection, with a shell at its far end.
    pub fn session(&self) -> Command {
        let mut command = self.with(&["-o", "ControlMaster=auto"]);
        command.arg(self.escalation().shell());
        command
    }

    #[cfg(feature = "live")]
    pub fn tunnel(&self, address: &str) -> Command {
        self.with(&[
            "-o",
            "ControlMaster=no",
            "-o",
            "BatchMode=yes",
            "-W",
            address,
        ])
    }

    /// A further shell, which shares the session's connection.
    #[cfg(feature = "live")]
    pub fn further_session(&self) -> Command {
        let mut command = self.with(&["-o", "ControlMaster=no"]);
        command.arg(self.escalation().shell());
        command
    }

    pub fn escalation(&self) -> Escalation<'_> {
        let SshCommand {
            target, options, ..
        } = self;
        if !options.sudo && !target.sudo {
            return Escalation::None;
        }
        let password = options.become_password.as_ref();
        let password = password.or(target.become_password.as_ref());
        match (
            target.become_method.unwrap_or(options.become_method),
            password,
        ) {
            (BecomeMethod::Doas, _) => Escalation::Doas,
            (BecomeMethod::Sudo, Some(password)) => Escalation::SudoWithPassword(password),
            (BecomeMethod::Sudo, None) => Escalation::Sudo,
        }
    }

    fn with(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("ssh");
        for option in FIXED_OPTIONS {
            command.args(["-o", option]);
        }
        command.args(&self.options.arguments);
        command.args(&self.target.arguments);
        command.args(["-T", "-o", "ConnectTimeout=10", "-o", "ControlPersist=no"]);
        if let Some(socket) = self.control_socket() {
            command.args(["-o", &format!("ControlPath={}", socket.display())]);
        }
        if let Some(user) = &self.target.user {
            command.args(["-l", user]);
        }
        if let Some(port) = self.target.port {
            command.args(["-p", &port.to_string()]);
        }
        command.args(arguments).arg("--").arg(&self.target.host);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fixed_options_come_before_the_users_arguments() {
        let ssh = SshCommand {
            target: SshTarget::parse("me@cp1:2222").unwrap(),
            options: SshOptions {
                sudo: true,
                arguments: vec!["-F".into(), "config".into()],
                ..SshOptions::default()
            },
            control_folder: None,
        };
        let command = ssh.session();
        let words: Vec<_> = command.get_args().flat_map(|word| word.to_str()).collect();
        assert_eq!(
            words[2 * FIXED_OPTIONS.len()..].join(" "),
            "-F config -T -o ConnectTimeout=10 -o ControlPersist=no -l me -p 2222 -o ControlMaster=auto \
             -- cp1 sudo -n sh"
        );
    }
}
