//! Paths as a node sees them: POSIX text, whatever machine kubepki runs on.

/// `path` from `base`, without `.` and doubled slashes. `..` stays, since only the node can resolve it.
pub(crate) fn join(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut joined = String::with_capacity(base.len() + path.len() + 1);
    for part in base.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
        joined.extend(["/", part]);
    }
    if joined.is_empty() { "/".into() } else { joined }
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty()).unwrap_or("/")
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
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
