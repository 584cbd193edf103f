//! A group that is planned, and then meets a refusal, a failed bind or a restart.

use lab::Fault;

use super::*;
use crate::support::{bindings_sent, is_binding};

/// A rule that only kube-scheduler has.
fn shunning(names: &'static [&str]) -> impl FnOnce(&mut Value) {
    move |config| {
        let term = json!({"matchExpressions": [{"key": lab::HOSTNAME, "operator": "NotIn", "values": names}]});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        lab::push(
            &mut config["profiles"][0]["pluginConfig"],
            json!({"name": "NodeAffinity", "args": {"addedAffinity": affinity}}),
        );
    }
}

#[test]
fn a_declined_node_moves_one_member_or_the_whole_group() {
    for mode in MODES {
        let setup =
            Setup::new(BINARY, config(mode, json!({}))).edit_scheduler(shunning(&["r1-0", "r2-0"]));
        let stack = setup.start_on(plane_with(&[3, 4]));
        stack
            .api
            .create_all(members("a", 3).map(|it| it.annotation(REQUIRED, RACK)));
        assert_eq!(wait_whole(&stack.api, "a", 3), ["r2"]);
    }
}

/// The last member finds no node at all, so no filter call tells of it. It selects the shunned node,
/// or an early attempt could find another, and nodesift would take a minute longer to give up.
#[test]
fn no_member_is_bound_while_kube_scheduler_declines_one() {
    for mode in MODES {
        // So that the group does not take the room again while the test looks.
        let timers = json!({"podGroupBackoffSeconds": 600});
        let setup = Setup::new(BINARY, config(mode, timers)).edit_scheduler(shunning(&["r1-2"]));
        let stack = setup.proxied().start_on(plane_with(&[3]));
        let shunned = json!({"spec": {"nodeSelector": {lab::HOSTNAME: "r1-2"}}});
        stack.api.create_all([
            member("a", 0, 3),
            member("a", 1, 3),
            member("a", 2, 3).with(shunned),
        ]);
        assert_gives_its_room_up(&stack);
    }
}

/// Its time runs out while kube-scheduler waits in the held binds, and makes no call.
#[test]
fn a_group_with_little_patience_backs_off_too() {
    let timers = json!({"permitWaitingTimeSeconds": 10, "podGroupBackoffSeconds": 600});
    let setup = Setup::new(BINARY, config("decide", timers)).edit_scheduler(shunning(&["r1-2"]));
    let stack = setup.proxied().start_on(plane_with(&[3]));
    stack.api.create(member("a", 2, 3));
    stack.api.wait_unscheduled("a-2");
    stack.api.create_all(members("a", 3).take(2));
    assert_gives_its_room_up(&stack);
}

#[track_caller]
fn assert_gives_its_room_up(stack: &Stack) {
    wait_for("the plan to be given up", || {
        (stack.nodesift.metrics()).value("nodesift_group_releases_total") > 0.0
    });
    assert_holds_nothing(stack, "a");
    assert_eq!(bindings_sent(stack.proxy()), 0);
    stack.api.create(worker("single"));
    stack.api.wait_bound("single");
}

#[test]
fn a_failed_bind_keeps_its_room_and_is_reported_until_it_succeeds() {
    for mode in MODES {
        let stack = start(mode, &[4]);
        stack.proxy().inject(|it| {
            if is_binding(it) && it.path.contains("/a-2/") {
                Fault::Refuse(403)
            } else {
                Fault::None
            }
        });
        stack.api.create_all(members("a", 4));
        wait_whole(&stack.api, "a", 3);
        stack.api.create(worker("rival"));
        assert!(wait_event(&stack.api, "PodGroupPartlyBound").contains("default/a"));
        assert_eq!(
            stack
                .nodesift
                .metrics()
                .value("nodesift_partly_bound_groups"),
            1.0
        );
        stack.proxy().heal();
        wait_whole(&stack.api, "a", 4);
        assert_eq!(
            stack
                .nodesift
                .metrics()
                .value("nodesift_partly_bound_groups"),
            0.0
        );
    }
}

fn half_bound(mode: &str) -> Stack {
    let mut stack = start(mode, &[8, 6]);
    // By name and not by count, since a Binding that meets a conflict is sent again.
    stack.proxy().inject(|it| {
        let is_lost = ["/a-3/", "/a-4/", "/a-5/"].map(|name| it.path.contains(name));
        if is_binding(it) && is_lost.contains(&true) {
            Fault::Swallow
        } else {
            Fault::None
        }
    });
    stack
        .api
        .create_all(members("a", 6).map(|it| it.annotation(REQUIRED, RACK)));
    wait_whole(&stack.api, "a", 3);
    stack.nodesift.process.kill();
    stack.proxy().heal();
    stack
}

#[test]
fn a_restart_between_binds_ends_with_the_whole_group_ahead_of_rivals() {
    for mode in MODES {
        let mut stack = half_bound(mode);
        stack
            .api
            .create_all((0..12).map(|index| worker(&format!("rival-{index}"))));
        stack.nodesift.restart();
        assert_eq!(wait_whole(&stack.api, "a", 6), ["r2"]);
    }
}

#[test]
fn a_group_that_cannot_be_completed_says_so() {
    let mut stack = half_bound("advise");
    let used = nodes_of(&stack.api, "a");
    let free = (0..6)
        .map(|index| format!("r2-{index}"))
        .find(|it| !used.contains(it));
    stack.api.create(worker("intruder").on(&free.unwrap()));
    stack.nodesift.restart();
    let note = wait_event(&stack.api, "PodGroupPartlyBound");
    assert!(note.contains("r2 has room for 0"), "{note}");
    assert_eq!(
        stack
            .nodesift
            .metrics()
            .value("nodesift_partly_bound_groups"),
        1.0
    );
    stack.api.delete(&stack.api.pod("intruder").unwrap());
    assert_eq!(wait_whole(&stack.api, "a", 6), ["r2"]);
}

#[test]
fn groups_that_race_for_the_same_nodes_are_never_bound_in_part() {
    for mode in MODES {
        let stack = start(mode, &[10]);
        let groups = ["a", "b", "c", "d", "e"];
        stack
            .api
            .create_all((0..4).flat_map(|index| groups.map(|group| member(group, index, 4))));
        let counts = || groups.map(|group| nodes_of(&stack.api, group).len());
        wait_for("two to run", || {
            counts().iter().filter(|it| **it == 4).count() == 2
        });
        holds_for(A_WHILE, "no more to be bound", || {
            counts().iter().sum::<usize>() == 8
        });
        assert_eq!(bindings_sent(stack.proxy()), 8);
    }
}
