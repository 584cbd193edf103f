//! `batch: true` is invisible, but for the speed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lab::{
    Api, ControlPlane, Fault, HOSTNAME, MockServer, Pod, Setup, Stack, ZONE, condition, holds_for,
    name_of, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, is_binding, pods_per_node, text_of};

const ZONES: usize = 3;

fn config(plugins: Value) -> Value {
    json!({"mode": "decide", "batch": true, "profiles": [lab::profile_with(&plugins)]})
}

fn setup() -> Setup {
    Setup::new(BINARY, config(json!({})))
}

/// Each node has 4 CPUs. The pods wait there for a scheduler to start.
pub fn plane_with(nodes: usize, pods: impl IntoIterator<Item = Pod>) -> ControlPlane {
    let plane = ControlPlane::start();
    plane.priority_classes(&[100]);
    let zoned =
        |index| node(&format!("node-{index}")).label(ZONE, &format!("zone-{}", index % ZONES));
    plane.api.create_all((0..nodes).map(zoned));
    plane.api.create_all(pods);
    plane
}

pub fn replicas(app: &str, count: usize) -> impl Iterator<Item = Pod> {
    (0..count).map(move |index| {
        pod(&format!("{app}-{index}"))
            .label("app", app)
            .request("cpu", "1")
    })
}

pub fn batched(stack: &Stack) -> usize {
    stack
        .nodesift
        .metrics()
        .count("nodesift_batched_pods_total", &[]) as usize
}

fn is_scheduled(pod: &Value) -> bool {
    condition(pod, "PodScheduled").is_some_and(|it| it["status"] == "True")
}

/// How many Scheduled events each pod has. Fails on one that names the wrong node.
fn scheduled_events(api: &Api) -> BTreeMap<String, usize> {
    let events = api.list("/api/v1/events?fieldSelector=reason%3DScheduled");
    let (pods, mut counts) = (api.pods(), BTreeMap::new());
    for event in events {
        let name = event["involvedObject"]["name"].as_str().unwrap();
        let node = pods
            .iter()
            .find(|pod| name_of(pod) == name)
            .and_then(node_of)
            .unwrap();
        assert_eq!(
            event["message"],
            format!("Successfully assigned default/{name} to {node}")
        );
        assert_eq!(event["reportingComponent"], "default-scheduler");
        *counts.entry(name.to_owned()).or_default() += 1;
    }
    counts
}

/// Waits until so many pods are bound, say so and have their events, and no room is held.
#[track_caller]
pub fn wait_settled(stack: &Stack, bound: usize) {
    let pods = || stack.api.pods().into_iter().filter(is_scheduled).count();
    wait_for("the pods to be bound", || pods() == bound);
    wait_for("each to be reported", || {
        scheduled_events(&stack.api).len() == bound
    });
    wait_for("no reservation to be left", || {
        stack.nodesift.reservations() == 0
    });
    assert_eq!(pods(), bound);
}

#[test]
fn a_burst_keeps_its_spread_and_each_pod_has_its_event_and_record() {
    let pods = replicas("web", 240).map(|it| it.spread(ZONE, "web").anti_affinity(HOSTNAME, "web"));
    let stack = setup().start_on(plane_with(300, pods));
    wait_settled(&stack, 240);
    let nodes = pods_per_node(&stack.api);
    assert_eq!(nodes.len(), 240);
    let zone = |node: &&String| node["node-".len()..].parse::<usize>().unwrap() % ZONES;
    assert_eq!(
        [0, 1, 2].map(|it| nodes.keys().filter(|node| zone(node) == it).count()),
        [80; 3]
    );
    assert!(batched(&stack) > 0);
    assert!(batched(&stack) + stack.nodesift.requests("bind") as usize >= 240);

    let log = stack.nodesift.process.log();
    let line = log
        .lines()
        .find(|line| line.contains("and bound it in a batch"))
        .unwrap();
    let name = line
        .split("default/")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let story = text_of(
        &stack.plane,
        &format!("explain {name} --server {}", stack.nodesift.url()),
    );
    assert!(story.contains("bound it in a batch"), "{story}");
}

