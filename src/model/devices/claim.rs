//! ResourceClaims and DeviceClasses.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::allocation::{AllocationSpec, DeviceStatus};
use super::{Allocation, Amounts, QualifiedName};
use crate::model::meta::Owner;
use crate::model::taint::TolerationSpec;
use crate::model::{Features, FieldError, Meta, Pod, Sym, Toleration, api_struct, decode};

/// Marks the claim that kube-scheduler makes for a pod's extended resources.
const EXTENDED_RESOURCE_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";
/// The API's limit.
const MAX_ALTERNATIVES: i64 = 8;

api_struct! {
    struct ClassDocument<'a> {
        metadata: Meta<'a>,
        spec: ClassSpec,
    }

    struct ClassSpec {
        selectors: Vec<SelectorSpec>,
        extended_resource_name: Option<Sym>,
        config: Option<IgnoredAny>,
        ..unknown
    }

    struct SelectorSpec {
        cel: CelSpec,
        ..unknown
    }

    struct CelSpec {
        expression: Sym,
    }

    struct ClaimDocument<'a> {
        metadata: Meta<'a>,
        spec: ClaimSpec,
        status: ClaimStatus,
    }

    struct ClaimSpec {
        devices: DevicesSpec,
        ..unknown
    }

    struct DevicesSpec {
        requests: Vec<RequestSpec>,
        constraints: Vec<ConstraintSpec>,
        config: Option<IgnoredAny>,
        ..unknown
    }

    struct RequestSpec {
        name: String,
        exactly: Option<AlternativeSpec>,
        first_available: Vec<AlternativeSpec>,
        ..unknown
    }

    struct AlternativeSpec {
        name: String,
        device_class_name: Sym,
        selectors: Vec<SelectorSpec>,
        allocation_mode: String,
        count: usize,
        admin_access: bool,
        tolerations: Vec<TolerationSpec>,
        capacity: CapacityRequests,
        ..unknown
    }

    struct CapacityRequests {
        requests: Amounts,
        ..unknown
    }

    struct ConstraintSpec {
        requests: Vec<String>,
        match_attribute: String,
        distinct_attribute: Option<String>,
        ..unknown
    }

    struct ClaimStatus {
        allocation: Option<AllocationSpec>,
        devices: Vec<DeviceStatus>,
    }
}

fn expressions(selectors: Vec<SelectorSpec>, unmodelled: &mut Vec<String>) -> Vec<Sym> {
    let expression = |selector: SelectorSpec| {
        unmodelled.extend(selector.unknown);
        selector.cel.expression
    };
    selectors.into_iter().map(expression).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    /// CEL expressions.
    pub selectors: Vec<Sym>,
    /// The resource under which containers may ask for these devices without a claim.
    pub extended_resource: Option<Sym>,
    pub created: Option<Timestamp>,
    pub is_modelled: bool,
}

impl DeviceClass {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let ClassDocument { metadata, mut spec } = decode(json)?;
        Ok(Self {
            selectors: expressions(spec.selectors, &mut spec.unknown),
            extended_resource: Sym::non_empty(spec.extended_resource_name),
            created: metadata.creation_timestamp,
            is_modelled: spec.unknown.is_empty(),
        })
    }
}

/// One way to meet a request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alternative {
    /// `request`, or `request/alternative`.
    pub name: String,
    pub class: Sym,
    /// CEL expressions, beside the class's.
    pub selectors: Vec<Sym>,
    /// `None` for all devices that match.
    pub count: Option<usize>,
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    /// What it needs of each device.
    pub capacity: Amounts,
    /// Which of the claim's constraints bind its devices.
    pub constraints: Vec<usize>,
}

impl Alternative {
    /// Whether it stands under `firstAvailable`.
    pub fn is_one_of_a_list(&self) -> bool {
        self.name.contains('/')
    }

    fn new(
        request: &str,
        spec: AlternativeSpec,
        constraints: &[ConstraintSpec],
        unmodelled: &mut Vec<String>,
    ) -> Self {
        let name = match spec.name.as_str() {
            "" => request.to_owned(),
            alternative => format!("{request}/{alternative}"),
        };
        let applies = |index: &usize| {
            let named = &constraints[*index].requests;
            named.is_empty() || named.iter().any(|named| named == request || *named == name)
        };
        unmodelled.extend(spec.unknown.into_iter().chain(spec.capacity.unknown));
        if !matches!(spec.allocation_mode.as_str(), "" | "ExactCount" | "All") {
            unmodelled.push(spec.allocation_mode.clone());
        }
        Self {
            class: spec.device_class_name,
            selectors: expressions(spec.selectors, unmodelled),
            count: (spec.allocation_mode != "All").then_some(spec.count.max(1)),
            admin_access: spec.admin_access,
            tolerations: (spec.tolerations.into_iter())
                .map(|spec| Toleration::new(spec, Features::default(), unmodelled))
                .collect(),
            capacity: spec.capacity.requests,
            constraints: (0..constraints.len()).filter(applies).collect(),
            name,
        }
    }
}

