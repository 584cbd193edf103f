//! LoadAware under the real kube-scheduler, with a real Prometheus and with metrics.k8s.io.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use lab::{
    ControlPlane, Fault, NodeExporter, Prometheus, Setup, Stack, holds_for, node, pod, wait_for,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, config_with, pods_per_node};

const METRICS_API: &str = "/apis/metrics.k8s.io/v1beta1/nodes";
const NODES: [&str; 2] = ["busy", "idle"];

fn plane() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.api.create_all(NODES.map(node));
    plane
}

/// Waits until exactly these nodes take a pod that uses next to nothing.
#[track_caller]
fn wait_open(stack: &Stack, open: &[&str]) {
    let probe = pod("probe")
        .request("cpu", "1m")
        .with(json!({"metadata": {"uid": "probe"}}))
        .into();
    wait_for(&format!("only {open:?} to pass"), || {
        stack.nodesift.filter(&probe, &NODES)["NodeNames"] == json!(open)
    });
}

fn pinned(name: &str, node: &str) -> lab::Pod {
    pod(name).with(json!({"spec": {"nodeSelector": {lab::HOSTNAME: node}}}))
}

fn failed_polls(stack: &Stack) -> u64 {
    stack
        .nodesift
        .metrics()
        .count("nodesift_load_polls_total", &[("outcome", "error")])
}

#[test]
fn a_real_prometheus_steers_pods_until_it_hangs_or_goes_down() {
    let plane = plane();
    let (busy, idle) = (
        NodeExporter::start("busy", 0.97, 0.2),
        NodeExporter::start("idle", 0.05, 0.2),
    );
    let mut prometheus = Prometheus::start(&[&busy, &idle], Some(&plane));
    let source = json!({"url": prometheus.client.url(), "caFile": plane.certificate()});
    let args = json!({"prometheus": source, "interval": "200ms", "maxAge": "5s"});
    let stack = Setup::new(BINARY, config_with("advise", "LoadAware", args)).start_on(plane);
    wait_open(&stack, &["idle"]);
    stack.api.create(pod("web"));
    assert_eq!(stack.api.wait_bound("web"), "idle");

    stack.api.create(pinned("patient", "busy"));
    assert!(
        stack
            .api
            .wait_unscheduled("patient")
            .contains("past the cpu load threshold")
    );
    busy.set(0.05, 0.2);
    idle.set(0.05, 0.99);
    assert_eq!(stack.api.wait_bound("patient"), "busy");
    wait_open(&stack, &["busy"]);

    prometheus.process.signal("STOP");
    stack.api.create(pinned("while-hung", "idle"));
    assert_eq!(stack.api.wait_bound("while-hung"), "idle");
    prometheus.process.signal("CONT");
    wait_open(&stack, &["busy"]);

    let failed = failed_polls(&stack);
    prometheus.process.kill();
    stack.api.create(pinned("while-down", "idle"));
    assert_eq!(stack.api.wait_bound("while-down"), "idle");
    assert!(failed_polls(&stack) > failed);
}

/// What metrics-server would answer.
#[derive(Clone)]
struct Server {
    busy_nanocores: u64,
    age: SignedDuration,
}

impl Server {
    fn reply(&self) -> Value {
        let item = |name: &str, nanocores: u64| {
            json!({
                "metadata": {"name": name, "creationTimestamp": lab::now(), "labels": {lab::HOSTNAME: name}},
                "timestamp": format!("{:.0}", Timestamp::now() - self.age),
                "window": "20.043s",
                "usage": {"cpu": format!("{nanocores}n"), "memory": "1843200Ki"},
            })
        };
        let broken =
            json!({"metadata": {"name": "broken"}, "timestamp": null, "usage": {"cpu": "NaN"}});
        json!({
            "kind": "NodeMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {},
            "items": [item("busy", self.busy_nanocores), broken, item("idle", 123_456_789)],
        })
    }
}

fn with_metrics_server(
    mode: &str,
    max_age: &str,
    busy_nanocores: u64,
) -> (Stack, Arc<Mutex<Server>>) {
    let args = json!({"interval": "200ms", "maxAge": max_age});
    let stack = Setup::new(BINARY, config_with(mode, "LoadAware", args))
        .proxied()
        .start_on(plane());
    wait_for("a word on the missing API", || {
        stack
            .nodesift
            .process
            .log()
            .contains("install metrics-server")
    });
    let server = Arc::new(Mutex::new(Server {
        busy_nanocores,
        age: SignedDuration::ZERO,
    }));
    let served = server.clone();
    stack
        .proxy()
        .serve(METRICS_API, move || served.lock().reply());
    wait_for("a sample", || {
        stack
            .nodesift
            .metrics()
            .count("nodesift_load_polls_total", &[("outcome", "ok")])
            > 0
    });
    (stack, server)
}