#[test]
fn nodes_fill_exactly_and_only_those_that_kube_scheduler_offers() {
    let term =
        json!({"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["zone-0"]}]});
    let args = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let edit = move |config: &mut Value| {
        config["profiles"][0]["pluginConfig"] = json!([{"name": "NodeAffinity", "args": args}])
    };
    let gate = json!({"spec": {"schedulingGates": [{"name": "example.com/wait"}]}});
    let pods = replicas("gated", 5)
        .map(|it| it.with(gate.clone()))
        .chain(replicas("web", 100));
    let stack = setup().edit_scheduler(edit).start_on(plane_with(30, pods));
    wait_settled(&stack, 80);
    let expected = (0..30)
        .filter(|index| index % ZONES > 0)
        .map(|index| (format!("node-{index}"), 4));
    let expected = BTreeMap::from_iter(expected);
    holds_for(A_WHILE, "those nodes are full", || {
        pods_per_node(&stack.api) == expected
    });
    assert!(batched(&stack) > 0);
    assert_eq!(
        stack
            .nodesift
            .metrics()
            .value("nodesift_batch_failures_total"),
        0.0
    );
}

#[test]
fn more_important_pods_get_the_room_without_an_eviction() {
    let urgent = replicas("urgent", 20).enumerate();
    let urgent = urgent.map(|(index, it)| {
        it.priority(100)
            .request("memory", &format!("{}Mi", 1 + index))
    });
    let stack = setup().start_on(plane_with(15, replicas("web", 60).chain(urgent)));
    wait_settled(&stack, 60);
    let pods = stack.api.pods();
    let waiting = pods.iter().filter(|pod| node_of(pod).is_none());
    assert_eq!(
        waiting
            .filter(|pod| name_of(pod).starts_with("web"))
            .count(),
        20
    );
    assert!(
        pods.iter()
            .all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    );
    assert!(batched(&stack) > 0);
}

/// Starts kube-scheduler's work on `count` pods only once `fault` is in place.
fn burst_under(
    setup: Setup,
    count: usize,
    fault: impl Fn(usize) -> Fault + Send + Sync + 'static,
) -> Stack {
    let stack = setup.proxied().start_on(plane_with(count / 4, []));
    let bindings = AtomicUsize::new(0);
    stack
        .proxy()
        .inject(move |request| match is_binding(request) {
            true => fault(bindings.fetch_add(1, Ordering::Relaxed)),
            false => Fault::None,
        });
    stack.scheduler.process.signal("STOP");
    stack.api.create_all(replicas("web", count));
    wait_for("nodesift to know them", || {
        stack.nodesift.metrics().value("nodesift_cached_pods") == count as f64
    });
    stack.scheduler.process.signal("CONT");
    stack
}

#[test]
fn binds_that_fail_get_no_answer_or_land_late_overfill_nothing() {
    let faults = [
        Fault::Refuse(500),
        Fault::LoseReply,
        Fault::Refuse(403),
        Fault::Swallow,
        Fault::Delay(Duration::from_millis(600)),
    ];
    let setup = setup().args(&["--bind-timeout", "1s"]);
    let stack = burst_under(setup, 80, move |index| {
        if index < 15 {
            faults[index % faults.len()]
        } else {
            Fault::None
        }
    });
    wait_settled(&stack, 80);
    assert!(pods_per_node(&stack.api).values().all(|count| *count == 4));
    assert!(
        stack
            .nodesift
            .metrics()
            .value("nodesift_batch_failures_total")
            > 0.0
    );
    holds_for(A_WHILE, "each says that it is scheduled", || {
        stack.api.pods().iter().all(is_scheduled)
    });
}

#[test]
fn a_kill_in_the_middle_strands_no_pod() {
    let sent = Arc::new(AtomicUsize::new(0));
    let seen = sent.clone();
    let mut stack = burst_under(setup(), 80, move |index| {
        seen.store(index, Ordering::Relaxed);
        if index < 20 {
            Fault::None
        } else {
            Fault::Swallow
        }
    });
    wait_for("a batch to be under way", || {
        sent.load(Ordering::Relaxed) > 20
    });
    stack.nodesift.process.kill();
    stack.proxy().heal();
    stack.nodesift.restart();
    wait_for("every pod to be scheduled", || {
        stack.api.pods().iter().all(is_scheduled)
    });
    assert!(pods_per_node(&stack.api).values().all(|count| *count == 4));
    scheduled_events(&stack.api);
}

#[test]
fn a_bound_pod_that_is_marked_unschedulable_is_put_right_even_after_a_restart() {
    let mut stack = setup().start_on(plane_with(1, replicas("web", 1)));
    stack.api.wait_bound("web-0");
    let api = stack.api.clone();
    let mark = || {
        let failed = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "message": "late"});
        api.patch_status(&api.pod("web-0").unwrap(), json!({"conditions": [failed]}));
    };
    let is_mended = || {
        api.pod("web-0")
            .is_some_and(|pod| is_scheduled(&pod) && !pod.to_string().contains("\"late\""))
    };
    mark();
    wait_for("the repair", is_mended);
    stack.nodesift.process.kill();
    mark();
    stack.nodesift.restart();
    wait_for("the repair", is_mended);
}

