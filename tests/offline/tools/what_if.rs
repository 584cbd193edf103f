//! `--drain`, `--add-nodes`, `--fill` and `--compare`.

use lab::{HOSTNAME, ZONE, node, pod};
use serde_json::json;

use super::{Desk, assert_notes, objects, owned, placements, workload};

fn two_zones() -> Desk {
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    Desk::new(&objects![
        node("a").label(ZONE, "east"),
        node("b").label(ZONE, "east"),
        node("c").label(ZONE, "west"),
        owned(pod("web-1"), "ReplicaSet", "web")
            .request("cpu", "2")
            .on("a"),
        pod("bare").request("cpu", "2").with(tolerant).on("b"),
        owned(pod("agent-a"), "DaemonSet", "agent")
            .request("cpu", "1")
            .on("a"),
        owned(pod("agent-c"), "DaemonSet", "agent")
            .request("cpu", "1")
            .on("c"),
    ])
}

#[test]
fn draining_moves_all_but_the_daemons_and_never_back() {
    let desk = two_zones();
    let drain = |flags: &str| {
        desk.run(&format!(
            "simulate --snapshot cluster.json -o json --drain {flags}"
        ))
    };
    let one = drain("a");
    assert_eq!(
        (one.status, placements(&one.json()).as_str()),
        (0, "web-1:c")
    );
    for zone in [
        format!("{ZONE}=east"),
        format!("{ZONE}!=west"),
        "a --drain b".to_owned(),
    ] {
        let lost = drain(&zone);
        assert_eq!(
            (lost.status, placements(&lost.json()).as_str()),
            (1, "bare:c web-1:-")
        );
        assert_eq!(
            lost.json()["workloads"][1]["leftOver"]["summary"],
            "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were drained."
        );
        assert_notes(&lost.json(), "no controller would create again: 1");
    }
    assert_eq!(
        placements(&drain("a --drain b --add-nodes 1 --like b").json()),
        "bare:b-new-1 web-1:c"
    );
    drain("aa").assert_refused("--drain aa: matches no node; did you mean a?");
    drain("zone=north").assert_refused("matches no node");
    drain("a=(").assert_refused("is not like key=value");
}

#[test]
fn a_drained_zone_still_counts_for_a_hard_spread() {
    let web = |name| pod(name).label("app", "web").spread(ZONE, "web");
    let desk = Desk::new(&objects![
        node("a").label(ZONE, "east"),
        node("b").label(ZONE, "west"),
        web("one").on("a"),
        web("two").on("b")
    ]);
    assert_eq!(
        placements(
            &desk
                .run("simulate --snapshot cluster.json -o json --drain a")
                .json()
        ),
        "one:-"
    );
}

#[test]
fn added_nodes_have_their_own_hostnames_and_the_daemons_of_their_model() {
    let desk = two_zones();
    let input = [workload(
        "Deployment",
        4,
        pod("big")
            .request("cpu", "3")
            .anti_affinity(HOSTNAME, "big"),
    )];
    let result = desk.simulate("--add-nodes 2 --like c", &input);
    assert_eq!(
        placements(&result),
        "big-0:c big-1:c-new-1 big-2:c-new-2 big-3:-"
    );
    assert_eq!(
        result["nodes"][3]["resources"]["cpu"]["after"]["requested"],
        4000
    );
    desk.apply("simulate --add-nodes 1 --like d", &input)
        .assert_refused("--like d: matches no node");
    desk.apply("simulate --add-nodes 999999 --like c", &input)
        .assert_refused("--add-nodes");
}

#[test]
fn filling_counts_the_replicas_beyond_those_wanted() {
    let ran = two_zones().apply(
        "simulate -o json --fill",
        &[workload("Deployment", 2, pod("new").request("cpu", "1"))],
    );
    let outcome = &ran.json()["workloads"][0];
    assert_eq!(
        (ran.status, &outcome["placed"], &outcome["more"]),
        (0, &json!(2), &json!(4))
    );
    assert_eq!(
        outcome["leftOver"]["summary"],
        "0/3 nodes are available: 3 Insufficient cpu."
    );
}

#[test]
fn two_configs_start_from_the_same_cluster() {
    let desk = Desk::new(&objects![node("a"), node("b")]);
    let packing =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    desk.write(
        "pack.json",
        json!({"profiles": [{"pluginConfig": [packing]}]}).to_string(),
    );
    let small = |name| pod(name).request("cpu", "1").request("memory", "4Gi");
    let input = objects![small("one"), small("two"), pod("whole").request("cpu", "4")];
    let result = desk.simulate("--compare pack.json", &input);
    assert_eq!(placements(&result), "one:a two:b whole:-");
    assert_eq!(placements(&result["compare"]), "one:a two:a whole:b");
    let text = desk.apply("simulate --compare pack.json", &input).stdout;
    assert!(
        text.contains("The configs differ on 2 of 3 pods."),
        "{text}"
    );
}

#[test]
fn like_alone_says_how_many_nodes_would_let_everything_fit() {
    let desk = Desk::new(&objects![node("a"), node("b")]);
    let rule = json!({"selector": {"matchLabels": {"app": "web"}}, "max": 2});
    let profile = lab::profile_with(&json!({"PodLimit": {"rules": [rule]}}));
    desk.write("limit.json", json!({"profiles": [profile]}).to_string());
    for (replicas, cpu, flags, count) in [
        (8, "1", "", json!(0)),
        (9, "1", "", json!(1)),
        (10, "100m", "--config limit.json", json!(3)),
        (50, "2", "", json!(23)),
        (8, "1", "--lose-each kubernetes.io/hostname", json!(1)),
        (3, "5", "", json!(null)),
    ] {
        let input = [workload(
            "Deployment",
            replicas,
            pod("web").request("cpu", cpu),
        )];
        let result = desk.simulate(format!("--like a {flags}").trim(), &input);
        assert_eq!(
            result["neededNodes"],
            json!({"like": "a", "count": count}),
            "{replicas}"
        );
        assert_eq!(result["nodes"].as_array().unwrap().len(), 2);
    }
    let input = [workload("Deployment", 9, pod("web").request("cpu", "1"))];
    let output = desk.apply("simulate --like a", &input);
    assert_eq!(output.status, 1);
    assert!(
        output
            .stdout
            .contains("Nodes like a: 1 more would let everything fit.")
    );
    desk.apply("simulate --like d", &input)
        .assert_refused("--like d: matches no node");
}
