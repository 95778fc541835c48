//! What a log says anywhere, and not only on the line of a failure.

use super::clues::{self, first_group};
use crate::time::Time;
use crate::x509::{Certificate, Csr, Item, Material, pem};

/// Certificates, requests and requesters are no longer collected once there are this many in all.
const MAX_EMBEDDED: usize = 200;

/// Of each single value, the first in the log is kept.
#[derive(Debug, Default)]
pub(super) struct LogContext {
    // The files that a client was given.
    pub cacert: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub kubeconfig: Option<String>,
    /// The host whose log it is.
    pub writer: Option<String>,
    pub time: Option<Time>,
    pub certificates: Vec<Certificate>,
    pub requests: Vec<Csr>,
    /// Nodes whose certificate requests the log lists as text.
    pub requesters: Vec<String>,
}

impl LogContext {
    pub fn add(&mut self, text: &str) {
        self.add_client_files(text);
        if self.time.is_none() {
            self.time = clues::time(text);
        }
        if self.writer.is_none() {
            self.writer = first_group(&clues::WRITER, text).map(String::from);
        }
        let collected = self.certificates.len() + self.requests.len() + self.requesters.len();
        let room = MAX_EMBEDDED.saturating_sub(collected);
        for subject in clues::NODE_SUBJECT.captures_iter(text).take(room) {
            self.requesters.push(subject[1].to_string());
        }
        for embedded in clues::EMBEDDED.captures_iter(text).take(room) {
            match embedded.get(1) {
                Some(pem_body) => self.add_embedded(pem_body.as_str()),
                None => self.add_embedded(&embedded[0]),
            }
        }
    }

    fn add_client_files(&mut self, text: &str) {
        for setting in clues::SETTING.captures_iter(text) {
            let file = match setting[1].to_ascii_lowercase().as_str() {
                "kubeconfig" => &mut self.kubeconfig,
                "cacert" | "ca_file" | "ca-file" => &mut self.cacert,
                "key" | "key_file" | "key-file" => &mut self.key,
                _ => &mut self.cert,
            };
            file.get_or_insert_with(|| setting[2].into());
        }
    }

    fn add_embedded(&mut self, base64: &str) {
        let Some(bytes) = pem::from_base64(base64.as_bytes()) else {
            return;
        };
        for (item, _) in Material::salvage(&bytes).items {
            match item {
                Item::Certificate(Ok(cert)) if !self.certificates.contains(&cert) => {
                    self.certificates.push(cert)
                }
                Item::Request(request) => self.requests.push(*request),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures;

    #[test]
    fn the_first_of_each_client_file_is_kept() {
        let mut context = LogContext::default();
        context.add(
            r#"ETCDCTL_CA_FILE=/ca.pem etcdctl --cert /a.pem "--key", "/a.key" --cert=/b.pem"#,
        );
        assert_eq!(context.cacert.as_deref(), Some("/ca.pem"));
        assert_eq!(context.cert.as_deref(), Some("/a.pem"));
        assert_eq!(context.key.as_deref(), Some("/a.key"));
        assert_eq!(context.kubeconfig, None);
    }

    #[test]
    fn a_certificate_is_found_as_pem_or_in_base64_and_kept_once() {
        let cert = fixtures::root("ca").certificate().clone();
        for text in [
            cert.to_pem().replace('\n', " "),
            pem::to_base64(cert.to_pem().as_bytes()),
        ] {
            let mut context = LogContext::default();
            context.add(&format!("first: {text} second: {text}"));
            assert_eq!(context.certificates, std::slice::from_ref(&cert));
        }
    }
}
