//! Rules: filters and scores that users write in CEL.

mod expression;
mod facts;

use std::hash::{DefaultHasher, Hash};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::expression::{Expression, Outcome, Prepared, Yields};
use super::common::{Policy, arguments};
use crate::cluster::{Cached, NodeId, Nodes};
use crate::framework::{
    Change, Cycle, Facts, Filter, NodeView, Plugin, PreFilter, Rejection, Scored, sift,
};
use crate::metrics::METRICS;
use crate::model::{FieldError, LoadSource, Pod};
use crate::text::joined;

const MAX_RULES: usize = 64;
const LONGEST_TEXT: usize = 200;
const HOLDS: Outcome = Some(1);

arguments! {
    #[serde(default)]
    filters: Vec<FilterSpec>,
    #[serde(default)]
    scores: Vec<ScoreSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FilterSpec {
    name: String,
    expression: String,
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScoreSpec {
    name: String,
    expression: String,
    #[schemars(range(min = 1, max = 100))]
    weight: Option<u32>,
}

struct Rule {
    name: String,
    expression: Expression,
}

pub struct Rules {
    /// Each with its reason.
    filters: Vec<(Rule, String)>,
    /// Each with its weight.
    scores: Vec<(Rule, u32)>,
    /// Set if a rule reads the load.
    source: Option<LoadSource>,
    /// An attempt filters and then scores, and should parse its pod once.
    last_pod: Cached<Option<(Pod, Arc<Value>)>>,
}

impl Rule {
    fn new<T>(
        name: String,
        source: &str,
        yields: Yields,
        earlier: &[(Self, T)],
    ) -> Result<Self, FieldError> {
        check_text("name", &name)?;
        if earlier.iter().any(|(rule, _)| rule.name == name) {
            return Err(FieldError::new("name", format!("`{name}` names two rules")));
        }
        let expression = Expression::compile(source, yields).map_err(|problem| {
            FieldError::new("expression", format!("{problem} (rule `{name}`)"))
        })?;
        METRICS.count_rule_errors(&name, 0);
        Ok(Self { name, expression })
    }

    fn count_errors(&self, prepared: &Prepared, nodes: &[NodeId]) {
        let mut table = prepared.table();
        if !table.all(|outcome| outcome.is_some()) {
            let failed = nodes.iter().filter(|&&id| table.outcome(id).is_none());
            METRICS.count_rule_errors(&self.name, failed.count());
        }
    }
}

fn check_text(field: &str, text: &str) -> Result<(), FieldError> {
    if text.trim().is_empty() || text.len() > LONGEST_TEXT || text.contains(char::is_control) {
        let problem = format!("must be one line of 1 to {LONGEST_TEXT} bytes");
        return Err(FieldError::new(field, problem));
    }
    Ok(())
}

impl Rules {
    fn all(&self) -> impl Iterator<Item = &Rule> {
        let filters = self.filters.iter().map(|(rule, _)| rule);
        filters.chain(self.scores.iter().map(|(rule, _)| rule))
    }

    fn add_filter(&mut self, spec: FilterSpec) -> Result<(), FieldError> {
        let rule = Rule::new(spec.name, &spec.expression, Yields::Verdict, &self.filters)?;
        let reason = spec.reason.as_deref().map(str::trim);
        reason.map_or(Ok(()), |reason| check_text("reason", reason))?;
        let default = || format!("node(s) didn't satisfy rule {}", rule.name);
        let reason = reason.map_or_else(default, str::to_owned);
        self.filters.push((rule, reason));
        Ok(())
    }

    fn add_score(&mut self, spec: ScoreSpec) -> Result<(), FieldError> {
        let rule = Rule::new(spec.name, &spec.expression, Yields::Score, &self.scores)?;
        let weight = spec.weight.unwrap_or(1);
        FieldError::check_range("weight", weight, 1..=100)?;
        self.scores.push((rule, weight));
        Ok(())
    }

    fn prepare<'a>(&'a self, rule: &'a Rule, cycle: Cycle<'a>) -> Prepared<'a> {
        let pod = rule.expression.reads_pod().then(|| self.facts_of(cycle));
        let pod = pod.as_deref().unwrap_or(&Value::Null);
        rule.expression.prepare(cycle, pod, self.source.as_ref())
    }

    fn facts_of(&self, Cycle { cluster, pod, .. }: Cycle) -> Arc<Value> {
        self.last_pod.with(cluster.nodes(), |last| {
            last.take_if(|(known, _)| known != pod);
            let (_, facts) = last.get_or_insert_with(|| (pod.clone(), Arc::new(facts::pod(pod))));
            facts.clone()
        })
    }
}

impl Policy for Rules {
    const NAME: &'static str = "Rules";
    const EXEMPTS_SYSTEM_PODS: bool = false;
    type Arguments = Arguments;

