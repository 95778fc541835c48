//! `--limit`, as Ansible reads it.

use wildmatch::WildMatch;

use super::host::InventoryHost;
use crate::error::{Error, Result};

/// Each pattern is the name of a host or a group, and may hold `*`.
#[derive(Default)]
pub(super) struct HostLimit {
    any_of: Vec<WildMatch>,
    /// Written with `&`.
    all_of: Vec<WildMatch>,
    /// Written with `!`.
    none_of: Vec<WildMatch>,
}

impl HostLimit {
    /// Patterns are parted by commas, or if there is none, by colons. The empty limit selects every host.
    pub fn parse(text: &str) -> Result<HostLimit> {
        let separator = if text.contains(',') { ',' } else { ':' };
        let mut limit = HostLimit::default();
        for pattern in text.split(separator).map(str::trim) {
            if pattern.contains(['[', '~', '@', '?']) {
                return Err(Error::usage(format!(
                    "the limit {pattern:?} is not a name, a group or a pattern with *"
                )));
            }
            if let Some(required) = pattern.strip_prefix('&') {
                limit.all_of.push(WildMatch::new(required));
            } else if let Some(excluded) = pattern.strip_prefix('!') {
                limit.none_of.push(WildMatch::new(excluded));
            } else if !pattern.is_empty() {
                limit.any_of.push(WildMatch::new(pattern));
            }
        }
        Ok(limit)
    }

    /// False if it only takes hosts away.
    pub fn names_hosts(&self) -> bool {
        !self.any_of.is_empty()
    }

    pub fn selects(&self, host: &InventoryHost) -> bool {
        let matches = |pattern: &WildMatch| {
            pattern.matches(&host.name) || host.groups.iter().any(|group| pattern.matches(group))
        };
        (self.any_of.is_empty() || self.any_of.iter().any(matches))
            && self.all_of.iter().all(matches)
            && !self.none_of.iter().any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(limit: &str) -> Vec<&'static str> {
        let limit = HostLimit::parse(limit).unwrap();
        let mut names = Vec::new();
        for (name, group) in [("cp1", "etcd"), ("cp2", "etcd"), ("w1", "workers")] {
            let host = InventoryHost {
                name: name.into(),
                groups: [group.into()].into(),
                layers: Vec::new(),
            };
            if limit.selects(&host) {
                names.push(name);
            }
        }
        names
    }

    #[test]
    fn patterns_add_intersect_and_exclude() {
        assert_eq!(selected(""), ["cp1", "cp2", "w1"]);
        assert_eq!(selected("cp2, workers"), ["cp2", "w1"]);
        assert_eq!(selected("*1:&etcd"), ["cp1"]);
        assert_eq!(selected("!c*"), ["w1"]);
    }
}
