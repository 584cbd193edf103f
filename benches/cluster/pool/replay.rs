//! Playing the jobs on a real control plane, with the real Job controller.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lab::{ControlPlane, Setup, name_of, node_of};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::trace::{GPUS_PER_NODE, Job, NODES, TEAMS};
use crate::support::BINARY;

const GPU: &str = "nvidia.com/gpu";
/// Several times what all the work takes.
const GIVES_UP_AFTER: Duration = Duration::from_mins(20);

/// When a job's last pod was bound, and when it was made to succeed.
pub struct Run {
    pub started: Duration,
    pub ended: Duration,
}

fn manifest(name: &str, team: &str, pods: usize, gpus: usize) -> Value {
    let each = gpus / pods;
    let pod = lab::pod(name)
        .request("cpu", &each.to_string())
        .limit(GPU, &each.to_string());
    let mut template =
        json!({"metadata": {"labels": {"app": name}}, "spec": Value::from(pod)["spec"]});
    template["spec"]["restartPolicy"] = "Never".into();
    if pods > 1 {
        template["metadata"]["annotations"] = json!({"nodesift/min-members": pods.to_string()});
    }
    let spec = json!({"parallelism": pods, "completions": pods, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": team}, "spec": spec})
}

/// One for each job.
pub fn replay(jobs: &[Job], plugins: &Value) -> Vec<Run> {
    let (plane, config) = (
        ControlPlane::start(),
        json!({"profiles": [lab::profile_with(plugins)]}),
    );
    let node = |index| {
        let node = lab::node(&format!("gpu-{index}")).allocatable("cpu", "64");
        node.allocatable(GPU, &GPUS_PER_NODE.to_string())
    };
    plane.api.create_all((0..NODES).map(node));
    plane
        .api
        .create_all(TEAMS.map(|it| lab::namespace(it.name)));
    let stack = Setup::new(BINARY, config).start_on(plane);
    let (api, _controller) = (&stack.api, stack.plane.controller_manager(&["job"]));

    // A service that stays on one node, and a job that would need that node too.
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "service", "uid": "1", "controller": true}]);
    let service = lab::pod("service").limit(GPU, "1").on("gpu-0");
    api.create(service.with(json!({"metadata": {"ownerReferences": owner}})));
    api.create(manifest(
        "too-large",
        "medium",
        NODES,
        NODES * GPUS_PER_NODE,
    ));

    let (start, bound) = (
        Instant::now(),
        Arc::new(Mutex::new(HashMap::<_, BTreeMap<_, _>>::new())),
    );
    let seen = bound.clone();
    let _watch = api.watch("/api/v1/pods", move |_, pod| {
        if let Some(job) = pod["metadata"]["labels"]["app"]
            .as_str()
            .filter(|_| node_of(pod).is_some())
        {
            let mut seen = seen.lock();
            let pods = seen.entry(job.to_owned()).or_default();
            pods.entry(name_of(pod).to_owned())
                .or_insert((start.elapsed(), pod.clone()));
        }
    });
    let (mut arrived, mut runs) = (0, BTreeMap::new());
    while runs.len() < jobs.len() {
        assert!(
            start.elapsed() < GIVES_UP_AFTER,
            "{} jobs never ran",
            jobs.len() - runs.len()
        );
        while let Some(job) = jobs.get(arrived).filter(|it| it.arrives <= start.elapsed()) {
            api.create(manifest(&job.name, job.team, job.pods(), job.gpus));
            arrived += 1;
        }
        for (index, job) in jobs[..arrived].iter().enumerate() {
            let whole = |it: &&BTreeMap<_, _>| it.len() == job.pods() && !runs.contains_key(&index);
            let Some(pods) = bound.lock().get(&job.name).filter(whole).cloned() else {
                continue;
            };
            let started = pods.values().map(|(at, _)| *at).max().unwrap();
            if start.elapsed() >= started + job.runs {
                runs.insert(
                    index,
                    Run {
                        started,
                        ended: start.elapsed(),
                    },
                );
                for (_, pod) in pods.values() {
                    api.patch_status(pod, json!({"phase": "Succeeded"}));
                }
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    runs.into_values().collect()
}
