//! The real binary is killed at seeded moments, while it changes objects and while it restarts servers.
//!
//! Each test goes on until both ways out have met every stage. `KUBEPKI_KILLS` asks for more kills than that.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use pki_core::{KeyAlgorithm, Time};
use serde_json::{Value, json};

use crate::kubernetes::KUBECTL;
use crate::running::Running;
use crate::support::objects::Apps;
use crate::support::*;
use crate::survival::assert_keys_are_kept_and_private;

/// What the operator does after a kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum WayOut {
    RunAgain,
    RollBack,
}

/// How many kills have hit each stage, by the way out that followed.
struct Tally<Stage> {
    hits: BTreeMap<(Stage, WayOut), usize>,
    needed: Vec<Stage>,
    at_least: usize,
    /// How many more kills may be spent on stages that were missed.
    spare: usize,
    rounds: usize,
}

impl<Stage: Copy + Debug + Ord> Tally<Stage> {
    fn new(needed: &[Stage], at_least: usize, spare: usize) -> Tally<Stage> {
        Tally {
            hits: BTreeMap::new(),
            needed: needed.into(),
            at_least: std::env::var("KUBEPKI_KILLS").map_or(at_least, |n| n.parse().unwrap()),
            spare,
            rounds: 0,
        }
    }

    fn kills(&self) -> usize {
        self.hits.values().sum()
    }

    fn count(&mut self, stage: Stage, way_out: WayOut) {
        println!("kill {} hit {stage:?}; {way_out:?} follows", self.kills());
        *self.hits.entry((stage, way_out)).or_default() += 1;
    }

    /// The way out for the next round, each in turn. `None` when there have been enough kills.
    fn next_round(&mut self) -> Option<WayOut> {
        let ways_out = [WayOut::RunAgain, WayOut::RollBack];
        let is_covered = ways_out.iter().all(|&way| self.missed(way).is_none());
        if is_covered && self.kills() >= self.at_least {
            println!("{:?}", self.hits);
            return None;
        }
        assert!(
            self.kills() < self.at_least + self.spare,
            "a stage is never hit: {:?}",
            self.hits
        );
        self.rounds += 1;
        Some(ways_out[self.rounds % 2])
    }

    fn missed(&self, way_out: WayOut) -> Option<Stage> {
        let mut needed = self.needed.iter().copied();
        needed.find(|&stage| !self.hits.contains_key(&(stage, way_out)))
    }

    fn aim(&self, way_out: WayOut, dice: &mut Dice) -> Stage {
        let any = self.needed[dice.below(self.needed.len())];
        self.missed(way_out).unwrap_or(any)
    }
}

