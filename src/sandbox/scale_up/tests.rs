//! Nodes have 4 CPUs, and at most two pods of the app `limited` may share one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lab::{HOSTNAME, ZONE, name_of, node, pod};
use serde_json::{Value, json};

use super::wish::INSTANCE_TYPE;
use super::*;
use crate::config::Config;
use crate::engine::{Engine, Feed};
use crate::model::placeholder::{GATE, MARKER_LABEL};
use crate::model::{Kind, Object, Sym};

const TIMEOUT: u64 = 60;

/// A cluster that takes nodesift's writes, and in which nothing else happens.
struct Case {
    plugins: Value,
    nodes: Vec<Value>,
    pods: Vec<Value>,
    placeholders: Vec<Value>,
    orders: Orders,
    events: Vec<(&'static str, String)>,
    now: Timestamp,
}

fn limit(key: &str, max: usize) -> Value {
    json!({"PodLimit": {"rules": [{"selector": {"matchLabels": {"app": "limited"}}, "topologyKey": key, "max": max}]}})
}

fn rule(expression: &str) -> Value {
    json!({"Rules": {"filters": [{"name": "rule", "expression": expression}]}})
}

fn replica(owner: &str) -> lab::Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true});
    (pod("any").label("app", "limited").request("cpu", "100m"))
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn member(size: usize) -> lab::Pod {
    (pod("any").member_of("job", size).request("cpu", "3"))
        .annotation("nodesift/required-topology", ZONE)
}

fn gated(pod: lab::Pod) -> lab::Pod {
    pod.with(json!({"spec": {"schedulingGates": [{"name": GATE}]}}))
}

/// A node's name begins with that of its zone.
fn zoned(name: &str) -> lab::Node {
    node(name).label(ZONE, &name[..1])
}

impl Case {
    fn new(plugins: Value, nodes: &[&str]) -> Self {
        let mut case = Self {
            plugins: lab::claims::with(json!({"Coscheduling": {}}), plugins),
            nodes: Vec::new(),
            pods: Vec::new(),
            placeholders: Vec::new(),
            orders: Orders::default(),
            events: Vec::new(),
            now: Timestamp::constant(1_800_000_000, 0),
        };
        nodes.iter().for_each(|it| case.add_node(zoned(it)));
        case.now += Duration::from_hours(1);
        case
    }

    /// Two nodes that have reached the limit, and so many replicas that wait.
    fn limited(waiting: usize) -> Self {
        let mut case = Self::new(limit(HOSTNAME, 2), &["a0", "a1"]);
        case.add(2, replica("web").on("a0"))
            .add(2, replica("web").on("a1"));
        case.add(waiting, replica("web"));
        case
    }

    fn add_node(&mut self, node: lab::Node) {
        self.nodes.push(
            node.with(json!({"metadata": {"creationTimestamp": self.now}}))
                .into(),
        );
    }

    fn add(&mut self, count: usize, pod: lab::Pod) -> &mut Self {
        for _ in 0..count {
            let metadata = json!({"name": format!("pod-{:03}", self.pods.len()), "creationTimestamp": self.now});
            self.pods
                .push(pod.clone().with(json!({"metadata": metadata})).into());
        }
        self
    }

