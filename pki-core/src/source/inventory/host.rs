//! One host of an inventory, and what its variables say about reaching it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;

use super::files::VAULT;
use super::model::Variables;
use crate::config::environment;
use crate::error::{Error, Result};
use crate::store::{BecomeMethod, Password, SshOptions, SshTarget};
use crate::x509::Host;

/// How many references in a row are followed.
const MAX_REFERENCE_DEPTH: usize = 8;
/// Stands for `}}` during substitution, which needs a reference to end in one character.
const CLOSING_BRACES: char = '\u{1}';

/// The values of `ansible_connection` that mean ssh, without the name of their collection.
const SSH_CONNECTIONS: [&str; 4] = ["ssh", "smart", "paramiko", "paramiko_ssh"];

// Of each setting's names, the first that is set counts.
const CONNECTION: &[&str] = &["ansible_connection"];
const HOST: &[&str] = &["ansible_ssh_host", "ansible_host"];
const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
const KEY: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
const BECOME: &[&str] = &["ansible_become"];
const BECOME_METHOD: &[&str] = &["ansible_become_method"];
const BECOME_PASSWORD: &[&str] = &[
    "ansible_sudo_pass",
    "ansible_become_pass",
    "ansible_become_password",
];
// All of these count.
const ARGUMENTS: &[&str] = &["ansible_ssh_common_args", "ansible_ssh_extra_args"];

#[derive(Default)]
pub(crate) struct InventoryHost {
    pub name: String,
    pub groups: BTreeSet<String>,
    /// Later ones override earlier ones.
    pub layers: Vec<Rc<Variables>>,
    pub inventory_folder: Option<Rc<str>>,
    /// The values that Ansible has worked out. They override all layers, and are no templates.
    pub evaluated: Variables,
}

impl InventoryHost {
    /// Whether it is this machine.
    pub(super) fn is_local(&self) -> Result<bool> {
        Ok(self.connection()? == "local")
    }

    /// How Ansible reaches it, if that is neither ssh nor this machine: `winrm`, `docker` and the like.
    pub(super) fn other_connection(&self) -> Option<String> {
        let connection = self.connection().ok()?;
        let is_usable = connection == "local" || SSH_CONNECTIONS.contains(&connection.as_str());
        (!is_usable).then_some(connection)
    }

    fn connection(&self) -> Result<String> {
        let written = self.value(CONNECTION)?;
        let name = written.as_deref().and_then(|name| name.rsplit('.').next());
        Ok(name.unwrap_or("ssh").into())
    }

