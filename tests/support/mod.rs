//! Runs the binary, and makes clusters for it.

pub mod installers;
pub mod manual;
pub mod objects;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use pki_core::unstable::{KUBELET_CLIENT, PKI, Sample};
use pki_core::{CheckOptions, KeyAlgorithm, Report, Severity, Template, Time, Usage};
use serde_json::Value;
use tempfile::TempDir;

pub const KUBEPKI: &str = env!("CARGO_BIN_EXE_kubepki");
pub const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub const ETCD_MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
pub const ETCD_UNIT: &str = "/etc/systemd/system/etcd.service";
pub const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";
pub const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
pub const SCHEDULER_CONF: &str = "/etc/kubernetes/scheduler.conf";
const MARKUP: &str = "<img src=x id=injected>\"\\\n`|&";
pub const OLD_GO: &str = "/usr/lib/go-1.19/bin/go";
pub const NEW_GO: &str = "go";

/// The mode and content of each path.
pub type State = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Run {
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child =
            spawned.unwrap_or_else(|why| panic!("{command:?}: {why}; scripts/test installs it"));
        // The program may rightly end before it has read everything.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Run {
            code: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Run {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    /// Line breaks do not count.
    #[track_caller]
    pub fn says(self, text: &str) -> Run {
        let all = format!("{} {}", self.out, self.err);
        assert!(
            all.split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .contains(text),
            "{text:?} is not in:\n{all}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }

    pub fn causes(&self) -> Vec<String> {
        self.json()["causes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cause| cause["rule"].as_str().unwrap().into())
            .collect()
    }
}

/// A scratch folder with a cluster under `nodes/`. Commands run inside it.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Folder {
        Folder(
            tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o755))
                .tempdir_in("/tmp")
                .unwrap(),
        )
    }

    pub fn of(cluster: &Sample) -> Folder {
        let folder = Folder::empty();
        cluster.write(&folder.path("nodes")).unwrap();
        folder
    }

    /// Holds `judge`, the program in `tests/go`, as the toolchain `go` builds it.
    pub fn with_judge(go: &str) -> Folder {
        let (folder, cache) = (Folder::empty(), concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
        folder
            .run(&format!("cp {PROJECT}/tests/go/*.go . && GOCACHE={cache} CGO_ENABLED=0 {go} build -o judge *.go"))
            .exits(0);
        folder
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join(inside)
    }

    pub fn write(&self, inside: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(inside).parent().unwrap()).unwrap();
        fs::write(self.path(inside), content).unwrap();
    }

    pub fn set_modified(&self, inside: &str, time: Time) {
        let since_epoch = Duration::from_secs(time.unix().try_into().unwrap());
        fs::File::open(self.path(inside))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + since_epoch)
            .unwrap();
    }

    pub fn read(&self, inside: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(inside)).unwrap()).into_owned()
    }

    /// A shell line, in which `kubepki` is the binary under test.
    pub fn command(&self, prefix: &[String], line: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(KUBEPKI).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let line = format!("cd {} || exit; {line}", self.0.path().display());
        let mut command = Command::new("env");
        command
            .args(prefix)
            .args(["sh", "-c", &line])
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.0.path())
            .env("LC_ALL", "C.UTF-8");
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(&[], line), b"")
    }

    /// The mode and content of every file and symlink of every node, kubepki's journals aside.
    pub fn state(&self) -> State {
        let (mut found, mut queue) = (BTreeMap::new(), vec![self.path("nodes")]);
        while let Some(path) = queue.pop() {
            let meta = path.symlink_metadata().unwrap();
            if !meta.is_dir() {
                let content = fs::read_link(&path).map_or_else(
                    |_| fs::read(&path).unwrap(),
                    |target| target.into_os_string().into_encoded_bytes(),
                );
                found.insert(path, (meta.mode(), content));
            } else if !path.ends_with("var/lib/kubepki") {
                queue.extend(
                    fs::read_dir(path)
                        .unwrap()
                        .map(|entry| entry.unwrap().path()),
                );
            }
        }
        found
    }

    pub fn sources(&self) -> pki_core::Sources {
        let mut sources = pki_core::Sources::new();
        sources.add_path(self.path("nodes")).unwrap();
        sources
    }
}

pub fn kubeadm(control_planes: usize, workers: usize) -> Sample {
    Sample::kubeadm(
        Time::now(),
        KeyAlgorithm::EcdsaP256,
        "10.88.0.",
        "k8s.test",
        control_planes,
        workers,
    )
    .unwrap()
}

