//! `nodesift shadow` beside an untouched kube-scheduler.

use std::fs::{self, File};
use std::process::{Child, Command};

use lab::{ControlPlane, HOSTNAME, Scheduler, Setup, ZONE, node, pod, programs, wait_for};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, config_with, pod_limit, pods_per_node, run, workload};

const ACCOUNT: &str = "system:serviceaccount:nodesift-shadow:shadow";

/// Ends when dropped.
struct Shadow<'a> {
    child: Child,
    plane: &'a ControlPlane,
    format: &'static str,
}

impl<'a> Shadow<'a> {
    /// Returns once it watches.
    fn start(
        plane: &'a ControlPlane,
        kubeconfig: &str,
        config: &Value,
        format: &'static str,
    ) -> Self {
        plane.write("shadow.json", &config.to_string());
        let file = |suffix| File::create(plane.dir().join(format!("{format}.{suffix}"))).unwrap();
        let mut command = Command::new(BINARY);
        command.args([
            "shadow",
            "--config=shadow.json",
            "--kubeconfig",
            kubeconfig,
            "-o",
            format,
        ]);
        command
            .current_dir(plane.dir())
            .stdout(file("out"))
            .stderr(file("err"));
        let shadow = Self {
            child: command.spawn().unwrap(),
            plane,
            format,
        };
        wait_for("shadow to watch", || {
            (shadow.read("out") + &shadow.read("err")).contains("Watching")
        });
        shadow
    }

    fn read(&self, suffix: &str) -> String {
        fs::read_to_string(self.plane.dir().join(format!("{}.{suffix}", self.format))).unwrap()
    }

    /// What it prints at Ctrl-C.
    fn sum_up(mut self) -> String {
        // Its watch may be a moment behind the test's own reads.
        std::thread::sleep(std::time::Duration::from_secs(1));
        lab::run(Command::new("sh").args(["-c", &format!("kill -s INT {}", self.child.id())]));
        assert!(self.child.wait().unwrap().success(), "{}", self.read("err"));
        self.read("out")
    }
}

impl Drop for Shadow<'_> {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn it_reports_what_a_policy_would_reject_and_only_lists_and_watches() {
    let folder = tempfile::tempdir().unwrap();
    let (policy, log) = (folder.path().join("policy"), folder.path().join("log"));
    let rules = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "users": [ACCOUNT]}]});
    fs::write(&policy, rules.to_string()).unwrap();
    let flags = [
        format!("--audit-policy-file={}", policy.display()),
        format!("--audit-log-path={}", log.display()),
    ];
    let plane = ControlPlane::with_flags(&[&flags[0], &flags[1]]);
    let kubectl = |args: &str| {
        let mut command = Command::new(programs::kube("kubectl"));
        command
            .env("KUBECONFIG", plane.kubeconfig())
            .env("KUBECACHEDIR", plane.dir());
        lab::run(
            command
                .current_dir(env!("CARGO_MANIFEST_DIR"))
                .args(args.split(' ')),
        )
    };
    kubectl("apply -f deploy/shadow.yaml");
    kubectl("delete pod shadow -n nodesift-shadow");
    let token = kubectl("create token shadow -n nodesift-shadow");
    plane.write("reader", &plane.kubeconfig_for(token.trim()).to_string());
    plane
        .api
        .create_all(["a", "b", "c"].map(|name| node(name).label(ZONE, name)));
    plane.api.create(pod("old").label("app", "limited").on("a"));
    let _scheduler = Scheduler::start(&plane, json!({}));

    let config = pod_limit("decide", HOSTNAME, 2);
    let shadows =
        ["json", "text", "html"].map(|format| Shadow::start(&plane, "reader", &config, format));
    let on = |node: &str, name: &str| {
        plane.api.create(
            pod(name)
                .label("app", "limited")
                .with(json!({"spec": {"nodeSelector": {HOSTNAME: node}}})),
        );
        plane.api.wait_bound(name)
    };
    on("a", "second");
    on("a", "third");
    wait_for("a line as it goes", || {
        shadows[1]
            .read("out")
            .contains("default/third on a would have waited. PodLimit")
    });
    // Binds that overtake each other must not look like a broken spread.
    plane.api.create_all((0..90).map(|index| {
        pod(&format!("web-{index}"))
            .label("app", "web")
            .spread(ZONE, "web")
    }));
    plane.api.create(pod("pinned").on("b"));
    plane.api.wait_unbound(0);

    let [report, text, page] = shadows.map(Shadow::sum_up);
    let report: Value = serde_json::from_str(&report).unwrap();
    let rejected = report["wouldReject"].as_array().unwrap();
    assert_eq!(
        (&report["placements"], rejected.len()),
        (&json!(92), 1),
        "{report:#}"
    );
    let found = ["pod", "node", "plugin", "wouldWait"].map(|field| rejected[0][field].clone());
    assert_eq!(
        json!(found),
        json!(["default/third", "a", "PodLimit", true])
    );
    assert_eq!(
        report["byPlugin"]["PodLimit"]["Pod default/third"]["rejected"],
        1
    );
    assert_eq!(
        json!([
            report["actual"]["podsWaiting"],
            report["twin"]["podsWaiting"],
            report["notes"]
        ]),
        json!([0, 1, []])
    );
    for summary in [text, page] {
        assert!(
            summary.contains("rejects 1 of 92 placements") && summary.contains("nodes in use"),
            "{summary}"
        );
    }

    let entries = fs::read_to_string(log).unwrap();
    assert!(entries.lines().count() > 20);
    for entry in entries
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let is_read = entry["verb"] == "list" || entry["verb"] == "watch";
        assert!(
            is_read || (entry["verb"] == "get" && entry["objectRef"].is_null()),
            "{entry}"
        );
        assert_ne!(entry["responseStatus"]["code"], 403, "{entry}");
    }
}

