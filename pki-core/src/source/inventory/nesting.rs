//! Which groups each host is in, counting the groups above its own.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Inventory, MAX_MENTIONS};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 64;
/// The group above all others.
pub(super) const ALL: &str = "all";
/// The hosts that are in no other group.
pub(super) const UNGROUPED: &str = "ungrouped";

pub(super) struct Nesting<'i> {
    inventory: &'i Inventory,
    groups_by_host: BTreeMap<&'i str, BTreeSet<&'i str>>,
    /// The longest way down to each group. A deeper group's variables override a shallower one's.
    depths: BTreeMap<&'i str, usize>,
    mentions: usize,
}

impl<'i> Nesting<'i> {
    pub fn of(inventory: &'i Inventory) -> Result<Nesting<'i>> {
        let mut nesting = Nesting {
            inventory,
            groups_by_host: BTreeMap::new(),
            depths: BTreeMap::from([(ALL, 0), (UNGROUPED, 1)]),
            mentions: 0,
        };
        for name in inventory.groups.keys() {
            if name != ALL {
                nesting.descend(name)?;
            }
        }
        Ok(nesting)
    }

    /// Makes the hosts of `top`, and of every group below it, members of `top`.
    fn descend(&mut self, top: &'i str) -> Result<()> {
        let inventory = self.inventory;
        let mut pending = vec![(top, 1)];
        let mut visited_at = BTreeMap::new();
        while let Some((name, depth)) = pending.pop() {
            let group = &inventory.groups[name];
            self.mentions += 1 + group.hosts.len();
            if depth > MAX_DEPTH {
                return Err(Error::input(format!(
                    "group {top} is among its own children, or more than {MAX_DEPTH} levels deep"
                )));
            }
            if self.mentions > MAX_MENTIONS {
                return Err(Error::input(format!(
                    "its groups have more than {MAX_MENTIONS} members in all"
                )));
            }
            if visited_at.get(name).is_some_and(|known| *known >= depth) {
                continue;
            }
            visited_at.insert(name, depth);
            let deepest = self.depths.entry(name).or_default();
            *deepest = depth.max(*deepest);
            for host in &group.hosts {
                self.groups_by_host.entry(host).or_default().insert(top);
            }
            for child in &group.children {
                pending.push((child, depth + 1));
            }
        }
        Ok(())
    }

    pub fn all_groups(&self) -> impl Iterator<Item = &'i str> {
        self.depths.keys().copied()
    }

    /// In the order in which Ansible applies their variables: by depth, priority and name.
    pub fn groups_of(&self, host: &str) -> Vec<&'i str> {
        let mut groups = vec![ALL];
        if let Some(others) = self.groups_by_host.get(host) {
            groups.extend(others.iter().filter(|group| **group != UNGROUPED));
        }
        if groups.len() == 1 {
            groups.push(UNGROUPED);
        }
        groups.sort_by_key(|name| {
            let group = self.inventory.groups.get(*name);
            let priority = group.and_then(|group| group.priority).unwrap_or(1);
            (self.depths[name], priority, *name)
        });
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::inventory::model::Variables;

    #[test]
    fn a_parent_comes_before_its_child() {
        let mut inventory = Inventory::default();
        inventory
            .add_hosts("etcd", "cp1", Variables::new())
            .unwrap();
        inventory.add_child("k8s", "etcd");
        let nesting = Nesting::of(&inventory).unwrap();
        assert_eq!(nesting.groups_of("cp1"), ["all", "k8s", "etcd"]);
    }

    #[test]
    fn a_circle_of_groups_is_refused() {
        let mut inventory = Inventory::default();
        inventory.add_child("a", "b");
        inventory.add_child("b", "a");
        assert_eq!(
            Nesting::of(&inventory).err().unwrap().to_string(),
            "group a is among its own children, or more than 64 levels deep"
        );
    }
}
