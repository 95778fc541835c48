//! Records what a node's configuration says for a bundle, and restores it from one.

use std::sync::Arc;

use super::known::is_known;
use super::machine::Machine;
use super::problem::{Problem, ProblemKind};
use super::program::{Launch, Program};
use crate::config::balancer::Balancer;
use crate::config::container::PodName;
use crate::config::kubeadm::Topology;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::url::Url;
use crate::config::value::without_secrets;
use crate::layout::{Component, LAYOUTS};
use crate::model::{Origin, Severity, Versions};
use crate::snapshot::setup::{
    Setup, StoredBalancer, StoredEndpoint, StoredLaunch, StoredOrigin, StoredProblem,
    StoredProgram, StoredSetting,
};
use crate::snapshot::{Node, View};
use crate::x509::{FlawKind, Host};

const MALFORMED: &str = "file-malformed";
const UNREADABLE: &str = "file-unreadable";

/// The rule and the detail under which a bundle stores each kind of problem. A flaw's detail is the flaw's own name.
const STORED_KINDS: [(ProblemKind, &str, &str); 17] = [
    (ProblemKind::Missing, "file-missing", "missing"),
    (ProblemKind::DanglingSymlink, "file-missing", "dangling"),
    (ProblemKind::NotMounted, "file-missing", "not-mounted"),
    (ProblemKind::NotSet, "file-missing", "not-set"),
    (ProblemKind::NotAFile, MALFORMED, "not-a-file"),
    (ProblemKind::Unreadable, UNREADABLE, "by-kubepki"),
    (ProblemKind::NotGiven, UNREADABLE, "not-given"),
    (ProblemKind::IgnoredLine, "config-conflict", "ignored-line"),
    (
        ProblemKind::DuplicatePod,
        "config-conflict",
        "duplicate-pod",
    ),
    (
        ProblemKind::ShadowedVariable,
        "config-conflict",
        "shadowed-variable",
    ),
    (
        ProblemKind::RefusedSetting,
        "config-conflict",
        "refused-setting",
    ),
    (
        ProblemKind::IgnoredSetting,
        "config-conflict",
        "ignored-setting",
    ),
    (ProblemKind::HalfPair, "config-conflict", "half-pair"),
    (
        ProblemKind::AllowedNames,
        "config-conflict",
        "allowed-names",
    ),
    (ProblemKind::StaleFlags, "stale-cert", "flags"),
    (ProblemKind::PeerPort, "unreachable", "peer-port"),
    (ProblemKind::IdleBackend, "unreachable", "backend"),
];

/// Only the settings that kubepki reads.
pub(crate) fn record(node: &Node, topology: &Topology) -> Setup {
    let view = View::of(node);
    let mut machine = Machine::identify(&view, 0, topology);
    if node.facts.unreachable.is_none() {
        machine.read_setup(&view);
    }
    let mut setup = Setup {
        programs: machine
            .programs
            .iter()
            .map(|program| record_program(program, node))
            .collect(),
        problems: machine
            .problems
            .iter()
            .map(|problem| record_problem(problem, node))
            .collect(),
        floating: machine
            .floating
            .iter()
            .map(|host| without_secrets(&host.to_string()))
            .collect(),
        omissions: machine.omissions.clone(),
        ..Setup::default()
    };
    for installer in &machine.layouts {
        for (variable, value) in &installer.values {
            let values = setup.installer_values.entry(installer.name.into());
            values
                .or_default()
                .insert(variable.clone(), without_secrets(value));
        }
    }
    let mut groups = Vec::new();
    for balancer in &machine.balancers {
        let known = groups
            .iter()
            .position(|group| Arc::ptr_eq(group, &balancer.backends));
        let backend_group = known.unwrap_or(groups.len());
        if known.is_none() {
            groups.push(balancer.backends.clone());
            let backends = balancer
                .backends
                .iter()
                .map(|(url, origin)| record_endpoint(url, origin));
            setup.backend_groups.push(backends.collect());
        }
        let listens = record_endpoint(&balancer.listens, &balancer.origin);
        setup.balancers.push(StoredBalancer {
            listens,
            ends_tls: balancer.ends_tls,
            backend_group,
        });
    }
    setup
}

