//! What has happened to a pod in the cluster, as against how it is judged now.

use crate::cli::terminal::{CAUSE, PLAIN, Screen};
use crate::engine::history::{Decision, NodeScores, Outcome};
use crate::tools::explain::Explanation;

pub fn standing(screen: &mut Screen, explanation: &Explanation) {
    if explanation.condition.is_some() || explanation.disagreement.is_some() {
        screen.heading("In the cluster");
    }
    if let Some(condition) = &explanation.condition {
        let since = condition
            .since
            .map(|since| format!(" since {since:.0}"))
            .unwrap_or_default();
        screen.line(
            PLAIN,
            format!(
                "  PodScheduled is False{since}, {}: {}",
                condition.reason, condition.message
            ),
        );
    }
    if let Some(disagreement) = &explanation.disagreement {
        screen.line(CAUSE, format!("  {}", disagreement.summary));
        if let Some(fix) = &disagreement.fix {
            screen.line(PLAIN, format!("  What to do: {fix}."));
        }
    }
}

pub fn history(screen: &mut Screen, history: &[Decision]) {
    if !history.is_empty() {
        screen.heading("History");
    }
    for Decision {
        at,
        reason,
        of_earlier_pod,
        outcome,
    } in history
    {
        let what = match outcome {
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
        let whose = if *of_earlier_pod {
            "an earlier pod of this name was "
        } else {
            ""
        };
        screen.line(PLAIN, format!("  {at:.0}  {whose}{what}: {reason}"));
    }
    let placement = history
        .iter()
        .rev()
        .find_map(|decision| match &decision.outcome {
            Outcome::Placed {
                scores: Some(own),
                runner_up,
                ..
            } if !decision.of_earlier_pod => Some((own, runner_up)),
            _ => None,
        });
    if let Some((own, runner_up)) = placement {
        scores(screen, own, runner_up.as_ref());
    }
}

fn scores(screen: &mut Screen, own: &NodeScores, runner_up: Option<&NodeScores>) {
    let row = |title: String, cell: &dyn Fn(&NodeScores) -> String| {
        let cells = [own].into_iter().chain(runner_up).map(cell);
        std::iter::once(title).chain(cells).collect()
    };
    let title = |node: &NodeScores| match node.name == own.name {
        true => node.name.to_string(),
        false => format!("{} (runner-up)", node.name),
    };
    let mut rows = vec![row("Weighted score at that time".to_owned(), &title)];
    for plugin in own.scores.keys() {
        rows.push(row(format!("  {plugin}"), &|node| {
            node.scores.get(plugin).unwrap_or(&0).to_string()
        }));
    }
    rows.push(row("  total".to_owned(), &|node| node.total.to_string()));
    screen.table(&rows);
}
