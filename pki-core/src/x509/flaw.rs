//! Why a file is of no use to the program that reads it.

/// The message follows the file's name, as in "is empty".
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    pub kind: FlawKind,
    pub message: String,
}

/// Findings and bundles hold these names in kebab case, so none may be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FlawKind {
    Ambiguous,
    Corrupt,
    Cut,
    Empty,
    Encoding,
    Encrypted,
    Invalid,
    Layout,
    NotPem,
    StrayBlock,
    Swapped,
    Unsupported,
    Withheld,
    /// One that a later kubepki stored, and this one does not know.
    Other,
}

impl Flaw {
    pub fn new(kind: FlawKind, message: impl Into<String>) -> Flaw {
        Flaw {
            kind,
            message: message.into(),
        }
    }

    /// Whether the file is, or was meant to be, PEM.
    pub fn is_of_pem(&self) -> bool {
        self.kind != FlawKind::NotPem
    }

    /// The file may be fine: kubepki just cannot tell.
    pub fn is_undecided(&self) -> bool {
        matches!(self.kind, FlawKind::Withheld | FlawKind::Unsupported)
    }
}
