//! Checking a profile, and building its plugins.

use std::collections::{BTreeMap, BTreeSet};

use super::{Named, Point, ProfileSpec};
use crate::config::packing;
use crate::config::scheduler::MOVED_FILTERS;
use crate::engine::Role;
use crate::framework::{Args, Enabled, Profile};
use crate::model::{Features, FieldError, LoadSource, misspelled};
use crate::plugins::{self, Part, REGISTRY, RETIRED_PLUGINS};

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
    pub fn build(&self, role: Role, features: Features) -> Result<Profile, FieldError> {
        self.check_sets()?;
        let is_blank = |letter: char| letter.is_whitespace() || letter.is_control();
        let is_one_word = !self.scheduler_name().contains(is_blank);
        let problem = "must not hold spaces or control characters";
        FieldError::ensure(is_one_word, "schedulerName", problem)?;
        let percentage = self.percentage_of_nodes_to_score.unwrap_or(0);
        FieldError::check_range("percentageOfNodesToScore", percentage, 0..=100)?;
        let load_source = self.load_source(features);
        let weights = self.weights_at(Point::Score, features);
        let is_packing = weights.contains_key(plugins::LEAST_FRAGMENTATION);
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
            let is_new = built.insert(entry.name, plugin).is_none();
            let problem = format!("{} is configured twice", entry.name);
            FieldError::ensure(is_new, "name", &problem).map_err(located)?;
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
                let is_moved = role.takes_over() && MOVED_FILTERS.contains(&entry.name);
                let one = Enabled {
                    name: entry.name,
                    facts: plugin.facts(),
                    is_in_tree: entry.is_in_tree,
                    is_run_by_scheduler: entry.is_in_tree && !is_moved,
                    plugin,
                };
                enabled.push((one, weight.unwrap_or(1).max(1).into()));
            }
            Ok(enabled)
        };
        let unweighted =
            |list: Vec<(Enabled, i64)>| Vec::from_iter(list.into_iter().map(|it| it.0));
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
        for (&point, set) in &self.plugins {
            let Some(set) = set else { continue };
            let place = |list, index| format!("plugins.{}.{list}[{index}]", point.name());
            for (index, Named { name, .. }) in set.disabled.iter().enumerate() {
                if name != "*" && !RETIRED_PLUGINS.contains(&name.as_str()) {
                    check_known(name).map_err(|error| error.under(place("disabled", index)))?;
                }
            }
            for (index, Named { name, .. }) in set.enabled.iter().enumerate() {
                let place = place("enabled", index);
                let entry = check_known(name).map_err(|error| error.under(&place))?;
                let is_new = set.enabled[..index].iter().all(|it| it.name != *name);
                FieldError::ensure(is_new, &place, &format!("{name} is listed twice"))?;
                let has_part = point.part().is_none_or(|it| entry.parts.contains(&it));
                let problem = format!("{name} has no {} part", point.name());
                FieldError::ensure(has_part, &place, &problem)?;
            }
        }
        Ok(())
    }

    pub fn warnings(&self, profile: &Profile) -> Vec<String> {
        let is_running = |name: &str| profile.plugins().any(|enabled| enabled.name == name);
        let configured = self.plugin_config.iter().map(|config| config.name.as_str());
        let is_optional = |name: &&str| plugins::find(name).is_some_and(|entry| !entry.is_in_tree);
        let idle = configured.filter(|name| is_optional(name) && !is_running(name));
        let idle = idle.map(|name| {
            format!(
                "{name} has arguments but does not run; add it under plugins.multiPoint.enabled"
            )
        });
        let enabled = self.plugins.values().flatten().flat_map(|set| &set.enabled);
        let enabled = enabled.map(|named| named.name.as_str());
        let inert = BTreeSet::from_iter(enabled.filter(|name| !is_running(name)));
        let inert = inert.into_iter().map(|name| match plugins::find(name).is_some_and(|it| it.parts.is_empty()) {
            true => format!("{name} is enabled but does nothing here, since it neither filters nor scores; it takes effect only in kube-scheduler's own configuration"),
            false => format!("{name} is enabled but does nothing here, since it is on at none of filter, postFilter and score"),
        });
        Vec::from_iter(idle.chain(inert).chain(packing::warnings(self, profile)))
    }
}
