//! One set-up schedules one workload once.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::civil::Time;
use lab::{Metrics, Process, Scheduler};

use crate::check;
use crate::setup::Setup;
use crate::testbed::Testbed;
use crate::workload::Workload;

const POLL: Duration = Duration::from_millis(100);
const LONGEST_STALL: Duration = Duration::from_mins(1);
const SECONDS_IN_A_DAY: f64 = 86_400.0;

/// How many nodes kube-scheduler looks for before it scores.
#[derive(Clone, Copy, PartialEq)]
pub enum Sample {
    Default,
    AllNodes,
}

pub struct Trial {
    pub workload: Workload,
    pub setup: Setup,
    pub sample: Sample,
    pub pods_per_second: f64,
    pub scheduler: Cost,
    pub nodesift: Option<Cost>,
    /// Of kube-apiserver and etcd together.
    pub api_cpu_ms: f64,
    pub violations: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// For each pod.
    pub cpu_ms: f64,
    pub peak_mib: f64,
    /// The mean time of kube-scheduler's algorithm, or of nodesift's filter verb.
    pub choice_ms: f64,
}

impl Trial {
    /// Nothing enforces spread or affinity when the do-nothing extender decides.
    pub fn is_sound(&self) -> bool {
        self.violations.is_empty() || self.setup == Setup::IdleDecide
    }
}

pub fn run(testbed: &Testbed, setup: Setup, sample: Sample, pods: usize) -> Trial {
    let started = Instant::now();
    testbed.reset(pods);
    let (extender, mut config) = setup.start(testbed);
    if sample == Sample::AllNodes {
        config["percentageOfNodesToScore"] = 100.into();
    }
    testbed.collect_garbage();
    let (plane, nodesift) = (&testbed.plane, extender.nodesift());
    let scheduler = Scheduler::with_flags(plane, config, &["-v=2"]);
    let mut processes = vec![&plane.api_server, &plane.etcd, &scheduler.process];
    processes.extend(nodesift.map(|nodesift| &nodesift.process));

    let cpu_times = || {
        processes
            .iter()
            .map(|process| process.cpu_time())
            .collect::<Vec<_>>()
    };
    let bound_before = wait_for_binds(&scheduler, 1).len();
    let before = cpu_times();
    let binds = wait_for_binds(&scheduler, pods);
    let counted = (pods - bound_before).max(1) as f64;
    let per_pod =
        |(after, before): (Duration, Duration)| (after - before).as_secs_f64() * 1e3 / counted;
    let cpu_ms: Vec<_> = cpu_times().into_iter().zip(before).map(per_pod).collect();
    let span = binds[pods - 1].duration_since(binds[0]).as_secs_f64();

    let cost = |process: &Process, cpu_ms, choice_ms| Cost {
        cpu_ms,
        peak_mib: process.peak_memory() as f64 / f64::from(1 << 20),
        choice_ms,
    };
    let algorithm = "scheduler_scheduling_algorithm_duration_seconds";
    let trial = Trial {
        workload: testbed.workload,
        setup,
        sample,
        pods_per_second: (pods - 1) as f64 / span.rem_euclid(SECONDS_IN_A_DAY),
        api_cpu_ms: cpu_ms[0] + cpu_ms[1],
        scheduler: cost(
            &scheduler.process,
            cpu_ms[2],
            mean_ms(&scheduler.metrics(), algorithm, &[]),
        ),
        nodesift: nodesift.map(|nodesift| {
            let requests = "nodesift_request_duration_seconds";
            let filter = mean_ms(&nodesift.metrics(), requests, &[("verb", "filter")]);
            cost(&nodesift.process, cpu_ms[3], filter)
        }),
        violations: check::violations(&testbed.apps, testbed.nodes, &testbed.arrivals()),
    };
    eprintln!(
        "{}, {}{}: {:.0} pods/s, CPU ms a pod {cpu_ms:.2?}, {} rules broken (took {:.0?})",
        trial.workload.title(),
        setup.title(),
        if sample == Sample::AllNodes {
            " on all nodes"
        } else {
            ""
        },
        trial.pods_per_second,
        trial.violations.len(),
        started.elapsed(),
    );
    trial
}

/// The time of each bind, from kube-scheduler's log: a watch would load the API server.
fn wait_for_binds(scheduler: &Scheduler, count: usize) -> Vec<Time> {
    let (mut seen, mut progressed) = (0, Instant::now());
    loop {
        let log = scheduler.process.log();
        let binds = log
            .lines()
            .filter(|line| line.contains("\"Successfully bound pod to node\""));
        let time = |line: &str| line.split(' ').nth(1)?.parse().ok();
        let times: Vec<_> = binds
            .map(|line| time(line).expect("a time in the log"))
            .collect();
        if times.len() >= count {
            return times;
        }
        if times.len() > seen {
            (seen, progressed) = (times.len(), Instant::now());
        }
        assert!(
            progressed.elapsed() < LONGEST_STALL,
            "stalled after {seen} of {count} pods"
        );
        sleep(POLL);
    }
}

fn mean_ms(metrics: &Metrics, histogram: &str, labels: &[(&str, &str)]) -> f64 {
    let [sum, count] = ["sum", "count"].map(|part| {
        metrics
            .find(&format!("{histogram}_{part}"), labels)
            .expect(histogram)
    });
    1e3 * sum / count
}
