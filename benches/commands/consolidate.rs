//! `nodesift consolidate` on half-full clusters. docs/performance.md has the method.

use std::process::Command;
use std::time::Instant;

use lab::HalfFull;
use serde_json::Value;

use crate::support::BINARY;

pub fn run() {
    let folder = tempfile::tempdir().expect("a scratch folder");
    println!(
        "| nodes | the requests fill | kept | above that | pods moved | replays | time |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    for nodes in [60, 500, 5000] {
        let (cluster, file) = (HalfFull::new(nodes, 1), folder.path().join("cluster.json"));
        std::fs::write(&file, cluster.snapshot(BINARY).to_string()).expect("a scratch file");
        let started = Instant::now();
        let output = lab::run(
            Command::new(BINARY)
                .args(["consolidate", "-o", "json", "--snapshot"])
                .arg(file),
        );
        let (took, plan) = (
            started.elapsed(),
            serde_json::from_str::<Value>(&output).expect("its JSON"),
        );
        let [kept, moves] =
            ["kept", "moves"].map(|list| plan[list].as_array().expect("a list").len());
        let (needed, replays) = (cluster.needed, &plan["replays"]);
        println!(
            "| {nodes} | {needed:.1} | {kept} | {:.1}% | {moves} | {replays} | {took:.1?} |",
            100.0 * (kept as f64 / needed - 1.0)
        );
    }
}
