//! What the text and the page both say about a result.

use foldhash::{HashMap, HashSet};

use super::{Run, Runs};
use crate::cli::amounts::amount;
use crate::cli::explain::text::{fix, miss, preemption};
use crate::cli::table::Table;
use crate::cli::terminal::{count, some_of};
use crate::sandbox::usage::NodeState;
use crate::tools::simulate::{LeftOver, Losses, Simulation, WorkloadResult};

pub fn headline(result: &Simulation) -> String {
    let sum = |part: fn(&WorkloadResult) -> usize| result.workloads.iter().map(part).sum::<usize>();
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
        let more = sum(|one| one.more.unwrap_or(0));
        line += &format!(" There is room for {more} more.");
    }
    if !result.objections.is_empty() {
        line += &format!(
            " The drain has {}.",
            count(result.objections.len(), "objection")
        );
    }
    let line = match result.losses.as_ref().map(worst_loss) {
        Some(worst) if wanted == 0 => worst,
        Some(worst) => format!("{line} {worst}"),
        None => line,
    };
    match result.left_out.is_empty() {
        true => line,
        false => format!("{line} Left out: {}.", some_of(result.left_out.iter(), 5)),
    }
}

fn worst_loss(Losses { label, results, .. }: &Losses) -> String {
    let Some(worst) = results.first() else {
        return String::new();
    };
    let (value, all) = (&worst.value, results.len());
    let [left_over, displaced] = [worst.left_over, worst.displaced].map(|it| count(it, "pod"));
    match results.iter().filter(|loss| loss.left_over > 0).count() {
        0 => format!(
            "Every pod finds a node after the loss of any one {label}. The worst is {value}, with {displaced} to move."
        ),
        failing => format!(
            "Losing {label}={value} is the worst case: {left_over} would find no node. Pods would stay Pending in {failing} of {all} cases."
        ),
    }
}

pub fn losses(losses: &Losses) -> Table {
    let mut table = Table::new(&["Loss of", "Nodes", "Pods to move", "Left over"]);
    for loss in &losses.results {
        table.add(&[&loss.value, &loss.nodes, &loss.displaced, &loss.left_over]);
    }
    table
}

/// Why the worst loss leaves a pod over.
pub fn cause_of_worst(losses: &Losses) -> Option<String> {
    let worst = losses.results.first()?;
    let (label, value) = (&losses.label, &worst.value);
    let (pod, summary) = worst.pod.as_ref().zip(worst.summary.as_ref())?;
    Some(format!(
        "Without {value}, {pod}: {summary} Add `--drain {label}={value}` for the fixes."
    ))
}

pub const BUDGETS: &str = "Disruption budgets that would block the drain";

pub const OBJECTIONS: &str = "Objections to the drain";

pub fn objections(result: &Simulation) -> impl Iterator<Item = String> {
    (result.objections.iter()).map(|it| format!("{}: {}", it.node, it.reason))
}

pub fn cluster_line(result: &Simulation) -> String {
    let mut line = count(result.nodes.len(), "node");
    for (state, word) in [(NodeState::Drained, "drained"), (NodeState::Added, "added")] {
        if let nodes @ 1.. = result.nodes.iter().filter(|it| it.state == state).count() {
            line += &format!(", {nodes} {word}");
        }
    }
    line
}

/// A row for each workload, with how many of its pods each of the runs placed, and where.
pub fn workloads(runs: &[(String, &Run)]) -> Table {
    let titles = runs.iter().flat_map(|(title, _)| [title, "On"]);
    let mut table = Table::new(&Vec::from_iter(["Workload"].into_iter().chain(titles)));
    for (index, first) in runs[0].1.result.workloads.iter().enumerate() {
        let own = runs.iter().flat_map(|it| it.1.result.workloads.get(index));
        let cells = Vec::from_iter(own.flat_map(|it| [placed(it), hosts(it)]));
        table.compare(&first.name, &cells, String::clone);
    }
    table
}

fn placed(outcome: &WorkloadResult) -> String {
    let placed = format!("{} of {}", outcome.placed, outcome.wanted);
    match outcome.more {
        Some(more) => format!("{placed}, and {more} more"),
        None => placed,
    }
}

fn hosts(outcome: &WorkloadResult) -> String {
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
        .chain((left.preemption.iter()).map(|one| ("preemption", preemption(one))))
        .collect()
}

/// A row for each figure, with a cell for each config.
pub fn comparison(runs: &Runs) -> Table {
    let mut table = Table::default();
    table.compare("Config", &Vec::from_iter(runs.iter()), |run| {
        run.config.clone()
    });
    let all = Vec::from_iter(runs.iter().map(|run| &run.result));
    table.compare("pods placed", &all, |it| {
        it.placements.len() - it.left_over()
    });
    table.compare("pods left over", &all, |it| it.left_over());
    table.compare("nodes that take pods", &all, |it| {
        HashSet::from_iter(it.placements.iter().flat_map(|one| &one.node)).len()
    });
    table.compare("nodes in use", &all, |it| {
        it.nodes.iter().filter(|node| node.is_in_use).count()
    });
    for total in all[0].cluster_totals().filter(|it| it.resource != "pods") {
        let name = &total.resource;
        table.compare(&format!("stranded {name}"), &all, |it| {
            let own = it.cluster_totals().find(|own| own.resource == *name);
            amount(name, own.map_or(0, |own| own.amounts.stranded))
        });
    }
    table
}

/// How many of the first run's pods the other puts elsewhere.
pub fn difference(first: &Simulation, other: &Simulation) -> String {
    let others = HashMap::from_iter(other.placements.iter().map(|it| (&it.pod, &it.node)));
    let all = first.placements.iter();
    let moved = (all.filter(|it| others.get(&it.pod) != Some(&&it.node))).count();
    let pods = count(first.placements.len(), "pod");
    format!("The configs differ on {moved} of {pods}.")
}
