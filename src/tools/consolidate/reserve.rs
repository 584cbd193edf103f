//! The nodes that a drained cluster needs beyond today's load: for the most pods that its
//! HorizontalPodAutoscalers may ask for, and for the loss of a zone.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::draft::Draft;
use super::sizes::Totals;
use crate::cluster::{NodeId, Nodes};
use crate::model::{Kind, ObjectKey, Pod, Related, Sym, WorkloadName};
use crate::sandbox::{Autoscaler, Sandbox, Scheduler};
use crate::workload::{Part, Workload, WorkloadKind};

/// What becomes of the Node objects of a lost zone.
#[derive(Clone, Copy, PartialEq)]
pub enum LostNodes {
    Deleted,
    /// As in `simulate --lose-each`. A hard spread then still counts the zone.
    Cordoned,
}

/// For each autoscaled workload a pod like its next one, and how many more there may be. The largest come first.
pub fn growth(sandbox: &Sandbox) -> Vec<(Arc<Pod>, u64)> {
    const KIND: &str = Related::AUTOSCALERS.api.kind;
    let autoscalers =
        (sandbox.inventory.related_of(KIND)).filter_map(|it| Autoscaler::read(KIND, it));
    let mut workloads = HashMap::from_iter(autoscalers.map(|it| (it.target, (None, it.most))));
    for (pod, _) in sandbox
        .inventory
        .pods()
        .filter(|(pod, _)| !pod.status.terminating)
    {
        let name = sandbox.inventory.replacer().controllers.workload_of(pod);
        if let Some((newest, more)) = workloads.get_mut(&name) {
            *newest = newest
                .filter(|it: &&Arc<Pod>| it.created > pod.created)
                .or(Some(pod));
            *more = more.saturating_sub(1);
        }
    }
    let next = |(name, (pod, more)): (_, (Option<&Arc<Pod>>, u64))| {
        let mut next = pod
            .map(|it| sandbox.replacement(it))
            .or_else(|| first_pod(sandbox, name))?;
        // A new replica gets claims of its own, which do not exist yet.
        let spec = Arc::make_mut(&mut next.spec);
        (spec.volumes, spec.device_claims, spec.membership) = Default::default();
        Some((Arc::new(next), more))
    };
    let mut all = Vec::from_iter(workloads.into_iter().filter_map(next));
    let whole = Totals::new(sandbox.nodes());
    all.sort_by(|(a, _), (b, _)| {
        whole
            .size_of_pod(b)
            .total_cmp(&whole.size_of_pod(a))
            .then_with(|| a.uid.cmp(&b.uid))
    });
    all
}

/// For a workload that has been scaled to zero.
fn first_pod(sandbox: &Sandbox, name: WorkloadName) -> Option<Pod> {
    let inventory = sandbox.inventory;
    let object = inventory.replacer().controllers.named(&name)?.clone();
    let part = Part::whole(WorkloadKind::named(&name.kind)?, object);
    let workload = Workload::new(name, part, &inventory.defaults).ok()?;
    Some(Pod::clone(&workload.model))
}

/// Keeps further nodes of a plan. The sandbox that it is given has been drained, and stays as it is.
pub struct Reserve<'a> {
    pub draft: &'a mut Draft,
    /// As they were before the plan cordoned any.
    pub nodes: &'a Nodes,
    pub scheduler: &'a mut Scheduler,
    /// Whether it is enough to score a sample of the nodes.
    pub is_estimate: bool,
}

impl Reserve<'_> {
    /// Returns how many of the pods no node could take, whichever stayed.
    pub fn for_growth(&mut self, sandbox: &mut Sandbox, growth: &[(Arc<Pod>, u64)]) -> u64 {
        let grow = |sandbox: &mut Sandbox| {
            self.open(sandbox, self.nodes.ids().collect());
            let mut left_over = 0_u64;
            for (model, more) in growth {
                let reason = |_: &Pod| {
                    format!("it is needed if the workload of pod {model} is scaled to its maximum")
                };
                let fits = |index: &u64| {
                    let uid = format!("{}/{index}", model.uid).into();
                    let pod = Arc::new(Pod {
                        uid,
                        ..Pod::clone(model)
                    });
                    self.place(sandbox, vec![pod], reason).is_empty()
                };
                let placed = (0..*more).take_while(fits).count() as u64;
                left_over = left_over.saturating_add(more - placed);
            }
            left_over
        };
        sandbox.trying(grow, |_| false)
    }

    /// Tries the loss of each zone. Returns the pods that no node could take, whichever stayed.
    pub fn for_each_zone(&mut self, sandbox: &mut Sandbox, how: LostNodes) -> BTreeSet<String> {
        let kept = self.draft.kept.keys();
        let zones = BTreeSet::from_iter(kept.filter_map(|id| self.nodes.get(*id)?.zone()));
        let lose = |zone| sandbox.trying(|it| self.lose(it, zone, how), |_| false);
        zones.into_iter().flat_map(lose).collect()
    }

    fn lose(&mut self, sandbox: &mut Sandbox, zone: &Sym, how: LostNodes) -> Vec<String> {
        let is_lost = |id: &NodeId| self.nodes.get(*id).and_then(|it| it.zone()) == Some(zone);
        let (lost, surviving): (Vec<_>, Vec<_>) = self.nodes.ids().partition(is_lost);
        let mut pods = Vec::from_iter(sandbox.drain(&lost).into_iter().map(|it| it.replacement));
        self.scheduler.shuffle(&mut pods);
        for &id in lost.iter().filter(|_| how == LostNodes::Deleted) {
            let key = ObjectKey::new(Kind::Node, "", self.nodes.name(id), "");
            sandbox.fork.cluster.remove(&key);
        }
        self.open(sandbox, surviving);
        self.place(sandbox, pods, |pod| {
            format!("it is needed for pod {pod} if the zone {zone} is lost")
        })
    }

    /// Lets pods go to these nodes: first to those that stay, and else to those that were drained.
    fn open(&mut self, sandbox: &mut Sandbox, ids: Vec<NodeId>) {
        for node in ids.iter().filter_map(|id| self.nodes.get(*id)) {
            sandbox.fork.cluster.apply(node.clone().into());
        }
        self.draft.divide(ids.into_iter(), self.scheduler);
        if self.is_estimate {
            self.scheduler.start_sampling();
        }
    }

    /// Keeps each node that gets one of the pods. Returns those that found none.
    fn place(
        &mut self,
        sandbox: &mut Sandbox,
        pods: Vec<Arc<Pod>>,
        reason: impl Fn(&Pod) -> String,
    ) -> Vec<String> {
        let left = self.scheduler.schedule(&mut sandbox.fork, pods, |_, it| {
            if let Some(id) =
                (self.nodes.id(&it.node)).filter(|id| !self.draft.kept.contains_key(id))
            {
                self.draft.keep(id, reason(&it.pod));
            }
        });
        left.iter().map(|it| it.pod.to_string()).collect()
    }
}
