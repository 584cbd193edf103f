//! Mutual TLS with kube-scheduler, and who may call without it.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use lab::{Client, ControlPlane, Metrics, Port, Relay, Scheduler, node, pod, wait_for};
use serde_json::json;

use crate::support::{BINARY, certify, curl, project, serve};

#[test]
fn kube_scheduler_keeps_binding_through_a_rotation_and_strangers_stay_out() {
    let plane = ControlPlane::start();
    plane.api.create(node("node"));
    let path = |name: &str| plane.dir().join(name).display().to_string();
    let read = |name: &str| fs::read(path(name)).unwrap();
    for era in ["old", "new"] {
        let ca = format!("{era}-ca");
        certify(plane.dir(), &ca, None);
        certify(plane.dir(), &format!("{era}-server"), Some(&ca));
        certify(plane.dir(), &format!("{era}-client"), Some(&ca));
    }
    fs::write(
        path("both.crt"),
        [read("old-ca.crt"), read("new-ca.crt")].concat(),
    )
    .unwrap();
    let install = |side: &str, cert: &str, key: &str, ca: &str| {
        let cert = read(&format!("{cert}-{side}.crt"));
        let (key, ca) = (
            read(&format!("{key}-{side}.key")),
            read(&format!("{ca}-ca.crt")),
        );
        project(
            &plane.dir().join(side),
            &[("tls.crt", &cert), ("tls.key", &key), ("ca.crt", &ca)],
        );
    };
    install("server", "old", "old", "old");
    install("client", "old", "old", "old");

    let (verbs, admin) = (Port::claim(), Port::claim());
    let mut nodesift = serve(&[
        format!("--kubeconfig={}", plane.kubeconfig().display()),
        format!("--listen={}", verbs.address()),
        format!("--admin-listen={}", admin.address()),
        format!("--tls-cert={}", path("server/tls.crt")),
        format!("--tls-key={}", path("server/tls.key")),
        format!("--tls-client-ca={}", path("server/ca.crt")),
    ]);
    let admin = Client::new(&format!("http://{}", admin.address()));
    nodesift.wait_until(|| admin.status("/readyz") == Some(200));
    for verb in ["/filter", "/prioritize", "/preempt", "/bind", "/explain"] {
        assert_eq!(admin.post(verb, &json!({})).status, 404, "{verb}");
    }

    let address = verbs.address();
    let relay = Relay::start(([127, 0, 0, 1], 0).into(), move || Some(address));
    let url = format!("https://{}", relay.address());
    let mut config = lab::scheduler_config(BINARY, &json!({}), &url);
    config["extenders"][0]["tlsConfig"] = json!({
        "caFile": path("both.crt"), "certFile": path("client/tls.crt"), "keyFile": path("client/tls.key"),
    });
    let _scheduler = Scheduler::start(&plane, config);

    let is_answered = |server: &str, client: Option<&str>| {
        let mut args = vec![format!("{url}/filter"), "-d{}".into()];
        args.extend(["--cacert".into(), path(&format!("{server}-ca.crt"))]);
        if let Some(era) = client {
            args.extend(["--cert".into(), path(&format!("{era}-client.crt"))]);
            args.extend(["--key".into(), path(&format!("{era}-client.key"))]);
        }
        curl(&args.iter().map(String::as_str).collect::<Vec<_>>()).is_some()
    };
    let count = |name: &str, labels: &[_]| Metrics(admin.get("/metrics").body).count(name, labels);
    let assert_only = |era: &str, other: &str, name: &str| {
        // A connection that is open would hide a broken handshake.
        relay.cut();
        plane.api.create(pod(name));
        assert_eq!(plane.api.wait_bound(name), "node");
        assert!(is_answered(era, Some(era)));
        assert!(!is_answered(era, None));
        assert!(!is_answered(era, Some(other)));
        assert!(!is_answered(other, Some(era)));
    };
    let reloaded = |outcome| {
        wait_for("the certificates to be read again", || {
            count(
                "nodesift_reloads_total",
                &[("file", "tls"), ("outcome", outcome)],
            ) == 1
        })
    };
    assert_only("old", "new", "before");

    install("server", "new", "old", "new");
    reloaded("refused");
    assert_only("old", "new", "with-the-wrong-key");

    install("client", "new", "new", "new");
    install("server", "new", "new", "new");
    reloaded("ok");
    assert_only("new", "old", "after");
    assert!(
        count(
            "nodesift_requests_total",
            &[("verb", "bind"), ("outcome", "ok")]
        ) >= 3
    );
    assert!(count("nodesift_failed_handshakes_total", &[]) >= 6);
}

#[test]
fn a_live_cluster_is_not_opened_to_the_network_unasked() {
    let plane = ControlPlane::start();
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let mut nodesift = serve(&[kubeconfig, "--listen=0.0.0.0:0".into()]);
    assert!(!wait_for("nodesift to end", || nodesift.exit_status()).success());
    let log = nodesift.log();
    assert!(
        log.contains("--insecure-allow-anonymous") && !log.contains("listening"),
        "{log}"
    );
}

#[test]
fn a_client_that_never_finishes_its_handshake_is_cut_off() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::claim());
    certify(folder.path(), "tls", None);
    let mut nodesift = serve(&[
        format!("--listen={}", port.address()),
        format!("--tls-cert={}/tls.crt", folder.path().display()),
        format!("--tls-key={}/tls.key", folder.path().display()),
    ]);
    let mut silent = wait_for("it to listen", || TcpStream::connect(port.address()).ok());
    silent
        .set_read_timeout(Some(Duration::from_mins(1)))
        .unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(nodesift.exit_status(), None);
}
