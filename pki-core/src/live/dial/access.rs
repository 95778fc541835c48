//! The files with which a client signs in, read from this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use super::dialler::Dialler;
use super::tls::ClientCert;
use crate::check::Rule;
use crate::config::kubeconfig::Context;
use crate::config::url::Url;
use crate::model::Field;
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::x509::{Certificate, Flaw, Host, Material, PrivateKey, pem};

/// Where Go looks on Linux, in its order.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// How a client signs in: etcdctl's files, or a kubeconfig. A file that is missing or broken is a diagnosis, not an error.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// The CAs to trust.
    pub cacert: Option<PathBuf>,
    /// The certificate to present.
    pub cert: Option<PathBuf>,
    /// Its key.
    pub key: Option<PathBuf>,
    /// A kubeconfig, for whatever the three above leave open.
    pub kubeconfig: Option<PathBuf>,
    /// Its context, if not the current one.
    pub context: Option<String>,
    /// Accept any server. Tokens are then never sent.
    pub skip_verification: bool,
}

/// What is wrong with one of the client's files.
pub(crate) struct FileFault {
    pub rule: Rule,
    pub path: String,
    /// In words that follow the path.
    message: String,
}

impl FileFault {
    fn new(rule: Rule, path: &Path, message: impl Into<String>) -> FileFault {
        FileFault {
            rule,
            path: path.display().to_string(),
            message: message.into(),
        }
    }

    fn malformed(path: &Path, flaw: &Flaw) -> FileFault {
        FileFault::new(Rule::FileMalformed, path, &flaw.message)
    }

    fn unreadable(path: &Path, error: &io::Error) -> FileFault {
        match error.kind() {
            io::ErrorKind::NotFound => FileFault::new(Rule::FileMissing, path, "does not exist"),
            kind => FileFault::new(
                Rule::FileUnreadable,
                path,
                format!("cannot be read ({kind})"),
            ),
        }
    }
}

impl fmt::Display for FileFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.message)
    }
}

impl Access {
    /// The kubeconfig's server.
    pub(crate) fn server(&self) -> Result<Option<Url>, FileFault> {
        let Some(kubeconfig) = self.read_kubeconfig()? else {
            return Ok(None);
        };
        Ok(kubeconfig
            .context
            .cluster
            .get("server")
            .text()
            .and_then(Url::parse))
    }

    /// Whether the kubeconfig's user signs in by a plugin, which a probe does not run.
    pub(crate) fn uses_plugin(&self) -> bool {
        let Ok(Some(kubeconfig)) = self.read_kubeconfig() else {
            return false;
        };
        let user = &kubeconfig.context.user;
        !user.get("exec").is_null() || !user.get("auth-provider").is_null()
    }

    /// Gives `dialler` all that loads, and returns what does not.
    pub(crate) fn configure(&self, dialler: &mut Dialler) -> Vec<FileFault> {
        let kubeconfig = match self.read_kubeconfig() {
            Ok(kubeconfig) => kubeconfig,
            Err(fault) => return vec![fault],
        };
        let kubeconfig = kubeconfig.as_ref();
        let mut faults = Vec::new();
        let skips_verification = self.skip_verification
            || kubeconfig.is_some_and(|kubeconfig| kubeconfig.context.skips_verification());
        match self.roots(kubeconfig) {
            Ok(_) if skips_verification => {}
            Ok(roots) => dialler.roots = Some(roots),
            Err(fault) => faults.push(fault),
        }
        match self.client_cert(kubeconfig) {
            Ok(cert) => dialler.cert = cert,
            Err(more) => faults.extend(more),
        }
        if let Some(kubeconfig) = kubeconfig {
            dialler.authorization = kubeconfig.authorization();
            if let Some(name) = kubeconfig.context.cluster.get("tls-server-name").text() {
                dialler.server_name = Host::parse(name);
            }
        }
        faults
    }

