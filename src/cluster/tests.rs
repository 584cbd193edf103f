//! After any history, the kept indexes answer as a fresh cluster does, and as a plain count does.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::placed::MAX_TRACKED_QUERIES;
use super::*;
use crate::model::{NodeSelection, decode};

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn labels(rng: &mut Rng) -> Value {
    let mut labels = json!({});
    for key in ["app", "tier"] {
        if rng.u8(..4) > 0 {
            labels[key] = pick(rng, &["a", "b", "c"]).into();
        }
    }
    labels
}

fn selectors() -> Vec<Value> {
    let expression = |operator, values| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
    vec![
        json!({}),
        json!({"matchLabels": {"app": "a"}}),
        json!({"matchLabels": {"app": "b", "tier": "a"}}),
        expression("In", json!(["a", "b"])),
        expression("NotIn", json!(["a"])),
        expression("DoesNotExist", json!([])),
        expression("Exists", json!([])),
        json!({"matchExpressions": [
            {"key": "tier", "operator": "Exists"},
            {"key": "tier", "operator": "NotIn", "values": ["a", "c"]},
            {"key": "app", "operator": "NotIn", "values": ["b"]},
            {"key": "other", "operator": "DoesNotExist"},
        ]}),
    ]
}

fn selector(spec: &Value) -> Selector {
    decode(&spec.to_string()).unwrap()
}

fn random_object(rng: &mut Rng, kind: Kind) -> Object {
    let (number, node) = (rng.u8(..24), format!("n{}", rng.u8(..6)));
    let term = |rng: &mut Rng| {
        let scope = rng.bool().then(|| rng.choice(selectors()));
        json!({"labelSelector": rng.choice(selectors()), "namespaceSelector": scope, "topologyKey": "tier"})
    };
    let document = match kind {
        Kind::Namespace => {
            json!({"metadata": {"name": format!("ns{}", number % 2), "labels": labels(rng)}})
        }
        Kind::Node => json!({
            "metadata": {"name": node, "labels": labels(rng)},
            "spec": {"unschedulable": rng.bool(), "taints": rng.bool().then(|| json!([{"key": "k", "effect": "NoSchedule"}]))},
            "status": {"allocatable": {"cpu": rng.u8(..)}, "images": [{"names": [pick(rng, &["x", "y"])], "sizeBytes": rng.u8(..)}]},
        }),
        _ => json!({
            "metadata": {
                "name": format!("p{number}"),
                "namespace": format!("ns{}", number % 3),
                "labels": labels(rng),
                "deletionTimestamp": (rng.u8(..5) == 0).then_some("2026-01-01T00:00:00Z"),
            },
            "spec": {
                "nodeName": (rng.u8(..3) > 0).then_some(node),
                "containers": [{
                    "ports": [{"hostPort": rng.u8(..3)}],
                    "resources": {"requests": {"cpu": pick(rng, &["1", "250m", "9E"]), "example.com/gpu": rng.u8(..2)}},
                }],
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(rng), term(rng)]}},
            },
            "status": {"phase": pick(rng, &["Running", "Running", "Pending", "Succeeded"])},
        }),
    };
    Object::from_json(kind, &document.to_string()).unwrap()
}

fn queries() -> Vec<PodQuery> {
    let scopes = [
        (None, PodState::Any),
        (
            Some(vec![Sym::new("ns0"), Sym::new("ns1")]),
            PodState::NotTerminating,
        ),
    ];
    let in_scopes = |spec: &Value| {
        scopes.clone().map(|(namespaces, state)| PodQuery {
            namespaces,
            selector: selector(spec),
            state,
        })
    };
    selectors().iter().flat_map(in_scopes).collect()
}

fn by_name(cluster: &Cluster, counts: &NodeCounts) -> BTreeMap<Sym, i32> {
    counts
        .iter()
        .map(|(node, count)| (cluster.nodes.name(node).clone(), count))
        .collect()
}

