//! ResourceClaims and DeviceClasses.

use serde::de::IgnoredAny;

use super::{PoolId, QualifiedName};
use crate::model::meta::Owner;
use crate::model::node_selector::NodeSelectorSpec;
use crate::model::{FieldError, Meta, NodeSelection, Sym, api_struct, decode};

api_struct! {
    struct ClassDocument {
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
        /// They matter only on devices with taints, which are not modelled.
        tolerations: Option<IgnoredAny>,
        ..unknown
    }

    struct ConstraintSpec {
        requests: Vec<String>,
        match_attribute: String,
        ..unknown
    }

    struct ClaimStatus {
        allocation: Option<AllocationSpec>,
    }

    struct AllocationSpec {
        devices: Results,
        node_selector: Option<NodeSelectorSpec>,
    }

    struct Results {
        results: Vec<ResultSpec>,
    }

    struct ResultSpec {
        driver: Sym,
        pool: Sym,
        device: Sym,
        admin_access: bool,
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
    pub is_modelled: bool,
}

impl DeviceClass {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let ClassDocument { mut spec } = decode(json)?;
        Ok(Self {
            selectors: expressions(spec.selectors, &mut spec.unknown),
            extended_resource: Sym::non_empty(spec.extended_resource_name),
            is_modelled: spec.unknown.is_empty(),
        })
    }
}

/// One way to meet a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Alternative {
    /// `request`, or `request/alternative`.
    pub name: String,
    pub class: Sym,
    /// CEL expressions, beside the class's.
    pub selectors: Vec<Sym>,
    /// `None` for all devices that match.
    pub count: Option<usize>,
    pub admin_access: bool,
    /// Which of the claim's `matched_attributes` its devices must share.
    pub constraints: Vec<usize>,
}

impl Alternative {
    fn new(
        request: &str,
        spec: AlternativeSpec,
        constraints: &[ConstraintSpec],
        unmodelled: &mut Vec<String>,
    ) -> Self {
        let name = if spec.name.is_empty() {
            request.to_owned()
        } else {
            format!("{request}/{}", spec.name)
        };
        let applies = |index: &usize| {
            let named = &constraints[*index].requests;
            named.is_empty() || named.iter().any(|named| named == request || *named == name)
        };
        unmodelled.extend(spec.unknown);
        if !matches!(spec.allocation_mode.as_str(), "" | "ExactCount" | "All") {
            unmodelled.push(spec.allocation_mode.clone());
        }
        Self {
            class: spec.device_class_name,
            selectors: expressions(spec.selectors, unmodelled),
            count: (spec.allocation_mode != "All").then_some(spec.count.max(1)),
            admin_access: spec.admin_access,
            constraints: (0..constraints.len()).filter(applies).collect(),
            name,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceId {
    pub pool: PoolId,
    pub name: Sym,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// Leaves out admin access, which keeps nobody from a device.
    pub devices: Vec<DeviceId>,
    pub nodes: NodeSelection,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClaim {
    pub name: Sym,
    pub controller: Option<Owner>,
    pub terminating: bool,
    /// Each with its alternatives, best first.
    pub requests: Vec<Vec<Alternative>>,
    pub matched_attributes: Vec<QualifiedName>,
    pub allocation: Option<Allocation>,
    /// Whether nodesift knows all that it asks for or, once it is allocated, where it can be used.
    pub is_modelled: bool,
}

impl DeviceClaim {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let ClaimDocument {
            metadata,
            spec,
            status,
        } = decode(json)?;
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
        let allocation = status.allocation.map(|allocation| {
            unmodelled.clear();
            Allocation::new(allocation, &mut unmodelled)
        });
        Ok(Self {
            name: Sym::new(&metadata.name),
            controller: metadata.controller().cloned(),
            terminating: metadata.deletion_timestamp.is_some(),
            requests,
            matched_attributes: (constraints.iter())
                .map(|constraint| QualifiedName::new(&constraint.match_attribute, ""))
                .collect(),
            allocation,
            is_modelled: unmodelled.is_empty(),
        })
    }
}

impl Allocation {
    fn new(spec: AllocationSpec, unmodelled: &mut Vec<String>) -> Self {
        let device = |result: ResultSpec| DeviceId {
            pool: PoolId {
                driver: result.driver,
                name: result.pool,
            },
            name: result.device,
        };
        let results = spec.devices.results.into_iter();
        let nodes = (spec.node_selector.as_ref()).map(|spec| NodeSelection::new(spec, unmodelled));
        Self {
            devices: (results.filter(|result| !result.admin_access).map(device)).collect(),
            nodes: nodes.unwrap_or_default(),
        }
    }
}
