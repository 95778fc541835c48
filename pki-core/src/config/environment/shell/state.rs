//! What a shell knows at one point of a script.

use std::collections::BTreeMap;

use crate::config::environment::expand::{Budget, unknown};
use crate::config::settings::{ConfigValue, Settings};

#[derive(Default)]
pub(crate) struct Shell {
    /// `$0`, `$1` and so on. Empty if they are not known.
    pub arguments: Vec<ConfigValue>,
    pub working_directory: String,
    pub host_name: Option<String>,
    /// If so, a variable that nothing has set is empty, and not unknown.
    pub knows_every_variable: bool,
    /// Something that could not be read may have exported variables.
    pub has_unread_exports: bool,
    /// After `set -a`.
    pub(super) exports_all: bool,
    pub(super) budget: Budget,
    variables: BTreeMap<String, Variable>,
    /// Every assignment so far, in order.
    assignments: Settings,
    /// The outermost first.
    branches: Vec<Branch>,
    open_functions: usize,
}

#[derive(Default)]
struct Variable {
    /// An array may have any number.
    values: Vec<ConfigValue>,
    is_exported: bool,
}

/// Commands that may not run.
struct Branch {
    kind: BranchKind,
    /// The variables that it has given other values.
    changed: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BranchKind {
    /// What follows `&&` or `||`.
    List,
    Block,
    Function,
}

impl Shell {
    pub fn new(environment: &Settings) -> Shell {
        let mut shell = Shell::default();
        for (name, value) in environment.iter() {
            let variable = Variable {
                values: vec![value.clone()],
                is_exported: true,
            };
            shell.variables.insert(name.into(), variable);
        }
        shell
    }

    /// What a program gets that is started now.
    pub fn environment(&self) -> Settings {
        let mut environment = Settings::default();
        for (name, variable) in &self.variables {
            if variable.is_exported
                && let [value] = &variable.values[..]
            {
                environment.push(name, value.clone());
            }
        }
        environment
    }

    pub(super) fn into_assignments(self) -> Settings {
        self.assignments
    }

    pub(super) fn values(&self, name: &str) -> Option<&[ConfigValue]> {
        Some(&self.variables.get(name)?.values)
    }

    pub(super) fn assign(&mut self, name: &str, values: Vec<ConfigValue>) {
        if let [value] = &values[..] {
            self.assignments.push(name, value.clone());
        }
        let variable = self.variables.entry(name.into()).or_default();
        let old_texts = variable.values.iter().map(|value| &value.text);
        if let Some(branch) = self.branches.last_mut()
            && !old_texts.eq(values.iter().map(|value| &value.text))
        {
            branch.changed.push(name.into());
        }
        variable.values = values;
        variable.is_exported |= self.exports_all;
    }

    /// `word` is the variable's name, where the script mentions it.
    pub(super) fn assign_unknown(&mut self, word: &ConfigValue) {
        let value = ConfigValue::new(unknown(&word.text), word.origin.named(&word.text));
        self.assign(&word.text, vec![value]);
    }

    pub(super) fn export(&mut self, name: &str) {
        self.variables.entry(name.into()).or_default().is_exported = true;
    }

    /// A function's arguments are not known, nor what is assigned between its definition and its call.
    pub(super) fn is_in_function(&self) -> bool {
        self.open_functions > 0
    }

    pub(super) fn open(&mut self, kind: BranchKind) {
        self.open_functions += usize::from(kind == BranchKind::Function);
        let changed = Vec::new();
        self.branches.push(Branch { kind, changed });
    }

    pub(super) fn close_lists(&mut self) {
        while let Some(list) = self.branches.pop_if(|last| last.kind == BranchKind::List) {
            self.forget(list);
        }
    }

    pub(super) fn close_block(&mut self) {
        self.close_lists();
        if let Some(block) = self.branches.pop() {
            self.open_functions -= usize::from(block.kind == BranchKind::Function);
            self.forget(block);
        }
    }

    fn forget(&mut self, branch: Branch) {
        for name in branch.changed {
            if let Some(variable) = self.variables.get_mut(&name) {
                let origin = variable.values.pop().unwrap_or_default().origin;
                variable.values = vec![ConfigValue::new(unknown(&name), origin)];
            }
        }
    }

    /// What `read` assigns outlasts the open branches. They nearly always just ask whether a sourced file exists.
    pub fn outside_branches(&mut self, read: impl FnOnce(&mut Shell)) {
        let branches = std::mem::take(&mut self.branches);
        let open_functions = self.open_functions;
        read(self);
        self.branches = branches;
        self.open_functions = open_functions;
    }
}
