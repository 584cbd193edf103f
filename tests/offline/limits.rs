//! Requests past the stated limits.

use std::io::{Read, Write};
use std::net::TcpStream;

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
    let mut stalled = TcpStream::connect(nodesift.url().trim_start_matches("http://")).unwrap();
    let request = "POST /filter HTTP/1.1\r\nHost: a\r\nContent-Length: 268435456\r\n\r\n{";
    stalled.write_all(request.as_bytes()).unwrap();
    assert_eq!(nodesift.filter(&lab::pod("web").into(), &[])["Error"], "");

    let mut reply = String::new();
    stalled.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
}
