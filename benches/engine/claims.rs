//! What volumes and devices cost.

use std::time::Instant;

use lab::claims::{
    DISK_DRIVER, capacity, claiming, csi_driver, csi_node, gpu_claim, gpu_class, gpus, holding,
    mounting, storage_class, volume, volume_claim, with,
};
use nodesift::internals::Kind;
use serde_json::{Value, json};

use crate::support::{Bench, medians, micros, node_name, parse, plain_pod};

const NODES: usize = 5_000;
const PLUGINS: [&str; 5] = [
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "DynamicResources",
];

/// Each node has 30 pods, 8 devices of which 0 to 7 are taken, a free volume and room for more.
fn cluster(plugins: &Value) -> Bench {
    let config = json!({"mode": "decide", "profiles": [{"plugins": {"multiPoint": plugins}}]});
    let mut bench = Bench::new(&config, NODES);
    bench.fill(30, plain_pod);
    for index in 0..NODES {
        let node = node_name(index);
        let mut slice = gpus(&node, 8);
        for place in 0..8 {
            let device = &mut slice["spec"]["devices"][place];
            device["attributes"]["uuid"] = json!({"string": format!("{index}-{place}")});
            device["attributes"]["numa"] = json!({"int": place / 4});
            device["capacity"]["memory"]["value"] = ["40Gi", "80Gi", "80Gi"][index % 3].into();
        }
        let held = json!({"status": holding(&node, index % 8)});
        bench.apply(Kind::ResourceSlice, slice);
        bench.apply(
            Kind::ResourceClaim,
            with(gpu_claim(&node, &[json!({})]), held),
        );
        bench.apply(Kind::CSINode, csi_node(&node, DISK_DRIVER, 25));
        bench.apply(Kind::CSIStorageCapacity, capacity(&node, "made", "1Ti"));
        bench.apply(Kind::PersistentVolume, volume(&node, "local", &node));
    }
    let large = "device.capacity['gpu.example'].memory.compareTo(quantity('64Gi')) >= 0";
    let four = gpu_claim(
        "four",
        &[json!({"count": 4, "selectors": [{"cel": {"expression": large}}]})],
    );
    let together =
        json!({"spec": {"devices": {"constraints": [{"matchAttribute": "gpu.example/numa"}]}}});
    bench.apply(Kind::DeviceClass, gpu_class());
    bench.apply(Kind::ResourceClaim, gpu_claim("one", &[json!({})]));
    bench.apply(Kind::ResourceClaim, with(four, together));
    bench.apply(Kind::CSIDriver, csi_driver());
    for class in ["local", "made"] {
        bench.apply(Kind::StorageClass, storage_class(class));
        bench.apply(Kind::PersistentVolumeClaim, volume_claim(class, class));
    }
    bench
}

pub fn run() {
    let mut default = cluster(&json!({}));
    let mut without = cluster(&json!({"disabled": PLUGINS.map(|name| json!({"name": name}))}));
    let plain = parse(plain_pod("plain"));

    println!("Filter plus score of {NODES} nodes, each with 8 devices and 30 pods\n");
    println!("| pod | first time | then | to a plain pod |\n|---|--:|--:|--:|");
    for (label, patch) in [
        ("no claims", json!({})),
        ("one device", claiming("one")),
        (
            "four devices by a selector, on one NUMA node",
            claiming("four"),
        ),
        ("a static volume", mounting("local")),
        ("a volume to provision", mounting("made")),
    ] {
        let pod = parse(plain_pod("plain").with(patch));
        let started = Instant::now();
        default.filter(&pod, NODES);
        let first = micros(started.elapsed());
        let [time, base] = medians([&mut || default.filter(&pod, NODES), &mut || {
            without.filter(&plain, NODES)
        }])
        .map(micros);
        println!(
            "| {label} | {first:.0} µs | {time:.0} µs | {:.2} |",
            time / base
        );
    }
    println!(
        "\nThe plain pod of the last column is judged without the storage and device plugins."
    );
}
