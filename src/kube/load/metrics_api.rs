//! The load as metrics.k8s.io gives it.

use anyhow::{Context, bail};
use hyper::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Samples;
use crate::kube::Connection;
use crate::model::{Quantity, Sample, Sym, Used};

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct NodeMetrics {
    metadata: Metadata,
    /// `metadata.creationTimestamp` is only the time of the reply.
    timestamp: Timestamp,
    usage: Usage,
}

#[derive(Deserialize)]
struct Metadata {
    name: Sym,
}

#[derive(Deserialize)]
struct Usage {
    cpu: Option<Quantity>,
    memory: Option<Quantity>,
}

/// The samples of cpu, and those of memory.
pub async fn read(api: Option<&Connection>) -> anyhow::Result<[Samples; 2]> {
    let api = api.context("metrics.k8s.io needs a live cluster; give LoadAware `prometheus`")?;
    let reply = api.get("/apis/metrics.k8s.io/v1beta1/nodes").await?;
    let (status, body) = (reply.status(), reply.into_body());
    match status {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => {
            bail!("the cluster does not serve metrics.k8s.io; install metrics-server")
        }
        StatusCode::FORBIDDEN => {
            bail!("nodesift may not list nodes.metrics.k8s.io; grant it list on them")
        }
        _ => bail!("the API server answered {status}"),
    }
    let list: List = serde_json::from_slice(&body).context("the reply is not a list")?;
    let (now, mut samples) = (Timestamp::now(), <[Samples; 2]>::default());
    // An unreadable item costs only its own node's figures.
    let items = list.items.into_iter().flatten();
    for item in items.filter_map(|item| serde_json::from_str::<NodeMetrics>(item.get()).ok()) {
        let amounts = [
            item.usage.cpu.map(Quantity::millis),
            item.usage.memory.map(Quantity::units),
        ];
        for (samples, amount) in samples.iter_mut().zip(amounts) {
            if let Some(amount) = amount.filter(|&amount| amount >= 0) {
                let sample = Sample {
                    used: Used::Amount(amount),
                    at: item.timestamp.min(now),
                };
                samples.insert(item.metadata.name.clone(), sample);
            }
        }
    }
    Ok(samples)
}
