//! The ready configs, and those in the policies' pages, are valid and do what they say.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{node, pod};
use serde_json::{Value, json};

use crate::support::{BINARY, passed, serve};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(in_project(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_valid(file: &Path, origin: &Path) {
    let output = Command::new(BINARY)
        .arg("check")
        .arg(file)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !said.contains("warning"),
        "{}: {said}",
        origin.display()
    );
}

#[test]
fn every_ready_config_is_valid_and_listed() {
    let index = fs::read_to_string(in_project("docs/reference/policies/README.md")).unwrap();
    let files = files_in("examples/configs");
    assert_eq!(files.len(), index.matches("examples/configs/").count());
    for file in files {
        assert_valid(&file, &file);
        assert!(
            index.contains(file.file_name().unwrap().to_str().unwrap()),
            "{}",
            file.display()
        );
    }
}

#[test]
fn every_page_has_valid_configs() {
    for page in files_in("docs/reference/policies") {
        let text = fs::read_to_string(&page).unwrap();
        let blocks: Vec<_> = text
            .split("```")
            .filter_map(|part| part.strip_prefix("yaml"))
            .collect();
        assert!(!blocks.is_empty(), "{}", page.display());
        for block in blocks {
            let mut config: Value = serde_saphyr::from_str(block).unwrap();
            if config.is_array() {
                let plugins = json!({"multiPoint": {"enabled": [{"name": config[0]["name"]}]}});
                config = json!({"profiles": [{"plugins": plugins, "pluginConfig": config}]});
            }
            let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
            fs::write(&file, config.to_string()).unwrap();
            assert_valid(file.path(), &page);
        }
    }
}

/// The two that need a source of load are covered by the tests of their defaults.
#[test]
fn each_ready_config_closes_the_node_that_it_is_meant_to() {
    let web = |name: &str| {
        pod(name)
            .label("app", "web")
            .limit("memory", "6Gi")
            .request("memory", "1Mi")
    };
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let agent = pod("cni")
        .namespace("istio-system")
        .label("k8s-app", "istio-cni-node")
        .with(ready);
    let nodes = [
        node("closed")
            .label("team", "red")
            .allocatable("nvidia.com/gpu", "1"),
        node("open"),
    ];
    let pods = ["1", "2", "3"].map(|name| web(name).on("closed"));
    let pods = pods.into_iter().chain([agent.on("open")]).map(Value::from);
    let objects: Vec<_> = nodes.map(Value::from).into_iter().chain(pods).collect();
    for (name, expected) in [
        ("cap-overcommit", "open"),
        ("dry-run", "closed open"),
        ("gpu-packing", "open"),
        ("replicas-per-node", "open"),
        ("startup-storms", "open"),
        ("team-pools", "open"),
        ("wait-for-daemons", "open"),
    ] {
        let text =
            fs::read_to_string(in_project(&format!("examples/configs/{name}.yaml"))).unwrap();
        let nodesift = serve(&serde_saphyr::from_str(&text).unwrap(), objects.clone());
        let reply = nodesift.filter(&web("new").into(), &["closed", "open"]);
        assert_eq!(passed(&reply).join(" "), expected, "{name}");
        assert_eq!(
            reply["FailedAndUnresolvableNodes"]["closed"].is_string(),
            expected == "open",
            "{name}"
        );
    }
}
