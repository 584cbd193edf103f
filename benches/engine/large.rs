//! The dearest things that can be asked of a cluster of 150,000 pods.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use nodesift::internals::{Pod, Proposal, Verdict};
use serde_json::{Value, json};

use crate::support::{Bench, medians, micros, parse, plain_pod};

fn avoiding(requirements: impl Iterator<Item = Value>) -> Arc<Pod> {
    let term = |list| json!({"labelSelector": {"matchExpressions": list}, "namespaceSelector": {}, "topologyKey": lab::HOSTNAME});
    let terms: Vec<_> = requirements.map(term).collect();
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    parse(
        plain_pod("new")
            .with(json!({"spec": {"priority": 1, "affinity": {"podAntiAffinity": required}}})),
    )
}

fn cluster() -> Bench {
    let mut bench = Bench::new(&crate::decide(), 5_000);
    bench.fill(30, |app| {
        plain_pod(app).label("tenant", app).label("tier", "web")
    });
    bench
}

fn timed(label: &str, work: impl FnOnce()) {
    let started = Instant::now();
    work();
    println!("| {label} | {:.1} ms |", micros(started.elapsed()) / 1e3);
}

pub fn run() {
    println!("At 5,000 nodes and 150,000 pods\n\n| work | time |\n|---|--:|");
    let (Bench { mut engine, names }, now) = (cluster(), Timestamp::now());
    let terms = |count: usize, key: &'static str, operator: &'static str| {
        avoiding((0..count).map(move |own| json!([{"key": key, "operator": operator, "values": ["web", own.to_string()]}])))
    };
    for (label, pod, is_refused) in [
        (
            "filter: 500 `NotIn` terms over all namespaces",
            terms(500, "app", "NotIn"),
            false,
        ),
        (
            "filter: 10 terms that each examine every pod, the limit",
            terms(10, "tier", "In"),
            false,
        ),
        (
            "filter: 500 such terms, refused",
            terms(500, "tier", "In"),
            true,
        ),
    ] {
        timed(label, || {
            let verdicts = engine.filter(&pod, &names, &[], now).expect("an answer");
            let names_limit =
                matches!(&verdicts[0], Verdict::Rejected(why) if why.contains("limit"));
            assert_eq!(names_limit, is_refused);
        });
    }
    let heavy = terms(500, "app", "NotIn");
    let gone = Proposal {
        node: "gone".into(),
        victims: Vec::new(),
        violations: 0,
    };
    timed("a search for victims for the 500 `NotIn` terms", || {
        drop(engine.preempt(&heavy, vec![gone], now))
    });
    let mut copy = None;
    timed("the copy for `/explain`", || copy = Some(engine.fork()));

    let mut benches = [0, 4000].map(|tenants| {
        let mut bench = cluster();
        for own in 0..tenants {
            let others = json!([{"key": "tenant", "operator": "Exists"}, {"key": "tenant", "operator": "NotIn", "values": [format!("app-{own}")]}]);
            let judged = (bench.engine).filter(&avoiding([others].into_iter()), &names[..1], &[], now);
            judged.expect("an answer");
        }
        bench
    });
    let pod = parse(plain_pod("app-0").label("tenant", "app-0").on(&names[0]));
    let mut jobs = benches.each_mut().map(|bench| {
        || {
            bench.engine.apply(pod.clone().into(), now);
            bench.engine.remove(&pod.key(), now);
        }
    });
    let times = medians(jobs.each_mut().map(|job| job as &mut dyn FnMut()));
    for (selectors, time) in [
        "no selector",
        "4,000 selectors `tenant, tenant notin (own)`",
    ]
    .iter()
    .zip(times)
    {
        println!(
            "| a pod comes and goes, with {selectors} | {:.1} µs |",
            micros(time)
        );
    }
}
