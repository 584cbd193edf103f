//! Pods with volumes, with the real volume controllers and the test as the provisioner.

use std::time::Duration;

use lab::claims::{
    bound_to, capacity, csi_driver, mounting, storage_class, volume, volume_claim, with,
};
use lab::{
    Api, ControlPlane, HOSTNAME, Kubelet, Nodesift, Scheduler, Setup, holds_for, name_of, node,
    node_of, object_path, pod, scheduler_config, uid_of, wait_for,
};
use serde_json::{Value, json};

use crate::support::{BINARY, Evictions, config_with, setup};

const MODES: [&str; 2] = ["advise", "decide"];
const CONTROLLERS: [&str; 2] = ["persistentvolume-binder", "ephemeral-volume"];

fn claim(api: &Api, name: &str) -> Option<Value> {
    api.find(&object_path(&volume_claim(name, "")))
}

fn wait_selected(api: &Api, name: &str) -> String {
    wait_for(&format!("a node to be selected for {name}"), || {
        let annotations = &claim(api, name)?["metadata"]["annotations"];
        Some(
            annotations["volume.kubernetes.io/selected-node"]
                .as_str()?
                .to_owned(),
        )
    })
}

/// Makes a volume on the node that kube-scheduler selects, and returns that node.
fn provision(api: &Api, name: &str) -> String {
    let node = wait_selected(api, name);
    let uid = uid_of(&claim(api, name).unwrap()).to_owned();
    let reference = json!({"namespace": "default", "name": name, "uid": uid});
    let made = volume(&format!("for-{name}"), "made", &node);
    api.create(with(made, json!({"spec": {"claimRef": reference}})));
    node
}

fn bound_volume(api: &Api, name: &str) -> String {
    wait_for(&format!("{name} to be bound"), || {
        let claim = claim(api, name).filter(|claim| claim["status"]["phase"] == "Bound")?;
        Some(claim["spec"]["volumeName"].as_str()?.to_owned())
    })
}

fn one_db_per_node(mode: &str) -> Value {
    let rule =
        json!({"selector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME, "max": 1});
    config_with(mode, "PodLimit", json!({"rules": [rule]}))
}

#[test]
fn volumes_that_wait_for_their_pod_are_bound_on_its_node() {
    for mode in MODES {
        let plane = ControlPlane::start();
        let (api, _controllers) = (plane.api.clone(), plane.controller_manager(&CONTROLLERS));
        api.create_all(["bare", "disk", "roomy"].map(node));
        api.create_all([
            with(
                storage_class("local"),
                json!({"provisioner": "kubernetes.io/no-provisioner"}),
            ),
            storage_class("made"),
            csi_driver(),
            capacity("roomy", "made", "100Gi"),
            capacity("disk", "made", "1Gi"),
            volume("static", "local", "disk"),
            volume_claim("existing", "local"),
            volume_claim("new", "made"),
        ]);
        let stack = setup(mode).start_on(plane);

        let template = json!({"spec": volume_claim("", "made")["spec"]});
        let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}});
        api.create_all([
            pod("reader").with(mounting("existing")),
            pod("writer").with(mounting("new")),
            pod("job").with(json!({"spec": {"volumes": [scratch]}})),
        ]);
        assert_eq!(api.wait_bound("reader"), "disk", "{mode}");
        assert_eq!(bound_volume(&api, "existing"), "static");
        for (pod, claim) in [("writer", "new"), ("job", "job-scratch")] {
            assert_eq!(provision(&api, claim), "roomy", "{mode}");
            assert_eq!(api.wait_bound(pod), "roomy", "{mode}");
            assert_eq!(bound_volume(&api, claim), format!("for-{claim}"));
        }
        wait_for("the binds to be counted", || {
            stack.nodesift.requests("bind") >= 3
        });
        assert_eq!(stack.nodesift.requests("bind"), 3, "{mode}");
    }
}

/// The restart loses the reservation, so the bind is checked: against a cache that has seen the
/// room go, but not the volume, or not the binding.
#[test]
fn a_bind_does_not_trip_over_the_pods_own_new_volume() {
    for mode in MODES {
        let plane = ControlPlane::start();
        let (api, _controllers) = (plane.api.clone(), plane.controller_manager(&CONTROLLERS));
        api.create_all([node("node").into(), storage_class("made"), csi_driver()]);
        let room = api.create(capacity("node", "made", "10Gi"));
        let mut stack = setup(mode).proxied().start_on(plane);
        let rival = pod("rival").with(mounting("rival")).into();
        api.create(volume_claim("rival", "made"));

        for held in ["persistentvolumes", "persistentvolumeclaims"] {
            api.patch(&room, json!({"capacity": "10Gi"}));
            api.create(volume_claim(held, "made"));
            api.create(pod(held).with(mounting(held)));
            wait_selected(&api, held);
            stack.nodesift.restart();
            stack.proxy().hold(held);
            stack.proxy().hold("persistentvolumes");
            api.patch(&room, json!({"capacity": "0"}));
            wait_for("the cache to see the room go", || {
                stack.nodesift.filter(&rival, &["node"])["NodeNames"] != json!(["node"])
            });

            provision(&api, held);
            assert_eq!(api.wait_bound(held), "node");
            wait_for("the bind to be counted", || {
                stack.nodesift.requests("bind") > 0
            });
            assert_eq!(stack.nodesift.requests("bind"), 1, "{mode}, {held}");
            let bound = api.pod(held).unwrap();
            if held == "persistentvolumes" {
                let reply = stack.nodesift.filter(&bound, &["node"]);
                assert!(!reply.to_string().contains("not found"), "{reply}");
            }
            stack.proxy().heal();
        }
    }
}

