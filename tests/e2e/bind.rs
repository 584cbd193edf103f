//! Binds that go wrong or come twice, and what becomes of their room.

use std::time::Duration;

use lab::{ControlPlane, Fault, holds_for, node, pod, wait_for, wait_within};
use serde_json::{Value, json};

use crate::support::{
    A_WHILE, BEFORE_EXPIRY, Direct, bindings_sent, is_binding, on_bindings, pods_per_node, setup,
};

const NODE: &str = "node";

fn filling_pod(name: &str) -> lab::Pod {
    pod(name).request("cpu", "4")
}

/// Two pods, and a node with room for one of them.
fn two_rivals(mode: &str, args: &[&str]) -> (Direct, [Value; 2]) {
    let plane = ControlPlane::start();
    plane.api.create_all([node(NODE), node("other")]);
    let pods = ["first", "rival"].map(|name| plane.api.create(filling_pod(name)));
    (Direct::start_on(plane, mode, args), pods)
}

#[test]
fn a_refused_bind_gives_the_room_back() {
    let (direct, [first, rival]) = two_rivals("decide", &[]);
    for code in [403, 404, 409, 422] {
        direct.proxy.inject(on_bindings(Fault::Refuse(code)));
        assert!(direct.fits(&first, NODE));
        assert!(!direct.fits(&rival, NODE));
        let error = direct.nodesift.bind(&first, NODE).unwrap_err();
        assert!(error.contains("refused by the proxy"), "{code}: {error}");
        wait_within(BEFORE_EXPIRY, "no reservation", || {
            direct.nodesift.reservations() == 0
        });
    }
    direct.proxy.heal();
    assert!(direct.fits(&rival, NODE));
    assert_eq!(direct.nodesift.bind(&rival, NODE), Ok(()));
    assert_eq!(direct.node_of(&first), None);
}

#[test]
fn a_bind_that_times_out_holds_the_room_until_it_is_settled() {
    let (direct, [first, rival]) = two_rivals("advise", &["--bind-timeout", "1s"]);
    assert!(direct.fits(&first, NODE));
    direct.proxy.inject(|request| {
        if is_binding(request) {
            Fault::Swallow
        } else {
            Fault::Refuse(500)
        }
    });
    direct.nodesift.bind(&first, NODE).unwrap_err();
    assert_eq!(bindings_sent(&direct.proxy), 1);

    // kube-scheduler now tries the pod again, which must not free the room either.
    direct.nodesift.filter(&first, &[NODE, "other"]);
    holds_for(A_WHILE, "the room is held", || !direct.fits(&rival, NODE));

    direct.proxy.heal();
    wait_for("the room to be free", || direct.fits(&rival, NODE));
    assert_eq!(direct.nodesift.reservations(), 0);
    assert_eq!(direct.nodesift.bind(&rival, NODE), Ok(()));
}

/// The proxy stands for one that delivers a request long after its client has given up.
#[test]
fn a_binding_that_arrives_after_its_room_was_freed_fails() {
    const LATE: Duration = Duration::from_secs(7);
    for is_killed in [false, true] {
        let (mut direct, [first, rival]) = two_rivals("decide", &["--bind-timeout", "1s"]);
        assert!(direct.fits(&first, NODE));
        direct
            .proxy
            .inject(|request| match request.method.as_str() {
                _ if is_binding(request) => Fault::Delay(LATE),
                _ => Fault::Refuse(503),
            });
        direct.nodesift.bind(&first, NODE).unwrap_err();
        if is_killed {
            direct.nodesift.process.kill();
        }
        direct.proxy.heal();
        if is_killed {
            direct.nodesift.restart();
        }
        wait_for("the room to be free", || direct.fits(&rival, NODE));
        assert_eq!(direct.nodesift.bind(&rival, NODE), Ok(()));
        holds_for(LATE, "the node has one pod", || {
            direct.node_of(&first).is_none()
        });
    }
}

#[test]
fn a_pod_that_was_written_to_since_its_filter_call_is_bound() {
    let (direct, [first, _]) = two_rivals("decide", &[]);
    assert!(direct.fits(&first, NODE));
    direct.proxy.hold("pods");
    (direct.api).patch(
        &first,
        json!({"metadata": {"annotations": {"note": "new"}}}),
    );
    assert_eq!(direct.nodesift.bind(&first, NODE), Ok(()));
    assert_eq!(
        (
            direct.node_of(&first).unwrap().as_str(),
            bindings_sent(&direct.proxy)
        ),
        (NODE, 2)
    );
}

