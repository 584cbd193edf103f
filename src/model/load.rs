//! The real use of nodes: where it is read, and what is read there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{FieldError, ResourceName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Cpu,
    Memory,
}

impl Measure {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn resource(self) -> &'static ResourceName {
        match self {
            Self::Cpu => &ResourceName::Cpu,
            Self::Memory => &ResourceName::Memory,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub used: Used,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Used {
    /// Millicores or bytes.
    Amount(i64),
    /// Of what is allocatable.
    Fraction(f64),
    /// Of the whole machine, as node-exporter has it.
    FractionOfCapacity(f64),
}

/// How a profile learns the load of nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadSource {
    pub origin: LoadOrigin,
    pub interval: Duration,
    pub max_age: Duration,
    /// How long after its placement a pod is taken to show in the samples.
    pub warm_up: Duration,
    /// How much of its limit a pod is expected to use, for each measure.
    pub estimate_percent: [u8; 2],
}

impl Default for LoadSource {
    fn default() -> Self {
        Self {
            origin: LoadOrigin::MetricsApi,
            interval: Duration::from_secs(15),
            max_age: Duration::from_mins(3),
            warm_up: Duration::from_mins(1),
            estimate_percent: [85, 70],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LoadOrigin {
    MetricsApi,
    Prometheus(Box<Prometheus>),
}

impl LoadOrigin {
    pub fn name(&self) -> &'static str {
        match self {
            Self::MetricsApi => "metrics.k8s.io",
            Self::Prometheus(_) => "prometheus",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Prometheus {
    pub url: String,
    cpu_query: Option<String>,
    memory_query: Option<String>,
    node_label: Option<String>,
    pub bearer_token_file: Option<PathBuf>,
    pub basic_auth: Option<BasicAuth>,
    pub ca_file: Option<PathBuf>,
    /// Sent with each query, such as X-Scope-OrgID.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BasicAuth {
    pub username: String,
    pub password_file: PathBuf,
}

impl Prometheus {
    pub fn check(&self) -> Result<(), FieldError> {
        let is_plain = |url: &http::Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
                && !self.url.contains(['@', '?', '#'])
        };
        // The label goes into the default queries.
        let is_label = |label: &str| {
            label.starts_with(|first: char| !first.is_ascii_digit())
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let is_blank = |query: &Option<String>| query.as_ref().is_some_and(|q| q.trim().is_empty());
        let is_header = |(name, value): (&String, &String)| {
            name.parse::<http::HeaderName>().is_ok() && value.parse::<http::HeaderValue>().is_ok()
        };
        let ensure = FieldError::ensure;
        let problem = "must be like http://prometheus:9090, with no password or query";
        ensure(
            self.url.parse().is_ok_and(|it| is_plain(&it)),
            "url",
            problem,
        )?;
        let has_labels = self.node_labels().into_iter().all(is_label);
        ensure(
            has_labels,
            "nodeLabel",
            "is not the name of a Prometheus label",
        )?;
        ensure(!is_blank(&self.cpu_query), "cpuQuery", "is empty")?;
        ensure(!is_blank(&self.memory_query), "memoryQuery", "is empty")?;
        let problem = "holds a name or a value that HTTP does not allow";
        ensure(self.headers.iter().all(is_header), "headers", problem)?;
        let has_both = self.basic_auth.is_some() && self.bearer_token_file.is_some();
        let problem = "cannot be used together with bearerTokenFile";
        ensure(!has_both, "basicAuth", problem)
    }

    /// The first of these that a series has names its node.
    pub fn node_labels(&self) -> Vec<&str> {
        let given = self.node_label.as_deref();
        given.map_or_else(|| vec!["node", "instance"], |label| vec![label])
    }

    /// The query that the config gives, if any.
    pub fn own_query(&self, measure: Measure) -> Option<&String> {
        match measure {
            Measure::Cpu => self.cpu_query.as_ref(),
            Measure::Memory => self.memory_query.as_ref(),
        }
    }

    /// The defaults read node-exporter.
    pub fn query(&self, measure: Measure) -> String {
        let free = match measure {
            // `rate` would make a new node look busy for its whole window.
            Measure::Cpu => r#"irate(node_cpu_seconds_total{mode="idle"}[2m])"#,
            Measure::Memory => "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
        };
        let by = self.node_labels().join(", ");
        let join = match by.as_str() {
            "nodename" => {
                " * on (instance) group_left (nodename) topk by (instance) (1, node_uname_info)"
            }
            _ => "",
        };
        self.own_query(measure)
            .cloned()
            .unwrap_or_else(|| format!("1 - avg by ({by}) ({free}{join})"))
    }
}
