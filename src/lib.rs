//! A Kubernetes scheduler extender. The library's one supported item is [`run`], the `nodesift`
//! command; its flags, routes and formats are described in the README.

mod app;
mod cel;
mod changes;
mod cli;
mod cluster;
mod config;
mod engine;
mod files;
mod framework;
mod kube;
mod metrics;
mod model;
mod planner;
mod plugins;
mod sandbox;
mod server;
mod snapshot;
mod text;
mod tls;
mod tools;
mod workload;

pub use cli::run;

/// For this package's own benchmarks and fuzz targets. Not an interface: anything here may change.
#[doc(hidden)]
pub mod internals {
    pub use crate::app::App;
    pub use crate::config::{Config, schema::generate as config_schema};
    pub use crate::engine::{Action, Engine, Feed, Proposal, Verdict};
    pub use crate::model::{
        Defaults, Kind, LoadOrigin, Measure, Object, Pod, Quantity, Related, Sample, Sym, Used,
    };
    pub use crate::plugins::REGISTRY;
    pub use crate::server::{body::check_shape, verbs, webhook::review, wire::read_preempt};
}
