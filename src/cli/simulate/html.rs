//! A simulation's result as one page, with no script and nothing to fetch.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Runs, words};
use crate::cli::terminal::count;
use crate::tools::simulate::{Amounts, NodeState, NodeUse, Share, Simulation, Total};

const STYLE: &str = include_str!("page.css");
const MAX_ROWS: usize = 200;
const MAX_LEFT_OVER: usize = 50;
const MAX_MAPPED_RESOURCES: usize = 8;
/// Up to this many nodes, each cell has room for its name and figure.
const MAX_NAMED_NODES: usize = 60;
const MAX_LARGE_CELLS: usize = 1000;

pub fn render(runs: &Runs) -> String {
    let result = &runs.first.result;
    let resources = result.cluster_totals().map(|total| total.resource.as_str());
    let resources: Vec<_> = resources.take(MAX_MAPPED_RESOURCES).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "nodesift: " (words::headline(result)) }
                style { (PreEscaped(STYLE)) (PreEscaped(switches(resources.len()))) }
            }
            body {
                header {
                    h1 .short[result.left_over() > 0] { (words::headline(result)) }
                    p { "nodesift simulate: " (words::cluster_line(result)) ", " (runs.first.config) }
                }
                (heat_maps(runs, &resources))
                @if let Some(other) = &runs.compare {
                    section #compare {
                        h2 { "The two configs" }
                        (table(&words::comparison(runs)))
                        p { (words::difference(result, &other.result)) }
                    }
                }
                (left_over(runs))
                (usage(result))
                (workloads(runs))
                @if !result.notes.is_empty() {
                    section #notes {
                        h2 { "Notes" }
                        ul { @for note in result.notes.iter().take(MAX_ROWS) { li { (note) } } }
                        (rest(result.notes.len(), MAX_ROWS))
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// Each cell carries its share of resource N as `--rN`; the checked button picks one.
fn switches(resources: usize) -> String {
    let rule = |n| format!("#r{n}:checked ~ .maps .node {{ --share: var(--r{n}); }}\n");
    (0..resources).map(rule).collect()
}

fn heat_maps(runs: &Runs, resources: &[&str]) -> Markup {
    let nodes = &runs.first.result.nodes;
    let size = match nodes.len() {
        ..=MAX_NAMED_NODES => "named",
        count if count <= MAX_LARGE_CELLS => "large",
        _ => "small",
    };
    html! {
        section #nodes {
            h2 { "Requested share of each node" }
            @for (index, name) in resources.iter().enumerate() {
                input type="radio" name="resource" id={ "r" (index) } checked[index == 0];
                label for={ "r" (index) } { (name) }
            }
            span.legend { "0%" span.scale {} "100%" span.key.drained {} "drained" span.key.added {} "added" }
            div class={ "maps " (size) } {
                (heat_map("Before", nodes, resources, Moment::Before))
                @for run in runs.iter() {
                    @let title = if runs.compare.is_some() { format!("After, {}", run.config) } else { "After".to_owned() };
                    (heat_map(&title, &run.result.nodes, resources, Moment::After))
                }
            }
            @if nodes.len() > MAX_NAMED_NODES {
                p { "Within a zone, nodes are in the order of their cpu share before. Point at one for its figures." }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Before,
    After,
}

fn heat_map(title: &str, nodes: &[NodeUse], resources: &[&str], moment: Moment) -> Markup {
    let mut zones = BTreeMap::<&str, Vec<_>>::new();
    for node in nodes {
        zones.entry(&node.zone).or_default().push(node);
    }
    let has_names = nodes.len() <= MAX_NAMED_NODES;
    // Among thousands of cells a change shows only if like stands beside like.
    for nodes in zones.values_mut().filter(|_| !has_names) {
        nodes.sort_by_cached_key(|node| {
            let Amounts { before, after, .. } = node.resources["cpu"];
            Reverse([before, after].map(|share| share.fraction().map(|part| (100.0 * part) as i64)))
        });
    }
    html! {
        figure {
            figcaption { (title) }
            @for (zone, nodes) in zones {
                h3 { (words::zone_name(zone)) }
                div.cells { @for node in nodes { (cell(node, resources, moment, has_names)) } }
            }
        }
    }
}

fn cell(node: &NodeUse, resources: &[&str], moment: Moment, has_name: bool) -> Markup {
    let (mut shares, mut tip) = (String::new(), node.name.to_string());
    for (index, name) in resources.iter().enumerate() {
        let amounts = node.resources.get(*name).copied().unwrap_or_default();
        let share = if moment == Moment::Before {
            amounts.before
        } else {
            amounts.after
        };
        if let Some(fraction) = share.fraction() {
            let _ = write!(shares, "--r{index}:{:.0};", 100.0 * fraction);
            let _ = write!(tip, "\n{name}: {}", words::used(name, share));
        }
    }
    let class = match (node.state, moment) {
        (NodeState::Added, Moment::Before) => "node absent",
        (NodeState::Added, Moment::After) => "node added",
        (NodeState::Drained, Moment::After) => "node drained",
        _ => "node",
    };
    html! { div class=(class) style=(shares) title=(tip) { @if has_name { span { (node.name) } } } }
}

fn left_over(runs: &Runs) -> Markup {
    html! {
        @if runs.iter().any(|run| !words::left_over(&run.result).is_empty()) {
            section #left-over {
                h2 { "What does not fit" }
                div.columns { @for run in runs.iter() { div {
                    @let all = words::left_over(&run.result);
                    @if runs.compare.is_some() { h3 { (run.config) } }
                    @if all.is_empty() { p { "Everything fits." } }
                    @for (title, left) in all.iter().take(MAX_LEFT_OVER) {
                        article {
                            strong { (title) }
                            p { (left.summary) }
                            dl { @for (label, line) in words::advice(left) { dt { (label) } dd { (line) } } }
                        }
                    }
                    (rest(all.len(), MAX_LEFT_OVER))
                } } }
            }
        }
    }
}

fn usage(result: &Simulation) -> Markup {
    let zones = result.usage.chunk_by(|a, b| a.zone == b.zone);
    // One zone says no more than the whole cluster.
    let shown = if zones.clone().count() == 2 {
        1
    } else {
        MAX_ROWS
    };
    html! {
        section #usage {
            h2 { "Use by resource and zone" }
            div.scroll { table {
                thead { tr { th { "Zone" } th { "Resource" } th { "Before" } th { "After" } th { "Stranded" } } }
                @for totals in zones.take(shown) {
                    tbody { @for (index, total) in totals.iter().enumerate() { (usage_row(total, index == 0)) } }
                }
            } }
            p { "Stranded capacity is free, but on a node whose cpu, memory or pod slots are at least 95% taken." }
        }
    }
}

fn usage_row(total: &Total, names_zone: bool) -> Markup {
    let Amounts {
        before,
        after,
        stranded,
    } = total.amounts;
    let name = &total.resource;
    let bar = |share: Share, text: String| {
        let width = (100.0 * share.fraction().unwrap_or(0.0)).min(100.0);
        html! {
            span.bar { span style={ "width:" (format!("{width:.0}")) "%" } {} }
            b { (words::percent(share)) } " " (text)
        }
    };
    html! {
        tr {
            th { @if names_zone { (total.zone.as_deref().map_or("all", words::zone_name)) } }
            td { (name) }
            td { (bar(before, words::used(name, before))) }
            td { (bar(after, words::used(name, after))) }
            td.stranded {
                @if name != "pods" { (bar(Share { requested: stranded, ..after }, words::amount(name, stranded))) }
            }
        }
    }
}

fn workloads(runs: &Runs) -> Markup {
    let all = &runs.first.result.workloads;
    let mut rows = vec![vec!["Workload".to_owned()]];
    rows.extend(all.iter().take(MAX_ROWS).map(|one| vec![one.name.clone()]));
    for run in runs.iter() {
        let suffix = runs.compare.as_ref().map(|_| format!(", {}", run.config));
        rows[0].extend([
            format!("Placed{}", suffix.unwrap_or_default()),
            "On".to_owned(),
        ]);
        for (row, outcome) in rows[1..].iter_mut().zip(&run.result.workloads) {
            row.extend([words::placed(outcome), words::hosts(outcome)]);
        }
    }
    html! {
        @if !all.is_empty() {
            section #workloads { h2 { "Workloads" } (table(&rows)) (rest(all.len(), MAX_ROWS)) }
        }
    }
}

/// The first row is the heading.
fn table(rows: &[Vec<String>]) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for cell in &rows[0] { th { (cell) } } } }
            tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
        } }
    }
}

fn rest(all: usize, shown: usize) -> Markup {
    html! { @if all > shown { p { (count(all - shown, "more row")) " in " code { "--output json" } "." } } }
}