fn sixty_nodes() -> ControlPlane {
    let plane = ControlPlane::start();
    let sized = |index| {
        node(&format!("node-{index}"))
            .allocatable("cpu", "8")
            .allocatable("memory", "32Gi")
    };
    plane.api.create_all((0..60).map(sized));
    plane
}

/// Returns the number of nodes in use.
fn run_pods(plane: &ControlPlane) -> usize {
    let mut dice = fastrand::Rng::with_seed(3);
    let sized = |index| {
        pod(&format!("pod-{index}"))
            .request("cpu", &format!("{}m", 250 * dice.u32(1..6)))
            .request("memory", "1Gi")
    };
    plane
        .api
        .create_all((0..300).map(sized).collect::<Vec<_>>());
    plane.api.wait_unbound(0);
    pods_per_node(&plane.api).len()
}

#[test]
fn the_twin_uses_as_many_nodes_as_the_config_then_does() {
    let mut config = config_with(
        "decide",
        "NodeResourcesFit",
        json!({"scoringStrategy": {"type": "MostAllocated"}}),
    );
    config["profiles"][0]["plugins"]["multiPoint"]["enabled"][0]["weight"] = 5.into();
    let report: Value = {
        let plane = sixty_nodes();
        let _scheduler = Scheduler::start(&plane, json!({}));
        let shadow = Shadow::start(&plane, "kubeconfig", &config, "json");
        assert_eq!(run_pods(&plane), 60);
        serde_json::from_str(&shadow.sum_up()).unwrap()
    };
    let live = run_pods(&Setup::new(BINARY, config).start_on(sixty_nodes()).plane);
    let twin = report["twin"]["nodesInUse"].as_u64().unwrap() as usize;
    println!("nodes in use: {twin} in the twin, {live} live");
    assert_eq!(report["actual"]["nodesInUse"], 60);
    assert!(
        live < 40 && 10 * twin.abs_diff(live) <= live,
        "{twin} against {live}"
    );
}

