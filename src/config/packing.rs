//! How the scores that pack stand to the default ones, which spread.

use serde_json::Value;

use super::profile::ProfileSpec;
use crate::framework::{Enabled, Profile};
use crate::model::json::{items, text};
use crate::plugins::LEAST_FRAGMENTATION;

const FIT: &str = "NodeResourcesFit";
const SPREAD: &str = "PodTopologySpread";
/// The default scores that no pod asks for.
const DISPLACED: [&str; 4] = [
    FIT,
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
    "VolumeBinding",
];
/// A soft spread's scores lie only a few points apart, and must still outweigh LeastFragmentation's 100.
const PREFERENCE_FACTOR: i64 = 10;

/// For a profile with LeastFragmentation. A score that the profile enables by name stays as it is.
pub fn make_way(spec: &ProfileSpec, scorers: &mut Vec<(Enabled, i64)>) {
    let is_default = |scorer: &Enabled| scorer.is_in_tree && !spec.names_scorer(scorer.name);
    scorers.retain(|(scorer, _)| !(is_default(scorer) && DISPLACED.contains(&scorer.name)));
    for (_, weight) in scorers.iter_mut().filter(|(scorer, _)| is_default(scorer)) {
        *weight *= PREFERENCE_FACTOR;
    }
}

fn arguments(spec: &ProfileSpec, plugin: &str) -> Value {
    spec.args(plugin).fields().clone().into()
}

/// The plugins that pack in this profile, other than NodeResourcesFit.
pub fn packers(spec: &ProfileSpec, profile: &Profile) -> Vec<&'static str> {
    let args = arguments(spec, "ResourcePacking");
    let is_most_allocated = |it: &Value| it["strategy"] == "MostAllocated";
    let packs = |name: &&str| match *name {
        "ResourcePacking" => items(&args, "/resources").iter().any(is_most_allocated),
        name => name == LEAST_FRAGMENTATION || name == "DevicePacking",
    };
    let scorers = profile.scorers.iter().map(|(scorer, _)| scorer.name);
    scorers.filter(packs).collect()
}

/// Of settings that cancel each other.
pub fn warnings(spec: &ProfileSpec, profile: &Profile) -> Vec<String> {
    let weight = |name: &str| {
        let found = profile.scorers.iter().find(|(it, _)| it.name == name);
        found.map(|(_, weight)| *weight)
    };
    let (fit, mut packers, mut warnings) =
        (arguments(spec, FIT), packers(spec, profile), Vec::new());
    let strategy = text(&fit, "/scoringStrategy/type");
    let has_least_fragmentation = packers.contains(&LEAST_FRAGMENTATION);
    match weight(FIT) {
        None if !strategy.is_empty() => {
            let cause = match has_least_fragmentation {
                true => "LeastFragmentation takes the place of its score",
                false => "its score is disabled",
            };
            let warning = format!("{FIT}'s scoringStrategy changes nothing, since {cause}");
            warnings.push(warning);
        }
        Some(_) if strategy == "MostAllocated" => packers.push(FIT),
        Some(own) if strategy != "RequestedToCapacityRatio" => {
            let cancelled = packers.iter().filter(|name| weight(name) <= Some(own));
            warnings.extend(cancelled.map(|name| format!(
                "{name} prefers full nodes, but {FIT} prefers empty ones and has an equal or higher weight, so they cancel each other. \
                 Add {FIT} to plugins.score.disabled"
            )));
        }
        _ => {}
    }
    let has_default_spread = text(&arguments(spec, SPREAD), "/defaultingType") != "List";
    let spreads = weight(SPREAD).is_some() && has_default_spread && !has_least_fragmentation;
    if let Some(packer) = packers.first().filter(|_| spreads) {
        warnings.push(format!(
            "{packer} packs, but the default spread sends the replicas of a workload to different nodes. \
             Give {SPREAD} the argument `defaultingType: List`, or use LeastFragmentation"
        ));
    }
    if has_least_fragmentation {
        let rivals = packers.iter().filter(|name| **name != LEAST_FRAGMENTATION);
        warnings.extend(rivals.map(|name| {
            format!("{name} and LeastFragmentation both pack, each by its own measure; keep one")
        }));
    }
    warnings
}
