//! Ansible inventories: which hosts there are, and how ssh reaches each.

mod parse;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::parse::{Inventory, MAX_MENTIONS, Variables};
use super::ssh::Target;
use crate::config::{environment, yaml};
use crate::error::{Error, Result};
use crate::snapshot::Facts;
use crate::text;
use crate::x509::Host;

/// Those of kubespray, kubeadm-ha, kubeasz and openshift-ansible, with `_` for `-`.
const CLUSTER_GROUPS: &[&str] = &[
    "etcd",
    "kube_control_plane",
    "kube_master",
    "kube_node",
    "kube_worker",
    "calico_rr",
    "k8s_cluster",
    "lb",
    "new_master",
    "new_worker",
    "new_etcd",
    "masters",
    "nodes",
    "new_masters",
    "new_nodes",
];
/// What Ansible passes over in a folder.
const IGNORED_ENDINGS: &[&str] =
    &["~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt"];
const MAX_INVENTORY_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
const VAULT: &str = "$ANSIBLE_VAULT";

pub(crate) struct InventoryHost {
    pub name: String,
    pub groups: BTreeSet<String>,
    /// Later ones override earlier ones.
    pub layers: Vec<Rc<Variables>>,
}

/// Every host with its variables, in Ansible's order of precedence.
pub(crate) fn hosts(path: &Path) -> Result<Vec<InventoryHost>> {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let is_source =
        |file: &PathBuf| file.is_file() && !IGNORED_ENDINGS.iter().any(|end| file.to_string_lossy().ends_with(end));
    let mut inventory = Inventory::default();
    for file in if path.is_dir() { sorted(path).into_iter().filter(is_source).collect() } else { vec![path.into()] } {
        let bytes = read(&file)?;
        let is_yaml = file.extension().is_some_and(|end| end == "yml" || end == "yaml" || end == "json");
        let outcome = match yaml::documents(&bytes) {
            _ if bytes.starts_with(VAULT.as_bytes()) || bytes.starts_with(b"#!") => {
                Err("is encrypted or is a script; save the output of `ansible-inventory --list -y` and use that".into())
            }
            Ok(documents)
                if documents.first().is_some_and(|first| {
                    first.is_map() && (is_yaml || first.entries().all(|(_, group)| group.is_map()))
                }) =>
            {
                inventory.add_yaml(&documents[0])
            }
            Err(why) if is_yaml => Err(why),
            _ => inventory.add_ini(&text::decode(&bytes)),
        };
        outcome.map_err(Error::input)?;
    }
    let (mut members, mut depths) = (BTreeMap::<&str, BTreeSet<&str>>::new(), BTreeMap::from([("all", 0)]));
    let mut mentions = 0;
    for name in inventory.groups.keys().filter(|name| *name != "all") {
        let mut queue = vec![(name.as_str(), 1)];
        let mut seen = BTreeMap::new();
        while let Some((group, depth)) = queue.pop() {
            mentions += 1 + inventory.groups[group].hosts.len();
            if depth > MAX_DEPTH {
                return Err(Error::input(format!(
                    "group {name} is among its own children, or more than {MAX_DEPTH} levels deep"
                )));
            }
            if mentions > MAX_MENTIONS {
                return Err(Error::input(format!("its groups have more than {MAX_MENTIONS} members in all")));
            }
            if seen.get(group).is_some_and(|known| *known >= depth) {
                continue;
            }
            seen.insert(group, depth);
            depths.entry(group).and_modify(|known| *known = depth.max(*known)).or_insert(depth);
            inventory.groups[group]
                .hosts
                .iter()
                .for_each(|host| members.entry(host).or_default().extend([name.as_str()]));
            queue.extend(inventory.groups[group].children.iter().map(|child| (child.as_str(), depth + 1)));
        }
    }
    let layers = |group: &&'_ str| {
        let inline = inventory.groups.get(*group).map(|own| own.variables.clone()).unwrap_or_default();
        Ok((group.to_string(), [inline, from_files(&folder.join("group_vars"), group)?].map(Rc::new)))
    };
    let of_groups = depths.keys().map(layers).collect::<Result<BTreeMap<_, _>>>()?;
    let host = |name: &String| {
        let mut groups: Vec<&str> = members.get(name.as_str()).into_iter().flatten().copied().chain(["all"]).collect();
        groups.sort_by_key(|group| (depths[group], *group));
        let shared = [0, 1]
            .into_iter()
            .flat_map(|place| groups.iter().map(move |group| (group, place)))
            .map(|(group, place)| of_groups[*group][place].clone());
        let own = inventory.hosts[name].iter().cloned().chain([Rc::new(from_files(&folder.join("host_vars"), name)?)]);
        Ok(InventoryHost {
            name: name.clone(),
            layers: shared.chain(own).collect(),
            groups: groups.into_iter().map(String::from).collect(),
        })
    };
    inventory.order.iter().map(host).collect()
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let meta = fs::metadata(file).map_err(|why| Error::io("cannot read it", why))?;
    if !meta.is_file() || meta.len() > MAX_INVENTORY_BYTES {
        return Err(Error::input(format!(
            "{} is not a file of at most {} MiB",
            file.display(),
            MAX_INVENTORY_BYTES >> 20
        )));
    }
    fs::read(file).map_err(|why| Error::io(file.display(), why))
}

fn sorted(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    files
}

