//! The value of a setting without the parts that kubepki does not use, which are where secrets hide.

use super::url::Url;
use crate::mask::MASK;

/// Takes out the user, password, path and query of each URL, and whatever was not meant to be part of the value.
pub(crate) fn without_secrets(value: &str) -> String {
    let tail = tail_start(value);
    let meant = &value[..tail.unwrap_or(value.len())];
    let last_password = meant.rfind('@');
    let (mut out, mut position) = (String::new(), 0);
    for piece in meant.split_inclusive([',', ';']) {
        let item = piece.trim_end_matches([',', ';']);
        position += piece.len();
        // A password may hold a comma. Then the items before its `@` are pieces of it, and no addresses.
        let is_before_password = !item.contains('@') && last_password.is_some_and(|at| at >= position);
        if is_before_password && meant.contains(':') && !is_address(item) && !is_path(item) {
            out += scheme_of(item);
            continue;
        }
        out += &clean_item(item, meant.contains(':'));
        out += &piece[item.len()..];
    }
    // The program takes the tail as part of the value, so the value must stay wrong.
    if tail.is_some() { format!("{out} {MASK}") } else { out }
}

/// systemd reads a comment after an assignment as part of the value, and a misplaced quote takes in further flags.
fn tail_start(value: &str) -> Option<usize> {
    for (at, mark) in value.match_indices(|c: char| c.is_whitespace() || c == '#' || c == ';') {
        let (before, after) = (&value[..at], &value[at + mark.len()..]);
        let starts_tail = match mark {
            "#" | ";" => {
                let word = after.split(char::is_whitespace).next().unwrap_or("");
                let is_in_password = before.contains(':') && word.contains('@');
                // As in `--etcd-servers-overrides=/events#URL;URL`.
                let is_separator = is_address(word.split([',', ';']).next().unwrap_or(""));
                !is_in_password && !is_separator
            }
            "\n" => !after.trim().is_empty() && !before.ends_with(','),
            _ => before.contains("$(") || after.starts_with(['#', ';', '-']) || after.starts_with("//"),
        };
        if starts_tail {
            return Some(at);
        }
    }
    None
}

fn is_path(item: &str) -> bool {
    item.starts_with(['/', '.']) && !item.contains("://")
}

fn is_address(item: &str) -> bool {
    let url = item.rsplit('=').next().unwrap_or(item);
    url[scheme_of(url).len()..].contains(':') && Url::parse(url).is_some()
}

/// All up to the end of `://`, such as `etcd1=https://`.
fn scheme_of(item: &str) -> &str {
    item.find("://").map_or("", |at| &item[..at + 3])
}

/// Without a colon anywhere in the value, an `@` is part of a name.
fn clean_item(item: &str, has_colon: bool) -> String {
    if is_path(item) || !has_colon {
        return item.into();
    }
    let scheme = Some(scheme_of(item)).filter(|scheme| !scheme.contains('@')).unwrap_or("");
    let address = item[scheme.len()..].rsplit('@').next().unwrap_or("");
    match address.split_once(['/', '?', '#']) {
        Some((host, rest)) if !scheme.is_empty() && !rest.is_empty() => format!("{scheme}{host}/{MASK}"),
        _ => format!("{scheme}{address}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_of_a_url_is_kept() {
        for (value, kept) in [
            ("https://bob:p@ss@e1:2379,https://e2:2379", "https://e1:2379,https://e2:2379"),
            ("a=https://e1:2380,b=https://bob:one,two/three@e2:2380", "a=https://e1:2380,b=https://e2:2380"),
            ("bob:secret@e1:2379", "e1:2379"),
            ("https://lb:6443/k8s?token=secret", "https://lb:6443/REDACTED"),
            ("/a.pem # was secret", "/a.pem REDACTED"),
            ("/a.pem#was secret", "/a.pem REDACTED"),
            ("https://bob:one#two;three@e1:2379", "https://e1:2379"),
            ("/a.pem --password secret", "/a.pem REDACTED"),
            ("$(fetch secret)", "$(fetch REDACTED"),
        ] {
            assert_eq!(without_secrets(value), kept);
        }
    }

    #[test]
    fn paths_names_and_lists_stay_whole() {
        for value in [
            "/etc/etcd@main/a b.pem",
            "/events#https://e1:2379;https://e2:2379",
            "/a.crt,/a.key:*.example",
            "etcd@main,peer",
            "10.96.0.0/12,fd00::/108",
            "https://[fd00::1]:6443/",
        ] {
            assert_eq!(without_secrets(value), value);
        }
    }
}
