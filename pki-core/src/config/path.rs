//! Paths as a node sees them: POSIX text, whatever machine kubepki runs on.

/// `path` from `base`, without `.` and doubled slashes. `..` stays, since only the node can resolve it.
pub(crate) fn join(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut joined = String::with_capacity(base.len() + path.len() + 1);
    // Nearly every call has one plain name to add to a plain folder.
    if base.len() > 1 && is_plain(base) && !matches!(path, "" | ".") && !path.contains('/') {
        joined.extend([base, "/", path]);
        return joined;
    }
    for part in base.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
        joined.extend(["/", part]);
    }
    if joined.is_empty() { "/".into() } else { joined }
}

fn is_plain(path: &str) -> bool {
    path.starts_with('/')
        && !path.ends_with(['/', '.'])
        && !path.as_bytes().windows(2).any(|pair| pair == b"//" || pair == b"./")
}

pub(crate) fn parent(path: &str) -> &str {
    last_slash(path).filter(|at| *at > 0).map_or("/", |at| &path[..at])
}

pub(crate) fn file_name(path: &str) -> &str {
    last_slash(path).map_or(path, |at| &path[at + 1..])
}

fn last_slash(path: &str) -> Option<usize> {
    path.bytes().rposition(|byte| byte == b'/')
}

/// What follows `folder` in `path`: empty, or starting with a slash.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Where installers keep the key of the certificate at `path`.
pub(crate) fn key_beside(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((stem, "pem")) => format!("{stem}-key.pem"),
        Some((stem, _)) => format!("{stem}.key"),
        None => format!("{path}.key"),
    }
}
