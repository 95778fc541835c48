//! A copy of the cluster in memory, on which a plan is tried before it is anyone's concern.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use zeroize::Zeroizing;

use super::SigningRequest;
use crate::cluster::FileUse;
use crate::config::kubeconfig::Field;
use crate::config::{path, yaml};
use crate::snapshot::{Content, Entry, File, Node, Snapshot, Stat};
use crate::x509::{Certificate, Item, Material, PrivateKey, pem};

const USER_KUBECONFIG: &str = "/root/.kube/config";

#[derive(Clone, Debug)]
pub(super) enum Part {
    /// In place of the file's certificates. Text and keys around them stay.
    Certificates(Vec<Certificate>),
    Key(PrivateKey),
    Whole(Arc<Content>),
    Removed,
}

#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub node: usize,
    pub path: Arc<str>,
    pub field: Option<Field>,
    pub part: Part,
    pub why: String,
    /// The file is meant to hold both the certificate and its key.
    pub is_combined: bool,
}

impl Edit {
    pub fn at(file: &FileUse, part: Part, why: impl Into<String>) -> Edit {
        Edit { field: file.field, ..Edit::new(file.node, &file.path, part, why) }
    }

    pub fn new(node: usize, path: &str, part: Part, why: impl Into<String>) -> Edit {
        Edit { node, path: path.into(), field: None, part, why: why.into(), is_combined: false }
    }
}

/// What planning has decided, apart from the files.
#[derive(Debug, Default)]
pub(super) struct Output {
    pub edits: Vec<Edit>,
    pub notes: BTreeSet<String>,
    pub requests: BTreeMap<String, SigningRequest>,
}

impl Output {
    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }
}

pub(super) struct Bench {
    pub snapshot: Snapshot,
    /// By node and real path.
    pub reasons: BTreeMap<(usize, Arc<str>), Vec<String>>,
    pub notes: BTreeSet<String>,
    pub requests: BTreeMap<String, SigningRequest>,
}

impl Bench {
    pub fn new(snapshot: &Snapshot) -> Bench {
        Bench {
            snapshot: snapshot.clone(),
            reasons: BTreeMap::new(),
            notes: BTreeSet::new(),
            requests: BTreeMap::new(),
        }
    }

    /// The index of the node `name`, which is added if it is new.
    pub fn node(&mut self, name: &str) -> usize {
        let nodes = &mut self.snapshot.nodes;
        nodes.iter().position(|node| &*node.name == name).unwrap_or_else(|| {
            nodes.push(Node { name: name.into(), ..Node::default() });
            nodes.len() - 1
        })
    }

    /// Whether any file changed.
    pub fn apply(&mut self, output: Output) -> bool {
        self.notes.extend(output.notes);
        self.requests.extend(output.requests);
        let mut followers: HashMap<usize, Vec<Edit>> = HashMap::new();
        for edit in &output.edits {
            followers.entry(edit.node).or_default().extend(self.follower(edit));
        }
        output.edits.iter().chain(followers.values().flatten()).filter(|edit| self.edit(edit)).count() > 0
    }

    /// root's kubeconfig follows the one that it was copied from.
    fn follower(&self, edit: &Edit) -> Option<Edit> {
        let node = &self.snapshot.nodes[edit.node];
        let value =
            |path: &str, field| Some(node.file(path)?.content.kubeconfig().ok()?.data(field).text()?.to_string());
        let is_same = |field| value(USER_KUBECONFIG, field).is_some_and(|own| Some(own) == value(&edit.path, field));
        let is_copy = &*edit.path != USER_KUBECONFIG && is_same(Field::Certificate) && is_same(edit.field?);
        is_copy.then(|| Edit {
            path: USER_KUBECONFIG.into(),
            why: format!("is a copy of {}", edit.path),
            ..edit.clone()
        })
    }

    fn edit(&mut self, edit: &Edit) -> bool {
        let node = &mut self.snapshot.nodes[edit.node];
        let old = node.file(&edit.path).cloned();
        let bytes = old.as_ref().map_or(&[][..], |file| file.content.bytes());
        let context = old.as_ref().and_then(|file| file.content.kubeconfig().ok().filter(|_| edit.field.is_some()));
        let content = match (&edit.part, edit.field.zip(context)) {
            (Part::Removed, _) => return self.remove(edit),
            (Part::Whole(content), None) => content.clone(),
            (_, None) => Content::new(&splice(bytes, edit)[..]),
            (_, Some((field, context))) => {
                let inner = pem::from_base64(context.data(field).text().unwrap_or("").as_bytes()).unwrap_or_default();
                Content::new(yaml::replace(
                    bytes,
                    &[(context.data(field), &Zeroizing::new(pem::to_base64(&splice(&inner, edit))))],
                ))
            }
        };
        if old.is_some() && content.bytes() == bytes {
            return false;
        }
        let file = match old {
            Some(old) if content.is_secret() && !old.content.is_secret() => {
                File { content, stat: Stat { mode: old.stat.mode & !0o077, ..old.stat }, ..old }
            }
            Some(old) => File { content, ..old },
            None => new_file(node, edit, content),
        };
        for entry in node.files.values_mut() {
            match entry {
                Entry::File(other)
                    if other.real == file.real
                        || other.stat.hard_link.is_some()
                            && (other.stat.hard_link, other.stat.uid) == (file.stat.hard_link, file.stat.uid) =>
                {
                    (other.content, other.stat) = (file.content.clone(), file.stat)
                }
                Entry::Dangling(target) if *target == file.real => *entry = Entry::File(file.clone()),
                _ => {}
            }
        }
        list(node, &edit.path);
        node.files.insert(edit.path.clone(), Entry::File(file.clone()));
        self.record(edit, file.real)
    }

