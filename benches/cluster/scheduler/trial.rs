//! One set-up schedules one workload once.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::Offset;
use lab::{Metrics, Nodesift, Process, Scheduler, node_of, wait_for};

use super::check;
use super::setup::{Sample, Setup};
use super::testbed::Testbed;
use super::workload::Workload;

const POLL: Duration = Duration::from_millis(100);
const LONGEST_STALL: Duration = Duration::from_mins(1);
const SECONDS_IN_A_DAY: f64 = 86_400.0;

pub struct Trial {
    pub workload: Workload,
    pub setup: Setup,
    pub sample: Sample,
    pub pods_per_second: f64,
    /// Until the last Scheduled event, where batches write those.
    pub with_events: Option<f64>,
    /// Attempts of kube-scheduler's that ended in an error, as one on a pod that a batch has bound does.
    pub late_attempts: usize,
    pub nodes_used: usize,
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

pub fn run(testbed: &Testbed, setup: Setup, sample: Sample, pods: usize) -> Trial {
    let started = Instant::now();
    testbed.reset(pods);
    let (nodesift, scheduler) = setup.start(testbed, sample);
    let (plane, nodesift) = (&testbed.plane, nodesift.as_ref());
    let batcher = nodesift.filter(|_| setup.batches());
    let wait_for_binds = |count| wait_for_binds(&scheduler, batcher, count);
    let mut processes = vec![&plane.api_server, &plane.etcd, &scheduler.process];
    processes.extend(nodesift.map(|nodesift| &nodesift.process));

    let cpu_times = || {
        processes
            .iter()
            .map(|process| process.cpu_time())
            .collect::<Vec<_>>()
    };
    let bound_before = wait_for_binds(1).len();
    let before = cpu_times();
    let binds = wait_for_binds(pods);
    let reported = batcher.map(|nodesift| {
        wait_for("the events", || {
            nodesift.metrics().value("nodesift_unreported_pods") == 0.0
        });
        Offset::UTC.to_datetime(Timestamp::now()).time()
    });
    let counted = (pods - bound_before).max(1) as f64;
    let per_pod =
        |(after, before): (Duration, Duration)| (after - before).as_secs_f64() * 1e3 / counted;
    let cpu_ms: Vec<_> = cpu_times().into_iter().zip(before).map(per_pod).collect();
    let rate_until = |end: Time| {
        (pods - 1) as f64
            / end
                .duration_since(binds[0])
                .as_secs_f64()
                .rem_euclid(SECONDS_IN_A_DAY)
    };
    let arrivals = testbed.arrivals();
    let mut violations = check::violations(&testbed.apps, testbed.nodes, &arrivals);
    if setup.batches() {
        // For the last events in flight, and any repair.
        sleep(5 * POLL);
        violations.extend(testbed.misreported(&testbed.arrivals()));
    }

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
        pods_per_second: rate_until(binds[pods - 1]),
        with_events: reported.map(rate_until),
        late_attempts: scheduler
            .process
            .log()
            .matches("Error scheduling pod")
            .count(),
        nodes_used: HashSet::<_>::from_iter(arrivals.iter().map(node_of)).len(),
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
        violations,
    };
    eprintln!(
        "{}, {}{}: {:.0} pods/s ({:.0?} with events), CPU ms a pod {cpu_ms:.2?}, {} late attempts, {} rules broken (took {:.0?})",
        trial.workload.title(),
        setup.title(),
        if sample == Sample::AllNodes {
            " on all nodes"
        } else {
            ""
        },
        trial.pods_per_second,
        trial.with_events,
        trial.late_attempts,
        trial.violations.len(),
        started.elapsed(),
    );
    trial
}

/// The time of each bind, from a log: a watch would load the API server. kube-scheduler's has none
/// for a batch, so there it is the time at which nodesift's own watch showed the pod bound.
fn wait_for_binds(scheduler: &Scheduler, batcher: Option<&Nodesift>, count: usize) -> Vec<Time> {
    let (mut seen, mut progressed) = (0, Instant::now());
    let (process, words) = match batcher {
        Some(nodesift) => (&nodesift.process, "placed a pod"),
        None => (&scheduler.process, "\"Successfully bound pod to node\""),
    };
    loop {
        let log = process.log();
        let time = |line: &str| {
            line.split(['T', 'Z', ' '])
                .find(|word| word.contains(':'))?
                .parse()
                .ok()
        };
        let times: Vec<_> = (log.lines().filter(|line| line.contains(words)))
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
