//! A victim that both nodesift and kube-scheduler choose. nodesift takes its DisruptionTarget
//! condition off when its own delete fails, which must not leave kube-scheduler's without one.

use std::thread::sleep;
use std::time::Duration;

use lab::{
    ControlPlane, Fault, HOSTNAME, Proxy, Request, Setup, Stack, condition, holds_for, node, pod,
    wait_for,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, Evictions, is_deletion, setup};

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
#[test]
fn such_a_victim_is_marked_afresh_if_only_kube_scheduler_can_evict_it() {
    let plugins = json!({"multiPoint": {"disabled": [{"name": "VolumeZone"}]}});
    let config = json!({"mode": "decide", "profiles": [{"plugins": plugins}]});
    preempt_on_a_stale_cache(Race::with(Setup::new(BINARY, config)));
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

#[test]
fn a_mark_of_a_scheduler_that_does_not_ask_nodesift_outlasts_nodesifts_futile_eviction() {
    let race = Race::start();
    let (api, proxy) = (&race.stack.api, race.stack.proxy());
    let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "other: preempting"});
    api.patch_status(&api.pod("victim").unwrap(), json!({"conditions": [mark]}));
    race.begin_a_futile_eviction();
    wait_for("nodesift to read the victim after its delete", || {
        let requests = proxy.requests();
        let mut later = requests.iter().skip_while(|it| !is_deletion(it));
        later.any(|it| it.method == "GET" && it.path.contains("/pods/victim"))
    });
    holds_for(A_WHILE, "the mark to stay", || race.is_marked());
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
