//! The etcd or API server that a container of an ordinary pod starts.

use super::command::component_called;
use super::follow::{Follower, Site};
use crate::cluster::problem::Problem;
use crate::cluster::program::Program;
use crate::config::container::Container;
use crate::config::environment::holds_unknown;
use crate::config::url::Url;
use crate::layout::Component;
use crate::snapshot::View;

pub(in crate::cluster) enum InContainer {
    Program(Box<Program>, Vec<Problem>),
    /// It seems to run one, and this is why that cannot be judged.
    Unclear(String),
    Nothing,
}

pub(in crate::cluster) fn in_container(view: &View, container: &Container) -> InContainer {
    let of_image = component_called(container.image_name());
    let mut trail = follow(view, container.clone()).trail;
    // An image's own start script, as Bitnami's, hands the variables on to etcd.
    let has_etcd_variables = container
        .environment
        .get("ETCD_LISTEN_CLIENT_URLS")
        .is_some();
    if trail.started.is_empty() && of_image == Some(Component::Etcd) && has_etcd_variables {
        let command = Vec::new();
        trail = follow(
            view,
            Container {
                command,
                ..container.clone()
            },
        )
        .trail;
    }
    let Some(started) = trail.started.pop() else {
        return match of_image.filter(|kind| container.name == kind.name() && !trail.starts_proxy) {
            Some(_) => InContainer::Unclear(
                trail
                    .obstacle
                    .unwrap_or("starts it in a way that kubepki cannot follow".into()),
            ),
            None => InContainer::Nothing,
        };
    };
    let mut program = started.program;
    if !matches!(program.kind, Component::Etcd | Component::ApiServer) {
        return InContainer::Nothing;
    }
    program
        .settings
        .slips
        .retain(|slip| !holds_unknown(&slip.word.text));
    let problems = program.resolve(&started.variables, view);
    if let Some(unread) = problems
        .iter()
        .find(|problem| problem.leaves_program_unknown())
    {
        return InContainer::Unclear(format!(
            "has its settings in a file that {}",
            unread.message
        ));
    }
    let names_certificate = ["cert-file", "peer-cert-file"]
        .iter()
        .any(|flag| program.settings.get(flag).is_some());
    let has_unread_variables = container.inherits || started.has_unread_exports;
    if program.kind == Component::Etcd && has_unread_variables && !names_certificate {
        return InContainer::Unclear("starts etcd with variables that kubepki cannot read".into());
    }
    for flag in ["listen-client-urls", "listen-peer-urls"] {
        let mut urls = program
            .settings
            .get(flag)
            .into_iter()
            .flat_map(|list| list.list());
        if urls.any(|url| holds_unknown(url) && (url.starts_with('$') || Url::parse(url).is_none()))
        {
            return InContainer::Unclear(format!(
                "gives --{flag} a value that is known only when it runs"
            ));
        }
    }
    InContainer::Program(program.into(), problems)
}

fn follow<'a>(view: &'a View<'a>, container: Container) -> Follower<'a> {
    let mut follower = Follower::new(view, None);
    let variables = container.environment.clone();
    follower.enter(container, "", &variables, Site::default());
    follower
}
