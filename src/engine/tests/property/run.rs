//! The engine between a stand-in kube-scheduler and an API server that fails at random.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::super::*;
use super::cluster::{MAX_IN_A_ZONE, NODES, TruePod, Truth};

#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    Working,
    Failing,
    /// Delivers nothing, and reports no error.
    Stalled,
}

pub struct Run {
    pub world: World,
    pub truth: Truth,
    pub rng: Rng,
    pub watch: Watch,
    pub has_faults: bool,
    /// The pods that kube-scheduler will try again by itself.
    pub queue: BTreeSet<String>,
    /// Each pod and the node chosen for it, before its bind and during it.
    chosen: Vec<(TruePod, String)>,
    binding: Vec<(TruePod, String)>,
    actions: Vec<Action>,
    created: usize,
    pub evictions: usize,
    pub batched: usize,
}

fn uid(name: &str) -> String {
    format!("default/{name}")
}

fn take_any<T>(rng: &mut Rng, list: &mut Vec<T>) -> Option<T> {
    (!list.is_empty()).then(|| list.swap_remove(rng.usize(..list.len())))
}

impl Run {
    pub fn new(seed: u64, mode: &str, batch: bool) -> Self {
        let rule = json!({"selector": {"matchLabels": {"app": "limited"}}, "topologyKey": lab::ZONE, "max": MAX_IN_A_ZONE});
        let profile = lab::profile_with(&json!({
            "PodLimit": {"rules": [rule]},
            "PreemptionGuard": {"hardBudgets": true, "protected": {"matchLabels": {"protected": "true"}}},
        }));
        let mut world = World::new(
            json!({"mode": mode, "batch": batch, "profiles": [profile]}),
            &[],
        );
        world.engine.rng.seed(seed);
        Truth::nodes().for_each(|node| world.apply(node));
        world.apply(json!({
            "kind": "PodDisruptionBudget", "metadata": {"name": "budget"},
            "spec": {"selector": {"matchLabels": {"app": "limited"}}}, "status": {"disruptionsAllowed": 1},
        }));
        Self {
            world,
            truth: Truth::default(),
            rng: Rng::with_seed(seed),
            watch: Watch::Working,
            has_faults: true,
            queue: BTreeSet::new(),
            chosen: Vec::new(),
            binding: Vec::new(),
            actions: Vec::new(),
            created: 0,
            evictions: 0,
            batched: 0,
        }
    }

    fn fails(&mut self) -> bool {
        self.has_faults && self.rng.u8(..5) == 0
    }

    pub fn set_watch(&mut self, watch: Watch) {
        self.watch = watch;
        (self.world.engine).set_cache_current(watch != Watch::Failing);
    }

    pub fn deliver(&mut self, count: usize) {
        if self.watch == Watch::Working {
            self.truth.deliver(&mut self.world, count);
        }
    }

    pub fn create_pod(&mut self) {
        // In advise mode, keeping anti-affinity in a burst is kube-scheduler's part.
        let apps = 2 + usize::from(self.world.engine.settings().role.mode == Mode::Decide);
        let (cpus, priority) = (self.rng.u32(1..=3), self.rng.i32(0..4));
        let is_burst = self.world.engine.settings().role.batches && self.rng.bool();
        for _ in 0..if is_burst { 6 } else { 1 } {
            self.created += 1;
            let name = format!("p{}", self.created);
            self.queue.insert(name.clone());
            self.truth.put(TruePod {
                name,
                cpus,
                priority,
                app: ["plain", "limited", "solitary"][self.rng.usize(..apps)],
                is_undeletable: self.rng.u8(..6) == 0,
                ..TruePod::default()
            });
        }
    }

    fn run_batch(&mut self, pod: &TruePod, offer: &[&str]) {
        let (engine, now) = (&mut self.world.engine, self.world.now);
        let Some(mut batch) = engine.start_batch(&parse(&pod.object()), offer, now) else {
            return;
        };
        loop {
            match engine.step_batch(&mut batch, now) {
                BatchStep::Bind(sibling, node) => {
                    assert!(offer.contains(&node.as_str()));
                    let name = sibling.name.to_string();
                    self.binding.push((
                        TruePod {
                            name,
                            ..TruePod::default()
                        },
                        node.to_string(),
                    ));
                    self.batched += 1;
                }
                BatchStep::PassedOver => {}
                BatchStep::Done => return,
            }
        }
    }

    pub fn end_terminating_pods(&mut self) {
        let terminating = self.truth.pods.values().filter(|pod| pod.is_terminating);
        for name in Vec::from_iter(terminating.map(|pod| pod.name.clone())) {
            self.truth.delete(&name);
        }
    }