    fn round(&mut self) {
        let config = json!({"autoscalers": {"addNodes": true}, "profiles": [lab::profile_with(&self.plugins)]});
        let mut engine = Engine::new(Config::from_value(&config).unwrap().settings, Feed::Live);
        let failed = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
        let pods = self
            .pods
            .iter()
            .chain(&self.placeholders)
            .cloned()
            .map(|mut it| {
                if it["spec"]["nodeName"].is_null() && it["spec"]["schedulingGates"].is_null() {
                    it["status"] = failed.clone();
                }
                (Kind::Pod, it)
            });
        for (kind, object) in self
            .nodes
            .iter()
            .map(|it| (Kind::Node, it.clone()))
            .chain(pods)
        {
            engine.apply(
                Object::from_json(kind, &object.to_string()).unwrap(),
                self.now,
            );
        }
        let round = Round {
            demand: engine.node_demand(&Sym::new("nodesift"), "me", self.now),
            sender: Sender {
                id: "me".to_owned(),
                namespace: Sym::new("own"),
            },
            node_timeout: Duration::from_secs(TIMEOUT),
        };
        let writes = ScaleUp::new(engine.fork(), self.now).writes(&round, &mut self.orders);
        (self.placeholders)
            .retain(|it| writes.surplus.iter().all(|gone| *gone.name != *name_of(it)));
        for mut it in writes.missing {
            it.json["metadata"]["creationTimestamp"] = json!(self.now);
            self.placeholders.push(it.json);
        }
        let marker = |pods: Vec<Arc<_>>, value| {
            pods.into_iter()
                .map(move |it| (it, json!({"metadata": {"labels": {MARKER_LABEL: value}}})))
        };
        let lifts = writes.lifts.into_iter().map(|it| {
            let selector = it
                .domain
                .map(|(label, value)| json!({label.as_str(): value}));
            (
                it.pod,
                json!({"spec": {"schedulingGates": null, "nodeSelector": selector}}),
            )
        });
        for (pod, patch) in marker(writes.to_mark, Some("me"))
            .chain(marker(writes.to_unmark, None))
            .chain(lifts)
        {
            lab::merge(
                self.pods
                    .iter_mut()
                    .find(|it| *name_of(it) == *pod.name)
                    .unwrap(),
                patch,
            );
        }
        self.events
            .extend(writes.news.into_iter().map(|it| (it.reason, it.note)));
    }

    /// Returns how many placeholders there are then.
    fn after(&mut self, seconds: u64) -> usize {
        for _ in 0..seconds {
            self.round();
            self.now += Duration::from_secs(1);
        }
        self.placeholders.len()
    }

    /// The same, with a round only at the end.
    fn skip(&mut self, seconds: u64) -> usize {
        self.now += Duration::from_secs(seconds);
        self.after(3)
    }

    /// What the placeholders ask of a node's labels.
    fn selectors(&self) -> BTreeSet<String> {
        let parse = |it: &Value| crate::model::Pod::from_json(&it.to_string()).unwrap();
        (self
            .placeholders
            .iter()
            .map(|it| parse(it).spec.node_affinity.required.to_string()))
        .collect()
    }

    fn requests(&self) -> Vec<&str> {
        let cpu = self
            .placeholders
            .iter()
            .map(|it| &it["spec"]["containers"][0]["resources"]["requests"]["cpu"]);
        cpu.flat_map(Value::as_str).collect()
    }

    fn count(&self, text: &str) -> usize {
        self.pods
            .iter()
            .filter(|it| it.to_string().contains(text))
            .count()
    }

    fn reasons(&self) -> Vec<&str> {
        self.events.iter().map(|it| it.0).collect()
    }
}

fn only(selector: &str) -> BTreeSet<String> {
    [selector.to_owned()].into()
}

#[test]
fn each_lacking_node_gets_a_placeholder_once_the_need_has_lasted() {
    let mut case = Case::limited(5);
    assert_eq!((case.after(2), case.after(1)), (0, 3));
    assert_eq!(case.requests(), ["200m", "200m", "100m"]);
    assert_eq!((case.selectors(), case.count(MARKER_LABEL)), (only(""), 2));
    case.add_node(zoned("a2").taint("node.kubernetes.io/not-ready", "", "NoSchedule"));
    assert_eq!(case.after(1), 2);
    case.pods.truncate(4);
    assert_eq!((case.after(1), case.count(MARKER_LABEL)), (0, 0));
    assert_eq!(case.reasons(), [Notice::ASKED]);
}

#[test]
fn workloads_share_new_nodes() {
    let mut case = Case::limited(1);
    assert_eq!(case.add(1, replica("api")).after(3), 1);
}

