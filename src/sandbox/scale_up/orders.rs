//! What has been asked for each workload or group, and what came of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::shortage::{OrderId, Remedy, Shortage};
use super::waits::Waits;
use crate::cluster::NodeId;
use crate::model::Pod;
use crate::model::placeholder::{CHOICE_LABEL, ORDER_LABEL};

/// A shortage must last this long, so that preemption and a controller's further pods come first.
const SETTLES_WITHIN: Duration = Duration::from_secs(2);
/// How long a new order waits for a plan of moves, which might make the room for nothing.
const PLAN_COMES_WITHIN: Duration = Duration::from_secs(30);
/// New nodes that refuse the pods for this long are of no use.
const USED_WITHIN: Duration = Duration::from_secs(5);
/// How often a node that has come may go again before the pods have started.
const MOST_LOSSES: u32 = 2;
const MOST_DOUBLINGS: u32 = 7;

#[derive(Clone, Default)]
pub struct Orders {
    by_id: BTreeMap<OrderId, Order>,
    pub(super) waits: Waits,
}

#[derive(Clone, Default)]
struct Order {
    /// Since when it has lacked nodes without a break, and when it last did.
    lacks_since: Option<Timestamp>,
    lacked_at: Timestamp,
    /// When it last lacked a node that was not even starting, or had gates.
    was_short_at: Timestamp,
    /// The latest one, which outlasts the asking.
    choice: Option<String>,
    asked_at: Option<Timestamp>,
    /// The choices that have brought no node.
    failed: Vec<String>,
    has_got_nodes: bool,
    helped_at: Option<Timestamp>,
    losses: u32,
    useless_since: Option<Timestamp>,
    /// When it was stopped, and until when.
    stop: Option<(Timestamp, Timestamp)>,
    stops: u32,
    /// For `explain`.
    summary: String,
}

/// The nodes that have joined since an order was placed.
#[derive(Default)]
pub struct Arrivals {
    /// When the newest one was created that holds, or would hold, one of the order's pods.
    pub helped_at: Option<Timestamp>,
    /// Those that are what was asked for, and on which a policy refuses the pods all the same.
    pub refusing: Vec<NodeId>,
    /// How many are left empty because of a taint, which may yet be lifted.
    pub tainted: usize,
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    pub node_timeout: Duration,
    /// See `NodeDemand`.
    pub planned_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Course {
    Ask,
    /// It is too early to ask, or another choice is about to be made.
    Wait,
    /// No new node would help.
    Pass,
    GiveUp,
}

/// For an event on the pod.
pub struct Notice {
    pub pod: Arc<Pod>,
    pub reason: &'static str,
    pub note: String,
}

impl Notice {
    pub const ASKED: &str = "AskedForNodes";
    pub const NO_NODE: &str = "NoNodeCame";
    pub const STOPPED: &str = "StoppedAskingForNodes";
}

impl Orders {
    /// Whether time alone can change what is asked for.
    pub fn is_active(&self) -> bool {
        let is_open = |it: &Order| it.choice.is_some() || it.summary.is_empty();
        self.by_id
            .values()
            .any(|it| it.lacks_since.is_some() && is_open(it))
    }

    pub fn summary(&self, id: &str) -> Option<&str> {
        let order = self.by_id.get(id).filter(|it| it.lacks_since.is_some())?;
        Some(order.summary.as_str()).filter(|it| !it.is_empty())
    }

    pub(super) fn is_stopped(&self, id: &str) -> bool {
        self.by_id.get(id).is_some_and(|it| it.stop.is_some())
    }

    pub(super) fn failures(&self, id: &str) -> &[String] {
        self.by_id.get(id).map_or(&[], |it| &it.failed)
    }

    pub(super) fn has_failed(&self, id: &str, choice: &str) -> bool {
        self.failures(id).iter().any(|it| it == choice)
    }

    /// Set if nodes have been asked for lately.
    pub(super) fn choice(&self, id: &str) -> Option<&String> {
        self.by_id.get(id)?.choice.as_ref()
    }

    /// In whole seconds, as nodes give their age.
    pub(super) fn began_at(&self, id: &str) -> Option<Timestamp> {
        let order = self.by_id.get(id)?;
        let at = order.asked_at.or(order.stop.map(|(at, _)| at))?;
        Timestamp::from_second(at.as_second()).ok()
    }

    /// Goes on with the orders of an earlier process.
    pub(super) fn adopt(&mut self, placeholders: &[Arc<Pod>], now: Timestamp) {
        for pod in placeholders {
            let Some(id) = pod.labels.text(ORDER_LABEL) else {
                continue;
            };
            self.by_id.entry(id.to_owned()).or_insert_with(|| Order {
                lacks_since: pod.created,
                lacked_at: now,
                choice: pod.labels.text(CHOICE_LABEL).map(str::to_owned),
                asked_at: pod.created,
                ..Order::default()
            });
        }
    }

    /// For a placeholder that the API server will not take. Returns the event's note.
    pub fn refuse(&mut self, id: &str, error: &str, clock: Clock) -> Option<String> {
        let order = self.by_id.get_mut(id).filter(|it| it.stop.is_none())?;
        Some(order.stop(
            &format!("a placeholder pod cannot be created: {error}"),
            clock,
        ))
    }

