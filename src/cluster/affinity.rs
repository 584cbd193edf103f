//! Which pods an affinity term selects, and which terms select a pod.

use super::{Cluster, NodeCounts, PodQuery, PodState};
use crate::model::{AffinityTerm, Pod, Selector, Sym, TermKind};

impl Cluster {
    /// The affinity terms of placed pods that match `pod`, and where their owners are.
    pub fn terms_matching(&self, pod: &Pod) -> Vec<(&AffinityTerm, &NodeCounts)> {
        const FEW_TERMS: usize = 16;
        let mut terms = self
            .placed
            .terms_matching(pod, self.namespace_labels(&pod.namespace));
        // Each topology key costs a pass over the nodes, and one pod can make up thousands.
        if terms.len() > FEW_TERMS {
            terms.retain(|(term, _)| self.nodes.any_has_label(&term.topology_key));
        }
        terms
    }

    /// The pods that match all of a pod's required affinity terms, if it has any.
    pub fn partners_of(&self, pod: &Pod) -> Option<PodQuery> {
        let terms =
            || (pod.spec.pod_affinity.iter()).filter(|term| term.kind == TermKind::Affinity);
        terms().next()?;
        let in_both = |mut first: Vec<Sym>, second: Vec<Sym>| {
            first.retain(|name| second.binary_search(name).is_ok());
            first
        };
        Some(PodQuery {
            namespaces: terms()
                .filter_map(|term| self.namespaces_of(term))
                .reduce(in_both),
            selector: Selector::all_of(terms().map(|term| &term.selector)),
            state: PodState::Any,
        })
    }

    /// The pods that a term selects.
    pub fn query_of(&self, term: &AffinityTerm) -> PodQuery {
        PodQuery {
            namespaces: self.namespaces_of(term),
            selector: term.selector.clone(),
            state: PodState::Any,
        }
    }

    /// The namespaces that a term covers, sorted; `None` for all of them.
    pub fn namespaces_of(&self, term: &AffinityTerm) -> Option<Vec<Sym>> {
        let mut covered = term.namespaces.clone();
        if let Some(selector) = &term.namespace_selector {
            if selector.is_empty() {
                return None;
            }
            let unlisted = self
                .placed
                .namespaces()
                .filter(|name| !self.namespaces.contains_key(*name));
            let all = self.namespaces.keys().chain(unlisted);
            covered.extend(
                all.filter(|name| selector.matches(self.namespace_labels(name)))
                    .cloned(),
            );
        }
        covered.sort();
        covered.dedup();
        Some(covered)
    }
}
