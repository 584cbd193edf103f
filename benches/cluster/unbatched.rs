//! Bursts of pods that no batch can take, with and without nodesift. docs/benchmark.md has the method.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use lab::claims::{
    bound_to, claiming, gpu_claim, gpu_class, gpus, mounting, storage_class, volume, volume_claim,
    with,
};
use lab::{
    Api, ControlPlane, Nodesift, Process, Scheduler, ZONE, name_of, node, node_of, pod,
    scheduler_config, wait_within,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::{BINARY, Spread, node_name};

const URGENT: i32 = 1000;
/// For both programs to see the claims, and to collect the garbage of their start.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Options {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "volumes,devices,preemption"
    )]
    workloads: Vec<Workload>,
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    #[arg(long, default_value_t = 300)]
    pods: usize,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Measure another build
    #[arg(long, value_name = "FILE", default_value = BINARY)]
    nodesift: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Workload {
    /// Each pod mounts a bound volume of its own.
    Volumes,
    /// Each pod claims one of the four devices of some node.
    Devices,
    /// Every node is full, and each pod must evict one.
    Preemption,
}

impl Workload {
    fn cluster(self, nodes: usize) -> ControlPlane {
        let plane = ControlPlane::start();
        let (api, names) = (&plane.api, || (0..nodes).map(node_name));
        let zoned = |index| node(&node_name(index)).label(ZONE, &format!("zone-{}", index % 3));
        api.create_all((0..nodes).map(zoned));
        match self {
            Self::Volumes => drop(api.create(storage_class("disk"))),
            Self::Devices => {
                drop(api.create_all(names().map(|it| gpus(&it, 4)).chain([gpu_class()])))
            }
            Self::Preemption => {
                plane.priority_classes(&[URGENT]);
                let at_once = json!({"spec": {"terminationGracePeriodSeconds": 0}});
                api.create_all(
                    names().map(|it| pod(&it).request("cpu", "3").with(at_once.clone()).on(&it)),
                );
            }
        }
        plane
    }

    /// Creates what the pods of these names need, and returns them.
    fn pods(self, api: &Api, names: &[String]) -> Vec<lab::Pod> {
        let needs = |name: &String| match self {
            Self::Volumes => {
                let spec = json!({"nodeAffinity": null, "claimRef": {"namespace": "default", "name": name}});
                let claim = with(volume_claim(name, "disk"), bound_to(name));
                vec![with(volume(name, "disk", ""), json!({"spec": spec})), claim]
            }
            Self::Devices => vec![gpu_claim(name, &[json!({})])],
            Self::Preemption => Vec::new(),
        };
        api.create_all(names.iter().flat_map(needs));
        let one = |name: &String| match self {
            Self::Volumes => pod(name).request("cpu", "100m").with(mounting(name)),
            Self::Devices => pod(name).request("cpu", "100m").with(claiming(name)),
            Self::Preemption => pod(name).request("cpu", "3").priority(URGENT),
        };
        names.iter().map(one).collect()
    }
}

/// Pods bound a second. kube-scheduler is stopped while they are created, so the time runs from
/// its first attempt to the last bind.
fn trial(
    options: &Options,
    plane: &ControlPlane,
    workload: Workload,
    name: &str,
    is_stock: bool,
) -> f64 {
    let names = Vec::from_iter((0..options.pods).map(|index| format!("{name}-{index}")));
    let pods = workload.pods(&plane.api, &names);
    let config = json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true});
    let args = [format!("--kubeconfig={}", plane.kubeconfig().display())];
    let nodesift = (!is_stock).then(|| Nodesift::start(&options.nodesift, &config, &args));
    let extended = |it: &Nodesift| scheduler_config(&options.nodesift, &config, it.url());
    let scheduler = Scheduler::start(plane, nodesift.as_ref().map_or(json!({}), extended));
    let bound = Arc::new(Mutex::new((HashSet::new(), Instant::now())));
    let noted = bound.clone();
    let _watch = plane.api.watch(
        &format!("/api/v1/pods?labelSelector=trial%3D{name}"),
        move |_, pod| {
            let (names, last) = &mut *noted.lock();
            if node_of(pod).is_some() && names.insert(name_of(pod).to_owned()) {
                *last = Instant::now();
            }
        },
    );
    sleep(SETTLING);
    scheduler.process.signal("STOP");
    plane
        .api
        .create_all(pods.into_iter().map(|it| it.label("trial", name)));
    let mut processes = vec![&plane.api_server, &scheduler.process];
    processes.extend(nodesift.as_ref().map(|it| &it.process));
    let before = Vec::from_iter(processes.iter().map(|it| it.cpu_time()));
    scheduler.process.signal("CONT");
    let started = Instant::now();
    wait_within(Duration::from_mins(10), "the binds", || {
        bound.lock().0.len() == options.pods
    });
    let rate = options.pods as f64 / (bound.lock().1 - started).as_secs_f64();
    let per_pod = |(it, before): (&&Process, _)| (it.cpu_time() - before) / options.pods as u32;
    let cpu = Vec::from_iter(processes.iter().zip(before).map(per_pod));
    eprintln!(
        "{workload:?}, {name}: {rate:.0} pods/s; CPU a pod in the API server, kube-scheduler and nodesift: {cpu:.1?}"
    );
    rate
}

fn spread(values: Vec<f64>, decimals: usize) -> String {
    Spread::of(values.into_iter())
        .expect("a round")
        .show(decimals)
}

pub fn run(options: Options) {
    println!("| pods | stock, a second | with nodesift | against stock |\n|---|--:|--:|--:|");
    for &workload in &options.workloads {
        let (plane, mut rates) = (workload.cluster(options.nodes), [Vec::new(), Vec::new()]);
        for round in 0..options.rounds {
            // Each goes first in turn, so that a drift in the machine's speed favours neither.
            for side in [round % 2, 1 - round % 2] {
                let name = format!("{}-{round}", ["stock", "nodesift"][side]);
                rates[side].push(trial(&options, &plane, workload, &name, side == 0));
            }
        }
        let [stock, ours] = rates;
        let ratios = ours
            .iter()
            .zip(&stock)
            .map(|(ours, stock)| ours / stock)
            .collect();
        println!(
            "| {workload:?} | {} | {} | {} |",
            spread(stock, 0),
            spread(ours, 0),
            spread(ratios, 2)
        );
    }
}
