//! Saying what a gang that has no plan is short of.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::fill::{Filling, Manner};
use super::topology::{domains, total};
use super::{Cause, GangPlanner, Obstacle};
use crate::cluster::{Cluster, NodeId};
use crate::framework::{Failure, kept_for};
use crate::planner::Attempt;
use crate::planner::victims::{OTHER_QUEUES, spares_other_queue};

impl GangPlanner<'_> {
    /// For a gang that does not fit: how near it comes.
    pub(super) fn shortage(&mut self, cluster: &mut Cluster) -> Obstacle {
        const DOMAINS_TRIED: usize = 3;
        let (gang, label) = (Some(self.gang.id.clone()), self.gang.required.clone());
        if self.filler.is_spent() {
            let cause = Cause::TooCostly;
            return Obstacle { gang, cause };
        }
        let mut domains = domains(cluster.nodes(), label.as_slice(), &self.nodes);
        if domains.len() > DOMAINS_TRIED {
            let room = self.room(cluster);
            domains.sort_by_cached_key(|nodes| Reverse(total(&room.likely, nodes)));
        }
        let tried = domains.iter().take(DOMAINS_TRIED).map(|nodes| {
            let mut cluster = cluster.transaction();
            let mut filling = Filling::new(&self.members);
            self.filler
                .fill(&mut cluster, &mut filling, nodes, Manner::BestScore);
            let judge = |it: Attempt| chief_reason(it, nodes);
            let next = filling.left.first();
            let reason = next.map(|it| {
                self.filler
                    .attempt(&mut cluster, &it.pod, nodes.len(), judge)
            });
            let value = |label| cluster.nodes().get(nodes[0])?.labels.get(label).cloned();
            let reason = reason.map(|it| it.unwrap_or_else(|failure| failure.to_string().into()));
            let room = filling.assignments.len();
            (Reverse(room), label.as_ref().and_then(value), reason)
        });
        let (Reverse(room), domain, reason) = tried.min().unwrap_or_default();
        let mut reason = reason.unwrap_or("no node is left to try".into());
        if let Some(kept) = self.kept_room_in_the_way(cluster) {
            reason = kept;
        } else if spares_other_queue(cluster, &self.gang.waiting[0], self.nodes.iter().copied()) {
            reason = format!("{reason}; {OTHER_QUEUES}").into();
        }
        let cause = Cause::NoRoom {
            needed: self.gang.needed,
            room,
            label,
            domain,
            reason,
        };
        Obstacle { gang, cause }
    }

    /// The reason, if the gang would fit but for the room that is kept for others.
    fn kept_room_in_the_way(&mut self, cluster: &mut Cluster) -> Option<Cow<'static, str>> {
        let kept = cluster
            .nominations()
            .filter_map(|(pod, _)| Some((cluster.keeper_of(pod)?.clone(), pod.uid.clone())));
        let kept = Vec::from_iter(kept);
        let first = kept.iter().map(|(gang, _)| gang).min()?;
        let mut cluster = cluster.transaction();
        kept.iter()
            .for_each(|(_, uid)| cluster.withdraw_nomination(uid));
        self.arrange(&mut cluster).map(|_| kept_for(first).into())
    }
}

/// The commonest reason of those nodes that only lack room, or else of any.
fn chief_reason(attempt: Attempt, nodes: &[NodeId]) -> Result<Cow<'static, str>, Failure> {
    let (filters, mut counts) = (attempt.filters(), BTreeMap::<_, usize>::new());
    let (spec, mut nodes) = (&attempt.cycle().pod.spec, nodes.to_vec());
    let is_host = |id: &NodeId| {
        (attempt.nodes().get(*id)).is_some_and(|it| spec.node_affinity.required.matches(it))
    };
    // That the other nodes are not its host says nothing.
    if spec.pinned_by_kueue.is_some() && nodes.iter().any(is_host) {
        nodes.retain(is_host);
    }
    let screened = filters.screen(nodes)?;
    for (_, rejection) in filters.rejections(&screened) {
        for reason in rejection.reasons {
            *counts.entry((rejection.resolvable, reason)).or_default() += 1;
        }
    }
    let chief = counts
        .into_iter()
        .max_by_key(|((resolvable, _), count)| (*resolvable, *count));
    Ok(chief.map(|((_, reason), _)| reason).unwrap_or_default())
}