#[test]
fn a_bind_whose_reply_is_lost_keeps_the_room() {
    let (direct, [first, rival]) = two_rivals("decide", &[]);
    assert!(direct.fits(&first, NODE));
    direct.proxy.hold("pods");
    direct.proxy.inject(on_bindings(Fault::LoseReply));
    // Either reply is right: nodesift may or may not have read the outcome by now.
    let _ = direct.nodesift.bind(&first, NODE);
    assert_eq!(direct.node_of(&first).unwrap(), NODE);
    holds_for(A_WHILE, "the room is taken", || !direct.fits(&rival, NODE));

    direct.proxy.heal();
    wait_within(BEFORE_EXPIRY, "no reservation", || {
        direct.nodesift.reservations() == 0
    });
    assert!(!direct.fits(&rival, NODE));
    assert_eq!(direct.nodesift.bind(&first, NODE), Ok(()));
}

#[test]
fn a_repeated_bind_succeeds_and_takes_no_more_room() {
    let (mut direct, [first, rival]) = two_rivals("advise", &[]);
    direct.proxy.hold("pods");
    for stage in ["before the watch shows it", "after that", "after a restart"] {
        assert_eq!(direct.nodesift.bind(&first, NODE), Ok(()), "{stage}");
        assert_eq!(direct.nodesift.bind(&first, NODE), Ok(()), "{stage}");
        assert!(direct.nodesift.bind(&first, "other").is_err(), "{stage}");
        assert!(!direct.fits(&rival, NODE), "{stage}");
        assert!(direct.fits(&rival, "other"), "{stage}");

        direct.proxy.heal();
        wait_within(BEFORE_EXPIRY, "no reservation", || {
            direct.nodesift.reservations() == 0
        });
        if stage == "after that" {
            direct.nodesift.restart();
        }
    }
    assert_eq!(direct.node_of(&first).unwrap(), NODE);
}

#[test]
fn a_pod_that_was_neither_filtered_nor_seen_is_checked_and_bound() {
    let (direct, _) = two_rivals("decide", &[]);
    direct.proxy.hold("pods");
    let [unseen, too_late] =
        ["unseen", "too-late"].map(|name| direct.api.create(filling_pod(name)));

    let mut namesake = unseen.clone();
    namesake["metadata"]["uid"] = json!("of-an-earlier-pod");
    direct.nodesift.bind(&namesake, NODE).unwrap_err();
    assert_eq!(direct.node_of(&unseen), None);

    assert_eq!(direct.nodesift.bind(&unseen, NODE), Ok(()));
    assert_eq!(direct.node_of(&unseen).unwrap(), NODE);

    let error = direct.nodesift.bind(&too_late, NODE).unwrap_err();
    assert!(error.contains("Insufficient cpu"), "{error}");
    assert_eq!(direct.node_of(&too_late), None);
}

#[test]
fn a_deleted_pod_leaves_no_reservation() {
    let (direct, [first, rival]) = two_rivals("decide", &[]);
    assert!(direct.fits(&first, NODE));
    assert_eq!(direct.nodesift.reservations(), 1);
    direct.api.delete(&first);
    wait_within(BEFORE_EXPIRY, "no reservation", || {
        direct.nodesift.reservations() == 0
    });

    // kube-scheduler's bind may still be on its way.
    direct.nodesift.bind(&first, NODE).unwrap_err();
    assert_eq!(direct.nodesift.reservations(), 0);
    assert!(direct.fits(&rival, NODE));
}

#[test]
fn kube_scheduler_fills_the_room_that_refused_and_deleted_pods_had() {
    let plane = ControlPlane::start();
    plane
        .api
        .create_all((0..10).map(|i| node(&format!("node-{i}"))));
    let stack = setup("decide").proxied().start_on(plane);
    let ten_pods = |prefix: &str| {
        stack
            .api
            .create_all((0..10).map(|i| filling_pod(&format!("{prefix}-{i}"))))
    };

    stack.proxy().inject(on_bindings(Fault::Refuse(403)));
    let refused = ten_pods("refused");
    wait_for("every pod's bind", || bindings_sent(stack.proxy()) >= 10);
    refused.iter().for_each(|pod| stack.api.delete(pod));
    wait_within(BEFORE_EXPIRY, "no reservation", || {
        stack.nodesift.reservations() == 0
    });

    stack.proxy().heal();
    ten_pods("next");
    stack.api.wait_unbound(0);
    assert_eq!(pods_per_node(&stack.api).len(), 10);
}