#[test]
fn the_metrics_api_holds_a_pod_back_only_while_its_figures_are_fresh() {
    let (stack, server) = with_metrics_server("advise", "5s", 3_600_000_000);
    let fail = |fault| {
        let choose = move |request: &lab::Request| {
            if request.path == METRICS_API {
                fault
            } else {
                Fault::None
            }
        };
        stack.proxy().inject(choose);
    };
    let troubles: [(&str, &dyn Fn()); 3] = [
        ("stale", &|| {
            server.lock().age = SignedDuration::from_mins(10)
        }),
        ("down", &|| fail(Fault::Refuse(503))),
        ("slow", &|| fail(Fault::Swallow)),
    ];
    for (name, trouble) in troubles {
        stack.proxy().heal();
        server.lock().age = SignedDuration::ZERO;
        wait_open(&stack, &["idle"]);
        stack.api.create(pinned(name, "busy"));
        assert!(
            stack
                .api
                .wait_unscheduled(name)
                .contains("past the cpu load threshold")
        );
        trouble();
        assert_eq!(stack.api.wait_bound(name), "busy");
    }
}

#[test]
fn a_burst_does_not_pile_onto_the_idle_node() {
    for mode in ["advise", "decide"] {
        let (stack, _server) = with_metrics_server(mode, "3m", 1_500_000_000);
        // Each is estimated at 170m, and the threshold is at 2,600m.
        stack.api.create_all((0..30).map(|i| {
            pod(&format!("pod-{i}"))
                .request("cpu", "10m")
                .limit("cpu", "200m")
        }));
        let is_full = || {
            pods_per_node(&stack.api) == [("busy".to_owned(), 6), ("idle".to_owned(), 14)].into()
        };
        wait_for("both nodes to reach the threshold", is_full);
        holds_for(A_WHILE, "neither is past it", is_full);
    }
}

#[test]
fn the_default_queries_find_a_node_by_its_address_and_measure_against_its_capacity() {
    let plane = ControlPlane::start();
    for (name, address) in [("busy", "10.0.0.1"), ("idle", "10.0.0.2")] {
        let addresses = json!([{"type": "InternalIP", "address": address}]);
        let status = json!({"addresses": addresses, "capacity": {"cpu": "8"}});
        plane.api.create(node(name).with(json!({"status": status})));
    }
    // 45% of 8 CPUs is 90% of the 4 that are allocatable.
    let exporters = [("10.0.0.1", 0.45), ("10.0.0.2", 0.05)];
    let exporters = exporters.map(|(address, cpu)| NodeExporter::start(address, cpu, 0.2));
    let prometheus = Prometheus::start(&exporters.each_ref(), None);
    let args = json!({"prometheus": {"url": prometheus.client.url()}, "interval": "200ms"});
    let stack = Setup::new(BINARY, config_with("advise", "LoadAware", args)).start_on(plane);
    wait_open(&stack, &["idle"]);
    let is_unmatched = || stack.nodesift.metrics().value("nodesift_load_unmatched") == 1.0;
    wait_for("both measures to match", || !is_unmatched());

    for name in NODES {
        let node = stack.api.get(&format!("/api/v1/nodes/{name}"));
        stack.api.patch_status(&node, json!({"addresses": null}));
    }
    wait_for("the alert's metric", is_unmatched);
    wait_for("the cause in the log", || {
        (stack.nodesift.process.log()).contains("is no node's name or address")
    });
}

#[test]
fn a_query_carries_the_given_headers_and_login() {
    let seen = Arc::new(Mutex::new(None));
    let last = seen.clone();
    let mimir = lab::MockServer::start(move |request| {
        *last.lock() = Some(request.clone());
        lab::Reply::text(500, "")
    });
    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, "p@ss\n").unwrap();
    let source = json!({
        "url": mimir.url() + "/prometheus", "headers": {"X-Scope-OrgID": "team"},
        "basicAuth": {"username": "me", "passwordFile": password.path()},
    });
    let config = config_with("advise", "LoadAware", json!({"prometheus": source}));
    let _nodesift = lab::Nodesift::start(BINARY, &config, &[] as &[&str]);
    let request = wait_for("a query", || seen.lock().take());
    assert!(request.path.starts_with("/prometheus/api/v1/query?"));
    assert_eq!(request.header("x-scope-orgid"), Some("team"));
    assert_eq!(request.header("authorization"), Some("Basic bWU6cEBzcw=="));
}
