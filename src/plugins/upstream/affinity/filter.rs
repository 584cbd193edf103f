//! Required terms, of the incoming pod and of those already placed.

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::HashSet;
use serde::Deserialize;
use serde_json::Value;

use super::DomainSums;
use crate::cluster::{NodeCounts, NodeId, Nodes};
use crate::framework::change::{Change, located};
use crate::framework::{Cycle, Filter, NodeView, Rejection, sift};
use crate::model::json::{REQUIRED, text};
use crate::model::{AffinityTerm, Pod, Selector, Sym, TermKind};
use crate::text::joined;

const NO_PARTNER: &str = "node(s) didn't match pod affinity rules";
const AVOIDS: &str = "node(s) didn't match pod anti-affinity rules";
const UNWELCOME: &str = "node(s) didn't satisfy existing pods anti-affinity rules";

pub struct Terms<'a> {
    cycle: Cycle<'a>,
    affinity: Vec<&'a AffinityTerm>,
    anti_affinity: Vec<&'a AffinityTerm>,
    /// The pods that match every affinity term.
    partners: Vec<DomainSums>,
    /// How many of those the domains hold, summed over the keys.
    partner_total: i64,
    is_own_partner: bool,
    is_sole_judge: bool,
    /// The pods that the anti-affinity terms match.
    avoided: Vec<DomainSums>,
    /// The pods whose anti-affinity matches the incoming one.
    objectors: Vec<DomainSums>,
    /// For explanations: the nodes that hold any avoided or objecting pod.
    suspects: OnceCell<Vec<NodeId>>,
}

impl<'a> Terms<'a> {
    /// `None` if no term bears on the pod. As the sole judge, nodesift also keeps to each
    /// anti-affinity of another pod that might match.
    pub fn new(cycle: Cycle<'a>, is_sole_judge: bool) -> Option<Self> {
        let Cycle { cluster, pod, .. } = cycle;
        let terms = || pod.spec.pod_affinity.iter();
        let of_kind = |kind| Vec::from_iter(terms().filter(|term| term.kind == kind));
        let affinity = of_kind(TermKind::Affinity);
        let anti_affinity = of_kind(TermKind::AntiAffinity);
        let (mut partners, mut avoided, mut objectors) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(query) = cluster.partners_of(pod) {
            for term in &affinity {
                DomainSums::of(&mut partners, cluster, &term.topology_key);
            }
            let pods = cluster.count(&query);
            partners.iter_mut().for_each(|sums| sums.add(&pods, 1));
        }
        for term in &anti_affinity {
            let pods = cluster.count(&cluster.query_of(term));
            DomainSums::of(&mut avoided, cluster, &term.topology_key).add(&pods, 1);
        }
        for (term, owners) in cluster.terms_matching(pod) {
            if repels(term, is_sole_judge) {
                DomainSums::of(&mut objectors, cluster, &term.topology_key).add(owners, 1);
            }
        }
        let labels = cluster.namespace_labels(&pod.namespace);
        for (other, node) in cluster.held_against(pod) {
            let its_labels = cluster.namespace_labels(&other.namespace);
            let avoiding = (anti_affinity.iter()).filter(|term| term.matches(other, its_labels));
            for term in avoiding {
                DomainSums::of(&mut avoided, cluster, &term.topology_key).add_on(node, 1);
            }
            for term in (other.spec.pod_affinity.iter())
                .filter(|term| repels(term, is_sole_judge) && term.matches(pod, labels))
            {
                DomainSums::of(&mut objectors, cluster, &term.topology_key).add_on(node, 1);
            }
        }
        objectors.retain(|sums| sums.touched);
        if affinity.is_empty() && anti_affinity.is_empty() && objectors.is_empty() {
            return None;
        }
        let partner_total = partners.iter().flat_map(|sums| &sums.sums).sum();
        let is_own_partner = affinity.iter().all(|term| term.matches(pod, labels));
        Some(Self {
            cycle,
            affinity,
            anti_affinity,
            partners,
            partner_total,
            is_own_partner,
            is_sole_judge,
            avoided,
            objectors,
            suspects: OnceCell::new(),
        })
    }

