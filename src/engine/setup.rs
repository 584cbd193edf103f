//! What the config and the source of the cluster allow, decided once.

use std::time::Duration;

use super::settings::{Mode, Role};
use crate::framework::Scope;

/// Where the cluster's objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    Live,
    Snapshot,
    None,
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub feed: Feed,
    /// Whether a watch tells what becomes of a pod, and a write can get it another attempt.
    pub is_watched: bool,
    /// Whether anything is known beside the nodes in a request.
    pub has_cluster: bool,
    /// Whether filter picks the node of every pod.
    pub decides: bool,
    /// Whether kube-scheduler asks nodesift to bind, and heeds its errors. Otherwise the answer to
    /// filter is nodesift's last word on a pod.
    pub has_last_word: bool,
    /// Whether a pod that is retried too often may be answered with an error.
    pub brakes: bool,
    pub batches: bool,
    /// Whether nodesift binds batches while kube-scheduler binds the other pods.
    pub shares_binding: bool,
    /// Whether kube-scheduler counts pods for spread and affinity that nodesift is never told of.
    pub misses_assumed_pods: bool,
    /// Whether kube-scheduler judges spread and pod affinity too.
    pub shares_affinity: bool,
    /// The rules that are checked at the bind of a pod that has no reservation.
    pub unreserved_bind: Scope,
    /// How long a pod may queue behind kube-scheduler's own rate limit before it is bound.
    pub bind_wait: Duration,
}

impl Setup {
    pub fn new(role: Role, feed: Feed) -> Self {
        let (is_watched, decides) = (feed == Feed::Live, role.mode == Mode::Decide);
        let has_last_word = !role.is_ignorable();
        Self {
            feed,
            is_watched,
            has_cluster: feed != Feed::None,
            decides,
            has_last_word,
            brakes: is_watched && has_last_word,
            batches: is_watched && role.batches,
            shares_binding: is_watched && role.batches && !has_last_word,
            misses_assumed_pods: is_watched && !has_last_word,
            shares_affinity: !role.takes_over(),
            // In advise mode kube-scheduler has judged spread and affinity, in the right order. In
            // decide mode they are nodesift's, which has lost its record of this pod.
            unreserved_bind: match (decides, is_watched) {
                (false, _) => Scope::Recheck,
                (true, true) => Scope::Settled,
                (true, false) => Scope::Everything,
            },
            bind_wait: Duration::from_mins(if has_last_word { 0 } else { 5 }),
        }
    }
}
