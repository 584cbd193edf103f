//! Profiles, in the shape of kube-scheduler's, and its rules for which plugins run where.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::scheduler::MOVED_FILTERS;
use super::{null_as_default, packing, schema};
use crate::engine::Role;
use crate::framework::{Args, Enabled, Profile};
use crate::model::{Features, FieldError, LoadSource, misspelled};
use crate::plugins::{self, Part, REGISTRY, RETIRED_PLUGINS};

#[derive(Default, Deserialize, JsonSchema)]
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
        self.disabled
            .iter()
            .any(|disabled| disabled.name == "*" || disabled.name == name)
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    #[schemars(schema_with = "schema::plugin_name")]
    name: String,
    weight: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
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
    let by_point = |(name, set)| {
        Ok((
            Point::deserialize(StringDeserializer::<D::Error>::new(name))?,
            set,
        ))
    };
    by_name.into_iter().map(by_point).collect()
}

fn check_known(name: &str) -> Result<&'static plugins::Registration, FieldError> {
    plugins::find(name).ok_or_else(|| {
        let problem = if RETIRED_PLUGINS.contains(&name) {
            format!("`{name}` is no longer part of kube-scheduler; leave it out")
        } else if let Some(meant) = misspelled(name, REGISTRY.iter().map(|entry| entry.name)) {
            format!("unknown plugin `{name}`; did you mean `{meant}`?")
        } else {
            format!("unknown plugin `{name}`. If it is another scheduler's, leave it out: nodesift runs only kube-scheduler's plugins and its own policies")
        };
        FieldError::new("name", problem)
    })
}

impl ProfileSpec {
    pub fn scheduler_name(&self) -> &str {
        self.scheduler_name
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or("default-scheduler")
    }

    pub fn args(&self, plugin: &str) -> Args {
        let given = self
            .plugin_config
            .iter()
            .find(|config| config.name == plugin);
        given
            .map(|config| Args::new(config.args.clone()))
            .unwrap_or_default()
    }

    pub fn build(&self, role: Role, features: Features) -> Result<Profile, FieldError> {
        self.check_sets()?;
        if self
            .scheduler_name()
            .contains(|letter: char| letter.is_whitespace() || letter.is_control())
        {
            return Err(FieldError::new(
                "schedulerName",
                "must not hold spaces or control characters",
            ));
        }
        if self.percentage_of_nodes_to_score > Some(100) {
            return Err(FieldError::new(
                "percentageOfNodesToScore",
                "must be from 0 to 100",
            ));
        }
        let load_source = self.load_source(features);
        let is_packing = self
            .weights_at(Point::Score, features)
            .contains_key(plugins::LEAST_FRAGMENTATION);
        let build = |entry: &plugins::Registration, mut args: Args| {
            args.load_source = load_source.clone();
            args.is_sole_judge = role.takes_over();
            args.features = features;
            args.is_packing = is_packing;
            (entry.build)(&args)
        };
        let mut built = BTreeMap::new();
        for (index, config) in self.plugin_config.iter().enumerate() {
            let located = |error: FieldError| error.under(format_args!("pluginConfig[{index}]"));
            let entry = check_known(&config.name).map_err(located)?;
            let plugin = build(entry, Args::new(config.args.clone()))
                .map_err(|error| located(error.under("args")))?;
            if built.insert(entry.name, plugin).is_some() {
                return Err(located(FieldError::new(
                    "name",
                    format!("{} is configured twice", entry.name),
                )));
            }
        }
        let mut enabled_at = |point| -> Result<Vec<(Enabled, i64)>, FieldError> {
            let mut enabled = Vec::new();
            for Named { name, weight } in self.running_at(point, features) {
                let entry = check_known(&name)?;
                let plugin = match built.get(entry.name) {
                    Some(plugin) => plugin.clone(),
                    None => build(entry, Args::default()).map_err(|error| {
                        FieldError::new("pluginConfig", format!("{name} needs arguments: {error}"))
                    })?,
                };
                built.insert(entry.name, plugin.clone());
                enabled.push((
                    Enabled {
                        name: entry.name,
                        facts: plugin.facts(),
                        is_in_tree: entry.is_in_tree,
                        is_run_by_scheduler: entry.is_in_tree
                            && !(role.takes_over() && MOVED_FILTERS.contains(&entry.name)),
                        plugin,
                    },
                    weight.unwrap_or(1).max(1).into(),
                ));
            }
            Ok(enabled)
        };
        let unweighted = |list: Vec<(Enabled, i64)>| {
            list.into_iter()
                .map(|(enabled, _)| enabled)
                .collect::<Vec<_>>()
        };
        let filters = unweighted(enabled_at(Point::Filter)?);
        let mut default_filters = (plugins::defaults(features).into_iter())
            .map(|(entry, _)| entry)
            .filter(|entry| entry.parts.contains(&Part::Filter));
        let mut scorers = enabled_at(Point::Score)?;
        if is_packing {
            packing::make_way(self, &mut scorers);
        }
        Ok(Profile {
            scheduler_name: self.scheduler_name().to_owned(),
            has_default_filters: default_filters
                .all(|entry| filters.iter().any(|enabled| enabled.name == entry.name)),
            pre_filters: unweighted(enabled_at(Point::PreFilter)?),
            post_filters: unweighted(enabled_at(Point::PostFilter)?),
            scorers,
            filters,
            evicts_gangs_whole: false,
        })
    }

