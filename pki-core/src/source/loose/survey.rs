//! A first look at loose files: which of them hold something that kubepki knows, and which are left out.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::cluster::{MAX_SEARCH_DEPTH, MAX_SEARCH_ENTRIES};
use crate::config::path;
use crate::model::{Field, Omission};
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::source::archive;
use crate::source::found::skipped_folder;
use crate::store::{PathKind, Tree, real_path_in};
use crate::text::count;
use crate::x509::Material;

/// More files than this that hold nothing known are counted, and not named.
const MOST_NAMED: usize = 20;
const UNKNOWN: &str = "it holds no certificate, key or kubeconfig";

pub(in crate::source) struct GivenFile {
    pub path: String,
    /// Without symlinks.
    pub real: String,
    content: Arc<Content>,
}

impl GivenFile {
    pub fn read(tree: &dyn Tree, path: &str) -> Result<GivenFile, Omission> {
        let left_out = |reason: &str| Err(Omission::new(path, reason));
        let Some(real) = real_path_in(tree, path) else {
            if path.contains(char::REPLACEMENT_CHARACTER) {
                return Err(Omission::of_server(path, "its name is not UTF-8"));
            }
            return left_out("it is a symlink to nothing");
        };
        let bytes = match tree.kind(&real) {
            Ok(PathKind::File { size, .. }) if size > MAX_FILE_BYTES => {
                return left_out(&format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20));
            }
            Ok(PathKind::File { size, .. }) => tree.read(&real, size),
            Ok(PathKind::Folder) => {
                return left_out("it is a symlink to a folder; give that by itself");
            }
            Ok(_) => return left_out("it is a FIFO, socket or device"),
            Err(why) => Err(why),
        };
        match bytes {
            Ok(bytes) => Ok(GivenFile {
                path: path.into(),
                real,
                content: Content::new(bytes),
            }),
            Err(why) => Err(Omission::of_server(
                path,
                format!("it could not be read ({})", why.kind()),
            )),
        }
    }

    pub fn is_known(&self) -> bool {
        !self.content.material().items.is_empty()
            || self.content.pem_damage(&self.path).is_some()
            || self.content.is_kubeconfig()
    }

    /// The files that its contexts name, as it writes them.
    pub fn referred_paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        if self.content.is_kubeconfig() {
            let groups = self.content.contexts().groups.iter();
            for context in groups.filter_map(|group| group.context.as_ref().ok()) {
                paths.extend(
                    Field::ALL
                        .iter()
                        .filter_map(|field| context.path(*field).text()),
                );
            }
        }
        paths
    }
}

#[derive(Default)]
pub(in crate::source) struct Survey {
    /// Those that hold a certificate, a key or a kubeconfig, sound or not. Each is here once, whatever leads to it.
    pub files: Vec<GivenFile>,
    /// A Compose file is among them, so no role needs to be guessed.
    pub has_configuration: bool,
    /// Each path as it was given, with the files in it that hold nothing known.
    unknown: Vec<(String, Vec<String>)>,
    left_out: Vec<Omission>,
    seen: HashSet<String>,
}

impl Survey {
    pub fn of(tree: &dyn Tree, given: &[String]) -> Survey {
        let mut survey = Survey::default();
        for path in given {
            let mut unknown = Vec::new();
            if tree.is_folder(path) {
                survey.add_folder(tree, path, &mut unknown);
            } else {
                survey.add_file(tree, path, &mut unknown);
            }
            survey.unknown.push((path.clone(), unknown));
        }
        survey
    }

