//! `addNodes`. Nodes have 4 CPUs, in the zones a, b and c.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{
    Api, Autoscaler, ControlPlane, HOSTNAME, Kubelet, NodeGroup, Port, Process, Setup, Stack, ZONE,
    holds_for, is_ready, name_of, node, node_of, pod, wait_for,
};
use serde_json::{Value, json};

use super::{SOME_SCALE_DOWNS, count_nodes, reload, start_on};
use crate::support::{A_WHILE, BINARY, Evictions, certify, json_of, text_of, workload};

const PLACEHOLDERS: &str = "/api/v1/namespaces/placeholders/pods";

fn config(autoscalers: Value) -> Value {
    config_keeping_room_after("1s", autoscalers)
}

fn config_keeping_room_after(wait: &str, autoscalers: Value) -> Value {
    let limit =
        json!({"selector": {"matchLabels": {"app": "limited"}}, "topologyKey": HOSTNAME, "max": 2});
    let plugins = json!({"PodLimit": {"rules": [limit]}, "Coscheduling": {"keepRoomAfter": wait}});
    let autoscalers = lab::claims::with(
        json!({"addNodes": true, "namespace": "placeholders"}),
        autoscalers,
    );
    json!({"mode": "decide", "batch": true, "autoscalers": autoscalers, "profiles": [lab::profile_with(&plugins)]})
}

struct Cluster {
    api: Api,
    stack: Stack,
    /// The nodes that it began with.
    nodes: usize,
    _running: ((Process, Kubelet), Port),
}

impl Cluster {
    /// Each letter of `zones` is a node, with a pod that keeps it.
    fn start(config: Value, zones: &str, resident_cpu: &str) -> Self {
        let (plane, port) = (ControlPlane::start(), Port::claim());
        let mut namespace = lab::namespace("placeholders");
        namespace["metadata"]["labels"] =
            json!({"pod-security.kubernetes.io/enforce": "restricted"});
        plane.api.create(namespace);
        for (index, zone) in zones.chars().map(String::from).enumerate() {
            let name = format!("{zone}-{index}");
            plane.api.create(node(&name).label(ZONE, &zone));
            let resident = pod(&format!("resident-{index}"))
                .request("cpu", resident_cpu)
                .on(&name);
            plane.api.create(
                (Autoscaler::OPT_OUTS.iter())
                    .fold(resident, |it, (key, value)| it.annotation(key, value)),
            );
        }
        certify(plane.dir(), "authority", None);
        certify(plane.dir(), "webhook", Some("authority"));
        let args = [
            format!("--webhook-listen={}", port.address()),
            format!("--webhook-cert={}/webhook.crt", plane.dir().display()),
            format!("--webhook-key={}/webhook.key", plane.dir().display()),
        ];
        let setup = Setup::new(BINARY, config).args(&args.each_ref().map(String::as_str));
        let (stack, running) = start_on(plane, setup);
        Self {
            api: stack.api.clone(),
            stack,
            nodes: zones.len(),
            _running: (running, port),
        }
    }

