//! Nodes have 4 CPUs, and at most two pods of the app `limited` may share one.

use lab::{HOSTNAME, node, pod};
use serde_json::{Value, json};

use super::*;
use crate::config::Config;
use crate::engine::{Engine, Feed};
use crate::model::protection::DO_NOT_DISRUPT;
use crate::model::{Kind, Object};

#[derive(Clone)]
struct Case {
    plugins: Value,
    nodes: Vec<lab::Node>,
    pods: Vec<lab::Pod>,
}

fn name(index: usize) -> String {
    format!("node-{index:03}")
}

impl Case {
    /// Each node has so many limited pods of 100m, and another pod of so many millicores.
    fn new(nodes: &[(usize, u32)]) -> Self {
        let rule = json!({"selector": {"matchLabels": {"app": "limited"}}, "topologyKey": HOSTNAME, "max": 2});
        let mut pods = Vec::new();
        for (index, &(limited, other)) in nodes.iter().enumerate() {
            let replica = |slot| {
                pod(&format!("{index:03}-{slot}"))
                    .label("app", "limited")
                    .request("cpu", "100m")
            };
            pods.extend((0..limited).map(|slot| replica(slot).on(&name(index))));
            let filler = pod(&format!("other-{index}")).request("cpu", &format!("{other}m"));
            pods.extend((other > 0).then(|| filler.on(&name(index))));
        }
        Self {
            plugins: json!({"PodLimit": {"rules": [rule]}}),
            nodes: (0..nodes.len()).map(|index| node(&name(index))).collect(),
            pods,
        }
    }

    /// Marks the pods that the search finds, and returns their names.
    fn protect(&mut self) -> Vec<String> {
        let config = json!({"profiles": [lab::profile_with(&self.plugins)]});
        let mut engine = Engine::new(
            Config::from_value(&config).unwrap().settings,
            Feed::Snapshot,
        );
        let nodes = self
            .nodes
            .iter()
            .map(|it| (Kind::Node, Value::from(it.clone())));
        for (kind, object) in nodes.chain(self.pods.iter().map(|it| (Kind::Pod, it.clone().into())))
        {
            engine.apply(
                Object::from_json(kind, &object.to_string()).unwrap(),
                Timestamp::UNIX_EPOCH,
            );
        }
        let is_own = |pod: &Pod| pod.spec.scheduler_name.as_str() != "other";
        let found = ScaleDown::new(engine.fork(), &is_own, &|_| None, Timestamp::UNIX_EPOCH)
            .pods_to_protect();
        for pod in &mut self.pods {
            let uid = Pod::from_json(&Value::from(pod.clone()).to_string())
                .unwrap()
                .uid;
            let json = Value::from(pod.clone());
            let own = json["metadata"]["annotations"][OPT_OUTS[0].key].as_str();
            let own =
                own.filter(|_| json["metadata"]["annotations"][OPT_OUTS[0].signature].is_null());
            let signature = found.contains_key(&uid).then_some("nodesift");
            let annotations = json!({OPT_OUTS[0].signature: signature, OPT_OUTS[0].key: own.or(signature.and(Some("false")))});
            *pod = pod
                .clone()
                .with(json!({"metadata": {"annotations": annotations}}));
        }
        Vec::from_iter(
            found
                .keys()
                .map(|uid| engine.cluster().pod(uid).unwrap().name.to_string()),
        )
    }

    fn protected_nodes(&mut self) -> usize {
        BTreeSet::from_iter(self.protect().iter().map(|it| it[..3].to_owned())).len()
    }
}

#[test]
fn replicas_that_fill_their_limit_are_all_protected_whatever_else_could_go() {
    for others in [&[][..], &[(0, 0); 5], &[(0, 100); 5], &[(0, 3800); 4]] {
        assert_eq!(
            Case::new(&[&[(2, 700); 5], others].concat())
                .protect()
                .len(),
            10
        );
    }
}

#[test]
fn as_many_nodes_are_kept_as_the_replicas_need() {
    assert_eq!(Case::new(&[(1, 0); 10]).protected_nodes(), 5);
    assert_eq!(Case::new(&[(1, 0); 301]).protected_nodes(), 151);
    assert_eq!(Case::new(&[(2, 0), (1, 0)]).protect(), ["000-1", "001-0"]);
    assert_eq!(Case::new(&[(1, 0), (1, 0)]).protect(), [""; 0]);
}

