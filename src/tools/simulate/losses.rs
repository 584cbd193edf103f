//! Trying the loss of each zone, rack or node in turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::cluster::{NodeId, Nodes};
use crate::framework::Profile;
use crate::model::{Pod, Resources, Sym, did_you_mean, misspelled};
use crate::planner::{Attempt, attempt};
use crate::sandbox::{ControllerManager, OnProgress, Origin, Sandbox, Scheduler, existing_pods};
use crate::workload::Workload;

/// Saying why a pod is left over takes a look at every node, so only the worst losses do.
const MAX_EXPLAINED: usize = 100;

#[derive(Serialize)]
pub struct Losses {
    pub label: String,
    /// The value whose loss leaves most pods over, else moves most.
    pub worst: Sym,
    /// The worst first.
    pub results: Vec<Loss>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub value: Sym,
    pub nodes: usize,
    /// The pods that need another node.
    pub displaced: usize,
    pub left_over: usize,
    /// Those of them that belong to the input's workloads.
    pub input_left_over: usize,
    /// The first pod that is left over, and why.
    pub pod: Option<String>,
    pub summary: Option<String>,
}

/// The `open` nodes by their value of the label, each list sorted.
fn domains(
    nodes: &Nodes,
    open: &[NodeId],
    label: &str,
) -> anyhow::Result<BTreeMap<Sym, Vec<NodeId>>> {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for id in BTreeSet::from_iter(open.iter().copied()) {
        if let Some(value) = nodes.get(id).and_then(|node| node.labels.get_str(label)) {
            domains.entry(value.clone()).or_default().push(id);
        }
    }
    if domains.is_empty() {
        let labels = nodes.iter().flat_map(|(_, node)| node.labels.iter());
        let keys = BTreeSet::from_iter(labels.map(|(key, _)| key.as_str()));
        let in_full = keys.iter().rfind(|it| it.ends_with(&format!("/{label}")));
        let hint = did_you_mean(in_full.copied().or_else(|| misspelled(label, keys)));
        bail!("--lose-each {label}: no node has that label{hint}");
    }
    Ok(domains)
}

/// A loss frees no room on the other nodes. So on a full cluster, the few nodes that have room
/// for a pod are found once, and not anew for each loss.
#[derive(Default)]
struct NodesWithRoom(HashMap<Resources, Option<Vec<NodeId>>>);

impl NodesWithRoom {
    /// `None` if they are many, or if some profile does not go by requests. To be asked before any pod is placed.
    fn few_for(
        &mut self,
        sandbox: &mut Sandbox,
        pod: &Pod,
        open: &[NodeId],
    ) -> Option<&Vec<NodeId>> {
        let find = || {
            let by_requests = |it: &Profile| it.keeping_filters(|it| it.name == "NodeResourcesFit");
            let mut fitting = HashSet::default();
            for profile in sandbox.fork.settings.profiles.iter().map(by_requests) {
                let on_any =
                    |it: Attempt| it.filters().ignoring_nominations().screen(open.to_vec());
                fitting.extend(
                    attempt(
                        &mut sandbox.fork.cluster,
                        &profile,
                        pod,
                        sandbox.now,
                        on_any,
                    )
                    .ok()?
                    .feasible,
                );
            }
            let is_few = fitting.len() <= open.len() / 4;
            is_few.then(|| {
                open.iter()
                    .copied()
                    .filter(|it| fitting.contains(it))
                    .collect()
            })
        };
        self.0
            .entry(pod.spec.demand.to_fit.clone())
            .or_insert_with(find)
            .as_ref()
    }
}

/// Leaves the sandbox as it is. `workloads` are the input's.
pub fn lose_each(
    sandbox: &mut Sandbox,
    manager: &ControllerManager,
    label: &str,
    workloads: &[Workload],
    progress: OnProgress,
) -> anyhow::Result<Losses> {
    let (nodes, open) = (sandbox.nodes(), &manager.scheduler.open);
    let (domains, drained) = (domains(nodes, open, label)?, nodes.count() - open.len());
    let existing = existing_pods(workloads, nodes.ids().flat_map(|id| nodes.pods(id)));
    let created = (manager.pods.iter()).filter(|it| !matches!(it.origin, Origin::Evicted(_)));
    let of_input = (existing.iter().flatten()).chain(created.flat_map(|it| &it.pod));
    let of_input: HashSet<_> = of_input.map(|pod| &pod.uid).collect();
    let mut room = NodesWithRoom::default();
    // Says too whether only a sample of the nodes was scored.
    let mut lose = |sandbox: &mut Sandbox, value: &Sym, may_sample: bool, says_why: bool| {
        let lost = &domains[value];
        let survives = |id: &NodeId| lost.binary_search(id).is_err();
        let mut scheduler =
            Scheduler::new(open.iter().copied().filter(survives).collect(), sandbox.now);
        let samples = may_sample && scheduler.start_sampling();
        let pods = Vec::from_iter(sandbox.drain(lost).into_iter().map(|it| it.replacement));
        for pod in &pods {
            if let Some(few) = room.few_for(sandbox, pod, open) {
                let surviving = || few.iter().copied().filter(survives).collect();
                (scheduler.with_room.entry(pod.spec.demand.to_fit.clone()))
                    .or_insert_with(surviving);
            }
        }
        let (fork, displaced) = (&mut sandbox.fork, pods.len());
        let left = scheduler.schedule(fork, pods, |_, _| ());
        let own = left.iter().filter(|it| of_input.contains(&it.pod.uid));
        let explained = left.first().filter(|_| says_why);
        let loss = Loss {
            value: value.clone(),
            nodes: lost.len(),
            displaced,
            left_over: left.len(),
            input_left_over: own.count(),
            pod: left.first().map(|it| it.pod.to_string()),
            summary: explained.map(|it| scheduler.why_not(fork, it, drained + lost.len())),
        };
        (loss, samples)
    };
    let mut trial = |value: &Sym, may_sample, says_why| {
        sandbox.trying(|it| lose(it, value, may_sample, says_why), |_| false)
    };
    let mut results = Vec::new();
    for value in domains.keys() {
        // A failure is reported only if scoring all nodes fails too, as `--drain` does.
        results.push(match trial(value, true, false) {
            (loss, true) if loss.left_over > 0 => trial(value, false, false).0,
            (loss, _) => loss,
        });
        progress(results.len(), domains.len());
    }
    results.sort_by_key(|loss| Reverse((loss.left_over, loss.displaced)));
    for loss in results
        .iter_mut()
        .take(MAX_EXPLAINED)
        .filter(|it| it.left_over > 0)
    {
        *loss = trial(&loss.value, false, true).0;
    }
    Ok(Losses {
        label: label.to_owned(),
        worst: results[0].value.clone(),
        results,
    })
}
