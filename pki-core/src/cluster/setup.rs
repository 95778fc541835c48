//! Records what a node's configuration says for a bundle, and restores it from one.

use std::sync::Arc;

use super::known::is_known;
use super::{Launch, Machine, Problem, Program};
use crate::Severity;
use crate::config::balancer::Balancer;
use crate::config::container::PodName;
use crate::config::kubeadm::Topology;
use crate::config::origin::Origin;
use crate::config::settings::{Settings, Word};
use crate::config::url::Url;
use crate::config::value::without_secrets;
use crate::layout::{Kind, LAYOUTS};
use crate::snapshot::setup::{self as stored, Setup};
use crate::snapshot::{Node, View};
use crate::x509::Host;

/// Only the settings that kubepki reads.
pub(crate) fn record(node: &Node, topology: &Topology) -> Setup {
    let view = View::new(node, None);
    let mut machine = Machine::identify(&view, 0, topology);
    if node.facts.unreachable.is_none() {
        machine.read_setup(&view);
    }
    let mut setup = Setup {
        programs: machine.programs.iter().map(|program| record_program(program, node)).collect(),
        problems: machine.problems.iter().map(|problem| record_problem(problem, node)).collect(),
        floating: machine.floating.iter().map(|host| without_secrets(&host.to_string())).collect(),
        ..Setup::default()
    };
    let mut groups = Vec::new();
    for balancer in &machine.balancers {
        let known = groups.iter().position(|group| Arc::ptr_eq(group, &balancer.backends));
        let backend_group = known.unwrap_or(groups.len());
        if known.is_none() {
            groups.push(balancer.backends.clone());
            let backends = balancer.backends.iter().map(|(url, origin)| record_endpoint(url, origin));
            setup.backend_groups.push(backends.collect());
        }
        let listens = record_endpoint(&balancer.listens, &balancer.origin);
        setup.balancers.push(stored::Balancer { listens, ends_tls: balancer.ends_tls, backend_group });
    }
    setup
}

fn record_program(program: &Program, node: &Node) -> stored::Program {
    let mut settings = Vec::new();
    for (name, word) in program.settings.iter().filter(|(name, _)| is_known(program.kind, name)) {
        let names_file = program.host_path(&word.text).is_some_and(|path| node.file(&path).is_some());
        let value = if names_file { word.text.clone() } else { without_secrets(&word.text) };
        settings.push(stored::Setting { name: name.into(), value, origin: record_origin(&word.origin) });
    }
    stored::Program {
        kind: program.kind.name().into(),
        name: program.name.clone(),
        launch: match &program.launch {
            Launch::StaticPod(manifest) => stored::Launch::StaticPod(manifest.clone()),
            Launch::Unit(unit) => stored::Launch::Unit(unit.clone()),
            Launch::Command(command) => stored::Launch::Command(command.clone()),
            Launch::Unmanaged => stored::Launch::Unmanaged,
        },
        pod: program.pod.clone().map(|pod| (pod.namespace, pod.name)),
        settings,
        mounts: program.mounts.clone(),
        working_directory: without_secrets(&program.working_directory),
        version: program.version,
        user: program.user.as_deref().map(without_secrets),
        is_assumed: program.is_assumed,
    }
}

fn record_problem(problem: &Problem, node: &Node) -> stored::Problem {
    let path = &*problem.path;
    stored::Problem {
        rule: problem.rule.id().into(),
        severity: problem.severity.to_string(),
        detail: problem.detail.into(),
        path: if node.file(path).is_some() { path.into() } else { without_secrets(path) },
        message: problem.message.clone(),
        origin: record_origin(&problem.origin),
    }
}

fn record_endpoint(url: &Url, origin: &Origin) -> stored::Endpoint {
    stored::Endpoint { host: url.host.to_string(), port: url.port, origin: record_origin(origin) }
}

