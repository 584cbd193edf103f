//! An explanation that fits one screen, however many nodes there are.

use foldhash::HashMap;

use super::story;
use crate::cli::terminal::{CAUSE, Screen, count, some_of};
use crate::sandbox::diagnosis::{Fix, Helps, NodeReport, PreemptionReport, Reason};
use crate::tools::explain::{Explanation, MoreNodes};

const MAX_RANKED: usize = 5;
const MAX_MEMBERS: usize = 8;
/// For the groups of rejected nodes together.
const MAX_CAUSE_LINES: usize = 22;
const MAX_EXAMPLES: usize = 3;

/// Whether the news is good, and what follows the pod's name in the first line.
fn headline(explanation: &Explanation) -> (bool, String) {
    let bad = |text: &str| (false, text.to_owned());
    match (&explanation.bound_to, &explanation.chosen) {
        _ if explanation.is_gone => bad("has ended or was deleted"),
        _ if explanation.is_uncreated => bad("cannot create its pods"),
        _ if let Some(set) = &explanation.daemon_set => match &set.does_not_fit[..] {
            [] => (true, "fits on every node that needs it".to_owned()),
            missed => bad(&format!("does not fit on {}", some_of(missed.iter(), 5))),
        },
        (Some(node), _) => (true, format!("is on {node}")),
        (None, Some(node)) if explanation.disagreement.is_some() => bad(&format!(
            "is Pending, although as judged here it fits on {node}"
        )),
        (None, Some(node)) => (true, format!("fits, and would go to {node}")),
        (None, None) if explanation.group.is_some() => bad("waits for its group"),
        (None, None) => bad("fits on no node"),
    }
}

pub fn render(explanation: &Explanation) -> Screen {
    let (mut screen, (is_good, headline)) = (Screen::new(), headline(explanation));
    screen.verdict(is_good, format!("{} {headline}.", explanation.pod));
    if explanation.is_gone {
        story::history(&mut screen, &explanation.history);
        return screen;
    }
    if explanation.bound_to.is_some() {
        story::history(&mut screen, &explanation.history);
        screen.heading("Judged now, as if it had no node");
    }
    screen.plain(&explanation.summary);
    if let Some(fix) = explanation.group.as_ref().and_then(|it| it.fix.as_ref()) {
        screen.plain(format!("  fix: {fix}"));
    }
    if explanation.bound_to.is_none() {
        story::standing(&mut screen, explanation);
        story::history(&mut screen, &explanation.history);
    }
    let mut lines = MAX_CAUSE_LINES;
    let fitting = Vec::from_iter(explanation.nodes.iter().filter(|node| node.fits));
    // Scores of the pod alone do not say where its group goes.
    if let Some(group) = &explanation.group {
        let members = (group.members.iter()).map(|(member, node)| format!("{member}: {node}"));
        screen.list("Where its group would go", members.take(MAX_MEMBERS));
        screen.rest(group.members.len(), MAX_MEMBERS, "member");
    } else if !fitting.is_empty() && explanation.daemon_set.is_none() {
        ranking(&mut screen, &fitting);
        lines /= 2;
    }
    causes(&mut screen, explanation, lines);
    let fixes =
        (explanation.fixes.iter().map(fix)).chain(explanation.add_nodes.iter().map(more_nodes));
    screen.list("It fits after any one of these (each was tried)", fixes);
    if explanation.chosen.is_none() && !explanation.nodes.is_empty() {
        let line = explanation.preemption.as_ref().map(preemption);
        let line = line.unwrap_or("would not make room for this pod".to_owned());
        screen.list("Preemption", [line]);
    }
    if !explanation.unmodelled.is_empty() {
        let heading = "Not modelled, so kube-scheduler may reject more nodes";
        screen.list(heading, [explanation.unmodelled.join(", ")]);
    }
    screen.notes(&explanation.notes);
    if !explanation.rules.is_empty() {
        screen.list("Judged by the rules of", [&explanation.rules]);
    }
    screen
}

fn ranking(screen: &mut Screen, fitting: &[&NodeReport]) {
    let best = &fitting[..fitting.len().min(MAX_RANKED)];
    let nodes = Vec::from_iter((best.iter()).map(|it| (it.name.to_string(), &it.scores, it.total)));
    screen.table(&story::scores("Weighted score", &nodes));
    screen.rest(fitting.len(), MAX_RANKED, "node");
    for plugin in best[0].figures.keys() {
        let line = |it: &&NodeReport| Some(format!("{}: {}", it.name, it.figures.get(plugin)?));
        screen.list(plugin, best.iter().filter_map(line));
    }
}

fn causes(screen: &mut Screen, explanation: &Explanation, most_lines: usize) {
    let all = &explanation.causes;
    if all.is_empty() {
        return;
    }
    screen.heading("Rejected nodes, nearest miss first");
    let nodes = HashMap::from_iter(explanation.nodes.iter().map(|node| (&node.name, node)));
    let shown = all.len().min(most_lines / 2);
    let examples = (most_lines / shown - 1).min(MAX_EXAMPLES);
    for cause in &all[..shown] {
        let size = count(cause.nodes.len(), "node");
        screen.line(CAUSE, format!("  {size}: {}", cause.reasons.join(", ")));
        let nearest = cause.nodes.iter().filter_map(|name| nodes.get(name));
        for node in nearest.take(examples) {
            screen.plain(format!("    {}", miss(node)));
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
    format!(
        "{}: fits on {nodes}{}",
        fix.changes.join(", and "),
        helps(fix.helps)
    )
}

/// The end of a fix's line.
pub fn helps(helps: Option<Helps>) -> String {
    match helps {
        Some(Helps { pods, of }) if pods == of => format!(" (lets all {of} waiting pods start)"),
        Some(Helps { pods, of }) => format!(" (lets {pods} of the {of} waiting pods start)"),
        None => String::new(),
    }
}

pub fn more_nodes(more: &MoreNodes) -> String {
    format!("add {} like {}", count(more.count, "node"), more.like)
}

pub fn preemption(preemption: &PreemptionReport) -> String {
    let victims = some_of(preemption.victims.iter(), 8);
    let node = match preemption.spans_nodes {
        true => "several nodes",
        false => &preemption.node,
    };
    match preemption.budget_violations {
        _ if preemption.under_way => format!("is waiting for {victims} to leave {node}"),
        0 => format!("would evict {victims} from {node}"),
        over => format!(
            "would evict {victims} from {node}, {over} of them in violation of a PodDisruptionBudget"
        ),
    }
}
