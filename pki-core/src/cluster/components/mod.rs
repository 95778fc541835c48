//! Turns each program's settings into the clients and servers that it is.

mod api_server;
mod controller;
mod etcd;
mod etcd_client;
mod kubeconfig;
mod kubelet;
mod opener;

use std::sync::Arc;

pub(crate) use opener::Redirect;
pub(super) use opener::{Loading, Opener};

use self::opener::SERVING_PAIR;
use super::convention;
use super::machine::Machine;
use super::problem::{Problem, ProblemKind};
use super::program::Program;
use crate::layout::{Component, Role};

impl Machine {
    pub(super) fn add_program(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        self.problems.extend(half_pair(program));
        opener.doubts_convention = self.doubts_convention(program, opener.view);
        if opener.doubts_convention {
            self.omissions.extend(convention::unread_server(program));
        }
        match program.kind {
            Component::Etcd => self.add_etcd(program, opener),
            Component::ApiServer => self.add_api_server(program, opener),
            Component::Kubelet => self.add_kubelet(program, opener),
            Component::EtcdClient => self.add_etcd_client(program, opener, &etcd_client::ETCDCTL),
            Component::ControllerManager => {
                self.add_controller(program, opener, Role::ControllerManager)
            }
            Component::Scheduler => self.add_controller(program, opener, Role::Scheduler),
            Component::Proxy => self.add_controller(program, opener, Role::Proxy),
            Component::InPod => {}
        }
    }
}

/// Kubernetes makes a certificate of its own only if neither flag is set.
fn half_pair(program: &Program) -> Option<Problem> {
    let cert = program.settings.get(SERVING_PAIR.cert);
    let key = program.settings.get(SERVING_PAIR.key);
    let only = cert.xor(key)?;
    let message = format!(
        "gives {} only one of --{} and --{}",
        program.name, SERVING_PAIR.cert, SERVING_PAIR.key
    );
    Some(Problem::in_setting(
        ProblemKind::HalfPair,
        &only.origin,
        message,
    ))
}
