//! A simulation's result as a page.

use maud::{Markup, html};

use super::{Runs, words};
use crate::cli::amounts;
use crate::cli::page::{MAX_ROWS, Moment, Page, heat_maps, rest, table};
use crate::sandbox::usage::{Share, Total};
use crate::tools::simulate::Simulation;

const MAX_LEFT_OVER: usize = 50;

pub fn render(runs: &Runs) -> String {
    let result = &runs.first.result;
    let mut maps = vec![("Before".to_owned(), &result.nodes[..], Moment::Before)];
    for run in runs.iter() {
        maps.push((runs.titled("After", run), &run.result.nodes, Moment::After));
    }
    let placed = Vec::from_iter(runs.iter().map(|run| (runs.titled("Placed", run), run)));
    let (cluster, notes) = (words::cluster_line(result), runs.notes());
    let page = Page {
        headline: words::headline(result),
        is_bad_news: !result.passes(false),
        subtitle: format!("nodesift simulate: {cluster}, {}", runs.first.config),
        notes: &notes,
    };
    page.around(html! {
        (heat_maps(&maps, result.cluster_totals().map(|total| total.resource.as_str())))
        @if let Some(other) = &runs.compare {
            section #compare {
                h2 { "The two configs" }
                (table(&words::comparison(runs)))
                p { (words::difference(result, &other.result)) }
            }
        }
        @for line in runs.needed_nodes() { p { (line) } }
        (left_over(runs))
        @if !result.blocking_budgets.is_empty() {
            section #budgets {
                h2 { (words::BUDGETS) }
                ul { @for budget in result.blocking_budgets.iter().take(MAX_ROWS) { li { (budget.name) ": " (budget.reason) } } }
                (rest(result.blocking_budgets.len(), MAX_ROWS))
            }
        }
        @if !result.objections.is_empty() {
            section #objections {
                h2 { (words::OBJECTIONS) }
                ul { @for objection in words::objections(result).take(MAX_ROWS) { li { (objection) } } }
                (rest(result.objections.len(), MAX_ROWS))
            }
        }
        @if let Some(losses) = &result.losses {
            section #losses {
                h2 { "The loss of each " (losses.label) }
                @if let Some(cause) = words::cause_of_worst(losses) { p { (cause) } }
                (table(&words::losses(losses)))
            }
        }
        (usage(result))
        @if !result.workloads.is_empty() {
            section #workloads { h2 { "Workloads" } (table(&words::workloads(&placed))) }
        }
    })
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
    let has_one_zone = zones.clone().count() == 2;
    let shown = if has_one_zone { 1 } else { MAX_ROWS };
    html! {
        section #usage {
            h2 { "Use by resource and zone" }
            div.scroll { table {
                thead { tr { th { "Zone" } th { "Resource" } th { "Before" } th { "After" } th { "Stranded" } } }
                @for totals in zones.take(shown) {
                    tbody { @for (index, total) in totals.iter().enumerate() { (usage_row(total, index == 0)) } }
                }
            } }
            p { (amounts::meaning_of_stranded()) }
        }
    }
}

fn usage_row(total: &Total, names_zone: bool) -> Markup {
    let (name, before, after) = (&total.resource, total.amounts.before, total.amounts.after);
    let stranded = total.amounts.stranded;
    let bar = |share: Share, text: String| {
        let width = (100.0 * share.fraction().unwrap_or(0.0)).min(100.0);
        html! {
            span.bar { span style={ "width:" (format!("{width:.0}")) "%" } {} }
            b { (amounts::percent(share)) } " " (text)
        }
    };
    html! {
        tr {
            th { @if names_zone { (total.zone.as_deref().map_or("all", amounts::zone_name)) } }
            td { (name) }
            td { (bar(before, amounts::used(name, before))) }
            td { (bar(after, amounts::used(name, after))) }
            td.stranded {
                @if name != "pods" { (bar(Share { requested: stranded, ..after }, amounts::amount(name, stranded))) }
            }
        }
    }
}
