//! Label selectors.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Labels, Sym, api_struct};
use crate::text::joined;

api_struct! {
    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct SelectorSpec {
        match_labels: Labels,
        match_expressions: Vec<RequirementSpec>,
    }

    #[derive(Clone, Debug, JsonSchema)]
    #[schemars(default, deny_unknown_fields, rename_all = "camelCase")]
    pub struct RequirementSpec {
        key: Sym,
        operator: String,
        values: Vec<Sym>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Test {
    In(Vec<Sym>),
    NotIn(Vec<Sym>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Test {
    pub(super) fn passes(&self, value: Option<&Sym>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadSelector {
    #[error("unknown operator `{0}`, expected one of `In`, `NotIn`, `Exists`, `DoesNotExist`")]
    UnknownOperator(String),
    #[error(
        "the values do not suit `{key} {operator}`: In and NotIn take valid label values, Exists and DoesNotExist take none, and Gt and Lt take one integer"
    )]
    Values { key: Sym, operator: String },
}

impl SelectorSpec {
    /// Leaves a selector that matches at least as much. Returns the operators.
    pub(super) fn drop_unknown_operators(&mut self) -> Vec<String> {
        let is_unknown = |one: &mut RequirementSpec| {
            matches!(one.test(false), Err(BadSelector::UnknownOperator(_)))
        };
        let dropped = self.match_expressions.extract_if(.., is_unknown);
        dropped.map(|one| one.operator).collect()
    }
}

impl RequirementSpec {
    /// `Gt` and `Lt` belong to node selectors alone.
    pub(super) fn test(&self, compares_numbers: bool) -> Result<Test, BadSelector> {
        let mut values = self.values.clone();
        values.sort();
        values.dedup();
        let bound = || match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        };
        let test = match self.operator.as_str() {
            "In" => (!values.is_empty()).then_some(Test::In(values)),
            "NotIn" => (!values.is_empty()).then_some(Test::NotIn(values)),
            "Exists" => values.is_empty().then_some(Test::Exists),
            "DoesNotExist" => values.is_empty().then_some(Test::DoesNotExist),
            "Gt" if compares_numbers => bound().map(Test::Above),
            "Lt" if compares_numbers => bound().map(Test::Below),
            other => return Err(BadSelector::UnknownOperator(other.to_owned())),
        };
        test.ok_or_else(|| self.bad_values())
    }

    pub(super) fn bad_values(&self) -> BadSelector {
        BadSelector::Values {
            key: self.key.clone(),
            operator: self.operator.clone(),
        }
    }
}

/// Requirements that must all hold, in a fixed order so that equal selectors share a cache entry.
/// The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "SelectorSpec")]
#[schemars(with = "SelectorSpec", !try_from, description = "A label selector.")]
pub struct Selector(Vec<(Sym, Test)>);

impl Selector {
    pub(super) fn new(mut requirements: Vec<(Sym, Test)>) -> Self {
        requirements.sort();
        requirements.dedup();
        Self(requirements)
    }

    /// What the API means by a null selector.
    pub fn nothing() -> Self {
        Self(vec![(Sym::default(), Test::In(Vec::new()))])
    }

    pub fn from_labels<'a>(pairs: impl IntoIterator<Item = &'a (Sym, Sym)>) -> Self {
        let equals = |(key, value): &(Sym, Sym)| (key.clone(), Test::In(vec![value.clone()]));
        Self::new(pairs.into_iter().map(equals).collect())
    }

    pub fn from_spec(spec: Option<SelectorSpec>) -> Result<Self, BadSelector> {
        spec.map_or_else(|| Ok(Self::nothing()), Self::try_from)
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::all_of([self, other])
    }

    pub fn all_of<'a>(selectors: impl IntoIterator<Item = &'a Self>) -> Self {
        let requirements = selectors.into_iter().flat_map(|one| one.0.clone());
        Self::new(requirements.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        (self.0.iter()).all(|(key, test)| test.passes(labels.get(key)))
    }

    /// Each key with the values of which a match must carry one: what an index can look up.
    pub fn required_values(&self) -> impl Iterator<Item = (&Sym, &[Sym])> {
        self.0.iter().filter_map(|(key, test)| match test {
            Test::In(values) => Some((key, values.as_slice())),
            _ => None,
        })
    }

    /// The keys that a match must carry, with any value.
    pub fn required_keys(&self) -> impl Iterator<Item = &Sym> {
        let existing = self.0.iter().filter(|(_, test)| *test == Test::Exists);
        existing.map(|(key, _)| key)
    }

    /// What matching costs: one for each requirement, and one more for every 16 values.
    pub fn requirement_count(&self) -> usize {
        let count = |(_, test): &(Sym, Test)| match test {
            Test::In(values) | Test::NotIn(values) => 1 + values.len() / 16,
            _ => 1,
        };
        self.0.iter().map(count).sum()
    }

    /// A selector that excludes labels, as a wider one less some narrow ones that share no match.
    /// `tenant, tenant notin (a)` is `tenant` less `tenant=a`. An index can look up each part,
    /// and the selectors of many tenants share the wide one.
    pub fn as_difference(&self) -> Option<(Self, Vec<Self>)> {
        const MAX_PARTS: usize = 4;
        let opposite = |test: &Test| match test {
            Test::NotIn(values) => Some(Test::In(values.clone())),
            Test::DoesNotExist => Some(Test::Exists),
            _ => None,
        };
        let excludes = |test: &Test| matches!(test, Test::NotIn(_) | Test::DoesNotExist);
        if !self.0.iter().any(|(_, test)| excludes(test)) {
            return None;
        }
        let (mut exclusions, mut kept): (Vec<_>, Vec<_>) =
            (self.0.iter().cloned()).partition(|(_, test)| excludes(test));
        // A later part repeats the earlier exclusions, so those likeliest to be shared go first.
        exclusions.sort_by_key(|(_, test)| *test != Test::DoesNotExist);
        (exclusions.len() <= MAX_PARTS).then_some(())?;
        let (whole, mut parts) = (Self::new(kept.clone()), Vec::new());
        for (key, test) in exclusions {
            let excluded = vec![(key.clone(), opposite(&test)?)];
            parts.push(Self::new([kept.clone(), excluded].concat()));
            kept.push((key, test));
        }
        Some((whole, parts))
    }
}

impl TryFrom<SelectorSpec> for Selector {
    type Error = BadSelector;

    fn try_from(spec: SelectorSpec) -> Result<Self, BadSelector> {
        let mut requirements = Self::from_labels(spec.match_labels.iter()).0;
        for expression in spec.match_expressions {
            let test = expression.test(false)?;
            requirements.push((expression.key, test));
        }
        Ok(Self::new(requirements))
    }
}

/// In the syntax of `kubectl -l`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &[Sym]| joined(values, ",");
        let show = |(key, test): &(Sym, Test)| match test {
            Test::In(values) if values.is_empty() => "<nothing>".to_owned(),
            Test::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
            Test::In(values) => format!("{key} in ({})", list(values)),
            Test::NotIn(values) => format!("{key} notin ({})", list(values)),
            Test::Exists => key.to_string(),
            Test::DoesNotExist => format!("!{key}"),
            Test::Above(bound) => format!("{key}>{bound}"),
            Test::Below(bound) => format!("{key}<{bound}"),
        };
        f.write_str(&joined(self.0.iter().map(show), ","))
    }
}
