//! The fault run and the soak. See docs/contributing/generated-tests.md.

mod evictions;
mod moves;
mod world;

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lab::{ControlPlane, Fault, Setup, Stack, ZONE, name_of, pod, wait_for, wait_within};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::evictions::{Audit, marked_survivors};
use self::world::{MAX_IN_A_ZONE, NODE_MILLIS, PRIORITIES, REVISION, UNDELETABLE, World};
use crate::support::{BINARY, bindings_sent, forbid_deleting, is_binding, is_deletion, without};

const BIND_TIMEOUT: &str = "2s";
/// For Bindings, and for the deletes of victims.
const WRITE_FAULTS: [Fault; 6] = [
    Fault::Throttle(1),
    Fault::Refuse(429),
    Fault::Refuse(500),
    Fault::Swallow,
    Fault::LoseReply,
    // Times out, and takes effect all the same.
    Fault::Delay(Duration::from_millis(2100)),
];
/// Shorter than a delayed Binding takes to land.
const DOWNTIME: Duration = Duration::from_millis(500);
const SPELL: Duration = Duration::from_secs(3);
const STEPS_A_BURST: u64 = 8;

#[derive(Clone, Copy, Debug)]
enum Blow {
    KillNodesift,
    /// With this signal, as soon as the first Binding of a burst is on its way.
    InterruptBatch(&'static str),
    RestartApiServer,
    ExpireWatch(&'static str),
    /// The old token is refused from the moment that the new one is on disk.
    RotateCredentials,
    /// Every request gets this fault, for longer than a bind may take.
    Spell(Fault),
}

/// How the API server treats nodesift just now.
#[derive(Default)]
struct Weather {
    token: Option<String>,
    spell: Option<(Fault, Instant)>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

struct Run {
    stack: Stack,
    audit: Audit,
    weather: Arc<Mutex<Weather>>,
    rng: Rng,
    step: u64,
    down_until: Option<Instant>,
    batches: bool,
    /// PodLimit, the guard and whole groups then lapse whenever nodesift is down.
    fails_open: bool,
    hung_until: Option<Instant>,
}

impl Run {
    /// `role` holds the config's fields beside its profiles.
    fn start(mut role: Value) -> Run {
        let seed = setting("FAULT_SEED", 1);
        println!("FAULT_SEED={seed}, {role}");
        let plane = ControlPlane::start();
        plane.priority_classes(&PRIORITIES);
        forbid_deleting(&plane.api, UNDELETABLE);
        let audit = Audit::start(&plane.api);
        let limit = json!({"selector": {"matchLabels": {"app": "limited"}}, "topologyKey": ZONE, "max": MAX_IN_A_ZONE});
        let plugins = json!({"PodLimit": {"rules": [limit]}, "PreemptionGuard": evictions::guard(), "Coscheduling": {}});
        role["profiles"] = json!([lab::profile_with(&plugins)]);
        let batches = role["batch"] == true;
        let fails_open = role["failurePolicy"] == "Ignore";
        let mut setup = Setup::new(BINARY, role).args(&["--bind-timeout", BIND_TIMEOUT]);
        if !fails_open {
            setup = setup.edit_scheduler(without("NodeResourcesFit"));
        }
        let stack = setup.proxied_with_tls().start_on(plane);
        let mut rng = Rng::with_seed(seed);
        let dice = Mutex::new(rng.fork());
        let weather = Arc::<Mutex<Weather>>::default();
        let current = weather.clone();
        stack.proxy().inject(move |request| {
            let Weather { token, spell } = &*current.lock();
            if request.token() != token.as_deref() {
                return Fault::Refuse(401);
            }
            if let Some((fault, _)) = spell.filter(|(_, until)| Instant::now() < *until) {
                return fault;
            }
            let roll = (is_binding(request) || is_deletion(request))
                .then(|| dice.lock().usize(..3 * WRITE_FAULTS.len()));
            *roll
                .and_then(|roll| WRITE_FAULTS.get(roll))
                .unwrap_or(&Fault::None)
        });
        Run {
            stack,
            audit,
            weather,
            rng,
            step: 0,
            down_until: None,
            batches,
            fails_open,
            hung_until: None,
        }
    }

    fn look(&mut self) -> World {
        if self
            .down_until
            .take_if(|until| Instant::now() > *until)
            .is_some()
        {
            evictions::clear_stale_marks(&self.stack.api);
            self.stack.nodesift.process.restart();
        }
        if self
            .hung_until
            .take_if(|until| Instant::now() > *until)
            .is_some()
        {
            self.stack.nodesift.process.signal("CONT");
        }
        let has_ended = self.stack.nodesift.process.exit_status().is_some();
        assert_eq!(
            has_ended,
            self.down_until.is_some(),
            "nodesift ended by itself"
        );
        let mut world = World::read(&self.stack.api);
        world.assert_rules_hold(self.fails_open);
        self.audit.check(&self.stack.api, &world, self.fails_open);
        world.delete_leftovers(&self.stack.api);
        world
    }

    fn churn(&mut self, steps: u32, pause: Duration) {
        for _ in 0..steps {
            self.step += 1;
            let world = self.look();
            if self.batches && self.step.is_multiple_of(STEPS_A_BURST) {
                self.send_burst(world);
                continue;
            }
            world.churn(&self.stack.api, self.step, &mut self.rng.fork());
            sleep(pause);
        }
    }

    /// kube-scheduler is stopped meanwhile, so that it finds the pods waiting together.
    fn send_burst(&mut self, world: World) {
        self.stack.scheduler.process.signal("STOP");
        world.burst(&self.stack.api, self.step, &mut self.rng.fork());
        self.stack.scheduler.process.signal("CONT");
    }

    /// Sends bursts until nodesift has begun to bind one.
    fn start_batch(&mut self) {
        wait_within(Duration::from_mins(2), "a batch", || {
            self.step += 1;
            let (world, sent) = (self.look(), bindings_sent(self.stack.proxy()));
            self.send_burst(world);
            let end = Instant::now() + Duration::from_secs(1);
            while bindings_sent(self.stack.proxy()) == sent && Instant::now() < end {
                sleep(Duration::from_millis(1));
            }
            Instant::now() < end
        });
    }

    fn strike(&mut self, blow: Blow) {
        match blow {
            Blow::KillNodesift => {
                self.stack.nodesift.process.kill();
                self.down_until = Some(Instant::now() + DOWNTIME);
            }
            Blow::InterruptBatch(signal) => {
                self.start_batch();
                match signal {
                    "KILL" => self.strike(Blow::KillNodesift),
                    _ => {
                        self.stack.nodesift.process.signal(signal);
                        self.hung_until = Some(Instant::now() + SPELL);
                    }
                }
            }
            Blow::RestartApiServer => self.stack.plane.restart_api_server(),
            Blow::ExpireWatch(resource) => self.stack.proxy().expire(resource),
            Blow::RotateCredentials => {
                let token = format!("token-{}", self.step);
                self.stack.proxy().issue(&token);
                self.weather.lock().token = Some(token);
            }
            Blow::Spell(fault) => self.weather.lock().spell = Some((fault, Instant::now() + SPELL)),
        }
    }

    /// Ends the faults, and checks that everything has come right.
    fn finish(mut self) {
        self.stack.proxy().heal();
        let mut reported = String::new();
        // kube-scheduler's own watches back off for up to a minute after an outage.
        let world = wait_within(Duration::from_mins(3), "the cluster to settle", || {
            let world = self.look();
            let nodesift = &self.stack.nodesift;
            let is_up = nodesift.client.status("/readyz") == Some(200);
            let (fitting, held) = (
                world.waiting_pods_that_fit(),
                is_up.then(|| nodesift.reservations()),
            );
            let (mut marked, mut partly_bound) =
                (marked_survivors(&world), world.partly_bound_groups());
            partly_bound.retain(|_| !self.fails_open);
            marked.extend(world.bound_but_unscheduled().filter(|_| self.batches));
            let state = format!(
                "waiting though they fit: {fitting:?}; reservations: {held:?}; marked: {marked:?}; partly bound: {partly_bound:?}"
            );
            if state != reported {
                println!("{state}");
                reported = state;
            }
            (fitting.is_empty() && held == Some(0) && marked.is_empty() && partly_bound.is_empty())
                .then_some(world)
        });
        wait_for("the cache to equal a fresh list", || {
            let fresh = self.look();
            self.cache_equals(&fresh)
        });
        assert_eq!(self.stack.nodesift.reservations(), 0);
        let bindings = bindings_sent(self.stack.proxy());
        let evictions = self.audit.count();
        let requests = self.stack.proxy().requests();
        let of_members = requests
            .iter()
            .filter(|it| is_binding(it) && it.path.contains("/group-"));
        assert!(of_members.count() > 0 && evictions > 0);
        let of_batches = requests
            .iter()
            .filter(|it| it.body.contains("Successfully assigned"))
            .count();
        assert_eq!(of_batches > 0, self.batches);
        let (steps, pods) = (self.step, world.pods.len());
        println!(
            "{steps} steps, {bindings} Bindings sent, {of_batches} events of batches, {evictions} evictions, {pods} pods at the end"
        );
    }

    /// As many objects, and on each node the latest labels and the free CPU to the millicore.
    fn cache_equals(&self, world: &World) -> bool {
        let nodesift = &self.stack.nodesift;
        let metrics = nodesift.metrics();
        let is_current = |node: &Value| {
            let selector = json!({REVISION: node["metadata"]["labels"][REVISION]});
            let fits = |millis: u64| {
                let probe = pod("probe").request("cpu", &format!("{millis}m"));
                let probe =
                    probe.with(json!({"spec": {"nodeSelector": selector, "priority": 1000}}));
                nodesift.filter(&probe.into(), &[name_of(node)])["NodeNames"]
                    == json!([name_of(node)])
            };
            let free = NODE_MILLIS - world.used_millis(node);
            // The second call ends the first one's reservation.
            (fits(free), fits(free + 1)) == (true, false)
        };
        metrics.value("nodesift_cached_nodes") == world.nodes.len() as f64
            && metrics.value("nodesift_cached_pods") == world.pods.len() as f64
            && world.nodes.iter().all(is_current)
    }
}

fn fault_run(role: Value) {
    let _core = lab::Core::take();
    let (mut run, pause) = (Run::start(role), Duration::from_millis(100));
    run.churn(30, pause);
    for _ in 0..setting("FAULT_ROUNDS", 1) {
        let mut blows = vec![
            Blow::KillNodesift,
            Blow::RestartApiServer,
            Blow::ExpireWatch("pods"),
            Blow::ExpireWatch("nodes"),
            Blow::RotateCredentials,
            Blow::Spell(Fault::Throttle(1)),
            Blow::Spell(Fault::Swallow),
        ];
        if run.fails_open {
            blows = Vec::from(["KILL", "STOP", "KILL", "STOP"].map(Blow::InterruptBatch));
            blows.extend([Blow::ExpireWatch("pods"), Blow::Spell(Fault::Swallow)]);
        }
        run.rng.shuffle(&mut blows);
        for blow in blows {
            run.strike(blow);
            run.churn(40, pause);
        }
    }
    run.finish();
}

#[test]
fn advise_mode_comes_through() {
    fault_run(json!({"mode": "advise"}));
}

#[test]
fn decide_mode_comes_through() {
    fault_run(json!({"mode": "decide"}));
}

#[test]
fn batches_come_through() {
    fault_run(json!({"mode": "decide", "batch": true}));
}

#[test]
fn batches_that_fail_open_come_through() {
    fault_run(json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true}));
}

#[test]
#[ignore = "takes 20 minutes"]
fn soak() {
    let (mut run, started) = (
        Run::start(json!({"mode": "decide", "batch": true})),
        Instant::now(),
    );
    let span = Duration::from_mins(setting("SOAK_MINUTES", 20));
    let blows = [
        Blow::ExpireWatch("pods"),
        Blow::ExpireWatch("nodes"),
        Blow::RestartApiServer,
        Blow::RotateCredentials,
    ];
    let (mut blows, mut sizes) = (blows.into_iter().cycle(), Vec::new());
    while started.elapsed() < span {
        run.strike(blows.next().unwrap());
        run.churn(200, Duration::from_millis(200));
        let size = run.stack.nodesift.process.memory();
        println!("{:>5} s: {} KiB", started.elapsed().as_secs(), size >> 10);
        sizes.push(size);
    }
    run.finish();
    // The first quarter is warm-up.
    let (warm, last) = (sizes[sizes.len() / 4], sizes[sizes.len() - 1]);
    assert!(last < warm + warm / 20, "grew from {warm} to {last} bytes");
}
