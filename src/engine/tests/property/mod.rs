//! Random events, calls, failures and time, against what must always hold.
//! `ENGINE_SEEDS=5000 cargo test --lib property` tries more seeds.

mod cluster;
mod run;

use std::collections::BTreeSet;

use self::cluster::NODES;
use self::run::{Run, Watch};
use super::*;

const MAX_PODS: usize = 14;

impl Run {
    fn step(&mut self) {
        let any_pod = self.rng.choice(self.truth.pods.keys()).cloned();
        let any_pod = any_pod.unwrap_or_default();
        match self.rng.u8(..100) {
            0..8 if self.truth.pods.len() < MAX_PODS => self.create_pod(),
            0..10 => self.truth.delete(&any_pod),
            10..12 => self.truth.edit(&any_pod, |pod| pod.is_protected ^= true),
            12..15 => self.end_terminating_pods(),
            15..18 => {
                let watches = [Watch::Failing, Watch::Stalled];
                let watch = watches.get(self.rng.usize(..6)).copied();
                self.set_watch(watch.unwrap_or(Watch::Working));
            }
            18..26 => self.attempt(&any_pod),
            26..38 => {
                let next = self.rng.choice(&self.queue).cloned();
                self.attempt(&next.unwrap_or_default());
            }
            38..46 => self.begin_a_bind(),
            46..54 => self.finish_a_bind(),
            54..70 => self.carry_out_an_action(),
            70..84 => {
                let count = self.rng.usize(1..8);
                self.deliver(count);
            }
            84..99 => {
                let millis = self.rng.u64(..1500);
                self.tick(Duration::from_millis(millis));
            }
            _ => self.tick(Duration::from_secs(40)),
        }
    }

    fn debits(&self) -> i32 {
        (self.world.engine.victims).debits(&Sym::new("default"), &Sym::new("budget"))
    }

    fn assert_invariants(&self) {
        for (pod, node) in self.truth.bound() {
            assert!(
                pod.fits(node, self.truth.bound()),
                "room was given twice: {pod:?}"
            );
        }
        let (engine, cluster) = (&self.world.engine, self.world.engine.cluster());
        assert!(self.debits() <= 1, "the budget is overdrawn");
        let nodes = cluster.nodes();
        let placed: usize = nodes.ids().map(|id| nodes.pods(id).len()).sum();
        let bound = cluster.pods().filter(|pod| pod.node_name.is_some());
        assert_eq!(
            placed,
            bound.count() + engine.reservations(),
            "room without an owner"
        );
        for (pod, node) in cluster.nominations() {
            let in_status = cluster
                .pod(&pod.uid)
                .and_then(|pod| pod.status.nominated_node.as_ref());
            let waiting = engine.unschedulable.get(&pod.uid);
            let in_state = waiting.and_then(|waiting| waiting.state().nominated_node());
            assert_eq!(
                in_state.or(in_status),
                Some(node),
                "a nomination without a cause"
            );
        }
    }

    /// Ends the faults, and lets time pass.
    fn settle(&mut self, span: Duration, step: Duration, has_scheduler: bool) {
        self.has_faults = false;
        self.set_watch(Watch::Working);
        let end = self.world.now + span;
        while self.world.now < end {
            self.end_terminating_pods();
            for name in self.queue.clone().iter().filter(|_| has_scheduler) {
                self.attempt(name);
            }
            self.deliver(usize::MAX);
            self.tick(step);
            while !self.is_idle() {
                self.begin_a_bind();
                self.finish_a_bind();
                self.carry_out_an_action();
            }
            self.deliver(usize::MAX);
            self.assert_invariants();
        }
    }

    /// A pod may be found once in a minute, since a timer may just have started an eviction.
    fn assert_none_lasts(
        &mut self,
        fault: &str,
        has_scheduler: bool,
        find: fn(&Run) -> Vec<String>,
    ) {
        let mut found = BTreeSet::new();
        for _ in 0..6 {
            for name in find(self) {
                assert!(found.insert(name.clone()), "{name} {fault}");
            }
            self.settle(
                Duration::from_secs(10),
                Duration::from_secs(2),
                has_scheduler,
            );
        }
    }
}

fn each_run(mut finish: impl FnMut(&mut Run)) {
    let seeds = std::env::var("ENGINE_SEEDS").map_or(60, |count| count.parse().unwrap());
    let (mut evictions, mut batched) = (0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mode, batch) =
            [("decide", false), ("advise", false), ("decide", true)][seed as usize % 3];
        let mut run = Run::new(seed, mode, batch);
        for _ in 0..600 {
            run.step();
            run.assert_invariants();
        }
        finish(&mut run);
        assert_eq!(
            run.world.engine.reservations(),
            0,
            "a reservation outlived its bind"
        );
        evictions += run.evictions;
        batched += run.batched;
    }
    assert!(batched > 0, "no batch was checked");
    assert!(
        evictions >= seeds as usize,
        "only {evictions} evictions were checked"
    );
}

#[test]
fn no_room_is_held_for_ever_when_kube_scheduler_stops() {
    each_run(|run| {
        run.settle(Duration::from_mins(45), Duration::from_secs(10), false);
        assert_eq!(run.debits(), 0, "a debit never ended");
        run.assert_none_lasts("holds room", false, |run| {
            let waiting = run.world.engine.unschedulable.iter();
            let holding = waiting.filter(|it| it.state().nominated_node().is_some());
            holding.map(|it| it.pod().name.to_string()).collect()
        });
    });
}

#[test]
fn every_pod_that_fits_is_bound_once_the_faults_end() {
    each_run(|run| {
        run.settle(Duration::from_mins(5), Duration::from_secs(2), true);
        run.assert_none_lasts("is left waiting", true, |run| {
            let waiting = run.truth.pods.values().filter(|pod| pod.node.is_none());
            let fitting =
                waiting.filter(|pod| NODES.iter().any(|node| pod.fits(node, run.truth.bound())));
            fitting.map(|pod| pod.name.clone()).collect()
        });
    });
}
