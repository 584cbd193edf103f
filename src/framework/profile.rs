//! The plugins that serve one scheduler name.

use std::sync::Arc;
use std::time::Duration;

use super::{Cycle, Facts, GangRules, Guard, Plugin, PreemptionLimits, RuleKind};
use crate::cluster::TeamRules;
use crate::model::{Feature, Kind, LoadSource, Pod};

#[derive(Clone)]
pub struct Enabled {
    pub name: &'static str,
    pub facts: Facts,
    pub is_in_tree: bool,
    /// Whether kube-scheduler has run the same filter on each node that it offers.
    pub is_run_by_scheduler: bool,
    pub plugin: Arc<dyn Plugin>,
}

impl Enabled {
    /// For a filter: whether it can keep a pod waiting for good, by a rule that autoscalers do not know.
    pub fn is_lasting_policy(&self) -> bool {
        let facts = &self.facts;
        !self.is_in_tree && !facts.only_scores && !facts.clears_by_itself && facts.gangs.is_none()
    }

    pub fn claim_wait(&self, cycle: Cycle) -> Option<Duration> {
        self.plugin.claim_binder()?.wait(cycle)
    }
}

/// Each list is in the order in which its plugins run.
#[derive(Clone, Default)]
pub struct Profile {
    pub scheduler_name: String,
    pub pre_filters: Vec<Enabled>,
    pub filters: Vec<Enabled>,
    pub post_filters: Vec<Enabled>,
    /// Each with its weight.
    pub scorers: Vec<(Enabled, i64)>,
    /// Whether every filter that kube-scheduler runs by default is among `filters`.
    pub has_default_filters: bool,
    /// Whether any profile of the config places gangs, which this one then never evicts in part.
    pub evicts_gangs_whole: bool,
}

impl Profile {
    /// A plugin comes up once for each list that it is in.
    pub fn plugins(&self) -> impl Iterator<Item = &Enabled> {
        let lists = [&self.pre_filters, &self.filters, &self.post_filters];
        let lists = lists.into_iter().flatten();
        lists.chain(self.scorers.iter().map(|(scorer, _)| scorer))
    }

    /// This profile with only some of its filters.
    pub fn keeping_filters(&self, keep: impl Fn(&Enabled) -> bool) -> Self {
        let mut profile = self.clone();
        profile.pre_filters.retain(&keep);
        profile.filters.retain(&keep);
        profile
    }

    /// Whether kube-scheduler runs this filter too.
    pub fn is_run_by_scheduler(&self, plugin: &str) -> bool {
        (self.filters.iter()).any(|it| it.name == plugin && it.is_run_by_scheduler)
    }

    /// Whether a plugin that kube-scheduler lacks takes part in the ranking.
    pub fn has_own_scores(&self) -> bool {
        self.scorers.iter().any(|(scorer, _)| !scorer.is_in_tree)
    }

    pub fn needs(&self) -> impl Iterator<Item = Kind> {
        self.plugins().flat_map(|it| it.facts.needs.iter().copied())
    }

    pub fn load_sources(&self) -> impl Iterator<Item = &LoadSource> {
        self.plugins()
            .filter_map(|it| it.facts.load_source.as_ref())
    }

    pub fn changes_with_time(&self) -> bool {
        self.plugins().any(|it| it.facts.changes_with_time)
    }

    /// Whether a node that passes here would pass kube-scheduler's own filters too.
    pub fn judges_fully(&self, cycle: Cycle) -> bool {
        let spec = &cycle.pod.spec;
        self.has_default_filters
            && !cycle.cluster.features().release.is_unknown()
            && (spec.required_features.is_empty() || cycle.has(Feature::NodeDeclaredFeatures))
            && spec.unmodelled.is_empty()
            && self.unmodelled_filters(cycle).next().is_none()
    }

    /// The names of those that do not understand all that the pod asks of them.
    pub fn unmodelled_filters(&self, cycle: Cycle) -> impl Iterator<Item = &'static str> {
        let unmodelled = self
            .filters
            .iter()
            .filter(move |it| !it.plugin.models(cycle));
        unmodelled.map(|it| it.name)
    }

    pub fn has_policy_for(&self, cycle: Cycle) -> bool {
        (self.filters.iter()).any(|it| it.plugin.rule(cycle) == RuleKind::Policy)
    }

    pub fn claim_wait(&self, cycle: Cycle) -> Option<Duration> {
        let waits = self.filters.iter().filter_map(|it| it.claim_wait(cycle));
        waits.max()
    }

    pub fn preemption(&self) -> Option<PreemptionLimits> {
        self.post_filters.iter().find_map(|it| it.facts.preemption)
    }

    pub fn gang_rules(&self) -> Option<GangRules> {
        self.plugins().find_map(|enabled| enabled.facts.gangs)
    }

    pub fn team_rules(&self) -> Option<&Arc<TeamRules>> {
        self.plugins().find_map(|it| it.facts.teams.as_ref())
    }

    /// Nothing keeps a system-critical pod from preempting.
    pub fn guard_against(&self, preemptor: &Pod) -> Option<&dyn Guard> {
        self.guard().filter(|_| !preemptor.is_system_critical())
    }

    pub fn guard(&self) -> Option<&dyn Guard> {
        self.post_filters.iter().find_map(|it| it.plugin.guard())
    }
}
