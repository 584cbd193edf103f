//! The commands and their output.

mod check;
mod listen;
mod logging;
mod scheduler_config;
mod serve;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Config;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the extender
    Serve(Box<serve::Serve>),
    /// Print the KubeSchedulerConfiguration that matches a config
    SchedulerConfig(scheduler_config::SchedulerConfig),
    /// Validate a config
    Check(check::Check),
}

/// Runs the `nodesift` command with the process's arguments.
pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(command) => command.run(),
        Command::SchedulerConfig(command) => command.run(),
        Command::Check(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Loads a config for a command that has no log.
fn load_config(file: Option<&Path>) -> anyhow::Result<Config> {
    let config = Config::load(file)?;
    config
        .warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    Ok(config)
}

/// A reader that has seen enough, as `head` does, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

#[cfg(test)]
#[test]
fn the_command_line_is_well_formed() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
