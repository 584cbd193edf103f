//! Whether new nodes would help the pods that only nodesift's rules hold back.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::pending::{oldest_first, pending_pods};
use crate::engine::Fork;
use crate::model::Pod;
use crate::model::placeholder::ORDER_LABEL;
use crate::sandbox::scale_up::{ScaleUp, Shortage, order_of};

/// For a pod that fits nowhere, with the others of its workload or group. `placeholders` are the cluster's.
pub fn note_on_new_nodes(
    fork: Fork,
    pod: &Arc<Pod>,
    placeholders: &[Arc<Pod>],
    now: Timestamp,
) -> Option<String> {
    let id = order_of(&fork.settings, pod);
    let is_peer = |it: &Pod| it.uid != pod.uid && order_of(&fork.settings, it) == id;
    let waiting = oldest_first([pending_pods(&fork.cluster, is_peer), vec![pod.clone()]].concat());
    notes_on_new_nodes(Cow::Owned(fork), &waiting, placeholders, now).pop()
}

/// One for each workload or group that they would help.
pub fn notes_on_new_nodes(
    fork: Cow<Fork>,
    waiting: &[Arc<Pod>],
    placeholders: &[Arc<Pod>],
    now: Timestamp,
) -> Vec<String> {
    let settings = fork.settings.clone();
    let is_own = |pod: &&Arc<Pod>| settings.serves(&pod.spec.scheduler_name);
    let waiting = Vec::from_iter(waiting.iter().filter(is_own).cloned());
    if waiting.is_empty() || !(settings.has_gangs() || settings.has_lasting_policy()) {
        return Vec::new();
    }
    let note = |shortage: &Shortage| {
        let request = shortage.request()?;
        let is_asked =
            (placeholders.iter()).any(|it| it.labels.text(ORDER_LABEL) == Some(&shortage.id));
        Some(match (is_asked, settings.autoscalers.add_nodes) {
            (true, _) => format!("nodesift has asked the autoscaler for {request}."),
            (false, true) => format!(
                "It would take {request}. The pods' events say whether nodesift has asked for them."
            ),
            (false, false) => format!(
                "No autoscaler will add a node for these pods by itself. With `autoscalers.addNodes: true`, nodesift would ask for {request}."
            ),
        })
    };
    let shortages = ScaleUp::new(fork.into_owned(), now).shortages(&waiting);
    shortages.iter().filter_map(note).collect()
}
