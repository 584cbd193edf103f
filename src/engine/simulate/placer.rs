//! Placing one pod after another, each on the best of all nodes.

use std::borrow::Cow;
use std::sync::Arc;

use super::Sandbox;
use crate::cluster::NodeId;
use crate::engine::Settings;
use crate::engine::explain::summary;
use crate::framework::{Cycle, Failure, Filters, Profile, Rejection, Scope};
use crate::model::{Pod, Sym};

/// A pod that names its node passes the scheduler by. The kubelet checks only these.
const KUBELET_CHECKS: [&str; 4] = ["NodeName", "NodeAffinity", "NodePorts", "NodeResourcesFit"];

pub struct Placer {
    settings: Arc<Settings>,
    /// The nodes that are not drained, by name, so that a tie goes to the first name.
    open: Vec<NodeId>,
    memo: Option<Memo>,
}

/// Replicas score alike, so the scorers that look at each node alone run again only for the
/// nodes that have taken a pod since.
struct Memo {
    pod: Arc<Pod>,
    local: Profile,
    others: Profile,
    /// Of `local`, by node id.
    totals: Vec<i64>,
    stale: Vec<NodeId>,
}

impl Memo {
    fn new(profile: &Profile, pod: &Arc<Pod>, open: &[NodeId], id_limit: usize) -> Self {
        let (local, others) = (profile.scorers.iter().cloned())
            .partition(|(enabled, _)| enabled.plugin.scores_each_node_alone());
        let only = |scorers| Profile {
            scorers,
            ..Profile::default()
        };
        Self {
            pod: pod.clone(),
            local: only(local),
            others: only(others),
            totals: vec![0; id_limit],
            stale: open.to_vec(),
        }
    }

    fn serves(&self, pod: &Pod) -> bool {
        let (own, other) = (&self.pod.spec, &pod.spec);
        (&own.scheduler_name, &own.demand, &own.images)
            == (&other.scheduler_name, &other.demand, &other.images)
    }

    fn best(&mut self, cycle: Cycle, feasible: &[NodeId]) -> Result<Option<NodeId>, Failure> {
        let fresh = self.local.totals(cycle, &self.stale)?;
        for (id, total) in self.stale.drain(..).zip(fresh) {
            self.totals[id.index()] = total;
        }
        let others = self.others.totals(cycle, feasible)?;
        let (mut best, mut highest) = (None, i64::MIN);
        for (&id, total) in feasible.iter().zip(others) {
            let total = total + self.totals[id.index()];
            if total > highest {
                (best, highest) = (Some(id), total);
            }
        }
        Ok(best)
    }
}

impl Placer {
    pub fn new(sandbox: &Sandbox, drained: &[NodeId]) -> Self {
        let nodes = sandbox.engine.cluster.nodes();
        let is_open = |id: &NodeId| drained.binary_search(id).is_err();
        let mut open: Vec<_> = nodes.ids().filter(is_open).collect();
        open.sort_by_key(|&id| nodes.name(id));
        Self {
            settings: sandbox.engine.settings.clone(),
            open,
            memo: None,
        }
    }

    pub fn open(&self) -> &[NodeId] {
        &self.open
    }

    /// Gives the pod its room, volumes and devices, and returns the node.
    pub fn place(&mut self, sandbox: &mut Sandbox, pod: &Arc<Pod>) -> Option<Sym> {
        let settings = self.settings.clone();
        let profile = settings.profile(&pod.spec.scheduler_name);
        let (cluster, now) = (&sandbox.engine.cluster, sandbox.now);
        let cycle = Cycle { cluster, pod, now };
        let node = self.choose(profile, cycle, pod).ok()??;
        let name = cluster.nodes().name(node).clone();
        let taken: Vec<_> = (profile.filters.iter())
            .flat_map(|enabled| enabled.plugin.take(cycle, node))
            .collect();
        sandbox.apply(taken);
        // The result is the cluster once all has settled, so no pod counts as still starting.
        let mut placed = pod.placed_on(name.clone(), now);
        (placed.status.ready, placed.status.has_been_ready) = (true, true);
        sandbox.engine.cluster.assume(Arc::new(placed));
        if let Some(memo) = &mut self.memo {
            memo.stale.push(node);
        }
        Some(name)
    }

    fn choose(
        &mut self,
        profile: &Profile,
        cycle: Cycle,
        pod: &Arc<Pod>,
    ) -> Result<Option<NodeId>, Failure> {
        let profile = &*judging(profile, pod);
        let filters = Filters::new(profile, cycle, Scope::Everything)?;
        let feasible = filters.screen(self.open.clone())?.feasible;
        if feasible.len() < 2 {
            return Ok(feasible.first().copied());
        }
        self.memo.take_if(|memo| !memo.serves(pod));
        let id_limit = cycle.cluster.nodes().id_limit();
        let new = || Memo::new(profile, pod, &self.open, id_limit);
        self.memo.get_or_insert_with(new).best(cycle, &feasible)
    }

    /// kube-scheduler's message for a pod that was not placed.
    pub fn why_not(&self, sandbox: &Sandbox, pod: &Pod) -> String {
        let profile = judging(self.settings.profile(&pod.spec.scheduler_name), pod);
        let (cluster, now) = (&sandbox.engine.cluster, sandbox.now);
        let cycle = Cycle { cluster, pod, now };
        let message = Filters::new(&profile, cycle, Scope::Everything).and_then(|filters| {
            let screened = filters.screen(self.open.clone())?;
            if !screened.feasible.is_empty() {
                profile.totals(cycle, &screened.feasible)?;
            }
            let nodes = cluster.nodes().count();
            let rejections = filters.rejections(&screened).map(|(_, one)| one);
            let drained = std::iter::repeat_n(
                Rejection::unresolvable("node(s) were drained"),
                nodes - self.open.len(),
            );
            Ok(summary(
                nodes,
                filters.rejects_pod(),
                rejections.chain(drained),
            ))
        });
        message.unwrap_or_else(|failure| format!("the pod cannot be judged: {failure}"))
    }
}

fn judging<'a>(profile: &'a Profile, pod: &Pod) -> Cow<'a, Profile> {
    let mut profile = Cow::Borrowed(profile);
    if pod.node_name.is_some() {
        let Profile {
            pre_filters,
            filters,
            ..
        } = profile.to_mut();
        for list in [pre_filters, filters] {
            list.retain(|enabled| KUBELET_CHECKS.contains(&enabled.name));
        }
    }
    profile
}
