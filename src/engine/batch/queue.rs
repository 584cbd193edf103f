//! The pods that wait for a node, in about the order of kube-scheduler's own queue.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;

use super::Signature;
use crate::model::{Pod, Uid};

/// Counts the pods that have joined the queue.
pub type Ticket = u64;

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Uid, Entry>,
    by_priority: BTreeSet<(i32, Uid)>,
    /// Those that a batch may take, the oldest first.
    siblings: HashMap<Signature, BTreeMap<Ticket, Uid>>,
    last_ticket: Ticket,
}

struct Entry {
    ticket: Ticket,
    priority: i32,
    arrived: Timestamp,
    signature: Option<Signature>,
    is_left_alone: bool,
}

impl Queue {
    /// Adds a pod, or takes its latest version. Without a signature it joins no batch.
    pub fn insert(&mut self, pod: &Pod, signature: Option<Signature>, now: Timestamp) {
        let mut entry = self.take(&pod.uid).unwrap_or_else(|| {
            self.last_ticket += 1;
            Entry {
                ticket: self.last_ticket,
                priority: 0,
                arrived: now,
                signature: None,
                is_left_alone: false,
            }
        });
        entry.priority = pod.spec.priority;
        entry.signature = signature.filter(|_| !entry.is_left_alone);
        if let Some(signature) = entry.signature.clone() {
            (self.siblings.entry(signature).or_default()).insert(entry.ticket, pod.uid.clone());
        }
        self.by_priority.insert((entry.priority, pod.uid.clone()));
        self.entries.insert(pod.uid.clone(), entry);
    }

    pub fn remove(&mut self, uid: &str) {
        self.take(uid);
    }

    fn take(&mut self, uid: &str) -> Option<Entry> {
        let (uid, mut entry) = self.entries.remove_entry(uid)?;
        self.by_priority.remove(&(entry.priority, uid));
        entry.leave(&mut self.siblings);
        Some(entry)
    }

    /// No batch takes this pod from now on.
    pub fn leave_alone(&mut self, uid: &str) {
        if let Some(entry) = self.entries.get_mut(uid) {
            entry.is_left_alone = true;
            entry.leave(&mut self.siblings);
        }
    }

    pub fn count_siblings(&self, signature: &Signature) -> usize {
        self.siblings.get(signature).map_or(0, BTreeMap::len)
    }

    pub fn sibling_after(&self, signature: &Signature, ticket: Ticket) -> Option<(Ticket, &Uid)> {
        let (ticket, uid) = self.siblings.get(signature)?.range(ticket + 1..).next()?;
        Some((*ticket, uid))
    }

    /// The pods of a higher priority, each with the time at which it joined.
    pub fn above(&self, priority: i32) -> impl Iterator<Item = (&Uid, Timestamp)> {
        let highest_first = self.by_priority.iter().rev();
        (highest_first.take_while(move |(other, _)| *other > priority))
            .filter_map(|(_, uid)| Some((uid, self.entries.get(uid)?.arrived)))
    }
}

impl Entry {
    fn leave(&mut self, siblings: &mut HashMap<Signature, BTreeMap<Ticket, Uid>>) {
        if let Some(signature) = self.signature.take()
            && let Some(pods) = siblings.get_mut(&signature)
        {
            pods.remove(&self.ticket);
            if pods.is_empty() {
                siblings.remove(&signature);
            }
        }
    }
}
