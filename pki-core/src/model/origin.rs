//! How kubepki knows a setting.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::object::ObjectName;

/// The evidence for a setting. Only a written one can be a person's slip, and only a written one can be edited.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    Written(Written),
    /// From the command line or the environment of a running process. `pid` is 0 for a pasted command line.
    Process {
        pid: u32,
        name: String,
    },
    /// What the program does when it is told nothing. `beside` is a setting that it was told.
    Default {
        name: String,
        beside: Option<Box<Written>>,
    },
    /// From an installer's table, not from the node.
    Convention {
        installer: &'static str,
    },
    /// From the operator's description of a cluster that may not exist yet.
    Planned(&'static str),
    /// No setting leads here: kubepki looked in a usual place.
    #[default]
    Found,
}

/// A place in a file of the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Written {
    pub path: Arc<str>,
    pub span: Span,
    /// The flag, variable or key, as spelt there.
    pub name: String,
}

/// Lines count from 1, and columns from 0, in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: u32,
    pub column: u32,
}

/// The text that gives a setting its value. `end` is just past it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    pub fn whole_line(line: u32) -> Span {
        Span {
            start: Position { line, column: 0 },
            end: Position {
                line,
                column: u32::MAX,
            },
        }
    }

    /// The bytes of `text` that it covers.
    pub fn within(self, text: &str) -> Range<usize> {
        let start = self.start.offset(text);
        start..self.end.offset(text).max(start)
    }
}

impl Position {
    fn offset(self, text: &str) -> usize {
        let mut line_start = 0;
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            if number == self.line {
                let column = line.char_indices().nth(self.column as usize);
                return line_start + column.map_or(line.len(), |(offset, _)| offset);
            }
            line_start += line.len();
        }
        text.len()
    }
}

impl Origin {
    pub fn written(path: &Arc<str>, span: Span, name: impl Into<String>) -> Origin {
        Origin::Written(Written {
            path: path.clone(),
            span,
            name: name.into(),
        })
    }

    pub fn on_line(path: &Arc<str>, line: u32, name: impl Into<String>) -> Origin {
        Origin::written(path, Span::whole_line(line), name)
    }

    /// A field of an object, which has no lines.
    pub fn in_object(object: &ObjectName, name: impl Into<String>) -> Origin {
        Origin::written(&object.path().into(), Span::default(), name)
    }

    pub fn default_of(name: impl Into<String>) -> Origin {
        Origin::Default {
            name: name.into(),
            beside: None,
        }
    }

    /// A default that a person would override in the same file as `self`.
    pub fn default_beside(&self, name: impl Into<String>) -> Origin {
        Origin::Default {
            name: name.into(),
            beside: self.as_written().cloned().map(Box::new),
        }
    }

    /// The same evidence, once it is known which flag or variable the text stands for.
    pub fn named(&self, name: impl Into<String>) -> Origin {
        match self {
            Origin::Written(written) => Origin::written(&written.path, written.span, name),
            Origin::Process { pid, .. } => Origin::Process {
                pid: *pid,
                name: name.into(),
            },
            other => other.clone(),
        }
    }

    /// Reaches on to the end of `later`, as a flag does to a value in the next word.
    pub fn extend_to(&mut self, later: &Origin) {
        if let (Origin::Written(first), Origin::Written(later)) = (self, later)
            && first.path == later.path
        {
            first.span.end = first.span.end.max(later.span.end);
        }
    }

    pub fn as_written(&self) -> Option<&Written> {
        match self {
            Origin::Written(written) => Some(written),
            _ => None,
        }
    }

    fn place(&self) -> Option<&Written> {
        match self {
            Origin::Default { beside, .. } => beside.as_deref(),
            other => other.as_written(),
        }
    }

    /// The file in which a person would change it.
    pub fn path(&self) -> Option<&Arc<str>> {
        self.place().map(|place| &place.path)
    }

    pub fn is_in(&self, file: &str) -> bool {
        self.path().is_some_and(|path| **path == *file)
    }

    pub fn line(&self) -> Option<u32> {
        self.place()
            .map(|place| place.span.start.line)
            .filter(|line| *line > 0)
    }

    /// What a report calls it. Empty if there is no setting.
    pub fn name(&self) -> String {
        match self {
            Origin::Process { pid, name } if name.is_empty() => format!("process {pid}"),
            Origin::Written(Written { name, .. })
            | Origin::Process { name, .. }
            | Origin::Default { name, .. } => name.clone(),
            Origin::Convention { installer } => format!("{installer}'s convention"),
            Origin::Planned(what) => (*what).into(),
            Origin::Found => String::new(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            match ObjectName::of(&place.path) {
                Some(object) => write!(f, "{object}, ")?,
                None => write!(f, "{}:{}, ", place.path, place.span.start.line)?,
            }
        }
        f.write_str(&self.name())
    }
}
