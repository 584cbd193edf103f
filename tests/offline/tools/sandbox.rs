//! What the tools share: the order of the scheduling loop, budgets, and freeing a pod's claims.

use lab::{Pod, ZONE, node, pod, priority_class};

use super::*;

fn desk(cluster: &[Value]) -> Desk {
    let classes = [1, 5, 9].map(priority_class);
    let desk = Desk::new(&[cluster, &classes].concat());
    desk.write("groups.yaml", example("configs/training-jobs.yaml"));
    desk
}

/// Takes a whole node.
fn large(name: &str) -> Pod {
    pod(name).request("cpu", "4")
}

fn input_folder(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data/inputs")
        .join(name)
}

#[test]
fn units_go_by_priority_then_partly_bound_groups_then_age() {
    let member = |name| large(name).member_of("train", 2);
    let born = |name, year: u32| {
        large(name)
            .with(json!({"metadata": {"creationTimestamp": format!("{year}-01-01T00:00:00Z")}}))
    };
    let half_bound = objects![node("a"), node("b"), member("first").on("a")];
    let empty = objects![node("a"), node("b")];
    let cases: [(&[Value], &[Value], &str); 4] = [
        (
            &half_bound,
            &objects![born("old", 2020), member("second")],
            "old:- second:b",
        ),
        (
            &half_bound,
            &objects![member("second"), large("urgent").priority(1)],
            "urgent:b second:-",
        ),
        (
            &empty,
            &objects![large("new"), born("young", 2024), born("old", 2020)],
            "new:- young:b old:a",
        ),
        // A group has the priority of its least important member.
        (
            &empty,
            &objects![
                member("high").priority(9),
                large("middle").priority(5),
                member("low")
            ],
            "high:- middle:a low:-",
        ),
    ];
    for (cluster, input, expected) in cases {
        let result = desk(cluster).simulate("--config groups.yaml", input);
        assert_eq!(placements(&result), expected);
    }
}

#[test]
fn consolidate_keeps_the_rack_that_a_pending_group_needs() {
    let member = |name| {
        large(name)
            .member_of("train", 2)
            .annotation("nodesift/required-topology", "rack")
    };
    let racked = |name, rack| node(name).label("rack", rack);
    let cluster = objects![
        racked("a", "1"),
        racked("b", "2"),
        racked("c", "2"),
        member("first"),
        member("second")
    ];
    let ran =
        desk(&cluster).run("consolidate --snapshot cluster.json --config groups.yaml -o json");
    assert_eq!(ran.json()["remove"], json!(["a"]));
}

#[test]
fn only_kube_schedulers_preemption_takes_a_budget_without_a_status_to_allow_nothing() {
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1},
    });
    let desk = desk(&objects![
        node("a"),
        large("web").label("app", "web").on("a"),
        budget
    ]);
    desk.write(
        "guard.yaml",
        "profiles: [{plugins: {multiPoint: {enabled: [{name: PreemptionGuard}]}}, \
         pluginConfig: [{name: PreemptionGuard, args: {hardBudgets: true}}]}]",
    );
    let violations = |flags: &str| {
        let ran = desk.apply(
            &format!("explain -o json {flags}"),
            &objects![large("urgent").priority(1)],
        );
        ran.json()["preemption"]["budgetViolations"].clone()
    };
    assert_eq!(
        (violations(""), violations("--config guard.yaml")),
        (json!(1), json!(0))
    );
}

#[test]
fn a_replacement_is_not_tied_to_the_ephemeral_volume_of_the_pod_before_it() {
    let folder = input_folder("plan-keeps-ephemeral-volume");
    let ran = Desk::new(&[]).run_in(
        &folder,
        "simulate --snapshot cluster.yaml -o json --drain n1",
    );
    assert_eq!(placements(&ran.json()), "web-1:n2");
}

#[test]
fn a_shared_device_is_freed_with_its_last_user() {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let request =
        json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    let mut cluster = objects![
        object("DeviceClass", "gpu", json!({})),
        object("ResourceClaim", "shared", request)
    ]
    .to_vec();
    for name in ["a", "b"] {
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let slice = json!({"driver": "gpu.example.com", "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]});
        cluster.extend(objects![
            node(name).label(ZONE, name),
            object("ResourceSlice", name, slice)
        ]);
    }
    let user = |name| {
        pod(name).with(
            json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}}),
        )
    };
    let result = Desk::new(&cluster).simulate(
        &format!("--lose-each {ZONE}"),
        &objects![user("one"), user("two")],
    );
    assert_eq!(placements(&result), "one:a two:a");
    let worst = &result["loseEach"]["results"][0];
    assert_eq!(
        (&worst["displaced"], &worst["leftOver"]),
        (&json!(2), &json!(0))
    );
}
