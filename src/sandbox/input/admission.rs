//! What the API server would refuse in a workload, or in the pods that it makes.

use serde::Deserialize;

use super::fields;
use crate::model::json::items;
use crate::model::{Defaults, FieldError, Labels, Release, Selector, WorkloadName, check_requests};
use crate::sandbox::inventory::Inventory;
use crate::workload::{Part, Workload, WorkloadKind};

pub struct ApiServerChecks<'a> {
    pub defaults: &'a Defaults,
    /// `None` if the cluster cannot be seen.
    pub inventory: Option<&'a Inventory>,
}

impl ApiServerChecks<'_> {
    /// Whether an object of this kind that was not found cannot exist either.
    fn sees(&self, kind: &str) -> bool {
        self.inventory
            .is_some_and(|it| !it.forbidden.contains(&kind))
    }

    pub fn admit(
        &self,
        source: &WorkloadName,
        part: Part,
        notes: &mut Vec<String>,
    ) -> Result<Workload, FieldError> {
        let path = part.template_path.clone();
        // An error names a field of the part. The user wrote that template at another path.
        self.check(source, part, notes).map_err(|error| {
            match error.path.strip_prefix("spec.template") {
                Some(rest) => FieldError::new(format!("{path}{rest}"), error.message),
                None => error,
            }
        })
    }

    fn check(
        &self,
        source: &WorkloadName,
        part: Part,
        notes: &mut Vec<String>,
    ) -> Result<Workload, FieldError> {
        Workload::check(part.kind, &part.object.to_string())?;
        let kind = part.kind;
        let in_template = |error| kind.in_template(error);
        let template = match kind {
            WorkloadKind::Pod => &part.object,
            _ => &part.object["spec"]["template"],
        };
        let release = self.inventory.and_then(|it| it.release);
        let may_be_newer = release.is_none_or(Release::may_have_unknown_fields);
        let newer = fields::check_template(template, may_be_newer).map_err(in_template)?;
        if !newer.is_empty() {
            notes.push(format!(
                "{source}: taken to be from a newer Kubernetes, and not read: {}.",
                newer.join(", ")
            ));
        }
        check_requests(template).map_err(in_template)?;
        if kind != WorkloadKind::Pod {
            fields::check_beside_template(&part.object["spec"])?;
            check_selector(&part)?;
        }
        let claims = items(&part.object, "/spec/volumeClaimTemplates");
        for (index, claim) in claims.iter().enumerate() {
            let checked = self.defaults.check_claim_bounds(&source.namespace, claim);
            checked
                .map_err(|error| error.under(format_args!("spec.volumeClaimTemplates[{index}]")))?;
        }
        let workload = Workload::new(source.clone(), part, self.defaults)?;
        if workload.replicas > 0 {
            self.check_pod(&workload, notes).map_err(in_template)?;
        }
        Ok(workload)
    }

    fn check_pod(&self, workload: &Workload, notes: &mut Vec<String>) -> Result<(), FieldError> {
        let pod = &workload.template;
        let missing = |field: &str, kind: &str, name: &str| {
            let problem = format!("there is no {kind} {name} in the cluster or the input");
            Err(FieldError::new(field, problem))
        };
        if let Some(class) =
            Defaults::missing_priority_class(pod).filter(|_| self.sees("PriorityClass"))
        {
            return missing("spec.priorityClassName", "PriorityClass", class);
        }
        if workload.is_stored {
            return Ok(());
        }
        match self.defaults.missing_runtime_class(pod) {
            Some(class) if self.sees("RuntimeClass") => {
                return missing("spec.runtimeClassName", "RuntimeClass", class);
            }
            Some(class) => notes.push(format!(
                "{workload}: the RuntimeClass {class} is not known, so it adds no overhead."
            )),
            None => {}
        }
        self.defaults.check_pod_bounds(pod, &workload.model)
    }
}

fn check_selector(part: &Part) -> Result<(), FieldError> {
    let spec = &part.object["spec"];
    let labels = Labels::deserialize(&spec["template"]["metadata"]["labels"]).unwrap_or_default();
    let selector = match part.kind {
        // A saved Job's selector has labels that the API server adds.
        WorkloadKind::Job => None,
        WorkloadKind::ReplicationController => {
            (Labels::deserialize(&spec["selector"]).ok()).map(|it| Selector::from_labels(it.iter()))
        }
        _ => Option::<Selector>::deserialize(&spec["selector"]).unwrap_or_default(),
    };
    let Some(selector) = selector else {
        return Ok(());
    };
    let problem = format!("{selector} does not match the labels of the pod template");
    FieldError::ensure(selector.matches(&labels), "spec.selector", &problem)
}
