//! The client that a kubeconfig's context describes.

use std::sync::Arc;

use super::opener::{Loading, Opener};
use crate::cluster::client::{Client, Identity, PersonalContext};
use crate::cluster::file_use::{FileKind, FileUse, Trust};
use crate::cluster::link::{Dial, Importance};
use crate::cluster::machine::{ApiClient, Machine};
use crate::cluster::problem::Problem;
use crate::cluster::program::Program;
use crate::config::kubeconfig::Context;
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::config::url::Url;
use crate::layout::{ADMIN_GROUPS, MASTERS_GROUP, NODES_GROUP, Role};
use crate::model::{ClientKind, Field, Origin};
use crate::x509::{Flaw, Host};

const KUBELET_CLIENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

impl Machine {
    /// Without a program, it is a person who loads the kubeconfig `name`.
    pub(in crate::cluster) fn add_kubeconfig(
        &mut self,
        program: Option<&Arc<Program>>,
        name: &ConfigValue,
        role: Role,
        opener: &mut Opener,
    ) {
        let mut whole = opener.read(program, name, FileKind::Kubeconfig(role), Loading::AtStart);
        let kind = ClientKind::Kubeconfig(whole.name().into());
        let origin = Origin::on_line(whole.path(), 1, "users");
        let mut client = Client::new(self.index, kind, Trust::Unseen, origin);
        client.identity = self.identity_for(role);
        if let Some(program) = program {
            client.go = program.go();
            // A repair may name this in place of an embedded certificate.
            if let Some(rotated) = program
                .rotated_pair_path()
                .and_then(|path| program.host_path(&path))
            {
                opener.view.entry(&rotated);
            }
        }

        let mut dial = None;
        let content = whole.content.clone();
        match content.as_ref().map(|content| content.kubeconfig()) {
            Some(Ok(context)) => {
                let kubeconfig = LoadedKubeconfig {
                    program,
                    name,
                    path: whole.path(),
                    context,
                };
                kubeconfig.fill_in(&mut client, role, opener);
                dial = kubeconfig.dial();
                client.kubeconfig = Some(whole.into());
            }
            Some(Err(flaw)) => {
                whole.problem = Some(Problem::of_flaw(flaw, whole.path(), &name.origin));
                client.kubeconfig = Some(keep_unusable(whole, role, opener));
            }
            None => client.kubeconfig = Some(keep_unusable(whole, role, opener)),
        }
        if let Some(master) = program.and_then(|program| program.settings.get("master")) {
            dial = Url::parse(&master.text).map(|url| Dial::new(url, &master.origin));
        }
        self.api_clients.push(ApiClient {
            client: client.into(),
            dial: dial.map(Arc::new),
            importance: importance(opener),
        });
    }

    /// Adds a context of the kubeconfig at `path` to those that are only judged.
    pub(in crate::cluster) fn add_aside(
        &mut self,
        path: &str,
        context: Result<&Context, &Flaw>,
        mut personal: PersonalContext,
        opener: &mut Opener,
    ) {
        let name = ConfigValue::new(path, Origin::Found);
        let kind = FileKind::Kubeconfig(Role::User);
        let mut whole = opener.read(None, &name, kind, Loading::AtStart);
        let label = match personal.names.first() {
            Some(context) if !personal.is_current => format!("{} ({context})", whole.name()),
            _ => whole.name().into(),
        };
        let origin = Origin::on_line(whole.path(), 1, "users");
        let kind = ClientKind::Kubeconfig(label.into());
        let mut client = Client::new(self.index, kind, Trust::Unseen, origin);

        let mut dial = None;
        let flaw = context.map_or_else(|flaw| Some(flaw.clone()), Context::flaw_for_kubectl);
        if let Some(flaw) = flaw {
            whole.problem = Some(Problem::of_flaw(&flaw, path, &name.origin));
        } else if let Ok(context) = context {
            let kubeconfig = LoadedKubeconfig {
                program: None,
                name: &name,
                path: whole.path(),
                context,
            };
            kubeconfig.fill_in(&mut client, Role::User, opener);
            dial = kubeconfig.dial();
            personal.other_sign_in = context.other_sign_in();
        }
        personal.is_aside = true;
        client.kubeconfig = Some(whole.into());
        client.personal = Some(personal.into());
        self.asides.push(ApiClient {
            client: client.into(),
            dial: dial.map(Arc::new),
            importance: importance(opener),
        });
    }

