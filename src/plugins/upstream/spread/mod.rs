//! PodTopologySpread: keeps a workload's pods evenly spread over zones, nodes or other domains.

mod filter;
mod score;

use std::borrow::Cow;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::{NodeCounts, NodeId, NodeQuery, PodQuery, Topology};
use crate::framework::{Args, Cycle, Facts, Plugin, PreFilter, Rejection, Scored};
use crate::model::{
    Feature, FieldError, HOSTNAME, Kind, Labels, Selector, SpreadConstraint, SpreadSpec, Sym, ZONE,
};
use crate::plugins::Built;

const UNKNOWN_CONSTRAINT: &str =
    "pod has a hard topology spread constraint that this nodesift does not understand";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    defaulting_type: Defaulting,
    default_constraints: Vec<SpreadSpec>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
enum Defaulting {
    #[default]
    System,
    List,
}

struct PodTopologySpread {
    defaulting: Defaulting,
    /// Without selectors: each pod's comes from what it belongs to.
    defaults: Vec<SpreadConstraint>,
    is_sole_judge: bool,
}

pub fn build(args: &Args) -> Built {
    let given: Arguments = args.parse()?;
    let (defaulting, mut specs) = (given.defaulting_type, given.default_constraints);
    if defaulting == Defaulting::System {
        let problem = "must be List when defaultConstraints are given";
        FieldError::ensure(specs.is_empty(), "defaultingType", problem)?;
        let system = [(HOSTNAME, 3), (ZONE, 5)].map(|(key, max_skew)| SpreadSpec {
            max_skew,
            topology_key: Sym::new(key),
            when_unsatisfiable: "ScheduleAnyway".to_owned(),
            ..SpreadSpec::default()
        });
        specs.extend(system.into_iter().filter(|_| !args.is_packing));
    }
    let mut defaults = Vec::new();
    for (index, spec) in specs.into_iter().enumerate() {
        let located = |error: FieldError| error.under(format_args!("defaultConstraints[{index}]"));
        defaults.push(default_constraint(spec, &defaults).map_err(located)?);
    }
    Ok(Arc::new(PodTopologySpread {
        defaulting,
        defaults,
        is_sole_judge: args.is_sole_judge,
    }))
}

fn default_constraint(
    spec: SpreadSpec,
    earlier: &[SpreadConstraint],
) -> Result<SpreadConstraint, FieldError> {
    let problem = "must be left out: it comes from each pod's owners";
    FieldError::ensure(spec.label_selector.is_none(), "labelSelector", problem)?;
    FieldError::ensure(!spec.topology_key.is_empty(), "topologyKey", "is missing")?;
    let mut unknown = Vec::new();
    let constraint = SpreadConstraint::new(spec, &Labels::default(), &mut unknown)?
        .ok_or_else(|| FieldError::new("", format!("unknown {}", unknown.join(", "))))?;
    let mut alike = earlier.iter().filter(|other| other.hard == constraint.hard);
    let is_new = alike.all(|other| other.topology_key != constraint.topology_key);
    FieldError::ensure(is_new, "topologyKey", "is listed twice")?;
    Ok(constraint)
}

impl PodTopologySpread {
    fn constraints<'a>(&self, cycle: Cycle<'a>, hard: bool) -> Vec<Cow<'a, SpreadConstraint>> {
        let of_kind = |constraint: &&SpreadConstraint| constraint.hard == hard;
        let own = &cycle.pod.spec.spread;
        if !own.is_empty() || !self.defaults.iter().any(|default| of_kind(&default)) {
            return own.iter().filter(of_kind).map(Cow::Borrowed).collect();
        }
        let selector = workload_selector(cycle);
        let defaults = self.defaults.iter().filter(|_| !selector.is_empty());
        let with_selector = |default: &SpreadConstraint| SpreadConstraint {
            selector: selector.clone(),
            ..default.clone()
        };
        Vec::from_iter(defaults.filter(of_kind).map(with_selector).map(Cow::Owned))
    }
}

