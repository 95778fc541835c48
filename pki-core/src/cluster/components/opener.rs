//! Opens the files that settings name, and keeps a list of them.

use std::sync::Arc;

use crate::cluster::file_use::{Credential, FileKind, FileUse, Trust};
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Program;
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::layout::Role;
use crate::model::{Location, Origin};
use crate::snapshot::{Entry, View};
use crate::x509::Material;

pub(in crate::cluster) struct Opener<'a> {
    pub view: &'a View<'a>,
    node: usize,
    redirects: &'a [Redirect],
    /// Nothing in the cluster depends on the files that are opened while this is set.
    pub is_optional: bool,
    /// The node speaks against the settings that convention gives the program in hand.
    pub doubts_convention: bool,
    pub files: Vec<Arc<FileUse>>,
    pub credentials: Vec<Arc<Credential>>,
}

/// Supposes that a setting named another file.
#[derive(Clone, Debug)]
pub(crate) struct Redirect {
    pub setting: Arc<FileUse>,
    pub to: Arc<str>,
}

/// When a program reads a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cluster) enum Loading {
    AtStart,
    OnChange,
}

/// The two flags that name a certificate and its key.
#[derive(Clone, Copy)]
pub(super) struct PairFlags<'a> {
    pub cert: &'a str,
    pub key: &'a str,
}

/// Every Kubernetes component names its serving certificate with these.
pub(super) const SERVING_PAIR: PairFlags = PairFlags {
    cert: "tls-cert-file",
    key: "tls-private-key-file",
};

