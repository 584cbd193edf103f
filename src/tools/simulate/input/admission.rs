//! What the API server would refuse in a workload, or in the pods that it makes.

use serde::Deserialize;

use super::fields;
use crate::model::json::items;
use crate::model::{Defaults, FieldError, Labels, Release, Selector, check_requests};
use crate::tools::owners::WorkloadName;
use crate::tools::simulate::Inventory;
use crate::tools::simulate::workload::{Part, Workload, WorkloadKind};

const TEMPLATE: &str = "spec.template";

pub struct Admission<'a> {
    defaults: &'a Defaults,
    inventory: Option<&'a Inventory>,
}

impl<'a> Admission<'a> {
    pub fn new(defaults: &'a Defaults, inventory: Option<&'a Inventory>) -> Self {
        Self {
            defaults,
            inventory,
        }
    }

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
        // Paths are those of the part until here, and from here on those of what the user wrote.
        self.check(source, part, notes)
            .map_err(|error| match error.path.strip_prefix(TEMPLATE) {
                Some(rest) => FieldError::new(format!("{path}{rest}"), error.message),
                None => error,
            })
    }

    fn check(
        &self,
        source: &WorkloadName,
        part: Part,
        notes: &mut Vec<String>,
    ) -> Result<Workload, FieldError> {
        Workload::check(part.kind, &part.object.to_string())?;
        let is_pod = part.kind == WorkloadKind::Pod;
        let in_template = |error: FieldError| if is_pod { error } else { error.under(TEMPLATE) };
        let template = if is_pod {
            &part.object
        } else {
            &part.object["spec"]["template"]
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
        if !is_pod {
            fields::check_beside_template(&part.object["spec"])?;
            check_selector(&part)?;
        }
        for (index, claim) in items(&part.object, "/spec/volumeClaimTemplates")
            .iter()
            .enumerate()
        {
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
        let pod = workload.template();
        let missing = |field: &str, kind: &str, name: &str| {
            Err(FieldError::new(
                field,
                format!("there is no {kind} {name} in the cluster or the input"),
            ))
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
        self.defaults.check_pod_bounds(pod, workload.model())
    }
}

fn check_selector(part: &Part) -> Result<(), FieldError> {
    let spec = &part.object["spec"];
    let labels = Labels::deserialize(&spec["template"]["metadata"]["labels"]).unwrap_or_default();
    let selector = match part.kind {
        // A saved Job's selector has labels that the API server adds.
        WorkloadKind::Job => None,
        WorkloadKind::ReplicationController => Labels::deserialize(&spec["selector"])
            .ok()
            .map(|it| Selector::from_labels(it.iter())),
        _ => Option::<Selector>::deserialize(&spec["selector"])
            .ok()
            .flatten(),
    };
    match selector.filter(|selector| !selector.matches(&labels)) {
        Some(selector) => Err(FieldError::new(
            "spec.selector",
            format!("{selector} does not match the labels of the pod template"),
        )),
        None => Ok(()),
    }
}
