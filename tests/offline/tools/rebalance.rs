//! The plan that `serve` would carry out, as `consolidate` shows it.

use lab::{node, pod};

use super::*;

const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn web() -> lab::Pod {
    pod("web").request("cpu", "1")
}

/// Node `b` stays, for a pod that has no controller.
fn plan(rebalance: Value, node_a: lab::Node, objects: &[Value]) -> Value {
    let desk = Desk::new(&[&objects![node_a, node("b"), pod("bare").on("b")], objects].concat());
    desk.write("config.json", json!({"rebalance": rebalance}).to_string());
    (desk.run("consolidate --snapshot cluster.json --config config.json -o json")).json()
}

#[track_caller]
fn assert_a_stays(plan: &Value, cause: &str) {
    let kept = list(&plan["kept"]).iter().find(|it| it["node"] == "a");
    assert!(
        kept.is_some_and(|it| it["reason"].to_string().contains(cause)),
        "{plan}"
    );
}

#[test]
fn pods_go_one_at_a_time_so_two_on_one_node_cover_each_other() {
    let plan = plan(
        json!({}),
        node("a"),
        &running("StatefulSet", web(), &["a", "a"], json!({})),
    );
    assert_eq!(
        (&plan["remove"], &plan["commands"]),
        (&json!(["a"]), &json!([]))
    );
    assert_eq!(list(&plan["moves"]).len(), 2);
}

#[test]
fn a_jobs_work_starts_over_only_if_it_is_marked_safe() {
    let job = |pod| {
        plan(
            json!({}),
            node("a"),
            &running("Job", pod, &["a"], json!({})),
        )
    };
    assert_a_stays(&job(web()), "work would start over");
    assert_eq!(job(web().annotation(SAFE, "true"))["remove"], json!(["a"]));
}

#[test]
fn what_is_young_cordoned_or_needed_as_headroom_stays() {
    let pair = |pod| running("StatefulSet", pod, &["a", "b"], json!({}));
    let young = json!({"metadata": {"creationTimestamp": lab::now()}});
    let cordoned = node("a").with(json!({"spec": {"unschedulable": true}}));
    assert_a_stays(&plan(json!({}), cordoned, &pair(web())), "cordoned");
    let new_node = node("a").with(young.clone());
    assert_a_stays(
        &plan(json!({}), new_node, &pair(web())),
        "joined less than rebalance.settleTime ago",
    );
    assert_a_stays(
        &plan(json!({}), node("a"), &pair(web().with(young))),
        "started less than rebalance.settleTime ago",
    );
    assert_a_stays(
        &plan(json!({"headroom": 51}), node("a"), &pair(web())),
        "less than 51% of cpu",
    );
    assert_eq!(
        plan(json!({"headroom": 50}), node("a"), &pair(web()))["remove"],
        json!(["a"])
    );
}

/// Two replicas or more, each of `cpus`.
fn service(name: &str, cpus: &str, nodes: &[&str]) -> Vec<Value> {
    running(
        "StatefulSet",
        pod(name).request("cpu", cpus),
        nodes,
        json!({}),
    )
}

fn stays(name: &str, cpus: &str, node: &str) -> Value {
    pod(name).request("cpu", cpus).on(node).into()
}

/// As `large: web-0 a>b`, on the nodes `a`, `b` and `c` of 4 CPUs.
fn rooms(objects: &[Vec<Value>]) -> Vec<String> {
    let desk = Desk::new(
        &[
            objects![node("a"), node("b"), node("c")].to_vec(),
            objects.concat(),
        ]
        .concat(),
    );
    let profile = lab::profile_with(&json!({"Coscheduling": {}}));
    desk.write(
        "config.json",
        json!({"rebalance": {}, "profiles": [profile]}).to_string(),
    );
    let plan =
        (desk.run("consolidate --snapshot cluster.json --config config.json -o json")).json();
    let text = |it: &Value| it.as_str().unwrap().replace("default/", "");
    let room = |room: &Value| {
        let moves = list(&room["moves"]).iter();
        let mut moves = Vec::from_iter(moves.map(|it| {
            format!(
                "{} {}>{}",
                text(&it["pod"]),
                text(&it["from"]),
                text(&it["to"])
            )
        }));
        moves.sort();
        let pods = Vec::from_iter(list(&room["pods"]).iter().map(text));
        format!("{}: {}", pods.join(" "), moves.join(", "))
    };
    list(&plan["rooms"]).iter().map(room).collect()
}

fn large(cpus: &str) -> lab::Pod {
    pod("large").request("cpu", cpus)
}

#[test]
fn room_is_made_with_the_fewest_moves() {
    let objects = [
        service("small", "500m", &["a", "a", "a", "b", "b", "b"]),
        service("medium", "1500m", &["a", "c"]),
        vec![
            stays("one", "1", "b"),
            stays("two", "1", "c"),
            large("2500m").into(),
        ],
    ];
    assert_eq!(rooms(&objects), ["large: medium-0 a>b"]);
}

