//! The pods that `simulate` makes, and where it puts them.

use lab::{HOSTNAME, ZONE, node, pod, priority_class};
use serde_json::{Value, json};

use super::{Desk, assert_notes, list, objects, owned, placements, workload};

#[test]
fn each_kind_makes_its_pods_and_other_kinds_are_passed_over() {
    let desk = Desk::new(&objects![
        node("a"),
        node("b").taint("team", "ml", "NoSchedule"),
        node("c").with(json!({"spec": {"unschedulable": true}}))
    ]);
    let mut set = workload("StatefulSet", 2, pod("set"));
    set["spec"]["ordinals"] = json!({"start": 5});
    let mut job = workload("Job", 5, pod("job"));
    job["spec"]["completions"] = 2.into();
    let input = objects![
        pod("one").namespace("own"),
        workload("Deployment", 2, pod("web")),
        workload("ReplicaSet", 1, pod("rs")),
        workload("Deployment", 0, pod("idle")),
        set,
        workload("DaemonSet", 0, pod("agent")),
        job,
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}),
        json!({"apiVersion": "batch.example.com/v1", "kind": "Job", "metadata": {"name": "j"}}),
    ];
    let ignoring = "--ignore-kind Job.batch.example.com";
    let result = desk.simulate(ignoring, &input);
    assert_eq!(
        placements(&result),
        "own/one:a web-0:a web-1:a rs-0:a set-5:a set-6:a agent-a:a agent-c:c job-0:a job-1:a"
    );
    assert_notes(&result, "Passed over: 1 Job, 1 Secret.");
    assert!(
        placements(&desk.simulate(&format!("{ignoring} -n shop"), &input))
            .starts_with("own/one:a shop/web-0:a")
    );
}

#[test]
fn higher_priority_goes_first_and_a_left_over_pod_gives_status_1() {
    let desk = Desk::new(&objects![node("a")]);
    let input = objects![
        pod("low").limit("cpu", "3"),
        pod("high").priority(9).limit("cpu", "3"),
        priority_class(9)
    ];
    let ran = desk.apply("simulate -o json", &input);
    assert_eq!(
        (ran.status, placements(&ran.json()).as_str()),
        (1, "high:a low:-")
    );
    let left = &ran.json()["workloads"][0]["leftOver"];
    assert_eq!(
        left["summary"],
        "0/1 nodes are available: 1 Insufficient cpu."
    );
    assert_eq!(
        left["fixes"][0]["changes"],
        json!(["lower the cpu request from 3 to 1"])
    );
    assert_eq!(desk.apply("simulate", &input[1..]).status, 0);
    desk.apply("simulate", &input[..2]).assert_refused("input.json: Pod default/high: spec.priorityClassName: there is no PriorityClass priority-9");
}

#[test]
fn a_pod_is_tried_again_once_its_partner_is_placed() {
    let desk = Desk::new(&objects![node("a"), node("b").allocatable("cpu", "8")]);
    let input = objects![
        pod("first").affinity(HOSTNAME, "db"),
        pod("db").label("app", "db").request("cpu", "5")
    ];
    assert_eq!(placements(&desk.simulate("", &input)), "first:b db:b");
}

#[test]
fn a_pod_that_names_its_node_needs_room_but_no_toleration() {
    let desk = Desk::new(&objects![
        node("a").taint("team", "ml", "NoSchedule"),
        node("b")
    ]);
    let input = objects![
        pod("one").request("cpu", "3").on("a"),
        pod("two").request("cpu", "3").on("a")
    ];
    assert_eq!(placements(&desk.simulate("", &input)), "one:a two:-");
}

#[test]
fn a_workload_that_exists_is_replaced() {
    let old = |name, owner| {
        owned(pod(name), "ReplicaSet", owner)
            .label("pod-template-hash", "abc")
            .request("cpu", "2")
            .on("a")
    };
    let desk = Desk::new(&objects![
        node("a"),
        old("web-abc-1", "web-abc"),
        old("web-api-abc-1", "web-api-abc")
    ]);
    let mut update = workload("Deployment", 2, pod("web").request("cpu", "2"));
    update["spec"]["strategy"] = json!({"type": "Recreate"});
    let result = desk.simulate("", &[update]);
    assert_eq!(placements(&result), "web-0:a web-1:-");
    assert_notes(&result, "Existing pods that the input replaces: 1.");
}

fn mixed_nodes() -> Vec<Value> {
    let one = |index: usize| {
        node(&format!("n{index}"))
            .label(ZONE, &format!("z{}", index % 3))
            .allocatable("cpu", &(4 + index % 4).to_string())
    };
    (0..9).map(|index| one(index).into()).collect()
}

/// `simulate` keeps scores between replicas, and `explain` works them out afresh.
#[test]
fn each_placement_is_the_one_that_explain_would_choose() {
    let sizes = ["700m", "700m", "700m", "2", "2", "300m", "300m", "700m"];
    let make = |index: usize| {
        pod(&format!("p{index}"))
            .label("app", "p")
            .request("cpu", sizes[index % 8])
            .spread(ZONE, "p")
    };
    let mut cluster = mixed_nodes();
    let result =
        Desk::new(&cluster).simulate("", &Vec::from_iter((0..24).map(|index| make(index).into())));
    for (index, placement) in list(&result["placements"]).iter().enumerate() {
        assert_eq!(
            Desk::new(&cluster).explain(make(index))["chosen"],
            placement["node"],
            "{index}"
        );
        cluster.push(make(index).on(placement["node"].as_str().unwrap()).into());
    }
    assert_eq!(cluster.len(), 9 + 24);
}

#[test]
fn the_same_input_gives_the_same_output_whatever_the_order_of_the_cluster() {
    let mut cluster = mixed_nodes();
    let input = [
        workload("Deployment", 70, pod("web").request("cpu", "900m")),
        workload("DaemonSet", 0, pod("agent")),
    ];
    for format in ["text", "json", "html"] {
        let arguments = format!("simulate --drain n1 -o {format}");
        let first = Desk::new(&cluster).apply(&arguments, &input);
        cluster.reverse();
        assert_eq!(first.status, 1);
        assert_eq!(
            first.stdout,
            Desk::new(&cluster).apply(&arguments, &input).stdout
        );
    }
}

#[test]
fn policies_see_the_pods_placed_before() {
    let desk = Desk::new(&objects![node("a")]);
    let config = json!({"profiles": [{
        "plugins": {"multiPoint": {"enabled": [{"name": "PodLimit"}, {"name": "StartupThrottle"}]}},
        "pluginConfig": [
            {"name": "PodLimit", "args": {"rules": [{"selector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME, "max": 2}]}},
            {"name": "StartupThrottle", "args": {"maxStarting": 1}},
        ],
    }]});
    desk.write("config.json", config.to_string());
    let result = desk.simulate(
        "--config config.json",
        &[workload("Deployment", 3, pod("web"))],
    );
    assert_eq!(placements(&result), "web-0:a web-1:a web-2:-");
}

#[test]
fn free_memory_beside_full_cpu_is_stranded() {
    let desk = Desk::new(&objects![node("a"), node("b")]);
    let result = desk.simulate(
        "",
        &objects![pod("p").request("cpu", "4").request("memory", "1Gi")],
    );
    let share = |gibibytes: i64| json!({"requested": gibibytes << 30, "allocatable": 32_i64 << 30});
    assert_eq!(
        result["usage"][1],
        json!({"zone": null, "resource": "memory", "before": share(0), "after": share(1), "stranded": 15_i64 << 30})
    );
    assert_eq!(result["usage"][0]["stranded"], 0);
}
