//! Hard spread constraints.

use std::borrow::Cow;

use serde_json::Value;

use super::Counted;
use crate::cluster::NodeId;
use crate::framework::change::{Change, located};
use crate::framework::{Cycle, Filter, NodeView, Rejection};
use crate::model::Pod;
use crate::model::json::text;

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";
const UNLABELLED: &str =
    "node(s) didn't match pod topology spread constraints (missing required label)";

pub struct Skews<'a> {
    pod: &'a Pod,
    skews: Vec<Skew<'a>>,
}

struct Skew<'a> {
    counted: Counted<'a>,
    totals: Vec<i32>,
    /// The two lowest totals. Altering one node moves one domain, so the lowest is always one of
    /// these or that domain's own.
    lowest: [i64; 2],
    /// A domain with the lowest total.
    emptiest: usize,
    /// With fewer than `minDomains`, the lowest total is taken as 0.
    too_few_domains: bool,
    domains: i64,
    /// 1 if the pod matches its own selector.
    own: i64,
    /// The nodes on which nodesift holds room for a matching pod, each with its domain.
    held: Vec<(NodeId, usize)>,
}

impl<'a> Skews<'a> {
    pub(super) fn new(cycle: Cycle<'a>, counted: Vec<Counted<'a>>) -> Self {
        Self {
            pod: cycle.pod,
            skews: Vec::from_iter(counted.into_iter().map(|it| Skew::new(cycle, it))),
        }
    }

    #[inline]
    fn broken(&self, node: &NodeView) -> impl Iterator<Item = &Skew<'a>> {
        self.skews.iter().filter(|skew| {
            let max_skew = i64::from(skew.counted.constraint.max_skew);
            skew.level(self.pod, node)
                .is_none_or(|(here, lowest)| here + skew.own - lowest > max_skew)
        })
    }
}

impl<'a> Skew<'a> {
    fn new(Cycle { cluster, pod, .. }: Cycle, counted: Counted<'a>) -> Self {
        let (constraint, topology) = (&counted.constraint, &counted.topology);
        let eligible = &counted.eligible;
        let totals = topology.totals(&counted.pods, |node| eligible.contains(node.index()));
        let all_eligible = topology.labelled().is_subset(eligible);
        let mut in_use = vec![all_eligible; totals.len()];
        if !all_eligible {
            let domains = eligible.ones().filter_map(|node| topology.domain_at(node));
            domains.for_each(|domain| in_use[domain] = true);
        }
        let (mut domains, mut lowest) = (0, [i64::from(i32::MAX); 2]);
        let mut emptiest = 0;
        for (domain, total) in totals.iter().enumerate().filter(|(it, _)| in_use[*it]) {
            let total = i64::from(*total);
            if total < lowest[0] {
                emptiest = domain;
            }
            lowest = [lowest[0].min(total), lowest[1].min(lowest[0].max(total))];
            domains += 1;
        }
        let own = constraint.selector.matches(&pod.labels).into();
        let held = cluster.held_against(pod).filter(|(other, node)| {
            other.namespace == pod.namespace
                && constraint.selector.matches(&other.labels)
                && eligible.contains(node.index())
        });
        let held =
            Vec::from_iter(held.filter_map(|(_, node)| Some((node, topology.domain(node)?))));
        Self {
            held,
            too_few_domains: domains < constraint.min_domains,
            domains: domains.into(),
            counted,
            totals,
            lowest,
            emptiest,
            own,
        }
    }

