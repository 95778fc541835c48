//! Finds the kubeconfigs that no flag names: an installer's for people, those in users' homes, and loose ones.

use std::collections::HashSet;
use std::sync::Arc;

use super::client::{Client, PersonalContext};
use super::components::Opener;
use super::machine::Machine;
use crate::config::accounts::{self, Home};
use crate::config::kubeconfig::MAX_CONTEXTS;
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::layout::Role;
use crate::model::{Omission, Origin};
use crate::snapshot::{Content, Entry, View};
use crate::text::count;

const PASSWD: &str = "/etc/passwd";
/// Each may be mounted over the network when it is looked at.
const MAX_HOMES: usize = 500;
const MAX_FILES_PER_HOME: usize = 32;
/// kubectl reads this one unless it is told otherwise.
const DEFAULT_NAME: &str = "config";
const BACKUP_MARKS: [&str; 6] = [".bak", "backup", ".old", ".orig", ".lock", "~"];

impl Machine {
    pub(super) fn add_peoples_kubeconfigs(&mut self, view: &View, opener: &mut Opener) {
        let mut homes = homes(view);
        homes.truncate(MAX_HOMES);
        if view.node.facts.stated_by.is_none() {
            self.add_installers_kubeconfigs(view, opener);
        }
        let mut judged: HashSet<Arc<str>> = HashSet::new();
        judged.extend(self.every_kubeconfig().map(|file| file.real.clone()));

        for path in self.unused_files.clone() {
            if view.node.is_given(&path)
                && let Entry::File(file) = view.entry(&path)
                && file.content.is_kubeconfig()
                && judged.insert(file.real)
            {
                self.add_contexts(view, &path, &file.content, None);
            }
        }
        let of_contexts = self.asides.iter().flat_map(|user| user.client.files());
        let referred: HashSet<_> = of_contexts
            .filter(|file| {
                file.kubeconfig_key.is_some() && !file.is_embedded() && !file.is_optional
            })
            .map(|file| file.path())
            .collect();
        self.unused_files.retain(|path| !referred.contains(path));
        for home in &homes {
            self.add_home(view, home, &mut judged);
        }
    }

    fn add_installers_kubeconfigs(&mut self, view: &View, opener: &mut Opener) {
        let is_loose = view.node.is_loose();
        let mut listed = Vec::new();
        for layout in &self.layouts {
            for &(file, role) in layout.kubeconfigs {
                listed.push((layout.expand(file), role));
            }
        }
        for (file, role) in listed {
            let mut users = self.api_clients.iter();
            if users.any(|user| user.client.origin.is_in(&file)) || !view.exists(&file) {
                continue;
            }
            let content = view.content(&file);
            let account = usual_account(&file);
            if let Some(content) = &content
                && account.is_some()
                && (is_loose || content.kubeconfig().is_err())
            {
                self.add_contexts(view, &file, content, account);
                continue;
            }
            // On a worker, a control plane's kubeconfig is a copy that nothing needs.
            let is_leftover = self.api.is_none() && role != Role::Proxy;
            opener.is_optional = !is_loose && (role == Role::User || is_leftover);
            self.unused_files.retain(|unused| **unused != *file);
            let name = ConfigValue::new(&file, Origin::Found);
            self.add_kubeconfig(None, &name, role, opener);
            if let Some(content) = &content {
                self.add_other_contexts(view, &file, content, account);
            }
        }
    }

    /// For a kubeconfig whose current context has just been added as one of the cluster's own clients.
    fn add_other_contexts(
        &mut self,
        view: &View,
        path: &str,
        content: &Content,
        account: Option<&str>,
    ) {
        for (group, mut personal) in personal_contexts(content, account).enumerate() {
            let context = content.contexts().groups[group].context.as_ref();
            if !personal.is_current {
                self.add_aside(path, context, personal, &mut self.side_opener(view));
            } else if account.is_some()
                && let Some(user) = self.api_clients.last_mut()
            {
                personal.other_sign_in = context.ok().and_then(|context| context.other_sign_in());
                user.client = Arc::new(Client {
                    personal: Some(personal.into()),
                    ..Client::clone(&user.client)
                });
            }
        }
        self.note_contexts_past_limit(path, content);
    }

