//! Device classes, slices in pools, and claims, allocated or not.

use lab::{ZONE, name_of, push};
use serde_json::{Value, json};

use super::cluster::{make_easy_to_place, node_name};
use crate::case::{Case, uid_placeholder};
use crate::dice::Dice;

pub const GPU: &str = "gpu.example";
pub const NIC: &str = "nic.example";
pub const NUMA: &str = "topology.example/numa";

/// Each has a value on every device of its class, so that none fails by the order of pools.
const GPU_SELECTORS: [&str; 12] = [
    "device.attributes['gpu.example'].model == 'large'",
    "device.attributes['gpu.example'].model.startsWith('s')",
    "device.attributes['gpu.example'].model.matches('^(small|large)$')",
    "device.attributes['gpu.example'].?ecc.orValue(false)",
    "has(device.attributes['gpu.example'].ecc) && !device.attributes['gpu.example'].ecc",
    "'topology.example' in device.attributes",
    "cel.bind(t, device.attributes['topology.example'], !has(t.numa) || t.numa in [0, 2])",
    "device.capacity['gpu.example'].memory.compareTo(quantity('40Gi')) >= 0",
    "device.capacity['gpu.example'].memory.sub(quantity('20G')).isLessThan(quantity('0'))",
    "device.attributes['gpu.example'].firmware.isGreaterThan(semver('1.9.0'))",
    "device.attributes['gpu.example'].firmware.minor() == 9",
    "device.attributes['gpu.example'].exists(name, name.upperAscii() == 'ECC')",
];
const FAILING_SELECTOR: &str = "device.attributes['gpu.example'].absent == 1";

pub fn object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn selectors(expressions: &[&str]) -> Value {
    (expressions.iter())
        .map(|expression| json!({"cel": {"expression": expression}}))
        .collect()
}

pub fn selecting(field: &str, key: &str, value: &str) -> Value {
    json!({"nodeSelectorTerms": [{field: [{"key": key, "operator": "In", "values": [value]}]}]})
}

pub fn layer(dice: &Dice, case: &mut Case) {
    for namespace in case.of_kind("Namespace") {
        namespace["metadata"]["labels"]["resource.kubernetes.io/admin-access"] = "true".into();
    }
    let is_gpu = "device.driver == 'gpu.example'";
    let mut objects = Vec::from(
        [
            ("gpu", vec![is_gpu]),
            ("large-gpu", vec![is_gpu, GPU_SELECTORS[0]]),
            ("nic", vec!["device.driver == 'nic.example'"]),
            ("any", vec![]),
        ]
        .map(|(name, expressions)| {
            let spec = json!({"selectors": selectors(&expressions)});
            object("DeviceClass", json!({"name": name}), spec)
        }),
    );
    let nodes = case.of_kind("Node").count();
    let has_incomplete_pools = dice.chance(15);
    for node in (0..nodes).map(node_name) {
        for (driver, percent) in [(GPU, 85), (NIC, 50)] {
            if dice.chance(percent) {
                let is_complete = !has_incomplete_pools || dice.chance(90);
                let reach = ("nodeName", node.as_str().into());
                objects.extend(pool(dice, driver, &node, &reach, is_complete));
            }
        }
    }
    let in_zone = ("nodeSelector", selecting("matchExpressions", ZONE, "a"));
    for (name, reach) in [("zone-a", in_zone), ("fabric", ("allNodes", true.into()))] {
        if dice.chance(50) {
            objects.extend(pool(dice, NIC, name, &reach, true));
        }
    }
    for index in 0..2 * nodes {
        objects.push(allocated_claim(
            dice,
            &format!("held-{index}"),
            "default",
            nodes,
        ));
    }
    for probe in case.probes() {
        make_easy_to_place(dice, probe);
        for index in 0..dice.pick(&[1, 1, 1, 2, 2, 3]) {
            objects.push(add_claim(dice, probe, index, nodes));
        }
    }
    case.objects.extend(objects);
}

fn device(dice: &Dice, driver: &str, index: usize) -> Value {
    let numa = dice.pick(&[
        json!({"int": 0}),
        json!({"int": 0}),
        json!({"int": 1}),
        json!({"int": 2}),
        Value::Null,
    ]);
    let mut device = json!({"name": format!("dev-{index}"), "attributes": {NUMA: numa}});
    if driver == GPU {
        let attributes = &mut device["attributes"];
        attributes[dice.pick(&["model", "gpu.example/model"])] =
            json!({"string": dice.pick(&["small", "large", "large", "spare"])});
        attributes["firmware"] =
            json!({"version": dice.pick(&["1.9.0", "1.9.0+a", "1.10.2", "1.9.1-rc.1"])});
        attributes["ecc"] = dice.maybe(60, json!({"bool": dice.chance(60)}));
        device["capacity"] =
            json!({"memory": {"value": dice.pick(&["16Gi", "40G", "40Gi", "80Gi"])}});
    } else if dice.chance(15) {
        device["attributes"][NUMA] = json!({"string": "0"});
    }
    device
}

