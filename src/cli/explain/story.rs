//! What has happened to a pod in the cluster, as against how it is judged now.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::cli::table::Table;
use crate::cli::terminal::{CAUSE, Screen};
use crate::engine::history::{Decision, Outcome};
use crate::tools::explain::Explanation;

pub fn standing(screen: &mut Screen, explanation: &Explanation) {
    if explanation.condition.is_some() || explanation.disagreement.is_some() {
        screen.heading("In the cluster");
    }
    if let Some(condition) = &explanation.condition {
        let since = (condition.since).map_or(String::new(), |since| format!(" since {since:.0}"));
        let (reason, message) = (&condition.reason, &condition.message);
        screen.plain(format!(
            "  PodScheduled is False{since}, {reason}: {message}"
        ));
    }
    if let Some(disagreement) = &explanation.disagreement {
        screen.line(CAUSE, format!("  {}", disagreement.summary));
        if let Some(fix) = &disagreement.fix {
            screen.plain(format!("  What to do: {fix}."));
        }
    }
}

pub fn history(screen: &mut Screen, history: &[Decision]) {
    screen.list("History", history.iter().map(told));
    for decision in history.iter().rev().filter(|it| !it.of_earlier_pod) {
        if let Outcome::Placed {
            scores: Some(own),
            runner_up,
            ..
        } = &decision.outcome
        {
            let mut nodes = vec![(own.name.to_string(), &own.scores, own.total)];
            if let Some(next) = runner_up {
                let name = format!("{} (runner-up)", next.name);
                nodes.push((name, &next.scores, next.total));
            }
            return screen.table(&scores("Weighted score at that time", &nodes));
        }
    }
}

fn told(decision: &Decision) -> String {
    let Decision { at, reason, .. } = decision;
    let what = match &decision.outcome {
        Outcome::Waited {
            rejected_by,
            last_at,
        } if last_at.as_second() > at.as_second() => {
            format!("rejected by {}, last at {last_at:.0}", rejected_by.name())
        }
        Outcome::Waited { rejected_by, .. } => format!("rejected by {}", rejected_by.name()),
        Outcome::Placed { node, .. } => format!("placed on {node}"),
        Outcome::Evicted { node } => format!("evicted from {node}"),
    };
    match decision.of_earlier_pod {
        true => format!("{at:.0}  an earlier pod of this name was {what}: {reason}"),
        false => format!("{at:.0}  {what}: {reason}"),
    }
}

/// Takes each node's name, scores and total. The nodes are the columns, since plugins have the
/// longer names.
pub fn scores<K: Ord + Display>(title: &str, nodes: &[(String, &BTreeMap<K, i64>, i64)]) -> Table {
    let mut table = Table::default();
    table.compare(title, nodes, |(name, ..)| name.clone());
    for plugin in nodes[0].1.keys() {
        table.compare(&plugin.to_string(), nodes, |(_, scores, _)| {
            scores.get(plugin).copied().unwrap_or(0)
        });
    }
    table.compare("total", nodes, |(.., total)| *total);
    table.indented()
}
