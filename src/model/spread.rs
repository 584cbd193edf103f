//! Topology spread constraints.

use schemars::JsonSchema;

use super::decode::note_unmodelled;
use super::selector::{BadSelector, SelectorSpec};
use super::{FieldError, Labels, Selector, Sym, api_struct};

api_struct! {
    #[derive(JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct SpreadSpec {
        #[schemars(range(min = 1))]
        max_skew: i32,
        topology_key: Sym,
        when_unsatisfiable: String,
        label_selector: Option<SelectorSpec>,
        min_domains: Option<i32>,
        node_affinity_policy: Option<String>,
        node_taints_policy: Option<String>,
        match_label_keys: Vec<Sym>,
        ..unknown
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadConstraint {
    /// `DoNotSchedule`, as against `ScheduleAnyway`.
    pub hard: bool,
    pub max_skew: i32,
    pub min_domains: i32,
    pub topology_key: Sym,
    pub selector: Selector,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl SpreadConstraint {
    /// `None` for a constraint that nodesift does not model, which is noted in `unmodelled`.
    pub fn new(
        spec: SpreadSpec,
        pod_labels: &Labels,
        unmodelled: &mut Vec<String>,
    ) -> Result<Option<Self>, FieldError> {
        FieldError::ensure(spec.max_skew >= 1, "maxSkew", "must be at least 1")?;
        let when = &spec.when_unsatisfiable;
        let problem = "must be DoNotSchedule or ScheduleAnyway";
        FieldError::ensure(!when.is_empty(), "whenUnsatisfiable", problem)?;
        note_unmodelled(unmodelled, "spread constraint field", &spec.unknown);
        let mut either = |field: &str, given: &str, yes: &str, no: &str| {
            let known = given == yes || given == no;
            if !known {
                unmodelled.push(format!("{field} {given}"));
            }
            known.then_some(given == yes)
        };
        let affinity_policy = spec.node_affinity_policy.as_deref().unwrap_or("Honor");
        let taints_policy = spec.node_taints_policy.as_deref().unwrap_or("Ignore");
        let (Some(hard), Some(honours_affinity), Some(honours_taints)) = (
            either("whenUnsatisfiable", when, "DoNotSchedule", "ScheduleAnyway"),
            either("nodeAffinityPolicy", affinity_policy, "Honor", "Ignore"),
            either("nodeTaintsPolicy", taints_policy, "Honor", "Ignore"),
        ) else {
            return Ok(None);
        };
        let selector = match Selector::from_spec(spec.label_selector) {
            Ok(selector) => selector,
            Err(BadSelector::UnknownOperator(name)) => {
                unmodelled.push(format!("spread constraint operator {name}"));
                return Ok(None);
            }
            Err(error) => return Err(FieldError::new("labelSelector", error.to_string())),
        };
        let own_values = (pod_labels.iter()).filter(|(key, _)| spec.match_label_keys.contains(key));
        Ok(Some(Self {
            hard,
            max_skew: spec.max_skew,
            min_domains: spec.min_domains.unwrap_or(1),
            topology_key: spec.topology_key,
            selector: selector.and(&Selector::from_labels(own_values)),
            honours_affinity,
            honours_taints,
        }))
    }
}
