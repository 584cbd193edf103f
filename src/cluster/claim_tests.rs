//! The storage and device indexes, kept current event by event, against ones built afresh.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use lab::claims::{
    DISK_DRIVER, capacity, claiming, csi_driver, csi_node, gpu_claim, gpu_class, gpus, holding,
    mounting, storage_class, volume, volume_claim, with,
};
use lab::{node, pod};
use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{Engine, Feed, Verdict};
use crate::model::{Kind, Object, Pod};

const NODES: [&str; 3] = ["a", "b", "c"];

fn object(json: &Value) -> Object {
    let kind = Kind::find("", json["kind"].as_str().unwrap()).unwrap();
    Object::from_json(kind, &json.to_string()).unwrap()
}

fn engine(objects: impl Iterator<Item = Object>) -> Engine {
    let settings = Config::from_value(&json!({})).unwrap().settings;
    let mut engine = Engine::new(settings, Feed::Snapshot);
    let one_pod = json!({"spec": {"accessModes": ["ReadWriteOncePod"]}});
    let odd = "device.attributes['gpu.example'].index % 2 == 1";
    let fixed = [
        storage_class("made"),
        with(
            storage_class("local"),
            json!({"provisioner": "kubernetes.io/no-provisioner"}),
        ),
        csi_driver(),
        gpu_class(),
        volume_claim("new", "made"),
        volume_claim("static", "local"),
        with(volume_claim("own", "made"), one_pod),
        gpu_claim(
            "odd",
            &[json!({"selectors": [{"cel": {"expression": odd}}]})],
        ),
        gpu_claim("all", &[json!({"allocationMode": "All"})]),
    ];
    let nodes = NODES.map(|name| node(name).into());
    for object in nodes.iter().chain(&fixed).map(object).chain(objects) {
        engine.apply(object, Timestamp::UNIX_EPOCH);
    }
    engine
}

/// From so few names that most objects replace an earlier one.
fn draw(rng: &mut fastrand::Rng) -> Value {
    let (node, name) = (NODES[rng.usize(..3)], format!("n{}", rng.usize(..4)));
    let named = |object| with(object, json!({"metadata": {"name": name}}));
    match rng.usize(..7) {
        0 => {
            let kept = rng
                .bool()
                .then(|| json!({"namespace": "default", "name": "static"}));
            let kept = kept.filter(|_| name == "n0");
            with(
                volume(&name, "local", node),
                json!({"spec": {"claimRef": kept}}),
            )
        }
        1 => named(capacity(node, "made", ["1Gi", "1Ti"][rng.usize(..2)])),
        2 => csi_node(node, DISK_DRIVER, rng.u32(..3)),
        3 => json!({"kind": "VolumeAttachment", "metadata": {"name": name}, "spec": {
            "attacher": DISK_DRIVER, "nodeName": node, "source": {"persistentVolumeName": name},
        }}),
        4 => pod(&name)
            .with(mounting(["own", "new"][rng.usize(..2)]))
            .on(node)
            .into(),
        5 => with(
            gpu_claim(&name, &[]),
            json!({"status": holding(node, rng.usize(..3))}),
        ),
        _ => {
            let mut slice = named(gpus(node, rng.usize(..4)));
            slice["spec"]["pool"]["generation"] = rng.u8(..3).into();
            if rng.usize(..4) == 0 {
                slice = with(slice, json!({"spec": {"nodeName": null, "allNodes": true}}));
            }
            slice
        }
    }
}

#[test]
fn any_history_gives_the_verdicts_of_its_last_state() {
    let patches =
        (["new", "static", "own"].map(mounting).into_iter()).chain(["odd", "all"].map(claiming));
    let parse = |patch| Pod::from_json(&Value::from(pod("probe").with(patch)).to_string());
    let probes: Vec<_> = patches
        .map(|patch| Arc::new(parse(patch).unwrap()))
        .collect();
    let verdicts = |engine: &mut Engine| -> Vec<_> {
        let judge = |pod| engine.filter(pod, &NODES, &[], Timestamp::UNIX_EPOCH).ok();
        probes.iter().map(judge).collect()
    };

    let mut rng = fastrand::Rng::with_seed(7);
    let (mut followed, mut state) = (engine(std::iter::empty()), HashMap::default());
    let mut outcomes = foldhash::HashSet::default();
    for step in 0..400 {
        let event = object(&draw(&mut rng));
        if rng.usize(..3) == 0 {
            followed.remove(&event.key, jiff::Timestamp::UNIX_EPOCH);
            state.remove(&event.key);
        } else {
            followed.apply(event.clone(), Timestamp::UNIX_EPOCH);
            state.insert(event.key.clone(), event);
        }
        let found = verdicts(&mut followed);
        assert_eq!(
            found,
            verdicts(&mut engine(state.values().cloned())),
            "step {step}"
        );
        for (probe, verdicts) in found.iter().enumerate() {
            outcomes.extend(
                verdicts
                    .iter()
                    .flatten()
                    .map(|it| (probe, *it == Verdict::Fits)),
            );
        }
    }
    assert_eq!(outcomes.len(), 2 * probes.len(), "{outcomes:?}");
}