#[test]
fn nothing_is_protected_while_nodes_that_must_stay_have_room() {
    let in_use = [&[(2, 0); 2][..], &[(0, 3000); 20]].concat();
    assert_eq!(Case::new(&in_use).protect(), [""; 0]);

    let mut case = Case::new(&[(2, 0), (2, 0), (0, 0), (0, 0)]);
    assert_eq!(case.protect().len(), 4);
    let opt_outs = json!({OPT_OUTS[0].node_key: "true", OPT_OUTS[1].node_key: "true"});
    case.nodes[2] = node(&name(2)).with(json!({"metadata": {"annotations": opt_outs}}));
    assert_eq!(case.protected_nodes(), 1);
    let pinned = pod("pinned")
        .annotation(DO_NOT_DISRUPT, "true")
        .on(&name(3));
    case.pods.push(pinned.clone());
    assert_eq!(
        case.protected_nodes(),
        1,
        "cluster-autoscaler would remove that node"
    );
    case.pods.push(pinned.annotation(OPT_OUTS[0].key, "false"));
    assert_eq!(case.protect(), [""; 0]);
    case.nodes[3] = node(&name(3)).taint("ToBeDeletedByClusterAutoscaler", "", "NoSchedule");
    assert_eq!(case.protected_nodes(), 1);
}

#[test]
fn full_nodes_are_kept_too_since_one_larger_node_could_replace_them() {
    assert_eq!(Case::new(&[(2, 3800); 3]).protect().len(), 6);
    assert_eq!(Case::new(&[(1, 3900); 3]).protect(), [""; 0]);
}

#[test]
fn only_a_lasting_rule_of_the_pods_own_scheduler_protects_it() {
    let case = Case::new(&[(2, 0); 3]);
    let mut dry = case.clone();
    dry.plugins["PodLimit"]["dryRun"] = true.into();
    let mut passing = case.clone();
    passing.plugins = json!({"DaemonReady": {"daemons": [{"namespace": "default", "selector": {"matchLabels": {"app": "absent"}}}]}});
    let mut foreign = case;
    (foreign.pods.iter_mut())
        .for_each(|it| *it = it.clone().with(json!({"spec": {"schedulerName": "other"}})));
    for mut case in [dry, passing, foreign] {
        assert_eq!(case.protect(), [""; 0], "{}", case.plugins);
    }
}

#[test]
fn the_marks_come_to_rest_and_keep_enough_nodes() {
    for seed in 0..150 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let most = dice.u32(1..3800);
        let nodes =
            Vec::from_iter((0..dice.usize(2..12)).map(|_| (dice.usize(..3), dice.u32(..most))));
        let mut case = Case::new(&nodes);
        let rounds = [(); 4].map(|()| case.protect());
        assert_eq!(rounds[2], rounds[3], "seed {seed}");
        // With so little else, only marks keep more than one node.
        let replicas: usize = nodes.iter().map(|it| it.0).sum();
        let requests = 100 * replicas as u32 + nodes.iter().map(|it| it.1).sum::<u32>();
        if requests <= 4000 && replicas > 2 {
            assert_eq!(
                case.protected_nodes(),
                replicas.div_ceil(2),
                "seed {seed}: {nodes:?}"
            );
        }
    }
}

#[test]
fn another_node_is_kept_in_place_of_one_whose_pod_has_been_released() {
    let mut case = Case::new(&[(1, 0); 4]);
    assert_eq!(case.protect(), ["002-0", "003-0"]);
    case.pods[2] = case.pods[2].clone().annotation(DO_NOT_DISRUPT, "false");
    let mut marked = case.protect();
    marked.retain(|it| it != "002-0");
    assert_eq!(marked.len(), 2, "{marked:?}");
}

#[test]
fn a_node_that_the_pod_cannot_use_is_no_refuge() {
    let mut case = Case::new(&[(2, 3800), (2, 3800), (0, 100)]);
    case.nodes[2] = (node(&name(2)).label("node-role.kubernetes.io/control-plane", "")).taint(
        "master",
        "",
        "NoSchedule",
    );
    assert_eq!(case.protect().len(), 4);
}

/// The last node refuses the limited pods.
fn with_a_teams_node(nodes: &[(usize, u32)], cpus: &str) -> Case {
    let (mut case, last) = (Case::new(nodes), nodes.len() - 1);
    let rule = json!({"name": "team", "expression": "!('team' in node.metadata.labels)"});
    case.plugins =
        json!({"Rules": {"filters": [rule], "podSelector": {"matchLabels": {"app": "limited"}}}});
    case.nodes[last] = node(&name(last))
        .label("team", "a")
        .allocatable("cpu", cpus);
    case
}

#[test]
fn the_node_that_stays_may_be_the_one_that_refuses_the_pod() {
    assert_eq!(
        with_a_teams_node(&[(1, 0), (0, 2500)], "4").protect(),
        ["000-0"]
    );
    assert_eq!(
        with_a_teams_node(&[(1, 1000), (0, 1750), (0, 1500)], "8").protect(),
        ["000-0"]
    );
}

#[test]
fn room_behind_a_taint_lets_no_other_node_go() {
    let mut case = with_a_teams_node(&[(1, 3000), (0, 3500), (0, 3500), (0, 100)], "64");
    case.nodes[3] = case.nodes[3].clone().taint("gpu", "", "NoSchedule");
    assert_eq!(case.protect(), [""; 0]);
}
