//! Kubeconfigs and proxies that kubectl accepts.

use std::fs;
use std::path::Path;

use lab::{ControlPlane, Fault, Port, Proxy, Tunnel, node, pod, run};
use serde_json::{Value, json};

use crate::support::{certify, new_key, openssl, refusal, snapshot};

const SEEN: &str = r#""name":"the-node""#;

fn plane_with(flags: &[&str]) -> ControlPlane {
    let plane = ControlPlane::with_flags(flags);
    plane.api.create(node("the-node"));
    plane
}

fn admin(plane: &ControlPlane) -> Value {
    serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap()
}

#[test]
fn kubeconfigs_merge_and_read_as_in_kubectl() {
    let plane = plane_with(&[]);
    let mut real = admin(&plane);
    let token = real["users"][0]["user"]["token"].take();
    plane.write("token", &format!("{}\r\n", token.as_str().unwrap()));
    real["users"][0]["user"] = json!({"tokenFile": "token", "client-key": "", "token": ""});
    let cluster = &mut real["clusters"][0]["cluster"];
    cluster["certificate-authority"] = "apiserver.crt".into();
    cluster["certificate-authority-data"] = "".into();
    let real = plane.write("real", &real.to_string());
    let blank =
        "kind: Config\ncurrent-context: \"\"\nclusters: null\nusers: null\npreferences: {}\n";
    let (blank, missing) = (plane.write("blank", blank), plane.dir().join("missing"));
    let files = [&*missing, &*blank, Path::new(""), &*real];

    let mut kubectl = std::process::Command::new(lab::programs::kube("kubectl"));
    kubectl.env("KUBECONFIG", std::env::join_paths(files).unwrap());
    run(kubectl.args(["get", "--raw=/api/v1/nodes/the-node"]));
    assert!(run(&mut snapshot(&files)).contains(SEEN));

    for (file, cause) in [
        (&missing, "no file in $KUBECONFIG exists"),
        (&blank, "has no current-context"),
        (&plane.write("broken", "clusters: 3"), "broken: clusters"),
    ] {
        let message = refusal(&mut snapshot(&[file]));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_client_certificate_of_x509_version_1_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path();
    certify(at, "ca", None);
    let (key, signed) = (
        new_key("old"),
        "-days 2 -CA ca.crt -CAkey ca.key -out old.crt",
    );
    // OpenSSL 3.2 began to write version 3 unless given this option, which earlier ones lack.
    let asked = openssl(at, &format!("req -x509v1 -config /dev/null {key} {signed}")).output();
    if !asked.unwrap().status.success() {
        run(&mut openssl(at, &format!("req {key} -out old.csr")));
        run(&mut openssl(at, &format!("x509 -req -in old.csr {signed}")));
    }
    assert!(run(&mut openssl(at, "x509 -text -in old.crt")).contains("Version: 1"));

    let plane = plane_with(&[&format!("--client-ca-file={}/ca.crt", at.display())]);
    let mut config = admin(&plane);
    config["users"][0]["user"] = json!({"client-certificate": "old.crt", "client-key": "old.key"});
    fs::write(at.join("config"), config.to_string()).unwrap();
    assert!(run(&mut snapshot(&[&at.join("config")])).contains(SEEN));
}

#[test]
fn http_and_socks_proxies_are_used_where_kubectl_would() {
    let plane = plane_with(&[]);
    let server = plane.api.client().url().replace("https://", "");
    let tunnel = Tunnel::start(server.parse().unwrap());
    let (proxy, closed) = (tunnel.address, Port::claim());
    let nowhere = format!("http://{}", closed.address());
    let behind = |proxy_url: Option<&str>| {
        let mut config = admin(&plane);
        let changes = json!({
            "server": "https://api.invalid:6443", "tls-server-name": "127.0.0.1", "proxy-url": proxy_url,
        });
        lab::merge(&mut config["clusters"][0]["cluster"], changes);
        snapshot(&[&plane.write("behind", &config.to_string())])
    };
    for (url, expected) in [
        (format!("http://{proxy}"), "CONNECT api.invalid:6443"),
        (format!("http://me:p%40ss@{proxy}"), "Basic bWU6cEBzcw=="),
        (format!("socks5://{proxy}"), "api.invalid"),
        (format!("socks5://me:secret@{proxy}"), "secret"),
    ] {
        let by_variable = run(behind(None)
            .env("HTTPS_PROXY", &url)
            .env("NO_PROXY", "a.test,"));
        assert!(by_variable.contains(SEEN) && tunnel.take_greetings().contains(expected));
        let by_field = run(behind(Some(&url))
            .env("HTTPS_PROXY", &nowhere)
            .env("NO_PROXY", "*"));
        assert!(by_field.contains(SEEN) && tunnel.take_greetings().contains(expected));
    }

    let mut direct = snapshot(&[&plane.kubeconfig()]);
    assert!(
        run(direct
            .env("HTTPS_PROXY", &nowhere)
            .env("NO_PROXY", "127.0.0.0/8"))
        .contains(SEEN)
    );
    let message = refusal(behind(None).env("https_proxy", &nowhere));
    assert!(
        message.contains(&format!("the proxy {}", closed.address())),
        "{message}"
    );
    let message = refusal(&mut behind(Some("ftp://me:secret@127.0.0.1")));
    assert!(
        message.contains("proxy-url is not") && !message.contains("secret"),
        "{message}"
    );
}

#[test]
fn a_tool_lists_no_finished_pods_waits_when_told_and_outlives_its_continue_token() {
    let plane = plane_with(&[]);
    plane
        .api
        .create_all((0..600).map(|index| pod(&format!("pod-{index}"))));
    // Straight from the API server, a list this large comes compressed.
    let direct = run(&mut snapshot(&[&plane.kubeconfig()]));
    assert_eq!(direct.matches(r#""name":"pod-"#).count(), 600);

    let proxy = Proxy::start(&plane.api);
    let faults = parking_lot::Mutex::new(vec![Fault::Refuse(410), Fault::Throttle(1)]);
    proxy.inject(move |request| match request.path.contains("continue=") {
        true => faults.lock().pop().unwrap(),
        false => Fault::None,
    });
    assert_eq!(run(&mut snapshot(&[proxy.kubeconfig()])), direct);
    let mut lists = proxy.requests();
    lists.retain(|request| request.path.contains("/pods?"));
    let paged = Vec::from_iter(lists.iter().map(|request| request.path.contains("limit=")));
    assert_eq!(paged, [true, true, true, false]);
    assert!(lists.iter().all(|list| list.path.contains("status.phase")));
    for request in proxy.requests() {
        assert!(
            request
                .header("user-agent")
                .unwrap()
                .starts_with("nodesift/")
        );
        assert_eq!(request.header("accept-encoding"), Some("gzip"));
    }
}

#[test]
fn a_plugin_runs_once_and_is_told_that_there_is_no_terminal() {
    let plane = plane_with(&[]);
    let proxy = Proxy::with_tls(&plane);
    let with_plugin = |plugin: Value| {
        let config = proxy.kubeconfig_for(json!({"exec": plugin}));
        snapshot(&[&plane.write("with-plugin", &config.to_string())])
    };
    let log = plane.dir().join("runs");
    let plugin = |script: &str, mode: &str| {
        json!({
            "apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script],
            "env": [{"name": "LOG", "value": log}], "interactiveMode": mode, "provideClusterInfo": true,
        })
    };
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> "$LOG"; echo '{"status": {"token": "t"}}'"#;
    assert!(run(&mut with_plugin(plugin(script, "IfAvailable"))).contains(SEEN));
    let told: Value = serde_json::from_slice(&fs::read(&log).unwrap()).expect("one run");
    assert_eq!(told["spec"]["interactive"], false);
    assert_eq!(told["spec"]["cluster"]["server"], proxy.url());
    assert!(
        proxy
            .requests()
            .iter()
            .all(|request| request.token() == Some("t"))
    );

    for (plugin, cause) in [
        (plugin(script, "Always"), "not a terminal"),
        (
            plugin("echo log in first >&2; exit 3", "Never"),
            "log in first",
        ),
        (plugin("echo secret", "Never"), "not an ExecCredential"),
        (
            json!({"command": "absent", "installHint": "Install it."}),
            "Install it.",
        ),
    ] {
        let message = refusal(&mut with_plugin(plugin));
        assert!(
            message.contains(cause) && !message.contains("secret"),
            "{message}"
        );
    }
}
