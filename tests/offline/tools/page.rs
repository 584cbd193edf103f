//! `simulate --output html` in Chromium. Screenshots are left in `target/tmp`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use lab::{ZONE, node, pod};
use serde_json::{Value, json};

use super::{Desk, owned, workload};

/// The page runs no script, so this one frames it, uses it, and prints what it saw.
const PROBE: &str = include_str!("page_probe.html");
const HOSTILE: &str = "<img src=x onerror=alert(1)>\"&";

fn chromium(desk: &Desk, file: &str, flags: &[&str]) -> String {
    let is_root = desk.path().metadata().unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--hide-scrollbars",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!(
            "--user-data-dir={}",
            desk.path().join("profile").display()
        ))
        .args(flags)
        .arg(format!("file://{}", desk.path().join(file).display()))
        .output()
        .expect("chromium on PATH");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Three zones, unevenly used.
fn cluster(nodes: usize) -> Desk {
    let mut objects: Vec<Value> = Vec::new();
    for index in 0..nodes {
        let name = format!("node-{index:02}");
        let zone = ["east", "north", "west"][index % 3];
        objects.push(
            node(&name)
                .label(ZONE, zone)
                .allocatable("cpu", "16")
                .allocatable("memory", "64Gi")
                .into(),
        );
        let resident = owned(pod(&format!("shop-{index}")), "ReplicaSet", "shop").on(&name);
        let (cpu, memory) = (1 + index * 7 % 11, 2 + index * 5 % 37);
        objects.push(
            resident
                .request("cpu", &cpu.to_string())
                .request("memory", &format!("{memory}Gi"))
                .into(),
        );
    }
    let desk = Desk::new(&objects);
    let packing =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    desk.write(
        "packing.json",
        json!({"profiles": [{"pluginConfig": [packing]}]}).to_string(),
    );
    desk
}

/// What the browser saw of the page.
fn view(desk: &Desk, name: &str, flags: &str, input: &[Value]) -> Value {
    let ran = desk.apply(&format!("simulate -o html {flags}"), input);
    assert!(ran.status < 2, "{}", ran.stderr);
    desk.write("page.html", ran.stdout);
    desk.write("probe.html", PROBE);
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png"));
    chromium(
        desk,
        "page.html",
        &[
            "--window-size=1280,1400",
            &format!("--screenshot={}", picture.display()),
        ],
    );
    let dom = chromium(
        desk,
        "probe.html",
        &["--allow-file-access-from-files", "--dump-dom"],
    );
    let (_, report) = dom.split_once("<output>").unwrap();
    let report = report.split_once("</output>").unwrap().0;
    let seen: Value = serde_json::from_str(
        &report
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&"),
    )
    .unwrap();
    assert_eq!(seen["fetchesOrRuns"], 0);
    assert_eq!(seen["overflows"], json!({"desktop": false, "phone": false}));
    assert_eq!(seen["fullerIsDarker"], json!({"cpu": true, "memory": true}));
    seen
}

#[test]
#[ignore = "needs chromium, which .ci/run installs"]
fn twenty_nodes_under_two_configs() {
    let input = [
        workload(
            "Job",
            24,
            pod("render").request("cpu", "3").request("memory", "4Gi"),
        ),
        workload(
            "StatefulSet",
            5,
            pod("search").request("cpu", "10").request("memory", "24Gi"),
        ),
    ];
    let seen = view(
        &cluster(20),
        "page-20",
        "--drain node-04 --add-nodes 1 --like node-00 --compare packing.json",
        &input,
    );
    assert_eq!(
        seen["maps"],
        json!([
            ["Before", 20],
            ["After, default config", 21],
            ["After, packing.json", 21]
        ])
    );
    assert_eq!(seen["mapsSideBySide"], true);
    assert_eq!(
        seen["sections"],
        json!(["nodes", "compare", "left-over", "usage", "workloads"])
    );
    for part in [
        "StatefulSet default/search",
        "Insufficient cpu",
        "stranded memory",
        "north",
    ] {
        assert!(seen["text"].as_str().unwrap().contains(part), "{part}");
    }
}

#[test]
#[ignore = "needs chromium, which .ci/run installs"]
fn five_thousand_nodes_fit_one_screen() {
    let input = [
        workload("Job", 150, pod("render").request("cpu", "12")),
        workload("Job", 1, pod(HOSTILE).request("cpu", "17")),
    ];
    let desk = cluster(5000);
    let seen = view(&desk, "page-5000", "--drain node-04", &input);
    assert_eq!(seen["maps"], json!([["Before", 5000], ["After", 5000]]));
    assert!(
        seen["mapHeight"].as_f64().unwrap() < 700.0,
        "{}",
        seen["mapHeight"]
    );
    assert!(seen["text"].as_str().unwrap().contains(HOSTILE));
    assert!(desk.path().join("page.html").metadata().unwrap().len() < 2 << 20);
}
