//! Policies beside a snapshot: reading Prometheus, and what is counted.

use std::sync::Arc;

use lab::{MockServer, NodeExporter, Nodesift, Prometheus, Reply, node, pod, wait_for};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{self, passed};

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn config(policies: &Value) -> Value {
    json!({"profiles": [lab::profile_with(policies)]})
}

fn serve(policies: &Value) -> Nodesift {
    support::serve(&config(policies), NODES.map(|name| node(name).into()))
}

fn open_nodes(nodesift: &Nodesift) -> String {
    passed(&nodesift.filter(&pod("web").into(), &NODES)).join(" ")
}

#[track_caller]
fn wait_logged(nodesift: &Nodesift, text: &str) {
    wait_for(text, || nodesift.process.log().contains(text));
}

fn vector(figures: &[(&str, &str)]) -> Reply {
    let now = jiff::Timestamp::now().as_millisecond() as f64 / 1e3;
    let series =
        |(host, figure): &(&str, &str)| json!({"metric": {"host": host}, "value": [now, figure]});
    let result: Vec<_> = figures.iter().map(series).collect();
    Reply::ok(
        &json!({"status": "success", "warnings": ["partial"], "data": {"resultType": "vector", "result": result}}),
    )
}

fn load_from(prometheus: Value) -> Value {
    json!({"LoadAware": {"interval": "100ms", "prometheus": prometheus}})
}

#[test]
fn a_real_prometheus_works_beside_a_snapshot_and_feeds_rules() {
    let exporters = [
        NodeExporter::start("a", 0.1, 0.99),
        NodeExporter::start("b", 0.1, 0.6),
    ];
    let prometheus = Prometheus::start(&exporters.each_ref(), None);
    let url = format!("{}/", prometheus.client.url());
    let mut policies = load_from(json!({"url": url}));
    policies["Rules"] = json!({"filters": [{"name": "calm", "expression": "node.load.?memory.orValue(0.0) < 50.0"}]});
    let nodesift = serve(&policies);
    wait_for("both nodes to close", || open_nodes(&nodesift) == "c d e");
    let reasons = &nodesift.filter(&pod("web").into(), &NODES)["FailedAndUnresolvableNodes"];
    let expected = json!({"a": "node(s) would be past the memory load threshold", "b": "node(s) didn't satisfy rule calm"});
    assert_eq!(*reasons, expected);

    let by_uname = serve(&load_from(json!({"url": url, "nodeLabel": "nodename"})));
    wait_for("the full node to close", || {
        open_nodes(&by_uname) == "b c d e"
    });

    for (query, problem) in [
        ("sum(", "parse error"),
        ("1", "the query gives a scalar"),
        ("absent_metric", "no usable cpu figure"),
    ] {
        let nodesift = serve(&load_from(json!({"url": url, "cpuQuery": query})));
        wait_logged(&nodesift, problem);
    }
}

#[test]
fn figures_that_make_no_sense_neither_reject_nor_attract() {
    let server = MockServer::start(|_| {
        vector(&[
            ("a", "0.5"),
            ("b", "NaN"),
            ("c", "-Inf"),
            ("d", "45"),
            ("e:9100", "0.99"),
            ("e", "0.1"),
        ])
    });
    let nodesift = serve(&load_from(
        json!({"url": server.url(), "nodeLabel": "host"}),
    ));
    wait_for("the busy node to close", || {
        open_nodes(&nodesift) == "a b c d"
    });
    let scores = nodesift.prioritize(&pod("web").into(), &NODES[..4]);
    let scores: Vec<_> = scores
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["Score"].as_i64().unwrap())
        .collect();
    assert_eq!(scores, [10, 0, 0, 0]);
}

