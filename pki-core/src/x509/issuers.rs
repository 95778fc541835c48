//! Finds a certificate's issuer among many, without trying each one's key.

use std::collections::{HashMap, HashSet};

use super::cert::Certificate;
use super::name::Name;

const FEW_NAMESAKES: usize = 16;

/// The certificates that may have signed others.
#[derive(Default)]
pub(crate) struct Issuers {
    by_subject: HashMap<Name, Namesakes>,
}

/// Those of one name. A broken fleet, or a cluster's Secrets, may have thousands.
#[derive(Default)]
struct Namesakes {
    all: Vec<Certificate>,
    by_key_id: HashMap<Vec<u8>, Vec<Certificate>>,
}

impl Issuers {
    pub fn among<'c>(certificates: impl IntoIterator<Item = &'c Certificate>) -> Issuers {
        let mut issuers = Issuers::default();
        let mut seen = HashSet::new();
        for cert in certificates {
            if !seen.insert(cert) {
                continue;
            }
            let name = cert.subject_name().clone();
            let namesakes = issuers.by_subject.entry(name).or_default();
            namesakes.all.push(cert.clone());
            let key_id = cert.subject_key_id().to_vec();
            let with_id = namesakes.by_key_id.entry(key_id).or_default();
            with_id.push(cert.clone());
        }
        issuers
    }

    /// Those that signed `cert`, in the order in which they were given.
    pub fn of(&self, cert: &Certificate) -> impl Iterator<Item = &Certificate> {
        let candidates = self.candidates_for(cert).iter();
        candidates.filter(|ca| cert.is_issued_by(ca))
    }

    /// The key identifier is only a hint, so it narrows the search only where that would be long.
    fn candidates_for(&self, cert: &Certificate) -> &[Certificate] {
        let Some(namesakes) = self.by_subject.get(cert.issuer_name()) else {
            return &[];
        };
        let key_id = cert.authority_key_id();
        if key_id.is_empty() || namesakes.all.len() <= FEW_NAMESAKES {
            return &namesakes.all;
        }
        namesakes.by_key_id.get(key_id).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Time;
    use crate::x509::{KeyAlgorithm, PrivateKey, Template, fixtures};

    #[test]
    fn of_many_namesakes_only_the_signer_is_tried() {
        let cas: Vec<_> = (0..40).map(|_| fixtures::root("ca")).collect();
        let twice = cas.iter().chain(&cas);
        let issuers = Issuers::among(twice.map(|ca| ca.certificate()));
        let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
        let template = Template::new("leaf", &[], Time::now(), 1);

        let leaf = cas[30].issue(&template, key.public_key()).unwrap();
        assert_eq!(Vec::from_iter(issuers.of(&leaf)), [cas[30].certificate()]);
        assert_eq!(issuers.candidates_for(&leaf).len(), 1);

        let stranger = fixtures::root("ca").issue(&template, key.public_key());
        assert_eq!(issuers.of(&stranger.unwrap()).count(), 0);
    }
}
