//! Requests past the stated limits.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use lab::Nodesift;
use serde_json::json;

use crate::support::BINARY;

fn start() -> Nodesift {
    Nodesift::start(BINARY, &json!({}), &[] as &[&str])
}

#[test]
fn a_body_too_deep_or_a_list_too_long_is_refused_by_name() {
    let nodesift = start();
    let deep = format!(
        r#"{{"Pod":{{"x":{}{}}}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    let long = format!(
        r#"{{"Pod":{{}},"NodeNames":[{}""]}}"#,
        r#""","#.repeat(1_000_000)
    );
    for (body, status, limit) in [(deep, 400, "128 levels"), (long, 413, "1000000 entries")] {
        let reply = nodesift
            .client
            .send("POST", "/filter", "application/json", &body)
            .unwrap();
        assert_eq!(reply.status, status);
        assert!(reply.body.contains(limit), "{}", reply.body);
    }
}

#[test]
fn a_client_that_stalls_is_cut_off_and_holds_nobody_up() {
    let nodesift = start();
    let mut stalled = connect(&nodesift);
    let request = "POST /filter HTTP/1.1\r\nHost: a\r\nContent-Length: 268435456\r\n\r\n{";
    stalled.write_all(request.as_bytes()).unwrap();
    assert_eq!(nodesift.filter(&lab::pod("web").into(), &[])["Error"], "");

    let mut reply = String::new();
    stalled.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
}

fn connect(nodesift: &Nodesift) -> TcpStream {
    TcpStream::connect(nodesift.url().trim_start_matches("http://")).unwrap()
}

#[test]
fn a_head_may_have_64_kib() {
    let nodesift = start();
    for (padding, status) in [(63 << 10, b"200"), (64 << 10, b"431"), (100 << 10, b"431")] {
        let (mut client, mut reply) = (connect(&nodesift), [0; 12]);
        let head = format!("GET /livez HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(padding));
        // The server may hang up before all is sent.
        let _ = client.write_all(head.as_bytes());
        client.read_exact(&mut reply).unwrap();
        assert!(reply.ends_with(status), "{padding}: {reply:?}");
    }
}

#[test]
fn a_client_that_reads_no_reply_is_cut_off() {
    let nodesift = start();
    let mut deaf = connect(&nodesift);
    deaf.set_write_timeout(Some(Duration::from_mins(2)))
        .unwrap();
    let requests = "GET /metrics HTTP/1.1\r\n\r\n".repeat(1000);
    let error =
        std::iter::repeat_with(|| deaf.write_all(requests.as_bytes())).find_map(Result::err);
    let kind = error.unwrap().kind();
    assert!(
        matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe),
        "{kind}"
    );
}

#[test]
fn the_counters_that_alerts_read_start_at_zero() {
    let metrics = start().metrics();
    for (name, labels) in [
        (
            "reloads",
            [("file", "tls"), ("outcome", "refused")].as_slice(),
        ),
        ("reloads", &[("file", "kubeconfig"), ("outcome", "refused")]),
        ("requests", &[("verb", "bind"), ("outcome", "error")]),
        ("watch_errors", &[("kind", "Pod")]),
        ("rejections", &[("plugin", "NodeResourcesFit")]),
    ] {
        let name = format!("nodesift_{name}_total");
        assert_eq!(metrics.find(&name, labels), Some(0.0), "{name} {labels:?}");
    }
}
