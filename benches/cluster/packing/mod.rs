//! How well LeastFragmentation packs, and what a decision with it costs. docs/reference/packing.md has the method.

mod run;
mod trace;

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use self::run::{Load, Outcome, Scheduling};
use self::trace::{GPU, Size, Trace};
use crate::support::{Bench, decision_times, fresh_seeds, parse, plain_pod};

#[derive(Args)]
pub struct Options {
    /// The folder with the openb_*.csv files [default: a generated workload]
    trace: Option<PathBuf>,

    /// How many fresh seeds each mean is of
    #[arg(long, default_value_t = 5)]
    seeds: usize,

    /// Leave out the runs through a real kube-scheduler
    #[arg(long)]
    no_scheduler: bool,
}

fn least_fragmentation() -> Value {
    json!({"plugins": {"multiPoint": {"enabled": [{"name": "LeastFragmentation"}]}}})
}

fn most_allocated() -> Value {
    let resources = [("cpu", 1), ("memory", 1), (GPU, 5)]
        .map(|(name, weight)| json!({"name": name, "weight": weight}));
    json!({"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated", "resources": resources}}}]})
}

fn config(mode: &str, profile: Value) -> Value {
    json!({"mode": mode, "profiles": [profile]})
}

fn shares(outcome: Outcome) -> String {
    format!(
        "{:.1}, {:.0}",
        outcome.gpus_allocated, outcome.large_tasks_placed
    )
}

fn print_engine_runs(trace: &Trace, seeds: &[u64]) {
    let profiles = [json!({}), most_allocated(), least_fragmentation()]
        .map(|profile| config("decide", profile));
    let row =
        |title: &str, nodes: &[Size], list: &[Size], load: Load, show: fn(Outcome) -> String| {
            let mean = |config: &Value| {
                let runs = seeds
                    .iter()
                    .map(|seed| run::in_engine(config, nodes, list, load, *seed));
                let count = seeds.len() as f64;
                show(runs.fold(Outcome::default(), |sum, one| Outcome {
                    gpus_allocated: sum.gpus_allocated + one.gpus_allocated / count,
                    large_tasks_placed: sum.large_tasks_placed + one.large_tasks_placed / count,
                    nodes_in_use: sum.nodes_in_use + one.nodes_in_use / count,
                }))
            };
            println!(
                "| {title} | {} |",
                profiles.each_ref().map(mean).join(" | ")
            );
        };
    let heading = |title: &str| {
        println!("\n| {title} | defaults | MostAllocated | LeastFragmentation |\n|---|--:|--:|--:|")
    };
    let (first, churn) = (&trace.lists[0].1, 8000);
    heading("% of GPUs allocated, % of 8-GPU tasks placed");
    for (name, list) in &trace.lists {
        row(
            &format!("`{name}`"),
            &trace.nodes,
            list,
            Load {
                share: 1.0,
                departures: 0,
            },
            shares,
        );
    }
    row(
        "arrivals and departures, 95% full",
        &trace.nodes,
        first,
        Load {
            share: 0.95,
            departures: churn,
        },
        shares,
    );

    heading("nodes in use, with cpu and memory only");
    let [nodes, list] = [&trace.nodes, first]
        .map(|sizes| Vec::from_iter(sizes.iter().map(|size| size.without_gpus())));
    for (title, departures) in [
        ("60% of the cpu requested", 0),
        ("the same, after arrivals and departures", churn),
    ] {
        row(
            title,
            &nodes,
            &list,
            Load {
                share: 0.6,
                departures,
            },
            |outcome| format!("{:.0}", outcome.nodes_in_use),
        );
    }
}

fn print_decision_times() {
    const NODES: usize = 5000;
    let mut benches = [json!({}), least_fragmentation()].map(|profile| {
        let mut bench = Bench::new(&config("decide", profile), NODES);
        // Workloads of many sizes, so that there are shapes to learn and few nodes are alike.
        let dice = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
        bench.fill(30, |app| {
            plain_pod(app).request("cpu", &format!("{}m", dice.borrow_mut().u32(100..1000)))
        });
        bench
    });
    println!(
        "\n| a decision among 5,000 nodes | default profile | LeastFragmentation | ratio |\n|---|--:|--:|--:|"
    );
    for (title, sizes) in [
        ("replicas of one workload", 1),
        ("each pod of another size", 64),
    ] {
        let pods = Vec::from_iter(
            (0..sizes)
                .map(|size| parse(plain_pod("new").request("cpu", &format!("{}m", 100 + size)))),
        );
        let [plain, packing] = decision_times(&mut benches, &pods, NODES);
        println!(
            "| {title} | {plain:.0} µs | {packing:.0} µs | {:.2} |",
            packing / plain
        );
    }
}

fn print_scheduler_runs(trace: &Trace, seed: u64) {
    let (name, list) = &trace.lists[0];
    println!(
        "\n| `{name}` through kube-scheduler | % of GPUs allocated, % of 8-GPU tasks placed |\n|---|--:|"
    );
    let packing = |mode, sample| Scheduling::Nodesift(config(mode, least_fragmentation()), sample);
    for (title, scheduling) in [
        ("stock, MostAllocated", Scheduling::Stock(most_allocated())),
        ("LeastFragmentation, decide mode", packing("decide", None)),
        ("LeastFragmentation, advise mode", packing("advise", None)),
        (
            "decide mode, with kube-scheduler's usual sample",
            packing("decide", Some(0)),
        ),
    ] {
        println!(
            "| {title} | {} |",
            shares(run::through_scheduler(scheduling, &trace.nodes, list, seed))
        );
    }
}

pub fn run(options: Options) {
    let trace = options
        .trace
        .map_or_else(Trace::generate, |folder| Trace::read(&folder));
    let seeds = fresh_seeds(options.seeds);
    println!("Seeds: {seeds:?}");
    print_decision_times();
    print_engine_runs(&trace, &seeds);
    if !options.no_scheduler {
        print_scheduler_runs(&trace, seeds[0]);
    }
}
