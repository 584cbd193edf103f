//! The load as an instant query of Prometheus gives it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Samples;
use crate::files::read_secret;
use crate::kube::Endpoint;
use crate::model::{Measure, Prometheus, Sample, Sym, Used};
use crate::tls::Trust;

/// Rates overshoot a little, and use can pass allocatable. Anything further out is a wrong query,
/// such as one in percent, and must neither close every node nor make one the favourite.
const CREDIBLE: RangeInclusive<f64> = -0.05..=2.0;
const TIMEOUT: Duration = Duration::from_secs(10);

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
    let request = http::Request::get(format!("/api/v1/query?query={query}")).body(Vec::new())?;
    let transport = endpoint(server)?.transport()?;
    let reply = transport.fetch(request, TIMEOUT).await?;
    let (status, body) = (reply.status(), reply.into_body());
    let data = match serde_json::from_slice(&body).map(|it: Reply| (it.error, it.data)) {
        Ok((Some(error), _)) => bail!("Prometheus answered {status}: {error:.300}"),
        Ok((_, Some(data))) if status.is_success() => data,
        _ => bail!("the server answered {status}, and no result of a query"),
    };
    let kind = &data.result_type;
    ensure!(
        kind == "vector",
        "the query gives a {kind:.20}, not a figure for each node"
    );
    let series = serde_json::from_str(data.result.get()).context("the result is unreadable")?;
    Ok(samples(series, server, measure, Timestamp::now()))
}

/// The files are read for each query, so that they can be rotated.
fn endpoint(server: &Prometheus) -> anyhow::Result<Endpoint> {
    let trust = match &server.ca_file {
        Some(file) => Trust::authorities(read_secret(file)?.as_bytes())
            .with_context(|| format!("cannot use the caFile {}", file.display()))?,
        None => Trust::system(),
    };
    let mut endpoint = Endpoint::new(server.url.parse()?, trust);
    if let Some(file) = &server.bearer_token_file {
        (endpoint.add_token(&read_secret(file)?))
            .with_context(|| format!("cannot use the token in {}", file.display()))?;
    }
    if let Some(login) = &server.basic_auth {
        endpoint.add_password(&login.username, &read_secret(&login.password_file)?)?;
    }
    for (name, value) in &server.headers {
        endpoint.add_header(name.parse()?, value)?;
    }
    Ok(endpoint)
}

/// An instance is often `host:port` or `[address]:port`, and a node's name has no colon.
fn host(instance: &str) -> String {
    let address = (instance.parse::<SocketAddr>().map(|socket| socket.ip()))
        .or_else(|_| instance.parse::<IpAddr>());
    let name = instance.split(':').next().unwrap_or_default();
    address.map_or_else(|_| name.to_owned(), |address| address.to_string())
}

fn samples(series: Vec<Series>, server: &Prometheus, measure: Measure, now: Timestamp) -> Samples {
    let node_labels = server.node_labels();
    let used = match server.own_query(measure) {
        Some(_) => Used::Fraction,
        None => Used::FractionOfCapacity,
    };
    let read = |series: &Series| {
        let name = node_labels.iter().find_map(|&it| series.metric.get(it))?;
        let (seconds, figure) = series.value.as_ref()?;
        let fraction: f64 = figure.parse().ok().filter(|it| CREDIBLE.contains(it))?;
        let at = Timestamp::from_millisecond((seconds * 1e3) as i64).ok()?;
        Some((Sym::new(&host(name)), fraction.max(0.0), at.min(now)))
    };
    let mut figures: Vec<_> = series.iter().filter_map(read).collect();
    // Of several for one node, the highest stays.
    figures.sort_by(|a, b| a.1.total_cmp(&b.1));
    let sample = |(name, fraction, at)| {
        let used = used(fraction);
        (name, Sample { used, at })
    };
    figures.into_iter().map(sample).collect()
}
