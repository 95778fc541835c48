//! Makes [`Rule`] and [`Code`] from the registry's list, and calls each rule's checks.

use std::fmt;
use std::str::FromStr;

use super::Rule;
use crate::error::Error;

macro_rules! rules {
    ($($family:ident :: $rule:ident,)*) => {
        use self::definition::RuleDefinition;
        use crate::check::context::{CheckContext, NodeContext};
        use crate::check::diagnostic::Diagnostic;
        use crate::check::judge::Judge;

        /// A kind of fault. Its [id](Rule::id) never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Rule {
            $(
                /// [`Rule::meaning`] and `kubepki rules` say what it means.
                #[cfg_attr(feature = "unstable", schemars(description = $family::$rule::MEANING))]
                $rule,
            )*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Rule] = &[$(Rule::$rule),*];

            /// Its name in reports, JSON and ignore lists, such as `unknown-authority`.
            pub fn id(self) -> &'static str {
                match self { $(Rule::$rule => $family::$rule::ID,)* }
            }

            /// What it means.
            pub fn meaning(self) -> &'static str {
                match self { $(Rule::$rule => $family::$rule::MEANING,)* }
            }

            /// What each end logs, one line each.
            pub fn logs(self) -> impl Iterator<Item = &'static str> {
                match self { $(Rule::$rule => $family::$rule::LOGS,)* }.lines()
            }

            /// How to fix it.
            pub fn remedy(self) -> &'static str {
                match self { $(Rule::$rule => $family::$rule::FIX,)* }
            }

            /// How to fix it where `repair` cannot. `None` if [`Rule::remedy`] holds there too.
            pub(crate) fn by_hand(self) -> Option<&'static str> {
                match self { $(Rule::$rule => $family::$rule::BY_HAND,)* }
            }
        }

        /// A rule with one of its details. Each rule's own enum converts into it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code {
            $($rule($family::$rule),)*
            /// The rule is broken because a setting names the wrong file.
            WrongFile(Rule),
            /// The rule was seen to be broken on a real connection.
            #[cfg(feature = "live")]
            Observed(Rule),
        }

        impl Code {
            pub fn rule(self) -> Rule {
                match self {
                    $(Code::$rule(_) => Rule::$rule,)*
                    Code::WrongFile(rule) => rule,
                    #[cfg(feature = "live")]
                    Code::Observed(rule) => rule,
                }
            }

            pub fn detail(self) -> &'static str {
                match self {
                    $(Code::$rule(detail) => Into::into(&detail),)*
                    Code::WrongFile(_) => "wrong-file",
                    #[cfg(feature = "live")]
                    Code::Observed(_) => "observed",
                }
            }
        }

        $(impl From<$family::$rule> for Code {
            fn from(detail: $family::$rule) -> Code {
                Code::$rule(detail)
            }
        })*

        pub(super) fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
            let mut found = Vec::new();
            $(found.extend($family::$rule::check_node(node));)*
            found
        }

        pub(super) fn check_cluster(context: &CheckContext) -> Vec<Diagnostic> {
            let mut found = Vec::new();
            $(found.extend($family::$rule::check_cluster(context));)*
            found
        }

        pub(super) fn check_link(judge: &mut Judge) {
            $($family::$rule::check_link(judge);)*
        }
    };
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(id: &str) -> Result<Rule, Error> {
        match Rule::ALL.iter().find(|rule| rule.id() == id) {
            Some(rule) => Ok(*rule),
            None => Err(Error::usage(format!(
                "there is no rule {id:?}; `kubepki rules` lists them"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Rule;

    #[test]
    fn a_rule_that_advises_a_repair_says_what_to_do_without_one() {
        // Only kubepki can finish a change of its own.
        for rule in Rule::ALL
            .iter()
            .filter(|rule| **rule != Rule::InterruptedChange)
        {
            let by_hand = rule.by_hand().unwrap_or(rule.remedy());
            assert!(!by_hand.contains("kubepki repair"), "{rule}");
        }
    }

    #[test]
    fn a_rules_id_is_its_name_in_json_and_leads_back_to_it() {
        for rule in Rule::ALL {
            assert_eq!(serde_json::to_value(rule).unwrap(), rule.id());
            assert_eq!(rule.id().parse::<Rule>().unwrap(), *rule);
        }
    }
}
