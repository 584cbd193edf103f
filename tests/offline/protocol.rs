//! The verbs over HTTP, on snapshots and without a cluster.

use std::io::{Read, Write};

use lab::{Nodesift, Reply, node, pod};
use serde_json::{Value, json};

use crate::support::{BINARY, data, passed, read_json, serve};

fn send(nodesift: &Nodesift, path: &str, body: &str) -> Reply {
    nodesift
        .client
        .send("POST", path, "text/plain", body)
        .unwrap()
}

fn without_cluster() -> Nodesift {
    Nodesift::start(BINARY, &json!({}), &[""; 0])
}

fn cpus(name: &str, amount: &str) -> Value {
    pod(name)
        .request("cpu", amount)
        .with(json!({"metadata": {"uid": name}}))
        .into()
}

#[test]
fn recorded_requests_are_answered_in_the_form_asked() {
    let sample = |name: &str| read_json(&data(&format!("wire/{name}.json")));
    let whole = sample("filter-nodes");
    let mut nodes = whole["Nodes"]["items"].as_array().unwrap().clone();
    nodes
        .iter_mut()
        .for_each(|node| node["kind"] = "Node".into());
    let nodesift = serve(&json!({}), nodes);
    let ask = |verb: &str, name: &str| nodesift.client.post(verb, &sample(name)).json();

    let reply = ask("/filter", "filter-nodes");
    assert_eq!(
        (&reply["Nodes"]["items"], &reply["NodeNames"]),
        (&whole["Nodes"]["items"], &Value::Null)
    );
    let reply = ask("/filter", "filter-names");
    assert_eq!(
        (&reply["NodeNames"], &reply["Nodes"]),
        (&sample("filter-names")["NodeNames"], &Value::Null)
    );
    for name in ["prioritize-names", "prioritize-nodes"] {
        assert_eq!(
            ask("/prioritize", name).as_array().unwrap().len(),
            passed(&reply).len()
        );
    }
    for (name, field) in [
        ("preempt-names", "NodeNameToMetaVictims"),
        ("preempt-nodes", "NodeNameToVictims"),
    ] {
        let nodes = |map: &Value| map.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(
            nodes(&ask("/preempt", name)["NodeNameToMetaVictims"]),
            nodes(&sample(name)[field])
        );
    }
}

#[test]
fn keys_match_in_any_case_and_nodes_are_echoed_untouched() {
    let node = r#"{ "Metadata": {"NAME":"n"}, "novel": 1.50, "status": {"allocatable": {"pods": 1}, "images": null} }"#;
    let body = format!(
        r#"{{"pod": {{"spec": null}}, "extra": [], "nodenames": null, "NODES": {{"Items": [{node}]}}}}"#
    );
    let reply = send(
        &without_cluster(),
        "/filter",
        &format!("\u{feff}{body}\r\n"),
    );
    assert!(reply.body.contains(node), "{}", reply.body);
}