impl<'a> Opener<'a> {
    pub fn new(view: &'a View<'a>, node: usize, redirects: &'a [Redirect]) -> Opener<'a> {
        Opener {
            view,
            node,
            redirects,
            is_optional: false,
            doubts_convention: false,
            files: Vec::new(),
            credentials: Vec::new(),
        }
    }

    pub(super) fn doubts(&self, setting: &ConfigValue) -> bool {
        self.doubts_convention && matches!(setting.origin, Origin::Convention { .. })
    }

    pub(super) fn exists(&self, program: &Program, name: &ConfigValue) -> bool {
        let host_path = program.host_path(&name.text);
        host_path.is_some_and(|path| self.view.exists(&path))
    }

    /// The file that `flag` names, if it is set.
    pub(super) fn setting(
        &mut self,
        program: &Arc<Program>,
        flag: &str,
        kind: FileKind,
        loading: Loading,
    ) -> Option<Arc<FileUse>> {
        let name = program.settings.get(flag)?;
        Some(self.open(program, name, kind, loading))
    }

    /// The CA file that `flag` names, or else the system's roots.
    pub(super) fn trust(
        &mut self,
        program: &Arc<Program>,
        flag: &str,
        kind: FileKind,
        loading: Loading,
    ) -> Trust {
        match self.setting(program, flag, kind, loading) {
            Some(file) => Trust::File(file),
            None => Trust::System,
        }
    }

    /// The pair that two flags name. Neither is used without the other.
    pub(super) fn pair(
        &mut self,
        program: &Arc<Program>,
        role: Role,
        flags: PairFlags,
        loading: Loading,
    ) -> Option<Arc<Credential>> {
        let cert = program.settings.get(flags.cert)?;
        let key = program.settings.get(flags.key)?;
        Some(self.pair_at(program, role, cert, key, loading))
    }

    pub fn pair_at(
        &mut self,
        program: &Arc<Program>,
        role: Role,
        cert: &ConfigValue,
        key: &ConfigValue,
        loading: Loading,
    ) -> Arc<Credential> {
        // Among loose files, a pair of which neither half is there was left out, and is not lost.
        let is_left_out =
            self.view.node.is_loose() && !self.exists(program, cert) && !self.exists(program, key);
        let doubted_before = self.doubts_convention;
        self.doubts_convention |= is_left_out;
        let cert = self.open(program, cert, FileKind::Chain, loading);
        let key = self.open(program, key, FileKind::Key, loading);
        self.doubts_convention = doubted_before;
        self.keep_pair(role, cert, key)
    }

    pub fn open(
        &mut self,
        program: &Arc<Program>,
        name: &ConfigValue,
        kind: FileKind,
        loading: Loading,
    ) -> Arc<FileUse> {
        let file = self.read(Some(program), name, kind, loading);
        self.keep(file)
    }

    /// Reads the file as `program` would find it. Without a program, a person opens it on the host.
    pub fn read(
        &self,
        program: Option<&Arc<Program>>,
        name: &ConfigValue,
        kind: FileKind,
        loading: Loading,
    ) -> FileUse {
        let mut file = FileUse {
            location: Location::file(self.node, name.text.as_str()),
            real: name.text.as_str().into(),
            origin: name.origin.clone(),
            kubeconfig_key: None,
            kind,
            reader: program.cloned(),
            reloads: loading == Loading::OnChange,
            is_optional: self.is_optional,
            content: None,
            material: Arc::default(),
            problem: None,
        };
        let Some(path) = self.host_path(program, name) else {
            let message = format!(
                "names {}, which no volume brings into the container",
                name.text
            );
            file.problem = Some(Problem::in_setting(
                ProblemKind::NotMounted,
                &name.origin,
                message,
            ));
            return file;
        };
        // A mount of the file itself keeps the old inode when a new file is renamed into place.
        if program.is_some_and(|program| program.mounts_file(&path)) {
            file.reloads = false;
        }
        let entry = self.view.entry(&path);
        file.problem = Problem::of_entry(&entry, &path, &name.origin);
        if let (Some(objects), Some(problem), Entry::Unseen) =
            (&self.view.node.objects, &mut file.problem, &entry)
        {
            problem.message = objects.why_unseen(&path);
        }
        if self.doubts(name) {
            file.problem = unconfirmed(&file, &entry, &path).or(file.problem);
        }
        file.location.path = path.clone();
        match entry {
            Entry::File(found) => {
                file.material = match kind {
                    FileKind::Kubeconfig(_) => Arc::default(),
                    // A revocation list may be DER.
                    FileKind::Crl => Arc::new(Material::salvage(found.content.bytes())),
                    _ => found.content.material().clone(),
                };
                file.real = found.real;
                file.content = Some(found.content);
            }
            Entry::Dangling(target) => file.real = target,
            _ => file.real = path,
        }
        file
    }

    fn host_path(&self, program: Option<&Arc<Program>>, name: &ConfigValue) -> Option<Arc<str>> {
        let host_path = match program {
            Some(program) => program.host_path(&name.text),
            None => Some(path::join("/", &name.text)),
        };
        let named = host_path.as_deref().unwrap_or(&name.text);
        for redirect in self.redirects {
            if redirect.setting.origin == name.origin && **redirect.setting.path() == *named {
                return Some(redirect.to.clone());
            }
        }
        host_path.map(Arc::from)
    }

    /// Notes what its reader would hold against the content, and adds the file to the list.
    pub fn keep(&mut self, mut file: FileUse) -> Arc<FileUse> {
        if file.problem.is_none()
            && let Some(mut flaw) = file.flaw()
        {
            if let Some(field) = file.location.field {
                flaw.message = format!("has a {} that {}", field.data_key(), flaw.message);
            }
            file.problem = Some(Problem::of_flaw(&flaw, file.path(), &file.origin));
        }
        let file = Arc::new(file);
        self.files.push(file.clone());
        file
    }

    pub(super) fn keep_pair(
        &mut self,
        role: Role,
        cert: Arc<FileUse>,
        key: Arc<FileUse>,
    ) -> Arc<Credential> {
        let credential = Arc::new(Credential { role, cert, key });
        self.credentials.push(credential.clone());
        credential
    }
}

/// A certificate that is there is judged, whoever presents it. What a program trusts cannot be guessed.
fn unconfirmed(file: &FileUse, entry: &Entry, path: &str) -> Option<Problem> {
    let convention = file.origin.name();
    let is_guess = file.reader.as_ref()?.is_assumed;
    let message = match entry {
        Entry::Absent => format!("does not exist, and only {convention} expects it"),
        Entry::File(_) if is_guess && file.is_pool() => {
            format!("is taken for a trusted CA only by {convention}")
        }
        _ => return None,
    };
    let kind = ProblemKind::Unconfirmed;
    Some(Problem::new(kind, path, message, &file.origin))
}
