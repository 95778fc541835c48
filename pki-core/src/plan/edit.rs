//! What a plan would do to one place, before the guard has seen it.

use std::collections::BTreeSet;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::data::SigningRequest;
use crate::cluster::{Credential, FileUse, RotatedPair};
use crate::config::yaml;
use crate::model::{Location, Span};
use crate::snapshot::Content;
use crate::x509::{Certificate, Item, Material, PrivateKey, pem};

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// In place of the file's certificates. Text and keys around them stay.
    SetCertificates(Vec<Certificate>),
    SetKey(PrivateKey),
    /// Replaces the last `old` within the text of one setting.
    SetSetting {
        span: Span,
        old: String,
        new: String,
    },
    SetFile(Arc<Content>),
    Remove,
}

impl Action {
    pub fn set_file(bytes: impl Into<Vec<u8>>) -> Action {
        Action::SetFile(Content::new(bytes.into()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub location: Location,
    pub action: Action,
    pub reason: String,
    /// The setting for whose sake it is made. An edit without one is made for all who use the file.
    pub serves: Option<Arc<FileUse>>,
    /// The file is meant to hold both the certificate and its key.
    pub is_combined: bool,
}

impl Edit {
    pub fn new(location: Location, action: Action, reason: impl Into<String>) -> Edit {
        Edit {
            location,
            action,
            reason: reason.into(),
            serves: None,
            is_combined: false,
        }
    }

    pub fn serving(file: &Arc<FileUse>, action: Action, reason: impl Into<String>) -> Edit {
        Edit {
            serves: Some(file.clone()),
            ..Edit::new(file.location.clone(), action, reason)
        }
    }

    pub fn set_chain(pair: &Credential, chain: Vec<Certificate>, reason: &str) -> Edit {
        Edit {
            is_combined: pair.is_combined(),
            ..Edit::serving(&pair.cert, Action::SetCertificates(chain), reason)
        }
    }

    pub fn set_key(pair: &Credential, key: PrivateKey, reason: &str) -> Edit {
        Edit {
            is_combined: pair.is_combined(),
            ..Edit::serving(&pair.key, Action::SetKey(key), reason)
        }
    }

    /// Embedding a new certificate in the kubelet's kubeconfig would bring the outage back when that one ends.
    pub fn use_rotated_pair(embedded: &Credential, rotated: &RotatedPair, why: &str) -> Edit {
        let reason = format!(
            "{why}; it will name {}, which the kubelet renews by itself",
            rotated.path
        );
        Edit {
            location: embedded.cert.location.whole_file(),
            ..Edit::serving(
                &embedded.cert,
                Action::SetFile(rotated.kubeconfig.clone()),
                reason,
            )
        }
    }

    /// The same change at another place, for no setting in particular.
    pub fn copied_to(&self, location: Location, reason: impl Into<String>) -> Edit {
        Edit {
            is_combined: self.is_combined,
            ..Edit::new(location, self.action.clone(), reason)
        }
    }

    /// What the file holds afterwards, or `None` if it is removed.
    pub fn result(&self, old: Option<&Content>) -> Option<Arc<Content>> {
        if matches!(self.action, Action::Remove) {
            return None;
        }
        let bytes = old.map_or(&[][..], Content::bytes);
        if let Some(field) = self.location.field
            && let Some(Ok(context)) = old.map(Content::kubeconfig)
        {
            let value = context.data(field);
            let embedded =
                pem::from_base64(value.text().unwrap_or("").as_bytes()).unwrap_or_default();
            let encoded = Zeroizing::new(pem::to_base64(&self.rewrite(&embedded)));
            return Some(Content::new(yaml::replace(bytes, &[(value, &encoded)])));
        }
        match &self.action {
            Action::SetFile(content) => Some(content.clone()),
            _ => Some(Content::new(&self.rewrite(bytes)[..])),
        }
    }

    fn rewrite(&self, bytes: &[u8]) -> Zeroizing<Vec<u8>> {
        match &self.action {
            Action::SetCertificates(all) => self.splice(bytes, &to_pem(all), |item| {
                matches!(item, Item::Certificate(_))
            }),
            Action::SetKey(key) => {
                let block = Zeroizing::new(key.expose_pem());
                self.splice(bytes, &block, |item| matches!(item, Item::Key(_)))
            }
            Action::SetSetting { span, old, new } => match find_in_setting(bytes, *span, old) {
                Some(start) => [&bytes[..start], new.as_bytes(), &bytes[start + old.len()..]]
                    .concat()
                    .into(),
                None => bytes.to_vec().into(),
            },
            Action::SetFile(content) => content.bytes().to_vec().into(),
            Action::Remove => Zeroizing::default(),
        }
    }

    /// Puts `blocks` where the first replaced block was.
    fn splice(
        &self,
        old: &[u8],
        blocks: &str,
        is_replaced: fn(&Item) -> bool,
    ) -> Zeroizing<Vec<u8>> {
        let material = Material::parse(old);
        let (replaced, others): (Vec<_>, Vec<_>) = material
            .items
            .iter()
            .partition(|(item, _)| is_replaced(item));
        let mut pieces: Vec<&[u8]> = Vec::new();
        if material.damage().is_none() && !replaced.is_empty() {
            let mut copied = 0;
            for (_, range) in replaced {
                pieces.push(&old[copied..range.start]);
                copied = range.end;
            }
            pieces.push(&old[copied..]);
            pieces.insert(1, blocks.as_bytes());
        } else {
            // Nothing of a damaged file is worth keeping but the other half of a pair. The certificate goes first.
            if self.is_combined {
                pieces.extend(others.iter().map(|(_, range)| &old[range.clone()]));
            }
            match self.action {
                Action::SetKey(_) => pieces.push(blocks.as_bytes()),
                _ => pieces.insert(0, blocks.as_bytes()),
            }
        }
        Zeroizing::new(pieces.concat())
    }
}

pub(super) fn to_pem(certificates: &[Certificate]) -> String {
    certificates.iter().map(Certificate::to_pem).collect()
}

/// The offset of the last `wanted` in the setting at `span`. It is not there if a variable supplies the value.
pub(super) fn find_in_setting(file: &[u8], span: Span, wanted: &str) -> Option<usize> {
    let body = file.strip_prefix(crate::text::BOM).unwrap_or(file);
    let text = str::from_utf8(body).ok()?;
    let range = span.within(text);
    Some(file.len() - body.len() + range.start + text[range].rfind(wanted)?)
}

/// Edits that only make sense together, such as a certificate and its key. The guard takes all or none.
#[derive(Debug, Default)]
pub(super) struct EditGroup {
    pub edits: Vec<Edit>,
    pub request: Option<SigningRequest>,
}

/// What a planner asks for.
#[derive(Debug, Default)]
pub(super) struct Proposal {
    pub groups: Vec<EditGroup>,
    pub notes: BTreeSet<String>,
}

impl Proposal {
    pub fn add(&mut self, edit: Edit) {
        self.add_together(vec![edit]);
    }

    pub fn add_together(&mut self, edits: Vec<Edit>) {
        self.groups.push(EditGroup {
            edits,
            request: None,
        });
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn append(&mut self, other: Proposal) {
        self.groups.extend(other.groups);
        self.notes.extend(other.notes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    #[test]
    fn new_certificates_take_the_place_of_the_old_and_leave_the_rest() {
        let cluster = kubeadm(1);
        let [old, ca, key] = ["apiserver.crt", "ca.crt", "apiserver.key"]
            .map(|name| cluster.text("cp1", &pki(name)));
        let new = cluster.cert("cp1", &pki("etcd/peer.crt")).unwrap();
        let edit = Edit::new(
            Location::file(0, "/file"),
            Action::SetCertificates(vec![new.clone()]),
            "",
        );

        let before = Content::new(format!("# head\n{old}{key}# middle\n{ca}# tail\n"));
        let after = edit.result(Some(&before)).unwrap();
        assert_eq!(
            after.text(),
            format!("# head\n{}{key}# middle\n# tail\n", new.to_pem())
        );
    }
}
