//! Plans to move pods, each to a place that is held for it.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::assignment::Assignment;
use crate::cluster::Cluster;
use crate::model::{KindApi, Labels, Pod, PodSpec, Sym, Uid, Version};

/// What a plan must know beyond the cluster's objects.
#[derive(Clone, Default)]
pub struct MovesSoFar {
    /// The room that is held for pods that wait or are on their way.
    pub held: Vec<Assignment>,
    /// The room that is kept for gangs that have waited long. They may get other room instead.
    pub kept: Vec<Assignment>,
    pub under_way: HashSet<Uid>,
    /// The replacements since any other pod last came or went. None is moved again to empty a node.
    pub arrived: HashSet<Uid>,
    /// Whether to empty no node, because a preemption waits for the plan.
    pub only_makes_room: bool,
}

#[derive(Default)]
pub struct MovePlan {
    /// These come first.
    pub rooms: Vec<RoomPlan>,
    pub nodes: Vec<Evacuation>,
}

impl MovePlan {
    pub fn moves(&self) -> impl Iterator<Item = &PlannedMove> {
        let rooms = self.rooms.iter().flat_map(|it| &it.moves);
        rooms.chain(self.nodes.iter().flat_map(|it| &it.moves))
    }

    pub fn moves_mut(&mut self) -> impl Iterator<Item = &mut PlannedMove> {
        let rooms = self.rooms.iter_mut().flat_map(|it| &mut it.moves);
        rooms.chain(self.nodes.iter_mut().flat_map(|it| &mut it.moves))
    }
}

/// Where a waiting pod or gang goes, once these pods have moved.
pub struct RoomPlan {
    pub assignments: Vec<Assignment>,
    pub moves: Vec<PlannedMove>,
}

/// The moves that empty one node.
pub struct Evacuation {
    pub node: Sym,
    /// The moves of one workload must be made in this order.
    pub moves: Vec<PlannedMove>,
}

#[derive(Clone, Debug)]
pub struct PlannedMove {
    pub pod: Arc<Pod>,
    /// That of the pod when it was judged. It is not moved if it has changed since.
    pub version: Version,
    /// The pod that its controller will make. It has the old one's name and UID.
    pub replacement: Arc<Pod>,
    pub from: Sym,
    pub to: Sym,
    /// The pod, or a member of the gang, that waits for its room. `None` if its node is to be emptied.
    pub room_for: Option<Arc<Pod>>,
    /// Whether the replacement must be Ready before the pod is evicted.
    pub starts_first: bool,
    /// How many Ready pods its workload must have when the move begins.
    pub ready_pods: usize,
    /// How long the replacement must have been Ready: its controller's `minReadySeconds`.
    pub min_ready: Duration,
    pub premises: Vec<Premise>,
}

/// Objects that a move was judged by and that no watch follows. It is not made if they have changed.
#[derive(Clone, Debug)]
pub struct Premise {
    pub api: KindApi,
    /// `None` for all of that kind in the pod's namespace.
    pub name: Option<Sym>,
    pub digest: u64,
}

impl PlannedMove {
    pub fn emptied_node(&self) -> Option<&Sym> {
        self.room_for.is_none().then_some(&self.from)
    }

    pub fn empties(&self, node: &Sym) -> bool {
        self.emptied_node() == Some(node)
    }

    pub fn makes_room_for(&self, pod: &Pod) -> bool {
        self.room_for.as_ref().is_some_and(|it| it.uid == pod.uid)
    }

    /// Ends a sentence about the move.
    pub fn reason(&self) -> String {
        let from = &self.from;
        match &self.room_for {
            None => format!("to empty node {from}"),
            Some(pod) if pod.gang().is_some() => {
                format!("to make room on node {from} for pod {pod} and its group")
            }
            Some(pod) => format!("to make room on node {from} for pod {pod}"),
        }
    }

    /// The replacement, without the rules that hold only once other pods have moved.
    pub fn out_of_turn(&self) -> Pod {
        let spec = PodSpec {
            pod_affinity: Vec::new(),
            spread: Vec::new(),
            ..PodSpec::clone(&self.replacement.spec)
        };
        Pod {
            spec: Arc::new(spec),
            reading: None,
            ..Pod::clone(&self.replacement)
        }
    }

    /// A placeholder stands for the replacement on its node until that comes. It takes room, but is
    /// no replica: the old pod still counts for spread and affinity.
    pub fn placeholder(&self) -> Assignment {
        let placeholder = Pod {
            uid: self.placeholder_uid().into(),
            labels: Labels::default(),
            controller: None,
            document: None,
            ..self.out_of_turn()
        };
        Assignment::new(&Arc::new(placeholder), &self.to)
    }

    pub fn hold_place(&self, cluster: &mut Cluster) {
        let Assignment { pod, node, .. } = self.placeholder();
        cluster.nominate(pod, node);
    }

    pub fn release_place(&self, cluster: &mut Cluster) {
        cluster.withdraw_nomination(&self.placeholder_uid());
    }

    pub fn placeholder_uid(&self) -> String {
        format!("{}/next", self.pod.uid)
    }
}
