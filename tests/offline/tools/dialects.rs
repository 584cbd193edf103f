//! Jobs that ask for a gang in their own kind's words.

use lab::claims::with;
use lab::groups::{VOLCANO, admitted, pod_group};
use lab::{node, pod};
use serde_json::{Value, json};

use super::{Desk, assert_notes, example, list, objects, running, workload};

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const KUEUE_RACK: &str = "kueue.x-k8s.io/podset-required-topology";

/// Two racks of two nodes, and these objects.
fn desk(others: &[Value]) -> Desk {
    let nodes =
        ["a1", "a2", "b1", "b2"].map(|name| Value::from(node(name).label("rack", &name[..1])));
    let desk = Desk::new(&[&nodes, others].concat());
    desk.write("config.yaml", example("configs/training-jobs.yaml"));
    desk
}

fn simulate(input: &[Value]) -> Value {
    desk(&[]).simulate("--config config.yaml", input)
}

fn placed(result: &Value) -> usize {
    list(&result["placements"])
        .iter()
        .filter(|it| it["node"].is_string())
        .count()
}

/// Takes a whole node.
fn template() -> Value {
    json!({"spec": {"containers": [{"name": "node", "image": "x", "resources": {"requests": {"cpu": "4"}}}]}})
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "train"}, "spec": spec})
}

fn labelled(object: Value, key: &str) -> Value {
    with(object, json!({"metadata": {"labels": {key: "true"}}}))
}

fn replicated(name: &str, pods: usize) -> Value {
    json!({"name": name, "template": {"spec": {"parallelism": pods, "template": template()}}})
}

fn volcano_job(workers: usize) -> Value {
    let tasks = json!([{"replicas": 1, "template": template()}, {"replicas": workers, "template": template()}]);
    object("batch.volcano.sh/v1alpha1", "Job", json!({"tasks": tasks}))
}

fn mpi_job(workers: usize) -> Value {
    let roles = json!({"Launcher": {"template": template()}, "Worker": {"replicas": workers, "template": template()}});
    object(
        "kubeflow.org/v2beta1",
        "MPIJob",
        json!({"mpiReplicaSpecs": roles}),
    )
}

fn ray_cluster(workers: usize) -> Value {
    let groups = json!([{"groupName": "w", "replicas": workers, "template": template()}]);
    object(
        "ray.io/v1",
        "RayCluster",
        json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": groups}),
    )
}

fn job_set(workers: usize) -> Value {
    let jobs = [replicated("driver", 1), replicated("workers", workers)];
    object(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        json!({"replicatedJobs": jobs}),
    )
}

