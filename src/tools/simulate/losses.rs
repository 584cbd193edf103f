//! Trying the loss of each zone, rack or node in turn.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Serialize;

use super::queue::Queue;
use super::quota::Quotas;
use super::rollout::existing_pods;
use super::scheduler::{SAMPLE, Scheduler};
use super::{Progress, Sandbox, SimulateError, Workload};
use crate::cluster::NodeId;
use crate::model::{Sym, Uid, misspelled};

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

/// The open nodes by their value of the label.
fn domains(
    sandbox: &Sandbox,
    scheduler: &Scheduler,
    label: &str,
) -> Result<BTreeMap<Sym, Vec<NodeId>>, SimulateError> {
    let (nodes, mut domains) = (sandbox.fork.cluster.nodes(), BTreeMap::<_, Vec<_>>::new());
    for &id in scheduler.open() {
        if let Some(value) = nodes.get(id).and_then(|node| node.labels.get_str(label)) {
            domains.entry(value.clone()).or_default().push(id);
        }
    }
    if domains.is_empty() {
        let keys: HashSet<_> = nodes
            .iter()
            .flat_map(|(_, node)| node.labels.iter())
            .map(|(key, _)| key.as_str())
            .collect();
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        let ending = format!("/{label}");
        let hint = (keys
            .iter()
            .rev()
            .copied()
            .find(|key| key.ends_with(&ending)))
        .or_else(|| misspelled(label, keys.iter().copied()));
        let hint = hint.map_or_else(String::new, |key| format!("; did you mean {key}?"));
        return Err(SimulateError::NoSuchLabel(label.to_owned(), hint));
    }
    domains.values_mut().for_each(|ids| ids.sort_unstable());
    Ok(domains)
}

/// Leaves the sandbox as it is. `workloads` are the input's, and `created` the pods made for them.
pub fn lose_each(
    sandbox: &mut Sandbox,
    scheduler: &Scheduler,
    label: &str,
    workloads: &[Workload],
    created: impl Iterator<Item = Uid>,
    progress: Progress,
) -> Result<Losses, SimulateError> {
    let (domains, nodes) = (
        domains(sandbox, scheduler, label)?,
        sandbox.fork.cluster.nodes(),
    );
    let own = existing_pods(workloads, nodes.ids().flat_map(|id| nodes.pods(id)));
    let own: HashSet<_> = own
        .iter()
        .flatten()
        .map(|pod| pod.uid.clone())
        .chain(created)
        .collect();
    let mut results = Vec::new();
    for (value, lost) in &domains {
        let mut trial = |samples| {
            sandbox.trying(|sandbox| {
                lose(sandbox, scheduler.without(lost), samples, value, lost, &own)
            })
        };
        let mut loss = trial(true)?;
        // A failure is reported only if scoring all nodes fails too, as `--drain` does.
        if loss.left_over > 0 && scheduler.open().len() - lost.len() > SAMPLE {
            loss = trial(false)?;
        }
        results.push(loss);
        progress(results.len(), domains.len());
    }
    results.sort_by_key(|loss| Reverse((loss.left_over, loss.displaced)));
    Ok(Losses {
        label: label.to_owned(),
        worst: results
            .first()
            .map(|loss| loss.value.clone())
            .unwrap_or_default(),
        results,
    })
}

fn lose(
    sandbox: &mut Sandbox,
    mut scheduler: Scheduler,
    samples: bool,
    value: &Sym,
    lost: &[NodeId],
    own: &HashSet<Uid>,
) -> Result<Loss, SimulateError> {
    if samples {
        scheduler.start_sampling();
    }
    let (evicted, mut queue) = (
        sandbox.drain(lost)?,
        Queue::new(scheduler, Quotas::default()),
    );
    let homeless = evicted.iter().map(|pod| {
        (
            Arc::new(pod.replacement()),
            pod.node_name.clone().unwrap_or_default(),
        )
    });
    queue.add_homeless(homeless.collect());
    queue.place_all(sandbox, &|_, _| ())?;
    let unplaced: Vec<_> = queue.unplaced().collect();
    Ok(Loss {
        value: value.clone(),
        nodes: lost.len(),
        displaced: evicted.len(),
        left_over: unplaced.len(),
        input_left_over: unplaced.iter().filter(|pod| own.contains(&pod.uid)).count(),
        pod: unplaced.first().map(ToString::to_string),
        summary: unplaced.first().map(|pod| queue.why_not(sandbox, pod)),
    })
}
