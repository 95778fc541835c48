//! The value of a setting without the parts that kubepki does not use, which are where secrets hide.

use super::url::Url;
use crate::mask::MASK;

const LIST_SEPARATORS: [char; 2] = [',', ';'];

/// Takes out the user, password, path and query of each URL, and whatever was not meant to be part of the value.
pub(crate) fn without_secrets(value: &str) -> String {
    match unintended_tail(value) {
        // The program takes the tail as part of the value, so the value must stay wrong.
        Some(start) => format!("{} {MASK}", clean_list(&value[..start])),
        None => clean_list(value),
    }
}

fn clean_list(list: &str) -> String {
    // Without a colon there is no URL and no password, and an `@` is part of a name.
    if !list.contains(':') {
        return list.into();
    }
    let last_at_sign = list.rfind('@');
    let mut cleaned = String::new();
    let mut end = 0;
    for piece in list.split_inclusive(LIST_SEPARATORS) {
        end += piece.len();
        let item = piece.trim_end_matches(LIST_SEPARATORS);
        let separator = &piece[item.len()..];
        // A password may hold a separator, so what looks like an item may be the first part of one.
        let is_before_at_sign = !item.contains('@') && last_at_sign.is_some_and(|at| at >= end);
        if is_before_at_sign && !is_address(item) && !is_path(item) {
            cleaned += scheme_of(item);
        } else {
            cleaned += &clean_item(item);
            cleaned += separator;
        }
    }
    cleaned
}

fn clean_item(item: &str) -> String {
    if is_path(item) {
        return item.into();
    }
    let mut scheme = scheme_of(item);
    if scheme.contains('@') {
        scheme = "";
    }
    let address = item[scheme.len()..].rsplit('@').next().unwrap_or("");
    match address.split_once(['/', '?', '#']) {
        Some((host, rest)) if !scheme.is_empty() && !rest.is_empty() => {
            format!("{scheme}{host}/{MASK}")
        }
        _ => format!("{scheme}{address}"),
    }
}

/// Where the text starts that got into the value by accident: systemd reads a comment after an assignment as part of
/// the value, and a misplaced quote takes in further flags.
fn unintended_tail(value: &str) -> Option<usize> {
    for (index, c) in value.char_indices() {
        let before = &value[..index];
        let after = &value[index + c.len_utf8()..];
        let starts_tail = match c {
            '#' | ';' => starts_comment(before, after),
            // A list may go on after a comma.
            '\n' => !after.trim().is_empty() && !before.ends_with(','),
            _ if c.is_whitespace() => {
                let is_in_command = before.contains("$(");
                is_in_command || after.starts_with(['#', ';', '-']) || after.starts_with("//")
            }
            _ => false,
        };
        if starts_tail {
            return Some(index);
        }
    }
    None
}

/// Whether a `#` or `;` between these two starts a comment.
fn starts_comment(before: &str, after: &str) -> bool {
    let next_word = after.split(char::is_whitespace).next().unwrap_or("");
    let next_item = next_word.split(LIST_SEPARATORS).next().unwrap_or("");
    let is_in_password = before.contains(':') && next_word.contains('@');
    // As in `--etcd-servers-overrides=/events#URL;URL`.
    let is_separator = is_address(next_item);
    !is_in_password && !is_separator
}

fn is_path(item: &str) -> bool {
    item.starts_with(['/', '.']) && !item.contains("://")
}

/// Whether it is a host with a port, with or without `name=` and a scheme before it.
fn is_address(item: &str) -> bool {
    let url = item.rsplit('=').next().unwrap_or(item);
    url[scheme_of(url).len()..].contains(':') && Url::parse(url).is_some()
}

/// All up to the end of `://`, such as `etcd1=https://`. Empty if there is none.
fn scheme_of(item: &str) -> &str {
    match item.find("://") {
        Some(start) => &item[..start + "://".len()],
        None => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_of_a_url_is_kept() {
        for (value, kept) in [
            (
                "https://bob:p@ss@e1:2379,https://e2:2379",
                "https://e1:2379,https://e2:2379",
            ),
            (
                "a=https://e1:2380,b=https://bob:one,two/three@e2:2380",
                "a=https://e1:2380,b=https://e2:2380",
            ),
            ("bob:secret@e1:2379", "e1:2379"),
            (
                "https://lb:6443/k8s?token=secret",
                "https://lb:6443/REDACTED",
            ),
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
