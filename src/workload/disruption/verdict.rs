//! What removing a pod's node would mean for the pod.

use crate::model::WorkloadName;

pub enum Disruption {
    /// It ends with its node, or is ending already.
    Ends {
        has_empty_dir: bool,
    },
    Moves(Terms),
    Stays(Veto),
}

/// Why a pod must not be evicted.
#[derive(Clone)]
pub struct Veto {
    /// Follows the pod's name in a sentence.
    pub reason: String,
    /// Whether no replacement would run.
    pub is_lost: bool,
}

impl Veto {
    pub(super) fn because(reason: impl Into<String>) -> Self {
        let (reason, is_lost) = (reason.into(), false);
        Self { reason, is_lost }
    }

    pub(super) fn lost(reason: impl Into<String>) -> Self {
        let (reason, is_lost) = (reason.into(), true);
        Self { reason, is_lost }
    }
}

/// How a pod is to be moved.
#[derive(Default)]
pub struct Terms {
    /// The Deployment that must start a new pod before this one goes.
    pub surge: Option<WorkloadName>,
    /// Whether its workload may be left without a Ready pod, should that new pod have no place.
    pub may_stop: bool,
    /// What shows that the replacement is Ready.
    pub recovery: Option<Recovery>,
    /// Whether its controller waits before it makes the replacement, as a Job does.
    pub comes_late: bool,
    /// The budget that its eviction is charged to, and how many that lets go at once.
    pub pace: Option<(String, usize)>,
    pub has_empty_dir: bool,
    /// How many Ready pods its workload has, if these terms rest on that.
    pub ready_pods: usize,
    /// What it takes of allowances that it shares with other pods.
    pub draws: Vec<Draw>,
    pub risks: Vec<String>,
}

/// What one move takes of an allowance.
pub struct Draw {
    /// Names the allowance.
    pub(super) of: String,
    pub(super) amount: i64,
    pub(super) allowed: i64,
    pub(super) if_exceeded: Veto,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recovery {
    /// The Deployment has rolled out.
    RolledOut(WorkloadName),
    /// The controller has this many Ready pods.
    Ready(WorkloadName, usize),
}

impl Terms {
    pub const DOWNTIME: &str = "its workload has no Ready pod until the replacement starts";

    /// For a pod that `may_stop`, whose replacement has no place beside it.
    pub fn give_up_surge(&mut self) {
        self.surge = None;
        self.risks.insert(0, Self::DOWNTIME.to_owned());
    }
}