    fn with_webhook(self) -> Self {
        let authority = std::fs::read(self.stack.plane.dir().join("authority.crt")).unwrap();
        let url = format!("https://{}/route", self._running.1.address());
        self.api.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "route"},
            "webhooks": [{
                "name": "route.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            }],
        }));
        let trial = Value::from(member(2));
        wait_for("the webhook to be called", || {
            is_gated(
                &self
                    .api
                    .client()
                    .post("/api/v1/namespaces/default/pods?dryRun=All", &trial)
                    .json(),
            )
        });
        self
    }

    /// With the most nodes of each zone.
    fn autoscaler(&self, opt_out: usize, most: [usize; 3]) -> Autoscaler {
        let group = |(zone, max)| NodeGroup {
            template: node(zone).label(ZONE, zone).into(),
            max,
        };
        let groups = ["a", "b", "c"].into_iter().zip(most).map(group).collect();
        Autoscaler::start(&self.api, Autoscaler::OPT_OUTS[opt_out], groups)
    }

    fn pods(&self, app: &str) -> Vec<Value> {
        self.api.list(&format!(
            "/api/v1/namespaces/default/pods?labelSelector=app={app}"
        ))
    }

    fn placeholders(&self) -> Vec<Value> {
        self.api.list(PLACEHOLDERS)
    }

    fn events(&self, reason: &str) -> String {
        let events = self
            .api
            .list(&format!("/api/v1/events?fieldSelector=reason={reason}"));
        events.iter().map(|it| it["message"].to_string()).collect()
    }

    fn has_no_trace(&self) -> bool {
        let pods = self.api.list("/api/v1/pods");
        let traces = ["nodesift/marker", "nodesift/placeholder", "-set-by"];
        let metadata = |it: &Value| {
            format!(
                "{}{}",
                it["metadata"]["labels"], it["metadata"]["annotations"]
            )
        };
        !pods
            .iter()
            .any(|it| is_gated(it) || traces.iter().any(|trace| metadata(it).contains(trace)))
    }

    /// Waits for the workload's pods to run, holds that for a while, and deletes it. Returns the zones of the added nodes.
    fn see_through(&self, autoscaler: &Autoscaler, workload: &Value, size: usize) -> String {
        let (app, evictions) = (name_of(workload), Evictions::record(&self.api));
        let running = || {
            BTreeSet::from_iter(
                self.pods(app)
                    .iter()
                    .filter(|it| is_ready(it))
                    .map(|it| name_of(it).to_owned()),
            )
        };
        let whole = wait_for("the pods to run", || {
            Some(running()).filter(|it| it.len() == size)
        });
        let (added, nodes) = (autoscaler.added(), count_nodes(&self.api));
        holds_for(SOME_SCALE_DOWNS, "it to be whole and at rest", || {
            running() == whole && autoscaler.added() == added && count_nodes(&self.api) == nodes
        });
        assert!(self.placeholders().is_empty());
        assert!(
            evictions
                .names()
                .iter()
                .all(|it| it.starts_with("nodesift-")),
            "{:?}",
            evictions.names()
        );
        self.api.delete(workload);
        self.api.delete_all(&format!(
            "/api/v1/namespaces/default/pods?labelSelector=app={app}"
        ));
        wait_for("the added nodes to go", || {
            count_nodes(&self.api) == self.nodes && self.has_no_trace()
        });
        added.concat()
    }

    fn explain(&self, pod: &Value, source: &str) -> String {
        let command = format!("explain {} {source}", name_of(pod));
        json_of(&self.stack.plane, &command)["notes"].to_string()
    }
}

fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].is_array()
}

fn limited(replicas: usize) -> Value {
    let secret = json!({"name": "TOKEN", "value": "hunter2"});
    let mut pod = Value::from(pod("limited").request("cpu", "100m"));
    pod["spec"]["containers"][0]["env"] = json!([secret]);
    workload("Deployment", replicas, lab::pod("limited").with(pod))
}

/// One fills a node.
fn member(size: usize) -> lab::Pod {
    (pod("trainer").request("cpu", "3"))
        .annotation("nodesift/min-members", &size.to_string())
        .annotation("nodesift/required-topology", ZONE)
}

fn job(size: usize) -> Value {
    workload("Job", size, member(size))
}

