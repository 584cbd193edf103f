//! A plan, on the terminal and as a page.

use std::collections::BTreeMap;

use maud::html;

use crate::cli::amounts::used_with_percent;
use crate::cli::page::{Moment, Page, heat_maps, table};
use crate::cli::table::Table;
use crate::cli::terminal::{BOLD, Screen, count, some_of};
use crate::model::Sym;
use crate::sandbox::usage::Total;
use crate::tools::consolidate::Consolidation;

const MAX_TEXT_ROWS: usize = 30;
const NODES_PER_CORDON: usize = 50;

/// Names may come from a file, and these lines are pasted into a shell.
pub fn commands(plan: &Consolidation, flags: &[String]) -> Vec<String> {
    let command = |verb: &str, nodes: &[Sym], options: &[&str]| {
        let names = Vec::from_iter(nodes.iter().map(Sym::as_str));
        let arguments = match names.iter().any(|name| name.starts_with('-')) {
            true => [options, &["--"], &names].concat(),
            false => [&names, options].concat(),
        };
        let kubectl = std::iter::once("kubectl").chain(flags.iter().map(String::as_str));
        let line = shlex::try_join(kubectl.chain([verb]).chain(arguments));
        line.unwrap_or_else(|error| format!("# {verb}: {error}"))
    };
    let cordons = plan.remove.chunks(NODES_PER_CORDON);
    let mut commands = Vec::from_iter(cordons.map(|nodes| command("cordon", nodes, &[])));
    for node in &plan.remove {
        let mut options = vec!["--ignore-daemonsets"];
        options.extend((plan.with_empty_dirs.contains(node)).then_some("--delete-emptydir-data"));
        commands.push(command("drain", std::slice::from_ref(node), &options));
    }
    commands
}

fn headline(plan: &Consolidation) -> String {
    let all = count(plan.nodes.len(), "node");
    let pods = count(plan.moves.len(), "pod");
    match plan.remove.len() {
        0 => format!("None of {all} can be removed."),
        going => format!("{going} of {all} can be removed, by moving {pods}."),
    }
}

fn assurance(plan: &Consolidation) -> String {
    let saving = match &plan.price {
        Some(price) => format!("That saves {:.2} of {:.2}. ", price.saved, price.before),
        None => String::new(),
    };
    let replays = plan.replays;
    format!(
        "{saving}The drains were simulated {replays} times, with pods evicted in random order; every pod found a node each time."
    )
}

fn whole_cluster(plan: &Consolidation) -> impl Iterator<Item = &Total> {
    plan.usage.iter().filter(|total| total.zone.is_none())
}

fn usage(plan: &Consolidation) -> Table {
    let mut table = Table::new(&["Requested", "Before", "After"]);
    for total in whole_cluster(plan) {
        let shares = [total.amounts.before, total.amounts.after];
        table.compare(&total.resource, &shares, |it| {
            used_with_percent(&total.resource, *it)
        });
    }
    table
}

fn drains(plan: &Consolidation) -> Table {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for one in &plan.moves {
        let moves = by_node.entry(&one.from).or_default();
        moves.push(format!("{} to {}", one.pod, one.to));
    }
    let mut table = Table::new(&["Drain in this order", "Likely moves"]);
    for node in &plan.remove {
        let moves = by_node.get(node).map(|moves| some_of(moves.iter(), 3));
        table.add(&[node, &moves.as_deref().unwrap_or("nothing")]);
    }
    table
}

fn kept(plan: &Consolidation) -> Table {
    let mut table = Table::new(&["Must stay", "Because"]);
    (plan.kept.iter()).for_each(|it| table.add(&[&it.node, &it.reason]));
    table
}

pub fn text(plan: &Consolidation, commands: &[String]) -> Screen {
    let mut screen = Screen::new();
    if plan.remove.is_empty() {
        screen.line(BOLD, headline(plan));
    } else {
        screen.verdict(true, headline(plan));
        screen.plain(assurance(plan));
        screen.table(&usage(plan));
        screen.long_table(&drains(plan), MAX_TEXT_ROWS, "node");
    }
    if !plan.kept.is_empty() {
        screen.long_table(&kept(plan), MAX_TEXT_ROWS, "node");
    }
    screen.notes(&plan.notes);
    let advice =
        "To follow the plan, let each node's pods find their place before you drain the next";
    screen.list(advice, commands);
    screen
}

pub fn html(plan: &Consolidation, commands: &[String]) -> String {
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
            section #remove { h2 { "Nodes that can go" } (table(&drains(plan))) }
        }
        section #kept { h2 { "Nodes that must stay" } (table(&kept(plan))) }
        @if !commands.is_empty() {
            section #commands { h2 { "Commands" } div.scroll { pre { (commands.join("\n")) } } }
        }
    })
}
