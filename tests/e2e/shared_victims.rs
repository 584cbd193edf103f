//! A victim that both nodesift and kube-scheduler choose. nodesift takes its DisruptionTarget
//! condition off when its own delete fails, which must not leave kube-scheduler's without one.

use std::thread::sleep;
use std::time::Duration;

use lab::{
    Api, ControlPlane, Fault, HOSTNAME, Proxy, Request, Setup, Stack, condition, holds_for, node,
    pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{
    A_WHILE, BINARY, Evictions, config_with, forbid_deleting, is_deletion, setup,
};

/// Longer than nodesift waits for an answer to its own delete.
const SCHEDULERS_DELETE_TAKES: Duration = Duration::from_secs(6);

/// One node with the pod `victim`. Each program reaches the API server through a proxy of its own.
struct Race {
    stack: Stack,
    schedulers_proxy: Proxy,
    evictions: Evictions,
    node: Value,
}

fn on_deletion(fault: Fault) -> impl Fn(&Request) -> Fault {
    move |request| match is_deletion(request) {
        true => fault,
        false => Fault::None,
    }
}

/// kube-scheduler preempts for this one, since it lacks room.
fn large() -> lab::Pod {
    pod("large").priority(10).request("cpu", "4")
}

impl Race {
    fn start() -> Self {
        Self::with(setup("decide"))
    }

    fn with(setup: Setup) -> Self {
        let plane = ControlPlane::start();
        plane.priority_classes(&[10, 20]);
        let node = plane.api.create(node("node"));
        let victim = pod("victim").label("app", "noisy").request("cpu", "1");
        plane.api.create(victim.on("node"));
        let schedulers_proxy = Proxy::start(&plane.api);
        schedulers_proxy.inject(on_deletion(Fault::Delay(SCHEDULERS_DELETE_TAKES)));
        let (kubeconfig, json) = (schedulers_proxy.kubeconfig(), "application/json");
        let connection = json!({"kubeconfig": kubeconfig, "contentType": json});
        let stack = (setup.proxied().args(&["--bind-timeout", "3s"]))
            .edit_scheduler(|config| config["clientConnection"] = connection)
            .start_on(plane);
        Self {
            evictions: Evictions::record(&stack.api),
            stack,
            schedulers_proxy,
            node,
        }
    }

    /// Has nodesift mark the victim and send a delete that never arrives, for a pod that then goes.
    fn begin_a_futile_eviction(&self) {
        let (api, proxy) = (&self.stack.api, self.stack.proxy());
        proxy.inject(on_deletion(Fault::Swallow));
        let shy = api.create(pod("shy").priority(20).anti_affinity(HOSTNAME, "noisy"));
        wait_for("nodesift's delete", || {
            proxy.requests().iter().any(is_deletion)
        });
        proxy.heal();
        api.delete(&shy);
    }

    fn is_marked(&self) -> bool {
        condition(&self.stack.api.pod("victim").unwrap(), "DisruptionTarget").is_some()
    }

    #[track_caller]
    fn assert_evicted_with_its_condition(&self) {
        wait_for("the eviction", || self.evictions.names().contains("victim"));
        let victim = self.evictions.pod("victim");
        let mark = condition(&victim, "DisruptionTarget");
        assert_eq!(mark.map(|it| &it["status"]), Some(&json!("True")));
    }
}

#[test]
fn a_victim_keeps_its_condition_while_kube_schedulers_delete_is_on_its_way() {
    let race = Race::start();
    race.stack.api.create(large());
    wait_for("kube-scheduler's delete", || {
        race.schedulers_proxy.requests().iter().any(is_deletion)
    });
    race.begin_a_futile_eviction();
    race.assert_evicted_with_its_condition();
}

#[test]
fn a_victim_that_nodesift_has_marked_goes_with_its_condition() {
    let race = Race::start();
    race.begin_a_futile_eviction();
    race.stack.api.create(large());
    race.assert_evicted_with_its_condition();
}

#[test]
fn a_victim_that_kube_scheduler_still_takes_for_marked_goes_with_its_condition() {
    preempt_on_a_stale_cache(Race::start());
}

/// nodesift cannot evict in kube-scheduler's stead if its profile lacks one of the default filters.
fn where_only_kube_scheduler_evicts() -> Setup {
    let plugins = json!({"multiPoint": {"disabled": [{"name": "VolumeZone"}]}});
    Setup::new(
        BINARY,
        json!({"mode": "decide", "profiles": [{"plugins": plugins}]}),
    )
}

#[test]
fn such_a_victim_is_marked_afresh_if_only_kube_scheduler_can_evict_it() {
    preempt_on_a_stale_cache(Race::with(where_only_kube_scheduler_evicts()));
}

#[test]
fn a_proposed_node_is_not_turned_down_for_a_label_that_nodesift_has_yet_to_see() {
    let race = Race::with(where_only_kube_scheduler_evicts());
    let (api, proxy) = (&race.stack.api, race.stack.proxy());
    api.create(large().with(json!({"spec": {"nodeSelector": {"open": "yes"}}})));
    api.wait_unscheduled("large");
    proxy.hold_watch("nodes");
    api.patch(&race.node, json!({"metadata": {"labels": {"open": "yes"}}}));
    wait_for("nodesift to read the node", || {
        (proxy.requests().iter())
            .any(|it| it.path.contains("/nodes") && it.path.contains("metadata.name"))
    });
    proxy.heal();
    race.assert_evicted_with_its_condition();
}

fn preempt_on_a_stale_cache(race: Race) {
    let api = &race.stack.api;
    api.create(large().with(json!({"spec": {"nodeSelector": {"open": "yes"}}})));
    api.wait_unscheduled("large");
    race.begin_a_futile_eviction();
    // Time for kube-scheduler to see the mark.
    sleep(A_WHILE / 2);
    race.schedulers_proxy.hold_watch("pods");
    wait_for("the mark to be cleared", || !race.is_marked());
    api.patch(&race.node, json!({"metadata": {"labels": {"open": "yes"}}}));
    race.assert_evicted_with_its_condition();
}

#[test]
fn a_new_process_leaves_the_condition_on_kube_schedulers_victim() {
    let mut race = Race::start();
    race.stack.api.create(large());
    wait_for("kube-scheduler's delete", || {
        race.schedulers_proxy.requests().iter().any(is_deletion)
    });
    race.stack.nodesift.restart();
    race.assert_evicted_with_its_condition();
}

fn mark_as_another(api: &Api, reason: &str) {
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "other"});
    api.patch_status(&api.pod("victim").unwrap(), json!({"conditions": [mark]}));
}

