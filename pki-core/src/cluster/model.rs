//! The parts of a cluster: files in use, the two ends of a connection, and the link between them.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::Serialize;

use super::program::Program;
use crate::config::kubeconfig::Field;
use crate::config::origin::Origin;
use crate::config::settings::Word;
use crate::config::url::Url;
use crate::layout::Role;
use crate::snapshot::{Content, Entry};
use crate::x509::{Certificate, Crl, Flaw, Go, Host, Item, Material, PrivateKey, PublicKey};
use crate::{Rule, Severity};

/// A fault of one file that shows without looking at any connection.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub rule: Rule,
    pub severity: Severity,
    pub detail: &'static str,
    pub path: Arc<str>,
    pub message: String,
    pub origin: Origin,
}

impl Problem {
    pub fn error(rule: Rule, detail: &'static str, path: &str, message: impl Into<String>, origin: &Origin) -> Problem {
        Problem {
            rule,
            severity: Severity::Error,
            detail,
            path: path.into(),
            message: message.into(),
            origin: origin.clone(),
        }
    }

    /// An error in the file that holds the setting.
    pub fn in_setting(rule: Rule, detail: &'static str, origin: &Origin, message: impl Into<String>) -> Problem {
        Problem::error(rule, detail, origin.path().map_or("", |path| path), message, origin)
    }

    pub fn of_flaw(flaw: &Flaw, path: &str, origin: &Origin) -> Problem {
        let problem = Problem::error(Rule::FileMalformed, flaw.detail, path, &flaw.message, origin);
        if flaw.is_undecided() {
            Problem { rule: Rule::FileUnreadable, severity: Severity::Info, ..problem }
        } else {
            problem
        }
    }

    pub fn of_entry(entry: &Entry, path: &str, origin: &Origin) -> Option<Problem> {
        let (rule, severity, detail, message) = match entry {
            Entry::File(_) => return None,
            Entry::Absent => (Rule::FileMissing, Severity::Error, "missing", "does not exist".into()),
            Entry::Dangling(target) => (
                Rule::FileMissing,
                Severity::Error,
                "dangling",
                format!("is a symlink to {target}, which does not exist"),
            ),
            Entry::Refused(why) => (Rule::FileMalformed, Severity::Error, "not-a-file", why.clone()),
            Entry::Unreadable(why) => {
                (Rule::FileUnreadable, Severity::Warning, "by-kubepki", format!("could not be read ({why})"))
            }
            Entry::Unseen => (Rule::FileUnreadable, Severity::Info, "not-given", "is not among the files given".into()),
        };
        Some(Problem { severity, ..Problem::error(rule, detail, path, message, origin) })
    }

    /// Whether a component's configuration is lost, so that only convention can say what it uses.
    pub fn leaves_program_unknown(&self) -> bool {
        matches!(self.rule, Rule::FileMalformed | Rule::FileMissing | Rule::FileUnreadable)
    }
}

/// What a file's reader expects of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holds {
    Chain,
    Key,
    Pool,
    /// A CA file of etcd's, in which every block must be a certificate.
    StrictPool,
    PublicKeys,
    Crl,
    Kubeconfig(Role),
}

/// The same bytes on the same node, however they are named.
pub(crate) type Place = (usize, Arc<str>, Option<Field>);

/// One setting's use of one file, or of one value embedded in a kubeconfig.
#[derive(Debug)]
pub(crate) struct FileUse {
    pub node: usize,
    pub path: Arc<str>,
    pub real: Arc<str>,
    pub field: Option<Field>,
    pub origin: Origin,
    pub holds: Holds,
    pub reader: Option<Arc<Program>>,
    /// Its reader notices a change without a restart.
    pub reloads: bool,
    /// Nothing in the cluster depends on it, so its faults are warnings.
    pub is_optional: bool,
    pub content: Option<Arc<Content>>,
    pub material: Arc<Material>,
    /// Why the reader cannot use it, or kubepki cannot tell.
    pub problem: Option<Problem>,
}

impl FileUse {
    pub fn place(&self) -> Place {
        (self.node, self.real.clone(), self.field)
    }

    pub fn is_at(&self, other: &FileUse) -> bool {
        (self.node, &self.real, self.field) == (other.node, &other.real, other.field)
    }

    pub fn is_pool(&self) -> bool {
        matches!(self.holds, Holds::Pool | Holds::StrictPool)
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        self.material.certificates().cloned().collect()
    }

    pub fn key(&self) -> Option<&PrivateKey> {
        self.material.key().ok()
    }

    pub fn public_keys(&self) -> Vec<PublicKey> {
        match self.holds {
            Holds::Key => self.key().map(|key| key.public_key().clone()).into_iter().collect(),
            _ => self.material.public_keys().unwrap_or_default(),
        }
    }