/// Returns once `has_come` holds, or the child has ended.
fn await_moment(child: &mut Child, has_come: impl Fn() -> bool) {
    while !has_come() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Halving at random makes short waits likely too, however fast the machine is.
fn wait_up_to(span: Duration, dice: &mut Dice) {
    std::thread::sleep(span * dice.below(1000) as u32 / (1000 << dice.below(3)));
}

/// Its kubeconfigs name the API server of cp1.
fn cluster(control_planes: usize, workers: usize) -> Sample {
    let (now, algorithm) = (Time::now(), KeyAlgorithm::EcdsaP256);
    Sample::kubeadm(
        now,
        algorithm,
        "10.88.0.",
        "10.88.0.11",
        control_planes,
        workers,
    )
    .unwrap()
}

/// How many files are in one of kubepki's folders on a node.
fn own_files(folder: &Folder, node: &str, inside: &str) -> usize {
    let path = folder.path(&format!("nodes/{node}/var/lib/kubepki/{inside}"));
    std::fs::read_dir(path).map_or(0, Iterator::count)
}

fn differing<Key: Clone + Ord, V: PartialEq>(
    a: &BTreeMap<Key, V>,
    b: &BTreeMap<Key, V>,
) -> Vec<Key> {
    let mut keys: Vec<Key> = a.keys().chain(b.keys()).cloned().collect();
    keys.sort();
    keys.dedup();
    keys.retain(|key| a.get(key) != b.get(key));
    keys
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RepairStage {
    /// A node has a pending journal.
    Files,
    /// Some objects have their new values, and some do not.
    WritingObjects,
    /// All have them, and some are still marked as unfinished.
    ClosingObjects,
    /// Before, between or after those.
    Other,
}

const NODES_AND_OBJECTS: &str = "nodes k8s:// --apply";
const NODES: [&str; 3] = ["cp1", "w1", "w2"];

/// The Secrets and webhook configurations in the API server.
struct Objects {
    /// What a repair may write, by kind, namespace and name.
    values: BTreeMap<String, Value>,
    /// The values of Secrets that kubepki has put aside.
    backups: Vec<Value>,
    /// The value of kubepki's label on each object that has it.
    marks: Vec<Value>,
}

impl Objects {
    fn read(running: &Running) -> Objects {
        let get = format!("{KUBECTL} get secrets,validatingwebhookconfigurations -A -o json");
        let list = running.run(&get).exits(0).json();
        let mut objects = Objects {
            values: BTreeMap::new(),
            backups: Vec::new(),
            marks: Vec::new(),
        };
        for object in list["items"].as_array().unwrap() {
            if object["type"] == "kubepki/backup" {
                objects.backups.push(object["data"].clone());
                continue;
            }
            let metadata = &object["metadata"];
            let name = json!([object["kind"], metadata["namespace"], metadata["name"]]);
            let values = json!({"data": object["data"], "webhooks": object["webhooks"]});
            objects.values.insert(name.to_string(), values);
            objects
                .marks
                .extend(metadata["labels"].get("kubepki/journal").cloned());
        }
        objects
    }

    fn assert_nothing_is_lost_since(&self, start: &Objects) {
        for (name, old) in &start.values {
            let now = self
                .values
                .get(name)
                .unwrap_or_else(|| panic!("{name} is gone"));
            for (key, value) in old["data"].as_object().into_iter().flatten() {
                let is_backed_up = self.backups.iter().any(|backup| backup[key] == *value);
                assert!(
                    now["data"][key] == *value || is_backed_up,
                    "{key} of {name} is lost"
                );
            }
        }
    }
}

/// Its repair changes files on three nodes, and Secrets or bundles in four namespaces.
struct BrokenCluster {
    running: Running,
    files: State,
    objects: Objects,
}

impl BrokenCluster {
    fn start() -> BrokenCluster {
        let mut nodes = cluster(1, 2);
        let key = pki("etcd/healthcheck-client.key");
        nodes.put("cp1", &key, cluster(1, 0).text("cp1", &key));
        nodes.expire("cp1", SCHEDULER_CONF).unwrap();
        nodes.expire("w1", KUBELET_CLIENT).unwrap();
        nodes.expire("w2", KUBELET_CLIENT).unwrap();
        let mut apps = Apps::at(nodes.now);
        for fault in ["old-bundle", "wrong-key", "expired", "foreign-leaf"] {
            apps.objects.add("v1", "Namespace", "", fault, json!({}));
            apps.add_webhook(fault);
        }

        let running = Running::start(&nodes, "etcd kube-apiserver");
        running.folder.write("objects.json", apps.objects.to_json());
        let admin = nodes.text("cp1", "/etc/kubernetes/super-admin.conf");
        running.folder.write(".kube/config", admin);
        running.await_success(&format!("{KUBECTL} get --raw /readyz"));
        running
            .run(&format!(
                "{KUBECTL} create --validate=false -f objects.json"
            ))
            .exits(0);
        BrokenCluster {
            files: running.folder.state(),
            objects: Objects::read(&running),
            running,
        }
    }

    fn is_pending(&self, node: &str) -> bool {
        let journal = format!("nodes/{node}/var/lib/kubepki/pending.json");
        self.running.folder.path(&journal).exists()
    }

    fn are_files_done(&self) -> bool {
        NODES
            .iter()
            .all(|node| own_files(&self.running.folder, node, "history") > 0)
    }

    /// Returns once it has begun to write.
    fn start_repair(&self) -> Child {
        let repair = format!("repair {NODES_AND_OBJECTS} >/dev/null");
        let mut child = self.running.spawn_kubepki(&repair);
        await_moment(&mut child, || {
            self.is_pending("cp1") || self.are_files_done()
        });
        child
    }

    /// The files and the objects that differ from the start. It fails if anything is lost.
    fn changed(&self, objects: &Objects) -> (Vec<PathBuf>, Vec<String>) {
        assert_keys_are_kept_and_private(&self.running.folder, &self.files);
        objects.assert_nothing_is_lost_since(&self.objects);
        (
            differing(&self.files, &self.running.folder.state()),
            differing(&self.objects.values, &objects.values),
        )
    }

    fn kubepki(&self, command: &str) -> Run {
        let line = format!("kubepki {command} {NODES_AND_OBJECTS}");
        self.running.run(&line).exits(0)
    }

    fn assert_is_as_at_the_start(&self) {
        let objects = Objects::read(&self.running);
        assert_eq!(self.changed(&objects), (vec![], vec![]));
        assert!(objects.marks.is_empty(), "{:?}", objects.marks);
    }

    /// Old journals and backups hold the same keys, and would hide the next round's loss of one.
    fn forget_history(&self) {
        let delete = "delete secrets -A --field-selector type=kubepki/backup";
        self.running
            .run(&format!(
                "rm -r nodes/*/var/lib/kubepki && {KUBECTL} {delete}"
            ))
            .exits(0);
    }
}

#[test]
fn a_repair_of_files_and_objects_is_finished_or_undone_after_any_kill() {
    use RepairStage::*;
    let broken = BrokenCluster::start();

    // One whole run shows what a repair changes, and how long its two parts take.
    let (mut repair, began) = (broken.start_repair(), Instant::now());
    await_moment(&mut repair, || broken.are_files_done());
    let files_span = began.elapsed();
    assert!(repair.wait().unwrap().success());
    let objects_span = began.elapsed() - files_span;
    let whole = broken.changed(&Objects::read(&broken.running));
    assert_eq!((whole.0.len(), whole.1.len()), (4, 7), "{whole:?}");
    broken.kubepki("rollback");

    let mut tally = Tally::new(&[Files, WritingObjects, ClosingObjects], 20, 200);
    let mut dice = Dice(0x0b1e);
    while let Some(way_out) = tally.next_round() {
        let aim = tally.aim(way_out, &mut dice);
        broken.forget_history();
        let mut repair = broken.start_repair();
        if aim == Files {
            wait_up_to(files_span, &mut dice);
        } else {
            await_moment(&mut repair, || broken.are_files_done());
            let reach = if aim == ClosingObjects { 3 } else { 1 };
            wait_up_to(objects_span * reach, &mut dice);
        }
        repair.kill().unwrap();
        repair.wait().unwrap();

        let objects = Objects::read(&broken.running);
        let (_, written) = broken.changed(&objects);
        let stage = if NODES.iter().any(|node| broken.is_pending(node)) {
            Files
        } else if !objects.marks.contains(&json!("unfinished")) {
            Other
        } else if written == whole.1 {
            ClosingObjects
        } else {
            WritingObjects
        };
        tally.count(stage, way_out);

        if way_out == WayOut::RunAgain {
            broken.kubepki("repair");
            let objects = Objects::read(&broken.running);
            assert_eq!(broken.changed(&objects), whole);
            assert!(objects.marks.iter().all(|mark| mark == "finished"));
            broken.running.run("kubepki check nodes k8s://").exits(0);
            // The second run is a change of its own, if the first had come as far as the objects.
            broken.kubepki("rollback");
        }
        broken.kubepki("rollback");
        broken.assert_is_as_at_the_start();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RestartStage {
    /// An API server's manifest is out of the kubelet's sight.
    Parked,
    /// Some members have restarted, and some are still to.
    BetweenMembers,
    /// In the first wave, or after the last.
    Other,
}

const MEMBERS: [&str; 3] = ["cp1", "cp2", "cp3"];
const ETCD_CA: &str = "nodes/cp1/etc/kubernetes/pki/etcd/ca.crt";
const PARKED_MANIFEST: &str = "/etc/kubernetes/manifests/.kube-apiserver.yaml.parked";

/// Three members, two of them with an API server. It takes two, since the last one is never held down.
fn start_servers() -> Running {
    let mut nodes = cluster(3, 0);
    for (name, files) in &mut nodes.nodes {
        files.retain(|path, _| {
            let is_of_etcd = path.contains("/etcd") || path.starts_with("/etc/host");
            let is_of_others = ["scheduler", "controller-manager", "kubelet.service"]
                .iter()
                .any(|part| path.contains(part));
            is_of_etcd || name != "cp3" && !is_of_others
        });
    }
    let running = Running::start_with_newer_etcd(&nodes, "etcd kube-apiserver");
    running.await_success("kubepki check -i hosts.ini --live --fail-on warning");
    running.await_success(&format!(
        "{KUBECTL} -n kube-system create secret generic kept --from-literal key=value"
    ));
    running
}

fn server_pids(running: &Running) -> Vec<String> {
    let mut pids = Vec::from(MEMBERS.map(|node| running.pids(node, "etcd")));
    pids.extend(["cp1", "cp2"].map(|node| running.pids(node, "kube-apiserver")));
    pids
}

fn nodes_with_due_restarts(folder: &Folder) -> usize {
    MEMBERS
        .iter()
        .filter(|node| own_files(folder, node, "due") > 0)
        .count()
}

fn restart_stage(folder: &Folder) -> RestartStage {
    let is_parked = |node| {
        folder
            .path(&format!("nodes/{node}{PARKED_MANIFEST}"))
            .exists()
    };
    if MEMBERS.iter().any(is_parked) {
        RestartStage::Parked
    } else if (1..MEMBERS.len()).contains(&nodes_with_due_restarts(folder)) {
        RestartStage::BetweenMembers
    } else {
        RestartStage::Other
    }
}

/// Runs kubepki until some time after its restarts have reached `aim`. Returns the stage that the kill hit.
fn kill_in_waves(
    running: &Running,
    arguments: &str,
    aim: RestartStage,
    dice: &mut Dice,
) -> RestartStage {
    let folder = &running.folder;
    folder.write("progress", "");
    let mut child = running.spawn_kubepki(&format!("{arguments} >/dev/null 2>progress"));
    await_moment(&mut child, || {
        let progress = folder.read("progress");
        progress.contains("restarting") || progress.contains("holding")
    });
    await_moment(&mut child, || restart_stage(folder) == aim);
    let seconds = if aim == RestartStage::Parked { 8 } else { 1 };
    wait_up_to(Duration::from_secs(seconds), dice);
    // The node returns a parked manifest by itself when kubepki dies, so the stage is read first.
    let stage = restart_stage(folder);
    child.kill().unwrap();
    let has_failed = child.wait().unwrap().code().is_some_and(|code| code != 0);
    assert!(!has_failed, "{}", folder.read("progress"));
    // The node's own shell finishes what it was doing, and then lets go of the lock.
    running.await_success(
        "for lock in nodes/*/var/lib/kubepki/lock; do flock -n $lock true || exit; done",
    );
    stage
}

/// In each round a renewal is killed, then its way out is killed too, and then that runs to its end.
#[test]
fn restart_waves_are_finished_or_undone_after_any_kill() {
    use RestartStage::*;
    let running = start_servers();
    let folder = &running.folder;
    let mut tally = Tally::new(&[BetweenMembers, Parked], 4, 24);
    let mut dice = Dice(0x3a7e5);
    // An earlier change, which no rollback may reach.
    running
        .run("kubepki renew -i hosts.ini --role etcd-client --apply")
        .exits(0)
        .says("Changed");
    while let Some(way_out) = tally.next_round() {
        // The CAs get later ends in each round. Once they have them, the same command renews nothing more.
        let days = 4000 + 10 * tally.rounds;
        let renew = format!(
            "renew -i hosts.ini --role ca --within {} --days {days} --apply --restart",
            days - 5
        );
        let (start, mut old_pids) = (folder.state(), server_pids(&running));
        let aim = tally.aim(way_out, &mut dice);
        tally.count(kill_in_waves(&running, &renew, aim, &mut dice), way_out);
        let renewed = folder.read(ETCD_CA);

        let command = match way_out {
            WayOut::RunAgain => &renew,
            WayOut::RollBack => {
                old_pids = server_pids(&running);
                "rollback -i hosts.ini --apply --restart"
            }
        };
        let aim = tally.aim(way_out, &mut dice);
        tally.count(kill_in_waves(&running, command, aim, &mut dice), way_out);
        // If the kill came after the last wave, another rollback would be a new one.
        if nodes_with_due_restarts(folder) > 0 {
            running.run(&format!("kubepki {command}")).exits(0);
        }

        let changed = differing(&start, &folder.state());
        if way_out == WayOut::RunAgain {
            assert!(
                changed.iter().all(|path| is_ca_or_kubeconfig(path)),
                "{changed:?}"
            );
            assert!(changed.contains(&folder.path(ETCD_CA)));
            assert_eq!(folder.read(ETCD_CA), renewed);
        } else {
            assert!(changed.is_empty(), "{changed:?}");
        }
        // Every server has read its CAs anew.
        for (old, new) in old_pids.iter().zip(server_pids(&running)) {
            assert!(!new.is_empty() && new != *old, "{old} and then {new}");
        }
        running
            .run("kubepki check -i hosts.ini --live --fail-on warning")
            .exits(0);
        running
            .run(&format!("{KUBECTL} -n kube-system get secret kept -o json"))
            .says(&objects::encoded("value"));
    }
}

fn is_ca_or_kubeconfig(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.ends_with("ca.crt") || path.ends_with(".conf")
}