/// Selects the pods that share this pod's Services and controller.
fn workload_selector(Cycle { cluster, pod, .. }: Cycle) -> Selector {
    let services = (cluster.workloads(Kind::Service).into_iter())
        .flat_map(|all| all.in_namespace(&pod.namespace))
        .map(|(_, selector)| selector)
        .filter(|selector| selector.matches(&pod.labels));
    let controller = pod.controller.as_ref().and_then(|owner| {
        let kind =
            Kind::find(&owner.api_version, &owner.kind).filter(|kind| *kind != Kind::Service)?;
        cluster.workloads(kind)?.get(&pod.namespace, &owner.name)
    });
    Selector::all_of(services.chain(controller))
}

impl Plugin for PodTopologySpread {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if self.is_sole_judge && cycle.pod.spec.has_unknown_spread {
            return PreFilter::Reject(Rejection::unresolvable(UNKNOWN_CONSTRAINT));
        }
        let counted = count(cycle, self.constraints(cycle, true), true);
        if counted.is_empty() {
            PreFilter::Skip
        } else {
            PreFilter::filter(filter::Skews::new(cycle, counted))
        }
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        // System defaults must also work where nodes have no zone.
        let needs_all_keys =
            !cycle.pod.spec.spread.is_empty() || self.defaulting == Defaulting::List;
        let counted = count(cycle, self.constraints(cycle, false), needs_all_keys);
        if counted.is_empty() {
            return Scored::Skip;
        }
        score::score(&counted, needs_all_keys, nodes, scores);
        Scored::Done
    }

    fn facts(&self) -> Facts {
        let owners = [
            Kind::Service,
            Kind::ReplicationController,
            Kind::ReplicaSet,
            Kind::StatefulSet,
        ];
        let has_defaults = !self.defaults.is_empty();
        Facts {
            depends_on_order: true,
            ..Facts::needing(if has_defaults { &owners } else { &[] })
        }
    }
}

/// A constraint with the state of the cluster that bears on it.
struct Counted<'a> {
    constraint: Cow<'a, SpreadConstraint>,
    topology: Arc<Topology>,
    /// The nodes whose pods count.
    eligible: FixedBitSet,
    pods: Arc<NodeCounts>,
}

fn count<'a>(
    cycle: Cycle,
    constraints: Vec<Cow<'a, SpreadConstraint>>,
    needs_all_keys: bool,
) -> Vec<Counted<'a>> {
    let (nodes, spec) = (cycle.nodes(), &cycle.pod.spec);
    let topologies = Vec::from_iter(
        constraints
            .iter()
            .map(|it| nodes.topology(&it.topology_key)),
    );
    let one = |(constraint, topology): (Cow<'a, SpreadConstraint>, &Arc<Topology>)| {
        let selection = if constraint.honours_affinity {
            spec.node_affinity.required.clone()
        } else {
            Default::default()
        };
        let mut eligible = FixedBitSet::clone(&nodes.matching(&NodeQuery::Selection(selection)));
        if constraint.honours_taints {
            eligible
                .intersect_with(&nodes.matching(&NodeQuery::Admitting(spec.tolerations.clone())));
        }
        for topology in topologies.iter().filter(|_| needs_all_keys) {
            eligible.intersect_with(topology.labelled());
        }
        let query = PodQuery::of_spread(cycle.pod, &constraint);
        // An empty selector matches every pod, yet older releases count none for it.
        let pods = if query.selector.is_empty() && !cycle.has(Feature::EmptySpreadSelectorCounts) {
            Arc::default()
        } else {
            cycle.cluster.count(&query)
        };
        Counted {
            constraint,
            topology: topology.clone(),
            eligible,
            pods,
        }
    };
    constraints.into_iter().zip(&topologies).map(one).collect()
}