#[test]
fn nothing_is_asked_for_where_no_node_would_help_or_the_autoscaler_acts_by_itself() {
    let daemons = json!({"DaemonReady": {"daemons": [{"namespace": "kube-system", "selector": {"matchLabels": {"app": "cni"}}}]}});
    let starting = replica("web")
        .on("a0")
        .with(json!({"status": {"phase": "Pending"}}));
    let leaving = json!({"metadata": {"deletionTimestamp": "2027-01-15T09:00:30Z"}});
    let cases = [
        (limit(ZONE, 1), replica("web").on("a0"), replica("web")),
        (rule("false"), pod("any").on("a0"), replica("web")),
        (daemons, pod("any").on("a0"), replica("web")),
        (
            json!({"StartupThrottle": {"maxStarting": 1}}),
            starting,
            replica("web"),
        ),
        (
            limit(HOSTNAME, 1),
            replica("web").on("a0").with(leaving),
            replica("web"),
        ),
        (
            limit(HOSTNAME, 1),
            replica("web").on("a0"),
            replica("web").request("cpu", "4"),
        ),
        (
            limit(HOSTNAME, 1),
            replica("web").on("a0"),
            replica("web").with(json!({"spec": {"priority": -11}})),
        ),
    ];
    for (plugins, running, waiting) in cases {
        let mut case = Case::new(plugins.clone(), &["a0"]);
        assert_eq!(
            case.add(1, running).add(1, waiting).after(4),
            0,
            "{plugins}"
        );
    }
}

#[test]
fn a_pod_that_is_stuck_terminating_is_not_waited_for() {
    let mut case = Case::new(limit(HOSTNAME, 1), &["a0"]);
    let stuck = replica("web")
        .on("a0")
        .with(json!({"metadata": {"deletionTimestamp": "2027-01-15T08:50:00Z"}}));
    case.add(1, stuck).add(1, pod("any").on("a0"));
    assert_eq!(case.add(1, replica("web")).after(3), 1);
}

#[test]
fn a_placeholder_selects_the_labels_and_the_size_that_a_policy_needs() {
    let full = pod("any").request("cpu", "4").on("b0");
    let selectors = |plugins, labels: [(&str, &str); 2], waiting: lab::Pod| {
        let mut case = Case::new(plugins, &[]);
        case.add_node(zoned("a0").label(labels[0].0, labels[0].1));
        case.add_node(zoned("b0").label(labels[1].0, labels[1].1));
        case.add(1, full.clone())
            .add(1, replica("web").limit("cpu", "8").on("a0"));
        case.add(1, waiting).after(3);
        case.selectors()
    };
    let (pools, plain) = ([("pool", "red"), ("pool", "blue")], replica("web"));
    assert_eq!(
        selectors(limit(ZONE, 1), pools, plain.clone()),
        only(&format!("{ZONE}=b"))
    );
    assert_eq!(
        selectors(
            rule("node.metadata.labels.pool == 'blue'"),
            pools,
            plain.clone()
        ),
        only("pool=blue")
    );
    let no_spot = rule("!('spot' in node.metadata.labels)");
    assert_eq!(
        selectors(no_spot, [("spot", "yes"), ("other", "")], plain.clone()),
        only("spot notin (yes)")
    );
    let (types, greedy) = (
        [(INSTANCE_TYPE, "large"); 2],
        plain.clone().limit("cpu", "2"),
    );
    assert_eq!(
        selectors(json!({"LimitOvercommit": {}}), types, greedy),
        only(&format!("{INSTANCE_TYPE}=large"))
    );

    let not_here = json!([{"key": HOSTNAME, "operator": "NotIn", "values": ["c9"]}, {"key": "pool", "operator": "Exists"}]);
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": not_here}]}});
    let choosy = plain.with(json!({"spec": {"affinity": {"nodeAffinity": affinity}}}));
    assert_eq!(selectors(limit(HOSTNAME, 1), pools, choosy), only("pool"));
}

