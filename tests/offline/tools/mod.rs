//! The commands that only read: `explain`, `simulate`, `consolidate` and `snapshot`.

mod advice;
mod claims;
mod consolidate;
mod custom_kinds;
mod dialects;
mod explain;
mod files;
mod fixes;
mod gangs;
mod inputs;
mod kinds;
mod losses;
mod moves;
mod packing;
mod page;
mod plans;
mod rebalance;
mod recorded;
mod refusals;
mod released;
mod rollouts;
mod sandbox;
mod server;
mod simulate;
mod snapshots;
mod terminal;
mod what_if;
mod yaml;
mod zone_loss;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::BINARY;

/// A list of objects and builders.
macro_rules! objects {
    ($($object:expr),* $(,)?) => { [$(serde_json::Value::from($object)),*] };
}
use objects;

/// A folder in which commands run, with `cluster.json` in it.
struct Desk(TempDir);

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new(cluster: &[Value]) -> Desk {
        let desk = Desk(TempDir::new().unwrap());
        desk.write_list("cluster.json", cluster);
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path().join(name), content).unwrap();
    }

    fn write_list(&self, name: &str, items: &[Value]) {
        self.write(
            name,
            json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        );
    }

    /// Arguments are separated by spaces. It cannot find the cluster of whoever runs the tests.
    fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(arguments.split_whitespace())
            .current_dir(self.path());
        command.env_clear().env("HOME", self.path());
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        self.run_in(self.path(), arguments)
    }

    /// Also checks that a snapshot of `cluster.json` or `cluster.yaml` gives the same answer.
    fn run_in(&self, folder: &Path, arguments: &str) -> Ran {
        let ran = Ran::of(self.command(BINARY, arguments).current_dir(folder));
        self.assert_same_on_snapshot(folder, arguments, &ran);
        ran
    }

    /// Runs a command on `cluster.json`, with these objects as its input.
    fn apply(&self, arguments: &str, input: &[Value]) -> Ran {
        self.write_list("input.json", input);
        self.run(&format!(
            "{arguments} --snapshot cluster.json -f input.json"
        ))
    }

    #[track_caller]
    fn explain(&self, pod: impl Into<Value>) -> Value {
        self.apply("explain -o json", &[pod.into()]).json()
    }

    #[track_caller]
    fn simulate(&self, flags: &str, input: &[Value]) -> Value {
        self.apply(&format!("simulate -o json {flags}"), input)
            .json()
    }
}

impl Ran {
    fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        Ran {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert!(self.status < 2, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, message: &str) {
        assert_eq!(
            (self.status, self.stdout.as_str()),
            (2, ""),
            "{}",
            self.stderr
        );
        assert!(self.stderr.contains(message), "{}", self.stderr);
    }
}

fn example(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("examples")
            .join(name),
    )
    .unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// A workload named after its pod, with the label `app=<name>`.
fn workload(kind: &str, replicas: usize, pod: lab::Pod) -> Value {
    let pod = Value::from(pod);
    let (name, labels) = (lab::name_of(&pod), json!({"app": lab::name_of(&pod)}));
    let (api_version, count) = match kind {
        "Job" => ("batch/v1", "parallelism"),
        _ => ("apps/v1", "replicas"),
    };
    json!({
        "apiVersion": api_version, "kind": kind, "metadata": {"name": name},
        "spec": {
            count: replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]},
        },
    })
}

fn owned(pod: lab::Pod, kind: &str, owner: &str) -> lab::Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

/// A workload with its controllers, and a Ready pod on each of these nodes. `spec` is merged into its own.
fn running(kind: &str, pod: lab::Pod, nodes: &[&str], spec: Value) -> Vec<Value> {
    let mut top = lab::claims::with(
        workload(kind, nodes.len(), pod.clone()),
        json!({"spec": spec}),
    );
    let name = lab::name_of(&top).to_owned();
    top["metadata"]["namespace"] = "default".into();
    let owned_by = |it: &Value| {
        let owner = json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": lab::name_of(it), "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let mut objects = vec![top.clone()];
    if kind == "Deployment" {
        let mut set = lab::claims::with(top.clone(), owned_by(&top));
        lab::merge(
            &mut set,
            json!({"kind": "ReplicaSet", "metadata": {"name": format!("{name}-1")}}),
        );
        objects.push(set);
    }
    let replica = pod
        .label("app", &name)
        .with(owned_by(objects.last().unwrap()));
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    for (index, node) in nodes.iter().enumerate() {
        let own = json!({"metadata": {"name": format!("{name}-{index}")}, "status": ready});
        objects.push(replica.clone().with(own).on(node).into());
    }
    objects
}

/// As `web-0:a web-1:-`, without the default namespace.
fn placements(result: &Value) -> String {
    let word = |one: &Value| {
        let pod = one["pod"].as_str().unwrap().trim_start_matches("default/");
        format!("{pod}:{}", one["node"].as_str().unwrap_or("-"))
    };
    Vec::from_iter(list(&result["placements"]).iter().map(word)).join(" ")
}

#[track_caller]
fn assert_notes(result: &Value, text: &str) {
    assert!(
        result["notes"].to_string().contains(text),
        "{}",
        result["notes"]
    );
}
