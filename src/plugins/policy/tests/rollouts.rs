//! How far a spread cluster empties as its Deployments are rolled. Unlike the end-to-end test, this
//! one has no races, so it can hold LeastFragmentation against MostAllocated over many seeds.

use fastrand::Rng;
use lab::{ZONE, node};

use super::*;

const NODES: usize = 60;
const MILLICORES: usize = 8000;
const SEEDS: u64 = 8;

struct Deployment {
    name: String,
    millicores: usize,
    has_zone_spread: bool,
    pods: Vec<Arc<Pod>>,
}

impl Deployment {
    fn template(&self, revision: usize) -> lab::Pod {
        let plain =
            replica("pod", &self.name, revision).request("cpu", &format!("{}m", self.millicores));
        match self.has_zone_spread {
            true => plain.spread(ZONE, &self.name),
            false => plain,
        }
    }
}

struct Running {
    world: World,
    rng: Rng,
    deployments: Vec<Deployment>,
}

impl Running {
    /// 45% of the cpu is requested, by pods that are dealt out over the nodes in turn.
    fn new(policies: Value, seed: u64) -> Self {
        let name = |index: usize| format!("node-{:02}", index % NODES);
        let nodes = (0..NODES).map(|it| {
            node(&name(it))
                .label(ZONE, &(it % 3).to_string())
                .allocatable("cpu", "8")
        });
        let (mut world, mut rng) = (World::new(policies, nodes), Rng::with_seed(seed));
        let (mut deployments, mut requested, mut dealt) = (Vec::new(), 0, 0);
        while 100 * requested < 45 * NODES * MILLICORES {
            let mut deployment = Deployment {
                name: format!("app-{}", deployments.len()),
                millicores: [250, 500, 500, 1000, 1000, 2000, 2000][rng.usize(..7)],
                has_zone_spread: deployments.len() % 2 == 0,
                pods: Vec::new(),
            };
            for _ in 0..rng.usize(6..=18) {
                let pod = named(deployment.template(0), dealt).on(&name(dealt));
                deployment.pods.push(parse(&pod));
                world.put(pod);
                (requested, dealt) = (requested + deployment.millicores, dealt + 1);
            }
            deployments.push(deployment);
        }
        Self {
            world,
            rng,
            deployments,
        }
    }

    /// With 25% surge and 25% unavailable. Old pods that share a node go first, as in a ReplicaSet.
    fn roll(&mut self, index: usize, revision: usize) {
        let template = self.deployments[index].template(revision);
        let (mut old, mut new) = (
            std::mem::take(&mut self.deployments[index].pods),
            Vec::new(),
        );
        let replicas = old.len();
        while !old.is_empty() {
            let all = Vec::from_iter(
                old.iter()
                    .chain(&new)
                    .map(|it: &Arc<Pod>| it.node_name.clone()),
            );
            self.rng.shuffle(&mut old);
            old.sort_by_key(|pod| all.iter().filter(|it| **it == pod.node_name).count());
            let staying = (replicas - replicas / 4).saturating_sub(new.len());
            for pod in old.split_off(staying) {
                self.world.engine.remove(&pod.key(), self.world.now);
            }
            while new.len() < replicas && old.len() + new.len() < replicas + replicas.div_ceil(4) {
                let pod = named(template.clone(), self.rng.usize(..));
                new.push(self.place(pod));
            }
        }
        self.deployments[index].pods = new;
    }

    fn place(&mut self, pod: lab::Pod) -> Arc<Pod> {
        let passing = self.world.passing(&pod);
        let names = Vec::from_iter(passing.split(' '));
        let scores = self
            .world
            .engine
            .prioritize(&parse(&pod), &names, &[], self.world.now);
        let ranked = scores.unwrap().into_iter().zip(names);
        let (_, best) = ranked
            .max_by_key(|(score, _)| (*score, self.rng.u32(..)))
            .unwrap();
        let placed = pod.on(best);
        self.world.put(placed.clone());
        parse(&placed)
    }
}

fn named(pod: lab::Pod, serial: usize) -> lab::Pod {
    pod.with(json!({"metadata": {"name": format!("pod-{serial}")}}))
}

/// The nodes in use after two rollouts of each Deployment, and the fewest that would do, over all seeds.
fn nodes_in_use(policies: &Value) -> (usize, usize) {
    let (mut used, mut fewest) = (0, 0);
    for seed in 0..SEEDS {
        let mut running = Running::new(policies.clone(), seed);
        for revision in 1..=2 {
            (0..running.deployments.len()).for_each(|index| running.roll(index, revision));
        }
        let nodes = running.world.engine.cluster().nodes();
        used += nodes.ids().filter(|id| nodes.is_in_use(*id)).count();
        let sizes = running
            .deployments
            .iter()
            .map(|it| it.millicores * it.pods.len());
        fewest += sizes.sum::<usize>().div_ceil(MILLICORES);
    }
    (used, fewest)
}

#[test]
fn least_fragmentation_ends_near_the_fewest_nodes_and_on_no_more_than_most_allocated() {
    let (used, fewest) = nodes_in_use(&json!({"LeastFragmentation": {}}));
    let fit = json!({"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}});
    let (by_most_allocated, _) = nodes_in_use(&fit);
    assert!(
        10 * used <= 11 * fewest && used <= by_most_allocated,
        "{used} against {by_most_allocated}, where {fewest} would do"
    );
}