    fn add_folder(&mut self, tree: &dyn Tree, top: &str, unknown: &mut Vec<String>) {
        let mut queue = VecDeque::from([(top.to_string(), 0)]);
        let mut entries = 0;
        let mut too_deep = Vec::new();
        while let Some((folder, depth)) = queue.pop_front() {
            let mut names = match tree.names(&folder) {
                Ok(names) => names,
                Err(_) if folder.contains(char::REPLACEMENT_CHARACTER) => {
                    self.left_out
                        .push(Omission::of_server(&folder, "its name is not UTF-8"));
                    continue;
                }
                Err(why) => {
                    let reason = format!("it could not be read ({})", why.kind());
                    self.left_out.push(Omission::of_server(&folder, reason));
                    continue;
                }
            };
            if names.is_empty() && depth == 0 {
                self.left_out.push(Omission::new(top, "it is empty"));
            }
            entries += names.len();
            if entries > MAX_SEARCH_ENTRIES {
                let reason = format!("it holds more than {MAX_SEARCH_ENTRIES} files and folders");
                self.left_out.push(Omission::of_server(top, reason));
                break;
            }
            names.sort();
            for name in names {
                let path = path::join(&folder, &name);
                if !name.ends_with('/') {
                    self.add_file(tree, &path, unknown);
                } else if depth < MAX_SEARCH_DEPTH {
                    queue.push_back((path, depth + 1));
                } else {
                    too_deep.push(path);
                }
            }
        }
        let reason =
            format!("it lies more than {MAX_SEARCH_DEPTH} folders deep; give it by itself");
        if too_deep.len() > MOST_NAMED {
            let reason = format!("{} in it lie too deep", count(too_deep.len(), "folder"));
            self.left_out.push(skipped_folder(tree, top, &reason));
        } else {
            let skipped = too_deep
                .iter()
                .map(|folder| skipped_folder(tree, folder, &reason));
            self.left_out.extend(skipped);
        }
    }

    fn add_file(&mut self, tree: &dyn Tree, path: &str, unknown: &mut Vec<String>) {
        let name = path::file_name(path);
        if archive::stem(name).is_some() {
            let reason = "it is an archive among loose files; give it by itself";
            self.left_out.push(Omission::new(path, reason));
        } else if name.contains("compose") && name.ends_with("ml") {
            self.has_configuration = true;
        } else {
            match GivenFile::read(tree, path) {
                Ok(file) if !self.seen.insert(file.real.clone()) => {}
                Ok(file) if file.is_known() => self.files.push(file),
                Ok(file) => unknown.push(file.path),
                Err(omission) => self.left_out.push(omission),
            }
        }
    }

    pub fn has_certificates(&self) -> bool {
        let mut files = self.files.iter();
        files.any(|file| file.content.material().certificates().next().is_some())
    }

    /// What a person would find in each file. One that Go cannot read still has its place, and is then found at fault.
    pub fn materials(&self) -> Vec<(&str, Arc<Material>)> {
        let mut materials = Vec::new();
        for file in &self.files {
            let material = match file.content.pem_damage(&file.path) {
                Some(_) => Arc::new(Material::salvage(file.content.bytes())),
                None => file.content.material().clone(),
            };
            materials.push((file.path.as_str(), material));
        }
        materials
    }

    /// The files that are meant as PEM, and in which nothing can be made out.
    pub fn ruined(&self) -> Vec<&str> {
        let materials = self.materials().into_iter().zip(&self.files);
        let ruined = materials.filter(|((_, material), file)| {
            material.items.is_empty() && !file.content.is_kubeconfig()
        });
        ruined.map(|((path, _), _)| path).collect()
    }

    /// An installer's folder holds settings too, so nothing is said of the unknown files in those that are `recognised`.
    pub fn omissions(&self, recognised: &[String]) -> Vec<Omission> {
        let mut omissions = self.left_out.clone();
        for (given, unknown) in &self.unknown {
            let is_folder = unknown.first() != Some(given);
            if recognised.contains(given) && (is_folder || !is_unplaced(given)) {
                continue;
            }
            if unknown.len() > MOST_NAMED {
                let reason = format!(
                    "{} in it hold no certificate, key or kubeconfig",
                    count(unknown.len(), "file")
                );
                omissions.push(Omission::new(given, reason));
            } else {
                omissions.extend(unknown.iter().map(|file| Omission::new(file, UNKNOWN)));
            }
        }
        omissions
    }
}

/// Whether no installer's table is known by this file's name.
fn is_unplaced(file: &str) -> bool {
    let mut telling = crate::layout::LAYOUTS
        .iter()
        .flat_map(|layout| layout.loose);
    !telling.any(|(name, _)| *name == path::file_name(file))
}
