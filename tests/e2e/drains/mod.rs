//! The commands that `consolidate` prints, run with the real kubectl and controllers, break nothing.

mod case;

use std::collections::BTreeSet;
use std::time::Duration;

use lab::{
    Api, Availability, ControlPlane, Kubelet, Scheduler, condition, is_ready, node_of, wait_for,
    wait_within,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::case::Case;
use crate::support::{json_of, kubectl};

const CASES: u64 = 40;
const AT_ONCE: usize = 8;
const CONTROLLERS: [&str; 6] = [
    "deployment",
    "replicaset",
    "statefulset",
    "job",
    "disruption",
    "resourcequota",
];
/// Longer than a drain takes, so that a command which does not wait shows.
const STARTUP: Duration = Duration::from_secs(3);
/// A Job waits 10 s before its first replacement, and twice as long for each further one.
const PATIENCE: Duration = Duration::from_secs(240);

fn wait_all_ready(api: &Api, cases: &[Case]) {
    wait_within(
        PATIENCE,
        "every workload to have all of its pods, and Ready",
        || {
            std::thread::sleep(Duration::from_secs(1));
            let jobs = api.list("/apis/batch/v1/jobs");
            let failed = jobs
                .iter()
                .find(|it| condition(it, "FailureTarget").is_some());
            assert_eq!(failed, None);
            let pods = api.pods();
            pods.len() == cases.iter().map(|it| it.pods).sum::<usize>() && pods.iter().all(is_ready)
        },
    );
}

fn plan(plane: &ControlPlane, snapshot: &Value, case: &Case) -> Value {
    let items = Vec::from_iter(
        snapshot["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| case.has(it)),
    );
    let own = json!({"kind": "List", "metadata": snapshot["metadata"], "items": items});
    plane.write("cluster.json", &own.to_string());
    json_of(plane, "consolidate --snapshot cluster.json")
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().flat_map(Value::as_str)
}

#[test]
fn following_a_plan_fails_no_job_stops_no_service_and_strands_no_pod() {
    let (plane, cases) = (
        ControlPlane::start(),
        Vec::from_iter((0..CASES).map(Case::draw)),
    );
    let api = &plane.api;
    api.create_all(cases.iter().map(|case| lab::namespace(&case.name)));
    api.create_all(cases.iter().flat_map(|case| case.nodes.clone()));
    let _controllers = plane.controller_manager(&CONTROLLERS);
    let _scheduler = Scheduler::start(&plane, json!({}));
    let _kubelet = Kubelet::start(api, STARTUP, Duration::from_millis(200));
    api.create_all(cases.iter().flat_map(|case| case.workloads.clone()));
    wait_all_ready(api, &cases);
    api.create_all(cases.iter().flat_map(|case| case.rules.clone()));
    wait_for("the quotas and budgets to be counted", || {
        let (quotas, budgets) = (
            api.list("/api/v1/resourcequotas"),
            api.list("/apis/policy/v1/poddisruptionbudgets"),
        );
        quotas.iter().all(|it| it["status"]["used"].is_object())
            && budgets
                .iter()
                .all(|it| it["status"]["observedGeneration"] == 1)
    });

    let snapshot = json_of(&plane, "snapshot");
    let plans = Vec::from_iter(cases.iter().map(|case| plan(&plane, &snapshot, case)));
    let (availability, kubeconfig) = (Availability::record(api), plane.kubeconfig());
    let waiting = Mutex::new(plans.iter());
    let next = || waiting.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                for command in std::iter::from_fn(next).flat_map(|it| texts(&it["commands"])) {
                    let mut run = kubectl(&kubeconfig, command.strip_prefix("kubectl ").unwrap());
                    // So that a command which would wait for ever fails the test.
                    let waits = command.contains(" drain ");
                    lab::run(run.args(waits.then_some("--timeout=3m")));
                }
            });
        }
    });
    wait_all_ready(api, &cases);
    assert_eq!(availability.outages(), [""; 0]);
    let removed = BTreeSet::from_iter(plans.iter().flat_map(|it| texts(&it["remove"])));
    assert!((api.pods().iter().filter_map(node_of)).all(|node| !removed.contains(node)));

    let all = json!(plans).to_string();
    let counts = [
        "\"from\"",
        "rollout restart",
        "kubectl wait",
        "its work starts over",
        "would fail",
        "with no Ready pod",
        "allows no disruption",
        "would not be created again",
    ]
    .map(|text| (text, all.matches(text).count()));
    println!("{} nodes drained: {counts:?}", removed.len());
    assert!(
        removed.len() > 2 * cases.len() && counts.iter().all(|(_, count)| *count >= 5),
        "the cases are one-sided"
    );
}