#[test]
fn the_token_is_read_afresh_and_the_query_arrives_whole() {
    let dir = tempfile::tempdir().unwrap();
    let token = dir.path().join("token");
    let paths = Arc::new(Mutex::new(Vec::new()));
    let noted = paths.clone();
    let server = MockServer::start(move |request| {
        noted.lock().push(request.path.clone());
        match request.header("authorization") {
            Some("Bearer second-secret") => vector(&[("a", "0.99")]),
            _ => Reply::text(401, "<html>Unauthorized</html>"),
        }
    });
    let source = json!({
        "url": format!("{}/tenant", server.url()), "nodeLabel": "host", "bearerTokenFile": token,
        "cpuQuery": "a{b=\"&#\"} + 1",
    });
    let nodesift = serve(&load_from(source));
    wait_logged(&nodesift, token.to_str().unwrap());
    std::fs::write(&token, "secret\nsecret").unwrap();
    wait_logged(&nodesift, "it holds a line break");
    std::fs::write(&token, "first-secret").unwrap();
    wait_logged(&nodesift, "401 Unauthorized");
    std::fs::write(&token, "\u{feff}second-secret\r\n").unwrap();
    wait_for("the busy node to close", || {
        open_nodes(&nodesift) == "b c d e"
    });
    assert!(
        paths
            .lock()
            .contains(&"/tenant/api/v1/query?query=a%7Bb%3D%22%26%23%22%7D+%2B+1".to_owned())
    );
    assert!(!nodesift.process.log().contains("secret"));
}

#[test]
fn no_request_waits_for_a_source_that_never_answers() {
    let (gate, asked) = (Arc::new(Mutex::new(())), Arc::new(Mutex::new(false)));
    let (held, noted) = (gate.clone(), asked.clone());
    let shut = gate.lock();
    let server = MockServer::start(move |_| {
        *noted.lock() = true;
        drop(held.lock());
        vector(&[("a", "0.99")])
    });
    let nodesift = serve(&load_from(
        json!({"url": server.url(), "nodeLabel": "host"}),
    ));
    wait_for("the first query", || *asked.lock());
    assert_eq!(open_nodes(&nodesift), "a b c d e");
    assert_eq!(
        nodesift.metrics().count("nodesift_load_polls_total", &[]),
        0
    );
    drop(shut);
    wait_for("the busy node to close", || {
        open_nodes(&nodesift) == "b c d e"
    });
}

#[test]
fn only_filter_calls_count_errors_and_dry_runs() {
    let nodesift = serve(&json!({"Rules": {
        "dryRun": true,
        "filters": [{"name": "a \"name\"", "expression": "node.metadata.name < 'c' || node.metadata.labels.rack == '1'"}],
        "scores": [{"name": "rack", "expression": "int(node.metadata.labels.rack)"}],
    }}));
    assert_eq!(open_nodes(&nodesift), "a b c d e");
    let web = pod("web").with(json!({"metadata": {"uid": ""}})).into();
    nodesift.prioritize(&web, &NODES);
    nodesift.bind(&web, "e").unwrap();
    let metrics = nodesift.metrics();
    assert_eq!(
        metrics.count("nodesift_dry_run_rejections_total", &[("plugin", "Rules")]),
        3
    );
    assert_eq!(
        metrics.count("nodesift_rule_errors_total", &[("rule", r#"a \"name\""#)]),
        3
    );
    assert_eq!(
        metrics.count("nodesift_rule_errors_total", &[("rule", "rack")]),
        5
    );
    assert_eq!(nodesift.process.log().matches("dry run").count(), 1);
}

#[test]
fn a_reload_moves_the_polls_to_the_new_source() {
    let servers = ["a", "b"].map(|busy| MockServer::start(move |_| vector(&[(busy, "0.99")])));
    let [first, second] = servers
        .each_ref()
        .map(|server| load_from(json!({"url": server.url(), "nodeLabel": "host"})));
    let nodesift = serve(&first);
    wait_for("the first source", || open_nodes(&nodesift) == "b c d e");
    std::fs::write(nodesift.config_path(), config(&second).to_string()).unwrap();
    wait_for("the second source", || open_nodes(&nodesift) == "a c d e");

    let [old, _new] = servers;
    drop(old);
    let polls = |outcome| {
        nodesift
            .metrics()
            .count("nodesift_load_polls_total", &[("outcome", outcome)])
    };
    let before = polls("ok");
    wait_for("more polls", || polls("ok") > before + 5);
    assert_eq!(polls("error"), 0);
}
