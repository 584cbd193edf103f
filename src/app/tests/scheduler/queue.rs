//! kube-scheduler's cache and its queue, with the events that make it try a pod again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::super::objects::Pod;
use super::super::rules::Occupancy;
use super::super::world::Change;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const FLUSH_AFTER: Duration = Duration::from_mins(5);
/// The real one retries at once when it is idle. This keeps a pod that spins cheap to simulate.
const SHORTEST_PAUSE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Active,
    /// It is tried early if no other pod waits.
    Backoff,
    ErrorBackoff,
    Unschedulable {
        by_extender: bool,
    },
    InFlight,
}

struct Entry {
    turn: Turn,
    attempts: u32,
    since: Instant,
}

#[derive(Default)]
pub struct Cache {
    pub pods: BTreeMap<String, Pod>,
    pub nodes: BTreeMap<String, bool>,
    /// The node of each pod that is being bound.
    pub assumed: BTreeMap<String, String>,
    queue: BTreeMap<String, Entry>,
}

impl Entry {
    /// When it is due, and when it may be tried if nothing else is.
    fn times(&self) -> Option<(Instant, Instant)> {
        let backoff = self.since
            + Duration::from_secs(1 << self.attempts.saturating_sub(1).min(6)).min(LONGEST_BACKOFF);
        match self.turn {
            Turn::Active => Some((self.since, self.since)),
            Turn::Backoff => Some((backoff, self.since + SHORTEST_PAUSE)),
            Turn::ErrorBackoff => Some((backoff, backoff)),
            Turn::Unschedulable { .. } => {
                Some((self.since + FLUSH_AFTER, self.since + FLUSH_AFTER))
            }
            Turn::InFlight => None,
        }
    }

    fn requeue(&mut self, frees_room: bool) {
        if matches!(self.turn, Turn::Unschedulable { by_extender } if by_extender || frees_room) {
            self.turn = Turn::Backoff;
        }
    }
}

impl Cache {
    /// Any event retries the pods that the extender rejected. The others wait for room.
    pub fn requeue_all(&mut self, frees_room: bool) {
        self.queue
            .values_mut()
            .for_each(|it| it.requeue(frees_room));
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Budget(_) | Change::Placeholder(..) => {}
            Change::NodeGone(name) => drop(self.nodes.remove(&name)),
            Change::Node(name, is_cordoned) => {
                self.nodes.insert(name, is_cordoned);
                self.requeue_all(true);
            }
            Change::PodGone(pod) => {
                self.pods.remove(&pod.name);
                self.queue.remove(&pod.name);
                if self
                    .assumed
                    .remove(&pod.name)
                    .or(pod.node)
                    .or(pod.nominated)
                    .is_some()
                {
                    self.requeue_all(true);
                }
            }
            Change::Pod(pod) => {
                let old = self.pods.insert(pod.name.clone(), pod.clone());
                if old.is_some_and(|old| old.nominated.is_some() && old.nominated != pod.nominated)
                {
                    self.requeue_all(true);
                }
                if pod.node.is_some() {
                    self.assumed.remove(&pod.name);
                    self.queue.remove(&pod.name);
                    self.requeue_all(false);
                } else if !pod.spec.is_foreign && !pod.is_gated {
                    let new = Entry {
                        turn: Turn::Active,
                        attempts: 0,
                        since: Instant::now(),
                    };
                    self.queue.entry(pod.name).or_insert(new).requeue(false);
                }
            }
        }
    }

    /// The next pod to try, or else when there may be one.
    pub fn pop(&mut self) -> Result<Pod, Option<Instant>> {
        let (now, pods) = (Instant::now(), &self.pods);
        let timed = self
            .queue
            .iter()
            .filter_map(|(name, it)| Some((it.times()?, name, it.since)));
        let ready = timed.clone().filter(|((_, earliest), ..)| *earliest <= now);
        let first = ready.min_by_key(|((due, _), name, since)| {
            (
                (*due > now).then_some(*due),
                Reverse(pods[*name].spec.priority),
                *since,
                pods[*name].version,
            )
        });
        let Some(name) = first.map(|(_, name, _)| name.clone()) else {
            return Err(timed.map(|((_, earliest), ..)| earliest).min());
        };
        self.set_turn(&name, Turn::InFlight);
        Ok(self.pods[&name].clone())
    }

    pub fn set_turn(&mut self, name: &str, turn: Turn) {
        if let Some(entry) = self.queue.get_mut(name) {
            entry.attempts += u32::from(turn == Turn::InFlight);
            (entry.turn, entry.since) = (turn, Instant::now());
        }
    }

    /// The bound and the assumed pods.
    pub fn placed(&self) -> Occupancy<'_> {
        let node = |pod: &'_ Pod| self.assumed.get(&pod.name);
        Occupancy(
            self.pods
                .values()
                .filter_map(|pod| Some((pod, pod.node.as_ref().or(node(pod))?.as_str())))
                .collect(),
        )
    }

    /// Those, and the nominated pods that this one must leave room for.
    pub fn against(&self, pod: &Pod) -> Occupancy<'_> {
        let is_rival = |other: &&Pod| {
            other.node.is_none()
                && other.name != pod.name
                && other.spec.priority >= pod.spec.priority
                && !self.assumed.contains_key(&other.name)
        };
        let mut all = self.placed();
        (all.0).extend(
            self.pods
                .values()
                .filter(is_rival)
                .filter_map(|it| Some((it, it.nominated.as_deref()?))),
        );
        all
    }
}
