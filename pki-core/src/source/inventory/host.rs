//! One host of an inventory, and what its variables say about reaching it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;

use super::files::VAULT;
use super::model::Variables;
use crate::config::environment;
use crate::error::{Error, Result};
use crate::store::SshTarget;
use crate::x509::Host;

/// How many references in a row are followed.
const MAX_REFERENCE_DEPTH: usize = 8;
/// Stands for `}}` during substitution, which needs a reference to end in one character.
const CLOSING_BRACES: char = '\u{1}';

/// The values of `ansible_connection` that mean ssh, without the name of their collection.
const SSH_CONNECTIONS: [&str; 4] = ["ssh", "smart", "paramiko", "paramiko_ssh"];

#[derive(Default)]
pub(crate) struct InventoryHost {
    pub name: String,
    pub groups: BTreeSet<String>,
    /// Later ones override earlier ones.
    pub layers: Vec<Rc<Variables>>,
    pub inventory_folder: Rc<str>,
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
        let written = self.value(&["ansible_connection"])?;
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

    pub(super) fn ssh_target(&self) -> Result<SshTarget> {
        let arguments = self.ssh_arguments()?;
        let host = self.value(&["ansible_ssh_host", "ansible_host"])?;
        let user = self.value(&["ansible_ssh_user", "ansible_user"])?;
        let port = match self.value(&["ansible_ssh_port", "ansible_port"])? {
            Some(port) => Some(port.parse().map_err(|_| self.invalid("ansible_port"))?),
            None => None,
        };
        let becomes_root = self.value(&["ansible_become"])?.unwrap_or_default();
        Ok(SshTarget {
            host: host.unwrap_or_else(|| self.name.clone()),
            user,
            port,
            arguments,
            sudo: matches!(
                &*becomes_root.to_lowercase(),
                "true" | "t" | "yes" | "y" | "on" | "1"
            ),
        })
    }

    fn ssh_arguments(&self) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        let key = self.value(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?;
        if let Some(key) = key {
            arguments.extend(["-i".into(), key]);
        }
        for name in ["ansible_ssh_common_args", "ansible_ssh_extra_args"] {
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
            "inventory_dir" => Some(&*self.inventory_folder),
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
            inventory_folder: "/keys".into(),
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
        };
        assert_eq!(host.ssh_target().unwrap(), expected);
        assert_eq!(host.addresses(), [IpAddr::from([192, 0, 2, 1])]);
    }

    #[test]
    fn a_template_is_refused_by_name() {
        let host = host(&[&[("ansible_host", "{{ a | first }}")]]);
        assert_eq!(
            host.ssh_target().unwrap_err().to_string(),
            "ansible_host of host cp1 is a template that kubepki cannot evaluate: {{ a | first }}"
        );
    }
}