    /// Why etcd would not load this revocation list, and so would refuse every client.
    pub fn crl_flaw(&self) -> Option<Flaw> {
        let is_strict = self.reader.as_ref().is_some_and(|etcd| etcd.version >= Some((3, 6, 0)));
        let is_pem = self.content.as_ref().is_some_and(|content| !content.material().items.is_empty());
        match self.crl() {
            None => Some(Flaw::new("corrupt", "is not a revocation list, so etcd refuses every client")),
            Some(list) if is_strict && (is_pem || list.version < 2) => {
                Some(Flaw::new("encoding", "is not a DER list of version 2, so this etcd refuses every client"))
            }
            Some(_) => None,
        }
    }

    pub fn crl(&self) -> Option<&Crl> {
        self.material.items.iter().find_map(|(item, _)| if let Item::Crl(list) = item { Some(&**list) } else { None })
    }
}

#[derive(Debug)]
pub(crate) struct Credential {
    pub role: Role,
    pub cert: Arc<FileUse>,
    pub key: Arc<FileUse>,
}

impl Credential {
    pub fn leaf(&self) -> Option<&Certificate> {
        self.cert.material.certificates().next().filter(|_| self.cert.problem.is_none())
    }

    /// Whether the key belongs to a certificate of the file other than the first.
    pub fn is_out_of_order(&self) -> bool {
        self.has_wrong_key()
            && self
                .cert
                .material
                .certificates()
                .any(|cert| self.key.key().is_some_and(|key| key.public_key() == cert.public_key()))
    }

    pub fn has_wrong_key(&self) -> bool {
        self.leaf().zip(self.key.key()).is_some_and(|(leaf, key)| leaf.public_key() != key.public_key())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Trust {
    File(Arc<FileUse>),
    /// No CA file is set, so the roots of that node's system apply.
    #[default]
    System,
    /// It accepts any certificate.
    Anything,
    /// It stands for clients that kubepki cannot see: only what holds under every CA is judged.
    Unseen,
}

impl Trust {
    pub fn file(&self) -> Option<&Arc<FileUse>> {
        if let Trust::File(file) = self { Some(file) } else { None }
    }
}

/// Who a client must turn out to be.
#[derive(Clone, Debug, Default)]
pub(crate) enum Identity {
    #[default]
    Anyone,
    /// With this common name, and a member of the group if one is given.
    User { name: String, group: Option<&'static str>, is_certain: bool },
    /// A member of any of these groups.
    Member(&'static [&'static str]),
}

#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub node: usize,
    pub name: Arc<str>,
    pub go: Go,
    pub trust: Trust,
    pub credential: Option<Arc<Credential>>,
    pub identity: Identity,
    /// The name that it verifies, where that is not the one that it dials.
    pub server_name: Option<Host>,
    /// It signs in with a token or the like, which files cannot judge.
    pub has_token: bool,
    pub token_key: Option<Arc<FileUse>>,
    /// The kubeconfig that describes it, as a whole.
    pub kubeconfig: Option<Arc<FileUse>>,
    /// Where its settings are written.
    pub origin: Origin,
}

impl Client {
    pub fn new(node: usize, name: impl Into<Arc<str>>, go: Go, trust: Trust, origin: Origin) -> Client {
        Client {
            node,
            name: name.into(),
            go,
            trust,
            credential: None,
            identity: Identity::Anyone,
            server_name: None,
            has_token: false,
            token_key: None,
            kubeconfig: None,
            origin,
        }
    }

    /// Its kubeconfig, if its program cannot load that.
    pub fn broken_kubeconfig(&self) -> Option<&Arc<FileUse>> {
        self.kubeconfig.as_ref().filter(|file| file.problem.is_some())
    }
}

/// When a server verifies the client's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demand {
    Never,
    /// As etcd: a bad one gets an alert.
    Handshake,
    /// As Kubernetes: a bad one gets 401.
    Request,
}

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub node: usize,
    pub program: Arc<Program>,
    /// Empty if unknown.
    pub listens: Vec<Url>,
    pub listen_origin: Origin,
    pub advertised: Vec<Url>,
    pub advertised_origin: Origin,
    /// `None` if it makes a certificate of its own, or has not been given one yet.
    pub credential: Option<Arc<Credential>>,
    /// Certificates chosen by SNI, each with its names; none means those in the certificate.
    pub named: Vec<(Arc<Credential>, Vec<String>)>,
    pub demand: Demand,
    pub trust: Trust,
    pub allowed_names: Option<Word>,
    pub allowed_hosts: Option<Word>,
    pub crl: Option<Arc<FileUse>>,
    /// etcd's peer port compares the client's certificate with its source address.
    pub checks_source: bool,
    pub token_keys: Vec<Arc<FileUse>>,
}

