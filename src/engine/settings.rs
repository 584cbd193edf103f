//! What the config asks of the engine.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::Cluster;
use crate::framework::{DurationText, Enabled, GangRules, Profile, deserialize_duration};
use crate::model::{Features, GangId, Kind, NeededField, Pod, Sym};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    /// kube-scheduler places nothing without nodesift's answer.
    #[default]
    Fail,
    /// kube-scheduler goes on alone, without the policies.
    Ignore,
}

/// How the work is shared with kube-scheduler.
#[derive(Clone, Copy, Debug)]
pub struct Role {
    pub mode: Mode,
    pub failure_policy: FailurePolicy,
    /// Whether one filter call places a pod's waiting siblings too.
    pub batches: bool,
}

impl Role {
    /// Whether kube-scheduler skips nodesift's errors, and binds by itself.
    pub fn is_ignorable(self) -> bool {
        self.failure_policy == FailurePolicy::Ignore
    }

    /// Whether kube-scheduler turns off its spread, pod affinity and scoring.
    pub fn takes_over(self) -> bool {
        self.mode == Mode::Decide && !self.is_ignorable()
    }
}

/// How `serve` moves running pods.
#[derive(Clone)]
pub struct Rebalance {
    pub max_concurrent_moves: usize,
    pub settle_time: Duration,
    pub ready_timeout: Duration,
    /// A percentage.
    pub headroom: u8,
    pub is_dry_run: bool,
    /// The config's profiles, each with LeastFragmentation. They choose where the moves go.
    pub packing_profiles: Vec<Profile>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Autoscalers {
    /// Mark the pods that an autoscaler must not evict, because nodesift would not place them again.
    pub protect: bool,
    /// Ask cluster-autoscaler or Karpenter for the nodes that a policy or a group lacks.
    pub add_nodes: bool,
    /// Where the pods that ask for nodes are created. By default nodesift's own.
    pub namespace: Option<Sym>,
    /// How long to wait for a node before another domain or kind of node is tried.
    #[serde(deserialize_with = "deserialize_duration")]
    #[schemars(with = "DurationText")]
    pub node_timeout: Duration,
}

impl Default for Autoscalers {
    fn default() -> Self {
        Self {
            protect: true,
            add_nodes: false,
            namespace: None,
            node_timeout: Duration::from_mins(5),
        }
    }
}

#[derive(Clone)]
pub struct Settings {
    pub role: Role,
    pub scores: ScoreScale,
    pub features: Features,
    /// Never empty.
    pub profiles: Vec<Profile>,
    pub rebalance: Option<Rebalance>,
    pub autoscalers: Autoscalers,
}

impl Settings {
    pub fn new(
        role: Role,
        scores: ScoreScale,
        features: Features,
        profiles: Vec<Profile>,
        rebalance: Option<Rebalance>,
        autoscalers: Autoscalers,
    ) -> Self {
        let mut settings = Self {
            role,
            scores,
            features,
            profiles,
            rebalance,
            autoscalers,
        };
        let has_gangs = settings.has_gangs();
        (settings.profiles.iter_mut()).for_each(|it| it.evicts_gangs_whole = has_gangs);
        settings
    }

    pub fn has_gangs(&self) -> bool {
        self.profiles.iter().any(|it| it.gang_rules().is_some())
    }

    /// Gives a cluster the rules by which these settings read it.
    pub fn apply_to(&self, cluster: &mut Cluster) {
        cluster.set_features(self.features);
        cluster.set_team_rules(self.profiles[0].team_rules().cloned());
    }

    pub fn moves_pods(&self) -> bool {
        self.rebalance.as_ref().is_some_and(|it| !it.is_dry_run)
    }

    pub fn has_lasting_policy(&self) -> bool {
        (self.profiles.iter().flat_map(|it| &it.filters)).any(Enabled::is_lasting_policy)
    }

    /// The gang that the pod is placed with, if its profile places gangs.
    pub fn gang_of<'a>(&self, pod: &'a Pod) -> Option<&'a GangId> {
        pod.gang().filter(|_| self.gang_rules(pod).is_some())
    }

    pub fn gang_rules(&self, pod: &Pod) -> Option<GangRules> {
        self.profile_for(pod).gang_rules()
    }

    /// That of the pod's scheduler, else the first.
    pub fn profile_for(&self, pod: &Pod) -> &Profile {
        self.profiles
            .iter()
            .find(|profile| profile.scheduler_name == pod.spec.scheduler_name.as_str())
            .unwrap_or(&self.profiles[0])
    }

    pub fn serves(&self, scheduler_name: &str) -> bool {
        (self.profiles.iter()).any(|profile| profile.scheduler_name == scheduler_name)
    }

    pub fn needed_fields(&self) -> impl Iterator<Item = &NeededField> {
        let plugins = self.profiles.iter().flat_map(Profile::plugins);
        plugins.flat_map(|enabled| &enabled.facts.needed_fields)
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
