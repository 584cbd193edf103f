//! Credentials that are renewed under a running nodesift.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use lab::{
    ControlPlane, Fault, MockServer, Nodesift, Proxy, Reply, kubeconfig, node, pod, wait_for,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{BINARY, certify};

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
            Proxy::start(&plane.api),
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
        let config = kubeconfig(json!({"server": self.proxy.url()}), user);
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
    let other = Proxy::start(&door.plane.api);
    let moved = kubeconfig(json!({"server": other.url()}), json!({"token": "good"}));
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
fn an_oidc_token_is_refreshed_before_it_expires_and_the_new_refresh_token_is_saved() {
    let id_token = |life: i64| {
        let claims = json!({"exp": Timestamp::now().as_second() + life});
        format!(
            "e30.{}.x",
            BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
        )
    };
    let door = Door::new("none yet");
    let (valid, refreshes) = (door.token.clone(), Arc::new(Mutex::new(0)));
    let count = refreshes.clone();
    let issuer = MockServer::start(move |request| {
        if request.path == "/realm/.well-known/openid-configuration" {
            let endpoint = format!("http://{}/token", request.header("host").unwrap());
            return Reply::ok(&json!({"token_endpoint": endpoint}));
        }
        // Each refresh token works once, and this issuer takes the client only in the form.
        let mut count = count.lock();
        if !request
            .body
            .contains(&format!("refresh_token=refresh-{count}&client_id=kube"))
        {
            return Reply::text(400, "{}");
        }
        *count += 1;
        *valid.lock() = id_token(if *count < 2 { 13 } else { 3600 });
        Reply::ok(&json!({"id_token": *valid.lock(), "refresh_token": format!("refresh-{count}")}))
    });
    let provider = json!({
        "idp-issuer-url": issuer.url() + "/realm", "client-id": "kube", "client-secret": "secret",
        "id-token": id_token(-60), "refresh-token": "refresh-0",
    });
    let nodesift = door.start_as(json!({"auth-provider": {"name": "oidc", "config": provider}}));
    let mut count = 0;
    wait_for("a second refresh", || {
        count += 1;
        assert_binds(&door.plane, &nodesift, &format!("pod-{count}"));
        std::thread::sleep(std::time::Duration::from_millis(300));
        *refreshes.lock() == 2
    });
    assert_binds(&door.plane, &nodesift, "last");
    let saved = fs::read_to_string(door.plane.dir().join("user")).unwrap();
    assert!(saved.contains(r#""refresh-token": "refresh-2""#), "{saved}");
}
