//! A client of etcd: an API server, etcdctl, or a program that is set up like etcdctl.

use std::sync::Arc;

use super::opener::{Loading, Opener, PairFlags};
use crate::cluster::client::Client;
use crate::cluster::file_use::{FileKind, Trust};
use crate::cluster::link::Dial;
use crate::cluster::machine::{EtcdClient, Machine};
use crate::cluster::program::Program;
use crate::config::settings::ConfigValue;
use crate::config::url::Url;
use crate::layout::{Component, EVERY_MEMBER, Role};

/// The flags by which a program is told how to reach etcd.
pub(super) struct EtcdClientFlags {
    role: Role,
    endpoints: &'static str,
    ca: &'static str,
    pair: PairFlags<'static>,
}

pub(super) const ETCDCTL: EtcdClientFlags = EtcdClientFlags {
    role: Role::EtcdClient,
    endpoints: "endpoints",
    ca: "cacert",
    pair: PairFlags {
        cert: "cert",
        key: "key",
    },
};

pub(super) const API_SERVER: EtcdClientFlags = EtcdClientFlags {
    role: Role::ApiEtcdClient,
    endpoints: "etcd-servers",
    ca: "etcd-cafile",
    pair: PairFlags {
        cert: "etcd-certfile",
        key: "etcd-keyfile",
    },
};

impl Machine {
    pub(super) fn add_etcd_client(
        &mut self,
        program: &Arc<Program>,
        opener: &mut Opener,
        flags: &EtcdClientFlags,
    ) {
        let lists = endpoint_lists(program, flags);
        let Some(last) = lists.last() else {
            return;
        };
        let trust = if program.settings.is_on("insecure-skip-tls-verify") {
            Trust::Anything
        } else {
            opener.trust(program, flags.ca, FileKind::StrictPool, Loading::AtStart)
        };
        let mut client = Client::of_program(self.index, program, trust, last.origin.clone());
        client.credential = opener.pair(program, flags.role, flags.pair, Loading::OnChange);
        let has_tls = client.credential.is_some() || !matches!(client.trust, Trust::System);

        let mut dials: Vec<Dial> = Vec::new();
        for list in lists.iter().chain(&overrides(program)) {
            for endpoint in list.list().filter(|endpoint| *endpoint != EVERY_MEMBER) {
                let Some(mut url) = Url::parse(endpoint) else {
                    continue;
                };
                if !endpoint.contains("://") {
                    url.tls = has_tls;
                }
                if dials.iter().all(|dial| dial.url != url) {
                    dials.push(Dial {
                        is_guess: opener.doubts(list),
                        ..Dial::new(url, &list.origin)
                    });
                }
            }
        }
        if !dials.is_empty() || last.text == EVERY_MEMBER {
            let client = client.into();
            self.etcd_clients.push(EtcdClient { client, dials });
        }
    }
}

fn endpoint_lists(program: &Program, flags: &EtcdClientFlags) -> Vec<ConfigValue> {
    let settings = &program.settings;
    match (program.kind, settings.get(flags.endpoints)) {
        (Component::EtcdClient, Some(list)) => vec![list.clone()],
        (Component::EtcdClient, None) => vec![ConfigValue {
            text: "127.0.0.1:2379".into(),
            origin: program.origin().default_beside("the default endpoint"),
        }],
        // Unlike most flags, --etcd-servers adds up when it is repeated.
        (_, Some(_)) => settings.all(flags.endpoints).cloned().collect(),
        (_, None) => Vec::new(),
    }
}

/// The servers in each `group/resource#url;url` of `--etcd-servers-overrides`.
fn overrides(program: &Program) -> Vec<ConfigValue> {
    let mut lists = Vec::new();
    for value in program.settings.all("etcd-servers-overrides") {
        for entry in value.list() {
            if let Some((_, servers)) = entry.split_once('#') {
                lists.push(value.with_text(servers.replace(';', ",")));
            }
        }
    }
    lists
}
