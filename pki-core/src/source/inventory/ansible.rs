//! Asks the user's own Ansible for what only it can read: scripts, plugins, vaults and templates.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use zeroize::Zeroizing;

use super::files::VAULT;
use super::host::InventoryHost;
use super::model::{Inventory, Variables};
use crate::config::objects::json::{entries, scalar, texts};
use crate::error::{Error, Result};
use crate::mask::pattern;
use crate::store::SshOptions;
use crate::text::join;
use crate::x509::pem;

/// In base64, so that no value needs quoting.
const PRINT_VALUES: &str = "msg=\"{% for name in 'NAMES'.split() if name in hostvars[inventory_hostname] %} \
    kubepki:{{ inventory_hostname | b64encode }}:{{ name }}:{{ (lookup('vars', name) ~ '') | b64encode }}:{% endfor %}\"";

/// The groups and hosts, with every variable that applies to each. Templates stay as they are written.
pub(super) fn list(path: &Path) -> Result<Inventory> {
    let output = run(command("ansible-inventory", path).arg("--list"))?;
    let printed = Zeroizing::new(output.stdout);
    if !output.status.success() {
        return Err(Error::input(format!(
            "ansible-inventory fails: {}",
            complaint(&output.stderr)
        )));
    }
    let listing: Value = serde_json::from_slice(&printed)
        .map_err(|_| Error::input("ansible-inventory prints no JSON"))?;
    inventory_of(&listing).map_err(Error::input)
}

fn inventory_of(listing: &Value) -> Result<Inventory, String> {
    let mut inventory = Inventory::default();
    for (group, members) in entries(listing).filter(|(name, _)| *name != "_meta") {
        for child in texts(&members["children"]) {
            inventory.add_child(group, &child);
        }
        for host in texts(&members["hosts"]) {
            let variables = entries(&listing["_meta"]["hostvars"][&host]);
            let variables = variables.map(|(name, value)| (name.clone(), as_written(value)));
            inventory.add_hosts(group, &host, variables.collect())?;
        }
    }
    Ok(inventory)
}

fn as_written(value: &Value) -> String {
    match value {
        _ if value["__ansible_vault"].is_string() => VAULT.into(),
        Value::Object(_) => scalar(&value["__ansible_unsafe"]),
        _ => scalar(value),
    }
}

/// The final value of each variable that kubepki needs and cannot work out, by host. A host whose values Ansible cannot work out is left out.
///
/// `ansible-inventory` neither decrypts a single value nor fills in a template, so this asks `ansible` to print them.
/// Its `debug` action connects to no host.
pub(super) fn evaluate(
    path: &Path,
    hosts: &[&InventoryHost],
    options: &SshOptions,
) -> Result<BTreeMap<String, Variables>> {
    let mut wanted = BTreeSet::new();
    for host in hosts {
        wanted.extend(host.unevaluated(options));
    }
    let template = PRINT_VALUES.replace("NAMES", &join(wanted, " "));
    let names = join(hosts.iter().map(|host| &host.name), ",");
    let mut ansible = command("ansible", path);
    ansible.args(["--one-line", "-m", "debug", "-a", &template, "--", &names]);
    let printed = Zeroizing::new(run(&mut ansible)?.stdout);

    let decode = |text: &str| {
        let bytes = pem::from_base64(text.as_bytes()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let mut by_host: BTreeMap<String, Variables> = BTreeMap::new();
    let value = pattern(r"kubepki:([A-Za-z0-9+/=]+):(\w+):([A-Za-z0-9+/=]*):");
    for found in value.captures_iter(&String::from_utf8_lossy(&printed)) {
        let variables = by_host.entry(decode(&found[1])).or_default();
        variables.insert(found[2].into(), decode(&found[3]));
    }
    Ok(by_host)
}

fn command(program: &str, inventory: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("-i").arg(inventory).stdin(Stdio::null());
    // Otherwise a source that fails is only a warning, and its hosts are silently missing.
    command.env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true");
    // No log and no callback may see a password.
    command.env("ANSIBLE_LOG_PATH", "/dev/null");
    command.env("ANSIBLE_LOAD_CALLBACK_PLUGINS", "false");
    command.env("ANSIBLE_NOCOLOR", "true");
    command
}

fn run(command: &mut Command) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    command.output().map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => Error::input(format!("{program} is not installed")),
        _ => Error::from_io(program, why),
    })
}

/// Its first message, without the excerpt of a file that may follow.
fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty()).unwrap_or("");
    let goes_on = |line: &&str| {
        !line.is_empty() && !line.starts_with(['[', '^']) && !line.starts_with("ERROR")
    };
    let message = join([first].into_iter().chain(lines.take_while(goes_on)), " ");
    let before_excerpt = message.split("The error appears").next().unwrap_or("");
    crate::mask::log_line(before_excerpt.trim())
}
