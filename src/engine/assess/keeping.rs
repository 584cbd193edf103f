//! Keeping room for a gang that has waited long.

use foldhash::HashSet;
use jiff::Timestamp;

use super::finding::Finding;
use crate::cluster::NodeId;
use crate::engine::queue::{Rank, State, Unit};
use crate::engine::state::Engine;
use crate::planner::gang::{Gang, RoomToKeep};

impl Engine {
    pub(in crate::engine) fn keeps_room_from(&self, rank: Rank) -> Option<Timestamp> {
        let rules = self.settings.gang_rules(&self.queue[rank].pod)?;
        Some(rank.waits_since? + rules.keep_room_after)
    }

    /// When it stalls, and when it gets firm.
    pub(in crate::engine) fn kept_room_changes_at(
        &self,
        rank: Rank,
    ) -> Option<[Option<Timestamp>; 2]> {
        let unit = &self.queue[rank];
        let rules = self.settings.gang_rules(&unit.pod)?;
        let (keeping, after) = (&unit.gang.as_ref()?.keeping, rules.keep_room_after);
        Some([keeping.stalls_at(after), keeping.gets_firm_at(after)])
    }

    pub(super) fn keep_room(
        &mut self,
        rank: Rank,
        gang: &Gang,
        open: Vec<NodeId>,
        now: Timestamp,
    ) -> Finding {
        let is_due = gang.missing > 0 && self.keeps_room_from(rank).is_some_and(|at| now >= at);
        let Some(rules) = self
            .settings
            .gang_rules(&self.queue[rank].pod)
            .filter(|_| is_due)
        else {
            return Finding::Nothing;
        };
        if self.must_wait_to_keep_room(rank) {
            return Finding::Later;
        }
        let is_keeping = matches!(self.queue[rank].state(), State::KeepingRoom(_));
        let Some(waiting) = &mut self.queue[rank].gang else {
            return Finding::Nothing;
        };
        if !is_keeping {
            waiting.keeping.wait_for(&self.cluster, &[], now);
        }
        waiting
            .keeping
            .observe(&self.cluster, rules.keep_room_after, now);
        let keeping = |rank: Rank| Some(&self.queue[rank].gang.as_ref()?.keeping);
        let all = self.queue.gangs().into_iter().filter_map(keeping);
        let mut lasting = keeping(rank).map(|it| it.lasting(all)).unwrap_or_default();
        lasting.retain(|it| self.cluster.placed(it).is_some());
        let moves_pods = self.settings.moves_pods();
        let found = self.with_planner((rank, gang), open, &[], now, |planner, cluster, victims| {
            planner.room_to_keep(cluster, victims, lasting, moves_pods)
        });
        if let Some(waiting) = &mut self.queue[rank].gang {
            let (awaited, behind) = match &found {
                RoomToKeep::Found(plan, _) => (&plan.victims[..], None),
                RoomToKeep::Behind(other) => (&[][..], Some(other.clone())),
                RoomToKeep::Nowhere => (&[][..], None),
            };
            waiting.keeping.wait_for(&self.cluster, awaited, now);
            waiting.keeping.behind = behind;
        }
        let RoomToKeep::Found(plan, free_by) = found else {
            return Finding::Nothing;
        };
        // It takes no room for which another unit has evicted.
        let cleared = self.queue.iter().filter_map(|(_, it)| it.state().cleared());
        let cleared = HashSet::from_iter(cleared.flat_map(|it| it.iter().map(|it| &it.node)));
        match plan.assignments.iter().any(|it| cleared.contains(&it.node)) {
            true => Finding::Later,
            false => Finding::KeepRoom(plan, free_by),
        }
    }

    fn must_wait_to_keep_room(&self, rank: Rank) -> bool {
        let is_keeping = |unit: &Unit| matches!(unit.state(), State::KeepingRoom(_));
        let has_turn = |unit: &Unit| {
            let behind = unit.gang.as_ref().and_then(|it| it.keeping.behind.as_ref());
            matches!(unit.state(), State::Waiting)
                && behind.is_some_and(|it| {
                    !self
                        .queue
                        .gang(it)
                        .is_some_and(|it| is_keeping(&self.queue[it]))
                })
        };
        self.queue.ahead_of(rank).any(|(_, ahead)| {
            // Kept room counts before its pods have ended, so it could fill the node of a pod that
            // has just been woken for it.
            matches!(
                ahead.state(),
                State::Requeued(..) | State::Scheduling(Some(_))
            ) || (has_turn(ahead) && !is_keeping(&self.queue[rank]))
        })
    }
}
