//! Installing, upgrading and removing, with the chart and as a static pod.

use lab::{condition, name_of, node_of, uid_of, wait_for};
use serde_json::json;

use crate::guides::{commands, values};
use crate::operator::*;

fn is_refused(pod: &serde_json::Value) -> bool {
    condition(pod, "PodScheduled").is_some_and(|it| it["reason"] == "Unschedulable")
}

#[test]
fn the_released_chart_is_upgraded_and_places_pods() {
    let turn = Turn::take();
    let values = values("install", "Install");
    write("values.yaml", &values);
    let released = "\"$CHECKOUT\"/tests/data/released/331e145/chart";
    sh(&commands("install", "Install").replace("charts/nodesift", released));
    create(&deployment("web", "nodesift", 2, 5));
    let uids = || Vec::from_iter(wait_ready("web", 2).iter().map(|it| uid_of(it).to_owned()));
    let running = uids();

    turn.upgrade(&values);
    wait_for("the old pods to go", || {
        get("pods -n nodesift")["items"][2].is_null()
    });
    assert_eq!(uids(), running);
    let printed = sh(&commands("install", "Send it pods"));
    assert!(printed.contains("default/probe"), "{printed}");

    // A kube-scheduler that cannot start replaces no healthy replica.
    let names = || Vec::from_iter(replicas().iter().map(|it| name_of(it).to_owned()));
    let healthy = names();
    sh(
        "helm upgrade nodesift charts/nodesift -n nodesift --reuse-values --set 'scheduler.extraArgs={--vv=2}'",
    );
    wait_for("its second restart", || {
        (replicas().iter()).any(|it| it["status"]["containerStatuses"][0]["restartCount"] == 2)
    });
    assert!(healthy.iter().all(|it| names().contains(it)));

    let misspelt = "--set 'config.profiles[0].plugins.score.enabled[0].name=LeastFragmantation'";
    let upgrade =
        format!("helm upgrade nodesift charts/nodesift -n nodesift --reuse-values {misspelt}");
    assert!(
        try_on("cp", &upgrade)
            .unwrap_err()
            .contains("LeastFragmentation")
    );
}

#[test]
fn a_group_starts_whole_and_removal_leaves_nothing_behind() {
    let turn = Turn::take();
    let mut values = values("training-jobs", "Turn it on");
    values["routing"] = json!({"namespaces": ["*"]});
    turn.install(&values);
    create(&deployment("web", "default-scheduler", 1, 60));
    wait_ready("web", 1);

    // A worker holds one member, and the web pod is in the way of the second.
    let mut member = template("train", "default-scheduler", 50);
    member["metadata"]["annotations"] = json!({"nodesift/min-members": "2"});
    member["spec"]["restartPolicy"] = "Never".into();
    create(&json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"},
        "spec": {"parallelism": 2, "template": member},
    }));
    wait_for("both members to be refused", || {
        pods("-l app=train")
            .iter()
            .filter(|it| is_refused(it))
            .count()
            == 2
    });
    sh("kubectl scale deployment web --replicas 0");
    assert_eq!(nodes_of(&wait_ready("train", 2)).len(), 2);
    let has_marks = || get("pods").to_string().contains("-set-by");
    wait_for("the members to be marked for autoscalers", has_marks);

    // These two are routed, and wait for room that comes only after the removal.
    sh("kubectl scale deployment web --replicas 1");
    let mut bare = bare_pod("bare", "default-scheduler", 60);
    let uid = get("configmap kube-root-ca.crt")["metadata"]["uid"].take();
    bare["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "kube-root-ca.crt", "uid": uid}]);
    create(&bare);
    let waiting = || pods("--field-selector spec.schedulerName=nodesift,spec.nodeName=");
    wait_for("two pods to wait", || waiting().len() == 2);
    sh(&commands("install", "Remove").replace(
        "kubectl delete namespace",
        "kubectl get leases,configmaps,secrets,serviceaccounts,services -n nodesift -o name > left\nkubectl delete namespace",
    ));
    assert_eq!(
        sh("cat left"),
        "configmap/kube-root-ca.crt\nserviceaccount/default\n"
    );
    let kinds = "clusterroles,clusterrolebindings,flowschemas,mutatingwebhookconfigurations";
    assert!(!sh(&format!("kubectl get {kinds} -o name")).contains("nodesift"));
    assert!(!has_marks());
    wait_ready("train", 2);
    sh("kubectl delete job train");
    wait_ready("web", 1);
    wait_ready("bare", 1);

    // With no pod waiting, the last commands have nothing to do.
    let removal = commands("install", "Remove");
    sh(&removal[removal
        .rfind("kubectl get pods -A --field-selector")
        .unwrap()..]);
}

#[test]
fn a_shadow_whose_pod_is_deleted_starts_over_and_reports() {
    let _turn = Turn::take();
    let install = commands("install", "Install").replace(" --wait", "");
    write(
        "values.yaml",
        &json!({"shadow": {"enabled": true, "duration": "10s"}}),
    );
    sh(&install);
    let log = || {
        try_on(
            "cp",
            "kubectl logs -n nodesift -l app.kubernetes.io/name=nodesift-shadow --tail -1",
        )
    };
    wait_for("it to watch", || {
        log().is_ok_and(|it| it.contains("Watching"))
    });
    let first = replicas().remove(0);
    sh("kubectl delete pods -n nodesift --all");

    sh("kubectl wait -n nodesift --for condition=Complete --timeout 90s jobs --all");
    assert_ne!(name_of(&replicas()[0]), name_of(&first));
    assert!(log().unwrap().contains("The twin"));
}

#[test]
fn the_static_pod_extends_the_default_scheduler_and_is_taken_out() {
    let _turn = Turn::take();
    let manifests = || sh("cd /etc/kubernetes/manifests; tail -n +1 *");
    let before = manifests();
    write(
        "nodesift.yaml",
        &json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true}),
    );
    sh(&commands("static-pod", "Adding it"));
    let mut probes = 0..;
    wait_for("nodesift to place a pod", || {
        let name = format!("probe-{}", probes.next().unwrap());
        create(&bare_pod(&name, "default-scheduler", 0));
        let placed = wait_ready(&name, 1);
        let log = try_on("cp", "kubectl logs -n kube-system nodesift-cp").unwrap_or_default();
        log.lines()
            .any(|it| it.contains(&name) && it.contains(node_of(&placed[0]).unwrap()))
    });

    sh(&commands("static-pod", "Taking it out"));
    assert_eq!(manifests(), before);
    wait_for("kube-scheduler to run as before", || {
        let system = pods(
            "-n kube-system -l 'tier=control-plane,component notin (etcd,kube-apiserver,kube-controller-manager)'",
        );
        system.len() == 1 && !system[0]["spec"].to_string().contains("nodesift")
    });
    create(&bare_pod("after", "default-scheduler", 0));
    wait_ready("after", 1);
}