    fn read_kubeconfig(&self) -> Result<Option<UserKubeconfig<'_>>, FileFault> {
        let Some(path) = &self.kubeconfig else {
            return Ok(None);
        };
        let content = read(path)?;
        let document = content
            .loaded_kubeconfig()
            .map_err(|flaw| FileFault::malformed(path, flaw))?;
        let context = Context::select(document, self.context.as_deref())
            .map_err(|flaw| FileFault::malformed(path, &flaw))?;
        Ok(Some(UserKubeconfig { path, context }))
    }

    fn roots(&self, kubeconfig: Option<&UserKubeconfig>) -> Result<Vec<Certificate>, FileFault> {
        let Some(file) = self.load(Field::Authority, kubeconfig)? else {
            return Ok(system_roots());
        };
        // etcdctl wants every block to be a certificate, and kubectl does not.
        let is_strict = kubeconfig.is_none();
        file.material
            .pool(is_strict)
            .map_err(|flaw| FileFault::malformed(&file.path, &flaw))
    }

    fn client_cert(
        &self,
        kubeconfig: Option<&UserKubeconfig>,
    ) -> Result<Option<ClientCert>, Vec<FileFault>> {
        match (self.chain(kubeconfig), self.key(kubeconfig)) {
            (Ok(None), Ok(None)) => Ok(None),
            (Ok(Some(chain)), Ok(Some((key, key_path)))) => {
                if chain[0].public_key() != key.public_key() {
                    let message = "is not the key of the certificate";
                    return Err(vec![FileFault::new(Rule::KeyMismatch, &key_path, message)]);
                }
                Ok(Some(ClientCert { chain, key }))
            }
            (Ok(_), Ok(_)) => Err(vec![FileFault {
                rule: Rule::NoClientCert,
                path: "--cert and --key".into(),
                message: "must be given together".into(),
            }]),
            (Err(fault), Ok(_)) | (Ok(_), Err(fault)) => Err(vec![fault]),
            (Err(of_chain), Err(of_key)) => Err(vec![of_chain, of_key]),
        }
    }

    fn chain(
        &self,
        kubeconfig: Option<&UserKubeconfig>,
    ) -> Result<Option<Vec<Certificate>>, FileFault> {
        let Some(file) = self.load(Field::Certificate, kubeconfig)? else {
            return Ok(None);
        };
        match file.material.chain() {
            Ok(chain) => Ok(Some(chain)),
            Err(flaw) => Err(FileFault::malformed(&file.path, &flaw)),
        }
    }

    /// With the file that holds it.
    fn key(
        &self,
        kubeconfig: Option<&UserKubeconfig>,
    ) -> Result<Option<(PrivateKey, PathBuf)>, FileFault> {
        let Some(file) = self.load(Field::Key, kubeconfig)? else {
            return Ok(None);
        };
        match file.material.key() {
            Ok(key) => Ok(Some((key.clone(), file.path))),
            Err(flaw) => Err(FileFault::malformed(&file.path, &flaw)),
        }
    }

    /// A flag wins over a path in the kubeconfig, and that wins over an embedded value.
    fn load(
        &self,
        field: Field,
        kubeconfig: Option<&UserKubeconfig>,
    ) -> Result<Option<ClientFile>, FileFault> {
        let flag = match field {
            Field::Authority => &self.cacert,
            Field::Certificate => &self.cert,
            Field::Key => &self.key,
        };
        if let Some(path) = flag {
            return Ok(Some(ClientFile::read(path.clone())?));
        }
        let Some(kubeconfig) = kubeconfig else {
            return Ok(None);
        };
        if let Some(name) = kubeconfig.context.path(field).text() {
            return Ok(Some(ClientFile::read(kubeconfig.resolve(name))?));
        }
        Ok(kubeconfig
            .context
            .embedded(field)
            .map(|material| ClientFile {
                path: kubeconfig.path.to_path_buf(),
                material: material.clone(),
            }))
    }
}

/// The chosen context of the kubeconfig that the user named.
struct UserKubeconfig<'a> {
    path: &'a Path,
    context: Context,
}