fn record_origin(origin: &Origin) -> stored::Origin {
    let name = origin.name();
    match origin {
        Origin::Written(at) => stored::Origin::Written { path: at.path.clone(), line: at.span.start.line, name },
        Origin::Process { pid, .. } => stored::Origin::Process { pid: *pid, name },
        Origin::Default { .. } | Origin::Planned(_) => stored::Origin::Default(name),
        Origin::Convention { installer } => stored::Origin::Convention((*installer).into()),
        Origin::Found => stored::Origin::Found,
    }
}

/// Whether this kubepki knows every program, rule and installer that `setup` names.
pub(crate) fn can_restore(setup: &Setup) -> bool {
    Machine::default().restore(setup).is_some()
}

impl Machine {
    pub(super) fn restore(&mut self, setup: &Setup) -> Option<()> {
        for program in &setup.programs {
            self.programs.push(Arc::new(restore_program(program)?));
        }
        for problem in &setup.problems {
            self.problems.push(restore_problem(problem)?);
        }
        self.floating = setup.floating.iter().map(|address| Host::parse(address)).collect();
        let mut groups: Vec<Arc<[_]>> = Vec::new();
        for group in &setup.backend_groups {
            groups.push(group.iter().map(restore_endpoint).collect::<Option<_>>()?);
        }
        for balancer in &setup.balancers {
            let (listens, origin) = restore_endpoint(&balancer.listens)?;
            let backends = groups.get(balancer.backend_group)?.clone();
            self.balancers.push(Balancer { listens, origin, ends_tls: balancer.ends_tls, backends });
        }
        Some(())
    }
}

fn restore_program(program: &stored::Program) -> Option<Program> {
    let mut settings = Settings::default();
    for setting in &program.settings {
        settings.push(&setting.name, Word { text: setting.value.clone(), origin: restore_origin(&setting.origin)? });
    }
    Some(Program {
        kind: Kind::SERVERS.into_iter().chain([Kind::EtcdClient]).find(|kind| kind.name() == program.kind)?,
        name: program.name.clone(),
        launch: match &program.launch {
            stored::Launch::StaticPod(manifest) => Launch::StaticPod(manifest.clone()),
            stored::Launch::Unit(unit) => Launch::Unit(unit.clone()),
            stored::Launch::Command(command) => Launch::Command(command.clone()),
            stored::Launch::Unmanaged => Launch::Unmanaged,
        },
        pod: program.pod.clone().map(|(namespace, name)| PodName { namespace, name }),
        settings,
        mounts: program.mounts.clone(),
        working_directory: program.working_directory.clone(),
        version: program.version,
        user: program.user.clone(),
        is_assumed: program.is_assumed,
    })
}

fn restore_problem(problem: &stored::Problem) -> Option<Problem> {
    let severities = [Severity::Info, Severity::Warning, Severity::Error];
    Some(Problem {
        rule: problem.rule.parse().ok()?,
        severity: severities.into_iter().find(|severity| severity.to_string() == problem.severity)?,
        detail: stored::detail(&problem.detail),
        path: problem.path.as_str().into(),
        message: problem.message.clone(),
        origin: restore_origin(&problem.origin)?,
    })
}

fn restore_endpoint(endpoint: &stored::Endpoint) -> Option<(Url, Origin)> {
    Some((Url::https(Host::parse(&endpoint.host), endpoint.port), restore_origin(&endpoint.origin)?))
}

fn restore_origin(origin: &stored::Origin) -> Option<Origin> {
    Some(match origin {
        stored::Origin::Written { path, line, name } => Origin::on_line(path, *line, name),
        stored::Origin::Process { pid, name } => Origin::Process { pid: *pid, name: name.clone() },
        stored::Origin::Default(name) => Origin::default_of(name),
        stored::Origin::Convention(installer) => {
            Origin::Convention { installer: LAYOUTS.iter().find(|layout| layout.name == installer)?.name }
        }
        stored::Origin::Found => Origin::Found,
    })
}
