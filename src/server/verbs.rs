//! Each verb, from the text of its request to the text of its reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::wire::{self, ExtenderArgs, FilterReply, HostScore, NodeList};
use crate::app::{App, BindRequest, Filtered};
use crate::config::UNBATCHED;
use crate::engine::{Batch, Proposal, Verdict};
use crate::model::Pod;

/// A reply, and the batch that is to be run before it leaves.
pub type Answered = (Vec<u8>, Option<Batch>);

/// `query` may name the resources that another
/// extender must be asked about, as in `unbatched=example.com/a,example.com/b`.
///
/// `None` while another scheduler is to go first: ask again, with how long the call has `waited`.
pub fn filter(
    app: &App,
    json: &str,
    query: &str,
    waited: Duration,
) -> anyhow::Result<Option<Answered>> {
    let offer = ExtenderArgs::read(json)?;
    if (app.engine()).lets_others_go_first(&offer.pod, &offer.names, waited, app.now()) {
        return Ok(None);
    }
    for (_, names) in form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == UNBATCHED) {
        app.engine().keep_from_batches(names.split(','));
    }
    let Filtered {
        verdicts,
        batch,
        repeats_node,
    } = app.filter(&offer.pod, &offer.names, &offer.nodes)?;
    let nodes = offer.objects.as_ref().map(|objects| {
        let fitting = (objects.iter().zip(&verdicts)).filter(|(_, it)| **it == Verdict::Fits);
        let items = fitting.map(|(object, _)| *object).collect();
        NodeList { items }
    });
    let mut reply = FilterReply {
        nodes,
        ..FilterReply::default()
    };
    let mut fitting = Vec::new();
    for (name, verdict) in offer.names.iter().map(AsRef::as_ref).zip(verdicts) {
        match verdict {
            Verdict::Fits => fitting.push(name),
            Verdict::LeftOut => {}
            Verdict::Rejected(reason) => reply.failed_and_unresolvable_nodes.push((name, reason)),
            Verdict::Clearing(reason) => reply.failed_nodes.push((name, reason)),
        }
    }
    for (name, error) in &offer.unreadable {
        let reason = format!("node(s) could not be read: {error}");
        (reply.failed_and_unresolvable_nodes).push((name, reason.into()));
    }
    tracing::debug!(pod = ?offer.pod.to_string(), offered = offer.names.len(), passed = fitting.len(), "filtered");
    if let ([only], true) = (&fitting[..], repeats_node) {
        fitting.push(only);
    }
    reply.node_names = offer.has_names.then_some(fitting);
    Ok(Some((serde_json::to_vec(&reply)?, batch)))
}

pub fn prioritize(app: &App, json: &str) -> anyhow::Result<Answered> {
    let offer = ExtenderArgs::read(json)?;
    let (scores, batch) = app.prioritize(&offer.pod, &offer.names, &offer.nodes)?;
    let scored = offer.names.iter().map(AsRef::as_ref).zip(scores);
    let unreadable = offer.unreadable.iter().map(|(name, _)| (name.as_str(), 0));
    let all = (scored.chain(unreadable)).map(|(host, score)| HostScore { host, score });
    Ok((serde_json::to_vec(&Vec::from_iter(all))?, batch))
}

pub async fn preempt(
    app: &App,
    pod: &Arc<Pod>,
    proposals: Vec<Proposal>,
) -> anyhow::Result<Vec<u8>> {
    let proposed = proposals.len();
    let answers = app.preempt(pod, proposals).await?;
    tracing::debug!(pod = ?pod.to_string(), proposed, answered = answers.len(), "checked victims");
    Ok(serde_json::to_vec(&wire::preempt_reply(answers))?)
}

pub async fn bind(app: Arc<App>, request: BindRequest) -> anyhow::Result<Vec<u8>> {
    let pod = format!("{}/{}", request.pod_namespace, request.pod_name);
    let node = request.node.clone();
    // In a task of its own, so that the outcome is accounted for even if the caller hangs up.
    let result = tokio::spawn(async move { app.bind(request).await }).await?;
    match &result {
        Ok(()) => tracing::debug!(?pod, ?node, "bound"),
        Err(error) => tracing::info!(?pod, ?node, error = ?error.to_string(), "did not bind"),
    }
    result.with_context(|| format!("cannot bind {pod} to {node}"))?;
    Ok(br#"{"Error":""}"#.to_vec())
}
