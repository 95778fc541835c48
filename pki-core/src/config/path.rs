//! Paths as a node sees them: POSIX text, whatever machine kubepki runs on.

/// `path` from `base`, without `.` and doubled slashes. `..` stays, since only the node can resolve it.
pub(crate) fn join(base: &str, path: &str) -> String {
    // In nearly every call, nothing needs cleaning.
    if is_clean_and_absolute(path) {
        return path.into();
    }
    let base = if path.starts_with('/') { "" } else { base };
    let mut joined = String::with_capacity(base.len() + path.len() + 1);
    if is_clean_and_absolute(base) && is_name(path) && !path.contains('/') {
        joined.extend([base, "/", path]);
        return joined;
    }
    for part in base.split('/').chain(path.split('/')) {
        if is_name(part) {
            joined.extend(["/", part]);
        }
    }
    if joined.is_empty() {
        joined.push('/');
    }
    joined
}

/// An absolute path without `..`, as Go cleans one: by its text alone.
pub(crate) fn cleaned(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| is_name(part)) {
        if part == ".." {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("/{}", parts.join("/"))
}

fn is_name(part: &str) -> bool {
    !matches!(part, "" | ".")
}

/// It errs towards no, which only costs time.
fn is_clean_and_absolute(path: &str) -> bool {
    let needs_cleaning = |pair: &[u8]| pair == b"//" || pair == b"./";
    path.starts_with('/')
        && !path.ends_with(['/', '.'])
        && !path.as_bytes().windows(2).any(needs_cleaning)
}

pub(crate) fn parent(path: &str) -> &str {
    match last_slash(path) {
        None | Some(0) => "/",
        Some(slash) => &path[..slash],
    }
}

/// The folders above `path`, the nearest first, without the root.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let above = std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)));
    above.take_while(|folder| folder.len() > 1)
}

pub(crate) fn file_name(path: &str) -> &str {
    match last_slash(path) {
        Some(slash) => &path[slash + 1..],
        None => path,
    }
}

fn last_slash(path: &str) -> Option<usize> {
    path.bytes().rposition(|byte| byte == b'/')
}

/// What follows `folder` in `path`: empty, or starting with a slash. `None` if `path` lies elsewhere.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// Where installers keep the key of the certificate at `path`.
pub(crate) fn key_beside(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((stem, "pem")) => format!("{stem}-key.pem"),
        Some((stem, _)) => format!("{stem}.key"),
        None => format!("{path}.key"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_cleans_all_but_the_way_up() {
        assert_eq!(join("/etc", "hosts"), "/etc/hosts");
        assert_eq!(join("/etc/./pki/", "a//b/."), "/etc/pki/a/b");
        assert_eq!(join("/etc", "/var/a"), "/var/a");
        assert_eq!(join("/etc", "/var/.//a/"), "/var/a");
        assert_eq!(join("/etc", "../a"), "/etc/../a");
        assert_eq!(join("/", "a"), "/a");
        assert_eq!(join("", "."), "/");
    }

    #[test]
    fn a_path_splits_at_its_last_slash() {
        assert_eq!((parent("/a/b/c"), file_name("/a/b/c")), ("/a/b", "c"));
        assert_eq!((parent("/a"), file_name("/a")), ("/", "a"));
        assert_eq!((parent("a"), file_name("a")), ("/", "a"));
    }

    #[test]
    fn a_folder_matches_only_whole_names() {
        assert_eq!(below("/pki/a", "/pki/"), Some("/a"));
        assert_eq!(below("/pki", "/pki"), Some(""));
        assert_eq!(below("/pki", "/"), Some("/pki"));
        assert_eq!(below("/pki2/a", "/pki"), None);
    }

    #[test]
    fn a_key_is_named_after_its_certificate() {
        assert_eq!(key_beside("/pki/ca.crt"), "/pki/ca.key");
        assert_eq!(key_beside("/ssl/ca.pem"), "/ssl/ca-key.pem");
    }
}