impl Race {
    #[track_caller]
    fn assert_mark_outlasts_the_futile_eviction(&self) {
        wait_for("nodesift to read the victim after its delete", || {
            let requests = self.stack.proxy().requests();
            let mut later = requests.iter().skip_while(|it| !is_deletion(it));
            later.any(|it| it.method == "GET" && it.path.contains("/pods/victim"))
        });
        holds_for(A_WHILE, "the mark to stay", || self.is_marked());
    }
}

#[test]
fn the_mark_of_another_scheduler_or_of_a_drain_outlasts_nodesifts_futile_eviction() {
    for reason in ["PreemptionByScheduler", "EvictionByEvictionAPI"] {
        let race = Race::start();
        mark_as_another(&race.stack.api, reason);
        race.begin_a_futile_eviction();
        race.assert_mark_outlasts_the_futile_eviction();
    }
}

#[test]
fn so_does_a_mark_that_another_sets_after_nodesifts_dry_run() {
    let race = Race::start();
    let (api, proxy) = (&race.stack.api, race.stack.proxy());
    let is_own_mark = |request: &Request| request.body.contains("by nodesift");
    proxy.inject(move |request| match is_own_mark(request) {
        true => Fault::Delay(Duration::from_secs(1)),
        false => on_deletion(Fault::Refuse(403))(request),
    });
    api.create(pod("shy").priority(20).anti_affinity(HOSTNAME, "noisy"));
    wait_for("nodesift's mark to be on its way", || {
        proxy.requests().iter().any(is_own_mark)
    });
    mark_as_another(api, "PreemptionByScheduler");
    race.assert_mark_outlasts_the_futile_eviction();
}

#[test]
fn a_pod_whose_preempt_call_times_out_on_a_hung_nodesift_gets_its_victim_afterwards() {
    let race = Race::start();
    race.stack.nodesift.process.signal("STOP");
    race.stack.api.create(large());
    race.stack.api.wait_unscheduled("large");
    race.stack.nodesift.process.signal("CONT");
    race.assert_evicted_with_its_condition();
}

#[test]
fn a_pod_that_comes_while_nodesift_is_down_gets_its_victim_from_the_next_process() {
    let mut race = Race::start();
    race.stack.nodesift.process.kill();
    race.stack.api.create(large());
    race.stack.api.wait_unscheduled("large");
    race.stack.nodesift.restart();
    race.assert_evicted_with_its_condition();
}

#[test]
fn kube_scheduler_is_given_no_group_with_a_member_that_cannot_be_deleted() {
    // With either of these disabled, only kube-scheduler evicts.
    for disabled in ["VolumeZone", "DefaultPreemption"] {
        let plane = ControlPlane::start();
        plane.priority_classes(&[5, 10]);
        forbid_deleting(&plane.api, "locked");
        let member = |name| pod(name).request("cpu", "2").member_of("g", 2).on("a");
        plane.api.create_all([node("a"), node("b")]);
        plane.api.create_all([
            member("m0"),
            member("m1").label("locked", "yes"),
            pod("dearer").priority(5).request("cpu", "4").on("b"),
        ]);
        let mut config = config_with("decide", "Coscheduling", json!({}));
        config["profiles"][0]["plugins"]["multiPoint"]["disabled"] = json!([{"name": disabled}]);
        let stack = Setup::new(BINARY, config).start_on(plane);
        let evictions = Evictions::record(&stack.api);
        stack.api.create(large());
        wait_for("an eviction", || !evictions.names().is_empty());
        assert_eq!(Vec::from_iter(evictions.names()), ["dearer"], "{disabled}");
    }
}
