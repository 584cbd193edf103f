//! What a review of one unit comes to.

use jiff::Timestamp;

use crate::planner::Plan;

pub enum Finding {
    /// Nothing would help until something changes.
    Nothing,
    /// As `Nothing`, but the pod's status still holds room on a node that it will not get.
    Withdraw,
    /// Room is being freed for the pod, or kube-scheduler has yet to try a node that fits.
    Wait,
    /// It is too early to tell, or kube-scheduler must move first.
    Later,
    /// A unit that is ahead of it needs the room that it would take.
    GiveWay,
    Fits(Plan),
    /// It fits once the victims have gone. They may all be leaving already.
    Evict(Plan),
    /// It fits once these pods have ended by themselves, with the latest deadline among them.
    KeepRoom(Plan, Option<Timestamp>),
    /// A gang that is partly bound fits as a whole, once its own running members have gone.
    Restart(Plan),
}

pub struct Assessment {
    pub finding: Finding,
    /// Whether the finding is `Nothing` for every like pod too, whatever it was offered.
    pub is_shared: bool,
    /// See `Filter::waits_for_pods`.
    pub waits_for_pods: bool,
}

impl From<Finding> for Assessment {
    /// Holds for this unit alone, and until any change.
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            is_shared: false,
            waits_for_pods: true,
        }
    }
}