    /// kube-scheduler has no filters of its own here, so every rule rests on the engine.
    pub fn attempt(&mut self, name: &str) {
        let is_busy = (self.chosen.iter().chain(&self.binding)).any(|(pod, _)| pod.name == name);
        if is_busy {
            return;
        }
        self.queue.remove(name);
        let Some(pod) = self
            .truth
            .pods
            .get(name)
            .filter(|pod| pod.node.is_none())
            .cloned()
        else {
            return;
        };
        let mut sample = NODES.to_vec();
        self.rng.shuffle(&mut sample);
        sample.truncate(self.rng.usize(1..=NODES.len()));
        let mut failure = "Unschedulable";
        for offer in pod
            .nominated
            .iter()
            .map(|node| vec![node.as_str()])
            .chain([sample])
        {
            let Ok(verdicts) = self.world.verdicts(&pod.object(), &offer) else {
                failure = "SchedulerError";
                self.queue.insert(name.to_owned());
                break;
            };
            if let Some(place) = verdicts.iter().position(|one| *one == Verdict::Fits) {
                self.run_batch(&pod, &offer);
                return self.chosen.push((pod.clone(), offer[place].to_owned()));
            }
        }
        let is_awaited = |(other, node): (&TruePod, &str)| {
            other.is_terminating && Some(node) == pod.nominated.as_deref()
        };
        let mut nominated = pod
            .nominated
            .clone()
            .filter(|_| self.truth.bound().any(is_awaited));
        if failure == "Unschedulable" && nominated.is_none() && self.rng.u8(..4) == 0 {
            // It keeps the old nomination when an extender turns down every candidate.
            nominated = self.preempt(&pod).or(pod.nominated.clone());
        }
        (self.truth).edit(name, |pod| {
            (pod.failure, pod.nominated) = (Some(failure), nominated)
        });
    }

    /// Proposes a node with no victims, and evicts whom the answer names.
    fn preempt(&mut self, pod: &TruePod) -> Option<String> {
        let node = NODES[self.rng.usize(..NODES.len())].to_owned();
        let proposal = Proposal {
            node,
            victims: Vec::new(),
            violations: 0,
        };
        let answers =
            (self.world.engine).preempt(&parse(&pod.object()), vec![proposal], self.world.now);
        let answer = answers.unwrap().pop()?;
        assert!(
            self.watch != Watch::Failing,
            "approved victims from a stale cache"
        );
        self.queue.insert(pod.name.clone());
        if self.fails() {
            return None;
        }
        for victim in &answer.victims {
            self.truth.evict(victim.uid.trim_start_matches("default/"));
        }
        Some(answer.node)
    }

    pub fn begin_a_bind(&mut self) {
        let Some((pod, node)) = take_any(&mut self.rng, &mut self.chosen) else {
            return;
        };
        // A later plugin of kube-scheduler's may give up on the node.
        if !self.fails() && self.world.bind(&pod.object(), &node) == Ok(BindStart::Proceed) {
            return self.binding.push((pod, node));
        }
        self.queue.insert(pod.name);
    }

    pub fn finish_a_bind(&mut self) {
        let Some((pod, node)) = take_any(&mut self.rng, &mut self.binding) else {
            return;
        };
        let is_pending = (self.truth.pods.get(&pod.name)).is_some_and(|pod| pod.node.is_none());
        let lands = is_pending && !self.fails();
        if lands {
            (self.truth).edit(&pod.name, |pod| {
                (pod.node, pod.nominated) = (Some(node), None)
            });
        }
        let outcome = match (self.fails(), lands) {
            (true, _) => BindOutcome::Unknown(1),
            (false, true) => BindOutcome::Accepted,
            (false, false) => BindOutcome::Refused,
        };
        (self.world.engine).finish_bind(&uid(&pod.name), outcome, self.world.now);
        self.queue.insert(pod.name);
    }

    pub fn tick(&mut self, span: Duration) {
        self.world.now += span;
        let actions = self.world.engine.tick(self.world.now, || true);
        let evicts = |action: &Action| matches!(action, Action::Evict(_));
        assert!(self.watch != Watch::Failing || !actions.iter().any(evicts));
        self.actions.extend(actions);
    }

    pub fn is_idle(&self) -> bool {
        self.actions.is_empty() && self.chosen.is_empty() && self.binding.is_empty()
    }