/// Bindings and events are two writes for each pod. The limit allows 10 of them, and then one a second.
#[test]
fn the_writes_keep_to_the_rate_limit() {
    let started = std::time::Instant::now();
    let stack = burst_under(
        setup().args(&["--api-qps", "1", "--api-burst", "10"]),
        80,
        |_| Fault::None,
    );
    wait_for("a batch", || batched(&stack) > 0);
    holds_for(A_WHILE, "the limit", || {
        let requests = stack.proxy().requests();
        requests.iter().filter(|it| it.method != "GET").count() as u64
            <= 11 + started.elapsed().as_secs()
    });
}

#[test]
fn another_extender_sees_every_pod_that_asks_for_its_resource() {
    const SHARE: &str = "example.com/share";
    let asked = Arc::new(parking_lot::Mutex::new(BTreeSet::new()));
    let names = asked.clone();
    let other = MockServer::start(move |request| {
        let request = request.json();
        names.lock().insert(name_of(&request["Pod"]).to_owned());
        lab::Reply::ok(&json!({"NodeNames": request["NodeNames"]}))
    });
    let pods = replicas("web", 20).chain(replicas("shared", 20).map(|it| it.limit(SHARE, "1")));
    let plane = plane_with(0, pods);
    plane.api.create(
        node("large")
            .allocatable("cpu", "64")
            .allocatable(SHARE, "20"),
    );
    let extender = json!({"urlPrefix": other.url(), "filterVerb": "filter", "nodeCacheCapable": true, "managedResources": [{"name": SHARE}]});
    let theirs = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "extenders": [extender]});
    let (theirs, ours) = (
        plane.write("theirs.json", &theirs.to_string()),
        plane.write("ours.json", &config(json!({})).to_string()),
    );
    let merge = move |config: &mut Value| {
        let mut command = std::process::Command::new(BINARY);
        command.args([
            "scheduler-config",
            "--output=json",
            "--url",
            config["extenders"][0]["urlPrefix"].as_str().unwrap(),
        ]);
        command.arg("--config").arg(ours).arg("--merge").arg(theirs);
        config["extenders"] =
            serde_json::from_str::<Value>(&lab::run(&mut command)).unwrap()["extenders"].take();
    };
    let stack = setup().edit_scheduler(merge).start_on(plane);
    wait_settled(&stack, 40);
    assert_eq!(asked.lock().len(), 20);
    assert!(batched(&stack) > 0);
}

#[test]
fn a_group_is_bound_in_batches_whole_or_not_at_all() {
    // kube-scheduler offers all of 40 nodes, and a sample of 400.
    for (nodes, size) in [(40, 30), (400, 300)] {
        let members = |group: &'static str| {
            replicas(group, size).map(move |it| it.request("cpu", "3").member_of(group, size))
        };
        let stack =
            Setup::new(BINARY, config(json!({"Coscheduling": {}}))).start_on(plane_with(nodes, []));
        stack.api.create_all(members("a"));
        wait_settled(&stack, size);
        assert!(batched(&stack) > 0);
        stack.api.create_all(members("b"));
        stack.api.wait_unscheduled("b-0");
        holds_for(A_WHILE, "the second waits", || {
            pods_per_node(&stack.api).len() == size
        });
    }
}
