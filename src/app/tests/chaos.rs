//! What happens to a simulated cluster. Each seed leaves some kinds of event out, so that a fault
//! which needs calm in one respect shows too.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::objects::{Group, Kind, Template, zone};
use super::replica::{Replica, WATCHED};
use super::scheduler::Scheduler;
use super::world::{Sim, World};
use super::{autoscaler, controllers};

const SPELL: Duration = Duration::from_secs(40);
const LEASE_LIFE: Duration = Duration::from_secs(15);
const MAX_PODS: usize = 36;

#[derive(Clone, Copy, PartialEq)]
enum Event {
    AddPods,
    AddGroup,
    AddForeignPods,
    EndWorkload,
    DeletePod,
    /// A member goes, and its zone is cordoned in place of any other.
    LoseMember,
    ProtectPod,
    ChangeNode,
    FailRequests,
    StopWatch,
    RestartNodesift,
    ReplaceScheduler,
    HangNodesift,
    /// More like pods than a batch needs, and a kill or a hang while they are being bound.
    InterruptBurst,
    /// A kill soon after one of the writes of a move.
    InterruptMove,
}

pub struct Chaos {
    sim: Sim,
    events: Vec<Event>,
    scheduler: Option<Scheduler>,
    /// Each starts a process again, and returns it if it is a kube-scheduler.
    restarts: JoinSet<Option<Scheduler>>,
}

impl Chaos {
    pub fn start(sim: &Sim) -> Self {
        use Event::*;
        let mut events = vec![AddPods, AddPods, AddGroup, AddGroup, EndWorkload];
        {
            let world = &mut *sim.lock();
            let optional = [
                AddForeignPods,
                DeletePod,
                ProtectPod,
                ChangeNode,
                FailRequests,
                StopWatch,
                RestartNodesift,
                ReplaceScheduler,
            ];
            events.extend(optional.into_iter().filter(|_| world.rng.bool()));
            if sim.shares_binding() {
                events.extend(
                    [HangNodesift, InterruptBurst, InterruptBurst]
                        .into_iter()
                        .filter(|_| world.rng.bool()),
                );
            }
            if world.is_pool {
                events.extend([AddGroup, LoseMember]);
            }
            if world.moves.is_some() {
                events.retain(|it| *it != AddGroup || world.rng.u8(..4) == 0);
                events.extend([AddPods, InterruptMove, InterruptMove]);
            }
            for index in 0..world.rng.usize(3..9) + 4 * usize::from(world.is_pool) {
                world.put_node(format!("{}{index}", ["a", "b"][index % 2]), false);
            }
        }
        (0..=usize::from(sim.has_standby)).for_each(|host| Replica::start(sim, host));
        tokio::spawn(controllers::run(sim.clone()));
        if sim.lock().scaling.is_some() {
            tokio::spawn(autoscaler::run(sim.clone()));
        }
        Self {
            sim: sim.clone(),
            events,
            scheduler: Some(Scheduler::start(sim, 0)),
            restarts: JoinSet::new(),
        }
    }

    /// Later on, a group that has lost a member seldom finds room for all of itself.
    async fn open_pool(&mut self) {
        if self.sim.lock().is_pool {
            self.cause(Event::AddGroup);
            sleep(Duration::from_secs(5)).await;
            self.cause(Event::LoseMember);
            sleep(self.sim.millis(2000..6000)).await;
        }
    }

