//! Placing tasks in one engine, or through a real kube-scheduler.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use lab::{ControlPlane, Scheduler, Setup};
use nodesift::internals::{Kind, Pod, Sym, Verdict};
use serde_json::{Value, json};

use super::trace::Size;
use crate::support::{BINARY, Bench, node_name, parse};

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// Percentages.
    pub gpus_allocated: f64,
    pub large_tasks_placed: f64,
    pub nodes_in_use: f64,
}

/// Tasks are drawn until they ask for this share of the GPUs, or on nodes without any, of the cpu.
#[derive(Clone, Copy)]
pub struct Load {
    pub share: f64,
    /// How many tasks then leave at random, each making way for new ones.
    pub departures: usize,
}

fn outcome(nodes: &[Size], placed: &[(Size, String)], large_tasks: (usize, usize)) -> Outcome {
    let gpus =
        |sizes: &mut dyn Iterator<Item = Size>| sizes.map(|size| size.0[2]).sum::<u64>() as f64;
    Outcome {
        gpus_allocated: 100.0 * gpus(&mut placed.iter().map(|it| it.0))
            / gpus(&mut nodes.iter().copied()).max(1.0),
        large_tasks_placed: 100.0 * large_tasks.0 as f64 / large_tasks.1.max(1) as f64,
        nodes_in_use: placed.iter().map(|it| &it.1).collect::<HashSet<_>>().len() as f64,
    }
}

pub fn in_engine(config: &Value, nodes: &[Size], list: &[Size], load: Load, seed: u64) -> Outcome {
    let (mut bench, mut dice, now) = (
        Bench::new(config, 0),
        fastrand::Rng::with_seed(seed),
        Timestamp::now(),
    );
    bench.names = (0..nodes.len()).map(node_name).collect();
    for (index, size) in nodes.iter().enumerate() {
        bench.apply(Kind::Node, size.node(&node_name(index)));
    }
    let measure = if nodes[0].0[2] > 0 { 2 } else { 0 };
    let goal = (load.share * nodes.iter().map(|size| size.0[measure]).sum::<u64>() as f64) as u64;
    let (mut placed, mut pods) = (Vec::<(Size, String)>::new(), Vec::<Arc<Pod>>::new());
    let (mut asked, mut departures, mut large_tasks) = (0, load.departures, (0, 0));
    for serial in 0.. {
        while asked >= goal && departures > 0 {
            let leaving = dice.usize(..pods.len());
            bench.engine.remove(&pods.swap_remove(leaving).key(), now);
            asked -= placed.swap_remove(leaving).0.0[measure];
            departures -= 1;
        }
        if asked >= goal {
            break;
        }
        let size = list[dice.usize(..list.len())];
        let pod = parse(size.pod(&format!("task-{serial}")));
        let verdicts = bench
            .engine
            .filter(&pod, &bench.names, &[], now)
            .expect("an answer");
        let node = verdicts
            .iter()
            .position(|it| *it == Verdict::Fits)
            .map(|place| &bench.names[place]);
        if size.0[2] == 8 {
            large_tasks = (
                large_tasks.0 + usize::from(node.is_some()),
                large_tasks.1 + 1,
            );
        }
        // While tasks come and go, one that finds no node gives up, and another takes its turn.
        if node.is_some() || departures == 0 {
            asked += size.0[measure];
        }
        if let Some(node) = node {
            bench
                .engine
                .apply(Arc::new(pod.placed_on(Sym::new(node), now)).into(), now);
            placed.push((size, node.clone()));
            pods.push(pod);
        }
    }
    outcome(nodes, &placed, large_tasks)
}

pub enum Scheduling {
    /// kube-scheduler alone, with this profile.
    Stock(Value),
    /// With nodesift's config, and a sample of nodes in place of the generated one.
    Nodesift(Value, Option<u8>),
}

pub fn through_scheduler(
    scheduling: Scheduling,
    nodes: &[Size],
    list: &[Size],
    seed: u64,
) -> Outcome {
    let (plane, mut dice) = (ControlPlane::start(), fastrand::Rng::with_seed(seed));
    let api = plane.api.clone();
    api.create_all(
        nodes
            .iter()
            .enumerate()
            .map(|(index, size)| size.node(&node_name(index))),
    );
    let (mut unasked, mut tasks) = (nodes.iter().map(|size| size.0[2]).sum::<u64>(), Vec::new());
    while unasked > 0 {
        let size = list[dice.usize(..list.len())];
        unasked = unasked.saturating_sub(size.0[2]);
        tasks.push(size);
    }
    let (_stack, _stock) = match scheduling {
        Scheduling::Nodesift(config, sample) => {
            let set_sample = move |it: &mut Value| {
                sample.into_iter().for_each(|percent| {
                    it["profiles"][0]["percentageOfNodesToScore"] = percent.into()
                })
            };
            (
                Some(
                    Setup::new(BINARY, config)
                        .edit_scheduler(set_sample)
                        .start_on(plane),
                ),
                None,
            )
        }
        Scheduling::Stock(profile) => (
            None,
            Some((
                Scheduler::start(&plane, json!({"profiles": [profile]})),
                plane,
            )),
        ),
    };
    // One by one, to keep their order.
    for (index, size) in tasks.iter().enumerate() {
        api.create(size.pod(&format!("task-{index:05}")));
    }
    let pods = lab::wait_within(
        std::time::Duration::from_mins(10),
        "every task to be tried",
        || {
            std::thread::sleep(std::time::Duration::from_secs(3));
            Some(api.pods()).filter(|pods| {
                pods.iter()
                    .all(|pod| lab::condition(pod, "PodScheduled").is_some())
            })
        },
    );
    let placed = tasks
        .iter()
        .zip(&pods)
        .filter_map(|(size, pod)| Some((*size, lab::node_of(pod)?.to_owned())));
    let placed: Vec<_> = placed.collect();
    let is_large = |size: &Size| size.0[2] == 8;
    outcome(
        nodes,
        &placed,
        (
            placed.iter().filter(|it| is_large(&it.0)).count(),
            tasks.iter().filter(|it| is_large(it)).count(),
        ),
    )
}