pub fn pki(name: &str) -> String {
    format!("{PKI}/{name}")
}

pub fn report(cluster: &Sample) -> Report {
    pki_core::check(
        &cluster.sources().read().unwrap(),
        &CheckOptions::at(cluster.now),
    )
    .unwrap()
}

/// Fails unless a bundle of the cluster gives the same report as the cluster.
#[track_caller]
pub fn assert_bundle_agrees(cluster: &Sample) {
    let (mut file, mut sources) = (
        tempfile::NamedTempFile::new().unwrap(),
        pki_core::Sources::new(),
    );
    pki_core::collect(&cluster.sources().read().unwrap(), &mut file).unwrap();
    sources.add_path(file.path()).unwrap();
    let of_bundle =
        pki_core::check(&sources.read().unwrap(), &CheckOptions::at(cluster.now)).unwrap();
    assert_eq!(
        serde_json::to_string(&of_bundle).unwrap(),
        serde_json::to_string(&report(cluster)).unwrap()
    );
}

/// Each as `rule node:path`.
pub fn findings(report: &Report, severity: Severity) -> Vec<String> {
    let chosen = report
        .findings
        .iter()
        .filter(|finding| finding.severity == severity);
    chosen
        .map(|finding| {
            format!(
                "{} {}:{}",
                finding.rule,
                finding.node,
                finding.path.as_deref().unwrap_or("")
            )
        })
        .collect()
}

pub fn errors(cluster: &Sample) -> Vec<String> {
    findings(&report(cluster), Severity::Error)
}

pub fn repair(cluster: &Sample) -> Result<pki_core::Plan, pki_core::Error> {
    pki_core::repair(
        &cluster.sources().read().unwrap(),
        &pki_core::RepairOptions::at(cluster.now),
    )
}

/// Each as `node:path`.
pub fn changed(plan: &pki_core::Plan) -> Vec<String> {
    plan.changes()
        .iter()
        .map(|change| format!("{}:{}", change.node, change.path))
        .collect()
}

pub fn edit(cluster: &mut Sample, node: &str, path: &str, old: &str, new: &str) {
    let text = cluster.text(node, path);
    assert!(text.contains(old), "{node}:{path} lacks {old}");
    cluster.put(node, path, text.replace(old, new));
}

/// xorshift, for seeded choices.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % bound
    }
}

/// Everything in the bundle of `source`, which must give the same report.
#[track_caller]
pub fn collected(folder: &Folder, source: &str) -> String {
    let now = pki_core::Time::now();
    let check = |source: &str| {
        let run = folder.run(&format!("kubepki check {source} --at {now} --format json"));
        // A fix names the source, unless that is a bundle.
        serde_json::from_str::<Value>(&run.out.replace(&format!(" {source} --"), " --")).unwrap()
    };
    folder
        .run(&format!("kubepki collect {source} -o bundle.tar.gz"))
        .exits(0);
    assert_eq!(check("bundle.tar.gz"), check(source));
    folder
        .run("kubepki collect bundle.tar.gz -o again.tar.gz && cmp bundle.tar.gz again.tar.gz")
        .exits(0);
    folder.run("tar xzOf bundle.tar.gz").out
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now()
        + Duration::from_secs(
            std::env::var("KUBEPKI_PATIENCE").map_or(240, |seconds| seconds.parse().unwrap()),
        );
    while !holds() {
        assert!(Instant::now() < deadline, "never came true: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn hostile() -> Folder {
    let mut cluster = kubeadm(2, 30);
    let now = cluster.now;
    cluster
        .reissue("w1", KUBELET_CLIENT, None, |_| {
            Template::new(MARKUP, &[], now, 99).with_usage(Usage::Client)
        })
        .unwrap();
    Folder::of(&cluster)
}

pub fn cert_after(plan: &pki_core::Plan, path: &str) -> pki_core::Certificate {
    let mut cluster = Sample::empty(pki_core::Time::now(), pki_core::KeyAlgorithm::EcdsaP256);
    cluster.put(
        "cp1",
        path,
        plan.snapshot_after().expose_file("cp1", path).unwrap(),
    );
    cluster.cert("cp1", path).unwrap()
}

pub const LEAVES: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/server",
    "etcd/peer",
    "etcd/healthcheck-client",
];
