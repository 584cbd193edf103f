//! Groups against other pods: keeping room, evicting, and being evicted.

use lab::{Fault, Kubelet};

use super::*;
use crate::support::Evictions;

fn small(index: usize) -> Pod {
    pod(&format!("small-{index}"))
        .label("app", "small")
        .limit(GPU, "4")
}

#[test]
fn a_stream_of_small_pods_does_not_starve_a_large_group() {
    for mode in MODES {
        let stack = Setup::new(BINARY, config(mode, json!({"keepRoomAfter": "1s"})))
            .start_on(plane_with(&[4]));
        let api = &stack.api;
        api.create_all(members("never", 5));
        wait_event(api, "PodGroupWaiting");
        let first = api.create_all((0..8).map(small));
        wait_whole(api, "small", 8);
        api.create_all(members("large", 4));
        wait_for("room to be kept", || {
            stack
                .nodesift
                .metrics()
                .value("nodesift_groups_keeping_room")
                == 1.0
        });
        for (index, pod) in first.iter().enumerate() {
            api.create(small(8 + index));
            api.wait_unscheduled(&format!("small-{}", 8 + index));
            api.delete(pod);
        }
        wait_whole(api, "large", 4);
        assert_eq!(nodes_of(api, "small"), [""; 0]);
    }
}

#[test]
fn a_group_evicts_only_if_all_of_it_can_start_and_only_what_it_needs() {
    for mode in MODES {
        let plane = plane_with(&[4, 4]);
        let api = plane.api.clone();
        api.create_all(
            ["r1-0", "r1-1", "r1-2", "r2-0", "r2-1"].map(|it| worker(&format!("low-{it}")).on(it)),
        );
        api.create_all(["r1-3"].map(|it| worker("high").priority(100).on(it)));
        let _kubelet = Kubelet::start(&api, Duration::ZERO, Duration::from_secs(1));
        let stack = Setup::new(BINARY, config(mode, json!({}))).start_on(plane);
        let evictions = Evictions::record(&api);
        api.create_all(members("huge", 5).map(|it| it.priority(10).annotation(REQUIRED, RACK)));
        wait_reason(&api, "huge", "does not fit as a whole");
        assert_holds_nothing(&stack, "huge");
        evictions.assert_exactly(&[]);

        api.create_all(members("a", 4).map(|it| it.priority(10).annotation(REQUIRED, RACK)));
        assert_eq!(wait_whole(&api, "a", 4), ["r2"]);
        evictions.assert_exactly(&["low-r2-0", "low-r2-1"]);
    }
}

#[test]
fn a_running_group_is_evicted_last_and_then_whole() {
    for mode in MODES {
        let stack = start(mode, &[4]);
        let api = &stack.api;
        let _kubelet = Kubelet::start(api, Duration::ZERO, Duration::ZERO);
        api.create_all(members("a", 3).chain([worker("single")]));
        api.wait_unbound(0);
        let evictions = Evictions::record(api);
        api.create(worker("first").priority(100));
        api.wait_bound("first");
        evictions.assert_exactly(&["single"]);
        api.create(worker("second").priority(100));
        api.wait_bound("second");
        evictions.assert_exactly(&["single", "a-0", "a-1", "a-2"]);
    }
}

#[test]
fn a_group_that_has_lost_a_member_goes_whole_although_deletes_fail() {
    let stack = start("decide", &[4]);
    let api = &stack.api;
    let _kubelet = Kubelet::start(api, Duration::ZERO, Duration::ZERO);
    api.create_all(members("a", 4));
    api.wait_unbound(0);
    let evictions = Evictions::record(api);
    stack.proxy().inject(|it| {
        let is_dry_run = it.path.contains("dryRun") || it.body.to_string().contains("dryRun");
        match it.method == "DELETE" && it.path.contains("/a-2") && !is_dry_run {
            true => Fault::Refuse(503),
            false => Fault::None,
        }
    });
    api.create(worker("urgent").priority(100));
    let unfinished = || (stack.nodesift.metrics()).value("nodesift_unfinished_evictions");
    wait_for("the metric to count the member", || unfinished() == 1.0);
    api.wait_bound("urgent");
    stack.proxy().heal();
    wait_for("the eviction to be finished", || unfinished() == 0.0);
    evictions.assert_exactly(&["a-0", "a-1", "a-2", "a-3"]);
}

#[test]
fn a_group_evicts_only_once_kube_scheduler_is_back() {
    let mut stack = start("decide", &[2]);
    let api = stack.api.clone();
    let _kubelet = Kubelet::start(&api, Duration::ZERO, Duration::ZERO);
    api.create_all(["one", "two"].map(worker));
    api.wait_unbound(0);
    let evictions = Evictions::record(&api);
    stack.scheduler.process.kill();
    api.create_all(members("a", 2).map(|it| it.priority(100)));
    holds_for(A_WHILE, "nobody to be evicted", || api.pods().len() == 4);
    stack.scheduler.process.restart();
    wait_whole(&api, "a", 2);
    evictions.assert_exactly(&["one", "two"]);
}
