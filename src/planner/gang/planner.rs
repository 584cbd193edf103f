//! The planner of one gang. Its methods are in the files beside this one, by topic.

use jiff::Timestamp;

use super::fill::{Filler, Member};
use super::{Gang, Obstacle, topology};
use crate::cluster::{Cluster, NodeId};
use crate::framework::Profile;
use crate::model::{Pod, Uid};
use crate::planner::Assignment;
use crate::planner::attempt::attempt;

/// Every method leaves the cluster as it found it.
pub struct GangPlanner<'a> {
    pub(super) gang: &'a Gang,
    /// The hardest shape first, and each shape in the order of ranks.
    pub(super) members: Vec<Member>,
    pub(super) nodes: Vec<NodeId>,
    pub(super) filler: Filler<'a>,
}

impl<'a> GangPlanner<'a> {
    pub fn new(
        cluster: &mut Cluster,
        profile: &'a Profile,
        gang: &'a Gang,
        mut nodes: Vec<NodeId>,
        now: Timestamp,
    ) -> Self {
        topology::keep_to_own_domain(cluster.nodes(), gang, &mut nodes);
        let mut filler = Filler::new(profile, now);
        Self {
            members: filler.hardest_first(cluster, &gang.waiting, &nodes),
            gang,
            nodes,
            filler,
        }
    }

    /// About how many times it has held a pod against a node.
    pub fn work(&self) -> usize {
        self.filler.work
    }

    /// Nodes for as many members as the gang needs, and for any more that fit.
    pub fn plan(&mut self, cluster: &mut Cluster) -> Result<Vec<Assignment>, Obstacle> {
        let mut cluster = cluster.transaction();
        self.drop_own_nominations(&mut cluster);
        self.arrange(&mut cluster)
            .ok_or_else(|| self.shortage(&mut cluster))
    }

    /// Room that is held for one member must not be in the way of another.
    pub(super) fn drop_own_nominations(&self, cluster: &mut Cluster) {
        for member in &self.gang.waiting {
            cluster.ignore_nomination(&member.uid);
        }
    }
}

/// Whether this member's spread or affinity may fail on its node until other `members` count. All
/// of them are placed.
pub fn depends_on_members(
    cluster: &mut Cluster,
    profile: &Profile,
    pod: &Pod,
    members: &[Uid],
    now: Timestamp,
) -> bool {
    let Some((_, node)) = cluster.placed(&pod.uid) else {
        return false;
    };
    // Affinity fares worst with no other member, and spread with only those of the pod's own domain.
    let spread = pod.spec.spread.iter().filter(|it| it.hard);
    let mut labels = [None]
        .into_iter()
        .chain(spread.map(|it| Some(&it.topology_key)));
    labels.any(|label| {
        let mut cluster = cluster.transaction();
        let topology = label.map(|it| cluster.nodes().topology(it));
        let is_near = |other| {
            topology
                .as_ref()
                .is_some_and(|it| it.domain(other) == it.domain(node))
        };
        for uid in members {
            if cluster
                .placed(uid)
                .is_some_and(|(_, other)| !is_near(other))
            {
                cluster.forget(uid);
                cluster.ignore_nomination(uid);
            }
        }
        attempt(&mut cluster, profile, pod, now, |it| {
            it.feasible(vec![node])
                .is_ok_and(|fitting| fitting.is_empty())
        })
    })
}
