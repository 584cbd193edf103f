//! Asking a running server.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use hyper::{Request, Uri, header};
use serde_json::{Value, json};

use crate::cli::cluster::block_on;
use crate::model::decode;
use crate::tools::explain::Explanation;
use crate::tools::owners::WorkloadName;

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
    let request = Request::post("/explain")
        .header(header::CONTENT_TYPE, "application/json")
        .body(
            json!({"Pod": pod, "Workload": workload})
                .to_string()
                .into_bytes(),
        )?;
    let reply = block_on(async {
        let mut config = kube::Config::new(server.clone());
        config.default_retry = false;
        let client = kube::Client::try_from(config)?;
        let reply = tokio::time::timeout(DEADLINE, client.request_text(request)).await;
        reply
            .context("no answer in a minute")?
            .map_err(|error| match error {
                kube::Error::Api(status) => anyhow!("it answered with status {}", status.code),
                other => anyhow!("{}", anyhow::Error::new(other).root_cause()),
            })
    });
    let reply = reply.with_context(|| format!("cannot ask {server}"))?;
    decode(&reply).or_else(|error| {
        match decode::<Value>(&reply).unwrap_or_default()["Error"].as_str() {
            Some(message) => bail!("{server}: {message}"),
            None => bail!("{server} gave no explanation: {error}"),
        }
    })
}
