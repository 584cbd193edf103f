//! Judging the placement of a member by what it does to its gang.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::Objection;
use crate::cluster::Cluster;
use crate::framework::Profile;
use crate::model::{GangId, Pod, Sym};
use crate::planner::gang::{self, Gang, GangPlanner, Obstacle};
use crate::plugins::COSCHEDULING;
use crate::tools::owners::WorkloadName;

/// For each gang that the cluster is placing one by one, what stood against its first member.
#[derive(Default)]
pub(super) struct GangJudge(HashMap<GangId, Option<Obstacle>>);

impl GangJudge {
    pub fn objection(
        &mut self,
        cluster: &mut Cluster,
        profile: &Profile,
        pod: &Arc<Pod>,
        node: &Sym,
        now: Timestamp,
    ) -> Option<Objection> {
        let id = pod.gang()?;
        let mut waiting = Gang::unplaced(cluster, id);
        waiting.retain(|member| member.uid != pod.uid);
        waiting.push(pod.clone());
        let objection = |reason, detail, would_wait| Objection {
            at: now,
            pod: pod.to_string(),
            workload: WorkloadName::of(pod).to_string(),
            node: node.clone(),
            plugin: COSCHEDULING,
            reason,
            detail,
            would_wait,
        };
        let gang = match Gang::count(cluster, waiting, now) {
            Ok(gang) => gang,

            Err(obstacle) => return Some(objection(obstacle.reason(), obstacle.detail(), true)),
        };
        if gang.running == 0 {
            let nodes = cluster.nodes().ids().collect();
            let plan = GangPlanner::new(cluster, profile, &gang, nodes, now).plan(cluster);
            self.0.insert(id.clone(), plan.err());
        }
        if let Some(Some(obstacle)) = self.0.get(id).filter(|_| gang.missing > 0) {
            return Some(objection(obstacle.reason(), obstacle.detail(), true));
        }
        let label = gang
            .required
            .as_ref()
            .filter(|_| !gang.may_use(cluster.nodes(), node))?;
        let reason = gang::about(Some(id), &format!("must share one {label}"));
        Some(objection(
            reason,
            "this node is not in the group's domain".to_owned(),
            false,
        ))
    }

    pub fn sweep(&mut self, cluster: &Cluster) {
        self.0
            .retain(|id, _| cluster.gangs().unbound.of(id).next().is_some());
    }
}
