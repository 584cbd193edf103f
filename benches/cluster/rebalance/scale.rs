//! What a plan of moves costs on a large cluster, and how much it delays filter calls; and the same
//! for finding the pods to protect from autoscalers, and the nodes to ask them for. A mock stands in
//! for the API server, which could not hold such a cluster on a small machine.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::{HalfFull, MockServer, Nodesift, Reply, ZONE, name_of, pod};
use serde_json::{Value, json};

use crate::support::BINARY;

/// Half of these take about 30 pods.
const CPUS: u32 = 52;
const IDLE: Duration = Duration::from_secs(10);
const PAGE: usize = 500;
const BETWEEN_CALLS: Duration = Duration::from_millis(5);

/// Lists in pages, and has no news. A move finds its controller gone, so one node after another
/// is begun and called off, which is the most that the engine could do with a plan.
fn api_server(objects: Vec<Value>) -> MockServer {
    let mut lists = HashMap::<_, Vec<_>>::new();
    for object in objects {
        let plural = object["kind"].as_str().expect("a kind").to_lowercase() + "s";
        lists.entry(plural).or_default().push(object.to_string());
    }
    MockServer::start(move |request| {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        if query.contains("watch=true") {
            sleep(Duration::from_secs(2));
            let object =
                json!({"apiVersion": "v1", "kind": "Any", "metadata": {"resourceVersion": "1"}});
            return Reply::text(
                200,
                &format!("{}\n", json!({"type": "BOOKMARK", "object": object})),
            );
        }
        let all = (path.rsplit('/').next())
            .filter(|_| !path.contains("/namespaces/"))
            .and_then(|it| lists.get(it))
            .map_or(&[][..], Vec::as_slice);
        let from = query
            .split('&')
            .find_map(|it| it.strip_prefix("continue=")?.parse().ok());
        let (from, to) = (from.unwrap_or(0), all.len().min(from.unwrap_or(0) + PAGE));
        let metadata =
            json!({"resourceVersion": "1", "continue": (to < all.len()).then(|| to.to_string())});
        let items = all[from..to].join(",");
        Reply::text(
            200,
            &format!(r#"{{"metadata": {metadata}, "items": [{items}]}}"#),
        )
    })
}

/// The times of filter calls that offer every node, sorted.
fn call_until(
    nodesift: &Nodesift,
    nodes: &[&str],
    mut is_over: impl FnMut() -> bool,
) -> Vec<Duration> {
    let probe = Value::from(pod("probe").namespace("probes").request("cpu", "1"));
    let (request, mut times) = (json!({"Pod": probe, "NodeNames": nodes}), Vec::new());
    while !times.len().is_multiple_of(20) || !is_over() {
        let started = Instant::now();
        let reply = nodesift.client.post("/filter", &request);
        times.push(started.elapsed());
        assert!(reply.body.contains("node-"), "{}", reply.body);
        sleep(BETWEEN_CALLS);
    }
    times.sort_unstable();
    times
}

fn summary(times: &[Duration]) -> String {
    let [median, longest] =
        [times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64() * 1e3);
    format!("{median:.1}, {longest:.1} ms")
}

/// Pods that a limit refuses everywhere, and a group that needs whole nodes in one zone.
fn waiting_pods() -> Vec<Value> {
    let refused = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    let singles = (0..200).map(|it| {
        pod(&format!("refused-{it}"))
            .request("cpu", "100m")
            .with(refused.clone())
    });
    let members = (0..64).map(|it| {
        (pod(&format!("member-{it}"))
            .member_of("job", 64)
            .request("cpu", &(CPUS - 2).to_string()))
        .annotation("nodesift/required-topology", ZONE)
        .with(json!({"spec": {"schedulingGates": [{"name": "nodesift/adding-nodes"}]}}))
    });
    singles.chain(members).map(Value::from).collect()
}

fn measure(nodes: usize) {
    let cluster = HalfFull::with_cpus(nodes, CPUS, 1);
    let Value::Array(mut objects) = cluster.snapshot(BINARY)["items"].take() else {
        panic!("not a List");
    };
    let pods = objects.iter().filter(|it| it["kind"] == "Pod").count();
    objects.push(
        pod("large")
            .request("cpu", &(CPUS * 2 / 3).to_string())
            .into(),
    );
    let (usual, with_waiting) = (
        api_server(objects.clone()),
        api_server([objects, waiting_pods()].concat()),
    );
    let kubeconfig = tempfile::NamedTempFile::new().expect("a scratch file");
    let args = [format!("--kubeconfig={}", kubeconfig.path().display())];
    let objects = Vec::from_iter(cluster.nodes.into_iter().map(Value::from));
    let names = Vec::from_iter(objects.iter().map(name_of));

    let limit = json!({"PodLimit": {"rules": [{"perWorkload": true, "max": 2}]}});
    let for_all = json!({"PodLimit": {"rules": [{"max": 10}]}, "Coscheduling": {}});
    let adding = json!({"autoscalers": {"addNodes": true, "protect": false}, "profiles": [lab::profile_with(&for_all)]});
    let tasks = [
        ("plan", &usual, json!({"rebalance": {"settleTime": "1s"}})),
        (
            "protection",
            &usual,
            json!({"profiles": [lab::profile_with(&limit)]}),
        ),
        ("node_search", &with_waiting, adding),
    ];
    for (task, server, mut config) in tasks {
        let context = json!({
            "current-context": "mock", "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": server.url()}}],
        });
        std::fs::write(&kubeconfig, context.to_string()).expect("a scratch file");
        let nodesift = Nodesift::start(BINARY, &json!({"mode": "decide"}), &args);
        let (started, idle_memory) = (Instant::now(), nodesift.process.memory());
        let idle = call_until(&nodesift, &names, || started.elapsed() > IDLE);
        config["mode"] = "decide".into();
        std::fs::write(nodesift.config_path(), config.to_string()).expect("its config");
        let (mut done, mut memory) = (None, 0);
        let busy = call_until(&nodesift, &names, || {
            let metrics = nodesift.metrics();
            let duration =
                |part| metrics.value(&format!("nodesift_{task}_duration_seconds_{part}"));
            memory = memory.max(nodesift.process.memory());
            if done.is_none() && duration("count") > 0.0 {
                done = Some((Instant::now(), duration("sum")));
            }
            done.is_some_and(|(at, _)| at.elapsed() > Duration::from_secs(5))
        });
        let (log, took) = (nodesift.process.log(), done.expect("its end").1);
        assert!(
            task != "node_search" || nodesift.metrics().value("nodesift_wanted_nodes") == 50.0,
            "{log}"
        );
        assert!(task != "plan" || log.contains("making room"), "{log}");
        println!(
            "| {task} | {nodes} | {pods} | {took:.1} s | {:.0} µs | {} | {} | {}, {} MiB |",
            1e6 * took / pods as f64,
            summary(&idle),
            summary(&busy),
            idle_memory >> 20,
            memory >> 20,
        );
    }
}

pub fn run(sizes: &[usize]) {
    println!(
        "| work | nodes | pods | once | for each pod | filter calls without it | with it | memory without, and with |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    sizes.iter().copied().for_each(measure);
}
