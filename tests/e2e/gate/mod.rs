//! `simulate` exits 0 just when a release rolls out on the real API server, controllers and scheduler.

mod case;
mod rules;

use std::time::{Duration, Instant};

use lab::{ControlPlane, Kubelet, Scheduler, name_of, wait_within};
use serde_json::{Value, json};

use self::case::Case;
use crate::support::{json_of, run};

const CASES: u64 = 300;
const CONTROLLERS: [&str; 8] = [
    "deployment",
    "replicaset",
    "replicationcontroller",
    "statefulset",
    "daemonset",
    "job",
    "resourcequota",
    "resource-claim-controller",
];
/// A controller whose pod was refused tries again after a time that doubles, and no event hurries it.
const PATIENCE: Duration = Duration::from_secs(240);
/// With no pod changed for this long, what has not rolled out is taken to have stalled.
const QUIET: Duration = Duration::from_secs(10);

fn rolled_out(
    plane: &ControlPlane,
    cases: &[Case],
    workloads: impl Fn(&Case) -> &[Value],
) -> Vec<bool> {
    let pods = plane.api.list("/api/v1/pods");
    let own = |case: &Case| {
        Vec::from_iter(
            pods.iter()
                .filter(|pod| pod["metadata"]["namespace"] == case.name),
        )
    };
    cases
        .iter()
        .map(|case| case.has_rolled_out(workloads(case), &own(case)))
        .collect()
}

/// The status and the output of `simulate`, on the case's part of a snapshot.
fn predict(plane: &ControlPlane, snapshot: &Value, case: &Case) -> (bool, String) {
    let is_own = |item: &&Value| {
        [
            &item["metadata"]["namespace"],
            &item["metadata"]["labels"]["case"],
        ]
        .contains(&&json!(case.name))
    };
    let items = Vec::from_iter(snapshot["items"].as_array().unwrap().iter().filter(is_own));
    plane.write(
        "cluster.json",
        &json!({"kind": "List", "metadata": snapshot["metadata"], "items": items}).to_string(),
    );
    plane.write("release.json", &json!(case.release).to_string());
    let output = run(plane, "simulate --snapshot cluster.json -f release.json");
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// As `kubectl apply` does, which asks for unknown fields to be refused. Says whether it was accepted.
fn apply(plane: &ControlPlane, object: &Value, exists: bool) -> bool {
    let (method, path) = if exists {
        ("PUT", lab::object_path(object))
    } else {
        ("POST", lab::collection_path(object))
    };
    let path = format!("{path}?fieldValidation=Strict");
    let reply = plane
        .api
        .client()
        .send(method, &path, "application/json", &object.to_string())
        .unwrap();
    assert!(
        matches!(reply.status, 200 | 201 | 400 | 422),
        "{}",
        reply.body
    );
    reply.status < 300
}

#[test]
fn simulate_passes_just_the_releases_that_roll_out() {
    let _core = lab::Core::take();
    let (plane, cases) = (
        ControlPlane::start(),
        Vec::from_iter((0..CASES).map(Case::draw)),
    );
    let api = &plane.api;
    api.create_all(cases.iter().map(|case| lab::namespace(&case.name)));
    api.create_all(cases.iter().flat_map(|case| case.nodes.clone()));
    api.create_all(cases.iter().flat_map(|case| case.equipment.clone()));
    let _controllers = plane.controller_manager(&CONTROLLERS);
    let _scheduler = Scheduler::start(&plane, json!({"podMaxBackoffSeconds": 1}));
    let _kubelet = Kubelet::start(api, Duration::ZERO, Duration::ZERO);
    let slowly = || std::thread::sleep(Duration::from_secs(2));
    api.create_all(cases.iter().flat_map(|case| case.old.clone()));
    wait_within(PATIENCE, "the old versions to run", || {
        slowly();
        !rolled_out(&plane, &cases, |case| &case.old).contains(&false)
    });
    api.create_all(cases.iter().flat_map(|case| case.rules.clone()));
    wait_within(PATIENCE, "the quotas to be counted", || {
        api.list("/api/v1/resourcequotas")
            .iter()
            .all(|it| it["status"]["used"].is_object())
    });

    let snapshot = json_of(&plane, "snapshot");
    let predictions = Vec::from_iter(cases.iter().map(|case| predict(&plane, &snapshot, case)));
    let refused = Vec::from_iter(cases.iter().map(|case| {
        let is_update = !case.old.is_empty();
        !case.release.iter().all(|it| apply(&plane, it, is_update))
    }));
    let (started, mut changed, mut seen) = (Instant::now(), Instant::now(), Vec::new());
    let outcomes = loop {
        slowly();
        let pods = Vec::from_iter(
            api.list("/api/v1/pods")
                .iter()
                .map(|pod| format!("{} {}", lab::uid_of(pod), pod["status"]["phase"])),
        );
        if pods != seen {
            (changed, seen) = (Instant::now(), pods);
        }
        let mut outcomes = rolled_out(&plane, &cases, |case| &case.release);
        // The pods of a release that changes no template run whether or not it is refused.
        (outcomes.iter_mut().zip(&refused)).for_each(|(is_out, is_refused)| *is_out &= !is_refused);
        let is_awaited = predictions
            .iter()
            .zip(&outcomes)
            .any(|((passes, _), is_out)| *passes && !is_out);
        if (changed.elapsed() > QUIET && !is_awaited) || started.elapsed() > PATIENCE {
            break outcomes;
        }
    };

    let differing = cases
        .iter()
        .zip(&predictions)
        .zip(&outcomes)
        .filter(|((_, (passes, _)), is_out)| passes != *is_out);
    let describe = |((case, (_, output)), is_out): ((&Case, &(bool, String)), &bool)| {
        let pods = api.list(&format!("/api/v1/namespaces/{}/pods", case.name));
        let pods = Vec::from_iter(
            pods.iter()
                .map(|pod| format!("{} {}", name_of(pod), pod["status"]["phase"])),
        );
        format!(
            "{}: rolled out: {is_out}, with {pods:?}\n{}\n{output}",
            case.name,
            json!([case.old, case.rules, case.release])
        )
    };
    let differing = Vec::from_iter(differing.map(describe));
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    let passed = outcomes.iter().filter(|is_out| **is_out).count();
    let stalled = predictions
        .iter()
        .filter(|(_, output)| output.contains("It stalls"))
        .count();
    println!(
        "{CASES} releases: {passed} rolled out, and {stalled} of the others stalled in an update"
    );
    assert!(
        (75..225).contains(&passed) && stalled > 30,
        "the cases are one-sided: {passed}, {stalled}"
    );
}
