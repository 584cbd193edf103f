//! `POST /explain`.

use std::sync::Arc;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::wire::read_pod;
use crate::app::App;
use crate::cluster::Cluster;
use crate::model::{Defaults, Pod, Sym, WorkloadName, api_struct, decode};
use crate::tools::explain::{self, Explanation};
use crate::workload::Owners;

/// Explanations take turns, since each has a copy of the cluster's indexes.
static TURN: Mutex<()> = Mutex::new(());

api_struct! {
    struct Request<'a> {
        pod: Option<&'a RawValue>,
        workload: Option<WorkloadName>,
    }
}

pub fn explain(app: &App, json: &str) -> anyhow::Result<Vec<u8>> {
    let request: Request = decode(json)?;
    let (given, workload) = (request.pod, request.workload);
    let (asked, json) = (read_pod(given)?, given.map_or("", RawValue::get));
    tokio::task::block_in_place(|| {
        let _turn = TURN.lock();
        let mut fork = app.engine().fork();
        let history = |pod: &Pod, uid| app.engine().history().of(&pod.namespace, &pod.name, uid);
        let found = complete(&fork.cluster, &asked, json)?.or_else(|| {
            let (pod, note) =
                Owners::default().representative(fork.cluster.pods(), workload.as_ref()?)?;
            Some((pod, Some(note)))
        });
        let Some((pod, note)) = found else {
            if let Some(workload) = &workload {
                bail!("the cluster has no pod of {workload}");
            }
            let history = history(&asked, None);
            ensure!(
                !history.is_empty(),
                "the Pod has no spec, and the cluster has no pod {asked}"
            );
            let summary = "the pod has ended or was deleted".to_owned();
            return Ok(serde_json::to_vec(&Explanation {
                pod: asked.to_string(),
                summary,
                history,
                is_gone: true,
                ..Explanation::default()
            })?);
        };
        let mut explanation = explain::explain(&mut fork, &pod, Timestamp::now());
        explanation.notes.extend(note);
        let rejects = |name: &Sym| {
            explanation
                .nodes
                .iter()
                .any(|it| !it.fits && it.name == *name)
        };
        let on_moves = app.engine().notes_on_moves(&pod, rejects, app.now());
        explanation.notes.extend(on_moves);
        if app.engine().makes_room_for(&pod) {
            (explanation.preemption, explanation.fixes) = Default::default();
        } else if let Some(note) = app
            .note_on_order(&pod)
            .filter(|_| explanation.bound_to.is_none())
        {
            explanation.notes.push(note);
        } else if explanation.lacks_node() {
            (explanation.notes).extend(explain::note_on_new_nodes(
                fork,
                &pod,
                &[],
                Timestamp::now(),
            ));
        }
        explanation.history = history(&pod, Some(&pod.uid));
        Ok(serde_json::to_vec(&explanation)?)
    })
}

/// A pod without a spec stands for the cluster's pod of that name, and one that has not been
/// through the API server gets its defaults.
fn complete(
    cluster: &Cluster,
    pod: &Arc<Pod>,
    json: &str,
) -> anyhow::Result<Option<(Arc<Pod>, Option<String>)>> {
    if Defaults::are_applied(json) {
        return Ok(Some((pod.clone(), None)));
    }
    let mut document: Value = decode(json)?;
    let is_spec = |key: &String| key.eq_ignore_ascii_case("spec");
    if !(document.as_object()).is_some_and(|fields| fields.keys().any(is_spec)) {
        let known = cluster.pod_named(&pod.namespace, &pod.name).cloned();
        return Ok(known.map(|pod| (pod, None)));
    }
    let mut defaults = Defaults::default();
    for (name, class) in cluster.priority_classes() {
        defaults.learn_priority_class(name, class);
    }
    defaults.apply(&mut document);
    let note = Defaults::missing_priority_class(&document).map(|class| {
        format!("The server knows no PriorityClass {class}, so the priority is taken as 0.")
    });
    let pod = Pod::from_json(&document.to_string())?;
    Ok(Some((Arc::new(pod), note)))
}
