//! A rotation replaces pods, against a real API server and its controllers.

use serde_json::json;

use crate::kubernetes::{KUBECTL, start};

/// Stands in for a kubelet.
const MAKE_READY: &str = r#"until [ -e stop ]; do
    for pod in $($KUBECTL get pods --field-selector status.phase=Pending -o name); do
        $KUBECTL patch $pod --subresource status --type merge \
            -p '{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}'
    done
    sleep 0.5
done >/dev/null 2>&1"#;

#[test]
fn a_rotation_replaces_pods_as_far_as_their_budgets_allow() {
    let running = start();
    let kubectl = |words: &str| running.run(&format!("{KUBECTL} {words}"));
    let mut kubelet = running
        .command(&format!("KUBECTL='{KUBECTL}'; {MAKE_READY}"))
        .spawn()
        .unwrap();
    kubectl("create deployment web --image none --replicas 2").exits(0);
    // With four replicas, a rollout would stop one before the next is ready.
    kubectl("create deployment db --image none --replicas 4").exits(0);
    kubectl("create poddisruptionbudget db --selector app=db --min-available 4").exits(0);
    kubectl("run lone --image none").exits(0);
    kubectl("-n kube-system create secret generic kubeadm-certs").exits(0);
    kubectl("rollout status deployment --timeout 120s").exits(0);
    let pods = |app: &str| kubectl(&format!("get pods -l app={app} -o name")).out;
    let (web, db) = (pods("web"), pods("db"));

    let rotate =
        "kubepki rotate-ca -i hosts.ini --ca kubernetes --apply --restart-workloads --wait 45s";
    running
        .run(rotate)
        .exits(1)
        .says("disruption budget")
        .says("default/lone");
    assert_eq!(pods("db"), db);
    assert!(web.lines().all(|old| !pods("web").contains(old)));

    let relaxed = json!({"spec": {"minAvailable": 3}});
    kubectl(&format!(
        "patch poddisruptionbudget db --type merge -p '{relaxed}'"
    ))
    .exits(0);
    kubectl("delete pod lone").exits(0);
    running
        .run(rotate)
        .exits(0)
        .says("evicting")
        .says("The CAs are replaced");
    assert!(db.lines().all(|old| !pods("db").contains(old)));
    kubectl("-n kube-system get secret kubeadm-certs").exits(1);
    running.folder.write("stop", "");
    kubelet.wait().unwrap();
}