    /// These only add to the topology, so a template among them is no reason to stop.
    pub(super) fn addresses(&self) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        for name in ["ip", "access_ip", "ip6", "access_ip6"] {
            if let Ok(Some(value)) = self.value(&[name]) {
                addresses.extend(Host::parse(&value).ip());
            }
        }
        addresses
    }

    pub(super) fn ssh_target(&self, options: &SshOptions) -> Result<SshTarget> {
        let port = match self.value(PORT)? {
            Some(port) => Some(port.parse().map_err(|_| self.invalid("ansible_port"))?),
            None => None,
        };
        let mut target = SshTarget {
            host: self.value(HOST)?.unwrap_or_else(|| self.name.clone()),
            user: self.value(USER)?,
            port,
            arguments: self.ssh_arguments()?,
            sudo: self.becomes_root()?,
            ..SshTarget::default()
        };
        if target.sudo || options.sudo {
            target.become_method = self.become_method();
            // sudo may ask for no password, so one that cannot be worked out is no reason to stop.
            let password = self.value(BECOME_PASSWORD).unwrap_or_default();
            target.become_password = password.map(Password::new);
        }
        Ok(target)
    }

    /// The variables that say how to reach it, and that are encrypted or are templates.
    pub(super) fn unevaluated(&self, options: &SshOptions) -> Vec<&'static str> {
        let mut names = [CONNECTION, HOST, USER, PORT, KEY, ARGUMENTS, BECOME].concat();
        if options.sudo || self.becomes_root().unwrap_or(true) {
            names.extend(BECOME_METHOD);
            if options.become_password.is_none() {
                names.extend(BECOME_PASSWORD);
            }
        }
        names.retain(|name| self.value(&[name]).is_err());
        names
    }

    /// Whether a file of its variables is wholly encrypted, and so was not read.
    pub(super) fn has_encrypted_file(&self) -> bool {
        self.as_written(VAULT).is_some()
    }

    fn becomes_root(&self) -> Result<bool> {
        let value = self.value(BECOME)?.unwrap_or_default().to_lowercase();
        Ok(matches!(&*value, "true" | "t" | "yes" | "y" | "on" | "1"))
    }

    /// For any other method, sudo is tried.
    fn become_method(&self) -> Option<BecomeMethod> {
        match self.value(BECOME_METHOD).ok()??.rsplit('.').next()? {
            "sudo" => Some(BecomeMethod::Sudo),
            "doas" => Some(BecomeMethod::Doas),
            _ => None,
        }
    }

    fn ssh_arguments(&self) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        if let Some(key) = self.value(KEY)? {
            arguments.extend(["-i".into(), key]);
        }
        for name in ARGUMENTS {
            if let Some(words) = self.value(&[name])? {
                arguments.extend(shlex::split(&words).ok_or_else(|| self.invalid(name))?);
            }
        }
        Ok(arguments)
    }

    fn invalid(&self, variable: &str) -> Error {
        Error::input(format!("{variable} of host {} is not valid", self.name))
    }

    /// The value of the first of `names` that is set.
    fn value(&self, names: &[&str]) -> Result<Option<String>> {
        for name in names {
            match self.evaluated.get(*name) {
                Some(value) if value.is_empty() => continue,
                Some(value) => return Ok(Some(value.clone())),
                None => {}
            }
            let Some(written) = self.as_written(name).filter(|value| !value.is_empty()) else {
                continue;
            };
            let value = self.follow_references(written);
            if value.contains(VAULT) {
                return Err(Error::input(format!(
                    "{name} of host {} is encrypted with ansible-vault",
                    self.name
                )));
            }
            if value.contains("{{") || value.contains("{%") {
                return Err(Error::input(format!(
                    "{name} of host {} is a template that kubepki cannot evaluate: {value}",
                    self.name
                )));
            }
            return Ok(Some(value));
        }
        Ok(None)
    }

    fn as_written(&self, name: &str) -> Option<&str> {
        let value = self.layers.iter().rev().find_map(|layer| layer.get(name))?;
        Some(value)
    }

    /// Replaces plain references such as `{{ ip }}`. Any other template stays as it is.
    fn follow_references(&self, written: &str) -> String {
        let budget = environment::Budget::default();
        let look_up = |reference: &str| match reference.trim() {
            "inventory_hostname" => Some(self.name.as_str()),
            "inventory_hostname_short" => self.name.split('.').next(),
            "inventory_dir" => self.inventory_folder.as_deref(),
            name => budget.spend(self.as_written(name)?),
        };
        let mut value = written.to_string();
        for _ in 0..MAX_REFERENCE_DEPTH {
            let marked = value.replace("}}", &CLOSING_BRACES.to_string());
            value = environment::substitute(&marked, "{{", CLOSING_BRACES, look_up)
                .replace(CLOSING_BRACES, "}}");
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(layers: &[&[(&str, &str)]]) -> InventoryHost {
        let layers = layers.iter().map(|layer| {
            let pairs = layer.iter();
            let owned = pairs.map(|(name, value)| (name.to_string(), value.to_string()));
            Rc::new(owned.collect())
        });
        InventoryHost {
            name: "cp1".into(),
            layers: layers.collect(),
            inventory_folder: Some("/keys".into()),
            ..InventoryHost::default()
        }
    }

    #[test]
    fn later_layers_win_and_references_are_followed() {
        let host = host(&[
            &[("ansible_user", "nobody"), ("ansible_become", "Yes")],
            &[
                ("ansible_user", "root"),
                ("ansible_host", "{{ ip }}"),
                ("ip", "192.0.2.1"),
                (
                    "ansible_private_key_file",
                    "{{ inventory_dir }}/{{inventory_hostname}}",
                ),
            ],
        ]);
        let expected = SshTarget {
            host: "192.0.2.1".into(),
            user: Some("root".into()),
            port: None,
            arguments: vec!["-i".into(), "/keys/cp1".into()],
            sudo: true,
            ..SshTarget::default()
        };
        assert_eq!(host.ssh_target(&SshOptions::default()).unwrap(), expected);
        assert_eq!(host.addresses(), [IpAddr::from([192, 0, 2, 1])]);
    }

    #[test]
    fn a_template_is_refused_by_name() {
        let host = host(&[&[("ansible_host", "{{ a | first }}")]]);
        assert_eq!(
            host.ssh_target(&SshOptions::default())
                .unwrap_err()
                .to_string(),
            "ansible_host of host cp1 is a template that kubepki cannot evaluate: {{ a | first }}"
        );
    }
}
