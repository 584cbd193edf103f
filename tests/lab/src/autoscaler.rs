//! A stand-in for the scale-down of cluster-autoscaler and Karpenter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Api;
use crate::objects::{name_of, node_of};

/// Once a period it removes, all at once, the nodes whose pods fit on the others by their cpu requests,
/// if that held in the last period too. Like the real ones, it knows no rule of an extender's.
pub struct Autoscaler {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Autoscaler {
    pub const PERIOD: Duration = Duration::from_secs(2);
    /// The annotations of a pod that each of the two leaves alone.
    pub const OPT_OUTS: [(&str, &str); 2] = [
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        ("karpenter.sh/do-not-disrupt", "true"),
    ];

    pub fn start(api: &Api, opt_out: (&'static str, &'static str)) -> Autoscaler {
        let (api, (stop, stopped)) = (api.clone(), channel());
        let thread = std::thread::spawn(move || {
            let mut unneeded = BTreeSet::new();
            while stopped.recv_timeout(Self::PERIOD) == Err(RecvTimeoutError::Timeout) {
                let (nodes, pods) = (api.list("/api/v1/nodes"), api.pods());
                let before = std::mem::replace(&mut unneeded, removable(&nodes, &pods, opt_out));
                let due = BTreeSet::from_iter(before.intersection(&unneeded).map(String::as_str));
                let nodes = Vec::from_iter(nodes.iter().filter(|it| due.contains(name_of(it))));
                let taint =
                    json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
                for node in &nodes {
                    api.patch(node, json!({"spec": {"taints": [taint]}}));
                }
                let evicted = pods
                    .iter()
                    .filter(|it| node_of(it).is_some_and(|it| due.contains(it)));
                evicted.chain(nodes).for_each(|it| api.delete(it));
            }
        });
        Autoscaler {
            stop: Some(stop),
            thread: Some(thread),
        }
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

fn millicores(quantity: &Value) -> i64 {
    let text = quantity.as_str().unwrap_or("0");
    let (digits, factor) = text.strip_suffix('m').map_or((text, 1000), |it| (it, 1));
    factor * digits.parse::<i64>().expect("whole CPUs or millicores")
}

/// The emptiest nodes first. The last one always stays.
fn removable(nodes: &[Value], pods: &[Value], (key, value): (&str, &str)) -> BTreeSet<String> {
    let room = |node| {
        (
            name_of(node),
            (
                millicores(&node["status"]["allocatable"]["cpu"]),
                Vec::new(),
            ),
        )
    };
    let (mut rooms, mut pinned) = (BTreeMap::from_iter(nodes.iter().map(room)), BTreeSet::new());
    for pod in pods {
        if let Some((free, requests)) = node_of(pod).and_then(|it| rooms.get_mut(it)) {
            let request = millicores(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]);
            *free -= request;
            requests.push(request);
            pinned.extend(node_of(pod).filter(|_| pod["metadata"]["annotations"][key] == value));
        }
    }
    let mut order = Vec::from_iter(rooms.keys().copied().filter(|it| !pinned.contains(it)));
    order.sort_by_key(|name| -rooms[name].0);
    order.retain(|name| {
        let mut rest = rooms.clone();
        let (_, requests) = rest.remove(name).expect("a node");
        let fits = !rest.is_empty()
            && requests.into_iter().all(|request| {
                let room = rest.values_mut().find(|(free, _)| *free >= request);
                let Some((free, requests)) = room else {
                    return false;
                };
                *free -= request;
                requests.push(request);
                true
            });
        if fits {
            rooms = rest;
        }
        fits
    });
    order.into_iter().map(str::to_owned).collect()
}
