//! Starting, stopping, and keeping the cache current through trouble.

use std::thread;
use std::time::Duration;

use lab::{ControlPlane, Fault, holds_for, node, pod, wait_for};
use serde_json::{Value, json};

use crate::support::{A_WHILE, Direct, bindings_sent, on_bindings};

#[test]
fn nothing_is_decided_until_every_cache_has_synced() {
    let plane = ControlPlane::start();
    plane.api.create_all([node("full"), node("free")]);
    plane
        .api
        .create(pod("filler").request("cpu", "4").on("full"));
    let waiting = plane.api.create(pod("waiting").request("cpu", "1"));
    let mut direct = Direct::spawn_on(plane, "advise", &[], |proxy| proxy.hold("pods"));

    let nodesift = &direct.nodesift;
    wait_for("the server to listen", || {
        nodesift.client.status("/healthz") == Some(200)
    });
    assert_eq!(nodesift.client.status("/livez"), Some(200));
    holds_for(A_WHILE, "it is not ready", || {
        nodesift.client.status("/readyz") == Some(503)
    });
    let reply = nodesift.filter(&waiting, &["full", "free"]);
    assert!(
        reply["Error"]
            .as_str()
            .is_some_and(|error| !error.is_empty()),
        "{reply}"
    );
    nodesift.bind(&waiting, "full").unwrap_err();
    assert_eq!(direct.node_of(&waiting), None);

    direct.proxy.heal();
    direct.nodesift.wait_ready();
    assert_eq!(
        direct.nodesift.filter(&waiting, &["full", "free"])["NodeNames"],
        json!(["free"])
    );
}

#[test]
fn sigterm_lets_a_bind_in_flight_finish() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let web = plane.api.create(pod("web"));
    let mut direct = Direct::start_on(plane, "advise", &["--bind-timeout", "25s"]);
    direct
        .proxy
        .inject(on_bindings(Fault::Delay(Duration::from_secs(3))));

    thread::scope(|scope| {
        let bind = scope.spawn(|| direct.nodesift.bind(&web, "node"));
        wait_for("the Binding to be on its way", || {
            bindings_sent(&direct.proxy) == 1
        });
        direct.nodesift.process.signal("TERM");
        assert_eq!(bind.join().unwrap(), Ok(()));
    });
    assert_eq!(direct.node_of(&web).unwrap(), "node");
    assert!(wait_for("nodesift to end", || direct.nodesift.process.exit_status()).success());
}

/// Spoils objects by name: one with a wrong type, one with a value that does not parse.
fn spoil(object: &mut Value) {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if name.starts_with("mistyped") {
        object["spec"] = json!(["not", "an", "object"]);
    } else if name.starts_with("unparsable") {
        object["status"]["allocatable"]["cpu"] = json!("plenty");
        object["spec"]["overhead"]["cpu"] = json!("plenty");
    }
}

#[test]
fn an_unreadable_object_stops_neither_a_list_nor_a_watch() {
    let add_objects = |api: &lab::Api, when: &str| {
        for name in [format!("mistyped-{when}"), format!("unparsable-{when}")] {
            api.create(node(&name));
            api.create(pod(&name).on(&name));
        }
        api.create(node(when));
        api.create(pod(when).request("cpu", "3").on(when));
    };
    let plane = ControlPlane::start();
    add_objects(&plane.api, "listed");
    let mut direct = Direct::spawn_on(plane, "advise", &[], |proxy| proxy.edit_objects(spoil));
    direct.nodesift.wait_ready();
    add_objects(&direct.api, "watched");

    let [small, large] = ["1", "2"].map(|cpus| {
        direct
            .api
            .create(pod(&format!("needs-{cpus}")).request("cpu", cpus))
    });
    for when in ["listed", "watched"] {
        wait_for(&format!("the {when} node and pod"), || {
            direct.fits(&small, when) && !direct.fits(&large, when)
        });
        assert!(!direct.fits(&small, &format!("unparsable-{when}")));
        assert!(
            direct
                .nodesift
                .process
                .log()
                .contains(&format!("unparsable-{when}"))
        );
    }
    let requests = direct.proxy.requests();
    let pod_watches = requests
        .iter()
        .filter(|r| r.path.contains("/pods?") && r.path.contains("watch=true"));
    assert_eq!(pod_watches.count(), 1);
}

#[test]
fn the_cache_catches_up_with_what_it_missed_during_an_outage() {
    let plane = ControlPlane::start();
    plane.api.create_all([node("emptied"), node("filled")]);
    let leaving = plane
        .api
        .create(pod("leaving").request("cpu", "4").on("emptied"));
    let waiting = plane.api.create(pod("waiting").request("cpu", "1"));
    let mut direct = Direct::start_on(plane, "advise", &[]);
    assert!(!direct.fits(&waiting, "emptied") && direct.fits(&waiting, "filled"));

    // After the second restart the API server no longer has these events, so nodesift must list.
    direct.proxy.inject(|_| Fault::Refuse(500));
    direct.plane.restart_api_server();
    direct.api.delete(&leaving);
    direct
        .api
        .create(pod("arriving").request("cpu", "4").on("filled"));
    direct.plane.restart_api_server();
    direct.proxy.heal();

    wait_for("both changes", || {
        direct.fits(&waiting, "emptied") && !direct.fits(&waiting, "filled")
    });
}
