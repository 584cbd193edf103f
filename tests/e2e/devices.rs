//! Pods with ResourceClaims. On a release without resource.k8s.io/v1, the same pods must simply be bound.

use std::collections::BTreeSet;

use lab::claims::{claiming, claiming_from, gpu_claim, gpu_class, gpu_template, gpus, holding};
use lab::{Api, ControlPlane, name_of, node, node_of, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{Direct, setup};

const MODES: [&str; 2] = ["advise", "decide"];

/// Creates the objects where the release has their API, and says whether it has.
fn create_if_served(api: &Api, objects: impl IntoIterator<Item = Value>) -> bool {
    let is_served = crate::support::serves_devices(api);
    if is_served {
        api.create_all(objects);
    }
    is_served
}

/// Each allocated device as its pool and name, with the pod for which it is reserved.
fn allocations(api: &Api) -> Vec<(String, String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut all = Vec::new();
    for claim in api.list("/apis/resource.k8s.io/v1/resourceclaims") {
        let status = &claim["status"];
        for result in status["allocation"]["devices"]["results"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let pod = text(&status["reservedFor"][0]["name"]);
            all.push((text(&result["pool"]), text(&result["device"]), pod));
        }
    }
    all
}

#[test]
fn pods_get_their_devices_until_none_are_left() {
    for mode in MODES {
        let plane = ControlPlane::start();
        let api = plane.api.clone();
        let _controller = plane.controller_manager(&["resourceclaim-controller", "namespace"]);
        api.create_all(["bare", "small", "large"].map(node));
        let is_served = create_if_served(
            &api,
            [
                gpu_class(),
                gpus("small", 2),
                gpus("large", 4),
                gpu_template("pair", 2),
                gpu_claim("named", &[json!({"count": 2})]),
            ],
        );
        let stack = setup(mode).start_on(plane);

        let pods = api.create_all([
            pod("first").with(claiming_from("pair")),
            pod("second").with(claiming_from("pair")),
            pod("third").with(claiming("named")),
        ]);
        for pod in &pods {
            api.wait_bound(name_of(pod));
        }
        wait_for("the binds to be counted", || {
            stack.nodesift.requests("bind") >= 3
        });
        assert_eq!(stack.nodesift.requests("bind"), 3, "{mode}");

        api.create(pod("late").with(claiming_from("pair")));
        if !is_served {
            api.wait_bound("late");
            let log = stack.nodesift.process.log();
            assert_eq!(log.matches("ResourceSlice").count(), 1, "{log}");
            continue;
        }
        let held = allocations(&api);
        let distinct: BTreeSet<_> = held.iter().map(|(pool, name, _)| (pool, name)).collect();
        assert_eq!((held.len(), distinct.len()), (6, 6), "{held:?}");
        for (pool, _, pod) in &held {
            assert_eq!(node_of(&api.pod(pod).unwrap()), Some(&**pool), "{mode}");
        }
        wait_for("both to agree that no devices are left", || {
            let late = api.pod("late").unwrap();
            let reply = stack.nodesift.filter(&late, &["small", "large"]);
            let reason = "cannot allocate all claims";
            late["status"]["conditions"].to_string().contains(reason)
                && reply["FailedAndUnresolvableNodes"] == json!({"small": reason, "large": reason})
        });
    }
}

/// No reservation covers these binds, and each pod's claim holds all that its node has.
#[test]
fn a_bind_does_not_trip_over_the_pods_own_new_allocation() {
    for mode in MODES {
        let plane = ControlPlane::start();
        let api = plane.api.clone();
        let names = ["seen", "unseen"];
        let claim = |name| gpu_claim(name, &[json!({"count": 2})]);
        api.create_all(names.map(node));
        let objects = names
            .into_iter()
            .flat_map(|name| [gpus(name, 2), claim(name)]);
        let is_served = create_if_served(&api, objects.chain([gpu_class(), claim("rival")]));
        let direct = Direct::start_on(plane, mode, &[]);

        for name in names {
            let pod_with = |claim| pod(claim).with(claiming(claim));
            let own = api.create(pod_with(name));
            if name == "unseen" {
                direct.proxy.hold("resourceclaims");
            }
            if is_served {
                api.patch_status(&claim(name), holding(name, 2));
            }
            if is_served && name == "seen" {
                let rival = pod_with("rival").into();
                wait_for("the devices to be taken", || !direct.fits(&rival, name));
            }
            assert_eq!(direct.nodesift.bind(&own, name), Ok(()), "{mode}, {name}");
            assert_eq!(direct.node_of(&own).unwrap(), name);
        }
    }
}

#[test]
fn a_selector_that_only_go_can_evaluate_is_left_to_kube_scheduler() {
    let plane = ControlPlane::start();
    plane.api.create_all(["bare", "node"].map(node));
    let selector = json!({"cel": {"expression": r"device.driver.matches(r'^[\w-.]+$')"}});
    let claim = gpu_claim("picky", &[json!({"selectors": [selector]})]);
    let is_served = create_if_served(&plane.api, [gpu_class(), gpus("node", 1), claim]);
    let stack = setup("decide").start_on(plane);
    stack.api.create(pod("trainer").with(claiming("picky")));
    assert!(stack.api.wait_bound("trainer") == "node" || !is_served);
}
