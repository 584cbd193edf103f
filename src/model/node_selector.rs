//! Node selectors and node affinity.

use std::fmt;

use schemars::JsonSchema;

use super::decode::note_unmodelled;
use super::selector::{BadSelector, RequirementSpec, Test};
use super::{Labels, Node, Selector, Sym, api_struct};
use crate::text::joined;

api_struct! {
    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct NodeAffinitySpec {
        required_during_scheduling_ignored_during_execution: Option<NodeSelectorSpec>,
        preferred_during_scheduling_ignored_during_execution: Vec<PreferenceSpec>,
        ..unknown
    }

    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct NodeSelectorSpec {
        node_selector_terms: Vec<NodeTermSpec>,
    }

    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct PreferenceSpec {
        weight: i32,
        preference: NodeTermSpec,
    }

    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct NodeTermSpec {
        match_expressions: Vec<RequirementSpec>,
        match_fields: Vec<RequirementSpec>,
        ..unknown
    }
}

/// Requirements on a node's labels and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Each name, with whether the node must have it or must not.
    names: Vec<(Sym, bool)>,
}

impl NodeTerm {
    fn nothing() -> Self {
        Self {
            labels: Selector::nothing(),
            names: Vec::new(),
        }
    }

    /// What nodesift does not model is left out of the term, and noted in `unmodelled`.
    pub fn new(spec: &NodeTermSpec, unmodelled: &mut Vec<String>) -> Result<Self, BadSelector> {
        note_unmodelled(unmodelled, "node selector field", &spec.unknown);
        let is_empty = spec.match_expressions.is_empty() && spec.match_fields.is_empty();
        if is_empty && spec.unknown.is_empty() {
            return Ok(Self::nothing());
        }
        let mut requirements = Vec::new();
        for expression in &spec.match_expressions {
            match expression.test(true) {
                Err(BadSelector::UnknownOperator(operator)) => {
                    unmodelled.push(format!("node selector operator {operator}"));
                }
                _ if !expression.values.iter().all(|value| is_label_value(value)) => {
                    return Err(expression.bad_values());
                }
                test => requirements.push((expression.key.clone(), test?)),
            }
        }
        let mut names = Vec::new();
        for field in &spec.match_fields {
            let test = field.test(false);
            match (field.key.as_str(), test, field.values.as_slice()) {
                ("metadata.name", Ok(Test::In(_)), [name]) => names.push((name.clone(), true)),
                ("metadata.name", Ok(Test::NotIn(_)), [name]) => names.push((name.clone(), false)),
                ("metadata.name", Ok(_) | Err(BadSelector::Values { .. }), _) => {
                    return Err(field.bad_values());
                }
                (key, ..) => unmodelled.push(format!("matchFields {key} {}", field.operator)),
            }
        }
        Ok(Self {
            labels: Selector::new(requirements),
            names,
        })
    }

    pub fn requirement_count(&self) -> usize {
        1 + self.labels.requirement_count() + self.names.len()
    }

    pub fn matches(&self, node: &Node) -> bool {
        self.labels.matches(&node.labels)
            && (self.names.iter()).all(|(name, wanted)| (*name == node.name) == *wanted)
    }
}

fn is_label_value(text: &str) -> bool {
    let is_punctuation = |letter| matches!(letter, '-' | '_' | '.');
    text.len() <= 63
        && !text.starts_with(is_punctuation)
        && !text.ends_with(is_punctuation)
        && (text.chars()).all(|letter| letter.is_ascii_alphanumeric() || is_punctuation(letter))
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = (self.names.iter()).map(|(name, wanted)| {
            format!("metadata.name{}={name}", if *wanted { "" } else { "!" })
        });
        let labels = (!self.labels.is_empty()).then(|| self.labels.to_string());
        f.write_str(&joined(labels.into_iter().chain(names), ","))
    }
}

/// The nodes that match `labels` and, where there are `terms`, one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelection {
    pub labels: Selector,
    pub terms: Option<Vec<NodeTerm>>,
}

impl NodeSelection {
    /// A term that cannot be parsed matches nothing.
    pub(super) fn new(spec: &NodeSelectorSpec, unmodelled: &mut Vec<String>) -> Self {
        let term = |spec| NodeTerm::new(spec, unmodelled).unwrap_or_else(|_| NodeTerm::nothing());
        Self {
            labels: Selector::default(),
            terms: Some(spec.node_selector_terms.iter().map(term).collect()),
        }
    }

    /// The one node of this name.
    pub fn only(node: &Sym) -> Self {
        Self {
            labels: Selector::default(),
            terms: Some(vec![NodeTerm {
                labels: Selector::default(),
                names: vec![(node.clone(), true)],
            }]),
        }
    }

    pub(super) fn ignoring_names(mut self) -> Self {
        for term in self.terms.iter_mut().flatten() {
            term.names.clear();
        }
        self
    }

    pub fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.terms.is_none()
    }

    pub fn matches(&self, node: &Node) -> bool {
        let has_match = |terms: &Vec<NodeTerm>| terms.iter().any(|term| term.matches(node));
        self.labels.matches(&node.labels) && self.terms.as_ref().is_none_or(has_match)
    }

    /// The only names that can match, if every term names its node.
    pub fn named_nodes(&self) -> Option<Vec<Sym>> {
        let terms = self.terms.as_ref().filter(|terms| !terms.is_empty())?;
        let mut named = Vec::new();
        for term in terms {
            let wanted = term.names.iter().filter(|(_, wanted)| *wanted);
            let mut wanted = wanted.map(|(name, _)| name);
            let first = wanted.next()?;
            if wanted.all(|name| name == first) {
                named.push(first.clone());
            }
        }
        Some(named)
    }
}

impl fmt::Display for NodeSelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = Vec::from_iter(self.terms.iter().flatten());
        let both = !self.labels.is_empty() && !terms.is_empty();
        let and = if both { " and " } else { "" };
        write!(f, "{}{and}{}", self.labels, joined(terms, " or "))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    pub required: NodeSelection,
    pub preferred: Vec<(i64, NodeTerm)>,
    /// A required term that cannot be parsed matches nothing.
    pub bad_requirement: Option<String>,
    /// A preferred term that cannot be parsed fails the scoring.
    pub bad_preference: Option<String>,
}

impl NodeAffinity {
    pub fn new(
        node_selector: &Labels,
        spec: &NodeAffinitySpec,
        unmodelled: &mut Vec<String>,
    ) -> Self {
        note_unmodelled(unmodelled, "nodeAffinity field", &spec.unknown);
        let mut affinity = Self::default();
        affinity.required.labels = Selector::from_labels(node_selector.iter());
        if let Some(required) = &spec.required_during_scheduling_ignored_during_execution {
            let terms = required.node_selector_terms.iter().map(|term| {
                NodeTerm::new(term, unmodelled).unwrap_or_else(|error| {
                    affinity.bad_requirement = Some(error.to_string());
                    NodeTerm::nothing()
                })
            });
            affinity.required.terms = Some(terms.collect());
        }
        for preferred in &spec.preferred_during_scheduling_ignored_during_execution {
            let weight = preferred.weight.max(0).into();
            match NodeTerm::new(&preferred.preference, unmodelled) {
                Ok(term) => affinity.preferred.push((weight, term)),
                Err(error) => affinity.bad_preference = Some(error.to_string()),
            }
        }
        affinity
    }
}
