//! The client certificate that a kubelet renews by itself.

use std::sync::Arc;

use super::derive::Cluster;
use super::file_use::Credential;
use super::program::Program;
use crate::config::{path, yaml};
use crate::layout::{Component, Role};
use crate::model::Field;
use crate::snapshot::Content;
use crate::x509::Certificate;

const PAIR: [Field; 2] = [Field::Certificate, Field::Key];
const CERT_DIR: &str = "/var/lib/kubelet/pki";

#[derive(Clone, Debug)]
pub(crate) struct RotatedPair {
    /// As the kubelet calls it.
    pub path: String,
    pub leaf: Certificate,
    /// The kubeconfig, if it named the pair.
    pub kubeconfig: Arc<Content>,
}

impl Program {
    /// Where a kubelet keeps the certificate and key that it was last issued.
    pub(super) fn rotated_pair_path(&self) -> Option<String> {
        let folder = self.settings.text("cert-dir").unwrap_or(CERT_DIR);
        (self.kind == Component::Kubelet).then(|| path::join(folder, "kubelet-client-current.pem"))
    }
}

impl Credential {
    /// Whether a kubelet asks for its successor by itself. It keeps such a pair in one file, under a name of its own.
    pub fn is_rotated_by_kubelet(&self) -> bool {
        matches!(self.role, Role::Kubelet | Role::KubeletServer)
            && self.cert.name().ends_with("-current.pem")
    }
}

impl Cluster<'_> {
    /// The pair that a kubelet has for the same identity, if its kubeconfig embeds `credential` instead of naming that.
    /// kubeadm before 1.17 left the first node so. The kubelet then stops once the embedded one ends.
    pub fn rotated_pair(&self, credential: &Credential) -> Option<RotatedPair> {
        if credential.role != Role::Kubelet
            || !credential.cert.is_embedded()
            || !credential.key.is_embedded()
        {
            return None;
        }
        // With a second user in the file, the keys could not be renamed by their text.
        let content = credential.cert.content.as_ref()?;
        let text = content.text();
        if PAIR
            .iter()
            .any(|field| text.matches(field.path_key()).count() != 1)
        {
            return None;
        }
        let kubelet = credential.cert.reader.as_ref()?;
        let path = kubelet.rotated_pair_path()?;
        let file = self
            .node(credential.node())
            .file(&kubelet.host_path(&path)?)?;
        let material = file.content.material();
        let leaf = material.certificates().next()?.clone();
        let is_pair = material.key().ok()?.public_key() == leaf.public_key();
        let is_same_user = leaf.subject() == credential.leaf()?.subject();
        if !is_pair || !is_same_user {
            return None;
        }
        let kubeconfig = naming_pair(content, &path)?;
        Some(RotatedPair {
            path,
            leaf,
            kubeconfig,
        })
    }
}

fn naming_pair(kubeconfig: &Content, path: &str) -> Option<Arc<Content>> {
    let context = kubeconfig.kubeconfig().ok()?;
    let edits = PAIR.map(|field| (context.data(field), path));
    let mut text = String::from_utf8(yaml::replace(kubeconfig.bytes(), &edits)).ok()?;
    for field in PAIR {
        text = text.replace(field.data_key(), field.path_key());
    }
    Some(Content::new(text))
}