#[test]
fn an_empty_offer_gets_an_empty_answer() {
    let nodesift = without_cluster();
    for offer in ["", r#", "NodeNames": []"#, r#", "Nodes": {"items": null}"#] {
        let body = format!(r#"{{"Pod": {{}}{offer}}}"#);
        assert_eq!(passed(&send(&nodesift, "/filter", &body).json()), [""; 0]);
        assert_eq!(send(&nodesift, "/prioritize", &body).json(), json!([]));
        assert_eq!(
            send(&nodesift, "/preempt", &body).json(),
            json!({"NodeNameToMetaVictims": {}})
        );
    }
}

#[test]
fn a_node_in_the_request_wins_for_that_request_alone() {
    let nodesift = serve(
        &json!({}),
        [
            node("n").into(),
            pod("old").request("cpu", "3").on("n").into(),
        ],
    );
    let ask = |cpu: &str| {
        let nodes = [Value::from(node("n").allocatable("cpu", cpu))];
        passed(
            &nodesift
                .client
                .post(
                    "/filter",
                    &json!({"Pod": cpus("p", "2"), "Nodes": {"items": nodes}}),
                )
                .json(),
        )
        .len()
    };
    assert_eq!((ask("4999m"), ask("5")), (0, 1));
    assert_eq!(passed(&nodesift.filter(&cpus("p", "2"), &["n"])), [""; 0]);
}

#[test]
fn an_unknown_name_or_a_bad_node_fails_nothing_else() {
    let nodesift = serve(&json!({}), [node("good").into(), node("bad").into()]);
    let reply = nodesift.filter(&cpus("p", "1"), &["ghost", "good", "good"]);
    assert_eq!(passed(&reply), ["good"]);
    assert_eq!(
        reply["FailedAndUnresolvableNodes"],
        json!({"ghost": "node(s) were not in nodesift's cache"})
    );
    assert_eq!(
        nodesift.prioritize(&cpus("p", "1"), &["ghost", "good"]),
        json!([{"Host": "ghost", "Score": 0}, {"Host": "good", "Score": 10}])
    );

    let nodes = [
        Value::from(node("bad").allocatable("cpu", "many")),
        node("good").into(),
    ];
    let reply = nodesift
        .client
        .post(
            "/filter",
            &json!({"Pod": cpus("p", "1"), "Nodes": {"items": nodes}}),
        )
        .json();
    assert_eq!(passed(&reply), ["good"]);
    assert!(
        reply["FailedAndUnresolvableNodes"]["bad"]
            .as_str()
            .unwrap()
            .contains("status.allocatable.cpu"),
        "{reply}"
    );
}

#[test]
fn only_the_best_total_scores_ten() {
    let sizes = [("small", "2"), ("large", "30"), ("largest", "64")];
    let nodesift = serve(
        &json!({}),
        sizes.map(|(name, cpu)| node(name).allocatable("cpu", cpu).into()),
    );
    let scores = nodesift.prioritize(&cpus("p", "2"), &sizes.map(|(name, _)| name));
    assert_eq!(
        [0, 1, 2].map(|index| scores[index]["Score"].as_i64().unwrap()),
        [0, 9, 10]
    );
}

#[test]
fn finished_pods_take_no_room_and_terminating_ones_do() {
    let on = |node: &str, patch| pod(node).request("cpu", "4").on(node).with(patch).into();
    let objects = [
        on("finished", json!({"status": {"phase": "Failed"}})),
        on(
            "terminating",
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        ),
        node("finished").into(),
        node("terminating").into(),
    ];
    assert_eq!(
        passed(&serve(&json!({}), objects).filter(&cpus("p", "1"), &["finished", "terminating"])),
        ["finished"]
    );
}

#[test]
fn what_a_newer_kubernetes_adds_rejects_no_node() {
    let nodesift = serve(
        &json!({}),
        [node("n").taint("sla", "950", "NoSchedule").into()],
    );
    let term = json!({"matchExpressions": [{"key": "kernel", "operator": "SemverGt", "values": ["6.1.0"]}]});
    let pod = pod("p").with(json!({"spec": {
        "tolerations": [{"key": "sla", "operator": "Gt", "value": "900"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
    }}));
    assert_eq!(passed(&nodesift.filter(&pod.into(), &["n"])), ["n"]);
}

#[test]
fn binds_on_a_snapshot_are_applied_in_memory_and_never_overfill() {
    let nodesift = serve(
        &json!({}),
        [node("n").into(), node("m").into(), cpus("saved", "1")],
    );
    let pods: Vec<_> = (0..12)
        .map(|index| cpus(&format!("p{index}"), "1"))
        .collect();
    pods.iter()
        .for_each(|pod| assert_eq!(passed(&nodesift.filter(pod, &["n"])), ["n"]));
    let bound = std::thread::scope(|scope| {
        let binds: Vec<_> = pods
            .iter()
            .map(|pod| scope.spawn(|| nodesift.bind(pod, "n").is_ok()))
            .collect();
        binds
            .into_iter()
            .map(|bind| usize::from(bind.join().unwrap()))
            .sum::<usize>()
    });
    assert_eq!(bound, 4);

    let saved = cpus("saved", "1");
    assert_eq!(
        (nodesift.bind(&saved, "m"), nodesift.bind(&saved, "m")),
        (Ok(()), Ok(()))
    );
    assert!(
        nodesift
            .bind(&saved, "n")
            .unwrap_err()
            .contains("already bound to node m")
    );
    assert!(
        nodesift
            .bind(&cpus("stranger", "1"), "m")
            .unwrap_err()
            .contains("not in the snapshot")
    );
    assert_eq!(nodesift.reservations(), 0);
}

#[test]
fn without_a_cluster_bind_says_so() {
    assert!(
        without_cluster()
            .bind(&cpus("p", "1"), "n")
            .unwrap_err()
            .contains("no cluster")
    );
}

#[test]
fn bad_requests_name_their_cause() {
    let nodesift = without_cluster();
    let bad_quantity = json!({"Pod": cpus("p", "1 core")}).to_string();
    let deep = "[".repeat(100_000);
    for (path, body, status, cause) in [
        ("/filter", "", 400, "not valid JSON"),
        ("/bind", r#"{"PodName": 1, "#, 400, "not valid JSON"),
        ("/preempt", &deep, 400, "nested deeper"),
        ("/filter", "{}", 200, "no Pod"),
        ("/prioritize", r#"{"Pod": null}"#, 200, "no Pod"),
        ("/preempt", "{}", 200, "no Pod"),
        ("/bind", "{}", 200, "no PodName"),
        (
            "/filter",
            r#"{"Pod": {}, "NodeNames": "n"}"#,
            200,
            "NodeNames",
        ),
        (
            "/filter",
            &bad_quantity,
            200,
            r#"Pod.spec.containers[0].resources.requests.cpu: "1 core" is not a quantity"#,
        ),
    ] {
        let reply = send(&nodesift, path, body);
        let error = serde_json::from_str::<Value>(&reply.body).unwrap()["Error"].take();
        assert!(
            reply.status == status && error.as_str().unwrap().contains(cause),
            "{path}: {reply:?}"
        );
    }
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    let nodesift = without_cluster();
    let mut stream =
        std::net::TcpStream::connect(nodesift.url().trim_start_matches("http://")).unwrap();
    write!(
        stream,
        "POST /filter HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
        (256 << 20) + 1
    )
    .unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn five_thousand_nodes_of_real_size_are_served() {
    let image = |index| json!({"names": [format!("registry.example/team/app-{index}@sha256:{index:064}")], "sizeBytes": 1 << 28});
    let template = node("NAME").with(json!({
        "metadata": {"managedFields": [{"manager": "kubelet", "fieldsV1": {"f:status": "x".repeat(14_000)}}]},
        "status": {"images": (0..50).map(image).collect::<Vec<_>>()},
    }));
    let template = Value::from(template).to_string();
    let nodes: Vec<_> = (0..5_000)
        .map(|index| template.replace("NAME", &format!("node-{index}")))
        .collect();
    let items = nodes.join(",");
    assert!(items.len() > 100_000_000);
    let reply = send(
        &without_cluster(),
        "/filter",
        &format!(
            r#"{{"Pod": {}, "Nodes": {{"items": [{items}]}}}}"#,
            cpus("p", "1")
        ),
    );
    assert!(
        reply
            .body
            .starts_with(&format!(r#"{{"Nodes":{{"items":[{items}]}}"#)),
        "{:.300}",
        reply.body
    );
}
