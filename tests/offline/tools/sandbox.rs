//! What the tools share: the order of the scheduling loop, budgets, and freeing a pod's claims.

use lab::claims::{bound_to, storage_class, volume, volume_claim, with};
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

fn consolidate(cluster: &[Value], flags: &str) -> Value {
    let command = "consolidate --snapshot cluster.json --config groups.yaml -o json";
    desk(cluster).run(&format!("{command} {flags}")).json()
}

fn with_scratch_volume(pod: Pod) -> Pod {
    let claim = json!({"spec": volume_claim("", "zonal")["spec"]});
    pod.with(json!({"spec": {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}]}}))
}

/// The claim of that volume, for the pod with this name and UID.
fn scratch_claim(pod: &str) -> Value {
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": pod, "controller": true});
    let claim = volume_claim(&format!("{pod}-scratch"), "zonal");
    with(claim, json!({"metadata": {"ownerReferences": [owner]}}))
}

#[test]
fn a_saved_pod_gets_its_ephemeral_volume_again() {
    let stored = json!({"metadata": {"uid": "p", "resourceVersion": "1"}});
    let saved = with_scratch_volume(pod("p")).with(stored);
    let cluster = objects![
        node("a"),
        storage_class("zonal"),
        saved.clone(),
        scratch_claim("p")
    ];
    assert_eq!(
        placements(&desk(&cluster).simulate("", &objects![saved])),
        "p:a"
    );
}

#[test]
fn consolidate_says_what_it_assumes_of_a_new_volume() {
    let web = with_scratch_volume(pod("p")).with(json!({"metadata": {"uid": "p"}}));
    let cluster = objects![
        node("a"),
        node("b"),
        with(
            storage_class("zonal"),
            json!({"volumeBindingMode": "Immediate"})
        ),
        owned(web, "ReplicaSet", "web").on("a"),
        with(scratch_claim("p"), bound_to("old")),
        volume("old", "zonal", "a")
    ];
    assert_notes(
        &consolidate(&cluster, "--nodes a --allow-downtime"),
        "The real provisioner may pick one zone",
    );
}

#[test]
fn a_replacement_asks_for_its_spec_and_not_for_what_a_failed_resize_left_it() {
    let status = json!({"status": {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "1"}}}],
    }});
    let resized = |name| {
        owned(pod(name).request("cpu", "3"), "ReplicaSet", "web")
            .with(status.clone())
            .on("a")
    };
    let desk = desk(&objects![
        node("a"),
        node("b"),
        resized("one"),
        resized("two")
    ]);
    let ran = desk.run("simulate --snapshot cluster.json --drain a -o json");
    assert_eq!(placements(&ran.json()), "one:b two:-");
}

#[test]
fn a_drain_is_also_replayed_with_the_less_important_pod_first() {
    let replica = |name, cpu| owned(pod(name).request("cpu", cpu), "ReplicaSet", name);
    let cluster = objects![
        node("a"),
        node("b"),
        node("c"),
        replica("on-a", "1").on("a"),
        replica("on-b", "3").on("b"),
        replica("big", "3").priority(9).on("c"),
        replica("small", "1").on("c")
    ];
    assert_eq!(consolidate(&cluster, "--nodes c")["remove"], json!([]));
}

#[test]
fn a_pending_group_keeps_only_the_nodes_that_it_needs_even_while_it_is_incomplete() {
    for size in [4, 5] {
        let mut cluster = Vec::from_iter(["kept", "a", "b", "c", "d"].map(|it| node(it).into()));
        cluster.push(pod("bare").request("cpu", "1").on("kept").into());
        let member = |name| pod(name).request("cpu", "1").member_of("train", size);
        cluster.extend(["one", "two", "three", "four"].map(|it| member(it).into()));
        let plan = consolidate(&cluster, "");
        assert_eq!(
            (list(&plan["remove"]).len(), &plan["notes"]),
            (3, &json!([]))
        );
    }
}

#[test]
fn the_rack_that_holds_all_of_a_group_stays_though_a_smaller_one_holds_its_minimum() {
    let racked = |name, zone, rack| node(name).label(ZONE, zone).label("rack", rack);
    let mut cluster = objects![
        racked("home", "east", "1"),
        racked("small", "west", "2"),
        racked("large", "west", "3"),
        pod("bare").request("cpu", "2").on("small"),
        racked("other", "east", "4")
    ]
    .to_vec();
    let member = |name| {
        let member = pod(name).request("cpu", "1").member_of("train", 2);
        member
            .annotation("nodesift/required-topology", "rack")
            .on("home")
    };
    cluster.extend(["one", "two", "three", "four"].map(|it| member(it).into()));
    let plan = consolidate(&cluster, "--survive-zone-loss");
    assert_eq!((&plan["remove"], &plan["notes"]), (&json!([]), &json!([])));
}
