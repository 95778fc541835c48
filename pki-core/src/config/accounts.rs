//! A user, from `/etc/passwd` and `/etc/group`.

use std::collections::HashSet;

use super::path;

/// Where an account keeps its files.
pub(crate) struct Home {
    pub account: String,
    pub folder: String,
    pub can_log_in: bool,
}

impl Home {
    /// kubectl's own folder.
    pub fn kube_folder(&self) -> String {
        path::join(&self.folder, ".kube")
    }
}

/// A home that several accounts share belongs to the first.
pub(crate) fn homes(passwd: &str) -> Vec<Home> {
    let mut homes = Vec::new();
    let mut seen = HashSet::new();
    for line in passwd.lines() {
        if let [name, _, _, _, _, folder, shell] = fields(line)[..]
            && folder.starts_with('/')
            && !name.starts_with('#')
            && seen.insert(path::join("/", folder))
        {
            homes.push(Home {
                account: name.into(),
                folder: path::join("/", folder),
                can_log_in: !matches!(path::file_name(shell), "nologin" | "false"),
            });
        }
    }
    homes
}

pub(crate) struct Account {
    uid: u32,
    groups: Vec<u32>,
}

impl Account {
    /// `user` is a name or a number.
    pub fn find(user: &str, passwd: &str, groups: &str) -> Option<Account> {
        for line in passwd.lines() {
            if let [name, _, uid, gid, ..] = fields(line)[..]
                && (name == user || uid == user)
            {
                let mut groups = groups_of(name, groups);
                groups.push(gid.parse().ok()?);
                return Some(Account {
                    uid: uid.parse().ok()?,
                    groups,
                });
            }
        }
        None
    }

    /// Judges by a file's mode, owner and group alone.
    pub fn may_read(&self, mode: u32, owner: u32, group: u32) -> bool {
        let bit = if self.uid == owner {
            0o400
        } else if self.groups.contains(&group) {
            0o040
        } else {
            0o004
        };
        self.uid == 0 || mode & bit != 0
    }
}

fn groups_of(user: &str, groups: &str) -> Vec<u32> {
    let mut found = Vec::new();
    for line in groups.lines() {
        if let [_, _, gid, members, ..] = fields(line)[..]
            && members.split(',').any(|member| member == user)
        {
            found.extend(gid.parse::<u32>());
        }
    }
    found
}

fn fields(line: &str) -> Vec<&str> {
    line.split(':').collect()
}

#[cfg(test)]
mod tests {
    use super::Account;

    #[test]
    fn only_the_bits_of_the_nearest_class_count() {
        let passwd = "root:x:0:0::/root:/bin/sh\netcd:x:998:997::/:/bin/false\n";
        let account = |user| Account::find(user, passwd, "ssl:x:50:www,etcd\n").unwrap();

        assert!(account("etcd").may_read(0o400, 998, 0));
        assert!(account("998").may_read(0o040, 0, 997));
        assert!(account("etcd").may_read(0o040, 0, 50));
        assert!(!account("etcd").may_read(0o640, 0, 0));
        assert!(!account("etcd").may_read(0o044, 998, 997));
        assert!(account("root").may_read(0o000, 998, 997));
        assert!(Account::find("nobody", passwd, "").is_none());
    }
}
