//! New nodes for pods that start one by one.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::kinds::MOST_TRIED;
use super::orders::Orders;
use super::search::{MOST_NODES, ScaleUp};
use super::shortage::{Remedy, Shortage, order_of};
use crate::framework::Cycle;
use crate::model::Pod;
use crate::planner::{Assignment, Likeness};

/// The search ends here, well past what is asked for at once.
const MOST_ADDED: usize = 10 * MOST_NODES;

impl ScaleUp {
    pub(super) fn add_for_singles(&mut self, pods: Vec<Arc<Pod>>, orders: &Orders) {
        // Each workload's place in `shortages`, and the new nodes that it uses.
        let mut workloads = HashMap::<_, (usize, BTreeSet<usize>)>::default();
        let mut hopeless = HashSet::default();
        for pod in &pods {
            let id = order_of(&self.rules.both, pod);
            let (place, used) = workloads.entry(id.clone()).or_insert_with(|| {
                let cause = self.cause(pod);
                (self.shortages).push(Shortage::new(&self.rules.both, pod, cause));
                (self.shortages.len() - 1, BTreeSet::new())
            });
            let (cluster, now) = (&self.fork.cluster, self.now);
            let likeness = Likeness::new(
                self.rules.both.profile_for(pod),
                Cycle { cluster, pod, now },
            );
            if hopeless.contains(&likeness) || orders.is_stopped(&id) {
                continue;
            }
            let may_add = used.len() < MOST_NODES && self.added.len() < MOST_ADDED;
            let Some(assignment) = self.place(pod, &id, may_add, orders) else {
                hopeless.insert(likeness);
                continue;
            };
            used.extend(self.take(&assignment));
            self.shortages[*place].remedy = used.first().map(|first| Remedy {
                nodes: used.len(),
                choice: self.kinds[self.added[*first].kind].id.clone(),
                domain: None,
            });
        }
    }

    /// Why the node that an autoscaler counts on does not take the pod.
    fn cause(&mut self, pod: &Pod) -> String {
        let node = self.with_stock_room.get(&pod.uid);
        let node = node.and_then(|it| self.fork.cluster.nodes().id(it));
        self.fork.settings = self.rules.policies.clone();
        let policy = self.fork.attempt(pod, self.now, |attempt| {
            let filters = attempt.filters();
            let policy = |id| Some(filters.all_failing(id).next()?.0);
            // It may have room there for a like pod, and only for that.
            node.into_iter()
                .chain(attempt.nodes().ids())
                .find_map(policy)
        });
        self.fork.settings = self.rules.both.clone();
        match policy {
            Some(name) => format!("{name} refuses the nodes that have room"),
            None => "the free room is held for other pods".to_owned(),
        }
    }

    /// On a node that has been added already, or else on a further one.
    fn place(
        &mut self,
        pod: &Arc<Pod>,
        id: &str,
        may_add: bool,
        orders: &Orders,
    ) -> Option<Assignment> {
        let is_untried = |kind: usize| !orders.has_failed(id, &self.kinds[kind].id);
        let added = self.added.iter().filter(|it| is_untried(it.kind));
        // A pod on a new node may have evened out its spread.
        let existing = self.existing.iter().copied();
        let existing = existing.take_while(|_| pod.spec.has_hard_rules_between_pods());
        let open = existing.chain(added.map(|it| it.id)).collect();
        let mut kinds = Vec::from_iter(0..self.kinds.len());
        kinds.retain(|&it| may_add && is_untried(it) && self.kinds[it].suits(pod));
        kinds.sort_by_key(|&it| orders.choice(id) != Some(&self.kinds[it].id));
        kinds.truncate(MOST_TRIED);
        self.first_fit(pod, open).or_else(|| {
            let on_new = |kind| self.with_nodes([kind], true, |this, new| this.first_fit(pod, new));
            kinds.into_iter().find_map(on_new)
        })
    }
}
