//! A plan, on the terminal and as a page.

use std::collections::BTreeMap;

use maud::html;

use crate::cli::amounts::used_with_percent;
use crate::cli::page::{MAX_ROWS, Moment, Page, heat_maps, rest, table};
use crate::cli::terminal::{BOLD, GOOD, PLAIN, Screen, count, some_of};
use crate::model::Sym;
use crate::tools::consolidate::{Kept, Plan};
use crate::tools::usage::Total;

const MAX_TEXT_ROWS: usize = 30;
const NODES_PER_CORDON: usize = 50;

/// Names may come from a file, and these lines are pasted into a shell.
pub fn commands(plan: &Plan, flags: &[String]) -> Vec<String> {
    let command = |verb: &str, options: &[&str], nodes: &[Sym]| {
        let ends_options = nodes
            .iter()
            .any(|name| name.starts_with('-'))
            .then_some("--");
        let names = ends_options
            .into_iter()
            .chain(nodes.iter().map(|name| name.as_str()));
        let words = ["kubectl"]
            .into_iter()
            .chain(flags.iter().map(String::as_str))
            .chain([verb]);
        let line = match ends_options {
            None => shlex::try_join(words.chain(names).chain(options.iter().copied())),
            Some(_) => shlex::try_join(words.chain(options.iter().copied()).chain(names)),
        };
        line.unwrap_or_else(|error| format!("# {verb}: {error}"))
    };
    let cordons = plan
        .remove
        .chunks(NODES_PER_CORDON)
        .map(|nodes| command("cordon", &[], nodes));
    let drains = plan.remove.iter().map(|node| {
        let options = ["--ignore-daemonsets", "--delete-emptydir-data"];
        command(
            "drain",
            &options[..1 + usize::from(plan.with_empty_dirs.contains(node))],
            std::slice::from_ref(node),
        )
    });
    cordons.chain(drains).collect()
}

fn headline(plan: &Plan) -> String {
    let all = count(plan.nodes.len(), "node");
    match plan.remove.len() {
        0 => format!("None of {all} can be removed."),
        going => format!(
            "{going} of {all} can be removed, by moving {}.",
            count(plan.moves.len(), "pod")
        ),
    }
}

fn assurance(plan: &Plan) -> String {
    let saving = plan
        .price
        .as_ref()
        .map(|price| format!("That saves {:.2} of {:.2}. ", price.saved, price.before));
    format!(
        "{}The drains were simulated {} times, with pods evicted in random order; every pod found a node each time.",
        saving.unwrap_or_default(),
        plan.replays
    )
}

fn whole_cluster(plan: &Plan) -> impl Iterator<Item = &Total> {
    plan.usage.iter().filter(|total| total.zone.is_none())
}

fn rows<const N: usize>(
    heading: [&str; N],
    rest: impl Iterator<Item = [String; N]>,
) -> Vec<Vec<String>> {
    std::iter::once(heading.map(String::from))
        .chain(rest)
        .map(Vec::from)
        .collect()
}

fn usage(plan: &Plan) -> Vec<Vec<String>> {
    let row = |Total {
                   resource, amounts, ..
               }: &Total| {
        let cell = |share| used_with_percent(resource, share);
        [resource.clone(), cell(amounts.before), cell(amounts.after)]
    };
    rows(
        ["Requested", "Before", "After"],
        whole_cluster(plan).map(row),
    )
}

fn drains(plan: &Plan, most: usize) -> Vec<Vec<String>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for one in &plan.moves {
        by_node
            .entry(&one.from)
            .or_default()
            .push(format!("{} to {}", one.pod, one.to));
    }
    let row = |node| {
        [
            ToString::to_string(node),
            by_node
                .get(node)
                .map_or("nothing".to_owned(), |moves| some_of(moves.iter(), 3)),
        ]
    };
    rows(
        ["Drain in this order", "Likely moves"],
        plan.remove.iter().take(most).map(row),
    )
}

fn kept(plan: &Plan, most: usize) -> Vec<Vec<String>> {
    let row = |it: &Kept| [it.node.to_string(), it.reason.clone()];
    rows(
        ["Must stay", "Because"],
        plan.kept.iter().take(most).map(row),
    )
}

pub fn text(plan: &Plan, commands: &[String]) -> Screen {
    let mut screen = Screen::new();
    screen.line(
        if plan.remove.is_empty() { BOLD } else { GOOD },
        headline(plan),
    );
    if !plan.remove.is_empty() {
        screen.line(PLAIN, assurance(plan));
        screen.table(&usage(plan));
        screen.table(&drains(plan, MAX_TEXT_ROWS));
        screen.rest(plan.remove.len(), MAX_TEXT_ROWS, "node");
    }
    if !plan.kept.is_empty() {
        screen.table(&kept(plan, MAX_TEXT_ROWS));
        screen.rest(plan.kept.len(), MAX_TEXT_ROWS, "node");
    }
    screen.notes(&plan.notes);
    if !commands.is_empty() {
        screen.heading(
            "To follow the plan, let each node's pods find their place before you drain the next",
        );
    }
    commands
        .iter()
        .for_each(|command| screen.line(PLAIN, format!("  {command}")));
    screen
}

pub fn html(plan: &Plan, commands: &[String]) -> String {
    let maps = [("Before", Moment::Before), ("After", Moment::After)]
        .map(|(title, moment)| (title.to_owned(), &plan.nodes[..], moment));
    let page = Page {
        headline: headline(plan),
        is_bad_news: false,
        subtitle: format!("nodesift consolidate: {}", assurance(plan)),
        notes: &plan.notes,
    };
    page.around(html! {
        (heat_maps(&maps, whole_cluster(plan).map(|total| total.resource.as_str())))
        section #usage { h2 { "Use by resource" } (table(&usage(plan))) }
        @if !plan.remove.is_empty() {
            section #remove { h2 { "Nodes that can go" } (table(&drains(plan, MAX_ROWS))) (rest(plan.remove.len(), MAX_ROWS)) }
        }
        section #kept { h2 { "Nodes that must stay" } (table(&kept(plan, MAX_ROWS))) (rest(plan.kept.len(), MAX_ROWS)) }
        @if !commands.is_empty() {
            section #commands { h2 { "Commands" } div.scroll { pre { (commands.join("\n")) } } }
        }
    })
}