    /// Once for each shortage of a search.
    pub(super) fn follow(
        &mut self,
        shortage: &Shortage,
        arrivals: &Arrivals,
        clock: Clock,
    ) -> (Course, Option<Notice>) {
        let order = self.by_id.entry(shortage.id.clone()).or_default();
        order.lacked_at = clock.now;
        order.lacks_since.get_or_insert(clock.now);
        order.has_got_nodes |= arrivals.helped_at.is_some();
        let before = std::mem::replace(&mut order.helped_at, arrivals.helped_at);
        order.losses += u32::from(order.asked_at.is_some() && arrivals.helped_at < before);
        let (course, news) = match (order.stop, &shortage.remedy) {
            (Some((_, until)), _) if clock.now < until && arrivals.helped_at.is_none() => {
                (Course::GiveUp, None)
            }
            (Some(_), _) => {
                (order.stop, order.has_got_nodes) = (None, false);
                (Course::Wait, None)
            }
            (None, _) if order.losses > MOST_LOSSES => order.give_up(
                &format!("new nodes for {} keep going away unused", shortage.name),
                clock,
            ),
            (None, Some(Remedy { nodes: 0, .. })) => {
                order.summary = format!(
                    "The new nodes for {} have come, and its pods have yet to start there.",
                    shortage.name
                );
                // As a rule the pods are bound at once.
                let is_gated = shortage.pod.status.gated;
                order.was_short_at = if is_gated {
                    clock.now
                } else {
                    order.was_short_at
                };
                let is_late = is_gated || clock.now >= order.was_short_at + SETTLES_WITHIN;
                (if is_late { Course::Ask } else { Course::Wait }, None)
            }
            (None, None) => order.run_out(shortage, clock),
            (None, Some(remedy)) => order.ask(shortage, remedy, arrivals, clock),
        };
        let pod = shortage.pod.clone();
        (
            course,
            news.map(|(reason, note)| Notice { pod, reason, note }),
        )
    }

    /// An order is remembered for a while after its need, so that a short break does not undo a stop.
    pub fn end_round(&mut self, clock: Clock) {
        self.by_id
            .retain(|_, it| clock.now < it.lacked_at + clock.node_timeout);
        for order in self
            .by_id
            .values_mut()
            .filter(|it| it.lacked_at < clock.now)
        {
            (order.lacks_since, order.asked_at, order.losses) = (None, None, 0);
        }
    }
}

type Ruling = (Course, Option<(&'static str, String)>);

impl Order {
    fn ask(
        &mut self,
        shortage: &Shortage,
        remedy: &Remedy,
        arrivals: &Arrivals,
        clock: Clock,
    ) -> Ruling {
        let (now, request) = (clock.now, shortage.request().unwrap_or_default());
        let since = self.lacks_since.unwrap_or(now);
        self.was_short_at = now;
        let awaits_plan = clock.planned_at.is_some_and(|it| it <= since)
            && now < since + PLAN_COMES_WITHIN
            && !shortage.pod.status.gated;
        if self.asked_at.is_none() && (now < since + SETTLES_WITHIN || awaits_plan) {
            self.summary.clear();
            return (Course::Wait, None);
        }
        self.summary = format!("nodesift has asked the autoscaler for {request}.");
        let is_same = self.choice.replace(remedy.choice.clone()).as_ref() == Some(&remedy.choice);
        let Some(asked_at) = self.asked_at.filter(|_| is_same) else {
            (self.asked_at, self.useless_since, self.helped_at) = (Some(now), None, None);
            return (
                Course::Ask,
                Some((Notice::ASKED, format!("Asked for {request}"))),
            );
        };
        let is_overdue =
            now >= arrivals.helped_at.map_or(asked_at, |it| it.max(asked_at)) + clock.node_timeout;
        // An autoscaler that expects a taint to be lifted adds no more nodes than it was asked for.
        let is_useless =
            arrivals.refusing.len() >= remedy.nodes || arrivals.tainted > 2 * remedy.nodes;
        self.useless_since = is_useless.then(|| self.useless_since.unwrap_or(now));
        if self.useless_since.is_some_and(|it| now >= it + USED_WITHIN)
            || (is_overdue && arrivals.tainted >= remedy.nodes)
        {
            return self.give_up(
                &format!("new nodes have come, and refuse {} too", shortage.name),
                clock,
            );
        }
        if !is_overdue {
            return (Course::Ask, None);
        }
        self.failed.push(remedy.choice.clone());
        self.asked_at = None;
        let timeout = humantime::format_duration(clock.node_timeout);
        let note = format!("No node has come in {timeout}, after asking for {request}");
        (Course::Wait, Some((Notice::NO_NODE, note)))
    }

    /// Asking again costs nothing, unless a group has had part of its nodes and left them idle.
    fn run_out(&mut self, shortage: &Shortage, clock: Clock) -> Ruling {
        self.asked_at = None;
        if std::mem::take(&mut self.failed).is_empty() {
            self.summary = format!(
                "nodesift asks for no node for {}, since a new node like any that the cluster has would not help.",
                shortage.name
            );
            return (Course::Pass, None);
        }
        if !(shortage.is_group && self.has_got_nodes) {
            return (Course::GiveUp, None);
        }
        self.give_up(
            &format!("too few have come for {} to start", shortage.name),
            clock,
        )
    }

    fn give_up(&mut self, reason: &str, clock: Clock) -> Ruling {
        (
            Course::GiveUp,
            Some((Notice::STOPPED, self.stop(reason, clock))),
        )
    }

    /// Each stop is twice as long as the last. Returns the summary.
    fn stop(&mut self, reason: &str, clock: Clock) -> String {
        (self.stops, self.losses) = (self.stops + 1, 0);
        let pause = clock.node_timeout * (1 << self.stops.min(MOST_DOUBLINGS));
        (self.stop, self.asked_at) = (Some((clock.now, clock.now + pause)), None);
        let pause = humantime::format_duration(pause);
        self.summary =
            format!("nodesift has stopped asking for nodes for {pause}, because {reason}.");
        self.summary.clone()
    }
}
