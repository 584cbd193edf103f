//! Judging the node that a pod was given, as the cluster stood at that moment.

use jiff::Timestamp;

use super::Objection;
use crate::cluster::Cluster;
use crate::framework::{Failure, Profile, Scope};
use crate::model::{Pod, Sym};
use crate::planner::{Attempt, attempt};
use crate::tools::owners::WorkloadName;

/// One for each plugin that rejects the node.
pub fn objections(
    cluster: &mut Cluster,
    full: &Profile,
    pod: &Pod,
    node: &Sym,
    now: Timestamp,
) -> Vec<Objection> {
    // kube-scheduler has kept the pod's own spread and affinity in the order in which it placed
    // pods. Their binds come in another, by which a good placement could look bad.
    let profile = full.keeping_filters(|filter| match filter.name {
        "PodTopologySpread" => pod.spec.spread.is_empty(),
        name => name != "InterPodAffinity",
    });
    let objection = |plugin, reason, detail, would_wait| Objection {
        at: now,
        pod: pod.to_string(),
        workload: WorkloadName::of(pod).to_string(),
        node: node.clone(),
        plugin,
        reason,
        detail,
        would_wait,
    };
    let judge = |attempt: Attempt| {
        let filters = attempt.filters_in(Scope::Settled)?;
        let own = attempt.nodes().id(node).into_iter();
        let mut failing: Vec<_> = own.flat_map(|id| filters.all_failing(id)).collect();
        failing.dedup_by_key(|(plugin, ..)| *plugin);
        if failing.is_empty() {
            return Ok(Vec::new());
        }
        let would_wait = attempt
            .under(full)
            .feasible(attempt.nodes().ids().collect())?
            .is_empty();
        let described = failing.into_iter().map(|(plugin, filter, view)| {
            let rejection = filter.rejection(&view);
            let details = rejection
                .reasons
                .iter()
                .map(|reason| filter.detail(&view, reason));
            let detail = Vec::from_iter(details).join("; ");
            objection(
                plugin,
                rejection.into_message().into_owned(),
                detail,
                would_wait,
            )
        });
        Ok(described.collect())
    };
    attempt(cluster, &profile, pod, now, judge).unwrap_or_else(|Failure { plugin, message }| {
        vec![objection(plugin, message, String::new(), true)]
    })
}