    /// Returns once the faults have stopped, and every process runs again.
    pub async fn rage(mut self) {
        self.open_pool().await;
        // A process waits 15 s before its first move.
        let end = Instant::now()
            + SPELL
                * if self.sim.lock().moves.is_some() {
                    3
                } else {
                    1
                };
        while Instant::now() < end {
            let longest = if self.sim.lock().rng.bool() {
                200
            } else {
                3000
            };
            sleep(self.sim.millis(0..longest)).await;
            while let Some(restarted) = self.restarts.try_join_next() {
                self.scheduler = restarted.unwrap().or(self.scheduler.take());
            }
            let event = self.sim.lock().rng.choice(&self.events).copied();
            self.cause(event.unwrap());
            if event == Some(Event::InterruptMove)
                && self
                    .awaits(|it| it.moves.as_ref().map_or(0, |it| it.writes))
                    .await
            {
                sleep(self.sim.millis(0..1500)).await;
                self.cause(Event::RestartNodesift);
            }
            if event == Some(Event::InterruptBurst) {
                self.awaits(|it| it.record.batched).await;
                let event = self
                    .sim
                    .lock()
                    .rng
                    .choice([Event::RestartNodesift, Event::HangNodesift]);
                self.cause(event.unwrap());
            }
        }
        let restarted = self.restarts.join_all().await;
        self.sim.lock().failing_requests = 0;
        self.sim.lock().is_calm = true;
        restarted
            .into_iter()
            .flatten()
            .chain(self.scheduler)
            .for_each(Scheduler::detach);
    }

    /// Returns around the time at which a count changes, or with false after a second.
    async fn awaits(&self, count: fn(&World) -> usize) -> bool {
        let before = count(&self.sim.lock());
        let end = Instant::now() + Duration::from_secs(1);
        while count(&self.sim.lock()) == before && Instant::now() < end {
            sleep(Duration::from_millis(1)).await;
        }
        sleep(self.sim.millis(0..10)).await;
        count(&self.sim.lock()) != before
    }

    fn cause(&mut self, event: Event) {
        let (sim, world) = (self.sim.clone(), &mut *self.sim.lock());
        let pod = world.rng.choice(world.pods.values()).cloned();
        let host = world.rng.usize(..world.replicas.len());
        match (event, pod) {
            (
                Event::AddPods | Event::AddGroup | Event::AddForeignPods | Event::InterruptBurst,
                _,
            ) => add_workload(world, event),
            (Event::EndWorkload, Some(pod)) => {
                world.note(format!("the workload of {} ends", pod.name));
                world.record.note_change_of(pod.unit());
                let is_meant = |spec: &Template| {
                    spec.owner == pod.spec.owner
                        || (spec.group.is_some() && spec.group == pod.spec.group)
                };
                world
                    .workloads
                    .iter_mut()
                    .filter(|(spec, _)| is_meant(spec))
                    .for_each(|(_, replicas)| *replicas = 0);
            }
            (Event::DeletePod, Some(pod)) => {
                world.note(format!("a user deletes {}", pod.name));
                world.record.note_change_of(pod.unit());
                world.delete(&pod.name);
            }
            (Event::LoseMember, _) => lose_member(world),
            (Event::ProtectPod, Some(pod)) if pod.group().is_none() => {
                world.disturb(format!("{} is protected", pod.name));
                world.edit(&pod.name, |pod| {
                    pod.protected_at = pod.protected_at.or(Some(Instant::now()))
                });
            }
            (Event::ChangeNode, _) => {
                let index = world.rng.usize(..=world.nodes.len());
                let name = format!("{}{index}", ["a", "b"][index % 2]);
                let is_cordoned = world.nodes.get(&name) == Some(&false);
                world.disturb(format!("node {name} is cordoned: {is_cordoned}"));
                world.put_node(name, is_cordoned);
            }
            (Event::FailRequests, _) => {
                world.failing_requests = world.rng.choice([0, 10, 10, 30, 100]).unwrap();
                world.note(format!("{}% of requests fail", world.failing_requests));
            }
            (Event::StopWatch, _) if let Some(replica) = world.replicas[host].clone() => {
                let kind = world.rng.choice(WATCHED).unwrap();
                let span = Duration::from_millis(world.rng.u64(100..12_000));
                let is_noticed = world.rng.bool();
                world.note(format!(
                    "nodesift {host}'s watch of {kind:?} stops for {span:?}; noticed: {is_noticed}"
                ));
                replica.stop_watch(kind, span, is_noticed);
            }
            (Event::RestartNodesift, _) if let Some(replica) = world.replicas[host].take() => {
                world.note_restart(format!("nodesift {host} is killed"), &sim);
                world.record.note_loss_of_memory();
                replica.kill();
                let downtime = Duration::from_millis(world.rng.u64(600..6000));
                self.restarts.spawn(async move {
                    sleep(downtime).await;
                    Replica::start(&sim, host);
                    None
                });
            }
            (Event::HangNodesift, _) if let Some(replica) = world.replicas[host].clone() => {
                let span = Duration::from_millis(world.rng.u64(300..8000));
                world.disturb(format!("nodesift {host} hangs for {span:?}"));
                replica.hang(span);
            }
            (Event::ReplaceScheduler, _) if self.scheduler.take().is_some() => {
                world.note_restart("kube-scheduler is killed".to_owned(), &sim);
                let away = Duration::from_secs(world.rng.choice([1, 1, 5, 100]).unwrap());
                self.restarts.spawn(async move {
                    sleep(if sim.has_standby {
                        LEASE_LIFE + away
                    } else {
                        away
                    })
                    .await;
                    Some(Scheduler::start(&sim, host))
                });
            }
            _ => {}
        }
    }
}