/// One or two slices, and at times one that is left from an earlier generation.
fn pool(
    dice: &Dice,
    driver: &str,
    name: &str,
    reach: &(&str, Value),
    is_complete: bool,
) -> Vec<Value> {
    let count = dice.pick(&[1, 1, 2]);
    let slice = |index: usize| {
        let generation = if index < count { 2 } else { 1 };
        let devices = dice.list(0..=if driver == GPU { 6 / count } else { 2 }, |place| {
            device(dice, driver, index % count + count * place)
        });
        let pool = json!({"name": name, "generation": generation, "resourceSliceCount": count + usize::from(!is_complete)});
        let spec = json!({"driver": driver, "pool": pool, reach.0: reach.1, "devices": devices});
        object(
            "ResourceSlice",
            json!({"name": format!("{name}-{index}.{driver}")}),
            spec,
        )
    };
    (0..count + usize::from(dice.chance(20)))
        .map(slice)
        .collect()
}

fn allocated_claim(dice: &Dice, name: &str, namespace: &str, nodes: usize) -> Value {
    let node = node_name(dice.number(0..=nodes - 1));
    let (driver, pool, reach) = match dice.number(1..=10) {
        1 => (NIC, "fabric", Value::Null),
        2 => (NIC, "zone-a", selecting("matchExpressions", ZONE, "a")),
        3 => (
            NIC,
            &*node,
            selecting("matchFields", "metadata.name", &node),
        ),
        _ => (
            GPU,
            &*node,
            selecting("matchFields", "metadata.name", &node),
        ),
    };
    let is_admin = dice.maybe(15, true);
    let request =
        json!({"name": "main", "exactly": {"deviceClassName": "any", "adminAccess": is_admin}});
    let metadata = json!({"name": name, "namespace": namespace});
    let mut claim = object(
        "ResourceClaim",
        metadata,
        json!({"devices": {"requests": [request]}}),
    );
    let result = json!({
        "request": "main", "driver": driver, "pool": pool,
        "device": format!("dev-{}", dice.number(0..=3)), "adminAccess": is_admin,
    });
    claim["status"] =
        json!({"allocation": {"devices": {"results": [result]}, "nodeSelector": reach}});
    claim
}

fn wish(dice: &Dice, may_want_all: bool) -> Value {
    let class = dice.pick(&["gpu", "gpu", "gpu", "gpu", "large-gpu", "nic", "any"]);
    let expressions = dice.some(
        0..=if class == "gpu" {
            dice.pick(&[1, 1, 2])
        } else {
            0
        },
        &GPU_SELECTORS,
    );
    let wants_all = may_want_all && dice.chance(20);
    json!({
        "deviceClassName": if dice.chance(1) { "absent" } else { class },
        "selectors": selectors(&expressions),
        "allocationMode": if wants_all { "All" } else { "ExactCount" },
        "count": (!wants_all).then(|| dice.pick(&[1, 1, 1, 1, 2, 2, 3])),
    })
}

fn wishes(dice: &Dice) -> Value {
    // Whether `All` with a constraint fails the attempt depends on the order of pools.
    let is_constrained = dice.chance(35);
    let mut names = Vec::new();
    let requests = dice.list(1..=dice.pick(&[1, 2, 3]), |index| {
        let name = format!("request-{index}");
        names.push(name.clone());
        if dice.chance(70) {
            let mut wish = wish(dice, !is_constrained);
            wish["adminAccess"] = dice.maybe(12, true);
            return json!({"name": name, "exactly": wish});
        }
        let alternatives = dice.list(1..=3, |place| {
            let mut wish = wish(dice, !is_constrained && place == 0);
            wish["name"] = format!("way-{place}").into();
            names.push(format!("{name}/way-{place}"));
            wish
        });
        json!({"name": name, "firstAvailable": alternatives})
    });
    let constraint = |_| {
        let attribute = dice.pick(&[NUMA, NUMA, "gpu.example/model", "gpu.example/firmware"]);
        let named = dice.some(1..=names.len().min(2), &names);
        json!({"matchAttribute": attribute, "requests": dice.maybe(50, named)})
    };
    json!({"requests": requests, "constraints": is_constrained.then(|| dice.list(1..=2, constraint))})
}

/// Gives the probe a claim, by name or from a template, and returns the claim.
fn add_claim(dice: &Dice, probe: &mut Value, index: usize, nodes: usize) -> Value {
    let namespace = probe["metadata"]["namespace"].as_str().unwrap().to_owned();
    let (entry, name) = (
        format!("claim-{index}"),
        format!("{}-{index}", name_of(probe)),
    );
    let alone = |wish: Value| json!({"requests": [{"name": "main", "exactly": wish}]});
    let devices = match dice.number(1..=100) {
        1..=2 => {
            alone(json!({"deviceClassName": "gpu", "selectors": selectors(&[FAILING_SELECTOR])}))
        }
        3 => alone(json!({"deviceClassName": "gpu", "count": 33})),
        _ => wishes(dice),
    };
    let mut claim = if dice.chance(12) {
        allocated_claim(dice, &name, &namespace, nodes)
    } else {
        let metadata = json!({"name": name, "namespace": namespace});
        object("ResourceClaim", metadata, json!({"devices": devices}))
    };
    let mut reference = json!({"name": entry, "resourceClaimName": name});
    if dice.chance(30) {
        claim["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "v1", "kind": "Pod", "name": name_of(probe), "controller": true,
            "uid": uid_placeholder("Pod", &namespace, name_of(probe)),
        }]);
        push(&mut probe["status"]["resourceClaimStatuses"], reference);
        reference = json!({"name": entry, "resourceClaimTemplateName": "template"});
    }
    push(&mut probe["spec"]["resourceClaims"], reference);
    claim
}