    fn selects(&self, term: &AffinityTerm, pod: &Pod) -> bool {
        term.selector.matches(&pod.labels)
            && term.matches(pod, self.cycle.cluster.namespace_labels(&pod.namespace))
    }

    /// How many of the incoming pod's anti-affinity terms on `key` match `other`.
    fn avoids(&self, other: &Pod, key: &Sym) -> i64 {
        let on_key = (self.anti_affinity.iter()).filter(|term| term.topology_key == *key);
        on_key.filter(|term| self.selects(term, other)).count() as i64
    }

    /// The keys of `other`'s anti-affinity terms that match the incoming pod.
    fn objections<'p>(&self, other: &'p Pod) -> impl Iterator<Item = &'p Sym> {
        (other.spec.pod_affinity.iter())
            .filter(|term| repels(term, self.is_sole_judge) && self.selects(term, self.cycle.pod))
            .map(|term| &term.topology_key)
    }

    #[inline]
    fn has_partners(&self, node: &NodeView) -> bool {
        if self.partners.is_empty() {
            return true;
        }
        let is_partner = |other: &Pod| self.affinity.iter().all(|term| self.selects(term, other));
        let change = node.change(|other| is_partner(other).into());
        // The first pod of a group with affinity to itself has nobody to be near.
        let is_first =
            self.is_own_partner && self.partner_total + change * self.partners.len() as i64 == 0;
        let is_met = |count| is_first || count + change > 0;
        (self.partners.iter()).all(|sums| sums.at(node.id).is_some_and(is_met))
    }

    /// The key in whose domain there is a pod that the incoming one avoids.
    #[inline]
    fn avoided_key(&self, node: &NodeView) -> Option<&Sym> {
        let is_occupied = |sums: &&DomainSums| {
            sums.at(node.id)
                .is_some_and(|count| count + node.change(|other| self.avoids(other, &sums.key)) > 0)
        };
        self.avoided.iter().find(is_occupied).map(|sums| &sums.key)
    }

    /// The key in whose domain there is a pod that avoids the incoming one.
    #[inline]
    fn objecting_key<'v>(&'v self, node: &NodeView<'v>) -> Option<&'v Sym> {
        let is_occupied = |sums: &&DomainSums| {
            let is_on_key = |key: &&Sym| **key == sums.key;
            let objections = |other: &Pod| self.objections(other).filter(is_on_key).count() as i64;
            (sums.at(node.id)).is_some_and(|count| count + node.change(objections) > 0)
        };
        let occupied = self.objectors.iter().find(is_occupied);
        occupied.map(|sums| &sums.key).or_else(|| {
            let mut keys = node.added.iter().flat_map(|other| self.objections(other));
            keys.find(|key| node.node().is_some_and(|it| it.labels.get(key).is_some()))
        })
    }

    fn find_suspects(&self) -> Vec<NodeId> {
        let Cycle { cluster, pod, .. } = self.cycle;
        let mut seen = HashSet::default();
        let mut suspects = Vec::new();
        let mut add = |counts: &NodeCounts| {
            let ids = counts.iter().map(|(id, _)| id);
            suspects.extend(ids.filter(|id| seen.insert(*id)))
        };
        (self.anti_affinity.iter()).for_each(|term| add(&cluster.count(&cluster.query_of(term))));
        (cluster.terms_matching(pod).into_iter()).for_each(|(_, owners)| add(owners));
        suspects
    }

    /// Names the first pod in the node's domain of `key` that `is_culprit`.
    fn culprit(&self, node: &NodeView, key: &Sym, is_culprit: impl Fn(&Pod) -> bool) -> String {
        let (nodes, topology) = (node.nodes(), node.nodes().topology(key));
        let Some(domain) = topology.domain(node.id) else {
            return String::new();
        };
        let suspects = self.suspects.get_or_init(|| self.find_suspects());
        let is_neighbour = |id: &NodeId| *id != node.id && topology.domain(*id) == Some(domain);
        let neighbours = suspects.iter().copied().filter(is_neighbour);
        let mut pods = node.pods().chain(neighbours.flat_map(|id| nodes.pods(id)));
        let culprit = pods.find(|pod| is_culprit(pod));
        let name = culprit.map_or_else(|| "a pod".to_owned(), ToString::to_string);
        format!("{name} in {key}={}", topology.values()[domain])
    }
}

