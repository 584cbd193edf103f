//! An explanation that fits one screen, however many nodes there are.

use foldhash::HashMap;

use super::story;
use crate::cli::terminal::{BAD, CAUSE, GOOD, PLAIN, Screen, count, some_of};
use crate::tools::explain::{Explanation, Fix, NodeReport, Preemption, Reason};

const MAX_RANKED: usize = 5;
const MAX_MEMBERS: usize = 8;
/// For the groups of rejected nodes together.
const MAX_CAUSE_LINES: usize = 22;
const MAX_EXAMPLES: usize = 3;

pub fn render(explanation: &Explanation) -> Screen {
    let mut screen = Screen::new();
    let pod = &explanation.pod;
    match (&explanation.bound_to, &explanation.chosen) {
        _ if explanation.is_gone => {
            screen.line(BAD, format!("{pod} has ended or was deleted."));
            story::history(&mut screen, &explanation.history);
            return screen;
        }
        _ if explanation.is_uncreated => screen.line(BAD, format!("{pod} cannot create its pods.")),
        _ if let Some(set) = &explanation.daemon_set => match &set.does_not_fit[..] {
            [] => screen.line(GOOD, format!("{pod} fits on every node that needs it.")),
            missed => screen.line(
                BAD,
                format!("{pod} does not fit on {}.", some_of(missed.iter(), 5)),
            ),
        },
        (Some(node), _) => {
            screen.line(GOOD, format!("{pod} is on {node}."));
            story::history(&mut screen, &explanation.history);
            screen.heading("Judged now, as if it had no node");
        }
        (None, Some(node)) if explanation.disagreement.is_some() => screen.line(
            BAD,
            format!("{pod} is Pending, although as judged here it fits on {node}."),
        ),
        (None, Some(node)) => screen.line(GOOD, format!("{pod} fits, and would go to {node}.")),
        (None, None) if explanation.group.is_some() => {
            screen.line(BAD, format!("{pod} waits for its group."))
        }
        (None, None) => screen.line(BAD, format!("{pod} fits on no node.")),
    }
    screen.line(PLAIN, &explanation.summary);
    if let Some(fix) = explanation.group.as_ref().and_then(|it| it.fix.as_ref()) {
        screen.line(PLAIN, format!("  fix: {fix}"));
    }
    if explanation.bound_to.is_none() {
        story::standing(&mut screen, explanation);
        story::history(&mut screen, &explanation.history);
    }
    // Scores of the pod alone do not say where its group goes.
    let is_ranked = |node: &&NodeReport| {
        node.fits && explanation.group.is_none() && explanation.daemon_set.is_none()
    };
    let fitting: Vec<_> = explanation.nodes.iter().filter(is_ranked).collect();
    if let Some(group) = explanation
        .group
        .as_ref()
        .filter(|it| !it.members.is_empty())
    {
        screen.heading("Where its group would go");
        for (member, node) in group.members.iter().take(MAX_MEMBERS) {
            screen.line(PLAIN, format!("  {member}: {node}"));
        }
        screen.rest(group.members.len(), MAX_MEMBERS, "member");
    }
    if !fitting.is_empty() {
        ranking(&mut screen, &fitting);
    }
    let lines = if fitting.is_empty() {
        MAX_CAUSE_LINES
    } else {
        MAX_CAUSE_LINES / 2
    };
    causes(&mut screen, explanation, lines);
    if !explanation.fixes.is_empty() {
        screen.heading("It fits after any one of these (each was tried)");
    }
    for one in &explanation.fixes {
        screen.line(PLAIN, format!("  {}", fix(one)));
    }
    if explanation.chosen.is_none() && !explanation.nodes.is_empty() {
        screen.heading("Preemption");
        let line = explanation.preemption.as_ref().map(preemption);
        screen.line(
            PLAIN,
            format!(
                "  {}",
                line.as_deref()
                    .unwrap_or("would not make room for this pod")
            ),
        );
    }
    if !explanation.unmodelled.is_empty() {
        screen.heading("Not modelled, so kube-scheduler may reject more nodes");
        screen.line(PLAIN, format!("  {}", explanation.unmodelled.join(", ")));
    }
    screen.notes(&explanation.notes);
    if !explanation.rules.is_empty() {
        screen.heading("Judged by the rules of");
        screen.line(PLAIN, format!("  {}", explanation.rules));
    }
    screen
}

/// A column for each node, since plugins have the longer names.
fn ranking(screen: &mut Screen, fitting: &[&NodeReport]) {
    let best = &fitting[..fitting.len().min(MAX_RANKED)];
    let row = |title: &str, cell: &dyn Fn(&NodeReport) -> String| {
        let cells = best.iter().map(|node| cell(node));
        std::iter::once(title.to_owned()).chain(cells).collect()
    };
    let mut rows = vec![row("Weighted score", &|node| node.name.to_string())];
    for plugin in best[0].scores.keys() {
        let score = |node: &NodeReport| node.scores.get(plugin).unwrap_or(&0).to_string();
        rows.push(row(&format!("  {plugin}"), &score));
    }
    rows.push(row("  total", &|node| node.total.to_string()));
    screen.table(&rows);
    screen.rest(fitting.len(), MAX_RANKED, "node");
    for plugin in best[0].figures.keys() {
        screen.heading(plugin);
        for (node, figures) in best
            .iter()
            .filter_map(|node| Some((node, node.figures.get(plugin)?)))
        {
            screen.line(PLAIN, format!("  {}: {figures}", node.name));
        }
    }
}

fn causes(screen: &mut Screen, explanation: &Explanation, most_lines: usize) {
    let all = &explanation.causes;
    if all.is_empty() {
        return;
    }
    screen.heading("Rejected nodes, nearest miss first");
    let nodes: HashMap<_, _> = explanation
        .nodes
        .iter()
        .map(|node| (&node.name, node))
        .collect();
    let shown = all.len().min(most_lines / 2);
    let examples = (most_lines / shown - 1).min(MAX_EXAMPLES);
    for cause in &all[..shown] {
        let size = count(cause.nodes.len(), "node");
        screen.line(CAUSE, format!("  {size}: {}", cause.reasons.join(", ")));
        let nearest = cause.nodes.iter().filter_map(|name| nodes.get(name));
        for node in nearest.take(examples) {
            screen.line(PLAIN, format!("    {}", miss(node)));
        }
    }
    screen.rest(all.len(), shown, "group");
}

pub fn miss(node: &NodeReport) -> String {
    let words = |one: &Reason| match one.detail.as_str() {
        "" => one.reason.to_string(),
        detail => detail.to_owned(),
    };
    let details: Vec<_> = node.reasons.iter().map(words).collect();
    format!("{}: {}", node.name, details.join("; "))
}

pub fn fix(fix: &Fix) -> String {
    let nodes = some_of(fix.nodes.iter(), 2);
    format!("{}: fits on {nodes}", fix.changes.join(", and "))
}

pub fn preemption(preemption: &Preemption) -> String {
    let victims = some_of(preemption.victims.iter(), 8);
    let node = if preemption.spans_nodes {
        "several nodes"
    } else {
        &preemption.node
    };
    match preemption.budget_violations {
        _ if preemption.under_way => format!("is waiting for {victims} to leave {node}"),
        0 => format!("would evict {victims} from {node}"),
        over => format!(
            "would evict {victims} from {node}, {over} of them in violation of a PodDisruptionBudget"
        ),
    }
}