#[test]
fn smaller_pods_move_if_a_large_one_has_no_place() {
    let pinned = pod("pinned")
        .request("cpu", "1")
        .with(json!({"spec": {"nodeSelector": {lab::HOSTNAME: "a"}}}));
    let objects = [
        running("StatefulSet", pinned, &["a", "a"], json!({})),
        service("small", "500m", &["a", "a"]),
        vec![
            stays("one", "2500m", "b"),
            stays("two", "4", "c"),
            large("2").into(),
        ],
    ];
    assert_eq!(rooms(&objects), ["large: small-0 a>b, small-1 a>b"]);
}

#[test]
fn no_room_is_made_unless_it_is_needed_and_all_pods_have_a_place() {
    let case = |free: &str, waiting: lab::Pod, more: Vec<Value>| {
        let full = vec![
            stays("one", free, "b"),
            stays("two", "4", "c"),
            waiting.into(),
        ];
        rooms(&[service("web", "1", &["a", "a"]), full, more])
    };
    assert_eq!(
        case("2", large("4"), vec![]),
        ["large: web-0 a>b, web-1 a>b"]
    );
    let ending = json!({"metadata": {"deletionTimestamp": lab::now()}});
    let ending = pod("ending").request("cpu", "1").on("a").with(ending);
    let nominated = json!({"status": {"nominatedNodeName": "c"}});
    for (used, waiting, more) in [
        ("3", large("4"), vec![]),
        ("2", large("2"), vec![]),
        ("3", large("2"), vec![ending.into()]),
        ("2", large("4"), vec![stays("bare", "100m", "a")]),
        (
            "2",
            large("4").with(json!({"spec": {"priority": -1}})),
            vec![],
        ),
        (
            "2",
            large("4").with(json!({"spec": {"schedulerName": "other"}})),
            vec![],
        ),
        ("2", large("4").with(nominated), vec![]),
        ("2", large("4").member_of("incomplete", 2), vec![]),
    ] {
        assert_eq!(
            case(used, waiting.clone(), more),
            [""; 0],
            "{}",
            Value::from(waiting)
        );
    }
}

#[test]
fn room_is_made_for_all_of_a_group_or_for_none_of_it() {
    let group = |size| {
        let member = |index| {
            pod(&format!("job-{index}"))
                .request("cpu", "4")
                .member_of("job", size)
        };
        Vec::from_iter((0..size).map(|index| member(index).into()))
    };
    let web = service("web", "1", &["a", "b", "c", "c"]);
    assert_eq!(
        rooms(&[web.clone(), group(2)]),
        ["job-0 job-1: web-0 a>c, web-1 b>c"]
    );
    assert_eq!(rooms(&[web, group(3)]), [""; 0]);
}

#[test]
fn room_is_made_for_the_pod_of_a_daemon_set() {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true});
    let agent = pod("agent").request("cpu", "1").with(json!({
        "metadata": {"ownerReferences": [owner]}, "spec": {"nodeSelector": {lab::HOSTNAME: "a"}},
    }));
    let objects = [
        service("web", "2", &["a", "b"]),
        vec![stays("one", "2", "a"), agent.into()],
    ];
    assert_eq!(rooms(&objects), ["agent: web-0 a>c"]);
}

#[test]
fn no_room_counts_on_a_pod_that_will_be_slow_to_end_or_is_stuck() {
    for due in ["2000-01-01T00:00:00Z", "2200-01-01T00:00:00Z"] {
        let ending = pod("ending").request("cpu", "1").on("a");
        let ending = ending.with(json!({"metadata": {"deletionTimestamp": due}}));
        let objects = [
            service("web", "1", &["a", "b", "b"]),
            vec![stays("one", "1", "c"), ending.into(), large("4").into()],
        ];
        let [room] = &rooms(&objects)[..] else {
            panic!("not one room")
        };
        assert!(
            room.contains("web-1 b>") && !room.contains("web-0"),
            "{room}"
        );
    }
}

#[test]
fn a_pod_is_moved_out_of_the_zone_if_the_waiting_pods_spread_needs_that() {
    let zoned = |name: &str, zone, cpus| {
        Value::from(node(name).label(lab::ZONE, zone).allocatable("cpu", cpus))
    };
    let nodes = vec![
        zoned("a", "one", "8"),
        zoned("a2", "one", "4"),
        zoned("b", "two", "4"),
        zoned("c", "three", "4"),
    ];
    let waiting = large("6").label("app", "web").spread(lab::ZONE, "web");
    let others = vec![
        stays("one", "500m", "a2"),
        stays("two", "100m", "a"),
        waiting.into(),
    ];
    assert_eq!(
        rooms(&[nodes, service("web", "3", &["a", "b"]), others]),
        ["large: web-0 a>c"]
    );
}
