//! The benchmarks that start a real control plane.

mod backlog;
mod gangs;
mod history;
mod packing;
mod pool;
mod rebalance;
mod rollouts;
mod scheduler;
mod simulate;
#[path = "../support/mod.rs"]
mod support;
mod unbatched;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Benchmarks with a real control plane. Each takes minutes, so name the one to run.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench cluster --", arg = support::cargo_flag())]
struct Arguments {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// What a backlog of held pods costs other pods
    Backlog(backlog::Options),
    /// Planning and binding a group of 1,000 pods
    Gangs,
    /// What the record of decisions costs
    History,
    /// How well LeastFragmentation packs
    Packing(packing::Options),
    /// Three teams on one pool of GPUs, with and without FairShare
    Pool(pool::Options),
    /// How tight `rebalance` makes and keeps a cluster
    Rebalance(rebalance::Options),
    /// How far a cluster empties as its pods are replaced
    Rollouts(rollouts::Options),
    /// Pods a second, with and without nodesift
    Scheduler(scheduler::Options),
    /// `simulate` against kube-scheduler scoring all nodes
    Simulate(simulate::Options),
    /// Bursts of pods that no batch can take
    Unbatched(unbatched::Options),
}

fn main() -> ExitCode {
    let Some(benchmark) = Arguments::parse().benchmark else {
        print!("{}", Arguments::command().render_help());
        return ExitCode::SUCCESS;
    };
    match benchmark {
        Benchmark::Backlog(options) => backlog::run(options),
        Benchmark::Gangs => gangs::run(),
        Benchmark::History => history::run(),
        Benchmark::Packing(options) => packing::run(options),
        Benchmark::Pool(options) => pool::run(options),
        Benchmark::Rebalance(options) => rebalance::run(options),
        Benchmark::Rollouts(options) => rollouts::run(options),
        Benchmark::Scheduler(options) => return scheduler::run(options),
        Benchmark::Simulate(options) => simulate::run(options),
        Benchmark::Unbatched(options) => unbatched::run(options),
    }
    ExitCode::SUCCESS
}
