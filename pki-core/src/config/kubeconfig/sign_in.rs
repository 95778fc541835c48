//! The ways in which a kubeconfig's user signs in without a certificate.

use std::fmt;

use crate::config::yaml::Yaml;

/// The keys by which a user signs in without a certificate.
pub(crate) const OTHER_CREDENTIALS: [&str; 5] =
    ["token", "tokenFile", "password", "exec", "auth-provider"];
const EXEC_V1: &str = "client.authentication.k8s.io/v1";
const EXEC_BETA: &str = "client.authentication.k8s.io/v1beta1";
const EXEC_ALPHA: &str = "client.authentication.k8s.io/v1alpha1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SignIn {
    Token,
    Password,
    Plugin,
}

impl SignIn {
    pub(super) fn of(user: &Yaml) -> Option<SignIn> {
        let has = |key| !user.get(key).is_null();
        if has("exec") || has("auth-provider") {
            Some(SignIn::Plugin)
        } else if has("token") || has("tokenFile") {
            Some(SignIn::Token)
        } else if has("password") {
            Some(SignIn::Password)
        } else {
            None
        }
    }
}

impl fmt::Display for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SignIn::Token => "a token",
            SignIn::Password => "a password",
            SignIn::Plugin => "a plugin",
        })
    }
}

/// Why client-go refuses this user. The words follow "has a user with".
pub(super) fn refusal(user: &Yaml) -> Option<&'static str> {
    let has = |key| user.get(key).text().is_some();
    if has("token") && (has("username") || has("password")) {
        return Some("both a token and a username or password");
    }
    let acts_as_more = has("as-uid")
        || !user.get("as-groups").items().is_empty()
        || user.get("as-user-extra").entries().next().is_some();
    if acts_as_more && !has("as") {
        return Some("as-uid, as-groups or as-user-extra, but without as");
    }
    let exec = user.get("exec");
    if !exec.is_map() {
        return None;
    }
    let mode = exec.get("interactiveMode").text();
    let mut variables = exec.get("env").items().iter();
    if !user.get("auth-provider").is_null() {
        Some("both exec and auth-provider")
    } else if exec.get("command").text().is_none() {
        Some("an exec that names no command")
    } else if variables.any(|variable| variable.get("name").text().is_none()) {
        Some("an exec whose env has an entry without a name")
    } else if !matches!(mode, None | Some("Never" | "IfAvailable" | "Always")) {
        Some("an exec whose interactiveMode is none of Never, IfAvailable and Always")
    } else {
        match exec.get("apiVersion").text() {
            Some(EXEC_V1) if mode.is_none() => Some("an exec that sets no interactiveMode"),
            Some(EXEC_V1 | EXEC_BETA | EXEC_ALPHA) => None,
            _ => Some("an exec whose apiVersion is missing or unknown"),
        }
    }
}

/// Older components still take such a plugin.
pub(super) fn has_alpha_plugin(user: &Yaml) -> bool {
    user.at("exec.apiVersion").text() == Some(EXEC_ALPHA)
}
