//! The configs that the chart has installed in a cluster.

use std::sync::Arc;

use serde_json::Value;

use crate::config::Config;
use crate::engine::Settings;
use crate::model::json::text;
use crate::tools::simulate::Inventory;

/// The given config's, else those that the cluster has for the wanted schedulers.
pub fn settings(
    given: Option<Config>,
    inventory: &Inventory,
    is_wanted: impl Fn(&str) -> bool,
    notes: &mut Vec<String>,
) -> anyhow::Result<Arc<Settings>> {
    let (settings, sources) = match given {
        Some(config) => (config.settings_for(inventory.features())?, Vec::new()),
        None => installed(inventory, is_wanted)?,
    };
    notes.extend(sources.into_iter().chain(super::load_note(&settings)));
    Ok(settings)
}

/// The settings by which to judge pods of these schedulers, and notes on where they come from.
/// A scheduler that no installed chart serves gets kube-scheduler's defaults.
fn installed(
    inventory: &Inventory,
    is_wanted: impl Fn(&str) -> bool,
) -> anyhow::Result<(Arc<Settings>, Vec<String>)> {
    let defaults = Config::load(None)?.settings_for(inventory.features())?;
    let (mut joined, mut notes) = (None::<Settings>, Vec::new());
    for map in inventory
        .related
        .iter()
        .filter(|it| it["kind"] == "ConfigMap")
    {
        let Some(config) = map["data"]["config.yaml"].as_str() else {
            continue;
        };
        let source = source(map);
        let settings =
            match Config::parse(config).and_then(|it| Ok(it.settings_for(inventory.features())?)) {
                Ok(settings) => settings,
                Err(error) => {
                    notes.push(format!("The config in {source} cannot be used: {error:#}."));
                    continue;
                }
            };
        for profile in settings
            .profiles
            .iter()
            .filter(|it| is_wanted(&it.scheduler_name))
        {
            let name = &profile.scheduler_name;
            // Anybody who may write a ConfigMap could otherwise have every pod fit anywhere.
            if profile
                .filters
                .iter()
                .all(|it| it.name != "NodeResourcesFit")
            {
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
        return Ok((defaults, notes));
    };
    // The first profile takes the pods of any other scheduler.
    let default = &defaults.profiles[0];
    match (joined.profiles.iter()).position(|it| it.scheduler_name == default.scheduler_name) {
        Some(place) => joined.profiles.swap(0, place),
        None => joined.profiles.insert(0, default.clone()),
    }
    let Settings {
        role,
        scores,
        features,
        profiles,
    } = joined;
    Ok((
        Arc::new(Settings::new(role, scores, features, profiles)),
        notes,
    ))
}

pub fn source(map: &Value) -> String {
    let [namespace, name] = ["/metadata/namespace", "/metadata/name"].map(|at| text(map, at));
    format!("ConfigMap {namespace}/{name}")
}
