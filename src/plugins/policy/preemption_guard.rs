//! PreemptionGuard: keeps chosen pods, young pods and disruption budgets safe from preemption.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::{Cycle, DurationText, Facts, Guard, Plugin, deserialize_duration};
use crate::model::{Kind, Pod, Selector};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PreemptionGuard {
    hard_budgets: bool,
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    min_runtime: Duration,
    protected: Option<Selector>,
}

impl Plugin for PreemptionGuard {
    fn facts(&self) -> Facts {
        Facts {
            changes_with_time: true,
            ..Facts::needing(&[Kind::PodDisruptionBudget, Kind::PriorityClass])
        }
    }

    fn guard(&self) -> Option<&dyn Guard> {
        Some(self)
    }
}

impl Guard for PreemptionGuard {
    fn spares(&self, cycle: Cycle, victim: &Pod) -> bool {
        // A pod that the kubelet has yet to report on is as old as its placement.
        let status = &victim.status;
        let started = status.started.or(status.scheduled).or(victim.created);
        let runtime = cycle.now.duration_since(started.unwrap_or(cycle.now));
        Duration::try_from(runtime).unwrap_or_default() < self.min_runtime
            || (self.protected.iter()).any(|selector| selector.matches(&victim.labels))
            || class_tolerates(cycle, victim)
    }

    fn keeps_budgets(&self) -> bool {
        self.hard_budgets
    }
}

/// The PreemptionToleration annotations on the victim's PriorityClass.
fn class_tolerates(cycle: Cycle, victim: &Pod) -> bool {
    let name = victim.spec.priority_class.as_ref();
    let Some(class) = name.and_then(|name| cycle.cluster.priority_classes().get(name)) else {
        return false;
    };
    let scheduled = victim.status.scheduled;
    let age = scheduled.map_or(0, |since| cycle.now.duration_since(since).as_secs().max(0));
    i64::from(cycle.pod.spec.priority) < class.minimum_preemptor
        && (class.toleration_seconds < 0 || age < class.toleration_seconds)
}
