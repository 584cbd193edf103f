//! Credentials that are renewed under a running nodesift.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{ControlPlane, Fault, Nodesift, Proxy, holds_for, node, pod, wait_for};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, certify, id_token};

fn start(kubeconfig: &Path) -> Nodesift {
    Nodesift::start(BINARY, &json!({}), &["--kubeconfig".as_ref(), kubeconfig])
}

#[track_caller]
fn assert_binds(plane: &ControlPlane, nodesift: &Nodesift, name: &str) {
    assert_eq!(nodesift.bind(&plane.api.create(pod(name)), "node"), Ok(()));
}

/// The API server, behind a door that opens to one token at a time.
struct Door {
    plane: ControlPlane,
    proxy: Proxy,
    token: Arc<Mutex<String>>,
}

impl Door {
    fn new(token: &str) -> Self {
        let plane = ControlPlane::start();
        plane.api.create(node("node"));
        let (proxy, token) = (
            Proxy::with_tls(&plane),
            Arc::new(Mutex::new(token.to_owned())),
        );
        let valid = token.clone();
        proxy.inject(
            move |request| match request.token() == Some(&valid.lock()) {
                true => Fault::None,
                false => Fault::Refuse(401),
            },
        );
        Self {
            plane,
            proxy,
            token,
        }
    }

    fn start_as(&self, user: Value) -> Nodesift {
        let config = self.proxy.kubeconfig_for(user);
        start(&self.plane.write("user", &format!("{config:#}")))
    }
}

#[test]
fn a_certificate_renewed_on_disk_is_taken_up_whether_inline_or_in_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let issue = |era: &str| {
        certify(folder.path(), "ca", None);
        certify(folder.path(), era, Some("ca"));
    };
    issue("old");
    let mut plane =
        ControlPlane::with_flags(&[&format!("--client-ca-file={}", path("ca.crt").display())]);
    plane.api.create(node("node"));
    let mut config = plane.kubeconfig_for("");
    config["users"][0]["user"] = json!({"client-certificate": "tls.crt", "client-key": "tls.key"});
    fs::write(path("files"), config.to_string()).unwrap();
    let mut install = |era: &str| {
        let [certificate, key] = ["crt", "key"].map(|part| {
            fs::copy(path(&format!("{era}.{part}")), path(&format!("tls.{part}"))).unwrap();
            BASE64_STANDARD.encode(fs::read(path(&format!("tls.{part}"))).unwrap())
        });
        config["users"][0]["user"] =
            json!({"client-certificate-data": certificate, "client-key-data": key});
        fs::write(path("inline"), config.to_string()).unwrap();
    };
    install("old");
    let both = ["inline", "files"].map(|form| (form, start(&path(form))));

    // The API server no longer takes the old certificate.
    issue("new");
    install("new");
    plane.restart_api_server();
    for (form, nodesift) in &both {
        assert_binds(&plane, nodesift, form);
        let reloads = [("file", "kubeconfig"), ("outcome", "ok")];
        assert!(nodesift.metrics().count("nodesift_reloads_total", &reloads) > 0);
        plane.api.create(node(form));
        let probe = pod("probe").into();
        wait_for("the watch to work again", || {
            nodesift.filter(&probe, &[form])["NodeNames"] == json!([form])
        });
    }
}

#[test]
fn a_new_token_in_a_file_or_from_a_plugin_loses_no_bind() {
    let door = Door::new("0");
    let rotate = |token: &str| {
        *door.token.lock() = token.to_owned();
        door.plane.write("token", &format!("{token}\n"))
    };
    let script = r#"read -r token < "$0"; echo "{\"status\": {\"token\": \"$token\"}}""#;
    let plugin = json!({"command": "/bin/sh", "args": ["-c", script, rotate("0")]});
    for (name, user) in [
        ("file", json!({"tokenFile": "token"})),
        ("plugin", json!({"exec": plugin})),
    ] {
        let nodesift = door.start_as(user);
        for round in ["first", "second"] {
            let name = format!("{name}-{round}");
            rotate(&name);
            assert_binds(&door.plane, &nodesift, &name);
        }
    }
}

#[test]
fn a_kubeconfig_that_breaks_or_points_elsewhere_changes_nothing() {
    let door = Door::new("good");
    let nodesift = door.start_as(json!({"token": "good"}));
    let other = Proxy::with_tls(&door.plane);
    let moved = other.kubeconfig_for(json!({"token": "good"}));
    let mut count = 0;
    for (content, cause) in [
        ("{".to_owned(), "not valid"),
        (moved.to_string(), "another server"),
    ] {
        door.plane.write("user", &content);
        wait_for(cause, || {
            count += 1;
            assert_binds(&door.plane, &nodesift, &format!("pod-{count}"));
            nodesift.process.log().contains(cause)
        });
    }
    assert!(other.requests().is_empty());
}

#[test]
fn an_id_token_that_kubectl_has_renewed_is_taken_up() {
    let user =
        |token: &str| json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    let first = id_token(3600);
    let door = Door::new(&first);
    let nodesift = door.start_as(user(&first));
    let rewrite = |token: &str| {
        door.plane
            .write("user", &door.proxy.kubeconfig_for(user(token)).to_string())
    };

    rewrite(&id_token(-1));
    let mut count = 0;
    wait_for("the way to renew it", || {
        count += 1;
        assert_binds(&door.plane, &nodesift, &format!("pod-{count}"));
        nodesift.process.log().contains("run `kubectl version`")
    });
    let new = id_token(7200);
    *door.token.lock() = new.clone();
    rewrite(&new);
    assert_binds(&door.plane, &nodesift, "last");
}

#[test]
fn a_plugin_whose_credential_arrives_expired_is_run_only_when_that_may_help() {
    let door = Door::new("0");
    let (token, log) = (
        door.plane.write("token", "0\n"),
        door.plane.dir().join("runs"),
    );
    let script = r#"read -r token < "$0"; echo >> "$1"
        echo "{\"status\": {\"token\": \"$token\", \"expirationTimestamp\": \"2020-01-01T00:00:00Z\"}}""#;
    let plugin = json!({"command": "/bin/sh", "args": ["-c", script, token, log]});
    let runs = || fs::read(&log).unwrap().len();
    let nodesift = door.start_as(json!({"exec": plugin}));
    let mut count = 0;
    let mut bind = || {
        count += 1;
        nodesift.bind(&door.plane.api.create(pod(&format!("pod-{count}"))), "node")
    };
    holds_for(A_WHILE, "one run while the token is accepted", || {
        bind() == Ok(()) && runs() == 1
    });

    // Runs at once, after 2 s and after 6 s. The next is due after 14 s.
    *door.token.lock() = "1".to_owned();
    holds_for(
        Duration::from_secs(7),
        "few runs while it is refused",
        || bind().is_err() && runs() <= 4,
    );
    door.plane.write("token", "1\n");
    wait_for("a bind with the new token", || bind().is_ok());
}