    /// That of LoadAware, if it runs. Bad arguments are reported when it is built.
    fn load_source(&self, features: Features) -> LoadSource {
        let mut running = [Point::PreFilter, Point::Filter, Point::Score]
            .into_iter()
            .flat_map(|point| self.running_at(point, features));
        let source = running.find_map(|Named { name, .. }| {
            let entry = plugins::find(&name).filter(|entry| entry.name == plugins::LOAD_AWARE)?;
            (entry.build)(&self.args(&name)).ok()?.facts().load_source
        });
        source.unwrap_or_default()
    }

    fn check_sets(&self) -> Result<(), FieldError> {
        for (&point, set) in self
            .plugins
            .iter()
            .filter_map(|(point, set)| Some((point, set.as_ref()?)))
        {
            let place = |list, index| format!("plugins.{}.{list}[{index}]", point.name());
            for (index, disabled) in
                set.disabled
                    .iter()
                    .enumerate()
                    .filter(|(_, Named { name, .. })| {
                        name != "*" && !RETIRED_PLUGINS.contains(&name.as_str())
                    })
            {
                check_known(&disabled.name)
                    .map_err(|error| error.under(place("disabled", index)))?;
            }
            for (index, Named { name, .. }) in set.enabled.iter().enumerate() {
                let entry =
                    check_known(name).map_err(|error| error.under(place("enabled", index)))?;
                if set.enabled[..index]
                    .iter()
                    .any(|earlier| earlier.name == *name)
                {
                    return Err(FieldError::new(
                        place("enabled", index),
                        format!("{name} is listed twice"),
                    ));
                }
                if point
                    .part()
                    .is_some_and(|part| !entry.parts.contains(&part))
                {
                    return Err(FieldError::new(
                        place("enabled", index),
                        format!("{name} has no {} part", point.name()),
                    ));
                }
            }
        }
        Ok(())
    }

    fn set(&self, point: Point) -> PluginSet {
        self.plugins
            .get(&point)
            .cloned()
            .flatten()
            .unwrap_or_default()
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
        let (overriding, added): (Vec<_>, Vec<_>) = own
            .enabled
            .into_iter()
            .partition(|named| shared.iter().any(|other| other.name == named.name));
        shared.retain(|named| overriding.iter().all(|other| other.name != named.name));
        let mut running = [overriding, shared, added].concat();
        // A profile written for scheduler-plugins needs it at no other point than permit.
        let is_coscheduling = |named: &Named| named.name == plugins::COSCHEDULING;
        if point == Point::PostFilter && !running.iter().any(is_coscheduling) {
            running.extend(
                self.set(Point::Permit)
                    .enabled
                    .into_iter()
                    .find(is_coscheduling),
            );
        }
        running
    }

    /// The plugins that run at a point, with their weights.
    pub fn weights_at(&self, point: Point, features: Features) -> BTreeMap<String, u32> {
        let weighted = |named: Named| (named.name, named.weight.unwrap_or(1).max(1));
        self.running_at(point, features)
            .into_iter()
            .map(weighted)
            .collect()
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

    pub fn warnings(&self, profile: &Profile) -> Vec<String> {
        let is_running = |name: &str| profile.plugins().any(|enabled| enabled.name == name);
        let configured = self.plugin_config.iter().map(|config| config.name.as_str());
        let is_optional = |name: &&str| plugins::find(name).is_some_and(|entry| !entry.is_in_tree);
        let idle = configured
            .filter(is_optional)
            .filter(|name| !is_running(name));
        let idle = idle.map(|name| {
            format!(
                "{name} has arguments but does not run; add it under plugins.multiPoint.enabled"
            )
        });
        let enabled = self.plugins.values().flatten().flat_map(|set| &set.enabled);
        let inert: BTreeSet<_> = enabled
            .map(|named| named.name.as_str())
            .filter(|name| !is_running(name))
            .collect();
        let inert = inert.into_iter().map(|name| match plugins::find(name).is_some_and(|it| it.parts.is_empty()) {
            true => format!("{name} is enabled but does nothing here, since it neither filters nor scores; it takes effect only in kube-scheduler's own configuration"),
            false => format!("{name} is enabled but does nothing here, since it is on at none of filter, postFilter and score"),
        });
        idle.chain(inert)
            .chain(packing::warnings(self, profile))
            .collect()
    }
}
