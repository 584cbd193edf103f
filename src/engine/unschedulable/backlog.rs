//! How many unschedulable pods kube-scheduler may retry on every cluster event.
//!
//! It puts all pods that an extender has rejected ahead of new ones whenever any pod is bound. A
//! pod that got an `Error` comes back on a timer of its own instead, so the surplus is given that.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

/// kube-scheduler retries this many in about half a second.
const MAX_ACTIVE: usize = 200;
const DRAIN_WINDOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Backlog {
    active_by_priority: BTreeMap<i32, usize>,
    /// How many waiting pods found a node in the last window, and in the one before.
    drained: [usize; 2],
    window_ends: Timestamp,
}

impl Backlog {
    pub fn count_active(&mut self, priority: i32, change: isize) {
        let count = self.active_by_priority.entry(priority).or_default();
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            self.active_by_priority.remove(&priority);
        }
    }

    pub fn count_drained(&mut self) {
        self.drained[0] += 1;
    }

    pub fn tick(&mut self, now: Timestamp) {
        if now >= self.window_ends {
            (self.drained, self.window_ends) = ([0, self.drained[0]], now + DRAIN_WINDOW);
        }
    }

    /// Whether a pod has too many others ahead of it. A kind of pod with none among them gets
    /// more leeway, and so does a backlog that is moving, since only active pods can be woken.
    pub fn is_full(&self, priority: i32, is_active: bool, has_active_sibling: bool) -> bool {
        let active: usize = (self.active_by_priority.range(priority..))
            .map(|(_, count)| count)
            .sum();
        let base = if has_active_sibling { 1 } else { 2 } * MAX_ACTIVE;
        active - usize::from(is_active) >= base + 2 * self.drained.iter().sum::<usize>()
    }
}