    fn reason(&self, node: &NodeView) -> &'static str {
        let domain = self.counted.topology.domain(node.id);
        domain.map_or(UNLABELLED, |_| SKEWED)
    }

    fn detail(&self, pod: &Pod, node: &NodeView) -> String {
        let (constraint, topology) = (&self.counted.constraint, &self.counted.topology);
        let (key, max_skew) = (&constraint.topology_key, constraint.max_skew);
        let Some((domain, (here, lowest))) = topology.domain(node.id).zip(self.level(pod, node))
        else {
            return format!("has no label {key}");
        };
        let count = format!(
            "{key}={} has {here} matching pods",
            topology.values()[domain]
        );
        if self.too_few_domains {
            let (least, domains) = (constraint.min_domains, self.domains);
            return format!(
                "{count}; minDomains is {least} but the nodes have only {domains} values of that label, so none may have more than maxSkew, {max_skew}"
            );
        }
        let emptiest = &topology.values()[self.emptiest];
        format!("{count} and the emptiest, {emptiest}, has {lowest}; maxSkew is {max_skew}")
    }

    /// The pods in the node's domain and in the emptiest one; `None` if the node lacks the label.
    #[inline]
    fn level(&self, pod: &Pod, node: &NodeView) -> Option<(i64, i64)> {
        let domain = self.counted.topology.domain(node.id)?;
        let (mut here, mut lowest) = (i64::from(self.totals[domain]), self.lowest[0]);
        if (node.is_altered() || !self.held.is_empty())
            && self.counted.eligible.contains(node.id.index())
        {
            let elsewhere = self.lowest[usize::from(here == lowest)];
            here += self.change(pod, node, domain);
            lowest = elsewhere.min(here);
        }
        Some((here, if self.too_few_domains { 0 } else { lowest }))
    }

    /// What victims and nominated pods add to the domain's total. Kept out of the loop over nodes.
    #[cold]
    fn change(&self, pod: &Pod, node: &NodeView, domain: usize) -> i64 {
        // Those on this very node are among its added pods.
        let is_nearby = |held: &&(NodeId, usize)| held.1 == domain && held.0 != node.id;
        let nearby = self.held.iter().filter(is_nearby).count() as i64;
        // As in kube-scheduler, a terminating pod counts here though the totals left it out.
        let selector = &self.counted.constraint.selector;
        let matches =
            |other: &Pod| other.namespace == pod.namespace && selector.matches(&other.labels);
        nearby + node.change(|other| matches(other).into())
    }
}

impl Filter for Skews<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.broken(node).next().is_none()
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        match self.broken(node).next().map(|skew| skew.reason(node)) {
            Some(UNLABELLED) => Rejection::unresolvable(UNLABELLED),
            _ => Rejection::resolvable(SKEWED),
        }
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        Vec::from_iter(self.broken(node).map(|skew| skew.reason(node).into()))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let broken = self.broken(node).filter(|skew| skew.reason(node) == reason);
        let details: Vec<_> = broken.map(|skew| skew.detail(self.pod, node)).collect();
        details.join("; ")
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        let constraints = located(pod, "/spec/topologySpreadConstraints");
        let short = (self.skews.iter()).filter(|skew| skew.too_few_domains && skew.domains > 0);
        let fewer_domains = short.filter_map(|skew| {
            let key = &skew.counted.constraint.topology_key;
            let is_it = |it: &Value| {
                text(it, "/topologyKey") == key.as_str() && it.get("minDomains").is_some()
            };
            let (pointer, _) = constraints.iter().find(|(_, it)| is_it(it))?;
            let domains = skew.domains;
            let advice = format!("lower minDomains of the spread over {key} to {domains}");
            Some(Change::setting(
                format!("{pointer}/minDomains"),
                domains,
                advice,
            ))
        });
        // The caller takes changes back from the last, so the gentler one stays if it is enough.
        let mut changes: Vec<_> = fewer_domains.collect();
        let mut suggest = |pointer: &str, field: &str, value: &str, advice| {
            changes.push(Change::setting(format!("{pointer}/{field}"), value, advice))
        };
        for (pointer, constraint) in
            (constraints.iter()).filter(|(_, it)| it["nodeTaintsPolicy"] != "Honor")
        {
            let key = text(constraint, "/topologyKey");
            let advice = format!(
                "set nodeTaintsPolicy: Honor on the spread over {key}, so that nodes with taints it does not tolerate do not count"
            );
            suggest(pointer, "nodeTaintsPolicy", "Honor", advice);
        }
        for (pointer, constraint) in &constraints {
            let key = text(constraint, "/topologyKey");
            let advice = format!("make the spread over {key} ScheduleAnyway");
            suggest(pointer, "whenUnsatisfiable", "ScheduleAnyway", advice);
        }
        changes
    }

    fn waits_for_pods(&self) -> bool {
        true
    }
}