#[test]
fn a_new_node_has_the_daemons_and_the_taints_of_its_kind() {
    let mut case = Case::new(limit(HOSTNAME, 2), &[]);
    case.add_node(zoned("a0").taint("team", "red", "NoSchedule"));
    let owner = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "logs", "controller": true}]);
    case.add(
        1,
        pod("any")
            .request("cpu", "1500m")
            .on("a0")
            .with(json!({"metadata": {"ownerReferences": owner}})),
    );
    case.add(2, replica("web").request("cpu", "0").on("a0"));
    let tolerant = replica("web")
        .request("cpu", "1300m")
        .with(json!({"spec": {"tolerations": [{"key": "team", "operator": "Exists"}]}}));
    assert_eq!(case.add(1, tolerant).after(3), 1);
    assert!(
        case.placeholders[0]["spec"]["tolerations"]
            .to_string()
            .contains("team")
    );
    assert!(!case.pods[0].to_string().contains(MARKER_LABEL));
}

#[test]
fn what_is_asked_for_at_once_is_bounded_and_shared() {
    let mut case = Case::limited(0);
    let free = |owner| replica(owner).request("cpu", "0");
    assert_eq!(case.add(200, free("web")).add(4, free("api")).after(3), 50);
    let orders = case
        .placeholders
        .iter()
        .map(|it| it["metadata"]["labels"]["nodesift/order"].to_string());
    assert_eq!(BTreeSet::from_iter(orders).len(), 2);
}

#[test]
fn nodes_that_come_and_do_not_help_stop_the_order_for_longer_each_time() {
    let mut case = Case::new(rule("!('odd' in node.metadata.annotations)"), &[]);
    let odd = |name| zoned(name).with(json!({"metadata": {"annotations": {"odd": ""}}}));
    case.add_node(zoned("a0"));
    case.now += Duration::from_secs(1);
    case.add_node(odd("a1"));
    case.add(1, pod("any").request("cpu", "4").on("a0"))
        .add(1, pod("any").on("a1"));
    assert_eq!(case.add(1, replica("web")).after(4), 1);
    for (name, pause) in [("a2", "2m"), ("a3", "4m")] {
        case.add_node(odd(name));
        assert_eq!((case.after(4), case.after(3)), (1, 0));
        let (reason, note) = case.events.last().unwrap();
        assert!(
            *reason == Notice::STOPPED && note.contains(pause) && note.contains("refuse"),
            "{note}"
        );
        case.nodes.pop();
        assert_eq!((case.skip(100), case.skip(150)), (0, 1));
    }
}

#[test]
fn pods_go_on_asking_while_the_autoscaler_is_at_its_limit() {
    let mut case = Case::limited(2);
    assert_eq!((case.after(3), case.skip(TIMEOUT)), (1, 1));
    assert_eq!(
        case.reasons(),
        [Notice::ASKED, Notice::NO_NODE, Notice::ASKED]
    );
}

#[test]
fn a_group_stays_gated_until_its_zone_has_the_nodes_and_is_narrowed_last() {
    let mut case = Case::new(json!({}), &["a0", "b0", "b1"]);
    case.add(1, pod("any").on("b0")).add(4, gated(member(4)));
    assert_eq!(
        (case.after(3), case.selectors()),
        (3, only(&format!("{ZONE}=b")))
    );
    assert_eq!(
        (case.requests(), case.count(MARKER_LABEL)),
        (vec!["3000m"; 3], 1)
    );

    // Neither a cheaper zone nor a restart changes an order that is under way.
    ["a1", "a2"].iter().for_each(|it| case.add_node(zoned(it)));
    let asked = case.placeholders.clone();
    case.orders = Orders::default();
    case.add_node(zoned("b2"));
    case.after(3);
    assert_eq!((&case.placeholders, case.count(GATE)), (&asked, 4));
    case.add_node(zoned("b3").taint("karpenter.sh/unregistered", "", "NoExecute"));
    assert_eq!((case.after(3), case.count(GATE)), (3, 4));
    case.nodes.pop();
    case.add_node(zoned("b4"));
    assert_eq!(
        (case.after(1), case.count(GATE), case.count(MARKER_LABEL)),
        (0, 0, 0)
    );
    assert_eq!(case.pods[4]["spec"]["nodeSelector"], json!({ZONE: "b"}));
}