/// Everything that the indexes know, by name, since ids depend on history.
fn answers(cluster: &Cluster, probe: &Pod) -> Vec<String> {
    let nodes = cluster.nodes();
    let mut lines = vec![format!("{} pods", cluster.pods().len())];
    for (id, node) in nodes.iter() {
        let mut ports: Vec<_> = nodes.ports(id).iter().map(|port| port.port).collect();
        ports.sort_unstable();
        let topology = nodes.topology(&Sym::new("tier"));
        let domain = topology.domain(id).map(|domain| &topology.values()[domain]);
        let selections = selectors().into_iter().map(|spec| NodeSelection {
            labels: selector(&spec),
            terms: None,
        });
        let sets = selections
            .map(NodeQuery::Selection)
            .chain([NodeQuery::Admitting(vec![])]);
        let member: Vec<_> = sets
            .map(|query| nodes.matching(&query).contains(id.index()))
            .collect();
        let images = ["x", "y"].map(|name| {
            nodes
                .holders_of(&Sym::new(name))
                .map(|holders| (holders.count(), holders.size_on(id)))
        });
        let figures = (
            nodes.allocatable(id),
            nodes.usage(id),
            nodes.limits(id),
            nodes.unschedulable().contains(id.index()),
        );
        lines.push(format!(
            "{} {figures:?} {ports:?} {domain:?} {member:?} {images:?}",
            node.name
        ));
    }
    for (term, owners) in cluster.terms_matching(probe) {
        lines.push(format!(
            "{term:?} {:?} {:?}",
            by_name(cluster, owners),
            cluster.namespaces_of(term)
        ));
    }
    lines.sort();
    lines
}

/// What the cluster should hold, kept in the plainest way.
#[derive(Clone, Default)]
struct Truth {
    objects: BTreeMap<(Kind, Arc<str>), Object>,
    assumed: BTreeMap<Uid, Arc<Pod>>,
}

impl Truth {
    fn apply(&mut self, object: &Object) {
        if let Body::Pod(pod) = &object.body {
            if pod.status.finished {
                return self.remove(&object.key);
            }
            if pod.node_name.is_some() {
                self.assumed.remove(&pod.uid);
            }
        }
        self.objects
            .insert((object.key.kind, object.key.id.clone()), object.clone());
    }

    fn remove(&mut self, key: &ObjectKey) {
        self.objects.remove(&(key.kind, key.id.clone()));
        self.assumed.remove(&key.id);
    }

    fn placed(&self) -> Vec<&Arc<Pod>> {
        let bound = self
            .objects
            .values()
            .filter_map(|object| match &object.body {
                Body::Pod(pod) if pod.node_name.is_some() => Some(pod),
                _ => None,
            });
        bound.chain(self.assumed.values()).collect()
    }

    fn rebuilt(&self) -> Cluster {
        let mut cluster = Cluster::default();
        self.objects
            .values()
            .for_each(|object| cluster.apply(object.clone()));
        self.assumed
            .values()
            .for_each(|pod| cluster.assume(pod.clone()));
        cluster
    }
}

fn random_pod(rng: &mut Rng) -> Arc<Pod> {
    let Body::Pod(pod) = random_object(rng, Kind::Pod).body else {
        unreachable!()
    };
    pod
}

fn step(rng: &mut Rng, cluster: &mut Cluster, truth: &mut Truth) {
    let kind = [Kind::Pod, Kind::Pod, Kind::Pod, Kind::Node, Kind::Namespace][rng.usize(..5)];
    let (object, pod) = (random_object(rng, kind), random_pod(rng));
    let is_bound = cluster
        .pod(&pod.uid)
        .is_some_and(|known| known.node_name.is_some());
    match rng.u8(..20) {
        0..10 => {
            truth.apply(&object);
            cluster.apply(object);
        }
        10..13 => {
            truth.remove(&object.key);
            cluster.remove(&object.key);
        }
        13..15 if !is_bound && pod.node_name.is_some() => {
            truth.assumed.insert(pod.uid.clone(), pod.clone());
            cluster.assume(pod);
        }
        15 if truth.assumed.remove(&pod.uid).is_some() => cluster.forget(&pod.uid),
        16 => {
            cluster.start_list(kind);
            let listed: Vec<_> = truth
                .objects
                .values()
                .filter(|known| known.key.kind == kind)
                .cloned()
                .collect();
            for known in listed {
                if rng.u8(..4) == 0 {
                    truth.remove(&known.key)
                } else {
                    cluster.apply(known)
                }
            }
            cluster
                .unlisted(kind)
                .iter()
                .for_each(|key| cluster.remove(key));
        }
        17 => {
            let (generation, mut tried) = (cluster.generation(), truth.clone());
            let mut transaction = cluster.transaction();
            (0..rng.u8(..5)).for_each(|_| step(rng, &mut transaction, &mut tried));
            answers(&transaction, &pod);
            if rng.u8(..4) == 0 {
                transaction.commit();
                *truth = tried;
            } else {
                drop(transaction);
                assert_eq!(cluster.generation(), generation);
            }
        }
        18 => *cluster = cluster.clone(),
        _ => cluster.sweep(),
    }
}

