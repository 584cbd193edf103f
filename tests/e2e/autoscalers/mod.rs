//! Beside an autoscaler that adds and removes nodes by kube-scheduler's rules alone.

mod adding_nodes;
mod protection;

use std::time::Duration;

use lab::{Api, Autoscaler, ControlPlane, Kubelet, Process, Setup, Stack};
use serde_json::Value;

/// Long enough for the stand-in to remove a node twice over.
const SOME_SCALE_DOWNS: Duration =
    Autoscaler::PERIOD.saturating_mul(2 * Autoscaler::PATIENCE as u32);

fn start_on(plane: ControlPlane, setup: Setup) -> (Stack, (Process, Kubelet)) {
    let controllers =
        plane.controller_manager(&["deployment", "replicaset", "job", "garbagecollector"]);
    let kubelet = Kubelet::start(&plane.api, Duration::ZERO, Duration::ZERO);
    (setup.proxied().start_on(plane), (controllers, kubelet))
}

fn count_nodes(api: &Api) -> usize {
    api.list("/api/v1/nodes").len()
}

fn reload(stack: &Stack, config: &Value) {
    std::fs::write(stack.nodesift.config_path(), config.to_string()).unwrap();
}

/// An indented block of the manual.
fn run_as_typed(stack: &Stack, commands: &str) -> String {
    let kubectl = lab::programs::kube("kubectl").display().to_string();
    let commands = commands
        .replace("\n    ", "\n")
        .replace("kubectl", &kubectl);
    let mut shell = std::process::Command::new("sh");
    shell
        .env("KUBECONFIG", stack.plane.kubeconfig())
        .env("KUBECACHEDIR", stack.plane.dir());
    lab::run(shell.args(["-c", &commands]))
}