pub(super) fn record_program(program: &Program, node: &Node) -> StoredProgram {
    let mut settings = Vec::new();
    for (name, value) in program
        .settings
        .iter()
        .filter(|(name, _)| is_known(program.kind, name))
    {
        let names_file = program
            .host_path(&value.text)
            .is_some_and(|path| node.file(&path).is_some());
        let text = if names_file {
            value.text.clone()
        } else {
            without_secrets(&value.text)
        };
        settings.push(StoredSetting {
            name: name.into(),
            value: text,
            origin: record_origin(&value.origin),
        });
    }
    StoredProgram {
        kind: program.kind.name().into(),
        name: program.name.clone(),
        launch: match &program.launch {
            Launch::StaticPod(manifest) => StoredLaunch::StaticPod(manifest.clone()),
            Launch::Unit(unit) => StoredLaunch::Unit(unit.clone()),
            Launch::Command(command) => StoredLaunch::Command(command.clone()),
            Launch::Unmanaged => StoredLaunch::Unmanaged,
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

pub(super) fn record_problem(problem: &Problem, node: &Node) -> StoredProblem {
    let path = &*problem.path;
    let (rule, detail) = record_kind(problem.kind);
    StoredProblem {
        rule: rule.into(),
        severity: problem.severity.to_string(),
        detail: detail.into(),
        path: if node.file(path).is_some() {
            path.into()
        } else {
            without_secrets(path)
        },
        message: problem.message.clone(),
        origin: record_origin(&problem.origin),
    }
}

fn record_kind(kind: ProblemKind) -> (&'static str, &'static str) {
    match kind {
        ProblemKind::Malformed(flaw) => (MALFORMED, flaw.into()),
        ProblemKind::Undecided(flaw) => (UNREADABLE, flaw.into()),
        _ => match STORED_KINDS.iter().find(|(known, ..)| *known == kind) {
            Some((_, rule, detail)) => (rule, detail),
            None => (MALFORMED, FlawKind::Other.into()),
        },
    }
}

fn record_endpoint(url: &Url, origin: &Origin) -> StoredEndpoint {
    StoredEndpoint {
        host: url.host.to_string(),
        port: url.port,
        origin: record_origin(origin),
    }
}

fn record_origin(origin: &Origin) -> StoredOrigin {
    let name = origin.name();
    match origin {
        Origin::Written(at) => StoredOrigin::Written {
            path: at.path.clone(),
            line: at.span.start.line,
            name,
        },
        Origin::Process { pid, .. } => StoredOrigin::Process { pid: *pid, name },
        Origin::Default { .. } | Origin::Planned(_) => StoredOrigin::Default(name),
        Origin::Convention { installer } => StoredOrigin::Convention((*installer).into()),
        Origin::Found => StoredOrigin::Found,
    }
}

/// Whether this kubepki knows every program, rule and installer that `setup` names.
pub(crate) fn can_restore(setup: &Setup) -> bool {
    Machine::default()
        .restore(setup, Versions::default())
        .is_some()
}

impl Machine {
    pub(super) fn restore(&mut self, setup: &Setup, versions: Versions) -> Option<()> {
        for stored in &setup.programs {
            let mut program = restore_program(stored)?;
            program.take_versions(versions);
            self.programs.push(Arc::new(program));
        }
        for problem in &setup.problems {
            self.problems.push(restore_problem(problem)?);
        }
        self.omissions = setup.omissions.clone();
        self.floating = setup
            .floating
            .iter()
            .map(|address| Host::parse(address))
            .collect();
        let mut groups: Vec<Arc<[_]>> = Vec::new();
        for group in &setup.backend_groups {
            groups.push(group.iter().map(restore_endpoint).collect::<Option<_>>()?);
        }
        for balancer in &setup.balancers {
            let (listens, origin) = restore_endpoint(&balancer.listens)?;
            let backends = groups.get(balancer.backend_group)?.clone();
            self.balancers.push(Balancer {
                listens,
                origin,
                ends_tls: balancer.ends_tls,
                backends,
            });
        }
        Some(())
    }
}

fn restore_program(program: &StoredProgram) -> Option<Program> {
    let mut settings = Settings::default();
    for setting in &program.settings {
        settings.push(
            &setting.name,
            ConfigValue {
                text: setting.value.clone(),
                origin: restore_origin(&setting.origin)?,
            },
        );
    }
    Some(Program {
        kind: Component::SERVERS
            .into_iter()
            .chain([Component::EtcdClient])
            .find(|kind| kind.name() == program.kind)?,
        name: program.name.clone(),
        launch: match &program.launch {
            StoredLaunch::StaticPod(manifest) => Launch::StaticPod(manifest.clone()),
            StoredLaunch::Unit(unit) => Launch::Unit(unit.clone()),
            StoredLaunch::Command(command) => Launch::Command(command.clone()),
            StoredLaunch::Unmanaged => Launch::Unmanaged,
        },
        pod: program
            .pod
            .clone()
            .map(|(namespace, name)| PodName { namespace, name }),
        settings,
        mounts: program.mounts.clone(),
        working_directory: program.working_directory.clone(),
        version: program.version,
        stated_go: None,
        user: program.user.clone(),
        is_assumed: program.is_assumed,
    })
}

fn restore_problem(problem: &StoredProblem) -> Option<Problem> {
    let severities = [Severity::Info, Severity::Warning, Severity::Error];
    Some(Problem {
        kind: restore_kind(&problem.rule, &problem.detail)?,
        severity: severities
            .into_iter()
            .find(|severity| severity.to_string() == problem.severity)?,

        path: problem.path.as_str().into(),
        message: problem.message.clone(),
        origin: restore_origin(&problem.origin)?,
    })
}

/// A later kubepki may store a detail that this one does not know. The fault still counts.
fn restore_kind(rule: &str, detail: &str) -> Option<ProblemKind> {
    let mut is_known_rule = false;
    for (kind, known_rule, known_detail) in STORED_KINDS {
        if (known_rule, known_detail) == (rule, detail) {
            return Some(kind);
        }
        is_known_rule |= known_rule == rule;
    }
    let flaw = detail.parse().unwrap_or(FlawKind::Other);
    match rule {
        UNREADABLE => Some(ProblemKind::Undecided(flaw)),
        _ if is_known_rule => Some(ProblemKind::Malformed(flaw)),
        _ => None,
    }
}

fn restore_endpoint(endpoint: &StoredEndpoint) -> Option<(Url, Origin)> {
    Some((
        Url::https(Host::parse(&endpoint.host), endpoint.port),
        restore_origin(&endpoint.origin)?,
    ))
}

fn restore_origin(origin: &StoredOrigin) -> Option<Origin> {
    Some(match origin {
        StoredOrigin::Written { path, line, name } => Origin::on_line(path, *line, name),
        StoredOrigin::Process { pid, name } => Origin::Process {
            pid: *pid,
            name: name.clone(),
        },
        StoredOrigin::Default(name) => Origin::default_of(name),
        StoredOrigin::Convention(installer) => Origin::Convention {
            installer: LAYOUTS.iter().find(|layout| layout.name == installer)?.name,
        },
        StoredOrigin::Found => Origin::Found,
    })
}