/// A wholly encrypted file is passed over; a reference to one of its variables then fails by name.
fn from_files(folder: &Path, name: &str) -> Result<Variables> {
    let Some(first) =
        ["", ".yml", ".yaml", ".json"].iter().map(|end| folder.join(format!("{name}{end}"))).find(|file| file.exists())
    else {
        return Ok(Variables::new());
    };
    let is_variables = |file: &PathBuf| {
        file.is_file() && file.extension().is_none_or(|end| end == "yml" || end == "yaml" || end == "json")
    };
    let mut variables = Variables::new();
    for file in if first.is_dir() { sorted(&first).into_iter().filter(is_variables).collect() } else { vec![first] } {
        let bytes = read(&file)?;
        if !bytes.starts_with(VAULT.as_bytes()) {
            let documents =
                yaml::documents(&bytes).map_err(|why| Error::input(format!("{}: {why}", file.display())))?;
            variables.extend(documents.iter().flat_map(parse::variables));
        }
    }
    Ok(variables)
}

impl InventoryHost {
    fn variable(&self, name: &str) -> Option<&str> {
        self.layers.iter().rev().find_map(|layer| layer.get(name)).map(String::as_str)
    }

    /// The first of `names` that is set. Plain references such as `{{ ip }}` are followed.
    fn value(&self, names: &[&str]) -> Result<Option<String>> {
        let Some((name, mut value)) = names.iter().find_map(|name| Some((name, self.variable(name)?.to_string())))
        else {
            return Ok(None);
        };
        let budget = environment::Budget::default();
        let lookup = |inner: &str| match inner.trim() {
            "inventory_hostname" => Some(self.name.as_str()),
            other => budget.spend(self.variable(other)?),
        };
        for _ in 0..8 {
            value =
                environment::substitute(&value.replace("}}", "\u{1}"), "{{", '\u{1}', lookup).replace('\u{1}', "}}");
        }
        match value {
            _ if value.contains(VAULT) => {
                Err(Error::input(format!("{name} of host {} is encrypted with ansible-vault", self.name)))
            }
            _ if value.contains("{{") || value.contains("{%") => Err(Error::input(format!(
                "{name} of host {} is a template that kubepki cannot evaluate: {value}",
                self.name
            ))),
            _ => Ok(Some(value)),
        }
    }

    /// `None` for this machine.
    fn target(&self) -> Result<Option<Target>> {
        if self.value(&["ansible_connection"])?.as_deref() == Some("local") {
            return Ok(None);
        }
        let invalid = |name: &str| Error::input(format!("{name} of host {} is not valid", self.name));
        let mut arguments = Vec::new();
        if let Some(key) = self.value(&["ansible_ssh_private_key_file", "ansible_private_key_file"])? {
            arguments.extend(["-i".into(), key]);
        }
        for name in ["ansible_ssh_common_args", "ansible_ssh_extra_args"] {
            arguments.extend(shlex::split(&self.value(&[name])?.unwrap_or_default()).ok_or_else(|| invalid(name))?);
        }
        Ok(Some(Target {
            host: self.value(&["ansible_ssh_host", "ansible_host"])?.unwrap_or_else(|| self.name.clone()),
            user: self.value(&["ansible_ssh_user", "ansible_user"])?,
            port: self
                .value(&["ansible_ssh_port", "ansible_port"])?
                .map(|port| port.parse().map_err(|_| invalid("ansible_port")))
                .transpose()?,
            sudo: self
                .value(&["ansible_become"])?
                .is_some_and(|text| ["true", "yes", "on", "1"].contains(&text.to_lowercase().as_str())),
            arguments,
        }))
    }

    /// As `--limit`: names, groups and `*` globs, parted by commas or colons; `!` excludes and `&` intersects.
    fn is_selected(&self, limit: &str) -> bool {
        let matches = |pattern: &str| self.groups.iter().chain([&self.name]).any(|name| fits(pattern, name));
        let parts = patterns(limit);
        let plain: Vec<_> = parts.iter().filter(|part| !part.starts_with(['!', '&'])).collect();
        (plain.is_empty() || plain.iter().any(|part| matches(part)))
            && parts.iter().filter_map(|part| part.strip_prefix('&')).all(matches)
            && !parts.iter().filter_map(|part| part.strip_prefix('!')).any(matches)
    }
}

/// Whether `name` fits a pattern with `*` in it.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    between
        .and_then(|between| middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

fn patterns(limit: &str) -> Vec<&str> {
    limit.split(if limit.contains(',') { ',' } else { ':' }).map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// The hosts of the cluster's groups; all hosts, if the inventory has none of those.
pub(super) fn targets(path: &Path, limit: Option<&str>) -> Result<Vec<(String, Option<Target>, Facts)>> {
    let mut hosts = hosts(path)?;
    let is_member = |host: &InventoryHost| {
        host.groups.iter().any(|group| CLUSTER_GROUPS.contains(&group.replace('-', "_").as_str()))
    };
    let parts = limit.map(patterns).unwrap_or_default();
    if let Some(odd) = parts.iter().find(|part| part.contains(['[', '~', '@', '?'])) {
        return Err(Error::usage(format!("the limit {odd:?} is not a name, a group or a pattern with *")));
    }
    // A limit that only takes hosts away does not bring in those outside the cluster.
    if parts.iter().all(|part| part.starts_with(['!', '&'])) && hosts.iter().any(is_member) {
        hosts.retain(is_member);
    }
    hosts.retain(|host| limit.is_none_or(|limit| host.is_selected(limit)));
    if hosts.is_empty() {
        return Err(Error::usage(limit.map_or("lists no host".into(), |limit| format!("no host matches {limit:?}"))));
    }
    let target = |host: &InventoryHost| {
        // These only add to the topology, so a template among them is no reason to stop.
        let stated = ["ip", "access_ip", "ip6", "access_ip6"]
            .iter()
            .filter_map(|name| Host::parse(&host.value(&[name]).ok()??).ip());
        Ok((
            host.name.clone(),
            host.target()?,
            Facts { addresses: stated.collect(), is_live: true, ..Facts::default() },
        ))
    };
    hosts.iter().map(target).collect()
}
