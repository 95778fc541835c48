//! `--limit`, as Ansible reads it.

use std::net::Ipv6Addr;

use regex::Regex;
use wildmatch::WildMatch;

use super::host::InventoryHost;
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct HostLimit {
    any_of: Vec<Pattern>,
    /// Written with `&`.
    all_of: Vec<Pattern>,
    /// Written with `!`.
    none_of: Vec<Pattern>,
}

/// For the name of a host or a group.
enum Pattern {
    /// It may hold `*` and `?`.
    Glob(WildMatch),
    /// Written with `~`. It must match from the start of the name.
    Regex(Regex),
}

impl Pattern {
    fn parse(text: &str) -> Result<Pattern> {
        let invalid = || {
            Error::usage(format!(
                "the limit {text:?} is not a name, a group, a pattern with * or ?, or a ~regex"
            ))
        };
        match text.strip_prefix('~') {
            Some(regex) => Regex::new(&format!("^(?:{regex})"))
                .map(Pattern::Regex)
                .map_err(|_| invalid()),
            None if text.contains('[') || text.starts_with('@') => Err(invalid()),
            None => Ok(Pattern::Glob(WildMatch::new(text))),
        }
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Pattern::Glob(glob) => glob.matches(name),
            Pattern::Regex(regex) => regex.is_match(name),
        }
    }
}

impl HostLimit {
    /// Patterns are parted by commas, or if there is none, by colons or spaces. The empty limit selects every host.
    pub fn parse(text: &str) -> Result<HostLimit> {
        let separators: &[char] = if text.contains(',') || text.parse::<Ipv6Addr>().is_ok() {
            &[',']
        } else {
            &[':', ' ']
        };
        let mut limit = HostLimit::default();
        for pattern in text.split(separators).map(str::trim) {
            if let Some(required) = pattern.strip_prefix('&') {
                limit.all_of.push(Pattern::parse(required)?);
            } else if let Some(excluded) = pattern.strip_prefix('!') {
                limit.none_of.push(Pattern::parse(excluded)?);
            } else if !pattern.is_empty() {
                limit.any_of.push(Pattern::parse(pattern)?);
            }
        }
        Ok(limit)
    }

    /// False if it only takes hosts away.
    pub fn names_hosts(&self) -> bool {
        !self.any_of.is_empty()
    }

    pub fn selects(&self, host: &InventoryHost) -> bool {
        let matches = |pattern: &Pattern| {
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
                ..InventoryHost::default()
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
        assert_eq!(selected("~p|w[0-9] c?2"), ["cp2", "w1"]);
    }
}
