//! The values that flags of several commands take.

use pki_core::{KeyAlgorithm, Realm};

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

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyType {
    #[value(name = "rsa-2048")]
    #[serde(rename = "rsa-2048")]
    Rsa2048,
    #[value(name = "rsa-4096")]
    #[serde(rename = "rsa-4096")]
    Rsa4096,
    EcdsaP256,
    EcdsaP384,
}

impl From<KeyType> for KeyAlgorithm {
    fn from(key_type: KeyType) -> KeyAlgorithm {
        match key_type {
            KeyType::Rsa2048 => KeyAlgorithm::Rsa2048,
            KeyType::Rsa4096 => KeyAlgorithm::Rsa4096,
            KeyType::EcdsaP256 => KeyAlgorithm::EcdsaP256,
            KeyType::EcdsaP384 => KeyAlgorithm::EcdsaP384,
        }
    }
}

/// A flag's values, as the library takes them.
pub fn as_strs(values: &[String]) -> Vec<&str> {
    values.iter().map(String::as_str).collect()
}
