//! Command lines, as Go's flag packages read them.

use super::settings::{ConfigValue, Settings};

/// What `strconv.ParseBool` takes.
const BOOLEANS: [&str; 12] = [
    "1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlagKind {
    /// It takes a value only after `=`.
    Switch,
    /// It takes the next word, even one that looks like a flag.
    Valued,
    Unknown,
}

/// A word of a command line for which the program would not start.
#[derive(Clone, Debug)]
pub(crate) struct Slip {
    pub word: ConfigValue,
    pub kind: SlipKind,
}

/// Each name is that of a flag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SlipKind {
    /// It is neither a flag nor the value of one.
    Stray,
    AfterSwitch(String),
    NotBoolean(String),
    NoValue(String),
}

pub(crate) fn is_boolean(text: &str) -> bool {
    BOOLEANS.contains(&text)
}

impl Settings {
    /// Takes `--name=value`, `--name value`, `--switch`, and the same with one dash. Other words are passed over.
    pub fn from_flags(words: &[ConfigValue]) -> Settings {
        let mut settings = Settings::from_command_line(words, |_| FlagKind::Unknown);
        settings.slips.clear();
        settings
    }

    /// The same, with its slips. It reads on past them, and takes the flags as they were meant.
    pub fn from_command_line(
        words: &[ConfigValue],
        kind_of: impl Fn(&str) -> FlagKind,
    ) -> Settings {
        let mut settings = Settings::default();
        let mut slips = Vec::new();
        let mut slip = |word: &ConfigValue, kind| {
            let word = word.clone();
            slips.push(Slip { word, kind });
        };
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let flag = word.text.strip_prefix("--").or(word.text.strip_prefix('-'));
            let Some(flag) = flag.filter(|flag| !flag.is_empty()) else {
                // `--` ends the flags, which is harmless only at the end.
                if word.text != "--" || words.peek().is_some() {
                    slip(word, SlipKind::Stray);
                }
                continue;
            };
            let (written, attached_value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (flag, None),
            };
            let name = written.replace('_', "-");
            let kind = kind_of(&name);
            let mut origin = word.origin.named(format!("--{written}"));
            let is_value =
                |next: &&ConfigValue| kind == FlagKind::Valued || !next.text.starts_with('-');
            let value = if let Some(value) = attached_value {
                if kind == FlagKind::Switch && !is_boolean(value) {
                    slip(&word.with_text(value), SlipKind::NotBoolean(name.clone()));
                }
                value
            } else if let Some(next) = words.next_if(is_value) {
                if kind == FlagKind::Switch {
                    slip(next, SlipKind::AfterSwitch(name.clone()));
                }
                origin.extend_to(&next.origin);
                &next.text
            } else if kind == FlagKind::Valued {
                slip(word, SlipKind::NoValue(name.clone()));
                ""
            } else {
                "true"
            };
            settings.push(name, ConfigValue::new(value, origin));
        }
        settings.slips = slips;
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::words;

    #[test]
    fn a_flag_has_its_value_attached_or_next_or_is_a_switch() {
        let flags = Settings::from_flags(&words("etcd --a=1=2 -b 2 --c --d_e=3 stray --f"));
        assert_eq!(
            flags.assignments(),
            ["a=1=2", "b=2", "c=true", "d-e=3", "f=true"]
        );
    }

    #[test]
    fn what_go_would_refuse_is_noted() {
        let slips_in = |line| {
            let flags = Settings::from_command_line(&words(line), |name| match name {
                "on" => FlagKind::Switch,
                "name" => FlagKind::Valued,
                _ => FlagKind::Unknown,
            });
            Vec::from_iter(flags.slips.into_iter().map(|slip| slip.kind))
        };
        assert_eq!(slips_in("--on --on=F --name -a --other b --other --"), []);
        assert_eq!(slips_in("--on true"), [SlipKind::AfterSwitch("on".into())]);
        assert_eq!(slips_in("--on=yes"), [SlipKind::NotBoolean("on".into())]);
        assert_eq!(slips_in("--name --other b"), [SlipKind::Stray]);
        assert_eq!(slips_in("--name"), [SlipKind::NoValue("name".into())]);
    }
}
