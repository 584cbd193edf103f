//! What `shadow` says, on the terminal and as a page.

use std::cmp::{Ordering, Reverse};
use std::time::Duration;

use maud::html;

use crate::cli::amounts::{amount, meaning_of_stranded};
use crate::cli::page::{Moment, Page, heat_maps, table};
use crate::cli::table::Table;
use crate::cli::terminal::{Screen, count};
use crate::tools::shadow::{Objection, Report};

const MAX_TEXT_ROWS: usize = 20;

fn why(objection: &Objection) -> String {
    match objection.detail.as_str() {
        "" => objection.reason.clone(),
        detail => format!("{} ({detail})", objection.reason),
    }
}

fn instead(objection: &Objection) -> &'static str {
    match objection.would_wait {
        true => "would have waited",
        false => "would have gone elsewhere",
    }
}

pub fn objection_line(it: &Objection) -> String {
    let (at, pod, node, plugin) = (it.at, &it.pod, &it.node, it.plugin);
    let (instead, why) = (instead(it), why(it));
    format!("{at:.0} {pod} on {node} {instead}. {plugin}: {why}")
}

pub fn progress_line(report: &Report) -> String {
    let (actual, twin) = (report.actual.nodes_in_use, report.twin.nodes_in_use);
    let headline = rejected(report);
    format!("{headline} Nodes in use: {actual}; with this config it would be {twin}.")
}

/// A config that only scores is judged by the nodes that it saves.
fn headline(report: &Report) -> String {
    let (actual, twin) = (report.actual.nodes_in_use, report.twin.nodes_in_use);
    let share = 100.0 * actual.abs_diff(twin) as f64 / actual.max(1) as f64;
    let saving = match twin.cmp(&actual) {
        _ if !report.only_scores => return rejected(report),
        Ordering::Less => format!(
            "would save {} of the {actual} in use ({share:.0}%)",
            count(actual - twin, "node")
        ),
        Ordering::Equal => format!("would save no node of the {actual} in use"),
        Ordering::Greater => format!(
            "would need {} more than the {actual} in use ({share:.0}%)",
            count(twin - actual, "node")
        ),
    };
    format!("This config {saving}. {}", rejected(report))
}

fn rejected(report: &Report) -> String {
    let findings = &report.findings;
    let elapsed = humantime::format_duration(Duration::from_secs(report.seconds.unsigned_abs()));
    let seen = count(findings.placements, "placement");
    match findings.totals.rejected {
        0 => format!("The config rejects none of {seen} seen in {elapsed}."),
        rejected => format!(
            "The config rejects {rejected} of {seen} seen in {elapsed}; {} of those pods would have waited.",
            findings.totals.would_wait
        ),
    }
}

fn rejections(report: &Report) -> Table {
    let mut all = Vec::new();
    for (plugin, workloads) in &report.findings.by_plugin {
        all.extend(workloads.iter().map(|(name, it)| (plugin, name, it)));
    }
    all.sort_by_key(|(.., counts)| Reverse(counts.rejected));
    let mut table = Table::new(&["Plugin", "Workload", "Rejected", "Would have waited"]);
    for (plugin, name, counts) in all {
        table.add(&[plugin, name, &counts.rejected, &counts.would_wait]);
    }
    table
}

fn comparison(report: &Report) -> Table {
    let mut table = Table::new(&["At the end", "Your cluster", "The twin"]);
    let both = [&report.actual, &report.twin];
    table.compare("nodes in use", &both, |it| {
        format!("{} (mean {})", it.nodes_in_use, it.mean_nodes_in_use)
    });
    table.compare("pods waiting", &both, |it| {
        format!("{} (mean {})", it.pods_waiting, it.mean_pods_waiting)
    });
    for name in report.actual.stranded.keys() {
        table.compare(&format!("stranded {name}"), &both, |it| {
            amount(name, it.stranded.get(name).copied().unwrap_or(0))
        });
    }
    if report.actual.gpu_nodes > 0 {
        table.compare("whole GPU nodes free", &both, |it| {
            format!("{} of {}", it.whole_gpu_nodes_free, it.gpu_nodes)
        });
    }
    table
}

fn twin_line(report: &Report, config: &str) -> String {
    let moves = (report.twin_moves).map(|it| format!(", and has made {}", count(it, "move")));
    format!(
        "The twin has the same nodes and pods, but nodesift has placed the new pods by {config}{}.",
        moves.unwrap_or_default()
    )
}

pub fn text(report: &Report, config: &str) -> Screen {
    let (mut screen, rejections) = (Screen::new(), rejections(report));
    screen.plain("");
    screen.verdict(rejections.row_count() == 0, headline(report));
    if rejections.row_count() > 0 {
        screen.long_table(&rejections, MAX_TEXT_ROWS, "row");
    }
    screen.table(&comparison(report));
    screen.plain(twin_line(report, config));
    screen.plain(meaning_of_stranded());
    screen.notes(&report.notes);
    screen
}

pub fn html(report: &Report, config: &str) -> String {
    let listed = &report.findings.would_reject;
    let mut latest = Table::new(&["Time", "Pod", "Node", "Plugin", "Reason", "The pod"]);
    for it in listed.iter().rev() {
        let at = format!("{:.0}", it.at);
        latest.add(&[&at, &it.pod, &it.node, &it.plugin, &why(it), &instead(it)]);
    }
    let nodes = count(report.actual.nodes.len(), "node");
    let maps = [("Your cluster", &report.actual), ("The twin", &report.twin)]
        .map(|(title, figures)| (title.to_owned(), &figures.nodes[..], Moment::After));
    let page = Page {
        headline: headline(report),
        is_bad_news: !listed.is_empty(),
        subtitle: format!("nodesift shadow: {nodes}, {config}"),
        notes: &report.notes,
    };
    page.around(html! {
        section #compare { h2 { "Your cluster and its twin" } (table(&comparison(report))) p { (twin_line(report, config)) } }
        (heat_maps(&maps, report.actual.stranded.keys().map(String::as_str)))
        @if !listed.is_empty() {
            section #rejections {
                h2 { "By plugin and workload" }
                (table(&rejections(report)))
                h2 { "The latest rejections" }
                (table(&latest))
            }
        }
    })
}
