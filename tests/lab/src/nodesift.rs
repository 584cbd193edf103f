//! The program under test.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::http::Client;
use crate::metrics::Metrics;
use crate::objects::{name_of, uid_of};
use crate::port::Port;
use crate::process::{Process, run};
use crate::wait::wait_within;

/// A running `nodesift serve`.
pub struct Nodesift {
    pub process: Process,
    pub client: Client,
    config: NamedTempFile,
    _port: Port,
}

impl Nodesift {
    /// Serves with this config and these further arguments, and waits until it is ready.
    pub fn start(binary: impl AsRef<Path>, config: &Value, args: &[impl AsRef<OsStr>]) -> Nodesift {
        let mut nodesift = Nodesift::spawn(binary, config, args);
        nodesift.wait_ready();
        nodesift
    }

    /// As [`Nodesift::start`], without waiting.
    pub fn spawn(binary: impl AsRef<Path>, config: &Value, args: &[impl AsRef<OsStr>]) -> Nodesift {
        let (port, config) = (Port::claim(), config_file(config));
        let mut command = command(binary.as_ref(), "serve", &config);
        command
            .args(["--listen", &port.address().to_string()])
            .args(args);
        let client = Client::new(&format!("http://{}", port.address()));
        Nodesift {
            process: Process::spawn(command),
            client,
            config,
            _port: port,
        }
    }

    #[track_caller]
    pub fn wait_ready(&mut self) {
        self.process
            .wait_until(|| self.client.status("/readyz") == Some(200));
    }

    /// Kills it if it still runs, starts it on the same port, and waits until it is ready.
    pub fn restart(&mut self) {
        self.process.restart();
        self.wait_ready();
    }

    pub fn url(&self) -> &str {
        self.client.url()
    }

    pub fn config_path(&self) -> &Path {
        self.config.path()
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(self.client.get("/metrics").body)
    }

    /// The number of requests so far for a verb, such as `filter`.
    #[track_caller]
    pub fn requests(&self, verb: &str) -> u64 {
        self.metrics()
            .count("nodesift_requests_total", &[("verb", verb)])
    }

    #[track_caller]
    pub fn reservations(&self) -> usize {
        self.metrics().value("nodesift_reservations") as usize
    }

    /// Until no move has been under way for `span`. Returns how many have been done.
    pub fn wait_at_rest(&self, span: Duration) -> u64 {
        let (mut done, mut since) = (0, Instant::now());
        wait_within(Duration::from_mins(5), "the moves to end", || {
            let metrics = self.metrics();
            let now_done = metrics.count("nodesift_moves_total", &[("outcome", "done")]);
            if now_done != done || metrics.value("nodesift_moves_in_progress") > 0.0 {
                (done, since) = (now_done, Instant::now());
            }
            since.elapsed() > span
        });
        done
    }

    /// The reply to a filter request that offers these nodes.
    #[track_caller]
    pub fn filter(&self, pod: &Value, nodes: &[&str]) -> Value {
        self.client
            .post("/filter", &json!({"Pod": pod, "NodeNames": nodes}))
            .json()
    }

    /// The reply to a prioritize request that offers these nodes.
    #[track_caller]
    pub fn prioritize(&self, pod: &Value, nodes: &[&str]) -> Value {
        self.client
            .post("/prioritize", &json!({"Pod": pod, "NodeNames": nodes}))
            .json()
    }

    /// Asks for a bind. An `Err` holds the reply's `Error`.
    #[track_caller]
    pub fn bind(&self, pod: &Value, node: &str) -> Result<(), String> {
        let request = json!({
            "PodName": name_of(pod), "PodNamespace": pod["metadata"]["namespace"],
            "PodUID": uid_of(pod), "Node": node,
        });
        match self.client.post("/bind", &request).json()["Error"].as_str() {
            None | Some("") => Ok(()),
            Some(error) => Err(error.into()),
        }
    }
}

/// A profile that adds these plugins, given as an object from each name to its arguments.
pub fn profile_with(plugins: &Value) -> Value {
    let plugins = plugins.as_object().expect("plugins by name");
    let enabled: Vec<_> = plugins.keys().map(|name| json!({"name": name})).collect();
    let arguments: Vec<_> = plugins
        .iter()
        .map(|(name, args)| json!({"name": name, "args": args}))
        .collect();
    json!({"plugins": {"multiPoint": {"enabled": enabled}}, "pluginConfig": arguments})
}

/// The KubeSchedulerConfiguration that nodesift prints for this config and extender URL.
pub fn scheduler_config(binary: impl AsRef<Path>, config: &Value, url: &str) -> Value {
    let file = config_file(config);
    let mut command = command(binary.as_ref(), "scheduler-config", &file);
    let output = run(command.args(["--url", url, "--output", "json"]));
    serde_json::from_str(&output).expect("JSON from scheduler-config")
}

fn command(binary: &Path, subcommand: &str, config: &NamedTempFile) -> Command {
    let mut command = Command::new(binary);
    command.args([subcommand, "--config"]).arg(config.path());
    // A test must never reach the cluster of whoever runs it.
    command
        .env_remove("KUBECONFIG")
        .env_remove("KUBERNETES_SERVICE_HOST");
    command
}

fn config_file(config: &Value) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".json").expect("a config file");
    file.write_all(config.to_string().as_bytes())
        .expect("writing the config");
    file
}