    pub fn carry_out_an_action(&mut self) {
        let Some(action) = take_any(&mut self.rng, &mut self.actions) else {
            return;
        };
        let (fails, now) = (self.fails(), self.world.now);
        let engine = &mut self.world.engine;
        match action {
            Action::Evict(eviction) => {
                let (fates, was_confirmed) = self.evict(&eviction);
                (self.actions).extend(self.world.engine.finish_eviction(
                    &eviction,
                    &fates,
                    was_confirmed,
                    now,
                ));
            }
            Action::Nominate(pod, node) if fails => engine.nomination_failed(&pod.uid, &node, now),
            _ if fails => {}
            Action::Warn(..) => {}
            Action::Wake(pod) => drop(self.queue.insert(pod.name.to_string())),
            Action::Nominate(pod, node) => {
                (self.truth).edit(&pod.name, |pod| pod.nominated = Some(node.to_string()));
                self.queue.insert(pod.name.to_string());
            }
            Action::WithdrawNomination(pod) => {
                self.truth.edit(&pod.name, |pod| pod.nominated = None)
            }
            Action::MarkUnschedulable(pod) => self
                .truth
                .edit(&pod.name, |pod| pod.failure = Some("Unschedulable")),
            Action::MarkScheduled(pod) => self.truth.edit(&pod.name, |pod| pod.failure = None),
            Action::Verify(pod) => {
                let found = match self.truth.pods.get(&*pod.name).map(|pod| &pod.node) {
                    None => Found::Gone,
                    Some(None) => Found::Pending(2),
                    Some(Some(node)) => Found::Bound(Sym::new(node)),
                };
                engine.settle(&pod.uid, found, now);
            }
            Action::VerifyVictim(victim, _) => {
                if (self.truth.pods.get(&*victim.name)).is_some_and(|pod| !pod.is_terminating) {
                    self.truth.edit(&victim.name, |pod| pod.is_victim = false);
                    engine.victim_survived(&victim.uid, now);
                }
            }
        }
    }

    fn evict(&mut self, eviction: &Eviction) -> (Vec<Fate>, bool) {
        let names = || eviction.victims.iter().map(|victim| &*victim.name);
        let objection = |name| match self.truth.pods.get(name) {
            None => Some(Fate::Deleted),
            Some(pod) => pod.is_undeletable.then_some(Fate::Refused),
        };
        if names().any(|name| objection(name).is_some()) {
            let fates = names().map(|name| objection(name).unwrap_or(Fate::Spared));
            return (fates.collect(), false);
        }
        names().for_each(|name| self.truth.edit(name, |pod| pod.is_victim = true));
        self.deliver(usize::MAX);
        // A mark from an earlier try may show, and then the delete's precondition fails.
        let is_confirmed = (self.world.engine).confirm_eviction(eviction, self.world.now)
            == Confirmation::Confirmed;
        let is_current = self.watch == Watch::Working;
        if !is_confirmed || !is_current {
            names().for_each(|name| {
                self.truth
                    .edit(name, |pod| pod.is_victim = pod.is_terminating)
            });
            return (vec![Fate::Spared; eviction.victims.len()], false);
        }
        names().for_each(|name| self.assert_victim_is_needed(eviction, name));
        let fate = |name| {
            let is_lost = self.fails();
            if !is_lost || self.rng.bool() {
                self.truth.evict(name);
                self.evictions += 1;
            }
            if is_lost {
                Fate::Unknown
            } else {
                Fate::Deleted
            }
        };
        (names().map(fate).collect(), true)
    }

    /// Whoever holds room against `pod` in the engine: on nodes, reserved, or nominated.
    fn rivals<'a>(&'a self, pod: &TruePod) -> Vec<(&'a TruePod, &'a str)> {
        let cluster = self.world.engine.cluster();
        let nodes = cluster.nodes();
        let placed = (nodes.ids())
            .flat_map(|id| nodes.pods(id).iter().map(move |one| (one, nodes.name(id))));
        let nominated = cluster
            .nominations()
            .filter(|(other, _)| other.spec.priority >= pod.priority);
        let all = placed.chain(nominated.map(|(other, node)| (other, node)));
        all.filter_map(|(other, node)| Some((self.truth.pods.get(&*other.name)?, node.as_str())))
            .collect()
    }

    fn assert_victim_is_needed(&self, eviction: &Eviction, name: &str) {
        let (pod, victim) = (
            &self.truth.pods[&*eviction.preemptor.name],
            &self.truth.pods[name],
        );
        assert!(
            pod.node.is_none() && victim.priority < pod.priority && !victim.is_protected,
            "{victim:?} for {pod:?}"
        );
        let rivals = self.rivals(pod);
        let fits_elsewhere = NODES
            .iter()
            .any(|node| pod.fits(node, rivals.iter().copied()));
        assert!(!fits_elsewhere, "{pod:?} needs no eviction");
        let is_other_victim = |other: &TruePod| {
            other.name != name && eviction.victims.iter().any(|one| *one.name == other.name)
        };
        let staying = rivals
            .iter()
            .copied()
            .filter(|(other, _)| !is_other_victim(other));
        assert!(
            !pod.fits(&eviction.node, staying),
            "{victim:?} could stay beside {pod:?}"
        );
    }
}
