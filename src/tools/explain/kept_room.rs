//! The room that a server would be keeping for gangs. Nothing in the cluster records it, so it is worked out again.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::KeptRoom;
use crate::engine::Fork;
use crate::planner::gang::{Gang, GangPlanner, RoomToKeep};

/// Nominates the members of the gangs that have waited long, as the server does.
pub fn keep_room(fork: &mut Fork, now: Timestamp) {
    let Fork {
        settings,
        cluster,
        victims,
    } = fork;
    let is_due = |gang: &Gang| {
        let first = &gang.waiting[0];
        let wait = gang.waits_since().zip(settings.gang_rules(first));
        gang.missing > 0
            && settings.serves(&first.spec.scheduler_name)
            && wait.is_some_and(|(since, rules)| now >= since + rules.keep_room_after)
    };
    let ids = BTreeSet::from_iter(cluster.gangs().unbound.gangs());
    let count = |id| Gang::count(cluster, Gang::unplaced(cluster, id), now).ok();
    let mut gangs = Vec::from_iter(ids.into_iter().filter_map(count).filter(is_due));
    gangs.sort_by_cached_key(|it| {
        let urgency = Reverse((it.priority(), it.is_partly_bound()));
        (urgency, cluster.share_of(&it.waiting[0]), it.waits_since())
    });
    for gang in &gangs {
        let (profile, nodes) = (
            settings.profile_for(&gang.waiting[0]),
            cluster.nodes().ids().collect(),
        );
        let mut planner = GangPlanner::new(cluster, profile, gang, nodes, now);
        let found =
            planner.room_to_keep(cluster, victims, HashSet::default(), settings.moves_pods());
        if let RoomToKeep::Found(plan, free_by) = found
            && !plan.victims.is_empty()
        {
            plan.assignments.iter().for_each(|it| it.nominate(cluster));
            cluster.keep_room(
                &gang.id,
                KeptRoom {
                    free_by,
                    is_firm: false,
                },
            );
        }
    }
}