#[test]
fn kept_indexes_equal_ones_built_from_scratch() {
    let queries = queries();
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (mut cluster, mut truth) = (Cluster::default(), Truth::default());
        for turn in 0..250 {
            step(&mut rng, &mut cluster, &mut truth);
            let probe = random_pod(&mut rng);
            assert_eq!(
                answers(&cluster, &probe),
                answers(&truth.rebuilt(), &probe),
                "seed {seed}, turn {turn}"
            );
            for query in queries.iter().filter(|_| rng.bool()) {
                let mut expected = BTreeMap::new();
                for pod in truth.placed().into_iter().filter(|pod| query.matches(pod)) {
                    *expected.entry(pod.node_name.clone().unwrap()).or_default() += 1;
                }
                assert_eq!(
                    by_name(&cluster, &cluster.count(query)),
                    expected,
                    "seed {seed}, turn {turn}"
                );
            }
        }

        truth
            .objects
            .values()
            .for_each(|object| cluster.remove(&object.key));
        truth.assumed.keys().for_each(|uid| cluster.forget(uid));
        cluster.sweep();
        cluster.sweep();
        assert_eq!(
            cluster.tracked_selectors(),
            0,
            "counts outlived their workloads"
        );
    }
}

#[test]
fn a_memo_answers_as_if_it_remembered_nothing() {
    // One memo serves every cluster, as a plugin's does.
    let (memo, mut asked, mut worked_out) = (Memo::default(), 0, 0);
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (mut cluster, mut truth) = (Cluster::default(), Truth::default());
        for turn in 0..250 {
            // A long gap outruns the journal.
            let steps = if turn == 100 && seed == 0 { 3000 } else { 1 };
            (0..steps).for_each(|_| step(&mut rng, &mut cluster, &mut truth));
            let (nodes, question) = (cluster.nodes(), i64::from(rng.u8(..10) == 0));
            let answer = |&id: &NodeId| {
                (question + 2 * nodes.usage(id).pods + nodes.allocatable(id).resources.cpu) % 251
            };
            let ids: Vec<_> = nodes.ids().filter(|_| rng.bool()).collect();
            let mut answers = vec![0; ids.len()];
            memo.answer(nodes, &question, &ids, &mut answers, |ids, answers| {
                answers.copy_from_slice(&Vec::from_iter(ids.iter().map(answer)));
                worked_out += ids.len();
            });
            let expected: Vec<_> = ids.iter().map(answer).collect();
            assert_eq!(answers, expected, "seed {seed}, turn {turn}");
            asked += ids.len();
        }
    }
    assert!(worked_out < asked * 2 / 3, "{worked_out} of {asked}");
}

#[test]
fn tracked_selectors_are_bounded() {
    let cluster = Cluster::default();
    for app in 0..2 * MAX_TRACKED_QUERIES {
        let selector = selector(&json!({"matchLabels": {"app": app.to_string()}}));
        cluster.count(&PodQuery {
            namespaces: None,
            selector,
            state: PodState::Any,
        });
        assert!((1..=MAX_TRACKED_QUERIES).contains(&cluster.tracked_selectors()));
    }
}

#[test]
fn selectors_that_exclude_their_own_tenant_share_one_wide_count() {
    let mut cluster = Cluster::default();
    let member = |tenant: usize| {
        let pod = lab::pod(&format!("p{tenant}"))
            .label("tenant", &tenant.to_string())
            .on("n");
        Arc::new(Pod::from_json(&Value::from(pod).to_string()).unwrap())
    };
    (0..100).for_each(|tenant| cluster.assume(member(tenant)));
    for tenant in 0..100 {
        let selector = format!("tenant, tenant notin ({tenant})").parse().unwrap();
        let counts = cluster.count(&PodQuery {
            namespaces: None,
            selector,
            state: PodState::Any,
        });
        assert_eq!(counts.iter().map(|(_, count)| count).sum::<i32>(), 99);
    }
    let touched = cluster.placed.counts_touched_by(&member(7));
    assert_eq!(touched, 2, "all tenants, and its own");
}
