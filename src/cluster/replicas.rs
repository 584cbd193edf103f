//! Where the placed pods of each workload are, and which workloads are being rolled out.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use smallvec::SmallVec;

use super::{NodeCounts, NodeId};
use crate::model::{Pod, Sym, WorkloadName};

/// The pods that one controller has made for a workload. A Deployment has one for each ReplicaSet.
#[derive(Clone)]
pub struct Revision {
    pub controller: Sym,
    pub running: NodeCounts,
    pub terminating: NodeCounts,
    /// When its youngest pod was created. One that is only simulated is younger than any other.
    pub last_created: Timestamp,
}

#[derive(Clone, Default)]
pub struct Replicas {
    by_workload: HashMap<WorkloadName, SmallVec<[Revision; 1]>>,
    /// The workloads with more than one revision.
    rolling: HashSet<WorkloadName>,
    rollout_changes: u64,
}

impl Replicas {
    /// `change` is 1 for a pod that has been placed on `node`, and -1 for one that has left it.
    pub(super) fn count(&mut self, pod: &Pod, node: NodeId, change: i32) {
        let Some(owner) = pod.controller.as_ref().filter(|_| !pod.belongs_to_node()) else {
            return;
        };
        let workload = WorkloadName::of(pod);
        let revisions = self.by_workload.entry(workload.clone()).or_default();
        let before = revisions.len();
        let place = revisions.iter().position(|it| it.controller == owner.name);
        if place.is_none() {
            revisions.push(Revision {
                controller: owner.name.clone(),
                running: NodeCounts::default(),
                terminating: NodeCounts::default(),
                last_created: Timestamp::MIN,
            });
        }
        let own = &mut revisions[place.unwrap_or(before)];
        own.last_created = own.last_created.max(pod.created.unwrap_or(Timestamp::MAX));
        match pod.status.terminating {
            true => own.terminating.add(node, change),
            false => own.running.add(node, change),
        }
        revisions.retain(|it| !it.running.is_empty() || !it.terminating.is_empty());
        match (before, revisions.len()) {
            (_, 0) => drop(self.by_workload.remove(&workload)),
            (before, after) if before == after || before == 0 => {}
            (_, after) => {
                self.rollout_changes += 1;
                match after {
                    1 => self.rolling.remove(&workload),
                    _ => self.rolling.insert(workload),
                };
            }
        }
    }

    pub fn of(&self, workload: &WorkloadName) -> &[Revision] {
        self.by_workload.get(workload).map_or(&[], |all| all)
    }

    /// The placed pods that have this pod's controller.
    pub fn siblings(&self, pod: &Pod) -> Option<&Revision> {
        let owner = pod.controller.as_ref()?;
        let mut revisions = self.of(&WorkloadName::of(pod)).iter();
        revisions.find(|it| it.controller == owner.name)
    }

    /// Each revision that a younger one is replacing, with its namespace and that younger one.
    pub fn superseded(&self) -> impl Iterator<Item = (&Sym, &Revision, &Revision)> {
        self.rolling.iter().flat_map(|workload| {
            let all = self.of(workload);
            let latest = all.iter().max_by_key(|it| it.last_created);
            all.iter().filter_map(move |old| {
                let latest = latest.filter(|it| it.controller != old.controller)?;
                Some((&workload.namespace, old, latest))
            })
        })
    }

    /// Changes whenever a rollout begins or ends.
    pub fn rollout_changes(&self) -> u64 {
        self.rollout_changes
    }
}
