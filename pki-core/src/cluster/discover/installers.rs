//! Finds which installers made a node, and what of theirs is not judged.

use super::discovery::Discovery;
use super::supervisor;
use crate::cluster::installer::Installer;
use crate::config::path;
use crate::layout::{LAYOUTS, Layout};
use crate::model::Omission;
use crate::snapshot::View;

/// The installers whose marks the node bears, most particular first. The last applies to every node.
pub(in crate::cluster) fn installers(view: &View) -> Vec<Installer> {
    let mut found = Vec::new();
    for layout in LAYOUTS {
        found.extend(recognise(view, layout));
    }
    let ruled_out: Vec<&Layout> = found
        .iter()
        .flat_map(|installer| installer.table.rules_out.iter().copied())
        .collect();
    found.retain(|installer| {
        let is_this = |layout: &&Layout| std::ptr::eq(*layout, installer.table);
        !ruled_out.iter().any(is_this)
    });
    found
}

fn recognise(view: &View, layout: &'static Layout) -> Option<Installer> {
    if layout.requires.is_some_and(|marker| !view.exists(marker)) {
        return None;
    }
    match &layout.supervisor {
        Some(program) => supervisor::recognise(view, layout, program),
        None => {
            let installer = Installer::new(layout);
            let applies = layout.markers.is_empty() || has_any(view, &installer, layout.markers);
            applies.then_some(installer)
        }
    }
}

pub(super) fn has_any(view: &View, installer: &Installer, markers: &[&str]) -> bool {
    let mut has_any = false;
    // No short cut: over ssh, all marks are then asked for in one round.
    for marker in markers {
        has_any |= view.exists(&installer.expand(marker));
    }
    has_any
}

impl Discovery<'_> {
    /// Call it once all programs are found.
    pub(super) fn note_unjudged(&mut self, installer: &Installer) {
        for unjudged in installer.unjudged {
            let place = installer.expand(unjudged.place);
            let name = path::file_name(&place);
            let names = self.view.list(path::parent(&place));
            let mut programs = self.found.programs.iter();
            if !names
                .iter()
                .any(|found| found.trim_end_matches('/') == name)
                || has_any(self.view, installer, unjudged.unless)
                || programs.any(|program| Some(program.kind) == unjudged.server)
            {
                continue;
            }
            self.found.omissions.push(match unjudged.server {
                Some(_) => Omission::of_server(&place, unjudged.reason),
                None => Omission::new(&place, unjudged.reason),
            });
        }
    }
}