    fn new(arguments: Arguments, load_source: &LoadSource) -> Result<Self, FieldError> {
        let (filters, scores) = (arguments.filters, arguments.scores);
        if !(1..=MAX_RULES).contains(&(filters.len() + scores.len())) {
            let problem = format!("give from 1 to {MAX_RULES} rules under `filters` and `scores`");
            return Err(FieldError::new("", problem));
        }
        let mut rules = Self {
            filters: Vec::new(),
            scores: Vec::new(),
            source: None,
            last_pod: Cached::default(),
        };
        for (index, spec) in filters.into_iter().enumerate() {
            (rules.add_filter(spec)).map_err(|error| error.under(format!("filters[{index}]")))?;
        }
        for (index, spec) in scores.into_iter().enumerate() {
            (rules.add_score(spec)).map_err(|error| error.under(format!("scores[{index}]")))?;
        }
        let reads_load = rules.all().any(|rule| rule.expression.reads_load());
        rules.source = reads_load.then(|| load_source.clone());
        Ok(rules)
    }

    fn constrains(&self, _pod: &Pod) -> bool {
        !self.filters.is_empty()
    }
}

impl Plugin for Rules {
    fn facts(&self) -> Facts {
        let needed = |it: &Rule| (it.expression).needed_fields(&format!("the rule `{}`", it.name));
        Facts {
            needed_fields: self.all().flat_map(needed).collect(),
            changes_with_time: self.source.is_some(),
            load_source: self.source.clone(),
            only_scores: self.filters.is_empty(),
            ..Facts::default()
        }
    }

    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        let check = |(rule, reason): &'a (Rule, String)| Check {
            rule,
            reason,
            prepared: self.prepare(rule, cycle),
        };
        PreFilter::filter(Checks(self.filters.iter().map(check).collect()))
    }

    fn hash_further_inputs(&self, cycle: Cycle, hasher: &mut DefaultHasher) {
        let expressions = self.filters.iter().map(|(rule, _)| &rule.expression);
        for expression in expressions.filter(|it| it.reads_pod()) {
            expression.excerpt_of(&self.facts_of(cycle)).hash(hasher);
        }
    }

    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        if self.scores.is_empty() {
            return Scored::Skip;
        }
        for (rule, weight) in &self.scores {
            let prepared = self.prepare(rule, cycle);
            let mut table = prepared.table();
            for (&id, score) in nodes.iter().zip(&mut *scores) {
                *score += i64::from(weight * u32::from(table.outcome(id).unwrap_or(0)));
            }
        }
        let weights: u32 = self.scores.iter().map(|(_, weight)| weight).sum();
        if weights > 1 {
            scores
                .iter_mut()
                .for_each(|score| *score = (*score as u32 / weights).into());
        }
        Scored::Done
    }

    fn record_scores(&self, cycle: Cycle, nodes: &[NodeId]) {
        for (rule, _) in &self.scores {
            rule.count_errors(&self.prepare(rule, cycle), nodes);
        }
    }
}

struct Checks<'a>(Vec<Check<'a>>);

struct Check<'a> {
    rule: &'a Rule,
    reason: &'a str,
    prepared: Prepared<'a>,
}

impl Check<'_> {
    fn objection(&self, node: &NodeView) -> Option<String> {
        match self.prepared.outcome(node) {
            HOLDS => None,
            Some(_) => Some(self.reason.to_owned()),
            None => Some(format!("rule {} could not be evaluated", self.rule.name)),
        }
    }
}

impl Filter for Checks<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        self.0.iter().all(|it| it.prepared.outcome(node) == HOLDS)
    }

    fn retain(&self, _nodes: &Nodes, candidates: &mut Vec<NodeId>, rejected: &mut Vec<NodeId>) {
        for check in &self.0 {
            let mut table = check.prepared.table();
            if !table.all(|outcome| outcome == HOLDS) {
                sift(candidates, rejected, |id| table.outcome(id) == HOLDS);
            }
        }
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let broken = self.0.iter().filter(|it| it.objection(node).is_some());
        let names = joined(broken.map(|check| &check.rule.name), " and ");
        let advice = format!(
            "change the pod or {} to meet the rule {names}, or exempt the pod with exemptNamespaces or podSelector",
            node.name()
        );
        vec![Change::satisfying(Rules::NAME, advice)]
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        Rejection::of_all(self.0.iter().filter_map(|check| {
            let reason = check.objection(node)?;
            Some((reason, check.prepared.expression.reads_occupants()))
        }))
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let mut checks = self.0.iter();
        let check = checks.find(|check| check.objection(node).as_deref() == Some(reason));
        let describe =
            |it: &Check| format!("rule {}: {}", it.rule.name, it.prepared.describe(node));
        check.map(describe).unwrap_or_default()
    }

    fn record(&self, rejected: &[NodeId], _feasible: &[NodeId]) {
        for check in &self.0 {
            check.rule.count_errors(&check.prepared, rejected);
        }
    }

    fn waits_for_pods(&self) -> bool {
        (self.0.iter()).any(|check| check.prepared.expression.reads_occupants())
    }
}
