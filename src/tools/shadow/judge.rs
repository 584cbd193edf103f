//! Judging the node that a pod was given, as the cluster stood at that moment.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::findings::Objection;
use crate::cluster::Cluster;
use crate::framework::{Failure, Profile, Scope};
use crate::model::{GangId, Pod, Sym, WorkloadName};
use crate::planner::gang::{self, Gang, GangPlanner, Obstacle};
use crate::planner::{Attempt, attempt};
use crate::plugins::COSCHEDULING;

/// For each gang that the cluster is placing one by one, what stood against its first member.
pub type GangObstacles = HashMap<GangId, Option<Obstacle>>;

/// A node that the cluster's own scheduler has chosen.
pub struct SeenBinding<'a> {
    /// As it was before it had the node.
    pub pod: &'a Arc<Pod>,
    pub node: &'a Sym,
    pub profile: &'a Profile,
    pub now: Timestamp,
}

impl SeenBinding<'_> {
    fn objection(
        &self,
        plugin: &'static str,
        reason: String,
        detail: String,
        would_wait: bool,
    ) -> Objection {
        Objection {
            at: self.now,
            pod: self.pod.to_string(),
            workload: WorkloadName::of(self.pod).to_string(),
            node: self.node.clone(),
            plugin,
            reason,
            detail,
            would_wait,
        }
    }

    /// One for each plugin that rejects the node.
    pub fn objections(&self, cluster: &mut Cluster) -> Vec<Objection> {
        // kube-scheduler has kept the pod's own spread and affinity in the order in which it placed
        // pods. Their binds come in another, by which a good placement could look bad.
        let profile = self.profile.keeping_filters(|filter| match filter.name {
            "PodTopologySpread" => self.pod.spec.spread.is_empty(),
            name => name != "InterPodAffinity",
        });
        let judge = |attempt: Attempt| {
            let (nodes, filters) = (attempt.nodes(), attempt.filters_in(Scope::Settled));
            let own = nodes.id(self.node).into_iter();
            let mut failing: Vec<_> = own.flat_map(|id| filters.all_failing(id)).collect();
            failing.dedup_by_key(|(plugin, ..)| *plugin);
            let would_wait = !failing.is_empty()
                && (attempt
                    .under(self.profile)
                    .feasible(nodes.ids().collect())?)
                .is_empty();
            let described = failing.into_iter().map(|(plugin, filter, view)| {
                let rejection = filter.rejection(&view);
                let details = rejection.reasons.iter().map(|it| filter.detail(&view, it));
                let detail = Vec::from_iter(details).join("; ");
                self.objection(plugin, rejection.into_message().into(), detail, would_wait)
            });
            Ok(described.collect())
        };
        let of_failure =
            |it: Failure| vec![self.objection(it.plugin, it.message, String::new(), true)];
        attempt(cluster, &profile, self.pod, self.now, judge).unwrap_or_else(of_failure)
    }

    /// Judges the placement of a member by what it does to its gang.
    pub fn objection_of_gang(
        &self,
        cluster: &mut Cluster,
        known: &mut GangObstacles,
    ) -> Option<Objection> {
        let id = self
            .pod
            .gang()
            .filter(|_| self.profile.gang_rules().is_some())?;
        let mut waiting = Gang::unplaced(cluster, id);
        waiting.retain(|member| member.uid != self.pod.uid);
        waiting.push(self.pod.clone());
        let must_wait =
            |it: &Obstacle| self.objection(COSCHEDULING, it.reason(), it.detail(), true);
        let gang = match Gang::count(cluster, waiting, self.now) {
            Ok(gang) => gang,
            Err(obstacle) => return Some(must_wait(&obstacle)),
        };
        if gang.running == 0 {
            let nodes = cluster.nodes().ids().collect();
            let mut planner = GangPlanner::new(cluster, self.profile, &gang, nodes, self.now);
            known.insert(id.clone(), planner.plan(cluster).err());
        }
        if let Some(Some(obstacle)) = known.get(id).filter(|_| gang.missing > 0) {
            return Some(must_wait(obstacle));
        }
        let label =
            (gang.required.as_ref()).filter(|_| !gang.may_use(cluster.nodes(), self.node))?;
        let reason = gang::about(Some(id), &format!("must share one {label}"));
        let detail = "this node is not in the group's domain".to_owned();
        Some(self.objection(COSCHEDULING, reason, detail, false))
    }
}
