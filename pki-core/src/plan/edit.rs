//! What a plan would do to one place, before the guard has seen it.

use std::collections::BTreeSet;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::SigningRequest;
use crate::cluster::{FileUse, Location};
use crate::config::origin::Span;
use crate::config::yaml;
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
        Edit { location, action, reason: reason.into(), serves: None, is_combined: false }
    }

    pub fn serving(file: &Arc<FileUse>, action: Action, reason: impl Into<String>) -> Edit {
        Edit { serves: Some(file.clone()), ..Edit::new(file.location(), action, reason) }
    }

    /// What the file holds afterwards, or `None` if it is removed.
    pub fn result(&self, old: Option<&Content>) -> Option<Arc<Content>> {
        let bytes = old.map_or(&[][..], Content::bytes);
        let context = old.filter(|_| self.location.field.is_some()).and_then(|old| old.kubeconfig().ok());
        match (&self.action, self.location.field.zip(context)) {
            (Action::Remove, _) => None,
            (Action::SetFile(content), None) => Some(content.clone()),
            (_, None) => Some(Content::new(&self.rewrite(bytes)[..])),
            (_, Some((field, context))) => {
                let value = context.data(field);
                let embedded = pem::from_base64(value.text().unwrap_or("").as_bytes()).unwrap_or_default();
                let encoded = Zeroizing::new(pem::to_base64(&self.rewrite(&embedded)));
                Some(Content::new(yaml::replace(bytes, &[(value, &encoded)])))
            }
        }
    }

    fn rewrite(&self, old: &[u8]) -> Zeroizing<Vec<u8>> {
        match &self.action {
            Action::SetCertificates(all) => {
                let blocks: String = all.iter().map(Certificate::to_pem).collect();
                self.splice(old, &blocks, |item| matches!(item, Item::Certificate(_)))
            }
            Action::SetKey(key) => {
                self.splice(old, &Zeroizing::new(key.expose_pem()), |item| matches!(item, Item::Key(_)))
            }
            Action::SetSetting { span, old: from, new } => match find_in_setting(old, *span, from) {
                Some(start) => [&old[..start], new.as_bytes(), &old[start + from.len()..]].concat().into(),
                None => old.to_vec().into(),
            },
            Action::SetFile(content) => content.bytes().to_vec().into(),
            Action::Remove => Zeroizing::default(),
        }
    }

    /// Puts `blocks` where the first replaced block was.
    fn splice(&self, old: &[u8], blocks: &str, is_replaced: fn(&Item) -> bool) -> Zeroizing<Vec<u8>> {
        let material = Material::parse(old);
        let (replaced, others): (Vec<_>, Vec<_>) = material.items.iter().partition(|(item, _)| is_replaced(item));
        let mut out = Zeroizing::new(Vec::with_capacity(old.len() + blocks.len()));
        if material.damage().is_some() || replaced.is_empty() {
            // Nothing of a damaged file is worth keeping but the other half of a pair. The certificate goes first.
            let mut pieces: Vec<&[u8]> = Vec::new();
            if self.is_combined {
                pieces.extend(others.iter().map(|(_, span)| &old[span.clone()]));
            }
            let position = if matches!(self.action, Action::SetKey(_)) { pieces.len() } else { 0 };
            pieces.insert(position, blocks.as_bytes());
            for piece in pieces {
                out.extend_from_slice(piece);
            }
            return out;
        }
        let mut copied = 0;
        for (index, (_, span)) in replaced.iter().enumerate() {
            out.extend_from_slice(&old[copied..span.start]);
            if index == 0 {
                out.extend_from_slice(blocks.as_bytes());
            }
            copied = span.end;
        }
        out.extend_from_slice(&old[copied..]);
        out
    }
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
pub(super) struct Group {
    pub edits: Vec<Edit>,
    pub request: Option<SigningRequest>,
}

/// What a planner asks for.
#[derive(Debug, Default)]
pub(super) struct Proposal {
    pub groups: Vec<Group>,
    pub notes: BTreeSet<String>,
}

impl Proposal {
    pub fn add(&mut self, edit: Edit) {
        self.add_together(vec![edit]);
    }

    pub fn add_together(&mut self, edits: Vec<Edit>) {
        self.groups.push(Group { edits, request: None });
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn append(&mut self, other: Proposal) {
        self.groups.extend(other.groups);
        self.notes.extend(other.notes);
    }
}