#[test]
fn a_group_that_gets_no_node_tries_other_domains_and_then_loses_its_gates() {
    let mut case = Case::new(json!({}), &["a0", "a1", "b0"]);
    case.add(3, gated(member(3))).after(3);
    for selector in [
        format!("{ZONE}=a"),
        format!("{ZONE}=b"),
        format!("{ZONE} notin (a,b),{ZONE}"),
    ] {
        assert_eq!((case.selectors(), case.count(GATE)), (only(&selector), 3));
        case.skip(TIMEOUT);
    }
    assert_eq!(case.count(GATE) + case.count("nodeSelector"), 0);
}

#[test]
fn a_group_that_has_had_too_few_nodes_stops_asking() {
    let mut case = Case::new(json!({}), &["a0", "b0", "c0"]);
    case.add(3, member(3)).after(3);
    assert_eq!(case.requests(), ["3000m", "3000m", "0"]);
    case.add_node(zoned("a1"));
    case.after(1);
    assert_eq!([TIMEOUT; 4].map(|it| case.skip(it)), [3, 3, 0, 0]);
    assert!(case.events.last().unwrap().1.contains("too few have come"));
}

#[test]
fn a_gate_is_lifted_as_soon_as_no_node_is_the_answer() {
    let lifted_after = |plugins, members: usize, member: lab::Pod, other: lab::Pod| {
        let mut case = Case::new(plugins, &["a0", "a1"]);
        case.add(1, other.on("a0")).add(members, gated(member));
        let seconds = (1..20).find(|_| case.after(1) == 0 && case.count(GATE) == 0);
        assert_eq!(
            (case.count("nodeSelector"), case.reasons()),
            (0, Vec::new())
        );
        seconds
    };
    let (small, large) = (pod("any"), pod("any").request("cpu", "4"));
    assert_eq!(
        lifted_after(json!({}), 2, member(2), small.clone()),
        Some(1)
    );
    let urgent = member(2).with(json!({"spec": {"priority": 1}}));
    assert_eq!(lifted_after(json!({}), 2, urgent, large), Some(1));
    assert_eq!(
        lifted_after(json!({}), 1, member(2), small.clone()),
        Some(16)
    );
    assert_eq!(
        lifted_after(rule("false"), 2, member(2), small.clone()),
        Some(16)
    );
    assert_eq!(
        lifted_after(json!({"Coscheduling": null}), 2, member(2), small),
        Some(1)
    );
}

#[test]
fn a_group_with_somebody_elses_gate_gets_no_node_yet() {
    let mut case = Case::new(json!({}), &["a0"]);
    let both =
        json!({"spec": {"schedulingGates": [{"name": "example.com/quota"}, {"name": GATE}]}});
    case.add(2, member(2).with(both));
    assert_eq!(
        (case.after(3), case.skip(TIMEOUT), case.count(GATE)),
        (0, 0, 2)
    );
}

#[test]
fn a_replacement_gets_its_node_where_its_group_runs() {
    let mut case = Case::new(json!({}), &["a0", "b0", "b1"]);
    case.add(1, member(2).on("a0")).add(1, gated(member(2)));
    assert_eq!(
        (case.after(3), case.selectors()),
        (1, only(&format!("{ZONE}=a")))
    );
}

/// The autoscaler sees room for the member on `b0`, so it adds no node by itself.
#[test]
fn a_less_important_pod_that_waits_too_does_not_leave_a_group_to_the_autoscaler() {
    let mut case = Case::new(limit(ZONE, 1), &["a0", "b0", "b1"]);
    let important = || member(2).with(json!({"spec": {"priority": 1}}));
    let large = || replica("web").request("cpu", "2");
    case.add(1, important().on("a0")).add(1, important());
    case.add(1, replica("web").on("a0"))
        .add(1, large().on("b1"));
    case.add(1, large());
    assert_eq!(
        (case.after(3), case.selectors()),
        (1, only(&format!("{ZONE}=a")))
    );
}

