//! What the queue remembers of a gang beside what it does of any unit.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::brake::Brake;
use super::keeping::Keeping;
use crate::cluster::Generation;
use crate::model::{GangId, Pod, PodStatus, Sym, Uid};
use crate::planner::gang::Obstacle;

const REPORT_AFTER: Duration = Duration::from_secs(10);
/// The watch shows the outcome of an attempt this soon after its filter call.
const OUTCOME_SHOWS_WITHIN: Duration = Duration::from_secs(2);

pub struct WaitingGang {
    pub id: GangId,
    /// When its members are next counted, if none of them changes.
    pub count_at: Timestamp,
    /// It is not planned again before then, if the last try was costly.
    pub rests_until: Timestamp,
    /// Why those that wait have no nodes.
    pub obstacle: Option<Obstacle>,
    /// Whether kube-scheduler had fallen silent when its last permit ran out.
    pub has_missed_scheduler: bool,
    /// The nodes that kube-scheduler would not give a member, and until when they are left out.
    pub declined: HashMap<Sym, Timestamp>,
    pub members: BTreeMap<Uid, MemberAttempts>,
    pub keeping: Keeping,
    /// The last reason that an event gave for not restarting it.
    pub restart_refusal: Option<&'static str>,
    trouble: Option<Trouble>,
}

#[derive(Default)]
pub struct MemberAttempts {
    /// Why filter last turned it away, and when.
    pub reason: Sym,
    pub rejected_at: Option<Timestamp>,
    /// When the watch last showed a new failure.
    pub failed_at: Timestamp,
    pub brake: Brake,
    message: u64,
    /// The hash of a message after which kube-scheduler may be backing off: that of an error, or of
    /// a rejection by an earlier process. It outlasts the error's being marked Unschedulable.
    pub backoff_message: Option<u64>,
}

impl MemberAttempts {
    /// Whether its last failed attempt got as far as nodesift's filter.
    pub fn reached_filter(&self, status: &PodStatus) -> bool {
        (self.rejected_at).is_some_and(|at| self.failed_at <= at + OUTCOME_SHOWS_WITHIN)
            || self.backoff_message == Some(status.last_message)
    }
}

/// What the members' events tell of, once it has lasted.
#[derive(Clone, Copy)]
struct Trouble {
    is_partly_bound: bool,
    since: Timestamp,
    is_reported: bool,
}

impl WaitingGang {
    pub fn new(id: GangId) -> Self {
        Self {
            id,
            count_at: Timestamp::UNIX_EPOCH,
            rests_until: Timestamp::UNIX_EPOCH,
            obstacle: None,
            has_missed_scheduler: false,
            declined: HashMap::default(),
            members: BTreeMap::new(),
            keeping: Keeping::default(),
            restart_refusal: None,
            trouble: None,
        }
    }

    /// Says whether to brake the member. Only a message that keeps changing counts towards that:
    /// kube-scheduler then retries the pod without a pause.
    pub fn note_rejection(
        &mut self,
        pod: &Pod,
        reason: &str,
        may_brake: bool,
        generation: Generation,
        now: Timestamp,
    ) -> bool {
        let member = self.members.entry(pod.uid.clone()).or_default();
        (member.reason, member.rejected_at) = (Sym::new(reason), Some(now));
        member.brake.is_of_member = true;
        let has_changed =
            std::mem::replace(&mut member.message, pod.status.last_message) != member.message;
        if !may_brake || !(has_changed || member.brake.is_running()) {
            return false;
        }
        member.brake.note_rejection(true, generation, now);
        let brakes = member.brake.is_spinning();
        if brakes {
            member.brake.note_error(generation, now);
        }
        brakes
    }

    /// Says once for each trouble that has lasted that it is due to be reported.
    pub fn note_trouble(&mut self, is_partly_bound: bool, now: Timestamp) -> bool {
        let has_trouble = is_partly_bound || self.obstacle.is_some();
        self.trouble
            .take_if(|it| !has_trouble || it.is_partly_bound != is_partly_bound);
        if !has_trouble {
            return false;
        }
        let trouble = self.trouble.get_or_insert(Trouble {
            is_partly_bound,
            since: now,
            is_reported: false,
        });
        now >= trouble.since + REPORT_AFTER && !std::mem::replace(&mut trouble.is_reported, true)
    }

    pub fn partly_bound_since(&self) -> Option<Timestamp> {
        Some(self.trouble.filter(|it| it.is_partly_bound)?.since)
    }

    pub fn is_reported_partly_bound(&self) -> bool {
        self.trouble
            .is_some_and(|it| it.is_partly_bound && it.is_reported)
    }
}
