//! `POST /explain`.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::wire::read_pod;
use crate::app::App;
use crate::cluster::Cluster;
use crate::model::{Defaults, Pod, api_struct, decode};
use crate::tools::explain;

/// Explanations take turns, since each has a copy of the cluster's indexes.
static TURN: Mutex<()> = Mutex::new(());

api_struct! {
    struct Request<'a> {
        pod: Option<&'a RawValue>,
    }
}

pub fn explain(app: &App, json: &str) -> anyhow::Result<Vec<u8>> {
    let given = decode::<Request>(json)?.pod;
    let (pod, json) = (read_pod(given)?, given.map_or("", RawValue::get));
    tokio::task::block_in_place(|| {
        let _turn = TURN.lock();
        let mut fork = app.engine().fork();
        let (pod, note) = complete(&fork.cluster, pod, json)?;
        let mut explanation = explain::explain(&mut fork, &pod, Timestamp::now());
        explanation.notes.extend(note);
        Ok(serde_json::to_vec(&explanation)?)
    })
}

/// A pod without a spec stands for the cluster's pod of that name, and one that has not been
/// through the API server gets its defaults.
fn complete(
    cluster: &Cluster,
    pod: Arc<Pod>,
    json: &str,
) -> anyhow::Result<(Arc<Pod>, Option<String>)> {
    if Defaults::are_applied(json) {
        return Ok((pod, None));
    }
    let mut document: Value = decode(json)?;
    let is_spec = |key: &String| key.eq_ignore_ascii_case("spec");
    if !(document.as_object()).is_some_and(|fields| fields.keys().any(is_spec)) {
        let known = cluster.pod_named(&pod.namespace, &pod.name).cloned();
        let missing = || format!("the Pod has no spec, and the cluster has no pod {pod}");
        return Ok((known.with_context(missing)?, None));
    }
    let mut defaults = Defaults::default();
    for (name, class) in cluster.priority_classes() {
        defaults.learn_priority_class(name, class);
    }
    defaults.apply(&mut document);
    let note = Defaults::missing_priority_class(&document).map(|class| {
        format!("The server knows no PriorityClass {class}, so the priority is taken as 0.")
    });
    Ok((Arc::new(Pod::from_json(&document.to_string())?), note))
}