fn repels(term: &AffinityTerm, is_sole_judge: bool) -> bool {
    term.kind == TermKind::AntiAffinity
        || (is_sole_judge && term.kind == TermKind::PossibleAntiAffinity)
}

impl Filter for Terms<'_> {
    #[inline]
    fn passes(&self, node: &NodeView) -> bool {
        self.has_partners(node)
            && self.avoided_key(node).is_none()
            && self.objecting_key(node).is_none()
    }

    fn retain(&self, nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        let shunned = self.avoided.iter().chain(&self.objectors);
        let shunned: Vec<_> = shunned.filter(|sums| sums.touched).collect();
        sift(candidates, rejected, |id| {
            (shunned.iter()).all(|sums| sums.at(id).is_none_or(|count| count <= 0))
                && self.has_partners(&NodeView::new(nodes, id))
        });
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        if !self.has_partners(node) {
            return Rejection::unresolvable(NO_PARTNER);
        }
        let avoids = self.avoided_key(node).is_some();
        Rejection::resolvable(if avoids { AVOIDS } else { UNWELCOME })
    }

    fn further_reasons(&self, node: &NodeView) -> Vec<Cow<'static, str>> {
        let avoids = self.avoided_key(node).map(|_| AVOIDS.into());
        let unwelcome = self.objecting_key(node).map(|_| UNWELCOME.into());
        avoids.into_iter().chain(unwelcome).collect()
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let with_count = |count| self.partners.iter().find(|sums| sums.at(node.id) == count);
        let detail = match reason {
            AVOIDS => self.avoided_key(node).map(|key| {
                let is_avoided = |other: &Pod| self.avoids(other, key) > 0;
                format!("avoids {}", self.culprit(node, key, is_avoided))
            }),
            UNWELCOME => self.objecting_key(node).map(|key| {
                let objects = |other: &Pod| self.objections(other).any(|own| own == key);
                format!("is avoided by {}", self.culprit(node, key, objects))
            }),
            _ if let Some(sums) = with_count(None) => Some(format!("has no label {}", sums.key)),
            _ => with_count(Some(0)).map(|sums| {
                let selectors = joined(self.affinity.iter().map(|term| &term.selector), ",");
                format!("no pod with {selectors} has the same {}", sums.key)
            }),
        };
        detail.unwrap_or_default()
    }

    fn suggestions(&self, _node: &NodeView, pod: &Value) -> Vec<Change> {
        let mut changes = Vec::new();
        for side in ["podAffinity", "podAntiAffinity"] {
            for (pointer, term) in located(pod, &format!("/spec/affinity/{side}/{REQUIRED}")) {
                let selector = Selector::deserialize(&term["labelSelector"]);
                let selector = selector.unwrap_or_else(|_| Selector::nothing());
                let key = text(term, "/topologyKey");
                let what = format!("the {side} term for {selector} over {key}");
                changes.push(Change::dropping(pointer, what));
            }
        }
        // What the anti-affinity of other pods objects to.
        changes.extend(Change::dropping_each_label(pod));
        changes
    }

    fn waits_for_pods(&self) -> bool {
        !self.affinity.is_empty()
    }
}
