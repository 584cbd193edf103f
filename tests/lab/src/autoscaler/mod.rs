//! A stand-in for cluster-autoscaler and Karpenter.

mod decision;

use std::collections::BTreeSet;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use self::decision::NOT_READY;
pub use self::decision::{NodeGroup, decide};
use crate::api::{Api, object_path};
use crate::http::JSON;
use crate::objects::{HOSTNAME, merge, name_of, node_of, push};

/// Once a period it adds nodes for the unschedulable pods that fit on none, and they are Ready a period later.
/// It removes, all at once, the nodes whose pods fit on the others, once that has held for some periods.
/// Like the real ones, it knows no rule of an extender's.
pub struct Autoscaler {
    added: Arc<Mutex<Vec<String>>>,
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Autoscaler {
    pub const PERIOD: Duration = Duration::from_millis(1500);
    /// The annotations of a pod that each of the two leaves alone.
    pub const OPT_OUTS: [(&str, &str); 2] = [
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        ("karpenter.sh/do-not-disrupt", "true"),
    ];
    /// For how many periods a node must be unneeded.
    pub const PATIENCE: usize = 3;

    /// Without groups it only removes nodes, and leaves the last one.
    pub fn start(
        api: &Api,
        opt_out: (&'static str, &'static str),
        groups: Vec<NodeGroup>,
    ) -> Autoscaler {
        let (api, (stop, stopped), added) =
            (api.clone(), channel(), Arc::<Mutex<Vec<_>>>::default());
        let record = added.clone();
        let thread = std::thread::spawn(move || {
            let mut unneeded = vec![BTreeSet::new(); Self::PATIENCE];
            while stopped.recv_timeout(Self::PERIOD) == Err(RecvTimeoutError::Timeout) {
                let (nodes, pods) = (api.list("/api/v1/nodes"), api.list("/api/v1/pods"));
                let decision = decide(&nodes, &pods, &groups, opt_out);
                unneeded.rotate_left(1);
                unneeded[0] = decision.unneeded;
                let is_due = |node: &&Value| unneeded.iter().all(|it| it.contains(name_of(node)));
                remove(&api, Vec::from_iter(nodes.iter().filter(is_due)), &pods);
                nodes.iter().for_each(|it| finish_start(&api, it));
                for (place, _) in decision.add {
                    let mut added = record.lock().unwrap();
                    let name = format!("{}-new-{}", name_of(&groups[place].template), added.len());
                    add(&api, groups[place].template.clone(), &name);
                    added.push(name);
                }
            }
        });
        Autoscaler {
            added,
            stop: Some(stop),
            thread: Some(thread),
        }
    }

    /// The group of each node that it has ever added.
    pub fn added(&self) -> Vec<String> {
        let group = |name: &String| name.split_once("-new-").expect("its own name").0.to_owned();
        self.added.lock().unwrap().iter().map(group).collect()
    }
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        self.stop.take();
        let has_failed = self.thread.take().is_some_and(|it| it.join().is_err());
        assert!(
            !has_failed || std::thread::panicking(),
            "the autoscaler has failed"
        );
    }
}

fn add(api: &Api, mut node: Value, name: &str) {
    merge(
        &mut node,
        json!({"metadata": {"name": name, "labels": {HOSTNAME: name}}}),
    );
    push(
        &mut node["spec"]["taints"],
        json!({"key": NOT_READY, "effect": "NoSchedule"}),
    );
    api.create(node);
}

fn finish_start(api: &Api, node: &Value) {
    let mut taints = node["spec"]["taints"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    if taints.extract_if(.., |it| it["key"] == NOT_READY).count() > 0 {
        api.patch(node, json!({"spec": {"taints": taints}}));
    }
}

fn remove(api: &Api, nodes: Vec<&Value>, pods: &[Value]) {
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    for node in &nodes {
        api.patch(node, json!({"spec": {"taints": [taint]}}));
    }
    let evicted =
        (pods.iter()).filter(|pod| nodes.iter().any(|it| node_of(pod) == Some(name_of(it))));
    for object in evicted.chain(nodes.iter().copied()) {
        let (path, at_once) = (object_path(object), r#"{"gracePeriodSeconds": 0}"#);
        let reply = api
            .client()
            .send("DELETE", &path, JSON, at_once)
            .expect(&path);
        // The test may have deleted it since it was listed.
        assert!(matches!(reply.status, 200 | 404), "{reply:?}");
    }
}