#[test]
fn the_twin_follows_departures_and_counts_whole_gpu_nodes() {
    let plane = ControlPlane::start();
    plane.api.create_all(
        (0..4).map(|index| node(&format!("gpu-{index}")).allocatable("nvidia.com/gpu", "4")),
    );
    let (_scheduler, _controllers) = (
        Scheduler::start(&plane, json!({})),
        plane.controller_manager(&["job"]),
    );
    let strategy = json!({"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "nvidia.com/gpu", "weight": 1}]}});
    let mut config = config_with("decide", "NodeResourcesFit", strategy);
    config["profiles"][0]["plugins"]["multiPoint"]["enabled"][0]["weight"] = 10.into();
    let shadow = Shadow::start(&plane, "kubeconfig", &config, "json");
    let gpus =
        |name: &str, count: &str| pod(name).limit("nvidia.com/gpu", count).request("cpu", "1");
    let passer_by = plane.api.create(gpus("passer-by", "4"));
    plane.api.wait_bound("passer-by");
    plane.api.delete(&passer_by);
    plane.api.create(workload("Job", 4, gpus("small", "1")));
    wait_for("the Job to be spread", || {
        pods_per_node(&plane.api).len() == 4
    });
    plane.api.create(gpus("whole", "4"));
    plane.api.wait_unscheduled("whole");

    let report: Value = serde_json::from_str(&shadow.sum_up()).unwrap();
    let figures = |side: &str| {
        json!(["nodesInUse", "podsWaiting", "wholeGpuNodesFree"].map(|name| &report[side][name]))
    };
    assert_eq!(
        (figures("actual"), figures("twin")),
        (json!([4, 1, 0]), json!([2, 0, 2]))
    );
}

#[test]
fn it_ends_after_its_duration_and_names_a_missing_permission() {
    let plane = ControlPlane::start();
    let output = run(&plane, "shadow --duration 1s -o json");
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["placements"],
        0
    );

    let mut nobody: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    nobody["users"][0]["user"]["as"] = "nobody".into();
    plane.write("nobody", &nobody.to_string());
    let refused = run(&plane, "shadow --kubeconfig nobody");
    assert_eq!(refused.status.code(), Some(2));
    assert!(
        String::from_utf8(refused.stderr)
            .unwrap()
            .contains("may not list")
    );
}

#[test]
fn a_group_that_is_placed_in_part_is_reported_and_waits_whole_in_the_twin() {
    let plane = ControlPlane::start();
    plane.api.create_all(["a", "b"].map(node));
    let shadow = Shadow::start(
        &plane,
        plane.kubeconfig().to_str().unwrap(),
        &crate::support::example("training-jobs"),
        "json",
    );
    plane.api.create_all((0..3).map(|index| {
        pod(&format!("g-{index}"))
            .request("cpu", "4")
            .member_of("g", 3)
    }));
    let _scheduler = Scheduler::start(&plane, json!({}));
    plane.api.wait_unbound(1);
    let report: Value = serde_json::from_str(&shadow.sum_up()).unwrap();
    let waiting = ["actual", "twin"].map(|side| &report[side]["podsWaiting"]);
    assert_eq!(waiting, [1, 3]);
    let rejected = report["wouldReject"].as_array().unwrap();
    let is_of_group = |it: &Value| it["plugin"] == "Coscheduling" && it["wouldWait"] == true;
    assert!(
        rejected.len() == 2 && rejected.iter().all(is_of_group),
        "{rejected:?}"
    );
}

#[test]
fn the_twin_plays_the_moves_that_serve_would_make() {
    let plane = ControlPlane::start();
    let services = lab::Services::start(&plane, 1, &[8], std::time::Duration::ZERO);
    let before = pods_per_node(&plane.api);
    let config = json!({"rebalance": {"settleTime": "0s"}});
    let kubeconfig = plane.kubeconfig().display().to_string();
    // It tells of its moves only at its end.
    let mut lasts = A_WHILE / 2;
    let report = wait_for("a run that has had time for a plan", || {
        let shadow = Shadow::start(&plane, &kubeconfig, &config, "json");
        lasts *= 2;
        std::thread::sleep(lasts);
        serde_json::from_str::<Value>(&shadow.sum_up())
            .ok()
            .filter(|it| it["twinMoves"] != 0)
    });

    let command = format!(
        "consolidate --config {}",
        plane.dir().join("shadow.json").display()
    );
    let plan = crate::support::json_of(&plane, &command);
    let [kept, moves] = ["kept", "moves"].map(|it| plan[it].as_array().unwrap().len());
    assert!(kept <= services.fewest_nodes + 2, "{kept}");
    assert_eq!(
        (&report["twin"]["nodesInUse"], &report["twinMoves"]),
        (&json!(kept), &json!(moves)),
        "{report}"
    );
    assert_eq!(
        (&report["actual"]["nodesInUse"], pods_per_node(&plane.api)),
        (&json!(before.len()), before)
    );
}