#[test]
fn a_pod_whose_claim_the_cache_sees_late_is_woken() {
    let plane = ControlPlane::start();
    plane
        .api
        .create_all([node("node").into(), volume("disk", "local", "node")]);
    let stack = setup("decide").proxied().start_on(plane);
    stack.proxy().hold("persistentvolumeclaims");
    stack
        .api
        .create(with(volume_claim("data", "local"), bound_to("disk")));
    stack.api.create(pod("db").with(mounting("data")));
    wait_for("nodesift to reject it", || {
        stack.nodesift.requests("filter") > 0
    });
    assert_eq!(node_of(&stack.api.pod("db").unwrap()), None);
    stack.proxy().heal();
    assert_eq!(stack.api.wait_bound("db"), "node");
}

/// The volume takes longer than the 30 s that a plain pod's reservation lasts.
/// Both modes share one control plane and that wait, each with its own node and scheduler name.
#[test]
fn a_pod_under_a_policy_keeps_its_room_while_its_volume_is_slow_to_come() {
    let plane = ControlPlane::start();
    let (api, _controllers) = (&plane.api, plane.controller_manager(&CONTROLLERS));
    api.create(storage_class("made"));
    let db = |name: &str, mode: &str| {
        let spec = json!({"schedulerName": mode, "nodeSelector": {HOSTNAME: mode}});
        pod(&format!("{name}-{mode}"))
            .label("app", "db")
            .with(json!({"spec": spec}))
    };
    let _programs = MODES.map(|mode| {
        api.create_all([node(mode).into(), volume_claim(mode, "made")]);
        let mut config = one_db_per_node(mode);
        config["profiles"][0]["schedulerName"] = mode.into();
        let source = format!("--kubeconfig={}", plane.kubeconfig().display());
        let nodesift = Nodesift::start(BINARY, &config, &[source]);
        let scheduler = Scheduler::start(&plane, scheduler_config(BINARY, &config, nodesift.url()));
        api.create(db("slow", mode).with(mounting(mode)));
        wait_selected(api, mode);
        api.create(db("rival", mode));
        (nodesift, scheduler)
    });

    let bound = || {
        let pods = api.pods().into_iter().filter(|pod| node_of(pod).is_some());
        pods.map(|pod| name_of(&pod).to_owned()).collect::<Vec<_>>()
    };
    holds_for(Duration::from_secs(35), "no pod is bound", || {
        bound().is_empty()
    });
    for mode in MODES {
        provision(api, mode);
        assert_eq!(api.wait_bound(&format!("slow-{mode}")), mode);
        assert_eq!(bound_volume(api, mode), format!("for-{mode}"));
    }
    assert_eq!(bound(), ["slow-advise", "slow-decide"]);
}

#[test]
fn eviction_chooses_the_node_that_has_the_pods_disk() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[1, 5, 100]);
    let db = |name: &str, priority| pod(name).label("app", "db").priority(priority);
    plane.api.create_all(["bare", "disk"].map(node));
    plane.api.create_all([
        db("cheap", 1).on("bare").into(),
        db("costly", 5).on("disk").into(),
        volume("disk", "local", "disk"),
        with(volume_claim("data", "local"), bound_to("disk")),
    ]);
    let stack = Setup::new(BINARY, one_db_per_node("advise")).start_on(plane);
    let _kubelet = Kubelet::start(&stack.api, Duration::ZERO, Duration::ZERO);
    let evictions = Evictions::record(&stack.api);

    stack.api.create(db("urgent", 100).with(mounting("data")));
    assert_eq!(stack.api.wait_bound("urgent"), "disk");
    evictions.assert_exactly(&["costly"]);
}

#[test]
fn after_a_restart_a_batch_leaves_the_room_of_a_pod_whose_volume_is_being_made() {
    let plane = ControlPlane::start();
    let (api, _controllers) = (plane.api.clone(), plane.controller_manager(&CONTROLLERS));
    api.create_all([
        node("node").into(),
        storage_class("made"),
        volume_claim("data", "made"),
    ]);
    let mut stack = Setup::new(BINARY, json!({"mode": "decide", "batch": true})).start_on(plane);
    api.create(pod("db").request("cpu", "2").with(mounting("data")));
    wait_selected(&api, "data");
    stack.nodesift.restart();

    stack.scheduler.process.signal("STOP");
    api.create_all((0..20).map(|index| pod(&format!("web-{index}")).request("cpu", "200m")));
    wait_for("the cache to have them", || {
        stack.nodesift.metrics().value("nodesift_cached_pods") == 21.0
    });
    stack.scheduler.process.signal("CONT");
    wait_for("a batch", || {
        stack
            .nodesift
            .metrics()
            .value("nodesift_batched_pods_total")
            > 0.0
    });
    provision(&api, "data");
    assert_eq!(api.wait_bound("db"), "node");
    api.wait_unbound(10);
}