    fn remove(&mut self, edit: &Edit) -> bool {
        let node = &mut self.snapshot.nodes[edit.node];
        let Some(real) = node.file(&edit.path).map(|file| file.real.clone()) else { return false };
        node.files.retain(|_, entry| !matches!(entry, Entry::File(file) if file.real == real));
        self.record(edit, real)
    }

    fn record(&mut self, edit: &Edit, real: Arc<str>) -> bool {
        let reasons = self.reasons.entry((edit.node, real)).or_default();
        reasons.extend(Some(edit.why.clone()).filter(|why| !reasons.contains(why)));
        true
    }
}

/// A new file belongs to whoever owns its neighbours.
fn new_file(node: &Node, edit: &Edit, content: Arc<Content>) -> File {
    let folder = path::parent(&edit.path);
    let neighbour = node
        .present()
        .find(|(path, file)| path::parent(path) == folder && path::file_name(path) == path::file_name(&file.real))
        .map(|(_, file)| file);
    let real = match node.entry(&edit.path) {
        Entry::Dangling(target) => target.clone(),
        // The kubelet cannot rotate this file unless it is a symlink.
        _ if edit.path.ends_with("-current.pem") => edit.path.replace("-current.pem", "-restored.pem").into(),
        _ => path::join(neighbour.map_or(folder, |file| path::parent(&file.real)), path::file_name(&edit.path)).into(),
    };
    let mode = if content.is_secret() || edit.is_combined { 0o600 } else { 0o644 };
    File { real, content, stat: Stat { mode, hard_link: None, ..neighbour.map(|file| file.stat).unwrap_or_default() } }
}

/// Enters a file in the listings, so that the next look at the node finds it.
fn list(node: &mut Node, file: &str) {
    let (mut folder, mut name) = (path::parent(file), path::file_name(file).to_string());
    while folder != "/" {
        let names = node.folders.entry(folder.into()).or_default();
        match names.binary_search(&name) {
            Ok(_) => return,
            Err(at) => names.insert(at, name),
        }
        (folder, name) = (path::parent(folder), format!("{}/", path::file_name(folder)));
    }
}

fn splice(old: &[u8], edit: &Edit) -> Zeroizing<Vec<u8>> {
    let (new, is_own): (Zeroizing<String>, fn(&Item) -> bool) = match &edit.part {
        Part::Certificates(all) => (all.iter().map(Certificate::to_pem).collect::<String>().into(), |item| {
            matches!(item, Item::Certificate(_))
        }),
        Part::Key(key) => (key.expose_pem().into(), |item| matches!(item, Item::Key(_))),
        Part::Whole(content) => return content.bytes().to_vec().into(),
        Part::Removed => return Zeroizing::default(),
    };
    let material = Material::parse(old);
    let mut out = Zeroizing::new(Vec::with_capacity(old.len() + new.len()));
    let mut own = material.items.iter().filter(|(item, _)| is_own(item)).map(|(_, span)| span).peekable();
    if material.damage().is_some() || own.peek().is_none() {
        // Nothing of a damaged file is worth keeping but the other half of a pair.
        let others = material.items.iter().filter(|(item, _)| edit.is_combined && !is_own(item));
        let others: Vec<&[u8]> = others.map(|(_, span)| &old[span.clone()]).collect();
        let (before, after) =
            if matches!(edit.part, Part::Key(_)) { (&others[..], &[][..]) } else { (&[][..], &others[..]) };
        before.iter().chain([&new.as_bytes()]).chain(after).for_each(|block| out.extend_from_slice(block));
        return out;
    }
    let mut from = 0;
    for span in own {
        out.extend_from_slice(&old[from..span.start]);
        out.extend_from_slice(if from == 0 { new.as_bytes() } else { &[] });
        from = span.end;
    }
    out.extend_from_slice(&old[from..]);
    out
}