#[test]
fn replicas_under_a_limit_get_just_the_nodes_that_they_lack() {
    let mut cluster = Cluster::start(config(json!({"addNodes": false})), "ab", "100m");
    let deployment = cluster.api.create(limited(10));
    let waiting = wait_for("six pods to wait", || {
        let mut pods = cluster.pods("limited");
        pods.retain(|it| it.to_string().contains("pod limit") && node_of(it).is_none());
        (pods.len() == 6).then(|| pods.remove(0))
    });
    let offline = format!(
        "--config {}",
        cluster.stack.nodesift.config_path().display()
    );
    let server = format!("--server {}", cluster.stack.nodesift.url());
    let request = "3 new nodes for Deployment default/limited, because PodLimit";
    for source in [&offline, &server] {
        let notes = cluster.explain(&waiting, source);
        assert!(
            notes.contains(&format!(
                "`autoscalers.addNodes: true`, nodesift would ask for {request}"
            )),
            "{notes}"
        );
    }

    reload(&cluster.stack, &config(json!({})));
    let asked = wait_for("placeholders", || {
        Some(cluster.placeholders()).filter(|it| {
            it.len() == 3 && it.iter().all(|it| it.to_string().contains("Unschedulable"))
        })
    });
    assert!(!json!(asked).to_string().contains("hunter2"));
    for source in [&offline, &server] {
        let notes = cluster.explain(&waiting, source);
        assert!(
            notes.contains(&format!("has asked the autoscaler for {request}")),
            "{notes}"
        );
    }
    let list = text_of(&cluster.stack.plane, &format!("explain -A {offline}"));
    assert!(
        list.starts_with("6 pods wait") && list.contains("has asked"),
        "{list}"
    );
    assert_eq!(
        cluster
            .stack
            .nodesift
            .metrics()
            .value("nodesift_wanted_nodes"),
        3.0
    );
    wait_for("the event", || {
        cluster.events("AskedForNodes").contains(request)
    });

    // kube-scheduler may still be writing to their status.
    let own_parts = |pods: &[Value]| {
        let parts = [
            "/metadata/uid",
            "/metadata/labels",
            "/metadata/annotations",
            "/metadata/deletionTimestamp",
            "/spec",
        ];
        Vec::from_iter(
            pods.iter()
                .map(|pod| parts.map(|part| pod.pointer(part).cloned())),
        )
    };
    cluster.stack.nodesift.restart();
    holds_for(A_WHILE, "a restart to change nothing", || {
        own_parts(&cluster.placeholders()) == own_parts(&asked)
    });
    let autoscaler = cluster.autoscaler(0, [9; 3]);
    assert_eq!(cluster.see_through(&autoscaler, &deployment, 10).len(), 3);
}

#[test]
fn a_group_gets_its_nodes_in_one_zone_even_if_there_is_no_node_to_go_by() {
    let cluster = Cluster::start(config(json!({})), "", "0").with_webhook();
    let (autoscaler, job) = (cluster.autoscaler(1, [9; 3]), cluster.api.create(job(6)));
    assert_eq!(cluster.see_through(&autoscaler, &job, 6), "aaaaaa");
}

#[test]
fn a_group_goes_to_another_zone_if_no_node_comes() {
    let cluster =
        Cluster::start(config(json!({"nodeTimeout": "4s"})), "aaabbcc", "100m").with_webhook();
    let (autoscaler, job) = (cluster.autoscaler(0, [3, 9, 9]), cluster.api.create(job(4)));
    wait_for("it to start", || {
        cluster.pods("trainer").iter().any(is_ready)
    });
    let pods = cluster.pods("trainer");
    assert!(
        pods.iter()
            .all(|it| it["spec"]["nodeSelector"] == json!({ZONE: "b"})),
        "{pods:?}"
    );
    assert!(
        cluster
            .events("NoNodeCame")
            .contains(&format!("1 new node in {ZONE}=a"))
    );
    assert_eq!(cluster.see_through(&autoscaler, &job, 4), "bb");
}

#[test]
fn a_groups_first_new_node_is_left_to_it_while_it_waits_for_the_others() {
    let cluster = Cluster::start(config(json!({})), "a", "2").with_webhook();
    cluster.api.create(job(3));
    wait_for("the order", || cluster.placeholders().len() == 3);
    cluster.api.create(node("a-first").label(ZONE, "a"));
    let server = format!("--server {}", cluster.stack.nodesift.url());
    wait_for("it to be noticed", || {
        cluster
            .explain(&cluster.pods("trainer")[0], &server)
            .contains("2 new nodes")
    });
    cluster.api.create(pod("other").request("cpu", "1500m"));
    assert_eq!(cluster.api.wait_bound("other"), "a-0");
}