impl UserKubeconfig<'_> {
    /// A path in a kubeconfig is relative to its folder.
    fn resolve(&self, name: &str) -> PathBuf {
        self.path.parent().unwrap_or(self.path).join(name)
    }

    /// The value of the `Authorization` header.
    fn authorization(&self) -> Option<String> {
        let user = &self.context.user;
        if let Some(token) = user.get("token").text() {
            return Some(format!("Bearer {token}"));
        }
        if let Some(name) = user.get("tokenFile").text()
            && let Ok(file) = read(&self.resolve(name))
        {
            return Some(format!("Bearer {}", file.text().trim()));
        }
        let login = format!(
            "{}:{}",
            user.get("username").text()?,
            user.get("password").text()?
        );
        Some(format!("Basic {}", pem::to_base64(login.as_bytes())))
    }
}

/// Certificates or a key, and the file that they came from.
struct ClientFile {
    path: PathBuf,
    material: Arc<Material>,
}

impl ClientFile {
    fn read(path: PathBuf) -> Result<ClientFile, FileFault> {
        let material = read(&path)?.material().clone();
        Ok(ClientFile { path, material })
    }
}

fn read(path: &Path) -> Result<Arc<Content>, FileFault> {
    let metadata = fs::metadata(path).map_err(|error| FileFault::unreadable(path, &error))?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        let message = "is not a file of at most 4 MiB";
        return Err(FileFault::new(Rule::FileMalformed, path, message));
    }
    let bytes = fs::read(path).map_err(|error| FileFault::unreadable(path, &error))?;
    Ok(Content::new(bytes))
}

fn system_roots() -> Vec<Certificate> {
    for path in SYSTEM_ROOTS {
        if let Ok(file) = read(Path::new(path))
            && let Ok(roots) = file.material().pool(false)
        {
            return roots;
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::live::dial::socket::Via;

    fn configured(access: &Access) -> (Dialler<'static>, Vec<Rule>) {
        let url = Url::parse("https://api.test:6443").unwrap();
        let mut dialler = Dialler::new(Via::Here, url, Duration::ZERO);
        let faults = access.configure(&mut dialler);
        (dialler, faults.iter().map(|fault| fault.rule).collect())
    }

    fn with_user(folder: &Path, user: &str) -> Access {
        let text = format!(
            "current-context: c\n\
             contexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n\
             clusters: [{{name: k, cluster: {{server: 'https://api.test:6443', tls-server-name: inner}}}}]\n\
             users: [{{name: u, user: {user}}}]\n"
        );
        let path = folder.join("config");
        fs::write(&path, text).unwrap();
        Access {
            kubeconfig: Some(path),
            ..Access::default()
        }
    }

    #[test]
    fn a_token_wins_over_a_token_file_and_that_over_a_password() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("token"), "from-file\n").unwrap();
        for (user, header) in [
            ("{token: inline, tokenFile: token}", "Bearer inline"),
            (
                "{tokenFile: token, username: a, password: b}",
                "Bearer from-file",
            ),
            ("{tokenFile: gone, username: a, password: b}", "Basic YTpi"),
        ] {
            let (dialler, faults) = configured(&with_user(folder.path(), user));
            assert_eq!(faults, []);
            assert_eq!(dialler.authorization.as_deref(), Some(header));
            assert_eq!(dialler.server_name, Host::parse("inner"));
        }
    }

    #[test]
    fn each_bad_file_is_a_fault_of_its_own() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("junk"), "junk").unwrap();
        let (dialler, faults) = configured(&Access {
            cacert: Some(folder.path().into()),
            cert: Some(folder.path().join("gone")),
            key: Some(folder.path().join("junk")),
            ..Access::default()
        });
        assert_eq!(
            faults,
            [Rule::FileMalformed, Rule::FileMissing, Rule::FileMalformed]
        );
        assert!(dialler.roots.is_none() && dialler.cert.is_none());
    }

    #[test]
    fn a_plugin_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let user = "{exec: {command: login, apiVersion: client.authentication.k8s.io/v1beta1}}";
        assert!(with_user(folder.path(), user).uses_plugin());
        assert!(!with_user(folder.path(), "{token: t}").uses_plugin());
    }
}
