//! A simulation of the whole system: the real [`App`] between a model of kube-scheduler and an API
//! server that fails, on a paused clock. A seed always replays the same.
//! docs/contributing/generated-tests.md says how to run it.

mod api_server;
mod autoscaler;
mod chaos;
mod controllers;
mod judge;
mod moves;
mod objects;
mod protection;
mod replica;
mod rules;
mod scheduler;
mod world;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use self::chaos::Chaos;
use self::judge::Verdict;
use self::world::{SET_UPS, Sim};

/// About a minute on two cores.
const USUAL_SEEDS: u64 = 100;
/// Less than the five minutes after which kube-scheduler retries any pod, and hides a lost wake-up.
const SETTLES_WITHIN: Duration = Duration::from_secs(280);
const QUIET_SECONDS: u32 = 5;

struct Outcome {
    verdict: Verdict,
    trace: Vec<String>,
}

fn run(seed: u64) -> Outcome {
    // The engine draws its own generator from this thread's.
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let sim = Sim::new(seed);
        Chaos::start(&sim).rage().await;
        let (deadline, mut quiet) = (Instant::now() + SETTLES_WITHIN, 0);
        while quiet < QUIET_SECONDS && Instant::now() < deadline {
            sleep(Duration::from_secs(1)).await;
            quiet = if judge::unsettled(&sim).is_empty() {
                quiet + 1
            } else {
                0
            };
        }
        let unsettled = judge::unsettled(&sim);
        let mut world = sim.lock();
        for (kind, detail) in unsettled {
            world.fault(kind, detail);
        }
        Outcome {
            verdict: std::mem::take(&mut world.verdict),
            trace: std::mem::take(&mut world.trace),
        }
    })
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect(name))
}

#[test]
fn every_invariant_holds_in_every_set_up() {
    if let Some(seed) = setting("SIMULATION_SEED") {
        let Outcome { verdict, trace } = run(seed);
        println!("{}", trace.join("\n"));
        return assert_eq!(verdict.faults, []);
    }
    let seeds = setting("SIMULATION_SEEDS").unwrap_or(USUAL_SEEDS);
    let next = AtomicU64::new(0);
    // The set-ups take turns, so this runs only one of them.
    let only = setting("SIMULATION_SET_UP");
    let faults = Mutex::new(BTreeMap::<_, Vec<_>>::new());
    let checks = Mutex::new(BTreeMap::<_, usize>::new());
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds
        {
            let seed = only.map_or(seed, |it| seed * SET_UPS.len() as u64 + it);
            if setting("SIMULATION_POOL").is_some() && !world::is_pool(seed) {
                continue;
            }
            let Verdict {
                faults: found,
                checks: made,
            } = run(seed).verdict;
            if let Some((kind, _)) = found.first() {
                faults.lock().entry(*kind).or_default().push(seed);
            }
            for (what, count) in made {
                *checks.lock().entry(what).or_default() += count;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (faults, checks) = (faults.into_inner(), checks.into_inner());
    println!("checked: {checks:?}");
    for (kind, seeds) in &faults {
        println!(
            "{kind}: {} seeds, such as {:?}",
            seeds.len(),
            &seeds[..seeds.len().min(12)]
        );
    }
    assert!(
        faults.is_empty(),
        "SIMULATION_SEED replays a seed, and prints its trace"
    );
    for what in judge::CHECKS
        .into_iter()
        .chain(moves::CHECKS)
        .chain(protection::CHECKS)
        .chain(autoscaler::CHECKS)
    {
        assert!(checks.contains_key(what), "no seed came to check {what}");
    }
}

#[test]
fn a_seed_always_replays_the_same() {
    for seed in 0..15 {
        let (first, second) = (run(seed).trace, run(seed).trace);
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!(
            (difference, first.len()),
            (None, second.len()),
            "seed {seed}"
        );
    }
}
