//! A plan, on the terminal and as a page.

use std::collections::BTreeMap;

use maud::html;
use serde::Serialize;

use crate::cli::amounts::used_with_percent;
use crate::cli::page::{Moment, Page, heat_maps, table};
use crate::cli::table::Table;
use crate::cli::terminal::{BOLD, Screen, count, some_of};
use crate::sandbox::usage::Total;
use crate::tools::consolidate::{Concentration, Consolidation, Dispersal, Load, Scenario};

const MAX_TEXT_ROWS: usize = 30;
const FOLLOWING: &str = "To follow the plan, run these in order, and stop if one fails";

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub plan: Consolidation,
    pub commands: Vec<String>,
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
        Some(price) => format!(
            "That saves {:.2} of {:.2} ({:.0}%), in the units of the label {}. ",
            price.saved,
            price.before,
            percent(price.saved, price.before),
            price.label
        ),
        None => String::new(),
    };
    if plan.for_serve.is_some() {
        return "The config has `rebalance`, so this is the plan that `nodesift serve` would carry out. For commands to run yourself, give a config without it.".to_owned();
    }
    let replays = plan.replays;
    format!(
        "{saving}The drains were simulated {replays} times, with pods evicted in random order; every pod found a node each time."
    )
}

fn percent(part: f64, whole: f64) -> f64 {
    100.0 * part / whole.max(f64::MIN_POSITIVE)
}

/// The nodes and the cost that each load needs, against those of the cluster as it is.
fn scenarios(plan: &Consolidation) -> Table {
    let all = plan.nodes.len() - plan.leaving.len();
    let cost = |price: Option<f64>| {
        let (price, before) = (price?, plan.price.as_ref()?.before);
        Some(format!("{price:.2} ({:.0}%)", percent(price, before)))
    };
    let mut table = Table::default();
    let mut add = |title: &str, nodes: String, cost: Option<String>, verdict: String| {
        let cells = [Some(nodes), cost, Some(verdict)].into_iter().flatten();
        table.compare(title, &Vec::from_iter(cells), String::clone);
    };
    let nodes = |count: usize| format!("{count} ({:.0}%)", percent(count as f64, all as f64));
    let before = plan.price.as_ref().map(|it| it.before);
    add(
        "Sized for",
        "Nodes".into(),
        before.map(|_| "Cost".into()),
        "This plan".into(),
    );
    add(
        "the cluster as it is",
        nodes(all),
        cost(before),
        String::new(),
    );
    for it in &plan.scenarios {
        let (title, flag) = match it.load {
            Load::Today => ("today's load", ""),
            Load::AutoscalersMaximum => ("the autoscalers' maximum", "--survive-peak"),
            Load::ZoneLoss => ("the loss of a zone", "--survive-zone-loss"),
        };
        add(title, nodes(it.nodes), cost(it.price), coverage(it, flag));
    }
    table
}

fn coverage(scenario: &Scenario, flag: &str) -> String {
    match (scenario.left_over, scenario.covered) {
        (0, true) => "keeps enough".to_owned(),
        (0, false) => format!("may keep too few; {flag} keeps more"),
        (pods, _) => format!(
            "{} would have no node even if all stayed",
            count(pods as usize, "pod")
        ),
    }
}

/// `only_risky` leaves out the moves that risk nothing.
fn moves(plan: &Consolidation, only_risky: bool) -> Table {
    let mut all = Vec::from_iter(
        plan.moves
            .iter()
            .filter(|it| !only_risky || !it.risks.is_empty()),
    );
    all.sort_by_key(|it| (it.risks.is_empty(), !it.starts_first));
    let mut table = Table::new(&["Pod", "From", "Likely to", "Risk"]);
    for one in all {
        let restart = "its Deployment starts a new pod first";
        let restart = one.starts_first.then_some(restart).into_iter();
        let risks = Vec::from_iter(restart.chain(one.risks.iter().map(String::as_str))).join("; ");
        let risks = if risks.is_empty() {
            "none known"
        } else {
            &risks
        };
        table.add(&[&one.pod, &one.from, &one.to, &risks]);
    }
    table
}

