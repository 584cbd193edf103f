//! Asking a running server.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hyper::{Request, Uri, header};
use serde_json::{Value, json};

use crate::cli::cluster::block_on;
use crate::kube::Endpoint;
use crate::model::{WorkloadName, decode};
use crate::tls::Trust;
use crate::tools::explain::Explanation;

const DEADLINE: Duration = Duration::from_secs(60);

pub fn ask(
    server: &Uri,
    pod: &Value,
    workload: Option<&WorkloadName>,
) -> anyhow::Result<Explanation> {
    ensure!(
        matches!(server.scheme_str(), Some("http" | "https")),
        "--server: expected a URL such as http://127.0.0.1:8888"
    );
    let body = json!({"Pod": pod, "Workload": workload}).to_string();
    let request = Request::post("/explain")
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.into_bytes())?;
    let reply = block_on(async {
        let transport = Endpoint::new(server.clone(), Trust::system()).transport()?;
        let reply = transport.fetch(request, DEADLINE).await?;
        let code = reply.status().as_u16();
        ensure!((200..300).contains(&code), "it answered with status {code}");
        Ok(String::from_utf8_lossy(reply.body()).into_owned())
    });
    let reply = reply.with_context(|| format!("cannot ask {server}"))?;
    decode(&reply).or_else(|error| {
        match decode::<Value>(&reply).unwrap_or_default()["Error"].as_str() {
            Some(message) => bail!("{server}: {message}"),
            None => bail!("{server} gave no explanation: {error}"),
        }
    })
}
