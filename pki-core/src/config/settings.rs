//! A program's settings under their flag names, each with the place where it was written.

use std::sync::Arc;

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

    /// `None` unless it is a scalar with some text. `name` is what a report calls the setting.
    pub(super) fn from_yaml(scalar: &Yaml, file: &Arc<str>, name: &str) -> Option<ConfigValue> {
        Some(ConfigValue::new(
            scalar.text()?,
            Origin::written(file, scalar.span, name),
        ))
    }

    /// The scalars of a list.
    pub(super) fn from_yaml_list(list: &Yaml, file: &Arc<str>) -> Vec<ConfigValue> {
        list.items()
            .iter()
            .filter_map(|item| ConfigValue::from_yaml(item, file, ""))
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
pub(crate) struct Settings(Vec<(String, ConfigValue)>);

/// Pairs of a dotted YAML key and the flag that it stands for. A list becomes one value with commas, unless the flag
/// is followed by `*`: then the flag is repeated for each item.
pub(crate) type KeyMap = &'static [(&'static str, &'static str)];

impl Settings {
    /// Takes `--name=value`, `--name value`, `--switch`, and the same with one dash.
    pub fn from_flags(words: &[ConfigValue]) -> Settings {
        let mut settings = Settings::default();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.text.strip_prefix("--").or(word.text.strip_prefix('-')) else {
                continue;
            };
            let (name, attached_value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (flag, None),
            };
            let mut origin = word.origin.named(format!("--{name}"));
            let value = if let Some(value) = attached_value {
                value
            } else if let Some(next) = words.next_if(|next| !next.text.starts_with('-')) {
                origin.extend_to(&next.origin);
                &next.text
            } else {
                "true"
            };
            settings.push(name.replace('_', "-"), ConfigValue::new(value, origin));
        }
        settings
    }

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
        self.0.push((name.into(), value));
    }

    /// Adds a word of the form `NAME=value`, and passes over any other.
    pub(super) fn push_assignment(&mut self, word: &ConfigValue) {
        if let Some((name, value)) = word.text.split_once('=') {
            self.push(name, ConfigValue::new(value, word.origin.named(name)));
        }
    }

    /// `self`, overridden by `later`.
    pub fn then(mut self, later: Settings) -> Settings {
        self.0.extend(later.0);
        self
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &ConfigValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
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
        Some(matches!(text.as_str(), "1" | "t" | "true" | "yes" | "on"))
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
    fn a_flag_has_its_value_attached_or_next_or_is_a_switch() {
        let flags = Settings::from_flags(&words("etcd --a=1=2 -b 2 --c --d_e=3 stray --f"));
        assert_eq!(
            flags.assignments(),
            ["a=1=2", "b=2", "c=true", "d-e=3", "f=true"]
        );
    }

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
