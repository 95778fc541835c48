//! Tells a kubeconfig from other files by its content, even if it is damaged.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::config::yaml::Yaml;
use crate::mask::pattern;

static TELLING_KEYS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)(?:^|[{,])[ \t]*["']?(current-context|clusters|contexts|users|certificate-authority-data|client-certificate-data)["']?[ \t]*:"#,
    )
});

/// The keys that begin a server, a context and a login.
static ENTRIES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        "server",
        "context",
        "client-key|client-key-data|token|tokenFile|password|exec|auth-provider",
    ]
    .map(|keys| pattern(&format!(r#"(^|[\s{{,"'])({keys})["']?\s*:"#)))
});

pub(crate) fn is_kubeconfig(document: &Yaml) -> bool {
    let lists = |list, kind| {
        let mut items = document.get(list).items().iter();
        items.any(|item| item.get(kind).is_map())
    };
    document.entries().any(|(key, _)| key == "current-context")
        || lists("clusters", "cluster")
        || lists("contexts", "context")
        || lists("users", "user")
}

/// For text that does not parse. Other files have one of these keys, but hardly two.
pub(crate) fn resembles_kubeconfig(text: &str) -> bool {
    let mut keys = HashSet::new();
    for found in TELLING_KEYS.captures_iter(text) {
        keys.extend(found.get(1).map(|key| key.as_str()));
    }
    keys.len() > 1
}

/// Whether the text holds more than one server, context or login.
pub(crate) fn has_several_entries(text: &str) -> bool {
    count_entries(text).iter().any(|count| *count > 1)
}

/// How many servers, contexts and logins the text holds. It need not parse.
pub(crate) fn count_entries(text: &str) -> [usize; 3] {
    ENTRIES.each_ref().map(|keys| keys.find_iter(text).count())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::yaml;

    #[test]
    fn other_files_with_users_or_contexts_are_no_kubeconfigs() {
        for text in [
            "users: [{name: ann, shell: /bin/sh}]",
            "{context: a, contexts: {a: {ca: b}}}",
            "data:\n  kubeconfig: |\n    current-context: a\n    clusters: []",
        ] {
            assert!(!is_kubeconfig(&yaml::document(text)), "{text}");
        }
        assert!(is_kubeconfig(&yaml::document("clusters: [{cluster: {}}]")));
    }

    #[test]
    fn a_damaged_one_is_known_by_its_keys() {
        assert!(resembles_kubeconfig("clusters:\n\t- [\nusers:"));
        assert!(resembles_kubeconfig(r#"{"clusters": [], "users": ["#));
        assert!(!resembles_kubeconfig(
            "Set current-context: first.\nusers: ["
        ));
    }
}
