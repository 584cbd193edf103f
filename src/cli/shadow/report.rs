//! What `shadow` says, on the terminal and as a page.

use std::cmp::Reverse;
use std::time::Duration;

use maud::html;

use crate::cli::amounts::{amount, meaning_of_stranded};
use crate::cli::page::{MAX_ROWS, Moment, Page, heat_maps, rest, table};
use crate::cli::terminal::{BAD, GOOD, PLAIN, Screen, count};
use crate::tools::shadow::{Figures, Objection, Report};

const MAX_TEXT_ROWS: usize = 20;

fn why(objection: &Objection) -> String {
    match objection.detail.as_str() {
        "" => objection.reason.clone(),
        detail => format!("{} ({detail})", objection.reason),
    }
}

fn instead(objection: &Objection) -> &'static str {
    if objection.would_wait {
        "would have waited"
    } else {
        "would have gone elsewhere"
    }
}

pub fn objection_line(objection: &Objection) -> String {
    let Objection {
        at,
        pod,
        node,
        plugin,
        ..
    } = objection;
    format!(
        "{at:.0} {pod} on {node} {}. {plugin}: {}",
        instead(objection),
        why(objection)
    )
}

fn elapsed(report: &Report) -> String {
    humantime::format_duration(Duration::from_secs(report.seconds.unsigned_abs())).to_string()
}

pub fn progress_line(report: &Report) -> String {
    let (actual, twin) = (report.actual.nodes_in_use, report.twin.nodes_in_use);
    format!(
        "{} Nodes in use: {actual}; with this config it would be {twin}.",
        headline(report)
    )
}

fn headline(report: &Report) -> String {
    let (findings, elapsed) = (&report.findings, elapsed(report));
    let seen = count(findings.placements, "placement");
    match findings.totals.rejected {
        0 => format!("The config rejects none of {seen} seen in {elapsed}."),
        rejected => format!(
            "The config rejects {rejected} of {seen} seen in {elapsed}; {} of those pods would have waited.",
            findings.totals.would_wait
        ),
    }
}

/// The first row is the heading, as in the other tables.
fn rejections(report: &Report) -> Vec<Vec<String>> {
    let by_plugin = report.findings.by_plugin.iter();
    let all = by_plugin.flat_map(|(plugin, workloads)| {
        workloads
            .iter()
            .map(move |(name, counts)| (*plugin, name, counts))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(.., counts)| Reverse(counts.rejected));
    let mut rows = vec![
        ["Plugin", "Workload", "Rejected", "Would have waited"]
            .map(String::from)
            .into(),
    ];
    for (plugin, name, counts) in all {
        rows.push(vec![
            plugin.to_owned(),
            name.clone(),
            counts.rejected.to_string(),
            counts.would_wait.to_string(),
        ]);
    }
    rows
}

fn comparison(report: &Report) -> Vec<Vec<String>> {
    let row = |title: &str, cell: &dyn Fn(&Figures) -> String| {
        vec![title.to_owned(), cell(&report.actual), cell(&report.twin)]
    };
    let mut rows = vec![
        ["At the end", "Your cluster", "The twin"]
            .map(String::from)
            .into(),
        row("nodes in use", &|it| {
            format!("{} (mean {})", it.nodes_in_use, it.mean_nodes_in_use)
        }),
        row("pods waiting", &|it| {
            format!("{} (mean {})", it.pods_waiting, it.mean_pods_waiting)
        }),
    ];
    for name in report.actual.stranded.keys() {
        rows.push(row(&format!("stranded {name}"), &|it| {
            amount(name, it.stranded.get(name).copied().unwrap_or(0))
        }));
    }
    if report.actual.gpu_nodes > 0 {
        rows.push(row("whole GPU nodes free", &|it| {
            format!("{} of {}", it.whole_gpu_nodes_free, it.gpu_nodes)
        }));
    }
    rows
}

fn twin_line(config: &str) -> String {
    format!(
        "The twin has the same nodes and pods, but nodesift has placed the new pods by {config}."
    )
}

pub fn text(report: &Report, config: &str) -> Screen {
    let (mut screen, rejections) = (Screen::new(), rejections(report));
    screen.line(PLAIN, "");
    screen.line(
        if rejections.len() > 1 { BAD } else { GOOD },
        headline(report),
    );
    if rejections.len() > 1 {
        screen.table(&rejections[..rejections.len().min(MAX_TEXT_ROWS + 1)]);
        screen.rest(rejections.len() - 1, MAX_TEXT_ROWS, "row");
    }
    screen.table(&comparison(report));
    screen.line(PLAIN, twin_line(config));
    screen.line(PLAIN, meaning_of_stranded());
    screen.notes(&report.notes);
    screen
}

pub fn html(report: &Report, config: &str) -> String {
    let (rejections, listed) = (rejections(report), &report.findings.would_reject);
    let mut latest = vec![
        ["Time", "Pod", "Node", "Plugin", "Reason", "The pod"]
            .map(String::from)
            .into(),
    ];
    for one in listed.iter().rev().take(MAX_ROWS) {
        let at = format!("{:.0}", one.at);
        latest.push(vec![
            at,
            one.pod.clone(),
            one.node.to_string(),
            one.plugin.to_owned(),
            why(one),
            instead(one).to_owned(),
        ]);
    }
    let maps = [("Your cluster", &report.actual), ("The twin", &report.twin)]
        .map(|(title, figures)| (title.to_owned(), &figures.nodes[..], Moment::After));
    let page = Page {
        headline: headline(report),
        is_bad_news: !listed.is_empty(),
        subtitle: format!(
            "nodesift shadow: {}, {config}",
            count(report.actual.nodes.len(), "node")
        ),
        notes: &report.notes,
    };
    page.around(html! {
        section #compare { h2 { "Your cluster and its twin" } (table(&comparison(report))) p { (twin_line(config)) } }
        (heat_maps(&maps, report.actual.stranded.keys().map(String::as_str)))
        @if !listed.is_empty() {
            section #rejections {
                h2 { "By plugin and workload" }
                (table(&rejections[..rejections.len().min(MAX_ROWS + 1)]))
                (rest(rejections.len() - 1, MAX_ROWS))
                h2 { "The latest rejections" }
                (table(&latest))
                (rest(listed.len(), MAX_ROWS))
            }
        }
    })
}