/// The autoscaler may give `b0` to the member, and `b1` to the more important pod.
fn left_to_the_autoscaler() -> Case {
    let mut case = Case::new(limit(ZONE, 1), &["a0", "b0", "b1"]);
    let large = || replica("web").request("cpu", "2");
    case.add(1, member(2).on("a0")).add(1, member(2));
    case.add(1, replica("web").on("a0"))
        .add(1, large().on("b1"));
    case.add(1, large().with(json!({"spec": {"priority": 1}})));
    case
}

#[test]
fn a_group_is_left_to_the_autoscaler_for_at_most_three_node_timeouts() {
    let mut case = left_to_the_autoscaler();
    assert_eq!((case.skip(0), case.skip(840)), (0, 0));
    assert_eq!(
        (case.skip(60), case.selectors()),
        (1, only(&format!("{ZONE}=a")))
    );
}

#[test]
fn the_time_behind_a_gate_is_not_time_left_to_the_autoscaler() {
    let mut case = left_to_the_autoscaler();
    case.pods[1]["spec"]["schedulingGates"] = json!([{"name": "example.com/quota"}]);
    assert_eq!((case.skip(0), case.skip(1000)), (0, 0));
    case.pods[1]["spec"]["schedulingGates"] = Value::Null;
    assert_eq!([0, 840, 60].map(|it| case.skip(it)), [0, 0, 1]);
}

#[test]
fn only_a_node_that_the_pod_could_use_gives_the_autoscaler_more_time_and_only_before_it_is_asked() {
    let small = || zoned("c0").with(json!({"status": {"allocatable": {"cpu": "10m"}}}));
    let taint = json!({"spec": {"taints": [{"key": "pool", "effect": "NoSchedule"}]}});
    for (node, comes_after, asked) in [
        (small(), 600, 0),
        (small().with(taint), 600, 1),
        (small(), 900, 1),
    ] {
        let mut case = left_to_the_autoscaler();
        case.skip(0);
        case.skip(comes_after);
        case.add_node(node);
        assert_eq!(case.skip(900 - comes_after), asked, "after {comes_after} s");
    }
}

#[test]
fn a_launcher_and_its_workers_get_nodes_of_their_own_kinds() {
    let mut case = Case::new(json!({}), &[]);
    case.add_node(zoned("a0").label("pool", "cpu"));
    case.add_node(zoned("a1").allocatable("nvidia.com/gpu", "8"));
    case.add(1, pod("any").request("cpu", "4").on("a0"))
        .add(1, pod("any").request("cpu", "4").on("a1"));
    case.add(
        1,
        gated(member(4).with(json!({"spec": {"nodeSelector": {"pool": "cpu"}}}))),
    );
    assert_eq!(
        case.add(3, gated(member(4).request("nvidia.com/gpu", "8")))
            .after(3),
        4
    );
    assert_eq!(
        json!(case.placeholders)
            .to_string()
            .matches("nvidia")
            .count(),
        2 * 3
    );
}

#[test]
fn a_new_node_is_kept_until_its_daemons_let_the_pods_in() {
    let daemons = json!([{"namespace": "default", "selector": {"matchLabels": {"app": "cni"}}}]);
    let mut case = Case::limited(2);
    case.plugins["DaemonReady"] = json!({"daemons": daemons});
    case.after(3);
    case.add_node(zoned("a2"));
    assert_eq!((case.after(1), case.after(2)), (0, 1));
    assert_eq!((case.requests(), case.count(MARKER_LABEL)), (vec!["0"], 2));
    assert_eq!(
        (case.skip(10 * TIMEOUT), case.reasons()),
        (1, vec![Notice::ASKED])
    );
    for pod in &mut case.pods[4..] {
        pod["spec"]["nodeName"] = "a2".into();
    }
    assert_eq!((case.after(1), case.count(MARKER_LABEL)), (0, 0));
}

#[test]
fn nodes_that_keep_going_away_unused_stop_the_order() {
    let mut case = Case::limited(2);
    for placeholders in [1, 1, 1, 0] {
        assert_eq!(case.after(3), placeholders);
        case.add_node(zoned("a2").taint("node.kubernetes.io/not-ready", "", "NoSchedule"));
        case.after(1);
        case.nodes.pop();
    }
    assert!(
        case.events[1].1.contains("keep going away"),
        "{:?}",
        case.events
    );
}

