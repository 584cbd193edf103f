//! What the config asks of the engine.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::Profile;
use crate::model::{Features, Kind, Pod};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Filter returns every node that fits, and kube-scheduler picks.
    #[default]
    Advise,
    /// Filter picks a node and reserves it.
    Decide,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScoreScale {
    /// 0 to 10 across the nodes offered.
    #[default]
    Contract,
    /// The weighted total.
    Raw,
}

pub struct Settings {
    pub mode: Mode,
    pub scores: ScoreScale,
    pub features: Features,
    /// Never empty.
    pub profiles: Vec<Profile>,
}

impl Settings {
    /// That of the pod's scheduler, else the first.
    pub fn profile_for(&self, pod: &Pod) -> &Profile {
        self.profiles
            .iter()
            .find(|profile| profile.scheduler_name == pod.spec.scheduler_name.as_str())
            .unwrap_or(&self.profiles[0])
    }

    /// The kinds of object that the profiles read.
    pub fn needs(&self) -> BTreeSet<Kind> {
        self.profiles
            .iter()
            .flat_map(Profile::needs)
            .chain([Kind::Node, Kind::Pod])
            .collect()
    }
}
