//! The configs that the chart has installed in a cluster.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::cluster::ClusterArgs;
use crate::config::Config;
use crate::engine::Settings;
use crate::model::json::text;
use crate::model::{DEFAULT_SCHEDULER, Pod, Related};
use crate::sandbox::Inventory;

/// A cluster, and the config by which to judge its pods: the given one, else the chart's.
pub struct Installation {
    given: Option<Config>,
    pub inventory: Inventory,
}

impl Installation {
    /// Also returns notes on what could not be read.
    pub fn load<'a>(
        cluster: &ClusterArgs,
        config: Option<&Path>,
        kinds: impl IntoIterator<Item = &'a Related>,
    ) -> anyhow::Result<(Self, Vec<String>)> {
        let given = config.map(|_| super::load_config(config)).transpose()?;
        let chart = given.is_none().then_some(&Related::CHART_CONFIG);
        let (inventory, notes) = cluster.load(&Vec::from_iter(kinds.into_iter().chain(chart)))?;
        Ok((Self { given, inventory }, notes))
    }

    /// The settings by which to judge these pods. Adds notes on where they come from.
    pub fn settings<'a>(
        &self,
        pods: impl IntoIterator<Item = &'a Arc<Pod>>,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Arc<Settings>> {
        let schedulers = pods.into_iter().map(|pod| pod.spec.scheduler_name.as_str());
        let settings = match &self.given {
            Some(config) => config.settings_for(self.inventory.features())?,
            None => self.installed(&schedulers.collect(), notes)?,
        };
        notes.extend(load_note(&settings));
        Ok(settings)
    }

    /// For pods that exist: a config without a profile for the default scheduler does not place those.
    pub fn with_default_scheduler(
        &self,
        mut settings: Arc<Settings>,
    ) -> anyhow::Result<Arc<Settings>> {
        if !settings.serves(DEFAULT_SCHEDULER) {
            let defaults = Config::load(None)?.settings_for(self.inventory.features())?;
            (Arc::make_mut(&mut settings).profiles).extend(defaults.profiles.iter().cloned());
        }
        Ok(settings)
    }

    /// A scheduler that no installed chart serves gets kube-scheduler's defaults.
    fn installed(
        &self,
        schedulers: &HashSet<&str>,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Arc<Settings>> {
        let features = self.inventory.features();
        let defaults = Config::load(None)?.settings_for(features)?;
        let mut joined = None::<Settings>;
        for map in self.inventory.related_of("ConfigMap") {
            let (Some(config), source) = (map["data"]["config.yaml"].as_str(), source(map)) else {
                continue;
            };
            let settings = match Config::parse(config).and_then(|it| Ok(it.settings_for(features)?))
            {
                Ok(settings) => settings,
                Err(error) => {
                    notes.push(format!("The config in {source} cannot be used: {error:#}."));
                    continue;
                }
            };
            let profiles = settings.profiles.iter();
            for profile in profiles.filter(|it| schedulers.contains(&*it.scheduler_name)) {
                let name = &profile.scheduler_name;
                // Anybody who may write a ConfigMap could otherwise have every pod fit anywhere.
                if (profile.filters.iter()).all(|it| it.name != "NodeResourcesFit") {
                    notes.push(format!("The profile {name} in {source} does not check requests, and is passed over; give it with --config to use it."));
                    continue;
                }
                let joined = joined.get_or_insert_with(|| Settings {
                    profiles: Vec::new(),
                    ..Settings::clone(&settings)
                });
                if joined.serves(name) {
                    notes.push(format!(
                        "{source} has a profile {name} too; give --config to choose."
                    ));
                    continue;
                }
                notes.push(format!("Pods of the scheduler {name} are judged by the installed chart's config, in {source}."));
                joined.profiles.push(profile.clone());
            }
        }
        let Some(mut joined) = joined else {
            return Ok(defaults);
        };
        // The first profile takes the pods of any other scheduler.
        let default = &defaults.profiles[0];
        match (joined.profiles.iter()).position(|it| it.scheduler_name == default.scheduler_name) {
            Some(place) => joined.profiles.swap(0, place),
            None => joined.profiles.insert(0, default.clone()),
        }
        let settings = Settings::new(
            joined.role,
            joined.scores,
            joined.features,
            joined.profiles,
            joined.rebalance,
            joined.autoscalers,
        );
        Ok(Arc::new(settings))
    }
}

/// Only `serve` samples the nodes' real use.
pub fn load_note(settings: &Settings) -> Option<String> {
    let mut sources = settings.profiles.iter().flat_map(|it| it.load_sources());
    let note = "LoadAware and `node.load` have no figures here, since only `serve` reads the nodes' usage. `explain --server` has them.";
    sources.next().map(|_| note.to_owned())
}

pub fn source(map: &Value) -> String {
    let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|at| text(map, at));
    format!("ConfigMap {namespace}/{name}")
}
