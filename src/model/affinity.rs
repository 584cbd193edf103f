//! Affinity and anti-affinity between pods.

use serde::de::IgnoredAny;

use super::decode::note_unmodelled;
use super::selector::{BadSelector, SelectorSpec};
use super::{FieldError, Labels, Pod, Selector, Sym, api_struct};

api_struct! {
    pub struct PodAffinitySpec {
        required_during_scheduling_ignored_during_execution: Vec<TermSpec>,
        preferred_during_scheduling_ignored_during_execution: Vec<WeightedTermSpec>,
        ..unknown
    }

    pub struct WeightedTermSpec {
        weight: i32,
        pod_affinity_term: TermSpec,
    }

    #[derive(Clone)]
    pub struct TermSpec {
        label_selector: Option<SelectorSpec>,
        namespaces: Vec<Sym>,
        namespace_selector: Option<SelectorSpec>,
        topology_key: Sym,
        /// The API server has merged these two into the selector.
        match_label_keys: IgnoredAny,
        mismatch_label_keys: IgnoredAny,
        ..unknown
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermKind {
    Affinity,
    AntiAffinity,
    /// One with an unknown operator, widened to every pod that it might match.
    PossibleAntiAffinity,
    /// With its weight, negative for anti-affinity.
    Preference(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffinityTerm {
    pub kind: TermKind,
    pub selector: Selector,
    /// Holds the owner's namespace where the term names none.
    pub namespaces: Vec<Sym>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Sym,
}

impl AffinityTerm {
    pub fn matches(&self, pod: &Pod, namespace_labels: &Labels) -> bool {
        let by_labels = self.namespace_selector.as_ref();
        (self.namespaces.contains(&pod.namespace)
            || by_labels.is_some_and(|selector| selector.matches(namespace_labels)))
            && self.selector.matches(&pod.labels)
    }

    pub fn requirement_count(&self) -> usize {
        let of_namespaces =
            (self.namespace_selector.as_ref()).map_or(0, Selector::requirement_count);
        1 + self.selector.requirement_count() + of_namespaces + self.namespaces.len() / 16
    }

    fn new(kind: TermKind, spec: TermSpec, owner: &Sym) -> Result<Self, BadSelector> {
        let mut namespaces = spec.namespaces;
        namespaces.sort();
        namespaces.dedup();
        if namespaces.is_empty() && spec.namespace_selector.is_none() {
            namespaces.push(owner.clone());
        }
        let by_labels = spec.namespace_selector.map(Selector::try_from);
        Ok(Self {
            kind,
            selector: Selector::from_spec(spec.label_selector)?,
            namespaces,
            namespace_selector: by_labels.transpose()?,
            topology_key: spec.topology_key,
        })
    }
}

impl TermSpec {
    fn drop_unknown_operators(&mut self) -> Vec<String> {
        let both = [&mut self.label_selector, &mut self.namespace_selector];
        let given = both.into_iter().flatten();
        Vec::from_iter(given.flat_map(SelectorSpec::drop_unknown_operators))
    }
}

impl PodAffinitySpec {
    /// Whether something that may be required is from a newer Kubernetes.
    pub(super) fn has_unknown_requirement(&self) -> bool {
        let is_unknown = |term: &TermSpec| {
            !term.unknown.is_empty() || !term.clone().drop_unknown_operators().is_empty()
        };
        let required = &self.required_during_scheduling_ignored_during_execution;
        !self.unknown.is_empty() || required.iter().any(is_unknown)
    }

    /// `required` says whether this is the affinity or the anti-affinity.
    pub(super) fn into_terms(
        self,
        required: TermKind,
        namespace: &Sym,
        unmodelled: &mut Vec<String>,
    ) -> Result<Vec<AffinityTerm>, FieldError> {
        let (field, sign) = match required {
            TermKind::Affinity => ("podAffinity", 1),
            _ => ("podAntiAffinity", -1),
        };
        note_unmodelled(unmodelled, format_args!("{field} field"), &self.unknown);
        let hard = self.required_during_scheduling_ignored_during_execution;
        let soft = self.preferred_during_scheduling_ignored_during_execution;
        let preference = |weight: i32| TermKind::Preference(sign * i64::from(weight));
        let hard = hard.into_iter().map(|term| (required, term));
        let soft = (soft.into_iter()).map(|it| (preference(it.weight), it.pod_affinity_term));
        let mut terms = Vec::new();
        for (kind, mut spec) in hard.chain(soft) {
            let unknown = &spec.unknown;
            note_unmodelled(unmodelled, format_args!("{field} term field"), unknown);
            let operators = spec.drop_unknown_operators();
            note_unmodelled(unmodelled, format_args!("{field} operator"), &operators);
            let kind = match kind {
                _ if operators.is_empty() => kind,
                TermKind::AntiAffinity => TermKind::PossibleAntiAffinity,
                _ => continue,
            };
            let located = |error: BadSelector| {
                FieldError::new(format!("spec.affinity.{field}"), error.to_string())
            };
            terms.push(AffinityTerm::new(kind, spec, namespace).map_err(located)?);
        }
        Ok(terms)
    }
}