    fn add_home(&mut self, view: &View, home: &Home, judged: &mut HashSet<Arc<str>>) {
        let folder = home.kube_folder();
        let mut names = view.list(&folder);
        if let Some(why) = view.node.unlisted.get(&*folder)
            && home.can_log_in
        {
            let reason = format!("it could not be read ({why})");
            self.omissions.push(Omission::new(&folder, reason));
        }
        names.retain(|name| {
            let is_backup = BACKUP_MARKS.iter().any(|mark| name.contains(mark));
            !is_backup && !name.starts_with('.') && !name.ends_with('/')
        });
        names.sort_by_key(|name| name != DEFAULT_NAME);
        if names.len() > MAX_FILES_PER_HOME {
            let reason = format!("only {MAX_FILES_PER_HOME} of its files are read");
            self.omissions.push(Omission::new(&folder, reason));
            names.truncate(MAX_FILES_PER_HOME);
        }
        for name in names {
            let path = path::join(&folder, &name);
            let reason = match view.entry(&path) {
                Entry::File(file) => {
                    let is_kubeconfig = name == DEFAULT_NAME || file.content.is_kubeconfig();
                    if is_kubeconfig && judged.insert(file.real) {
                        self.add_contexts(view, &path, &file.content, Some(&home.account));
                    }
                    continue;
                }
                Entry::Absent | Entry::Unseen => continue,
                Entry::Unreadable(why) => format!("it could not be read ({why})"),
                Entry::Dangling(_) => "it is a symlink to nothing".into(),
                Entry::Refused(why) => format!("it {why}"),
            };
            self.omissions.push(Omission::new(&path, reason));
        }
    }

    /// Adds every context of a kubeconfig to those that are only judged.
    fn add_contexts(&mut self, view: &View, path: &str, content: &Content, account: Option<&str>) {
        let groups = &content.contexts().groups;
        let mut opener = self.side_opener(view);
        if let Err(flaw) = content.kubeconfig()
            && !groups.iter().any(|group| group.is_current)
        {
            let document = content.yaml();
            let names_one =
                document.is_ok_and(|document| document.get("current-context").text().is_some());
            let whole_file = PersonalContext {
                account: account.map(String::from),
                // Without a current context, kubectl still works with --context.
                is_current: groups.is_empty() || names_one,
                ..PersonalContext::default()
            };
            self.add_aside(path, Err(flaw), whole_file, &mut opener);
        }
        for (group, personal) in groups.iter().zip(personal_contexts(content, account)) {
            self.add_aside(path, group.context.as_ref(), personal, &mut opener);
        }
        self.note_contexts_past_limit(path, content);
    }

    /// What it opens joins none of the node's lists. A fault is an error only in a file that the operator named.
    fn side_opener<'v>(&self, view: &'v View<'v>) -> Opener<'v> {
        let mut opener = Opener::new(view, self.index, &[]);
        opener.is_optional = !view.node.is_loose();
        opener
    }

    fn note_contexts_past_limit(&mut self, path: &str, content: &Content) {
        let left_out = content.contexts().left_out;
        if left_out > 0 {
            let contexts = count(left_out, "context");
            let reason = format!("it has {contexts} past the limit of {MAX_CONTEXTS}");
            self.omissions.push(Omission::new(path, reason));
        }
    }
}

/// One for each group of the file's contexts.
fn personal_contexts(
    content: &Content,
    account: Option<&str>,
) -> impl Iterator<Item = PersonalContext> {
    let groups = &content.contexts().groups;
    groups.iter().map(move |group| PersonalContext {
        names: group.names.clone(),
        is_current: group.is_current,
        is_alone: groups.len() == 1,
        account: account.map(String::from),
        ..PersonalContext::default()
    })
}

/// `root` for `/root/.kube/config`.
fn usual_account(file: &str) -> Option<&str> {
    let folder = path::parent(file);
    is_kube_folder(folder).then(|| path::file_name(path::parent(folder)))
}

pub(super) fn is_kube_folder(folder: &str) -> bool {
    path::file_name(folder) == ".kube"
}

fn homes(view: &View) -> Vec<Home> {
    if !view.node.is_whole() {
        return Vec::new();
    }
    match view.content(PASSWD) {
        Some(passwd) => accounts::homes(&passwd.text()),
        None => Vec::new(),
    }
}

pub(super) fn homes_past_limit(view: &View) -> Option<Omission> {
    let reason = format!("only its first {MAX_HOMES} homes are searched for kubeconfigs");
    (homes(view).len() > MAX_HOMES).then(|| Omission::new(PASSWD, reason))
}
