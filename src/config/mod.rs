//! The config file, and the kube-scheduler configuration that goes with it.

mod alignment;
mod autoscalers;
mod merge;
mod packing;
mod profile;
mod rebalance;
mod release;
mod scheduler;
pub mod schema;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::merge::UNBATCHED;
use self::profile::ProfileSpec;
use self::rebalance::RebalanceSpec;
use self::release::Overrides;
use crate::engine::{Autoscalers, FailurePolicy, Mode, Role, ScoreScale, Settings};
use crate::files;
use crate::framework::Profile;
use crate::model::json::text;
use crate::model::{Features, FieldError, decode_strictly};

const MAX_BYTES: u64 = 1 << 20;
const UNPROMISED_GANGS: &str = "with `failurePolicy: Ignore`, Coscheduling cannot promise whole groups. \
    While nodesift is down or slow, kube-scheduler places and evicts members one by one, in any domain. \
    It also binds by itself, so nodesift cannot hold one member's bind for the others";
const UNPROMISED_MEMBERS: &str = "with `failurePolicy: Ignore`, a group starts whole only while nodesift is up, \
    and can bind every member itself. It cannot bind those with device claims or unbound volumes, so for such groups use `failurePolicy: Fail`";
const UNBATCHED_PROFILE: &str = "`batch: true` has no effect on this profile, because it turns off one of \
    kube-scheduler's default filters. Nothing else would run that filter on the pods of a batch";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: Option<ApiVersion>,
    #[serde(rename = "kind")]
    _kind: Option<DocumentKind>,
    /// Who picks the node: kube-scheduler or nodesift.
    mode: Option<Mode>,
    /// What kube-scheduler does while nodesift is down.
    failure_policy: Option<FailurePolicy>,
    /// In decide mode, one call places the waiting siblings of its pod too.
    batch: Option<bool>,
    /// The range of the scores that kube-scheduler is given.
    scores: Option<ScoreScale>,
    /// Whose rules to follow, such as "1.36". By default the cluster's own.
    #[schemars(schema_with = "schema::version")]
    kubernetes_version: Value,
    /// Where kube-scheduler's differ from that release's defaults.
    feature_gates: Option<BTreeMap<String, bool>>,
    /// Move running pods, to empty nodes and to make room. `{}` turns it on with the defaults.
    rebalance: Option<RebalanceSpec>,
    /// How `serve` works with cluster-autoscaler and Karpenter.
    autoscalers: Option<Autoscalers>,
    /// As in KubeSchedulerConfiguration.
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(with = "Option<Vec<ProfileSpec>>")]
    profiles: Vec<ProfileSpec>,
}

#[derive(Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "nodesift/v1")]
    V1,
}

#[derive(Deserialize, JsonSchema)]
enum DocumentKind {
    Config,
}

/// In YAML a key whose entries are all commented out has the value null.
fn null_as_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    reader: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

/// Two other files are easily taken for the config.
fn check_is_own(file: &Value) -> Result<(), FieldError> {
    let is_schedulers = file["kind"] == "KubeSchedulerConfiguration"
        || text(file, "/apiVersion").starts_with("kubescheduler.config.k8s.io/");
    let problem = "is kube-scheduler's configuration, and not nodesift's. To judge by its plugins, \
        give a file that holds only its `profiles`, which are written the same way";
    FieldError::ensure(!is_schedulers, "", problem)?;
    let is_charts = ["config", "image", "routing", "scheduler"]
        .iter()
        .any(|it| file[it].is_object());
    let problem = "holds the chart's values, and not a config. Give a file that holds only what stands under \
        `config`, with `schedulerName: nodesift` in its profile if your pods name that scheduler";
    FieldError::ensure(!is_charts, "", problem)
}

/// A config that is valid as a whole.
pub struct Config {
    /// For a cluster whose release is not known. See [`Config::settings_for`].
    pub settings: Arc<Settings>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<String>,
    specs: Vec<ProfileSpec>,
    rebalance: Option<RebalanceSpec>,
    overrides: Overrides,
}

