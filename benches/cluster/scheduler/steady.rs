//! Pods that are created at a fixed rate, and how long each waits for its node.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use lab::{name_of, node_of, wait_within};
use parking_lot::Mutex;

use super::check;
use super::setup::{Sample, Setup};
use super::testbed::{ARRIVAL, Testbed};

/// Pods a second: one rate that stock keeps up with, and one that it does not.
pub const RATES: [usize; 2] = [40, 200];
const SECONDS: usize = 6;
/// Enough that a slow create does not hold up the next.
const CREATORS: usize = 8;

pub struct Waits {
    pub setup: Setup,
    pub rate: usize,
    /// From the request that creates each pod until a watch shows it bound.
    pub milliseconds: Vec<f64>,
    pub violations: Vec<String>,
}

pub fn run(testbed: &Testbed, setup: Setup, rate: usize) -> Waits {
    testbed.reset(0);
    let programs = setup.start(testbed, Sample::Default);
    let (api, count) = (&testbed.plane.api, rate * SECONDS);
    let bound = Arc::new(Mutex::new(HashMap::new()));
    let seen = bound.clone();
    let _watch = api.watch(
        "/api/v1/pods?fieldSelector=spec.nodeName%21%3D",
        move |_, pod| {
            if node_of(pod).is_some() {
                (seen.lock().entry(name_of(pod).to_owned())).or_insert_with(Instant::now);
            }
        },
    );
    // kube-scheduler collects the garbage of its start.
    let start = Instant::now() + Duration::from_secs(1);
    let create = |index: usize| {
        let name = format!("steady-{index:05}");
        let pod = testbed.apps[0].pod(&name).label(ARRIVAL, "true");
        let due = start + Duration::from_secs_f64(index as f64 / rate as f64);
        sleep(due.saturating_duration_since(Instant::now()));
        let sent = Instant::now();
        api.create(pod);
        (name, sent)
    };
    let created: Vec<_> = scope(|threads| {
        let creator = |first| {
            threads.spawn(move || Vec::from_iter((first..count).step_by(CREATORS).map(create)))
        };
        let creators: Vec<_> = (0..CREATORS).map(creator).collect();
        creators
            .into_iter()
            .flat_map(|it| it.join().expect("the pods to be created"))
            .collect()
    });
    wait_within(Duration::from_mins(2), "the binds", || {
        bound.lock().len() == count
    });
    drop(programs);
    let pods = testbed.arrivals();
    let wait = |(name, sent): &(String, Instant)| {
        bound.lock()[name].duration_since(*sent).as_secs_f64() * 1e3
    };
    let waits = Waits {
        setup,
        rate,
        milliseconds: created.iter().map(wait).collect(),
        violations: check::violations(&testbed.apps, testbed.nodes, &pods),
    };
    testbed.delete(&pods);
    eprintln!(
        "{rate} pods a second, {}: {} rules broken",
        setup.title(),
        waits.violations.len()
    );
    waits
}