fn lose_member(world: &mut World) {
    let members = world
        .pods
        .values()
        .filter(|it| it.is_running() && it.group().is_some());
    let Some(pod) = world.rng.choice(Vec::from_iter(members)).cloned() else {
        return;
    };
    world.disturb(format!("{} is lost with its zone", pod.name));
    for (node, was_cordoned) in world.nodes.clone() {
        if was_cordoned != (pod.node.as_deref().map(zone) == Some(zone(&node))) {
            world.put_node(node, !was_cordoned);
        }
    }
    world.delete(&pod.name);
}

fn add_workload(world: &mut World, event: Event) {
    // A burst takes the place of older workloads, or it would seldom find room.
    if event == Event::InterruptBurst {
        for index in 0..world.workloads.len() {
            if world.rng.u8(..4) > 0 && world.workloads[index].0.group.is_none() {
                world.workloads[index].1 = 0;
            }
        }
    }
    if world
        .workloads
        .iter()
        .map(|(_, replicas)| replicas)
        .sum::<usize>()
        >= MAX_PODS
    {
        return;
    }
    let (rng, owner) = (&mut world.rng, format!("w{}", world.workloads.len()));
    let mut spec = Template {
        cpus: rng.choice([1, 1, 2, 3, 4]).unwrap(),
        priority: rng.choice([0, 0, 1, 2]).unwrap(),
        kind: rng
            .choice([
                Kind::Plain,
                Kind::Plain,
                Kind::Solitary,
                Kind::Limited,
                Kind::Budgeted,
            ])
            .unwrap(),
        is_foreign: event == Event::AddForeignPods,
        is_undeletable: event == Event::AddPods && rng.u8(..10) == 0,
        is_service: event == Event::AddPods && world.moves.is_some(),
        group: None,
        team: world.workloads.len() % 3,
        zone: None,
        owner: owner.clone(),
    };
    let (mut replicas, mut jobs) = (rng.choice([1, 1, 2, 7]).unwrap(), 1);
    if spec.is_service {
        (replicas, spec.cpus) = (replicas.min(3), spec.cpus.min(rng.u32(1..=2)));
    }
    if event == Event::InterruptBurst {
        (replicas, spec.cpus) = (9, rng.u32(1..=2));
    }
    if event == Event::AddGroup {
        (replicas, jobs) = (rng.usize(2..6), rng.choice([1, 1, 1, 2]).unwrap());
        spec.group = Some(Group {
            name: format!("g-{owner}"),
            size: replicas,
            needs_one_zone: rng.bool() || (world.is_pool && world.workloads.is_empty()),
        });
        if world.is_pool && jobs == 1 {
            replicas += rng.choice([0, 0, 1, 2]).unwrap();
        }
    }
    for job in ["", "b"].iter().take(jobs) {
        let spec = Template {
            owner: format!("{owner}{job}"),
            ..spec.clone()
        };
        world.note(format!("{replicas} of {spec:?}"));
        world.workloads.push((Arc::new(spec), replicas));
    }
}
