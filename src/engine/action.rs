//! What the engine asks of the API server, off the request path.

use std::sync::Arc;

use crate::cluster::Generation;
use crate::model::{Pod, Sym};
use crate::planner::PlannedMove;
use crate::planner::victims::Evictor;

#[derive(Debug)]
pub enum Action {
    /// Make kube-scheduler try the pod again.
    Wake(Arc<Pod>),
    Nominate(Arc<Pod>, Sym),
    /// Change the reason of the pod's condition from SchedulerError, unless the pod has changed.
    MarkUnschedulable(Arc<Pod>),
    /// Set the condition of a bound pod back to true.
    MarkScheduled(Arc<Pod>),
    WithdrawNomination(Arc<Pod>),
    /// Mark the victims, ask `confirm_eviction`, delete them, and tell `finish_eviction`.
    Evict(Eviction),
    /// Mark and delete a member of a gang whose eviction has begun. If that is refused, tell
    /// `victim_refused`.
    EvictMember(Arc<Pod>),
    /// Read the victim afresh, and if it is running tell `victim_survived`.
    VerifyVictim(Arc<Pod>, Evictor),
    /// Read the pod afresh, and tell `settle`. If its bind is still in doubt, write to it, which
    /// makes that Binding fail, and tell again.
    Verify(Arc<Pod>),
    /// Record a Warning event on the pod, with this reason and note.
    Warn(Arc<Pod>, &'static str, String),
    /// If the write is refused, tell `move_refused`.
    Move(Box<MoveStep>),
    /// A move's workload lacks a pod, and may have been scaled down. If the move's premises have changed, tell `move_outdated`.
    ReviewMove(Box<PlannedMove>),
    /// Give a released pod back to its ReplicaSet, unless it is all that keeps its Deployment up.
    Restore(Arc<Pod>),
}

#[derive(Debug)]
pub struct MoveStep {
    pub plan: PlannedMove,
    pub write: MoveWrite,
    /// A pod that keeps the service up. It is read afresh first, since a watch can hang unnoticed.
    pub cover: Option<Arc<Pod>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoveWrite {
    /// Evict the pod, unless it has changed since it was judged.
    Evict,
    /// Take it out of its ReplicaSet on the same condition, so that a new pod starts beside it.
    Release,
    /// Evict the released pod, now that the new one is Ready, unless it has been given back.
    Retire,
}

#[derive(Debug)]
pub struct Eviction {
    /// For a gang, one of its members.
    pub preemptor: Arc<Pod>,
    /// Leaves out victims that are already on their way.
    pub victims: Vec<Arc<Pod>>,
    /// The plan relies on these nodes being as the cache has them: those that it uses, and those
    /// that kube-scheduler has offered but the cache lacks.
    pub nodes: Vec<Sym>,
    pub planned_at: Generation,
}
