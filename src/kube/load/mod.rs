//! Reading the load of nodes.

mod metrics_api;
mod prometheus;

use anyhow::anyhow;
use foldhash::HashMap;

use super::Connection;
use crate::model::{LoadOrigin, Measure, Sample, Sym};

type Samples = HashMap<Sym, Sample>;
pub type Answers = [anyhow::Result<Samples>; 2];

pub async fn ask(origin: &LoadOrigin, api: Option<&Connection>) -> Answers {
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
