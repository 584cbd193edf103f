//! The rules by which an autoscaler judges a pod, beside those by which nodesift does.

use std::sync::Arc;

use crate::engine::Settings;
use crate::framework::Enabled;

/// None has scores, so that a pod gets the first node that fits.
pub struct RuleSets {
    /// kube-scheduler's filters. They know no groups.
    pub stock: Arc<Settings>,
    /// The policies that can keep a pod waiting for good.
    pub policies: Arc<Settings>,
    pub both: Arc<Settings>,
    /// Those, and any limit on starting pods, which never clears for the members of one group.
    pub for_groups: Arc<Settings>,
}

impl RuleSets {
    pub fn new(settings: &Settings) -> Self {
        let keeping = |keep: fn(&Enabled) -> bool| {
            let mut settings = settings.clone();
            for profile in &mut settings.profiles {
                *profile = profile.keeping_filters(keep);
                profile.post_filters.retain(keep);
                profile.scorers.clear();
            }
            Arc::new(settings)
        };
        Self {
            stock: keeping(|it| it.is_in_tree),
            policies: keeping(Enabled::is_lasting_policy),
            both: keeping(|it| !it.facts.only_scores && !it.facts.clears_by_itself),
            for_groups: keeping(|Enabled { facts, .. }| {
                !facts.only_scores && (!facts.clears_by_itself || facts.counts_starting_pods)
            }),
        }
    }
}
