//! Planning a gang: who its members are, where they all fit at once, and who is in their way.
//! Nothing here keeps state, so the server and every tool plan alike.

mod census;
mod fill;
mod obstacle;
mod room;
mod shortage;
mod topology;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::census::Gang;
use self::fill::{Filler, Member};
pub use self::obstacle::{Cause, Obstacle, about};
pub use self::room::{Clearance, Way};
use super::placement::occupy;
use crate::cluster::{Cluster, NodeId};
use crate::framework::Profile;
use crate::model::{Object, Pod, Sym};

/// A member's node.
#[derive(Clone)]
pub struct Seat {
    pub pod: Arc<Pod>,
    pub node: Sym,
    /// Its claims, and what they draw on, as they would be once fixed to the node.
    pub claims: Vec<Object>,
}

impl Seat {
    /// `skips_startup` counts the pod as Ready at once.
    pub fn take(&self, cluster: &mut Cluster, skips_startup: bool, now: Timestamp) {
        let placed = self.pod.placed_on(self.node.clone(), now);
        occupy(cluster, placed, self.claims.iter().cloned(), skips_startup);
    }
}

/// Every method leaves the cluster as it found it.
pub struct Planner<'a> {
    gang: &'a Gang,
    /// The hardest shape first, and each shape in the order of ranks.
    members: Vec<Member>,
    nodes: Vec<NodeId>,
    filler: Filler<'a>,
}

impl<'a> Planner<'a> {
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

    /// Seats for as many members as the gang needs, and for any more that fit.
    pub fn plan(&mut self, cluster: &mut Cluster) -> Result<Vec<Seat>, Obstacle> {
        let mut cluster = cluster.transaction();
        self.drop_own_nominations(&mut cluster);
        self.arrange(&mut cluster)
            .ok_or_else(|| self.shortage(&mut cluster))
    }

    /// Room that is held for one member must not be in the way of another.
    fn drop_own_nominations(&self, cluster: &mut Cluster) {
        for member in &self.gang.waiting {
            cluster.withdraw_nomination(&member.uid);
            if let Some(known) = cluster
                .pod(&member.uid)
                .filter(|it| it.status.nominated_node.is_some())
            {
                let mut known = Pod::clone(known);
                known.status.nominated_node = None;
                cluster.apply(Arc::new(known).into());
            }
        }
    }
}

/// Places those of `waiting`, the members of one gang, that can start, as the server would.
pub fn plan(
    cluster: &mut Cluster,
    profile: &Profile,
    waiting: Vec<Arc<Pod>>,
    nodes: Vec<NodeId>,
    now: Timestamp,
) -> Result<Vec<Seat>, Obstacle> {
    let gang = Gang::count(cluster, waiting, now)?;
    Planner::new(cluster, profile, &gang, nodes, now).plan(cluster)
}