fn concentrated<'a>(all: impl Iterator<Item = &'a Concentration>) -> Table {
    let mut table = Table::new(&["On one node or in one zone", "Before", "After"]);
    for it in all {
        table.compare(&it.workload, &[it.before, it.after], |it: &Dispersal| {
            let place = format!("{} on {}", count(it.pods, "pod"), count(it.nodes, "node"));
            match it.zones {
                0 => place,
                zones => format!("{place} in {}", count(zones, "zone")),
            }
        });
    }
    table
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

fn rooms(plan: &Consolidation) -> Table {
    let mut table = Table::new(&["Room is made for", "By moving"]);
    for room in &plan.rooms {
        let moves = (room.moves.iter()).map(|it| format!("{} to {}", it.pod, it.to));
        table.add(&[&some_of(room.pods.iter(), 2), &some_of(moves, 3)]);
    }
    table
}

fn kept(plan: &Consolidation) -> Table {
    let mut table = Table::new(&["Must stay", "Because"]);
    (plan.kept.iter()).for_each(|it| table.add(&[&it.node, &it.reason]));
    table
}

pub fn text(Report { plan, commands }: &Report) -> Screen {
    let mut screen = Screen::new();
    if plan.remove.is_empty() {
        screen.line(BOLD, headline(plan));
    } else {
        screen.verdict(true, headline(plan));
        screen.plain(assurance(plan));
        screen.table(&scenarios(plan));
        screen.table(&usage(plan));
        screen.long_table(&drains(plan), MAX_TEXT_ROWS, "node");
        let worse = concentrated(plan.concentrated.iter().filter(|it| it.is_worse));
        for (table, noun) in [(moves(plan, true), "move"), (worse, "workload")] {
            if table.row_count() > 0 {
                screen.long_table(&table, MAX_TEXT_ROWS, noun);
            }
        }
    }
    if !plan.rooms.is_empty() {
        screen.table(&rooms(plan));
    }
    if !plan.kept.is_empty() {
        screen.long_table(&kept(plan), MAX_TEXT_ROWS, "node");
    }
    screen.notes(&plan.notes);
    screen.list(FOLLOWING, commands);
    screen
}

pub fn html(Report { plan, commands }: &Report) -> String {
    let maps = [("Before", Moment::Before), ("After", Moment::After)]
        .map(|(title, moment)| (title.to_owned(), &plan.nodes[..], moment));
    let page = Page {
        headline: headline(plan),
        is_bad_news: false,
        subtitle: format!("nodesift consolidate: {}", assurance(plan)),
        notes: &plan.notes,
    };
    page.around(html! {
        section #scenarios { h2 { "What each load needs" } (table(&scenarios(plan))) }
        (heat_maps(&maps, whole_cluster(plan).map(|total| total.resource.as_str())))
        section #usage { h2 { "Use by resource" } (table(&usage(plan))) }
        @if !plan.remove.is_empty() {
            section #remove { h2 { "Nodes that can go" } (table(&drains(plan))) }
            section #moves { h2 { "What each move risks" } (table(&moves(plan, false))) }
        }
        @if !plan.rooms.is_empty() {
            section #rooms { h2 { "Pending pods that moves would let start" } (table(&rooms(plan))) }
        }
        section #concentrated {
            h2 { "Services that one failure would stop" }
            @match plan.concentrated.is_empty() {
                true => p { "None is on one node or in one zone, before or after." },
                false => (table(&concentrated(plan.concentrated.iter()))),
            }
        }
        section #kept { h2 { "Nodes that must stay" } (table(&kept(plan))) }
        @if !commands.is_empty() {
            section #commands { h2 { "Commands" } p { (FOLLOWING) "." } div.scroll { pre { (commands.join("\n")) } } }
        }
    })
}
