//! A program's settings under their flag names, each with the place where it was written.

use std::collections::HashSet;
use std::sync::Arc;

use super::flags::Slip;
use super::path;
use super::url::Url;
use super::yaml::Yaml;
use crate::model::Origin;

/// A flag whose name ends with one of these takes a path.
const PATH_FLAG_ENDINGS: [&str; 7] = [
    "file",
    "certificate",
    "key",
    "authority",
    "kubeconfig",
    "-path",
    "-dir",
];

/// A word of a command line, the value of a variable, or the value of a setting.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigValue {
    pub text: String,
    pub origin: Origin,
}

impl ConfigValue {
    pub fn new(text: impl Into<String>, origin: Origin) -> ConfigValue {
        ConfigValue {
            text: text.into(),
            origin,
        }
    }

    /// The scalars of a list, empty ones too.
    pub(super) fn from_yaml_list(list: &Yaml, file: &Arc<str>) -> Vec<ConfigValue> {
        list.items()
            .iter()
            .map(|item| {
                let origin = Origin::written(file, item.span, "");
                ConfigValue::new(item.text().unwrap_or(""), origin)
            })
            .collect()
    }

    /// Other text from the same place.
    pub fn with_text(&self, text: impl Into<String>) -> ConfigValue {
        ConfigValue::new(text, self.origin.clone())
    }

    /// The items between its commas.
    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }

    pub fn urls(&self) -> impl Iterator<Item = Url> {
        self.list().filter_map(Url::parse)
    }
}

/// Flags or variables by name. Later entries override earlier ones, as with Go's flag packages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    entries: Vec<(String, ConfigValue)>,
    /// What the flag package would refuse in the command line that these come from.
    pub slips: Vec<Slip>,
}

/// Pairs of a dotted YAML key and the flag that it stands for. A list becomes one value with commas, unless the flag
/// is followed by `*`: then the flag is repeated for each item.
pub(crate) type KeyMap = &'static [(&'static str, &'static str)];

impl Settings {
    /// The variables that start with `prefix`, under the flag names that they stand for. Empty ones set nothing.
    pub fn from_variables(variables: &Settings, prefix: &str) -> Settings {
        let mut settings = Settings::default();
        for (name, value) in variables.iter() {
            if let Some(flag) = name.strip_prefix(prefix)
                && variables.get(name).is_some()
            {
                settings.push(flag.to_ascii_lowercase().replace('_', "-"), value.clone());
            }
        }
        settings
    }

    /// The `keys` of a settings file. Relative paths start from `base`, if it is given.
    pub fn from_yaml(
        document: &Yaml,
        keys: KeyMap,
        file: &Arc<str>,
        base: Option<&str>,
    ) -> Settings {
        let mut settings = Settings::default();
        for (key, marked_flag) in keys {
            let value = document.at(key);
            if value.is_null() {
                continue;
            }
            let flag = marked_flag.trim_end_matches('*');
            let is_path = PATH_FLAG_ENDINGS
                .iter()
                .any(|ending| flag.ends_with(ending));
            let mut items = Vec::new();
            for text in value.texts() {
                items.push(match base {
                    Some(base) if is_path => path::join(base, text),
                    _ => text.to_string(),
                });
            }
            let origin = Origin::written(file, value.span, *key);
            if marked_flag.ends_with('*') {
                for item in items {
                    settings.push(flag, ConfigValue::new(item, origin.clone()));
                }
            } else {
                settings.push(flag, ConfigValue::new(items.join(","), origin));
            }
        }
        settings
    }

    pub fn push(&mut self, name: impl Into<String>, value: ConfigValue) {
        self.entries.push((name.into(), value));
    }