#[test]
fn a_new_node_that_another_workload_has_taken_gets_a_marker() {
    let mut case = Case::limited(2);
    case.after(3);
    case.add_node(zoned("a2"));
    case.add(2, replica("api").on("a2"));
    assert_eq!(
        (case.after(10), case.count(MARKER_LABEL), case.reasons()),
        (1, 3, vec![Notice::ASKED])
    );
}

#[test]
fn a_taint_on_new_nodes_is_waited_out_unless_ever_more_of_them_come() {
    for (nodes, placeholders) in [(1, 1), (3, 0)] {
        let mut case = Case::limited(2);
        case.after(3);
        (0..nodes).for_each(|it| {
            case.add_node(zoned(&format!("a-{it}")).taint("example.com/init", "", "NoSchedule"))
        });
        assert_eq!((case.after(10), case.skip(TIMEOUT)), (placeholders, 0));
        assert_eq!(case.reasons(), [Notice::ASKED, Notice::STOPPED]);
    }
}

#[test]
fn a_marker_goes_with_its_need_while_other_orders_stay_open() {
    let mut case = Case::limited(0);
    case.add_node(zoned("b0").taint("team", "", "NoSchedule"));
    let spec = json!({"spec": {"tolerations": [{"key": "team"}], "nodeSelector": {ZONE: "b"}, "priorityClassName": "high"}});
    case.add(2, replica("api").on("b0"))
        .add(1, replica("api").with(spec));
    assert_eq!((case.after(3), case.count(MARKER_LABEL)), (1, 1));
    assert_eq!(case.placeholders[0]["spec"]["priorityClassName"], "high");
    case.add(
        1,
        replica("web").with(json!({"spec": {"nodeSelector": {ZONE: "a"}}})),
    );
    assert_eq!((case.after(3), case.count(MARKER_LABEL)), (2, 3));
    case.pods.pop();
    assert_eq!((case.after(1), case.count(MARKER_LABEL)), (1, 1));
}

#[test]
fn a_group_that_fits_on_ready_nodes_waits_for_no_other() {
    let mut case = Case::new(json!({}), &["b0", "b1", "b2"]);
    ["a0", "a1"].iter().for_each(|it| {
        case.add_node(zoned(it).taint("node.kubernetes.io/not-ready", "", "NoSchedule"))
    });
    case.add(2, gated(member(2))).after(1);
    assert_eq!(case.count(GATE), 0);
}

#[test]
fn a_placeholder_that_requests_nothing_is_kept_off_full_nodes_too() {
    let mut case = Case::new(json!({}), &["a0", "a1", "b0"]);
    case.add(1, pod("any").request("cpu", "4").on("a1"))
        .add(2, member(2))
        .after(3);
    assert_eq!(
        (case.requests(), case.count(MARKER_LABEL)),
        (vec!["3000m", "0"], 1)
    );
}

#[test]
fn nodes_that_one_group_is_about_to_fill_get_no_placeholder_that_would_then_need_another() {
    let mut case = Case::new(json!({}), &["a0"]);
    case.add(2, gated(member(2).member_of("other", 2))).after(4);
    case.add(2, gated(member(2).with(json!({"spec": {"priority": 1}}))));
    case.add_node(zoned("a1"));
    case.after(1);
    assert_eq!(case.count(GATE), 2);
    let mut requests = case.requests();
    requests.sort_unstable();
    assert_eq!(requests, ["0", "0", "3000m", "3000m"]);
}

#[test]
fn a_group_gets_as_many_nodes_as_a_limit_on_starting_pods_makes_it_need() {
    let mut case = Case::new(json!({"StartupThrottle": {"maxStarting": 1}}), &["a0"]);
    case.add(
        1,
        pod("any")
            .on("a0")
            .with(json!({"status": {"phase": "Pending"}})),
    );
    assert_eq!(
        case.add(3, gated(member(3).request("cpu", "500m")))
            .after(3),
        2
    );
}