/// An attribute in which devices must all agree, or all differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub attribute: QualifiedName,
    pub is_distinct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClaim {
    pub name: Sym,
    pub controller: Option<Owner>,
    pub terminating: bool,
    /// Each with its alternatives, best first.
    pub requests: Vec<Vec<Alternative>>,
    pub constraints: Vec<Constraint>,
    pub is_for_extended_resources: bool,
    pub allocation: Option<Allocation>,
    /// Whether nodesift knows all that it asks for or, once it is allocated, where it can be used.
    pub is_modelled: bool,
    is_request_modelled: bool,
}

impl DeviceClaim {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let claim: ClaimDocument = decode(json)?;
        let (metadata, spec, status) = (claim.metadata, claim.spec, claim.status);
        let (constraints, mut requests) = (spec.devices.constraints, Vec::new());
        let mut unmodelled = [spec.unknown, spec.devices.unknown].concat();
        unmodelled.extend(constraints.iter().flat_map(|spec| spec.unknown.clone()));
        for request in spec.devices.requests {
            unmodelled.extend(request.unknown);
            let alternatives = request.exactly.into_iter().chain(request.first_available);
            let convert =
                |spec| Alternative::new(&request.name, spec, &constraints, &mut unmodelled);
            requests.push(alternatives.map(convert).collect());
        }
        let is_request_modelled = unmodelled.is_empty();
        let allocation = status.allocation.map(|allocation| {
            unmodelled.clear();
            Allocation::new(allocation, &status.devices, &mut unmodelled)
        });
        Ok(Self {
            name: Sym::new(&metadata.name),
            controller: metadata.controller().cloned(),
            terminating: metadata.deletion_timestamp.is_some(),
            requests,
            constraints: constraints.iter().map(Constraint::new).collect(),
            is_for_extended_resources: metadata.annotations()?.text(EXTENDED_RESOURCE_CLAIM)
                == Some("true"),
            allocation,
            is_modelled: unmodelled.is_empty(),
            is_request_modelled,
        })
    }

    /// The claim that kube-scheduler would make for a pod's extended resources.
    pub fn on_behalf_of(pod: &Pod, requests: Vec<Alternative>) -> Self {
        Self {
            name: Sym::new(&format!("{}-extended-resources", pod.name)),
            controller: Some(Owner {
                name: Sym::new(&pod.name),
                uid: Sym::new(&pod.uid),
                ..Owner::default()
            }),
            terminating: false,
            requests: requests.into_iter().map(|request| vec![request]).collect(),
            constraints: Vec::new(),
            is_for_extended_resources: true,
            allocation: None,
            is_modelled: true,
            is_request_modelled: true,
        }
    }

    /// This claim once its devices are free again.
    pub fn deallocated(&self) -> Self {
        Self {
            allocation: None,
            is_modelled: self.is_request_modelled,
            ..self.clone()
        }
    }

    /// Whether it asks for something that came with consumable capacity.
    pub fn uses_consumable_capacity(&self) -> bool {
        self.constraints.iter().any(|it| it.is_distinct)
            || (self.requests.iter().flatten()).any(|it| !it.capacity.is_empty())
    }

    /// Higher the earlier the alternatives that are met stand in their lists.
    pub fn preference(&self, is_met: impl Fn(&str) -> bool) -> i64 {
        let ranked = (self.requests.iter()).flat_map(|request| (0..).zip(request));
        ranked
            .filter(|(_, it)| it.is_one_of_a_list() && is_met(&it.name))
            .map(|(place, _)| (MAX_ALTERNATIVES - place).max(0))
            .sum()
    }
}

impl Constraint {
    fn new(spec: &ConstraintSpec) -> Self {
        let attribute = (spec.distinct_attribute.as_ref()).unwrap_or(&spec.match_attribute);
        Self {
            attribute: QualifiedName::new(attribute, ""),
            is_distinct: spec.distinct_attribute.is_some(),
        }
    }
}
