//! A program's settings under their flag names, each with the place where it was written.

use std::sync::Arc;

use super::origin::Origin;
use super::path;
use super::url::Url;
use super::yaml::Yaml;

/// A word of a command line, the value of a variable, or the value of a setting.
#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    pub text: String,
    pub origin: Origin,
}

impl Word {
    pub fn with_text(&self, text: impl Into<String>) -> Word {
        Word { text: text.into(), origin: self.origin.clone() }
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.text.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn urls(&self) -> impl Iterator<Item = Url> {
        self.list().filter_map(Url::parse)
    }
}

/// Later entries override earlier ones, as with Go's flag packages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(Vec<(String, Word)>);

/// Pairs of a dotted YAML key and the flag that it stands for.
pub(crate) type KeyMap = &'static [(&'static str, &'static str)];

impl Settings {
    /// Takes `--name=value`, `--name value`, `--switch`, and the same with one dash.
    pub fn from_flags(words: &[Word]) -> Settings {
        let mut settings = Settings::default();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.text.strip_prefix("--").or(word.text.strip_prefix('-')) else { continue };
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let mut origin = word.origin.named(format!("--{name}"));
            let value = match attached {
                Some(value) => value,
                None => match words.next_if(|next| !next.text.starts_with('-')) {
                    Some(next) => {
                        origin.extend_to(&next.origin);
                        &next.text
                    }
                    None => "true",
                },
            };
            settings.push(name.replace('_', "-"), Word { text: value.into(), origin });
        }
        settings
    }

    /// The variables that start with `prefix`, under the flag names that they stand for. Empty ones set nothing.
    pub fn from_variables(variables: &Settings, prefix: &str) -> Settings {
        let named = variables.iter().filter(|(name, _)| variables.get(name).is_some()).filter_map(|(name, value)| {
            Some((name.strip_prefix(prefix)?.to_ascii_lowercase().replace('_', "-"), value.clone()))
        });
        Settings(named.collect())
    }

    /// Relative paths are taken from `base`, if given. A flag that ends in `*` repeats for each item of a list.
    pub fn from_yaml(document: &Yaml, keys: KeyMap, file: &Arc<str>, base: Option<&str>) -> Settings {
        let mut settings = Settings::default();
        for (key, flag) in keys {
            let value = document.at(key);
            let is_path = ["file", "certificate", "key", "authority", "kubeconfig", "-path", "-dir"]
                .iter()
                .any(|end| flag.trim_end_matches('*').ends_with(end));
            let texts =
                value.texts().map(|text| base.filter(|_| is_path).map_or(text.into(), |base| path::join(base, text)));
            let word = |text| Word { text, origin: Origin::written(file, value.span, *key) };
            match flag.strip_suffix('*') {
                Some(repeated) => texts.for_each(|text| settings.push(repeated, word(text))),
                None if value.is_null() => {}
                None => settings.push(*flag, word(texts.collect::<Vec<_>>().join(","))),
            }
        }
        settings
    }

    pub fn push(&mut self, name: impl Into<String>, value: Word) {
        self.0.push((name.into(), value));
    }

    /// `self`, overridden by `later`.
    pub fn then(mut self, later: Settings) -> Settings {
        self.0.extend(later.0);
        self
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &Word)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value in force, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&Word> {
        self.all(name).next_back().filter(|value| !value.text.is_empty())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a Word> {
        self.iter().filter(move |(own, _)| *own == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(|value| value.text.as_str())
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        self.text(name).map(|text| ["1", "t", "true", "yes", "on"].contains(&text.to_ascii_lowercase().as_str()))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// The items of a flag that takes a list and may be repeated.
    pub fn items(&self, name: &str) -> Vec<String> {
        self.all(name)
            .flat_map(Word::list)
            .map(|item| item.trim_matches('"').to_string())
            .filter(|item| !item.is_empty())
            .collect()
    }
}