impl Server {
    pub fn new(node: usize, program: &Arc<Program>, demand: Demand, trust: Trust) -> Server {
        let (listens, advertised, credential, named, allowed_names, allowed_hosts, crl, token_keys) =
            Default::default();
        let (listen_origin, advertised_origin, program) = (program.origin(), program.origin(), program.clone());
        Server {
            node,
            program,
            listens,
            listen_origin,
            advertised,
            advertised_origin,
            credential,
            named,
            demand,
            trust,
            allowed_names,
            allowed_hosts,
            crl,
            checks_source: false,
            token_keys,
        }
    }

    /// The certificate that a client gets which asks for `host`. An address is never sent as SNI.
    pub fn credential_for(&self, host: Option<&Host>) -> Option<&Arc<Credential>> {
        let serves = |(credential, names): &&(Arc<Credential>, Vec<String>)| match host {
            Some(host @ Host::Dns(name)) if names.is_empty() => credential.leaf().is_some_and(|leaf| {
                leaf.check_host(host, Go::ASSUMED).is_ok() || leaf.subject_name().common_name() == name
            }),
            Some(Host::Dns(name)) => names.iter().any(|own| {
                own == name
                    || own
                        .strip_prefix("*.")
                        .is_some_and(|parent| Some(parent) == name.split_once('.').map(|(_, rest)| rest))
            }),
            _ => false,
        };
        self.named.iter().find(serves).map(|(credential, _)| credential).or(self.credential.as_ref())
    }
}

/// The kinds of connection in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkKind {
    /// An etcd member dials another.
    EtcdPeer,
    /// An API server, etcdctl or etcd's own gateway dials a member.
    EtcdClient,
    /// A kubeconfig's user, or a pod, dials an API server.
    ApiserverClient,
    /// An API server dials a kubelet.
    Kubelet,
    /// An API server passes a request on to an aggregated API.
    FrontProxy,
    /// One API server signs a token, and one verifies it.
    ServiceAccount,
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            LinkKind::EtcdPeer => "etcd-peer",
            LinkKind::EtcdClient => "etcd-client",
            LinkKind::ApiserverClient => "apiserver-client",
            LinkKind::Kubelet => "kubelet",
            LinkKind::FrontProxy => "front-proxy",
            LinkKind::ServiceAccount => "service-account",
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Known(Arc<Server>),
    /// A server on a node that was not given, by the best name known.
    Absent(Arc<str>),
}

/// How much a link's failure matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    Listed,
    /// Listed, but the cluster does not need it.
    Optional,
    /// Not listed: it stands for clients that surely exist and cannot be seen.
    Implied,
    /// Not listed: such clients may exist.
    Possible,
}

impl Weight {
    pub fn is_listed(self) -> bool {
        matches!(self, Weight::Listed | Weight::Optional)
    }

    pub fn severity(self) -> Severity {
        if matches!(self, Weight::Listed | Weight::Implied) { Severity::Error } else { Severity::Warning }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub kind: LinkKind,
    /// Which etcd cluster it belongs to.
    pub group: usize,
    pub client: Arc<Client>,
    pub target: Target,
    pub dial: Option<Arc<Dial>>,
    pub weight: Weight,
}

/// Where a client connects to, and how that is known.
#[derive(Clone, Debug)]
pub(crate) struct Dial {
    pub url: Url,
    pub origin: Origin,
    /// The address comes from the hosts file, not from a setting, so a certificate that lacks it may still be right.
    pub is_guess: bool,
    /// The address that the connection comes from, where the server minds.
    pub source: Option<IpAddr>,
    pub is_balanced: bool,
    /// Nothing ties the address or its CA to this cluster: a kubeconfig's current context is for another one.
    pub is_foreign: bool,
    /// The setting of a balancer that decrypts on the way.
    pub ended_by: Option<(usize, Origin)>,
}

impl Dial {
    pub fn new(url: Url, origin: &Origin) -> Dial {
        Dial {
            url,
            origin: origin.clone(),
            is_guess: false,
            source: None,
            is_balanced: false,
            is_foreign: false,
            ended_by: None,
        }
    }
}

impl Link {
    pub fn server(&self) -> Option<&Arc<Server>> {
        if let Target::Known(server) = &self.target { Some(server) } else { None }
    }

    pub fn is_foreign(&self) -> bool {
        self.dial.as_ref().is_some_and(|dial| dial.is_foreign)
    }

    /// The name that the client verifies.
    pub fn host(&self) -> Option<&Host> {
        self.client.server_name.as_ref().or(self.dial.as_ref().map(|dial| &dial.url.host))
    }

    pub fn server_credential(&self) -> Option<&Arc<Credential>> {
        self.server()?.credential_for(self.host())
    }
}
