//! The load as an instant query of Prometheus gives it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Samples, get};
use crate::model::{Measure, Prometheus, Sample, Sym, Used};

/// Rates overshoot a little, and use can pass allocatable. Anything further out is a wrong query,
/// such as one in percent, and must neither close every node nor make one the favourite.
const CREDIBLE: RangeInclusive<f64> = -0.05..=2.0;

#[derive(Deserialize)]
struct Reply<'a> {
    error: Option<String>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: String,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// Seconds since 1970, and the figure. A histogram has none.
    value: Option<(f64, String)>,
}

pub async fn read(server: &Prometheus, measure: Measure) -> anyhow::Result<Samples> {
    let query: String = form_urlencoded::byte_serialize(server.query(measure).as_bytes()).collect();
    let client = connect(server).await?;
    let (status, body) = get(&client, &format!("/api/v1/query?query={query}")).await?;
    let data = match serde_json::from_slice(&body) {
        Ok(Reply {
            error: Some(error), ..
        }) => bail!("Prometheus answered {status}: {error:.300}"),
        Ok(Reply {
            data: Some(data), ..
        }) if status.is_success() => data,
        _ => bail!("the server answered {status}, and no result of a query"),
    };
    let kind = &data.result_type;
    ensure!(
        kind == "vector",
        "the query gives a {kind:.20}, not a figure for each node"
    );
    let series = serde_json::from_str(data.result.get()).context("the result is unreadable")?;
    Ok(samples(series, &server.node_labels(), Timestamp::now()))
}

/// The files are read for each query, so that they can be rotated.
async fn connect(server: &Prometheus) -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::new(server.url.parse()?);
    config.default_retry = false;
    if let Some(file) = &server.bearer_token_file {
        let token = tokio::fs::read_to_string(file).await;
        let token = token.with_context(|| format!("cannot read {}", file.display()))?;
        config.auth_info.token = Some(token.trim_start_matches('\u{feff}').trim().into());
    }
    if let Some(file) = &server.ca_file {
        let pem = tokio::fs::read(file).await;
        let pem = pem.with_context(|| format!("cannot read {}", file.display()))?;
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
        let roots: Vec<_> = CertificateDer::pem_slice_iter(pem)
            .flatten()
            .map(|it| it.to_vec())
            .collect();
        ensure!(!roots.is_empty(), "{} holds no certificate", file.display());
        config.root_cert = Some(roots);
    } else if config.cluster_url.scheme_str() == Some("http") {
        // Else the system's roots are loaded, and a bare image has none.
        config.root_cert = Some(Vec::new());
    }
    Ok(config.try_into()?)
}

fn samples(series: Vec<Series>, node_labels: &[&str], now: Timestamp) -> Samples {
    let read = |series: &Series| {
        let name = node_labels
            .iter()
            .find_map(|&label| series.metric.get(label))?;
        // An instance is often `host:port`, and a node's name has no colon.
        let name = name.split(':').next()?;
        let (seconds, figure) = series.value.as_ref()?;
        let fraction: f64 = figure.parse().ok().filter(|it| CREDIBLE.contains(it))?;
        let at = Timestamp::from_millisecond((seconds * 1e3) as i64).ok()?;
        Some((Sym::new(name), fraction.max(0.0), at.min(now)))
    };
    let mut figures: Vec<_> = series.iter().filter_map(read).collect();
    // Of several for one node, the highest stays.
    figures.sort_by(|a, b| a.1.total_cmp(&b.1));
    let sample = |(name, fraction, at)| {
        (
            name,
            Sample {
                used: Used::Fraction(fraction),
                at,
            },
        )
    };
    figures.into_iter().map(sample).collect()
}