#[test]
fn room_is_kept_for_a_gated_group_as_for_any_other() {
    let cluster = Cluster::start(config(json!({})), "aa", "2").with_webhook();
    let api = &cluster.api;
    api.create(job(2));
    let metrics = || cluster.stack.nodesift.metrics();
    wait_for("room to be kept", || {
        metrics().value("nodesift_groups_keeping_room") == 1.0
    });
    api.delete(&api.pod("resident-0").unwrap());
    api.create(pod("later").request("cpu", "3"));
    api.wait_unscheduled("later");
    api.delete(&api.pod("resident-1").unwrap());
    wait_for("the group to start", || {
        cluster.pods("trainer").iter().all(is_ready)
    });
}

#[test]
fn a_group_without_gates_gets_the_two_nodes_that_it_lacks() {
    let cluster = Cluster::start(config(json!({})), "aabbcc", "100m");
    let (autoscaler, job) = (cluster.autoscaler(1, [9; 3]), cluster.api.create(job(4)));
    assert_eq!(cluster.see_through(&autoscaler, &job, 4), "aa");
}

#[test]
fn pods_that_kept_room_refuses_get_a_node_and_keep_it() {
    // No resident ends, so the room is given back after as long again. That must outlast the test.
    let config = config_keeping_room_after("40s", json!({}));
    let cluster = Cluster::start(config, "aa", "2");
    let whole_node = (pod("waiting")
        .request("cpu", "4")
        .annotation("nodesift/min-members", "2"))
    .with(json!({"spec": {"nodeSelector": {ZONE: "a"}}}));
    cluster.api.create(workload("Job", 2, whole_node));
    let metrics = || cluster.stack.nodesift.metrics();
    wait_for("room to be kept", || {
        metrics().value("nodesift_groups_keeping_room") == 1.0
    });
    let deployment =
        cluster
            .api
            .create(workload("Deployment", 3, pod("small").request("cpu", "1")));
    let autoscaler = cluster.autoscaler(0, [2, 9, 9]);
    assert_eq!(cluster.see_through(&autoscaler, &deployment, 3), "b");
}

#[test]
fn nothing_is_left_once_the_need_or_the_setting_has_gone() {
    let mut cluster = Cluster::start(config(json!({})), "aabb", "100m").with_webhook();
    let api = cluster.api.clone();
    let (deployment, _) = (api.create(limited(10)), api.create(job(3)));
    let gated = |cluster: &Cluster| {
        cluster
            .pods("trainer")
            .iter()
            .filter(|it| is_gated(it))
            .count()
    };
    let is_ordered = |cluster: &Cluster| cluster.events("AskedForNodes").matches("Asked").count();
    wait_for("both orders", || {
        is_ordered(&cluster) == 2 && gated(&cluster) == 3
    });

    // The outage guide's steps.
    cluster.stack.nodesift.process.kill();
    let guide = include_str!("../../../docs/guides/outage.md");
    let steps = guide
        .split("\n\n")
        .find(|it| it.contains("schedulingGates"))
        .unwrap();
    super::run_as_typed(&cluster.stack, steps);
    assert_eq!(gated(&cluster), 0);
    for it in ["trainer", "limited"] {
        api.delete(&if it == "limited" {
            deployment.clone()
        } else {
            job(3)
        });
        wait_for("its pods to go", || {
            api.delete_all(&format!(
                "/api/v1/namespaces/default/pods?labelSelector=app={it}"
            ));
            cluster.pods(it).is_empty()
        });
    }
    assert!(!cluster.placeholders().is_empty());
    cluster.stack.nodesift.restart();
    wait_for("the next process to clean up", || cluster.has_no_trace());

    api.create(job(3));
    wait_for("the order", || {
        !cluster.placeholders().is_empty() && gated(&cluster) == 3
    });
    reload(&cluster.stack, &config(json!({"addNodes": false})));
    wait_for("it to be taken back", || cluster.has_no_trace());

    reload(&cluster.stack, &config(json!({"namespace": "missing"})));
    wait_for("the reason", || {
        cluster.events("StoppedAskingForNodes").contains("missing")
    });
    wait_for("the markers to go", || cluster.has_no_trace());
}
