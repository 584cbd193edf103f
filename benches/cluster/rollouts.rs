//! How far a running cluster empties as its pods are replaced, with the real kube-scheduler and
//! controllers. docs/reference/packing.md has the method.

use std::time::Duration;

use clap::Args;
use lab::{ControlPlane, Scheduler, Services, Setup};
use serde_json::json;

use crate::support::{BINARY, fresh_seeds};

#[derive(Args)]
pub struct Options {
    /// Run only the scenarios whose title has this text
    #[arg(default_value = "")]
    only: String,

    /// How many fresh seeds each mean is of
    #[arg(long, default_value_t = 3)]
    seeds: usize,
}

struct Scenario {
    title: &'static str,
    cpus: &'static [u32],
    /// How long a deleted pod keeps its room.
    shutdown: Duration,
    play: fn(&Services),
}

const ONE_AT_A_TIME: Scenario = Scenario {
    title: "two rollouts, one Deployment at a time",
    cpus: &[8],
    shutdown: Duration::ZERO,
    play: |services| (0..2).for_each(|_| services.roll_one_at_a_time()),
};

const SCENARIOS: [Scenario; 5] = [
    ONE_AT_A_TIME,
    Scenario {
        title: "the same, where old pods outlast the rollout",
        shutdown: Duration::from_secs(1),
        ..ONE_AT_A_TIME
    },
    Scenario {
        title: "the same as the first, on nodes of 4, 8 and 16 CPUs",
        cpus: &[4, 8, 16],
        ..ONE_AT_A_TIME
    },
    Scenario {
        title: "three rollouts of all Deployments at once",
        play: |services| (0..3).for_each(|_| services.roll(&services.deployments)),
        ..ONE_AT_A_TIME
    },
    Scenario {
        title: "the night after six days with peaks of 1.4 times",
        play: |services| (0..6).for_each(|day| services.play_day(day, Duration::ZERO)),
        ..ONE_AT_A_TIME
    },
];

/// The fewest nodes, the nodes in use, and the Deployments that are crowded.
fn trial(scenario: &Scenario, seed: u64, is_nodesift: bool) -> [usize; 3] {
    let plane = ControlPlane::start();
    let services = Services::start(&plane, seed, scenario.cpus, scenario.shutdown);
    let play = || {
        (scenario.play)(&services);
        let crowded = services.crowded().len();
        [services.fewest_nodes, services.nodes_in_use(), crowded]
    };
    if is_nodesift {
        let profile = lab::profile_with(&json!({"LeastFragmentation": {}}));
        let config = json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true, "profiles": [profile]});
        let _stack = Setup::new(BINARY, config).start_on(plane);
        return play();
    }
    let arguments = json!([
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "List"}},
    ]);
    let _stock = Scheduler::start(&plane, json!({"profiles": [{"pluginConfig": arguments}]}));
    play()
}

pub fn run(options: Options) {
    let seeds = fresh_seeds(options.seeds);
    println!("Seeds: {seeds:?}\n");
    println!(
        "| 60 spread nodes, after | fewest | MostAllocated | LeastFragmentation | worst ratio | crowded services |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for scenario in SCENARIOS
        .iter()
        .filter(|it| it.title.contains(&options.only))
    {
        let [stock, own] = [false, true]
            .map(|side| Vec::from_iter(seeds.iter().map(|seed| trial(scenario, *seed, side))));
        let sum =
            |runs: &[[usize; 3]], figure: usize| runs.iter().map(|it| it[figure]).sum::<usize>();
        let mean = |runs, figure| sum(runs, figure) as f64 / seeds.len() as f64;
        let ratios = own
            .iter()
            .map(|[fewest, used, _]| *used as f64 / *fewest as f64);
        println!(
            "| {} | {:.1} | {:.1} | {:.1} | {:.2} | {} against {} |",
            scenario.title,
            mean(&own, 0),
            mean(&stock, 1),
            mean(&own, 1),
            ratios.fold(0.0, f64::max),
            sum(&own, 2),
            sum(&stock, 2),
        );
    }
}
