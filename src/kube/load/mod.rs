//! Reading the load of nodes.

mod metrics_api;
mod prometheus;

use std::time::Duration;

use anyhow::{Context, anyhow};
use foldhash::HashMap;
use http_body_util::{BodyExt, Limited};
use hyper::{Request, StatusCode};

use crate::model::{LoadOrigin, Measure, Sample, Sym};

const DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_REPLY: usize = 64 << 20;
type Samples = HashMap<Sym, Sample>;
pub type Answers = [anyhow::Result<Samples>; 2];

pub async fn ask(origin: &LoadOrigin, api: Option<&kube::Client>) -> Answers {
    match origin {
        LoadOrigin::Prometheus(server) => {
            let [cpu, memory] = Measure::ALL.map(|measure| prometheus::read(server, measure));
            tokio::join!(cpu, memory).into()
        }
        LoadOrigin::MetricsApi => match metrics_api::read(api).await {
            Ok(samples) => samples.map(Ok),
            Err(error) => [Err(anyhow!("{error:#}")), Err(error)],
        },
    }
}

async fn get(client: &kube::Client, path: &str) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    let exchange = async {
        let request = Request::get(path).body(Vec::new().into())?;
        let sent = client.send(request).await;
        let reply = sent.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        let status = reply.status();
        let body = Limited::new(reply.into_body(), LONGEST_REPLY)
            .collect()
            .await;
        Ok((
            status,
            body.map_err(|error| anyhow!(error))?.to_bytes().into(),
        ))
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await;
    answer
        .ok()
        .with_context(|| format!("no answer within {DEADLINE:?}"))?
}
