//! What the text and the page both say about a result.

use foldhash::HashMap;

use super::{Run, Runs};
use crate::cli::amounts::amount;
use crate::cli::explain::text::{fix, miss, preemption};
use crate::cli::terminal::{count, some_of};
use crate::tools::simulate::{LeftOver, Loss, Losses, Outcome, Simulation};
use crate::tools::usage::NodeState;

pub fn headline(result: &Simulation) -> String {
    let sum = |part: fn(&Outcome) -> usize| result.workloads.iter().map(part).sum::<usize>();
    let (wanted, placed) = (sum(|one| one.wanted), sum(|one| one.placed));
    let mut line = match wanted - placed {
        0 if wanted == 0 => "No pod needs a place.".to_owned(),
        0 if wanted == 1 => "The pod fits.".to_owned(),
        0 => format!("All {wanted} pods fit."),
        left => format!(
            "Placed {placed} of {}; {left} left over.",
            count(wanted, "pod")
        ),
    };
    if result.workloads.iter().any(|one| one.more.is_some()) {
        line += &format!(
            " There is room for {} more.",
            sum(|one| one.more.unwrap_or(0))
        );
    }
    match result.losses.as_ref().map(worst_loss) {
        Some(worst) if wanted == 0 => worst,
        Some(worst) => format!("{line} {worst}"),
        None => line,
    }
}

fn worst_loss(Losses { label, results, .. }: &Losses) -> String {
    let failing = results.iter().filter(|loss| loss.left_over > 0).count();
    match results.first() {
        Some(worst) if failing > 0 => format!(
            "Losing {label}={} is the worst case: {} would find no node. Pods would stay Pending in {failing} of {} cases.",
            worst.value,
            count(worst.left_over, "pod"),
            results.len()
        ),
        Some(worst) => format!(
            "Every pod finds a node after the loss of any one {label}. The worst is {}, with {} to move.",
            worst.value,
            count(worst.displaced, "pod")
        ),
        None => String::new(),
    }
}

/// A row for each of the worst few losses.
pub fn losses(losses: &Losses, most: usize) -> Vec<Vec<String>> {
    let heading = ["Loss of", "Nodes", "Pods to move", "Left over"]
        .map(String::from)
        .into();
    let row = |loss: &Loss| {
        let figures = [loss.nodes, loss.displaced, loss.left_over].map(|it| it.to_string());
        std::iter::once(loss.value.to_string())
            .chain(figures)
            .collect()
    };
    std::iter::once(heading)
        .chain(losses.results.iter().take(most).map(row))
        .collect()
}

/// Why the worst loss leaves a pod over.
pub fn cause_of_worst(losses: &Losses) -> Option<String> {
    let worst = losses.results.first()?;
    Some(format!(
        "Without {value}, {}: {} Add `--drain {}={value}` for the fixes.",
        worst.pod.as_ref()?,
        worst.summary.as_ref()?,
        losses.label,
        value = worst.value
    ))
}

pub const BUDGETS: &str = "Disruption budgets that would block the drain";

pub fn cluster_line(result: &Simulation) -> String {
    let in_state = |state| {
        result
            .nodes
            .iter()
            .filter(|node| node.state == state)
            .count()
    };
    let mut line = count(result.nodes.len(), "node");
    for (state, word) in [(NodeState::Drained, "drained"), (NodeState::Added, "added")] {
        if in_state(state) > 0 {
            line += &format!(", {} {word}", in_state(state));
        }
    }
    line
}

pub fn placed(outcome: &Outcome) -> String {
    let more = outcome.more.map(|more| format!(", and {more} more"));
    format!(
        "{} of {}{}",
        outcome.placed,
        outcome.wanted,
        more.unwrap_or_default()
    )
}

pub fn hosts(outcome: &Outcome) -> String {
    let host = |(node, pods): (&crate::model::Sym, &usize)| match pods {
        1 => node.to_string(),
        _ => format!("{node} ({pods})"),
    };
    some_of(outcome.nodes.iter().map(host), 4)
}

/// Each workload that met a limit, with a title that says how.
pub fn left_over(result: &Simulation) -> Vec<(String, &LeftOver)> {
    let limited = result.workloads.iter().filter_map(|outcome| {
        let title = match outcome.wanted - outcome.placed {
            0 => format!("{}: no room for another", outcome.name),
            left => format!("{}: {} left over", outcome.name, count(left, "pod")),
        };
        Some((title, outcome.left_over.as_ref()?))
    });
    limited.collect()
}

/// What to know about a pod that was left over, each line with its label.
pub fn advice(left: &LeftOver) -> Vec<(&'static str, String)> {
    let nearest = left.nearest.iter().filter(|node| !node.fits);
    (left.rollout.iter().map(|stall| ("rollout", stall.clone())))
        .chain(nearest.map(|node| ("nearest", miss(node))))
        .chain(left.fixes.iter().take(2).map(|one| ("fix", fix(one))))
        .chain(
            left.preemption
                .iter()
                .map(|one| ("preemption", preemption(one))),
        )
        .collect()
}

/// A row for each figure, with a cell for each config.
pub(super) fn comparison(runs: &Runs) -> Vec<Vec<String>> {
    let row = |title: &str, cell: &dyn Fn(&Run) -> String| {
        let cells = runs.iter().map(cell);
        std::iter::once(title.to_owned())
            .chain(cells)
            .collect::<Vec<_>>()
    };

    let has_gained = |run: &Run| {
        let hosts = run
            .result
            .placements
            .iter()
            .filter_map(|one| one.node.as_ref());
        hosts.collect::<foldhash::HashSet<_>>().len().to_string()
    };
    let mut rows = vec![
        row("Config", &|run| run.config.clone()),
        row("pods placed", &|run| {
            (run.result.placements.len() - run.result.left_over()).to_string()
        }),
        row("pods left over", &|run| run.result.left_over().to_string()),
        row("nodes that take pods", &has_gained),
        row("nodes in use", &|run| {
            run.result
                .nodes
                .iter()
                .filter(|node| node.is_in_use)
                .count()
                .to_string()
        }),
    ];
    for total in runs
        .first
        .result
        .cluster_totals()
        .filter(|total| total.resource != "pods")
    {
        let name = &total.resource;
        rows.push(row(&format!("stranded {name}"), &|run| {
            let own = run
                .result
                .cluster_totals()
                .find(|own| own.resource == *name);
            amount(name, own.map_or(0, |own| own.amounts.stranded))
        }));
    }
    rows
}

/// How many of the first run's pods the other puts elsewhere.
pub fn difference(first: &Simulation, other: &Simulation) -> String {
    let others: HashMap<_, _> = other
        .placements
        .iter()
        .map(|one| (&one.pod, &one.node))
        .collect();
    let all = first.placements.iter();
    let moved = all
        .filter(|one| others.get(&one.pod) != Some(&&one.node))
        .count();
    format!(
        "The configs differ on {moved} of {}.",
        count(first.placements.len(), "pod")
    )
}
