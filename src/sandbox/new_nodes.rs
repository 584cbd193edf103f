//! Adding nodes that are like fresh ones of another's kind, with the pods that every node runs.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use serde_json::Value;

use super::copy::Sandbox;
use crate::cluster::NodeId;
use crate::model::{Node, Pod, Sym, WorkloadName};
use crate::workload::{NodeTemplate, Part, Workload, WorkloadKind};

/// As many as Kubernetes supports in one cluster.
pub const MOST_NEW_NODES: usize = 5000;

/// A Ready pod like this one.
pub fn daemon_on(daemon: &Pod, node: &Sym, now: Timestamp) -> Arc<Pod> {
    let mut copy = daemon.placed_on(node.clone(), now);
    copy.uid = format!("{}/{node}", daemon.uid).into();
    copy.name = format!("{}-{node}", daemon.name).into();
    (copy.status.ready, copy.status.has_been_ready) = (true, true);
    Arc::new(copy)
}

/// The least number of new nodes, from 1 to `most`, that is enough.
pub fn fewest<E>(
    most: usize,
    mut is_enough: impl FnMut(usize) -> Result<bool, E>,
) -> Result<Option<usize>, E> {
    let (mut too_few, mut enough) = (0, 1);
    while !is_enough(enough)? {
        if enough >= most {
            return Ok(None);
        }
        (too_few, enough) = (enough, most.min(2 * enough));
    }
    while enough - too_few > 1 {
        match too_few.midpoint(enough) {
            count if is_enough(count)? => enough = count,
            count => too_few = count,
        }
    }
    Ok(Some(enough))
}

impl Sandbox<'_> {
    /// The input's own DaemonSets are left to make their pods themselves. Returns the new nodes.
    pub fn add_nodes(
        &mut self,
        count: usize,
        like: &str,
        input: &[Workload],
    ) -> anyhow::Result<Vec<NodeId>> {
        let model =
            (self.nodes().named(like).cloned()).ok_or_else(|| self.no_such_node("--like", like))?;
        let template = NodeTemplate::like(&model, &self.inventory.objects);
        let (daemon_sets, other_daemons) = self.daemons(&model, input);
        let names = (1..).map(|number| Sym::new(&format!("{like}-new-{number}")));
        let unused = names.filter(|name| self.nodes().id(name).is_none());
        let names = Vec::from_iter(unused.take(count));
        for name in &names {
            template.objects(name)?.iter().for_each(|it| self.add(it));
            let Some(node) = self.nodes().named(name).cloned() else {
                continue;
            };
            let selecting = daemon_sets.iter().filter(|it| it.runs_on(&node));
            for daemon in selecting.map(|it| &it.model).chain(&other_daemons) {
                self.fork
                    .cluster
                    .apply(daemon_on(daemon, name, self.now).into());
            }
        }
        Ok(names.iter().filter_map(|it| self.nodes().id(it)).collect())
    }

    /// The cluster's DaemonSets whose templates are known; and the pods on `model` that are static
    /// or belong to other DaemonSets.
    fn daemons(&self, model: &Node, input: &[Workload]) -> (Vec<Workload>, Vec<Arc<Pod>>) {
        const KIND: WorkloadKind = WorkloadKind::DaemonSet;
        let mut seen: HashSet<_> = input.iter().map(|it| it.source.clone()).collect();
        let known = |object: &Value| {
            let name = WorkloadName::from_metadata(KIND.name(), &object["metadata"]);
            Workload::check(KIND, &object.to_string()).ok()?;
            let part = Part::whole(KIND, object.clone());
            let workload = Workload::new(name.clone(), part, &self.inventory.defaults).ok()?;
            seen.insert(name).then_some(workload)
        };
        let objects = self.inventory.related_of(KIND.name());
        let daemon_sets = objects.filter_map(known).collect();
        let is_for_model = |pod: &Pod| match &pod.node_name {
            Some(name) => *name == model.name,
            None => pod.spec.node_affinity.required.matches(model),
        };
        let is_first = |pod: &&Arc<Pod>| {
            let owner = WorkloadName::of(pod);
            owner.kind.as_str() == "Node" || seen.insert(owner)
        };
        let pods = self.inventory.pods().map(|(pod, _)| pod);
        let daemons = pods.filter(|pod| pod.belongs_to_node() && is_for_model(pod));
        (daemon_sets, daemons.filter(is_first).cloned().collect())
    }
}
