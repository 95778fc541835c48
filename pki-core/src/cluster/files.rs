//! Opens the files that settings name, and keeps a list of them.

use std::sync::Arc;

use super::model::{Client, Credential, Dial, FileUse, Holds, Problem, Trust};
use super::program::Program;
use crate::Rule;
use crate::config::kubeconfig::Field;
use crate::config::origin::Origin;
use crate::config::path;
use crate::config::settings::Word;
use crate::config::url::Url;
use crate::layout::Role;
use crate::snapshot::{Entry, View};
use crate::x509::{Flaw, Go, Host, Material};

pub(super) struct Opener<'a> {
    pub view: &'a View<'a>,
    pub node: usize,
    pub files: Vec<Arc<FileUse>>,
    pub credentials: Vec<Arc<Credential>>,
    pub is_optional: bool,
    pub redirects: &'a [Redirect],
}

/// Supposes that a setting named another file.
#[derive(Clone, Debug)]
pub(crate) struct Redirect {
    pub setting: Arc<FileUse>,
    pub to: Arc<str>,
}

const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
pub(super) const RELOADS: bool = true;
pub(super) const READ_AT_START: bool = false;

impl Opener<'_> {
    pub fn setting(&mut self, program: &Arc<Program>, flag: &str, holds: Holds, reloads: bool) -> Option<Arc<FileUse>> {
        Some(self.open(Some(program), program.settings.get(flag)?, holds, reloads))
    }

    pub fn trust(&mut self, program: &Arc<Program>, flag: &str, holds: Holds, reloads: bool) -> Trust {
        self.setting(program, flag, holds, reloads).map_or(Trust::System, Trust::File)
    }

    /// The pair that two flags name. Neither is used without the other.
    pub fn pair(
        &mut self,
        program: &Arc<Program>,
        role: Role,
        [cert, key]: [&str; 2],
        reloads: bool,
    ) -> Option<Arc<Credential>> {
        let (cert, key) = (program.settings.get(cert)?, program.settings.get(key)?);
        Some(self.pair_at(program, role, [cert, key], reloads))
    }

    pub fn pair_at(
        &mut self,
        program: &Arc<Program>,
        role: Role,
        [cert, key]: [&Word; 2],
        reloads: bool,
    ) -> Arc<Credential> {
        let cert = self.open(Some(program), cert, Holds::Chain, reloads);
        let key = self.open(Some(program), key, Holds::Key, reloads);
        self.credential(role, cert, key)
    }

    fn credential(&mut self, role: Role, cert: Arc<FileUse>, key: Arc<FileUse>) -> Arc<Credential> {
        let credential = Arc::new(Credential { role, cert, key });
        self.credentials.push(credential.clone());
        credential
    }

    pub fn open(&mut self, program: Option<&Arc<Program>>, name: &Word, holds: Holds, reloads: bool) -> Arc<FileUse> {
        let mut file = self.locate(program, name, holds, reloads);
        if let Some(content) = &file.content {
            file.material = if holds == Holds::Crl {
                Arc::new(Material::salvage(content.bytes()))
            } else {
                content.material().clone()
            };
        }
        self.keep(file)
    }

    fn locate(&self, program: Option<&Arc<Program>>, name: &Word, holds: Holds, reloads: bool) -> FileUse {
        let mut host_path =
            program.map_or_else(|| Some(path::join("/", &name.text)), |program| program.host_path(&name.text));
        let named = host_path.as_deref().unwrap_or(&name.text);
        let is_redirected =
            |redirect: &&Redirect| redirect.setting.origin == name.origin && *redirect.setting.path == *named;
        if let Some(redirect) = self.redirects.iter().find(is_redirected) {
            host_path = Some(redirect.to.to_string());
        }
        let path: Arc<str> = host_path.as_deref().unwrap_or(&name.text).into();
        let entry = if host_path.is_some() { self.view.entry(&path) } else { Entry::Absent };
        let problem = match host_path {
            Some(_) => Problem::of_entry(&entry, &path, &name.origin),
            None => {
                let message = format!("names {path}, which no volume brings into the container");
                Some(Problem::in_setting(Rule::FileMissing, "not-mounted", &name.origin, message))
            }
        };
        let (real, content) = match entry {
            Entry::File(file) => (file.real, Some(file.content)),
            Entry::Dangling(target) => (target, None),
            _ => (path.clone(), None),
        };
        // A mount of the file itself keeps the old inode when a new file is renamed into place.
        let is_pinned = program
            .and_then(|program| program.mounts.as_ref())
            .is_some_and(|mounts| mounts.iter().any(|(_, outside)| **outside == *path));
        let reloads = reloads && !is_pinned;
        let (node, origin, reader, is_optional) = (self.node, name.origin.clone(), program.cloned(), self.is_optional);
        FileUse {
            node,
            path,
            real,
            field: None,
            origin,
            holds,
            reader,
            reloads,
            is_optional,
            content,
            material: Arc::default(),
            problem,
        }
    }

    fn keep(&mut self, mut file: FileUse) -> Arc<FileUse> {
        let flaw = match file.holds {
            Holds::Chain => file.material.chain().err(),
            Holds::Key => file.material.key().err(),
            Holds::Pool | Holds::StrictPool => file.material.pool(file.holds == Holds::StrictPool).err(),
            Holds::PublicKeys => file.material.public_keys().err(),
            Holds::Crl => file.crl_flaw(),
            Holds::Kubeconfig(_) => None,
        };
        let flaw = flaw.map(|flaw| match file.field {
            Some(field) => Flaw { message: format!("has a {} that {}", field.data_key(), flaw.message), ..flaw },
            None => flaw,
        });
        file.problem = file.problem.take().or_else(|| Some(Problem::of_flaw(&flaw?, &file.path, &file.origin)));
        let file = Arc::new(file);
        self.files.push(file.clone());
        file
    }

    /// The client that a kubeconfig's current context describes, and where it dials.
    pub fn kubeconfig(&mut self, program: Option<&Arc<Program>>, name: &Word, role: Role) -> (Client, Option<Dial>) {
        let mut whole = self.locate(program, name, Holds::Kubeconfig(role), READ_AT_START);
        let go = program.map_or(Go::ASSUMED, |program| program.go());
        let mut client = Client::new(
            self.node,
            path::file_name(&whole.path),
            go,
            Trust::Unseen,
            Origin::on_line(&whole.path, 1, "users"),
        );
        let content = whole.content.clone();
        let context = match content.as_ref().map(|content| content.kubeconfig()) {
            Some(Ok(context)) => context,
            failed => {
                let flaw = failed.and_then(Result::err);
                whole.problem =
                    whole.problem.take().or_else(|| Some(Problem::of_flaw(flaw?, &whole.path, &name.origin)));
                // A repair will name this file in the new kubeconfig, so it must know whether it exists.
                self.view.entry(KUBELET_CLIENT);
                whole.field = Some(Field::Certificate);
                let whole = self.keep(whole);
                self.credential(role, whole.clone(), whole.clone());
                return (Client { kubeconfig: Some(whole), ..client }, None);
            }
        };
        let [authority, cert, key] = Field::ALL.map(|field| {
            let holds = [Holds::Pool, Holds::Chain, Holds::Key][field as usize];
            if let Some(material) = context.embedded(field) {
                let origin = Origin::written(&whole.path, context.data(field).span, field.data_key());
                let file = self.locate(program, name, holds, READ_AT_START);
                return Some(self.keep(FileUse { field: Some(field), origin, material: material.clone(), ..file }));
            }
            let text = path::join(path::parent(&name.text), context.path(field).text()?);
            let origin = Origin::written(&whole.path, context.path(field).span, field.path_key());
            Some(self.open(program, &Word { text, origin }, holds, READ_AT_START))
        });
        client.trust =
            if context.skips_verification() { Trust::Anything } else { authority.map_or(Trust::System, Trust::File) };
        client.credential = cert.zip(key).map(|(cert, key)| self.credential(role, cert, key));
        client.has_token = context.has_other_credentials();
        client.server_name = context.cluster.get("tls-server-name").text().map(Host::parse);
        let server = context.cluster.get("server");
        let url = server.text().and_then(Url::parse);
        let dial = url.map(|url| Dial::new(url, &Origin::written(&whole.path, server.span, "server")));
        (Client { kubeconfig: Some(whole.into()), ..client }, dial)
    }
}
