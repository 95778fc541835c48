//! The files with which a client signs in, read from this machine.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::exchange::Dialler;
use crate::Rule;
use crate::config::kubeconfig::{Context, Field};
use crate::config::url::Url;
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::x509::{Flaw, Host, Material, pem};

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

/// The rule, the file and what is wrong with it.
pub(super) type FileFault = (Rule, String, String);

/// Where Go looks on Linux, in its order.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

fn read(path: &Path) -> Result<std::sync::Arc<Content>, FileFault> {
    let fault = |rule, what: String| (rule, path.display().to_string(), what);
    let failed = |why: std::io::Error| {
        if why.kind() == std::io::ErrorKind::NotFound {
            fault(Rule::FileMissing, "does not exist".into())
        } else {
            fault(Rule::FileUnreadable, format!("cannot be read ({})", why.kind()))
        }
    };
    if !fs::metadata(path).map_err(failed).map(|meta| meta.is_file() && meta.len() <= MAX_FILE_BYTES)? {
        return Err(fault(Rule::FileMalformed, "is not a file of at most 4 MiB".into()));
    }
    let mut bytes = Vec::new();
    fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(failed)?;
    Ok(Content::new(bytes))
}

fn malformed(path: &Path, flaw: &Flaw) -> FileFault {
    (Rule::FileMalformed, path.display().to_string(), flaw.message.clone())
}

impl Access {
    fn context(&self) -> Result<Option<(&Path, Context)>, FileFault> {
        let Some(path) = &self.kubeconfig else { return Ok(None) };
        let content = read(path)?;
        let context = Context::select(content.yaml().map_err(|flaw| malformed(path, flaw))?, self.context.as_deref());
        Ok(Some((path, context.map_err(|flaw| malformed(path, &flaw))?)))
    }

    /// The kubeconfig's server.
    pub(super) fn server(&self) -> Result<Option<Url>, FileFault> {
        Ok(self.context()?.and_then(|(_, context)| Url::parse(context.cluster.get("server").text()?)))
    }

    /// Gives `dialler` all that loads, and returns what does not.
    pub(super) fn equip(&self, dialler: &mut Dialler) -> Vec<FileFault> {
        let context = match self.context() {
            Ok(context) => context,
            Err(fault) => return vec![fault],
        };
        let beside = |kubeconfig: &Path, name: &str| kubeconfig.parent().unwrap_or(kubeconfig).join(name);
        let load = |field: Field| -> Option<Result<(PathBuf, std::sync::Arc<Material>), FileFault>> {
            let embedded = context
                .as_ref()
                .and_then(|(path, context)| Some(Ok((path.to_path_buf(), context.embedded(field)?.clone()))));
            let referenced =
                context.as_ref().and_then(|(path, context)| Some(beside(path, context.path(field).text()?)));
            let named = [&self.cacert, &self.cert, &self.key][field as usize].clone().or(referenced);
            named.map(|path| read(&path).map(|content| (path, content.material().clone()))).or(embedded)
        };
        let mut faults = Vec::new();
        let roots = load(Field::Authority).map(|found| {
            found.and_then(|(path, material)| material.pool(context.is_none()).map_err(|flaw| malformed(&path, &flaw)))
        });
        let chain = load(Field::Certificate)
            .map(|found| found.and_then(|(path, material)| material.chain().map_err(|flaw| malformed(&path, &flaw))));
        let key = load(Field::Key).map(|found| {
            found.and_then(|(path, material)| {
                Ok((material.key().map_err(|flaw| malformed(&path, &flaw))?.clone(), path))
            })
        });
        let system = || {
            SYSTEM_ROOTS
                .iter()
                .find_map(|path| read(Path::new(path)).ok()?.material().pool(false).ok())
                .unwrap_or_default()
        };
        let skips = self.skip_verification || context.as_ref().is_some_and(|(_, context)| context.skips_verification());
        dialler.roots =
            roots.unwrap_or_else(|| Ok(system())).map_err(|fault| faults.push(fault)).ok().filter(|_| !skips);
        match (chain, key) {
            (Some(Ok(chain)), Some(Ok((key, _)))) if chain[0].public_key() == key.public_key() => {
                dialler.pair = Some((chain, key))
            }
            (Some(Ok(_)), Some(Ok((_, path)))) => {
                faults.push((Rule::KeyMismatch, path.display().to_string(), "is not the key of the certificate".into()))
            }
            (Some(Ok(_)), None) | (None, Some(Ok(_))) => {
                faults.push((Rule::NoClientCert, "--cert and --key".into(), "must be given together".into()))
            }
            (chain, key) => faults.extend(chain.and_then(Result::err).into_iter().chain(key.and_then(Result::err))),
        }
        if let Some((path, context)) = &context {
            let user = |key: &str| context.user.get(key).text();
            let token = user("token")
                .map(String::from)
                .or_else(|| Some(read(&beside(path, user("tokenFile")?)).ok()?.text().trim().into()));
            let basic = user("username")
                .zip(user("password"))
                .map(|(name, password)| format!("Basic {}", pem::to_base64(format!("{name}:{password}").as_bytes())));
            dialler.authorization = token.map(|token| format!("Bearer {token}")).or(basic);
            context.cluster.get("tls-server-name").text().into_iter().for_each(|name| dialler.name = Host::parse(name));
        }
        faults
    }

    /// Whether the kubeconfig's user signs in by a plugin, which a probe does not run.
    pub(super) fn uses_plugin(&self) -> bool {
        self.context().is_ok_and(|context| {
            context.is_some_and(|(_, context)| {
                ["exec", "auth-provider"].iter().any(|key| !context.user.get(key).is_null())
            })
        })
    }
}
