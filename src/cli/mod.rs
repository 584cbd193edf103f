//! The commands and their output.

mod amounts;
mod check;
mod cluster;
mod completions;
mod consolidate;
mod explain;
mod installed;
mod listen;
mod logging;
mod manifests;
mod output;
mod page;
mod scheduler_config;
mod serve;
mod shadow;
mod simulate;
mod snapshot;
mod table;
mod terminal;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;

#[derive(Parser)]
#[command(version, about, after_help = HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say which nodes can be removed, and print the commands that would drain them
    #[command(after_help = CONSOLIDATE_HELP)]
    Consolidate(consolidate::Consolidate),
    /// Watch your scheduler, and report what a nodesift config would have done differently
    #[command(after_help = SHADOW_HELP)]
    Shadow(shadow::Shadow),
    /// Say why a pod is Pending and what would let it fit, or list every pod that waits
    #[command(after_help = EXPLAIN_HELP)]
    Explain(explain::Explain),
    /// Try manifests, more nodes or the loss of nodes on a copy of the cluster
    #[command(after_help = SIMULATE_HELP)]
    Simulate(simulate::Simulate),
    /// Print the cluster's scheduling data, to save in a file that --snapshot can read later
    Snapshot(snapshot::Snapshot),
    /// Check a nodesift config for errors, and warn of settings that cancel each other
    Check(check::Check),
    /// Run the extender, which kube-scheduler calls to filter, score and bind pods
    Serve(Box<serve::Serve>),
    /// Print the configuration that makes kube-scheduler call nodesift, or add that to yours
    SchedulerConfig(scheduler_config::SchedulerConfig),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

const HELP: &str = "\
Start with `nodesift consolidate`, which says how many nodes your cluster could do without.
Only `serve` writes to a cluster, and the Helm chart runs it for you. The other commands need nothing installed in it.";
const CONSOLIDATE_HELP: &str = "\
Examples:
  nodesift consolidate
  nodesift consolidate --survive-zone-loss --headroom 15
  nodesift consolidate --price-label example.com/price -o html > plan.html

It changes nothing: the kubectl commands that it prints are yours to run.
Exit status: 0 whether or not a node can go, and 2 on an error.";
const SHADOW_HELP: &str = "\
Example:
  nodesift shadow --config examples/configs/packing.yaml --duration 24h

It places each new pod in a copy of the cluster, the twin, and at the end compares the two.
Exit status: 0 whatever it finds, and 2 on an error.";
const EXPLAIN_HELP: &str = "\
Examples:
  nodesift explain web-1 -n shop
  nodesift explain deploy/web
  nodesift explain -A

Exit status: 0 if the pod fits (with -A, if no pod waits), 1 if not, and 2 on bad input.";
const SIMULATE_HELP: &str = "\
Examples:
  helm template shop ./chart | nodesift simulate -f -
  nodesift simulate --lose-each topology.kubernetes.io/zone
  nodesift simulate -f app.yaml --add-nodes 3 --like node-1

Exit status: 0 if every pod gets a node, 1 if one does not, and 2 on input that is bad or cannot be judged.";

/// The name under which kubectl finds the program as a plugin.
const PLUGIN_NAME: &str = "kubectl-nodesift";
/// For the commands whose status 1 says that something does not fit.
const BAD_INPUT: u8 = 2;

/// Runs the `nodesift` command with the process's arguments.
pub fn run() -> ExitCode {
    let mut definition = Cli::command();
    if is_kubectl_plugin() {
        definition = definition.bin_name("kubectl nodesift");
    }
    let cli = Cli::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit());
    let status = |result: anyhow::Result<()>| result.map_or_else(|error| fail(&error, 1), |()| 0);
    let verdict = |result: anyhow::Result<bool>| {
        result.map_or_else(|error| fail(&error, BAD_INPUT), |fits| u8::from(!fits))
    };
    ExitCode::from(match cli.command {
        Command::Serve(command) => status(command.run()),
        Command::SchedulerConfig(command) => status(command.run()),
        Command::Check(command) => status(command.run()),
        Command::Explain(command) => verdict(command.run()),
        Command::Simulate(command) => verdict(command.run()),
        Command::Shadow(command) => verdict(command.run().map(|()| true)),
        Command::Consolidate(command) => verdict(command.run().map(|()| true)),
        Command::Snapshot(command) => verdict(command.run().map(|()| true)),
        Command::Completions(command) => status(command.run()),
    })
}

fn fail(error: &anyhow::Error, status: u8) -> u8 {
    eprintln!("error: {}", terminal::printable(&format!("{error:#}")));
    status
}

fn is_kubectl_plugin() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program).file_stem() == Some(PLUGIN_NAME.as_ref())
}

/// Loads a config for a command that has no log.
fn load_config(file: Option<&Path>) -> anyhow::Result<Config> {
    let config = Config::load(file)?;
    config.warnings.iter().for_each(warn);
    Ok(config)
}

fn warn(warning: impl AsRef<str>) {
    eprintln!("warning: {}", terminal::printable(warning.as_ref()));
}

fn print(text: &str) -> std::io::Result<()> {
    unless_closed(std::io::stdout().write_all(text.as_bytes()))
}

/// A reader that has seen enough, as `head` does, is no error.
fn unless_closed(written: std::io::Result<()>) -> std::io::Result<()> {
    match written {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

#[derive(PartialEq)]
enum Shutdown {
    CtrlC,
    /// SIGTERM, which a kubelet sends when the pod is deleted.
    Terminated,
}

/// Listens from now on, so that a signal during start-up is not fatal either.
#[cfg(unix)]
fn shutdown_signal() -> std::io::Result<impl Future<Output = Shutdown>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => Shutdown::Terminated,
            _ = interrupt.recv() => Shutdown::CtrlC,
        }
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> std::io::Result<impl Future<Output = Shutdown>> {
    Ok(async {
        let _ = tokio::signal::ctrl_c().await;
        Shutdown::CtrlC
    })
}

#[cfg(test)]
#[test]
fn the_command_line_is_well_formed() {
    Cli::command().debug_assert();
}