    fn identity_for(&self, role: Role) -> Identity {
        match (role, self.subject(role)) {
            (Role::Admin, _) => Identity::Member(ADMIN_GROUPS),
            (Role::SuperAdmin, _) => Identity::Member(&[MASTERS_GROUP]),
            (Role::Kubelet, Some(subject)) => Identity::User {
                name: subject.name,
                group: Some(NODES_GROUP),
                is_certain: self.knows_node_name,
            },
            (Role::ControllerManager | Role::Scheduler, Some(subject)) => Identity::User {
                name: subject.name,
                group: None,
                is_certain: true,
            },
            _ => Identity::Anyone,
        }
    }
}

fn importance(opener: &Opener) -> Importance {
    if opener.is_optional {
        Importance::Optional
    } else {
        Importance::Listed
    }
}

/// A kubeconfig that cannot be loaded stands for both halves of the pair that it would hold.
fn keep_unusable(mut whole: FileUse, role: Role, opener: &mut Opener) -> Arc<FileUse> {
    // A repair will name this file in the new kubeconfig, so it must know whether it exists.
    opener.view.entry(KUBELET_CLIENT);
    whole.location.field = Some(Field::Certificate);
    let whole = opener.keep(whole);
    opener.keep_pair(role, whole.clone(), whole.clone());
    whole
}

struct LoadedKubeconfig<'a> {
    program: Option<&'a Arc<Program>>,
    /// What its reader calls it.
    name: &'a ConfigValue,
    /// Where the host keeps it.
    path: &'a Arc<str>,
    context: &'a Context,
}

impl LoadedKubeconfig<'_> {
    fn fill_in(&self, client: &mut Client, role: Role, opener: &mut Opener) {
        let authority = self.open(Field::Authority, FileKind::Pool, opener);
        let cert = self.open(Field::Certificate, FileKind::Chain, opener);
        client.trust = match authority {
            _ if self.context.skips_verification() => Trust::Anything,
            Some(file) => Trust::File(file),
            None => Trust::System,
        };
        // Without a certificate, client-go does not look at the key.
        if let Some(cert) = cert
            && let Some(key) = self.open(Field::Key, FileKind::Key, opener)
        {
            client.credential = Some(opener.keep_pair(role, cert, key));
        }
        client.has_token = self.context.has_other_credentials();
        let server_name = self.context.cluster.get("tls-server-name");
        client.server_name = server_name.text().map(Host::parse);
    }

    /// An embedded value wins over a path.
    fn open(&self, field: Field, kind: FileKind, opener: &mut Opener) -> Option<Arc<FileUse>> {
        let mut file;
        if let Some(material) = self.context.embedded(field) {
            file = opener.read(self.program, self.name, kind, Loading::AtStart);
            file.location.field = Some(field);
            file.origin =
                Origin::written(self.path, self.context.data(field).span, field.data_key());
            file.material = material.clone();
        } else {
            let value = self.context.path(field);
            let name = ConfigValue {
                text: path::join(path::parent(&self.name.text), value.text()?),
                origin: Origin::written(self.path, value.span, field.path_key()),
            };
            file = opener.read(self.program, &name, kind, Loading::AtStart);
        }
        file.kubeconfig_key = Some(field);
        Some(opener.keep(file))
    }

    fn dial(&self) -> Option<Dial> {
        let server = self.context.cluster.get("server");
        let origin = Origin::written(self.path, server.span, "server");
        Some(Dial::new(Url::parse(server.text()?)?, &origin))
    }
}
