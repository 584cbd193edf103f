//! `consolidate --survive-zone-loss` and `simulate --lose-each` agree.

use lab::{HOSTNAME, Pod, ZONE, name_of, node, pod};

use super::*;

const CONFIG: &str = "profiles: [{plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}}]";
const SEEDS: u64 = 40;

/// Two or three zones of racks, with nodes of 4 CPUs that are up to half full.
fn generated_cluster(rng: &mut fastrand::Rng) -> Vec<Value> {
    let mut cluster = Vec::new();
    let mut racks: Vec<Vec<String>> = Vec::new();
    for zone in 0..rng.usize(2..=3) {
        for rack in 0..rng.usize(3..=4) {
            let rack = format!("z{zone}-r{rack}");
            let names = Vec::from_iter((0..rng.usize(1..=3)).map(|it| format!("{rack}-n{it}")));
            let labelled = |name: &String| {
                node(name)
                    .label(ZONE, &format!("z{zone}"))
                    .label("rack", &rack)
            };
            cluster.extend(names.iter().map(labelled).map(Value::from));
            racks.push(names);
        }
    }
    // A group has a rack to itself.
    rng.shuffle(&mut racks);
    for (number, rack) in racks.drain(..rng.usize(0..=2)).enumerate() {
        let group = format!("train-{number}");
        for name in &rack {
            let member = pod(&format!("{group}-{name}"))
                .member_of(&group, rack.len())
                .annotation("nodesift/required-topology", "rack")
                .request("cpu", "3");
            cluster.push(owned(member, "Job", &group).on(name).into());
        }
    }
    // Each workload has at most one pod on a node, and each node at most two pods.
    let nodes = racks.concat();
    for number in 0..2 {
        let (app, kind) = (format!("app-{number}"), rng.usize(..8));
        let (cpu, priority) = (format!("{}m", 250 * rng.u32(1..=7)), rng.i32(0..3));
        for name in nodes.iter().filter(|_| rng.u8(..3) == 0) {
            let plain = pod(&format!("{app}-{name}"))
                .label("app", &app)
                .request("cpu", &cpu)
                .priority(priority)
                .on(name);
            let replica = |pod: Pod| owned(pod, "ReplicaSet", &app);
            cluster.push(Value::from(match kind {
                0 => plain,
                1 => replica(plain.anti_affinity(HOSTNAME, &app)),
                2 => replica(plain.spread(ZONE, &app)),
                _ => replica(plain),
            }));
        }
    }
    cluster
}

/// The cluster once the plan's pods have moved and its nodes have gone.
fn after(plan: &Value, mut cluster: Vec<Value>) -> Vec<Value> {
    cluster.retain(|it| {
        it["kind"] != "Node" || !list(&plan["remove"]).contains(&it["metadata"]["name"])
    });
    for one in list(&plan["moves"]) {
        let is_it = |it: &&mut Value| one["pod"] == format!("default/{}", name_of(it));
        cluster.iter_mut().find(is_it).unwrap()["spec"]["nodeName"] = one["to"].clone();
    }
    cluster
}

fn run(cluster: &[Value], command: &str) -> Ran {
    let desk = Desk::new(cluster);
    desk.write("config.yaml", CONFIG);
    let arguments = format!("{command} --snapshot cluster.json --config config.yaml -o json");
    Ran::of(&mut desk.command(BINARY, &arguments))
}

#[test]
fn what_consolidate_says_survives_the_loss_of_a_zone_does_so_in_simulate() {
    let (mut shrunk, mut warned) = (0, 0);
    for seed in 0..SEEDS {
        let cluster = generated_cluster(&mut fastrand::Rng::with_seed(seed));
        let plan = run(&cluster, "consolidate --survive-zone-loss").json();
        if plan["notes"]
            .to_string()
            .contains("even if every node stayed")
        {
            warned += 1;
            continue;
        }
        shrunk += usize::from(!list(&plan["remove"]).is_empty());
        let lost = run(
            &after(&plan, cluster),
            &format!("simulate --lose-each {ZONE}"),
        );
        assert_eq!(
            lost.status,
            0,
            "seed {seed}: {}\n{}",
            lost.json()["loseEach"],
            plan["kept"]
        );
    }
    assert!(
        shrunk >= 15 && warned > 0,
        "{shrunk} plans were checked, and {warned} had a note"
    );
}

#[test]
fn a_hard_spread_that_counts_the_lost_zone_gets_a_note() {
    let mut cluster = Vec::new();
    for zone in ["east", "west"] {
        let replica = pod(zone).label("app", "web").spread(ZONE, "web").on(zone);
        cluster.extend(objects![
            node(zone).label(ZONE, zone),
            owned(replica, "ReplicaSet", "web")
        ]);
    }
    cluster.push(
        pod("pinned")
            .with(json!({"spec": {"nodeSelector": {ZONE: "east"}}}))
            .on("east")
            .into(),
    );
    let plan = run(&cluster, "consolidate --survive-zone-loss").json();
    assert_eq!(plan["remove"], json!([]));
    assert_notes(
        &plan,
        "the loss of their zone even if every node stayed: 1,",
    );
    assert_notes(&plan, "while a lost zone's Node objects still exist");
    assert_eq!(
        run(&cluster, &format!("simulate --lose-each {ZONE}")).status,
        1
    );
}