    /// Adds a word of the form `NAME=value`, and passes over any other.
    pub fn push_assignment(&mut self, word: &ConfigValue) {
        if let Some((name, value)) = word.text.split_once('=') {
            self.push(name, ConfigValue::new(value, word.origin.named(name)));
        }
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&str, &ConfigValue) -> bool) {
        self.entries.retain(|(name, value)| is_kept(name, value));
    }

    /// `self`, overridden by `later`.
    pub fn then(mut self, later: Settings) -> Settings {
        self.entries.extend(later.entries);
        self.slips.extend(later.slips);
        self
    }

    /// `self` without any value of the names that `later` sets, and then `later`.
    pub fn replaced_by(mut self, later: Settings) -> Settings {
        let names: HashSet<&str> = later.iter().map(|(name, _)| name).collect();
        self.entries
            .retain(|(name, _)| !names.contains(name.as_str()));
        self.then(later)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &ConfigValue)> {
        self.entries
            .iter()
            .map(|(name, value)| (name.as_str(), value))
    }

    /// The value in force, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&ConfigValue> {
        let last = self.all(name).next_back()?;
        (!last.text.is_empty()).then_some(last)
    }

    /// Every value that was given for `name`, in order.
    pub fn all<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a ConfigValue> {
        self.iter()
            .filter(move |(key, _)| *key == name)
            .map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(|value| value.text.as_str())
    }

    /// `None` if it is not set.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let text = self.text(name)?.to_ascii_lowercase();
        Some(matches!(
            text.as_str(),
            "1" | "t" | "true" | "y" | "yes" | "on"
        ))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// The items of a flag that takes a list and may be repeated.
    pub fn items(&self, name: &str) -> Vec<String> {
        let mut items = Vec::new();
        for item in self.all(name).flat_map(ConfigValue::list) {
            let unquoted = item.trim_matches('"');
            if !unquoted.is_empty() {
                items.push(unquoted.to_string());
            }
        }
        items
    }
}

#[cfg(test)]
impl Settings {
    /// Every entry as `name=value`.
    pub(super) fn assignments(&self) -> Vec<String> {
        self.iter()
            .map(|(name, value)| format!("{name}={}", value.text))
            .collect()
    }

    /// The part of `file_text` that the span of a setting covers.
    pub(super) fn source_of<'t>(&self, name: &str, file_text: &'t str) -> &'t str {
        let written = self.get(name).unwrap().origin.as_written().unwrap();
        &file_text[written.span.within(file_text)]
    }
}

/// The words between the spaces of `line`.
#[cfg(test)]
pub(super) fn words(line: &str) -> Vec<ConfigValue> {
    line.split(' ')
        .map(|word| ConfigValue::new(word, Origin::default()))
        .collect()
}

#[cfg(test)]
pub(super) fn texts(values: &[ConfigValue]) -> Vec<&str> {
    values.iter().map(|value| value.text.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::yaml;

    #[test]
    fn the_last_value_wins_even_if_it_is_empty() {
        let flags = Settings::from_flags(&words("--a=1 --a=2 --b=1 --b= --c=FALSE --d=T"));
        assert_eq!(flags.text("a"), Some("2"));
        assert_eq!(flags.text("b"), None);
        assert_eq!(flags.switch("b"), None);
        assert_eq!(flags.switch("c"), Some(false));
        assert_eq!(flags.switch("d"), Some(true));
    }

    #[test]
    fn a_repeated_list_adds_up() {
        let flags = Settings::from_flags(&words(r#"--names=a,,b --names="" --names="c""#));
        assert_eq!(flags.items("names"), ["a", "b", "c"]);
    }

    #[test]
    fn variables_become_flags() {
        let mut variables = Settings::default();
        for word in words("ETCD_CERT_FILE=/a OTHER=1 ETCD_NAME=e1 ETCD_NAME=") {
            variables.push_assignment(&word);
        }
        assert_eq!(
            Settings::from_variables(&variables, "ETCD_").assignments(),
            ["cert-file=/a"]
        );
    }

    #[test]
    fn keys_of_a_settings_file_become_flags() {
        let document = yaml::document("tls: {cert: a.crt, names: [a, b]}\nkeys: [c.pub, /d.pub]");
        let keys = &[
            ("tls.cert", "cert-file"),
            ("tls.names", "names"),
            ("keys", "key-file*"),
            ("absent", "absent"),
        ];
        let settings = Settings::from_yaml(&document, keys, &"/etc/a.yaml".into(), Some("/etc"));
        assert_eq!(
            settings.assignments(),
            [
                "cert-file=/etc/a.crt",
                "names=a,b",
                "key-file=/etc/c.pub",
                "key-file=/d.pub"
            ]
        );
    }
}
