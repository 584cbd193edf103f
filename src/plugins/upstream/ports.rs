//! NodePorts: one pod for each host port.

use serde_json::Value;

use crate::framework::change::{Change, located};
use crate::framework::{Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, RuleKind};
use crate::model::HostPort;
use crate::model::json::CONTAINER_LISTS;

#[derive(Default)]
pub struct NodePorts;

impl Plugin for NodePorts {
    fn facts(&self) -> Facts {
        Facts::checked_by_kubelet()
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let mut wanted = Vec::from_iter(&cycle.pod.spec.ports);
        if wanted.is_empty() {
            return PreFilter::Skip;
        }
        wanted.sort_by_key(|one| one.port);
        PreFilter::filter(Wanted(wanted))
    }

    fn rule(&self, _cycle: Cycle) -> RuleKind {
        RuleKind::Capacity
    }
}

/// Sorted by number, since a pod may ask for a range of thousands.
struct Wanted<'a>(Vec<&'a HostPort>);

impl Wanted<'_> {
    fn conflicts<'p>(&self, taken: &'p [HostPort]) -> impl Iterator<Item = &'p HostPort> {
        taken.iter().filter(|taken| {
            let from = self.0.partition_point(|wanted| wanted.port < taken.port);
            let mut alike = self.0[from..].iter().take_while(|it| it.port == taken.port);
            alike.any(|wanted| wanted.conflicts_with(taken))
        })
    }
}

impl Filter for Wanted<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        let count = |taken: &[HostPort]| self.conflicts(taken).count() as i64;
        count(node.nodes().ports(node.id)) + node.change(|pod| count(&pod.spec.ports)) == 0
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::resolvable("node(s) didn't have free ports for the requested pod ports")
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let holders = node.pods().flat_map(|pod| {
            let ports = self.conflicts(&pod.spec.ports);
            ports.map(move |port| format!("port {}/{} is held by {pod}", port.port, port.protocol))
        });
        holders.collect::<Vec<_>>().join(", ")
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        let on_host_network = pod["spec"]["hostNetwork"] == true;
        let change = |(pointer, port): (String, &Value)| {
            let number = (port["hostPort"].as_i64()).or(port["containerPort"].as_i64())?;
            let is_on_host = self.0.iter().any(|wanted| i64::from(wanted.port) == number);
            let description = match on_host_network {
                true => format!(
                    "listen on another port than {number}, which hostNetwork makes a host port"
                ),
                false => format!("drop the host port {number}"),
            };
            is_on_host.then(|| Change::setting(pointer, Value::Null, description))
        };
        let containers = CONTAINER_LISTS.iter().flat_map(|list| located(pod, list));
        let ports =
            containers.flat_map(|(container, _)| located(pod, &format!("{container}/ports")));
        ports.filter_map(change).collect()
    }
}
