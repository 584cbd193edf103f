//! The moves that are planned and under way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::model::{Pod, Sym, Uid, WorkloadName};
use crate::planner::{Evacuation, PlannedMove, RoomPlan};

/// Takes the place of `pod-template-hash` on a pod that has been taken out of its ReplicaSet, and has its value.
pub const RELEASED_FROM: &str = "nodesift/released-from";

#[derive(Default)]
pub struct Moves {
    /// The nodes that have not been begun.
    pub planned: VecDeque<Evacuation>,
    pub planned_rooms: VecDeque<RoomPlan>,
    /// When the cluster was listed for the last plan.
    pub listed_at: Timestamp,
    /// Whether moves were under way then. Their workloads were short of a pod, so it could move no other of theirs.
    pub is_plan_provisional: bool,
    /// When a preemption was last put off for a plan.
    pub asked_at: Timestamp,
    /// How many pods have begun to wait.
    pub first_failures: u64,
    /// After this the plan is too old to begin a node by.
    pub plan_lapses: Timestamp,
    /// The pods of the nodes and rooms that have been begun, in the plan's order.
    pub active: Vec<ActiveMove>,
    pub rooms: Vec<ActiveRoom>,
    /// The replacements since any other pod last came or went.
    pub arrived: HashSet<Uid>,
    /// When a move last began or ended.
    pub progressed_at: Timestamp,
    pub rests_until: Timestamp,
    /// How often it has stopped since it last emptied a node or made room.
    pub setbacks: u32,
    /// A replacement that was not Ready in time. What ails it might ail the next, so none follows while it stays so.
    pub unready: Option<Uid>,
    /// Whether a replacement has missed its place, and kube-scheduler has not called since.
    pub awaits_scheduler: bool,
    /// The pods with [`RELEASED_FROM`], each with when it may next be given back.
    pub released: BTreeMap<Uid, Timestamp>,
}

/// Its unit is in the state `AwaitingMoves`, which holds the room.
#[derive(Clone)]
pub struct ActiveRoom {
    /// For a gang, one of its members.
    pub pod: Arc<Pod>,
    /// The pods that were in the way.
    pub leaving: Arc<[Arc<Pod>]>,
    pub lapses: Timestamp,
    /// It is given up then, if it still has moves and none that makes room is under way.
    pub stalls_at: Timestamp,
}

pub struct ActiveMove {
    pub plan: PlannedMove,
    pub workload: WorkloadName,
    pub stage: MoveStage,
    pub replacement: Option<Uid>,
    /// Whether kube-scheduler has asked about the replacement.
    pub was_steered: bool,
    /// Since when the replacement has been Ready.
    pub ready_since: Option<Timestamp>,
    /// No write is sent for it before this.
    pub retry_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MoveStage {
    /// Its place is held, and nothing has been written.
    Held,
    /// The pod has been evicted or released. Its replacement must be Ready by the deadline.
    Replacing { deadline: Timestamp },
}

impl ActiveMove {
    pub fn is_under_way(&self) -> bool {
        self.stage != MoveStage::Held
    }

    /// Whether a pod that has just appeared is the one that this move waits for.
    fn awaits(&self, pod: &Pod) -> bool {
        let old = &self.plan.pod;
        self.is_under_way()
            && self.replacement.is_none()
            && pod.controller == old.controller
            && pod.namespace == old.namespace
            && pod.uid != old.uid
    }
}

impl Moves {
    /// For a pod that the cache does not have yet.
    pub fn note_new_pod(&mut self, pod: &Pod) {
        let is_known = self.of_replacement(pod).is_some();
        if let Some(own) = self
            .active
            .iter_mut()
            .find(|it| !is_known && it.awaits(pod))
        {
            own.replacement = Some(pod.uid.clone());
        }
    }

    pub fn of_replacement(&self, pod: &Pod) -> Option<&ActiveMove> {
        (self.active.iter()).find(|it| it.replacement.as_ref() == Some(&pod.uid))
    }

    pub fn under_way(&self) -> usize {
        self.active.iter().filter(|it| it.is_under_way()).count()
    }

    /// Each once for every move that it has left.
    pub fn emptied_nodes(&self) -> impl Iterator<Item = &Sym> {
        self.active.iter().filter_map(|it| it.plan.emptied_node())
    }

    pub fn is_emptying(&self, node: &Sym) -> bool {
        self.emptied_nodes().any(|it| it == node)
    }

    pub fn is_moving(&self, uid: &str) -> bool {
        self.active.iter().any(|it| *it.plan.pod.uid == *uid)
    }

    pub fn makes_room_for(&self, pod: &Pod) -> bool {
        self.active.iter().any(|it| it.plan.makes_room_for(pod))
    }

    /// Whether nothing is planned or under way.
    pub fn is_idle(&self) -> bool {
        self.planned.is_empty()
            && self.planned_rooms.is_empty()
            && self.active.is_empty()
            && self.rooms.is_empty()
    }
}