impl Config {
    /// No file gives the defaults.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else {
            return Ok(Self::from_value(&Value::Null)?);
        };
        let documents = files::read_documents(file, MAX_BYTES, files::Dialect::Config)
            .map_err(|error| anyhow!("{}: {error}", file.display()))?;
        Self::from_documents(&documents).map_err(|error| anyhow!("{}: {error}", file.display()))
    }

    /// From the text of a file.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let documents = files::parse_documents(text.as_bytes())?;
        Ok(Self::from_documents(&documents)?)
    }

    fn from_documents(documents: &[String]) -> Result<Self, FieldError> {
        match documents {
            [] => Self::from_value(&Value::Null),
            [json] => Self::from_value(&crate::model::decode(json)?),
            _ => {
                let problem = format!("holds {} documents; a config is one", documents.len());
                Err(FieldError::new("", problem))
            }
        }
    }

    pub fn from_value(value: &Value) -> Result<Self, FieldError> {
        let problem = "must hold fields such as `mode` and `profiles`";
        FieldError::ensure(value.is_object() || value.is_null(), "", problem)?;
        check_is_own(value)?;
        let document = decode_strictly::<Option<Document>>(value)?.unwrap_or_default();
        let role = Role {
            mode: document.mode.unwrap_or_default(),
            failure_policy: document.failure_policy.unwrap_or_default(),
            batches: document.batch.unwrap_or_default(),
        };
        let problem =
            "needs `mode: decide`: in advise mode kube-scheduler picks the node of each pod";
        FieldError::ensure(!role.batches || role.mode == Mode::Decide, "batch", problem)?;
        let scores = document.scores.unwrap_or_default();
        let mut specs = document.profiles;
        if specs.is_empty() {
            specs.push(ProfileSpec::default());
        }
        let (mut profiles, mut warnings) = (Vec::new(), Vec::new());
        let gates = document.feature_gates.unwrap_or_default();
        let overrides = Overrides::new(&document.kubernetes_version, gates, &mut warnings)?;
        let features = overrides.apply(Features::default());
        for (index, spec) in specs.iter().enumerate() {
            let (place, name) = (format!("profiles[{index}]"), spec.scheduler_name());
            if specs[..index].iter().any(|it| it.scheduler_name() == name) {
                let message = format!("`{name}` names two profiles");
                return Err(FieldError::new("schedulerName", message).under(place));
            }
            let profile = spec.build(role, features).map_err(|it| it.under(&place))?;
            for warning in spec.warnings(&profile) {
                warnings.push(format!("{place}: {warning}"));
            }
            if role.is_ignorable() && profile.gang_rules().is_some() {
                let warning = if role.batches {
                    UNPROMISED_MEMBERS
                } else {
                    UNPROMISED_GANGS
                };
                warnings.push(format!("{place}: {warning}"));
            }
            if role.batches && !profile.has_default_filters {
                warnings.push(format!("{place}: {UNBATCHED_PROFILE}"));
            }
            let is_alike = |it: &Profile| it.team_rules() == profile.team_rules();
            let problem = "FairShare must be on in all profiles with the same arguments, or in none, since they share one queue";
            FieldError::ensure(
                profiles.iter().all(is_alike),
                format_args!("profiles[{}]", profiles.len()),
                problem,
            )?;
            profiles.push(profile);
        }
        let rebalance = (document.rebalance.as_ref()).map(|it| it.build(&specs, role, features));
        let (rebalance, autoscalers) = (
            rebalance.transpose()?,
            document.autoscalers.unwrap_or_default(),
        );
        autoscalers::check(&autoscalers, &mut warnings).map_err(|it| it.under("autoscalers"))?;
        let settings = Settings::new(role, scores, features, profiles, rebalance, autoscalers);
        Ok(Self {
            settings: Arc::new(settings),
            warnings,
            specs,
            rebalance: document.rebalance,
            overrides,
        })
    }

    /// `found` is what the cluster says of itself, which the config may override.
    pub fn settings_for(&self, found: Features) -> Result<Arc<Settings>, FieldError> {
        let (Settings { role, scores, .. }, features) =
            (&*self.settings, self.overrides.apply(found));
        if features == self.settings.features {
            return Ok(self.settings.clone());
        }
        let build = |(index, spec): (usize, &ProfileSpec)| {
            (spec.build(*role, features))
                .map_err(|error| error.under(format_args!("profiles[{index}]")))
        };
        let profiles = self.specs.iter().enumerate().map(build);
        let profiles = profiles.collect::<Result<_, _>>()?;
        let rebalance = (self.rebalance.as_ref()).map(|it| it.build(&self.specs, *role, features));
        let (rebalance, autoscalers) = (rebalance.transpose()?, self.settings.autoscalers.clone());
        let settings = Settings::new(*role, *scores, features, profiles, rebalance, autoscalers);
        Ok(Arc::new(settings))
    }
}
