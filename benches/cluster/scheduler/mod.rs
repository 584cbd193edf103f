//! Pods per second through a real control plane, with and without nodesift.
//! docs/benchmark.md has the method.

mod chart;
mod check;
mod objects;
mod report;
mod setup;
mod steady;
mod store;
mod testbed;
mod trial;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use self::report::Results;
use self::setup::{Sample, Setup};
use self::testbed::Testbed;
use self::workload::Workload;
use crate::support::BINARY;

/// Enough for a mean, and stock takes up to a tenth of a second for each.
const FULL_SCAN_PODS: usize = 200;
const FULL_SCAN_ROUNDS: usize = 2;
const STEADY_ROUNDS: usize = 2;

#[derive(Args)]
pub struct Options {
    /// The workloads to run [default: all]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,

    /// The set-ups to compare [default: all]
    #[arg(long, value_delimiter = ',')]
    setups: Vec<Setup>,

    /// How often each set-up schedules each workload; 0 leaves out the bursts
    /// [default: 5, and 3 for the mix]
    #[arg(long)]
    rounds: Option<usize>,

    /// Waiting pods [default: 1500 plain, 1200 with spread, 600 of the mix]
    #[arg(long, value_parser = clap::value_parser!(u16).range(10..))]
    pods: Option<u16>,

    /// Nodes; the mix runs beside six pods for each
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(200..))]
    nodes: u16,

    /// Leave out the comparison at percentageOfNodesToScore: 100
    #[arg(long)]
    no_full_scan: bool,

    /// Leave out the pods that arrive steadily
    #[arg(long)]
    no_steady: bool,

    /// Where to write the chart
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/benchmark.svg"))]
    chart: PathBuf,

    /// Measure another build
    #[arg(long, value_name = "FILE", default_value = BINARY)]
    nodesift: PathBuf,
}

/// The chosen values in their declared order, or all if none is chosen.
fn chosen<T: ValueEnum + PartialEq>(choice: &[T]) -> Vec<T> {
    let is_chosen = |value: &&T| choice.is_empty() || choice.contains(value);
    let all = T::value_variants().iter();
    all.filter(is_chosen).cloned().collect()
}

pub fn run(options: Options) -> ExitCode {
    let results = measure(&options);
    print!("{}", report::tables(&results));
    std::fs::write(&options.chart, chart::svg(&results)).expect("writing the chart");
    eprintln!("The chart is in {}", options.chart.display());
    if results.violations().next().is_none() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn measure(options: &Options) -> Results {
    let nodes = options.nodes.into();
    let mut testbed = Testbed::start(nodes, &options.nodesift);
    let (mut trials, mut steady) = (Vec::new(), Vec::new());
    for workload in chosen(&options.workloads) {
        let pods = options.pods.map_or(workload.usual_pods(), usize::from);
        let mut setups = chosen(&options.setups);
        testbed.prepare(workload, pods);
        let mut run = |setups: &mut [Setup], sample, pods, rounds| {
            for _ in 0..rounds {
                let trial = |&setup| trial::run(&testbed, setup, sample, pods);
                trials.extend(setups.iter().map(trial));
                // So that a drift in the machine's speed favours no set-up.
                setups.reverse();
            }
        };
        let rounds = options.rounds.unwrap_or(workload.usual_rounds());
        run(&mut setups, Sample::Default, pods, rounds);
        let mut paced = setups.clone();
        setups
            .retain(|setup| !options.no_full_scan && [Setup::Stock, Setup::Decide].contains(setup));
        let pods = pods.min(FULL_SCAN_PODS);
        run(&mut setups, Sample::AllNodes, pods, FULL_SCAN_ROUNDS);
        paced.retain(|setup| {
            workload == Workload::Spread && !options.no_steady && *setup != Setup::Advise
        });
        for rate in steady::RATES.repeat(STEADY_ROUNDS) {
            steady.extend(
                paced
                    .iter()
                    .map(|&setup| steady::run(&testbed, setup, rate)),
            );
            paced.reverse();
        }
    }
    Results {
        nodes,
        trials,
        steady,
    }
}
