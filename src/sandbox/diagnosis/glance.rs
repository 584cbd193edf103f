//! kube-scheduler's message about a pod, such as `0/3 nodes are available: 3 Insufficient cpu.`

use std::collections::BTreeMap;

use crate::cluster::NodeId;
use crate::framework::{Failure, Filters, Screened};
use crate::planner::Attempt;

/// The first reason of each node, summed up. It costs a small part of what a survey does.
#[derive(Default)]
pub struct Glance {
    pub summary: String,
    pub fits: bool,
    /// The reasons in `summary`, without their counts.
    pub reasons: Vec<String>,
}

impl Glance {
    /// The message also counts this many `drained` nodes, which are not among `nodes`.
    pub fn at(attempt: Attempt, nodes: Vec<NodeId>, drained: usize) -> Result<Self, Failure> {
        let filters = attempt.filters();
        Ok(Self::of(&filters, &filters.screen(nodes)?, drained))
    }

    pub(super) fn of(filters: &Filters, screened: &Screened, drained: usize) -> Self {
        let (fitting, mut rejected) = (screened.feasible.len(), drained);
        let mut counts =
            BTreeMap::from_iter((drained > 0).then(|| ("node(s) were drained".into(), drained)));
        let mut rejections = filters.rejections(screened).map(|(_, it)| it).peekable();
        while let Some(rejection) = rejections.next() {
            // Neighbours mostly fail alike, so a run of them is counted in one step.
            let alike =
                std::iter::from_fn(|| rejections.next_if(|it| it.reasons == rejection.reasons));
            let run = 1 + alike.count();
            rejected += run;
            for reason in rejection.reasons {
                *counts.entry(reason).or_default() += run;
            }
        }
        let items = counts
            .iter()
            .map(|(reason, count)| match filters.rejects_pod() {
                true => reason.to_string(),
                false => format!("{count} {reason}"),
            });
        let mut items: Vec<_> = items.collect();
        items.sort();
        let colon = if items.is_empty() { "" } else { ": " };
        Self {
            summary: match (fitting + rejected, items.join(", ")) {
                (0, _) => "no nodes available to schedule pods".to_owned(),
                (all, items) => format!("{fitting}/{all} nodes are available{colon}{items}."),
            },
            fits: fitting > 0,
            reasons: counts.keys().map(ToString::to_string).collect(),
        }
    }
}

impl From<Failure> for Glance {
    fn from(failure: Failure) -> Self {
        Self {
            summary: format!("the pod cannot be judged: {failure}"),
            ..Self::default()
        }
    }
}
