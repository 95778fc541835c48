//! What a path says about a file: whether it is worth reading, and whether it is a backup.

use crate::config::path;

pub(super) const CNI_FOLDER: &str = "/etc/cni/net.d";
/// Reading these could block, or they hold only programs and logs.
const NEVER_READ: [&str; 10] = [
    "/proc",
    "/sys",
    "/dev",
    "/var/log",
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/libexec",
    "/usr/local/bin",
];
const LIKELY_NAMES: [&str; 10] = [
    "crt", "cer", "pem", "ca", "conf", "cfg", "env", "token", "yaml", "json",
];
const BACKUP_WORDS: [&str; 8] = [
    "bak", "bk", "old", "orig", "save", "rpmsave", "tmp", "expired",
];

/// The absolute paths in a unit, a script or a configuration file of any format, comments aside.
pub(super) fn paths_in(text: &str) -> Vec<&str> {
    let ends_path = |c: char| !c.is_alphanumeric() && !"/._-+@~".contains(c);
    let mut paths = Vec::new();
    for line in text.lines() {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        for word in line.split(ends_path) {
            // systemd marks an optional file with a dash.
            let word = word.trim_start_matches('-');
            // Two slashes are what is left of a URL.
            if word.starts_with('/') && !word.starts_with("//") {
                paths.push(word);
            }
        }
    }
    paths
}

pub(super) fn may_read(file: &str) -> bool {
    NEVER_READ
        .iter()
        .all(|folder| path::below(file, folder).is_none())
}

/// Whether a file of this name may hold a certificate or a token, or name a file that does.
pub(super) fn is_likely_name(name: &str) -> bool {
    LIKELY_NAMES.iter().any(|part| name.contains(part))
}

pub(super) fn is_of_network_plugin(file: &str) -> bool {
    path::below(file, CNI_FOLDER).is_some()
}

/// By its name or its folder's: `ca.crt.bak`, `admin.conf.2024-05-01`, `pki-old/ca.crt`. Not `backup-client.crt`.
pub(super) fn is_backup(file: &str) -> bool {
    let name = path::file_name(file);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let says_backup = |text| words(text).any(|word| word.starts_with("backup"));
    words(file).any(|word| BACKUP_WORDS.contains(&word.as_str()))
        || says_backup(path::parent(file))
        || says_backup(extension)
        || extension.starts_with(|c: char| c.is_ascii_digit())
        || name.ends_with('~')
}

/// The runs of letters, in lower case.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphabetic())
        .map(str::to_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_any_syntax_and_not_in_comments_or_urls() {
        let text = "EnvironmentFile=-/etc/default/a\n  # CA=/commented\n\
                    {\"ca\": \"/pki/ca.pem\", \"url\": \"https://host/path\"} relative/file";
        assert_eq!(paths_in(text), ["/etc/default/a", "/pki/ca.pem"]);
    }

    #[test]
    fn backups_are_known_by_their_names_and_folders() {
        for file in [
            "/p/ca.crt.bak",
            "/p/admin.conf.2024-05-01",
            "/pki-OLD/ca.crt",
            "/backups/ca.crt",
            "/p/ca.backup",
            "/p/ca.crt~",
        ] {
            assert!(is_backup(file), "{file}");
        }
        for file in ["/p/ca.crt", "/p/backup-client.crt", "/folder/ca.crt"] {
            assert!(!is_backup(file), "{file}");
        }
    }

    #[test]
    fn only_whole_folder_names_are_never_read() {
        assert!(!may_read("/proc/kmsg"));
        assert!(may_read("/process/ca.crt"));
    }
}
