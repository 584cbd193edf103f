//! APIs that are not served, not permitted or not needed, and releases that are not tested.

use lab::claims::claiming;
use lab::{ControlPlane, Fault, Nodesift, Proxy, node, pod, wait_for};
use serde_json::json;

use crate::support::{BINARY, Direct};

#[test]
fn pods_with_claims_pass_where_their_api_is_not_served() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let mut direct = Direct::spawn_on(plane, "decide", &[], |proxy| {
        proxy.inject(|request| match request.path.contains("resource.k8s.io") {
            true => Fault::Refuse(404),
            false => Fault::None,
        });
    });
    direct.nodesift.wait_ready();

    let trainer = pod("trainer").with(claiming("gpu"));
    let stored = direct.api.create(trainer.clone());
    // An older API server drops the claims, so they are put back.
    let trainer = trainer.with(json!({"metadata": stored["metadata"]})).into();
    assert!(direct.fits(&trainer, "node"));
    assert_eq!(direct.nodesift.bind(&trainer, "node"), Ok(()));
    let metrics = direct.nodesift.metrics();
    assert_eq!(metrics.count("nodesift_unmodelled_claims_total", &[]), 1);
    assert_eq!(metrics.count("nodesift_watch_errors_total", &[]), 0);
    let log = direct.nodesift.process.log();
    assert_eq!(log.matches("ResourceClaim").count(), 1, "{log}");
}

#[test]
fn a_missing_permission_ends_the_start_with_its_verb_and_resource() {
    let plane = ControlPlane::start();
    for (verb, plural, resource) in [
        ("list", "/csinodes", "csinodes.storage.k8s.io"),
        ("watch", "/persistentvolumes", "persistentvolumes"),
    ] {
        let proxy = Proxy::start(&plane.api);
        proxy.inject(move |request| {
            let is_meant = request.path.contains(&format!("{plural}?"))
                && request.path.contains("watch=true") == (verb == "watch");
            if is_meant {
                Fault::Refuse(403)
            } else {
                Fault::None
            }
        });
        let source = format!("--kubeconfig={}", proxy.kubeconfig().display());
        let mut nodesift = Nodesift::spawn(BINARY, &json!({}), &[source]);
        let status = wait_for("nodesift to end", || nodesift.process.exit_status());
        let log = nodesift.process.log();
        assert_eq!(status.code(), Some(1), "{log}");
        assert!(
            log.contains(&format!("may not {verb} {resource};")),
            "{log}"
        );
    }
}

#[test]
fn only_the_kinds_that_a_profile_needs_are_watched() {
    let plane = ControlPlane::start();
    let proxy = Proxy::start(&plane.api);
    let enabled = json!([{"name": "NodeResourcesFit"}, {"name": "VolumeRestrictions"}]);
    let plugins = json!({"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}});
    let source = format!("--kubeconfig={}", proxy.kubeconfig().display());
    let _nodesift = Nodesift::start(
        BINARY,
        &json!({"profiles": [{"plugins": plugins}]}),
        &[source],
    );

    let paths = proxy.requests().into_iter().map(|request| request.path);
    let mut asked: Vec<_> = paths
        .filter(|path| path.starts_with("/api"))
        .map(|path| path.split('?').next().unwrap().to_owned())
        .collect();
    asked.sort();
    asked.dedup();
    let needed = ["nodes", "persistentvolumeclaims", "pods"];
    assert_eq!(asked, needed.map(|plural| format!("/api/v1/{plural}")));
}

#[test]
fn the_release_is_logged_with_a_warning_unless_the_docs_list_it_as_tested() {
    let direct = Direct::start_on(ControlPlane::start(), "advise", &[]);
    let version = direct.api.get("/version");
    let row = format!("| 1.{} | tested", version["minor"].as_str().unwrap());
    let log = wait_for("the release to be logged", || {
        Some(direct.nodesift.process.log())
            .filter(|log| log.contains(version["gitVersion"].as_str().unwrap()))
    });
    let is_listed = include_str!("../../docs/reference/versions.md").contains(&row);
    assert_eq!(log.contains("not tested"), !is_listed, "{log}");
}