fn runtime() -> Value {
    let ancestor = json!({"template": {"metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}}});
    let spec = json!({"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [with(replicated("node", 1), ancestor)]}}});
    object(
        "trainer.kubeflow.org/v1alpha1",
        "ClusterTrainingRuntime",
        spec,
    )
}

fn train_job(trainer: Value) -> Value {
    object(
        "trainer.kubeflow.org/v1alpha1",
        "TrainJob",
        json!({"runtimeRef": {"name": "train"}, "trainer": trainer}),
    )
}

#[test]
fn each_kinds_words_make_one_group_of_all_its_roles() {
    type Input = fn(usize) -> Vec<Value>;
    fn job(workers: usize) -> Value {
        object(
            "batch/v1",
            "Job",
            json!({"parallelism": workers + 1, "template": template()}),
        )
    }
    let inputs: [Input; 9] = [
        |n| vec![volcano_job(n)],
        |n| {
            vec![with(
                mpi_job(n),
                json!({"spec": {"runPolicy": {"schedulingPolicy": {}}}}),
            )]
        },
        |n| vec![labelled(mpi_job(n), QUEUE)],
        |n| vec![labelled(ray_cluster(n), "ray.io/gang-scheduling-enabled")],
        |n| vec![labelled(job_set(n), QUEUE)],
        |n| vec![labelled(job(n), QUEUE)],
        |n| {
            let run = labelled(
                with(
                    job(n),
                    json!({"apiVersion": null, "kind": null, "spec": {"suspend": true}}),
                ),
                QUEUE,
            );
            vec![object("batch/v1", "CronJob", json!({"jobTemplate": run}))]
        },
        |n| {
            let size = json!({"scheduling.volcano.sh/group-min-member": (n + 1).to_string()});
            vec![with(job(n), json!({"metadata": {"annotations": size}}))]
        },
        |n| {
            let runtime = with(
                runtime(),
                json!({"spec": {"podGroupPolicy": {"coscheduling": {}}}}),
            );
            vec![runtime, train_job(json!({"numNodes": n + 1}))]
        },
    ];
    for (row, input) in inputs.into_iter().enumerate() {
        assert_eq!(
            [3, 4].map(|it| placed(&simulate(&input(it)))),
            [4, 0],
            "row {row}"
        );
    }
    for plain in [mpi_job(4), ray_cluster(4), job_set(4)] {
        assert_eq!(placed(&simulate(&[plain])), 4);
    }
}

#[test]
fn a_job_may_ask_for_fewer_than_all_its_pods() {
    let elastic = with(volcano_job(4), json!({"spec": {"minAvailable": 2}}));
    let least = json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}});
    let partial = with(
        labelled(workload("Job", 5, pod("a").request("cpu", "4")), QUEUE),
        least,
    );
    for job in [elastic, partial] {
        assert_eq!(placed(&simulate(&[job])), 4);
    }
}

#[test]
fn a_size_that_counts_a_part_which_is_created_later_starts_nothing() {
    let mut in_order = with(
        job_set(2),
        json!({"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}}),
    );
    assert_eq!(placed(&simulate(&[labelled(in_order.clone(), QUEUE)])), 3);
    for job in in_order["spec"]["replicatedJobs"].as_array_mut().unwrap() {
        job["template"]["spec"]["template"]["metadata"] =
            Value::from(pod("").member_of("g", 3))["metadata"].take();
    }
    let late = |size: usize| json!({"spec": {"launcherCreationPolicy": "WaitForWorkersReady", "runPolicy": {"schedulingPolicy": {"minAvailable": size}}}});
    assert_eq!(placed(&simulate(&[with(mpi_job(2), late(2))])), 3);
    let mut dependent = volcano_job(2);
    dependent["spec"]["tasks"][0]["dependsOn"] = json!({"name": ["default1"]});
    for job in [in_order, with(mpi_job(2), late(3)), dependent] {
        let result = simulate(&[job]);
        assert_eq!(placed(&result), 0);
        assert!(
            result["workloads"].to_string().contains("needs 3 members"),
            "{result}"
        );
    }
}

#[test]
fn kueue_finds_a_domain_for_each_pod_set() {
    for (workers, expected) in [(2, 3), (3, 1)] {
        let mut set = labelled(job_set(workers), QUEUE);
        for job in set["spec"]["replicatedJobs"].as_array_mut().unwrap() {
            job["template"]["spec"]["template"]["metadata"] =
                json!({"annotations": {KUEUE_RACK: "rack"}});
        }
        let result = simulate(&[set]);
        assert_eq!(placed(&result), expected);
        assert_notes(&result, "no ClusterQueue's quota");
    }
}

#[test]
fn a_train_job_takes_its_runtime_from_the_cluster_too() {
    let half = json!({"numNodes": 9, "resourcesPerNode": {"requests": {"cpu": "2"}}});
    assert_eq!(
        placed(&desk(&[runtime()]).simulate("", &[train_job(half.clone())])),
        8
    );
    let selector = json!({"template": {"spec": {"nodeSelector": {"rack": "a"}}}});
    let patch = json!({"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": selector}}]}}}});
    let patched = with(
        train_job(half.clone()),
        json!({"spec": {"runtimePatches": [patch]}}),
    );
    assert_eq!(placed(&simulate(&[runtime(), patched])), 4);
    (desk(&[]).apply("simulate", &[train_job(half)]))
        .assert_refused("the ClusterTrainingRuntime \"train\", which is neither in the input");
    (desk(&[runtime()]).apply("simulate", &[train_job(json!({"numNodes": "two"}))]))
        .assert_refused("spec.trainer.numNodes: must be a whole number");
}

#[test]
fn marks_without_effect_are_noted() {
    let own = json!({"metadata": {"annotations": {"nodesift/required-topology": "rack"}}});
    assert_notes(
        &simulate(&[with(ray_cluster(1), own)]),
        "nodesift/required-topology is on the RayCluster itself",
    );
    assert_notes(
        &desk(&[]).simulate("", &[volcano_job(1)]),
        "lacks the plugin Coscheduling",
    );
    assert_notes(
        &desk(&[]).explain(pod("a").member_of("g", 2)),
        "lacks the plugin Coscheduling",
    );
}

#[test]
fn explain_reads_the_clusters_pod_groups_and_workloads() {
    let wish = json!({"minMember": 1, "networkTopology": {"mode": "hard"}});
    let desk = desk(&objects![
        pod_group(VOLCANO, "g", wish),
        pod("volcano").in_volcano_group("g"),
        admitted("g", "q", &[("main", 3, 2)]),
        pod("kueue").in_workload("g", "main"),
    ]);
    for (name, words) in [
        ("volcano", "a hard networkTopology"),
        ("kueue", "needs 2 members and has 1"),
    ] {
        let command =
            format!("explain {name} --snapshot cluster.json --config config.yaml -o json");
        let summary = desk.run(&command).json()["summary"].to_string();
        assert!(summary.contains(words), "{summary}");
    }
}

#[test]
fn a_drain_moves_the_pods_of_a_volcano_group_of_one() {
    for (size, is_refused) in [(1, false), (2, true)] {
        let mut cluster = running(
            "Deployment",
            pod("web").in_volcano_group("g"),
            &["a1", "b1"],
            json!({}),
        );
        cluster.push(pod_group(VOLCANO, "g", json!({"minMember": size})));
        let ran = desk(&cluster).run("simulate --snapshot cluster.json --drain a1 -o json");
        assert_eq!(
            ran.stdout.contains("member of a pod group"),
            is_refused,
            "{}",
            ran.stdout
        );
    }
}
