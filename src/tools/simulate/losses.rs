//! Trying the loss of each zone, rack or node in turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use foldhash::HashSet;
use serde::Serialize;

use crate::cluster::{NodeId, Nodes};
use crate::model::{Sym, did_you_mean, misspelled};
use crate::sandbox::{ControllerManager, OnProgress, Origin, Sandbox, Scheduler, existing_pods};
use crate::workload::Workload;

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
    let mut results = Vec::new();
    for (value, lost) in &domains {
        let lose = |sandbox: &mut Sandbox, may_sample: bool| {
            let surviving = open.iter().filter(|id| lost.binary_search(id).is_err());
            let mut scheduler = Scheduler::new(surviving.copied().collect(), sandbox.now);
            let samples = may_sample && scheduler.start_sampling();
            let pods = Vec::from_iter(sandbox.drain(lost).into_iter().map(|it| it.replacement));
            let (fork, displaced) = (&mut sandbox.fork, pods.len());
            let left = scheduler.schedule(fork, pods, |_, _| ());
            let own = left.iter().filter(|it| of_input.contains(&it.pod.uid));
            let loss = Loss {
                value: value.clone(),
                nodes: lost.len(),
                displaced,
                left_over: left.len(),
                input_left_over: own.count(),
                pod: left.first().map(|it| it.pod.to_string()),
                summary: (left.first()).map(|it| scheduler.why_not(fork, it, drained + lost.len())),
            };
            (loss, samples)
        };
        let mut trial = |may_sample| sandbox.trying(|it| lose(it, may_sample), |_| false);
        // A failure is reported only if scoring all nodes fails too, as `--drain` does.
        results.push(match trial(true) {
            (loss, true) if loss.left_over > 0 => trial(false).0,
            (loss, _) => loss,
        });
        progress(results.len(), domains.len());
    }
    results.sort_by_key(|loss| Reverse((loss.left_over, loss.displaced)));
    Ok(Losses {
        label: label.to_owned(),
        worst: results[0].value.clone(),
        results,
    })
}
