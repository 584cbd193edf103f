//! How a workload's controller treats the pods that it has when its template changes.

use serde_json::Value;

use super::kinds::WorkloadKind;
use crate::model::json::text;
use crate::model::{Feature, Features, FieldError};

#[derive(Clone, Copy)]
pub enum Strategy {
    /// They all go before a new one comes.
    Recreate,
    /// They stay, and only missing pods get the new template.
    Keep,
    /// So many new pods must all run before as many old ones go.
    InSteps(usize),
    Rolling {
        surge: PodCount,
        unavailable: PodCount,
        /// The first ordinal that is updated.
        partition: usize,
    },
}

/// A number of pods, or a share of them.
#[derive(Clone, Copy)]
pub enum PodCount {
    Pods(usize),
    Percent(usize),
}

impl PodCount {
    pub fn read(value: &Value) -> Option<Self> {
        let whole = |number: u64| u32::try_from(number).ok().map(|it| it as usize);
        let percent = || whole(value.as_str()?.strip_suffix('%')?.parse().ok()?);
        (value.as_u64().and_then(whole).map(Self::Pods)).or_else(|| percent().map(Self::Percent))
    }

    pub fn rounded_up(self, all: usize) -> usize {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (percent * all).div_ceil(100),
        }
    }

    pub fn rounded_down(self, all: usize) -> usize {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => percent * all / 100,
        }
    }
}

impl Strategy {
    pub fn read(kind: WorkloadKind, spec: &Value, features: Features) -> Result<Self, FieldError> {
        let (field, defaults) = match kind {
            WorkloadKind::Pod | WorkloadKind::Job | WorkloadKind::CronJob => {
                return Ok(Self::Recreate);
            }
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => {
                return Ok(Self::Keep);
            }
            WorkloadKind::Deployment => ("strategy", [PodCount::Percent(25); 2]),
            WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => {
                ("updateStrategy", [PodCount::Pods(0), PodCount::Pods(1)])
            }
        };
        let refusal = |path: &str, why: &str| FieldError::new(format!("spec.{field}.{path}"), why);
        let pace = &spec[field]["rollingUpdate"];
        let amount = |name: &str, default| {
            let problem = "must be a whole number, or a share such as 25%";
            let given = PodCount::read(&pace[name]).or(pace[name].is_null().then_some(default));
            given.ok_or_else(|| refusal(&format!("rollingUpdate.{name}"), problem))
        };
        let is_stateful = kind == WorkloadKind::StatefulSet;
        let given = text(&spec[field], "/type");
        let whole = match given {
            "" | "RollingUpdate" => None,
            "OnDelete" if kind != WorkloadKind::Deployment => Some(Self::Keep),
            "Recreate" if kind == WorkloadKind::Deployment => Some(Self::Recreate),
            "Recreate" if is_stateful && features.has(Feature::StatefulSetRecreateStrategy) => {
                Some(Self::Recreate)
            }
            other => {
                let problem = format!("a {kind:?} has no strategy {other:?}");
                return Err(refusal("type", &problem));
            }
        };
        if whole.is_some() && pace.is_object() && kind != WorkloadKind::DaemonSet {
            let problem = format!("may not be given with the type {given}");
            return Err(refusal("rollingUpdate", &problem));
        }
        let foreign = if is_stateful { "maxSurge" } else { "partition" };
        if !pace[foreign].is_null() {
            let problem = format!("a {kind:?} has no such field");
            return Err(refusal(&format!("rollingUpdate.{foreign}"), &problem));
        }
        let other = if field == "strategy" {
            "updateStrategy"
        } else {
            "strategy"
        };
        let problem = format!("a {kind:?} has no such field; write `{field}`");
        FieldError::ensure(
            spec[other].is_null(),
            format_args!("spec.{other}"),
            &problem,
        )?;
        let is_paused = kind == WorkloadKind::Deployment && spec["paused"] == true;
        let unless_paused = |strategy| Ok(if is_paused { Self::Keep } else { strategy });
        if let Some(whole) = whole {
            return unless_paused(whole);
        }
        let surge = amount("maxSurge", defaults[0])?;
        let unavailable = match is_stateful && !features.has(Feature::MaxUnavailableStatefulSet) {
            // The API server drops the field, whatever it says.
            true => defaults[1],
            false => amount("maxUnavailable", defaults[1])?,
        };
        let PodCount::Pods(partition) = amount("partition", PodCount::Pods(0))? else {
            return Err(refusal("rollingUpdate.partition", "must be a whole number"));
        };
        if kind == WorkloadKind::DaemonSet && matches!(surge, PodCount::Percent(101..)) {
            return Err(refusal("rollingUpdate.maxSurge", "may not be above 100%"));
        }
        let problem = match (surge.rounded_up(1), unavailable.rounded_up(1), unavailable) {
            (0, 0, _) => "may not be 0 when maxSurge is 0",
            (1.., 1.., _) if kind == WorkloadKind::DaemonSet => {
                "must be set to 0 when a DaemonSet has a maxSurge"
            }
            (.., PodCount::Percent(101..)) => "may not be above 100%",
            _ => "",
        };
        if !problem.is_empty() {
            return Err(refusal("rollingUpdate.maxUnavailable", problem));
        }
        unless_paused(Self::Rolling {
            surge,
            unavailable,
            partition,
        })
    }
}
