//! How tight `rebalance` makes a running cluster and keeps it, with the real kube-scheduler and
//! controllers. docs/reference/rebalance.md has the method.

mod scale;

use std::time::{Duration, Instant};

use clap::Args;
use lab::{Availability, ControlPlane, Fault, Nodesift, Services, Setup, wait_for};
use serde_json::json;

use crate::support::{BINARY, fresh_seeds};

/// Longer than the pause between two plans, and than the rest after a stop.
const REST: Duration = Duration::from_secs(12);
/// Time for a few plans, as in a peak of hours.
const PEAK: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct Options {
    /// How many fresh seeds to run
    #[arg(long, default_value_t = 3)]
    seeds: usize,

    /// Run these seeds instead
    #[arg(long, value_delimiter = ',')]
    seed: Vec<u64>,

    /// Refuse the writes of deletion costs, to see what those save
    #[arg(long)]
    no_deletion_costs: bool,

    /// How many days to play after the cluster has been packed
    #[arg(long, default_value_t = 7)]
    days: usize,

    /// Instead, measure what planning costs on clusters of these numbers of nodes
    #[arg(long, value_delimiter = ',')]
    nodes: Vec<usize>,
}

/// Returns how many moves have been done. A plan that was slow puts the next one off for longer than [`REST`].
fn wait_at_rest(nodesift: &Nodesift) -> u64 {
    let plans = || (nodesift.metrics()).value("nodesift_plan_duration_seconds_count");
    loop {
        let (done, planned) = (nodesift.wait_at_rest(REST), plans());
        let started = Instant::now();
        wait_for("a further plan", || {
            plans() > planned || started.elapsed() > 2 * REST
        });
        if nodesift.wait_at_rest(Duration::from_secs(1)) == done {
            return done;
        }
        eprintln!(
            "moves went on after a rest of {:.0?}",
            REST + started.elapsed()
        );
    }
}

fn trial(seed: u64, options: &Options) {
    let days = options.days;
    let plane = ControlPlane::start();
    let services = Services::start(&plane, seed, &[8], Duration::ZERO);
    let _budgets = services.allow_one_disruption(&plane);
    let (pods, availability) = (plane.api.pods().len(), Availability::record(&plane.api));
    let profile = lab::profile_with(&json!({"LeastFragmentation": {}}));
    let config = json!({
        "mode": "decide", "failurePolicy": "Ignore", "batch": true,
        "rebalance": {"settleTime": "2s"}, "profiles": [profile],
    });
    let stack = Setup::new(BINARY, config).proxied().start_on(plane);
    if options.no_deletion_costs {
        (stack.proxy()).inject(|it| match it.body.contains("pod-deletion-cost") {
            true => Fault::Refuse(409),
            false => Fault::None,
        });
    }
    let first_moves = wait_at_rest(&stack.nodesift);
    let packed = services.nodes_in_use();
    let (mut nights, mut moves) = (Vec::new(), first_moves);
    for day in 0..days {
        services.play_day(day, PEAK);
        moves = wait_at_rest(&stack.nodesift);
        nights.push(services.nodes_in_use().to_string());
    }
    println!(
        "| {} | {packed} | {first_moves} of {pods} | {} | {} | {} | {} |",
        services.fewest_nodes,
        nights.join(" "),
        (moves - first_moves) / days.max(1) as u64,
        stack
            .nodesift
            .metrics()
            .value("nodesift_rebalance_stops_total"),
        availability.outages().len(),
    );
}

pub fn run(options: Options) {
    if !options.nodes.is_empty() {
        return scale::run(&options.nodes);
    }
    let seeds = match options.seed.is_empty() {
        true => fresh_seeds(options.seeds),
        false => options.seed.clone(),
    };
    println!("Seeds: {seeds:?}\n");
    println!(
        "| fewest nodes | at rest | pods moved | each night after that | moves a day | stops | outages |"
    );
    println!("|--:|--:|--:|---|--:|--:|--:|");
    seeds.into_iter().for_each(|seed| trial(seed, &options));
}
