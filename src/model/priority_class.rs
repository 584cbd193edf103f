//! PriorityClasses, with the PreemptionToleration annotations.

use super::{FieldError, Meta, api_struct, decode};

api_struct! {
    struct ClassDocument<'a> {
        metadata: Meta<'a>,
        value: i32,
        global_default: bool,
        preemption_policy: String,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub may_preempt: bool,
    /// A preemptor of this priority or more is never made to wait.
    pub minimum_preemptor: i64,
    /// How long after being scheduled a pod is safe from the others; negative means always.
    pub toleration_seconds: i64,
}

impl PriorityClass {
    pub(super) fn from_json(json: &str) -> Result<Self, FieldError> {
        let class: ClassDocument = decode(json)?;
        let annotations = class.metadata.annotations()?;
        let number = |name: &str, default: i64| {
            let given = ["x-k8s.io", "sigs.k8s.io"].iter().find_map(|domain| {
                annotations.get_str(&format!("preemption-toleration.scheduling.{domain}/{name}"))
            });
            given.map_or(Some(default), |text| text.parse().ok())
        };
        // A value that is no number protects nothing.
        let (minimum_preemptor, toleration_seconds) =
            number("minimum-preemptable-priority", i64::from(class.value) + 1)
                .zip(number("toleration-seconds", 0))
                .unwrap_or_default();
        Ok(Self {
            value: class.value,
            global_default: class.global_default,
            may_preempt: class.preemption_policy != "Never",
            minimum_preemptor,
            toleration_seconds,
        })
    }
}
