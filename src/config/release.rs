//! `kubernetesVersion` and `featureGates`: whose rules to follow.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::json::unquoted;
use crate::model::{Feature, Features, FieldError, Release, Witness, nearest};

/// A name this few letters from a known gate is taken for a slip, and not for another gate.
const SLIP: usize = 2;

#[derive(Default)]
pub struct Overrides {
    pub release: Option<Release>,
    gates: Vec<(Feature, bool)>,
}

impl Overrides {
    pub fn new(
        version: &Value,
        gates: BTreeMap<String, bool>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, FieldError> {
        let mut overrides = Self {
            release: (!version.is_null()).then(|| release(version)).transpose()?,
            ..Self::default()
        };
        if let Some(release) = overrides.release.filter(|release| release.is_unknown()) {
            let newest = Release::NEWEST;
            warnings.push(format!(
                "kubernetesVersion: nodesift knows the rules up to {newest}, and uses those for {release}"
            ));
        }
        for (name, is_on) in gates {
            if let Some((_, gate)) = Feature::gates().find(|(known, _)| *known == name) {
                overrides.gates.push((gate, is_on));
                continue;
            }
            let hint = nearest(&name, Feature::gates().map(|(known, _)| known)).unwrap_or_default();
            if strsim::osa_distance(&name.to_lowercase(), &hint.to_lowercase()) <= SLIP {
                let problem = format!("unknown gate `{name}`; did you mean `{hint}`?");
                return Err(FieldError::new("featureGates", problem));
            }
            warnings.push(format!(
                "featureGates: nodesift has no rule that depends on {name:?}, so it changes nothing"
            ));
        }
        Ok(overrides)
    }

    /// `found` is what the cluster says of itself.
    pub fn apply(&self, found: Features) -> Features {
        let base = self
            .release
            .map_or(found, |release| Features::of(release, Witness::Config));
        (self.gates.iter()).fold(base, |features, (gate, is_on)| features.with(*gate, *is_on))
    }
}

fn release(given: &Value) -> Result<Release, FieldError> {
    let text = unquoted(given);
    let problem = match text.parse::<Release>() {
        Ok(release) if release.is_supported() => return Ok(release),
        // Without quotes YAML reads 1.30 as 1.3.
        Ok(_) if given.is_number() => {
            format!("{text} is too old; write a version in quotes, as in \"1.30\"")
        }
        Ok(_) => format!("{text} is too old; the oldest is {}", Release::OLDEST),
        Err(()) => format!("{given} is not a version such as \"1.36\""),
    };
    Err(FieldError::new("kubernetesVersion", problem))
}
