//! Profiles, in the shape of kube-scheduler's, and its rules for which plugins run where.

mod build;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{null_as_default, schema};
use crate::framework::Args;
use crate::model::{DEFAULT_SCHEDULER, Features};
use crate::plugins::{self, Part};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProfileSpec {
    scheduler_name: Option<String>,
    /// kube-scheduler's own, and passed on to it.
    #[schemars(range(min = 0, max = 100))]
    pub percentage_of_nodes_to_score: Option<u8>,
    #[serde(deserialize_with = "sets_by_point")]
    #[schemars(schema_with = "schema::plugin_sets")]
    plugins: BTreeMap<Point, Option<PluginSet>>,
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(with = "Option<Vec<PluginConfig>>")]
    plugin_config: Vec<PluginConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(
    clippy::enum_variant_names,
    reason = "these are kube-scheduler's names"
)]
pub enum Point {
    MultiPoint,
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
    PlacementGenerate,
    PlacementScore,
    PlacementFeasible,
    PodGroupPostFilter,
}

impl Point {
    /// What a plugin must have to run at this point, where an extender runs anything.
    fn part(self) -> Option<Part> {
        match self {
            Self::PreFilter | Self::Filter => Some(Part::Filter),
            Self::PostFilter => Some(Part::PostFilter),
            Self::Score => Some(Part::Score),
            _ => None,
        }
    }

    pub fn name(self) -> String {
        let name = format!("{self:?}");
        name[..1].to_lowercase() + &name[1..]
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PluginSet {
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(with = "Option<Vec<Named>>")]
    enabled: Vec<Named>,
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(with = "Option<Vec<Named>>", transform = schema::allow_wildcard)]
    disabled: Vec<Named>,
}

impl PluginSet {
    fn disables(&self, name: &str) -> bool {
        (self.disabled.iter()).any(|it| it.name == "*" || it.name == name)
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    #[schemars(schema_with = "schema::plugin_name")]
    name: String,
    weight: Option<u32>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = schema::add_arguments)]
struct PluginConfig {
    #[schemars(schema_with = "schema::plugin_name")]
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(with = "Value")]
    args: Map<String, Value>,
}

/// Reads each key as text first, so that the path in an error can name it.
fn sets_by_point<'de, D: Deserializer<'de>>(
    reader: D,
) -> Result<BTreeMap<Point, Option<PluginSet>>, D::Error> {
    let by_name: BTreeMap<String, Option<PluginSet>> = null_as_default(reader)?;
    let by_point =
        |(name, set)| Point::deserialize(StringDeserializer::new(name)).map(|it| (it, set));
    by_name.into_iter().map(by_point).collect()
}

impl ProfileSpec {
    pub fn scheduler_name(&self) -> &str {
        match self.scheduler_name.as_deref() {
            None | Some("") => DEFAULT_SCHEDULER,
            Some(name) => name,
        }
    }

    pub fn args(&self, plugin: &str) -> Args {
        let given = self.plugin_config.iter().find(|it| it.name == plugin);
        given.map_or_else(Args::default, |it| Args::new(it.args.clone()))
    }

    /// This profile as it would be if it packed.
    pub fn with_least_fragmentation(&self, features: Features) -> Self {
        let (mut spec, name) = (self.clone(), plugins::LEAST_FRAGMENTATION.to_owned());
        if !self.weights_at(Point::Score, features).contains_key(&name) {
            let scores = spec
                .plugins
                .entry(Point::Score)
                .or_default()
                .get_or_insert_default();
            scores.enabled.push(Named { name, weight: None });
        }
        spec
    }

    fn set(&self, point: Point) -> PluginSet {
        let given = self.plugins.get(&point).cloned();
        given.flatten().unwrap_or_default()
    }

    /// The defaults that survive, each replaced in place if it is enabled again, then the rest.
    fn multi_point(&self, features: Features) -> Vec<Named> {
        let set = self.set(Point::MultiPoint);
        let defaults = (plugins::defaults(features).into_iter())
            .filter(|(entry, _)| !set.disables(entry.name))
            .map(|(entry, weight)| Named {
                name: entry.name.to_owned(),
                weight: Some(weight as u32),
            });
        let mut all: Vec<_> = defaults.collect();
        for enabled in set.enabled {
            match all.iter_mut().find(|default| default.name == enabled.name) {
                Some(default) => *default = enabled,
                None => all.push(enabled),
            }
        }
        all
    }

    /// A point's own entries that override multiPoint's, then multiPoint's others, then its own others.
    fn running_at(&self, point: Point, features: Features) -> Vec<Named> {
        let own = self.set(point);
        let has_part = |name: &str| {
            plugins::find(name)
                .zip(point.part())
                .is_some_and(|(entry, part)| entry.parts.contains(&part))
        };
        let mut shared = self.multi_point(features);
        shared.retain(|named| has_part(&named.name) && !own.disables(&named.name));
        let (overriding, added): (Vec<_>, Vec<_>) = (own.enabled.into_iter())
            .partition(|named| shared.iter().any(|other| other.name == named.name));
        shared.retain(|named| overriding.iter().all(|other| other.name != named.name));
        let mut running = [overriding, shared, added].concat();
        // These work wherever they are listed, so each may stand where kube-scheduler would have it.
        let (name, usual_point) = match point {
            Point::PostFilter => (plugins::COSCHEDULING, Point::Permit),
            Point::Filter => (plugins::FAIR_SHARE, Point::QueueSort),
            _ => return running,
        };
        if running.iter().all(|it| it.name != name) {
            let listed = self.set(usual_point).enabled;
            running.extend(listed.into_iter().find(|it| it.name == name));
        }
        running
    }

    /// The plugins that run at a point, with their weights.
    pub fn weights_at(&self, point: Point, features: Features) -> BTreeMap<String, u32> {
        let weighted = |named: Named| (named.name, named.weight.unwrap_or(1).max(1));
        BTreeMap::from_iter(self.running_at(point, features).into_iter().map(weighted))
    }

    /// The plugins that a point's own list enables.
    pub fn listed_at(&self, point: Point) -> impl Iterator<Item = String> {
        self.set(point).enabled.into_iter().map(|named| named.name)
    }

    /// Whether the profile itself enables the plugin's score, as against leaving it on by default.
    pub fn names_scorer(&self, plugin: &str) -> bool {
        [Point::MultiPoint, Point::Score]
            .into_iter()
            .any(|point| self.listed_at(point).any(|name| name == plugin))
    }

    pub fn disables_at(&self, point: Point, plugin: &str) -> bool {
        self.set(point).disables(plugin)
    }
}
