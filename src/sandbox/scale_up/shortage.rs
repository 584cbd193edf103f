//! What one workload or group lacks.

use std::sync::Arc;

use super::label::label_value;
use crate::engine::Settings;
use crate::model::{Pod, Sym, WorkloadName};

/// Names a workload or a group, in a form that fits a label.
pub type OrderId = String;

pub struct Shortage {
    pub id: OrderId,
    /// Such as `Deployment shop/web`.
    pub name: String,
    /// One of its waiting pods.
    pub pod: Arc<Pod>,
    pub is_group: bool,
    /// What holds it back. The text ends a sentence.
    pub cause: String,
    /// `None` if no new node would help, other than those that have been asked for in vain.
    pub remedy: Option<Remedy>,
}

pub struct Remedy {
    /// 0 if all have come, and some are not ready for its pods.
    pub nodes: usize,
    /// The domain or the kind of node. If no node comes, another is tried.
    pub choice: String,
    /// A group's required label, and the value that was chosen.
    pub domain: Option<(Sym, Sym)>,
}

fn name_of(settings: &Settings, pod: &Pod) -> String {
    match settings.gang_of(pod) {
        Some(id) => format!("pod group {id}"),
        None => WorkloadName::of(pod).to_string(),
    }
}

pub fn order_of(settings: &Settings, pod: &Pod) -> OrderId {
    // A Job that is created again is another group.
    match settings.gang_of(pod) {
        Some(id) => label_value(&format!("{id:?}")),
        None => label_value(&name_of(settings, pod)),
    }
}

impl Shortage {
    pub(super) fn new(settings: &Settings, pod: &Arc<Pod>, cause: String) -> Self {
        Self {
            id: order_of(settings, pod),
            name: name_of(settings, pod),
            pod: pod.clone(),
            is_group: settings.gang_of(pod).is_some(),
            cause,
            remedy: None,
        }
    }

    /// Such as `3 new nodes for Deployment shop/web, because PodLimit holds it back`.
    pub fn request(&self) -> Option<String> {
        let Remedy { nodes, domain, .. } = self.remedy.as_ref()?;
        let plural = if *nodes == 1 { "" } else { "s" };
        let within = (domain.as_ref()).map(|(label, value)| format!(" in {label}={value}"));
        let (within, name, cause) = (within.unwrap_or_default(), &self.name, &self.cause);
        Some(format!(
            "{nodes} new node{plural}{within} for {name}, because {cause}"
        ))
    }
}
