//! Making kube-scheduler rank nodes as the config does, wherever its own scores still count.

use serde_json::{Value, json};

use super::profile::{Point, ProfileSpec};
use super::scheduler::set_argument;
use super::{Config, packing};
use crate::engine::Mode;
use crate::model::json::{items, items_mut, push, text};
use crate::model::{Features, is_extended_resource};

/// kube-scheduler adds an extender's score times ten times this, so one point outweighs all of its own.
pub const DECISIVE_WEIGHT: u32 = 10_000;
const BALANCED: &str = "NodeResourcesBalancedAllocation";
/// kube-scheduler's own plugins whose arguments bear on the choice of a node.
const CONFIGURABLE: [&str; 5] = [
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    BALANCED,
];

impl Config {
    /// The extender API gives one score from 0 to 10, in which a policy's weight would be lost. So
    /// where a policy scores, nodesift's total, which has kube-scheduler's plugins in it, decides.
    pub(super) fn extender_weight(&self) -> u32 {
        let has_own_scores = self.settings.profiles.iter().any(|it| it.has_own_scores());
        match self.settings.role.mode {
            Mode::Advise if has_own_scores => DECISIVE_WEIGHT,
            _ => 1,
        }
    }

    /// A packer must be offered the few nodes that are partly full, which a sample often lacks. So must
    /// the replacement of a moved pod be offered the node that is held for it.
    pub(super) fn sample_for(&self, spec: &ProfileSpec) -> Option<u8> {
        let own =
            (self.settings.profiles.iter()).find(|it| it.scheduler_name == spec.scheduler_name());
        let packs = own.is_some_and(|profile| !packing::packers(spec, profile).is_empty());
        let moves = self.settings.rebalance.is_some();
        (spec.percentage_of_nodes_to_score).or((packs || moves).then_some(100))
    }

    /// Gives kube-scheduler's `profile`, which reads as `theirs`, our settings for each of its
    /// plugins that it leaves at the default. No filter is turned off.
    pub(super) fn align(
        &self,
        ours: &ProfileSpec,
        theirs: &ProfileSpec,
        profile: &mut Value,
        features: Features,
    ) {
        if self.settings.role.takes_over() {
            return;
        }
        for plugin in CONFIGURABLE {
            let (given, known) = (ours.args(plugin), theirs.args(plugin));
            let unset =
                (given.fields().iter()).filter(|(name, _)| !known.fields().contains_key(*name));
            for (name, value) in
                unset.filter(|(_, it)| plugin != BALANCED || is_safe_to_balance(it))
            {
                set_argument(&mut profile["pluginConfig"], plugin, name, value.clone());
            }
        }
        let [our_weights, their_weights, defaults] =
            [ours, theirs, &ProfileSpec::default()].map(|it| it.weights_at(Point::Score, features));
        let is_theirs =
            |(plugin, weight): &(&String, &u32)| their_weights.get(*plugin) == Some(weight);
        for (plugin, default) in defaults.iter().filter(is_theirs) {
            match our_weights.get(plugin) {
                Some(weight) if weight != default => set_weight(profile, plugin, *weight),
                None if theirs.args(plugin).fields().is_empty() && !theirs.names_scorer(plugin) => {
                    let named = json!({"name": plugin});
                    push(profile, &["plugins", "score", "disabled"], named);
                }
                _ => {}
            }
        }
    }
}

/// kube-scheduler 1.36.3 crashes on balancing an extended resource that a DeviceClass supplies.
fn is_safe_to_balance(resources: &Value) -> bool {
    !(items(resources, "").iter()).any(|it| is_extended_resource(text(it, "/name")))
}

/// `multiPoint` also takes a plugin that has no score in the cluster's release.
fn set_weight(profile: &mut Value, plugin: &str, weight: u32) {
    for list in ["/plugins/score/enabled", "/plugins/multiPoint/enabled"] {
        let mut entries = items_mut(profile, list).iter_mut();
        if let Some(listed) = entries.find(|it| it["name"] == plugin) {
            return listed["weight"] = weight.into();
        }
    }
    let named = json!({"name": plugin, "weight": weight});
    push(profile, &["plugins", "multiPoint", "enabled"], named);
}
