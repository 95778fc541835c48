//! Whether a component runs, answers and serves.

use super::exchange::Dialler;
use super::reach::Reach;
use crate::cluster::{Program, Server};
use crate::layout::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Down,
    /// It makes handshakes, and is not ready, or admits none of the certificates at hand.
    Answering,
    Serving,
    /// It has no port that can be reached from here.
    Unknown,
}

impl Reach<'_> {
    pub fn server_of<'c>(&'c self, node: usize, program: &Program) -> Option<&'c Server> {
        let machine = &self.cluster.machines[node];
        let all = machine
            .etcd
            .iter()
            .map(|member| &member.clients)
            .chain(machine.api.iter().map(|api| &api.server))
            .chain(machine.kubelet.iter().map(|kubelet| &kubelet.server));
        all.map(|server| &**server).find(|server| server.program.identity() == program.identity())
    }

    /// `earlier` lends the certificates from before a change, which a process that has not restarted may still want.
    pub fn health(&self, node: usize, program: &Program, earlier: Option<&Reach>) -> Health {
        let server = self.server_of(node, program);
        let port = |default| program.settings.text("secure-port").and_then(|port| port.parse().ok()).unwrap_or(default);
        let (dialler, path) = match (program.kind, server) {
            (Kind::Etcd, Some(server)) => (self.server(server), "/health"),
            (Kind::ApiServer, Some(server)) => (self.server(server), "/readyz"),
            (Kind::Kubelet, Some(server)) => (self.server(server), "/healthz"),
            (Kind::ControllerManager, _) => (self.local_port(node, port(10257)), "/healthz"),
            (Kind::Scheduler, _) => (self.local_port(node, port(10259)), "/healthz"),
            _ => (None, ""),
        };
        let Some(dialler) = dialler else { return Health::Unknown };
        let pairs = server
            .filter(|_| program.kind == Kind::Etcd)
            .into_iter()
            .flat_map(|server| [self].into_iter().chain(earlier).flat_map(|reach| reach.pairs_for(server)));
        let mut health = Health::Down;
        for pair in pairs.map(Some).chain([None]) {
            let exchange = Dialler { pair, ..dialler.clone() }.get(path);
            match exchange.status {
                200 if program.kind == Kind::Etcd && !exchange.text().contains("\"true\"") => return Health::Answering,
                // A server that wants credentials for this is far enough along to ask.
                200 | 401 | 403 | 404 => return Health::Serving,
                0 if exchange.was_refused() => health = Health::Answering,
                _ if exchange.was_answered() => return Health::Answering,
                _ => break,
            }
        }
        health
    }

    /// The processes of this program on the node. The kernel keeps 15 bytes of a name.
    pub fn processes(&self, node: usize, program: &Program) -> Vec<u32> {
        let name: String = program.kind.name().chars().take(15).collect();
        let script = format!(
            r#"for p in /proc/[0-9]*; do read -r c 2>/dev/null <"$p/comm" && [ "$c" = {name} ] && echo "${{p#/proc/}}"; done; :"#
        );
        let printed = self.handle(node).and_then(|handle| handle.shell(&script).ok()).unwrap_or_default().1;
        printed.lines().filter_map(|line| line.parse().ok()).collect()
    }
}
