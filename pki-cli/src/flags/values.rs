//! The values that flags of several commands take.

use pki_core::Realm;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum CaName {
    Etcd,
    Kubernetes,
    FrontProxy,
}

impl From<CaName> for Realm {
    fn from(name: CaName) -> Realm {
        match name {
            CaName::Etcd => Realm::Etcd,
            CaName::Kubernetes => Realm::Kubernetes,
            CaName::FrontProxy => Realm::FrontProxy,
        }
    }
}

/// A flag's values, as the library takes them.
pub fn as_strs(values: &[String]) -> Vec<&str> {
    values.iter().map(String::as_str).collect()
}
