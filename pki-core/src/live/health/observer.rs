//! Finds the port of a program, and the certificates with which to ask it.

use super::endpoints::{ask_api_server, ask_etcd, ask_healthz};
use super::observation::Observation;
use crate::cluster::{Machine, Program, Server};
use crate::layout::Component;
use crate::live::dial::connector::Connector;
use crate::live::dial::tls::ClientCert;

const CONTROLLER_MANAGER_PORT: u16 = 10257;
const SCHEDULER_PORT: u16 = 10259;

pub(crate) struct Observer<'a> {
    /// With the files as a change leaves them.
    pub connector: Connector<'a>,
    /// With the files from before the change, which a process may want until it restarts.
    pub before: Connector<'a>,
}

impl Observer<'_> {
    pub fn observe(&self, node: usize, program: &Program) -> Observation {
        let machine = &self.connector.cluster.machines[node];
        let observation = match program.kind {
            Component::Etcd => self.etcd(machine, program),
            Component::ApiServer => self.api_server(machine),
            Component::Kubelet => self.kubelet(machine),
            Component::ControllerManager => {
                self.on_loopback(node, program, CONTROLLER_MANAGER_PORT)
            }
            Component::Scheduler => self.on_loopback(node, program, SCHEDULER_PORT),
            _ => None,
        };
        observation.unwrap_or_else(Observation::unreachable)
    }

    /// Those from after the change first.
    pub(super) fn client_certs_for(&self, server: &Server) -> Vec<ClientCert> {
        let mut certs = self.connector.client_certs_for(server);
        for earlier in self.before.client_certs_for(server) {
            if certs.iter().all(|known| known.chain != earlier.chain) {
                certs.push(earlier);
            }
        }
        certs
    }

    fn etcd(&self, machine: &Machine, program: &Program) -> Option<Observation> {
        let member = machine
            .etcd
            .iter()
            .find(|member| std::ptr::eq(&*member.clients.program, program))?;
        let client_port = self.connector.for_server(&member.clients)?;
        let peer_port = self.connector.for_server(&member.peers);
        let certs = self.client_certs_for(&member.clients);
        Some(ask_etcd(&client_port, peer_port.as_ref(), &certs))
    }

    fn api_server(&self, machine: &Machine) -> Option<Observation> {
        let server = &machine.api.as_ref()?.server;
        let dialler = self.connector.for_server(server)?;
        let path = if server.program.is_at_least((1, 16, 0)) {
            "/readyz"
        } else {
            "/healthz"
        };
        Some(ask_api_server(
            &dialler,
            path,
            &self.client_certs_for(server),
        ))
    }

    fn kubelet(&self, machine: &Machine) -> Option<Observation> {
        let server = &machine.kubelet.as_ref()?.server;
        Some(ask_healthz(&self.connector.for_server(server)?))
    }

    fn on_loopback(
        &self,
        node: usize,
        program: &Program,
        default_port: u16,
    ) -> Option<Observation> {
        let stated = program.settings.text("secure-port");
        let port = stated
            .and_then(|port| port.parse().ok())
            .unwrap_or(default_port);
        Some(ask_healthz(&self.connector.for_local_port(node, port)?))
    }
}
