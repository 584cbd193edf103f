//! What a kubeconfig's user sends, and to whom, beside kubectl.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use lab::{MockServer, Reply, Request, kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{certify, id_token, kubectl, refusal, snapshot};

/// A server with TLS and one without. Both refuse every request, and note who asked.
struct Desk {
    folder: TempDir,
    plain: MockServer,
    secure: MockServer,
    heard: Arc<Mutex<BTreeSet<String>>>,
}

impl Desk {
    fn new() -> Self {
        let (folder, heard) = (
            tempfile::tempdir().unwrap(),
            Arc::<Mutex<BTreeSet<_>>>::default(),
        );
        let at = folder.path();
        certify(at, "ca", None);
        certify(at, "tls", Some("ca"));
        let noted = heard.clone();
        let handler = move |request: &Request| {
            let mut said = vec![request.header("authorization").unwrap_or("-").to_owned()];
            for (name, value) in &request.headers {
                if let Some(name) = name.as_str().strip_prefix("impersonate-") {
                    said.push(format!(
                        "{name}={}",
                        String::from_utf8_lossy(value.as_bytes())
                    ));
                }
            }
            said[1..].sort();
            noted.lock().insert(said.join(" "));
            Reply::text(401, "{}")
        };
        Self {
            plain: MockServer::start(handler.clone()),
            secure: MockServer::with_tls(&at.join("tls.crt"), &at.join("tls.key"), handler),
            folder,
            heard,
        }
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn kubeconfig(&self, server: &str, user: &Value) -> PathBuf {
        let cluster = json!({"server": server, "certificate-authority": "ca.crt"});
        self.write("config", &kubeconfig(cluster, user.clone()).to_string())
    }

    /// A user whose plugin gives this token.
    fn plugin(&self, token: &str) -> Value {
        let version = "client.authentication.k8s.io/v1";
        let answer =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
        let args = json!([
            "-c",
            r#"printf %s "$0"; : > "$1""#,
            answer.to_string(),
            self.folder.path().join("ran")
        ]);
        json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": args, "interactiveMode": "Never"}})
    }

    /// What the servers heard from the command, and whether it ran the plugin.
    fn hear(&self, command: &mut Command) -> (Vec<String>, bool) {
        assert!(!command.output().unwrap().status.success());
        let heard = Vec::from_iter(std::mem::take(&mut *self.heard.lock()));
        (
            heard,
            fs::remove_file(self.folder.path().join("ran")).is_ok(),
        )
    }
}

fn oidc(id_token: &str, issuer: &str) -> Value {
    let config = json!({
        "idp-issuer-url": issuer, "client-id": "kube", "id-token": id_token, "refresh-token": "unspent",
    });
    json!({"auth-provider": {"name": "oidc", "config": config}})
}

#[test]
fn credentials_go_over_tls_alone_as_from_kubectl() {
    let desk = Desk::new();
    let (plain, secure) = (desk.plain.url(), desk.secure.url());
    desk.write("token", "filed\n");
    let (id, plugin) = (id_token(3600), desk.plugin("given"));
    let provider = oidc(&id, &plain);
    for (user, authorization) in [
        (json!({"token": "inline"}), "Bearer inline"),
        (
            json!({"tokenFile": "token", "token": "inline"}),
            "Bearer filed",
        ),
        (
            json!({"username": "me", "password": "pw"}),
            "Basic bWU6cHc=",
        ),
        (json!({"username": "me"}), "Basic bWU6"),
        (
            json!({"client-certificate": "tls.crt", "client-key": "tls.key"}),
            "-",
        ),
        (
            json!({"token": "inline", "exec": plugin["exec"]}),
            "Bearer inline",
        ),
        (
            json!({"token": "inline", "auth-provider": provider["auth-provider"]}),
            "Bearer inline",
        ),
        (plugin, "Bearer given"),
        (provider, &format!("Bearer {id}")),
    ] {
        let mut user = user;
        lab::merge(
            &mut user,
            json!({"as": "Zoë", "as-uid": "1", "as-groups": ["x", "y"], "as-user-extra": {"a.test/b c": ["d"]}}),
        );
        for (server, authorization) in [
            (plain.as_str(), "-"),
            (&plain.replace("http://", ""), "-"),
            (&secure.replace("https", "HTTPS"), authorization),
        ] {
            let file = desk.kubeconfig(server, &user);
            let expected = (
                vec![format!(
                    "{authorization} extra-a.test%2fb%20c=d group=x group=y uid=1 user=Zoë"
                )],
                authorization == "Bearer given",
            );
            let of_kubectl = desk.hear(&mut kubectl(&file, "get --raw=/api"));
            assert_eq!(of_kubectl, expected, "kubectl: {server} {user}");
            assert_eq!(
                desk.hear(&mut snapshot(&[&file])),
                expected,
                "{server} {user}"
            );
        }
    }
    let file = desk.kubeconfig(&plain, &json!({"token": "inline"}));
    let message = refusal(&mut snapshot(&[&file]));
    assert!(
        message.contains("does not begin with https://"),
        "{message}"
    );
}

#[test]
fn a_user_that_kubectl_refuses_sends_nothing_and_shows_no_secret() {
    let desk = Desk::new();
    desk.write("two-lines", "secret\nsecret\n");
    for (user, cause) in [
        (
            json!({"token": "secret\n"}),
            "the user's token: it holds a line break",
        ),
        (json!({"token": "sec\0secret"}), "control character"),
        (
            json!({"tokenFile": "two-lines"}),
            "two-lines: it holds a line break",
        ),
        (
            desk.plugin("secret\n"),
            "plugin's token: it holds a line break",
        ),
        (
            oidc(&format!("{}secret\n", id_token(3600)), &desk.plain.url()),
            "id-token: it holds a line break",
        ),
        (json!({"token": "secret", "as": "me\n"}), "`as`: it holds"),
        (
            json!({"token": "secret", "as": "me", "as-uid": "1\r"}),
            "`as-uid`: it holds",
        ),
        (
            json!({"token": "secret", "as": "me", "as-groups": ["a\n"]}),
            "`as-groups`: it holds",
        ),
        (
            json!({"token": "secret", "as": "me", "as-user-extra": {"a": ["b\n"]}}),
            "`as-user-extra`: it holds",
        ),
        (
            json!({"token": "secret", "username": "me", "password": "secret"}),
            "both a token and a username",
        ),
        (
            json!({"auth-provider": {"name": "gcp", "config": {"id-token": "secret\n"}}}),
            "exec plugin",
        ),
        (json!("secret"), "users[0].user"),
        (
            json!({"exec": {"command": "true", "args": "--token=secret"}}),
            "exec.args",
        ),
    ] {
        let file = desk.kubeconfig(&desk.secure.url(), &user);
        let (heard, _) = desk.hear(&mut kubectl(&file, "get --raw=/api"));
        assert!(heard.is_empty(), "kubectl: {user}");
        let message = refusal(&mut snapshot(&[&file]));
        assert!(
            message.contains(cause) && !message.contains("secret"),
            "{message}"
        );
        assert!(desk.heard.lock().is_empty(), "{user}");
    }
}

#[test]
fn a_named_authority_is_never_passed_over_for_insecure_skip_tls_verify() {
    let desk = Desk::new();
    let mut cluster = json!({"server": desk.secure.url(), "insecure-skip-tls-verify": true});
    for expected in [vec!["Bearer t"], vec![]] {
        let config = kubeconfig(cluster.clone(), json!({"token": "t"}));
        let file = desk.write("config", &config.to_string());
        assert_eq!(desk.hear(&mut kubectl(&file, "get --raw=/api")).0, expected);
        assert_eq!(desk.hear(&mut snapshot(&[&file])).0, expected);
        cluster["certificate-authority"] = "ca.crt".into();
    }
}

#[test]
fn an_expired_id_token_is_left_for_kubectl_to_renew() {
    let desk = Desk::new();
    let (fresh, asked) = (id_token(3600), Arc::new(Mutex::new(0)));
    let (token, count) = (fresh.clone(), asked.clone());
    let issuer = MockServer::start(move |request| {
        *count.lock() += 1;
        let endpoint = format!("http://{}/token", request.header("host").unwrap());
        Reply::ok(
            &json!({"token_endpoint": endpoint, "access_token": "a", "id_token": token, "refresh_token": "next"}),
        )
    });
    for (token, cause) in [
        ("", "has no id-token"),
        (&id_token(-60), "id-token expired at"),
    ] {
        let file = desk.kubeconfig(&desk.secure.url(), &oidc(token, &issuer.url()));
        let before = (fs::read(&file).unwrap(), *asked.lock());
        let message = refusal(&mut snapshot(&[&file]));
        assert!(
            message.contains(cause) && message.contains("run `kubectl version`"),
            "{message}"
        );
        assert_eq!((fs::read(&file).unwrap(), *asked.lock()), before);

        desk.hear(&mut kubectl(&file, "version"));
        assert_eq!(
            desk.hear(&mut snapshot(&[&file])).0,
            [format!("Bearer {fresh}")]
        );
    }
}
