//! The invariants. Each act is judged against the truth, as far as nodesift could know it.

mod binds;
mod evictions;
mod order;
mod outcome;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

pub use self::binds::{bind, bind_alone, binding_sent, node_passed};
pub use self::evictions::{delete_sent, evict, victims_approved};
pub use self::outcome::unsettled;
use super::objects::Pod;
use super::replica::Replica;
use super::world::{Sim, World};
use crate::engine::FailurePolicy;

/// Every one must come up in a run of the usual length.
pub const CHECKS: [&str; 10] = [
    "a bind after a batch, with nodesift away",
    "a bind",
    "a batch",
    "a group's start",
    "an eviction",
    "an eviction for a group",
    "a group's eviction",
    "the eviction of a member above the minimum",
    "a group's restart",
    "the order",
];

#[derive(Default)]
pub struct Verdict {
    /// Each with its kind first.
    pub faults: Vec<(&'static str, String)>,
    pub checks: BTreeMap<&'static str, usize>,
}

/// What nodesift knew when it decided on a bind or an eviction.
#[derive(Clone)]
pub struct Decision {
    at: Instant,
    /// The pods that its cache had bound.
    bound: BTreeSet<String>,
    /// For an eviction: the pod that it is for, if the process knows.
    preemptor: Option<Pod>,
    /// The running members of the victims' groups.
    members: Vec<Pod>,
}

/// What the judge remembers.
#[derive(Default)]
pub struct Record {
    /// The units that kube-scheduler has taken from its queue.
    pub tried: BTreeSet<String>,
    /// How many Bindings batches have sent.
    pub batched: usize,
    /// When somebody else last did something that can spoil a plan.
    disturbed_at: Option<Instant>,
    changed_at: BTreeMap<String, Instant>,
    /// By pod: the decision behind its last Binding, which a retry after a conflict shares.
    bindings: BTreeMap<String, Decision>,
    /// The pods that kube-scheduler was given a node for, and when.
    passed: BTreeMap<String, Instant>,
    /// The groups of which some members are bound but too few, and since when.
    starting: BTreeMap<String, Instant>,
    /// The units that have cost nodesift a victim, and have not been bound since.
    owing: BTreeMap<String, (Instant, i32)>,
    /// The units that have cost anybody a victim, whatever has become of the room.
    pub have_evicted: BTreeSet<String>,
    /// The victims that have been judged, and when.
    judged: BTreeMap<String, Instant>,
    /// The members of groups that have lost one to an eviction.
    doomed: BTreeSet<String>,
    budget_spent_at: Option<Instant>,
    has_restarted: bool,
}

impl Record {
    pub fn note_change_of(&mut self, unit: &str) {
        self.changed_at.insert(unit.to_owned(), Instant::now());
    }

    /// Nothing in the cluster tells the next process whom victims went for: kube-scheduler clears
    /// a pod's nomination when its call fails.
    pub fn note_loss_of_memory(&mut self) {
        self.owing.clear();
    }

    fn is_excused(&self, unit: &str, since: Instant) -> bool {
        // A watch may have been that far behind.
        let since = since - Duration::from_secs(13);
        self.disturbed_at
            .max(self.changed_at.get(unit).copied())
            .is_some_and(|at| at >= since)
    }
}

impl World {
    pub fn fault(&mut self, kind: &'static str, detail: String) {
        self.note_layout();
        self.note(format!("FAULT: {kind}: {detail}"));
        self.verdict.faults.push((kind, detail));
    }

    pub fn count(&mut self, check: &'static str) {
        *self.verdict.checks.entry(check).or_default() += 1;
    }

    pub fn disturb(&mut self, what: String) {
        self.note(what);
        self.record.disturbed_at = Some(Instant::now());
    }

    /// With `Ignore`, groups are not promised across a restart.
    pub fn note_restart(&mut self, what: String, sim: &Sim) {
        self.record.has_restarted = true;
        match sim.role.failure_policy {
            FailurePolicy::Ignore => self.disturb(what),
            FailurePolicy::Fail => self.note(what),
        }
    }
}

pub fn write_sent(sim: &Sim, world: &mut World, replica: &Replica) {
    let leads = world
        .lease
        .as_ref()
        .is_some_and(|(holder, _)| holder.starts_with(&format!("host-{}_", replica.host)));
    if sim.has_standby && !leads {
        world.fault("a standby writes", format!("nodesift {}", replica.host));
    }
}
