//! `POST /explain`, and `explain --server`.

use lab::{Nodesift, Port, node, pod};
use serde_json::{Value, json};

use super::{Desk, objects};
use crate::support::BINARY;

fn serve(config: &Value) -> (Desk, Nodesift) {
    let desk = Desk::new(&objects![
        node("a"),
        node("b").taint("team", "ml", "NoSchedule"),
        pod("waiting").limit("cpu", "5"),
    ]);
    let arguments = ["--snapshot".into(), desk.path().join("cluster.json")];
    let nodesift = Nodesift::start(BINARY, config, &arguments);
    (desk, nodesift)
}

#[test]
fn the_server_answers_as_the_command_does() {
    let (desk, nodesift) = serve(&json!({}));
    for subject in [
        pod("small").limit("cpu", "1"),
        pod("large").limit("cpu", "5"),
    ] {
        let local = desk.explain(subject.clone());
        let request = json!({"Pod": Value::from(subject)});
        assert_eq!(nodesift.client.post("/explain", &request).json(), local);
        let remote = format!("explain -o json -f input.json --server {}", nodesift.url());
        assert_eq!(desk.run(&remote).json(), local);
    }
    let by_name = desk.run(&format!("explain waiting --server {}", nodesift.url()));
    assert_eq!(by_name.status, 1);
    assert_eq!(
        by_name.stdout,
        desk.run("explain waiting --snapshot cluster.json").stdout
    );
}

#[test]
fn explaining_reserves_nothing_counts_nothing_and_ends_no_reservation() {
    let rules = json!({"filters": [{"name": "broken", "expression": "node.metadata.labels['none'] == 'x'", "reason": "no"}], "dryRun": true});
    let (_desk, nodesift) = serve(&json!({"mode": "decide", "profiles": [{
        "plugins": {"multiPoint": {"enabled": [{"name": "Rules"}]}},
        "pluginConfig": [{"name": "Rules", "args": rules}],
    }]}));
    let explain = |pod: &Value| {
        nodesift
            .client
            .post("/explain", &json!({"Pod": pod}))
            .json()["chosen"]
            .clone()
    };
    let figures = || {
        let metrics = nodesift.metrics().0;
        let own = metrics
            .lines()
            .filter(|line| line.starts_with("nodesift_") && !line.starts_with("nodesift_request"));
        own.map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    let [first, second] = objects![
        pod("first").request("cpu", "4"),
        pod("second").request("cpu", "4")
    ];
    let before = figures();
    assert_eq!([explain(&first), explain(&second)], ["a", "a"]);
    assert_eq!(figures(), before);

    assert_eq!(nodesift.filter(&first, &["a"])["NodeNames"], json!(["a"]));
    assert_eq!(
        [explain(&first), explain(&second)],
        [json!("a"), json!(null)]
    );
    assert_eq!(nodesift.reservations(), 1);
}

#[test]
fn a_bad_request_or_server_is_named() {
    let (desk, nodesift) = serve(&json!({}));
    assert_eq!(
        nodesift.client.post("/explain", &json!({})).json()["Error"],
        "the request has no Pod"
    );
    let ask = |server: &str| desk.run(&format!("explain nobody --server {server}"));
    ask(nodesift.url()).assert_refused("the cluster has no pod default/nobody");
    ask(&format!("{}/elsewhere", nodesift.url())).assert_refused("status 404");
    let closed = Port::claim();
    ask(&format!("http://{}", closed.address())).assert_refused("Connection refused");
}
