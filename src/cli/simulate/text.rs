//! A simulation's result on the terminal.

use super::{Runs, words};
use crate::cli::amounts;
use crate::cli::table::Table;
use crate::cli::terminal::{CAUSE, Screen};
use crate::tools::simulate::Simulation;

const MAX_WORKLOADS: usize = 20;
const MAX_LEFT_OVER: usize = 10;

pub fn render(runs: &Runs) -> Screen {
    let (mut screen, result) = (Screen::new(), &runs.first.result);
    screen.verdict(result.passes(false), words::headline(result));
    screen.plain(words::cluster_line(result) + ".");
    runs.needed_nodes().for_each(|line| screen.plain(line));
    if !result.workloads.is_empty() {
        let table = words::workloads(&[("Placed".to_owned(), &runs.first)]);
        screen.long_table(&table.indented(), MAX_WORKLOADS, "workload");
    }
    left_over(&mut screen, result);
    let budgets = (result.blocking_budgets.iter()).map(|it| format!("{}: {}", it.name, it.reason));
    screen.list(words::BUDGETS, budgets.take(MAX_LEFT_OVER));
    screen.rest(result.blocking_budgets.len(), MAX_LEFT_OVER, "budget");
    screen.list(
        words::OBJECTIONS,
        words::objections(result).take(MAX_LEFT_OVER),
    );
    screen.rest(result.objections.len(), MAX_LEFT_OVER, "objection");
    if let Some(losses) = &result.losses {
        screen.long_table(&words::losses(losses).indented(), MAX_LEFT_OVER, "result");
        if let Some(cause) = words::cause_of_worst(losses) {
            screen.line(CAUSE, format!("  {cause}"));
        }
    }
    usage(&mut screen, result);
    if let Some(other) = &runs.compare {
        screen.table(&words::comparison(runs).indented());
        screen.plain(format!("  {}", words::difference(result, &other.result)));
    }
    screen.notes(&runs.notes());
    screen
}

fn left_over(screen: &mut Screen, result: &Simulation) {
    let all = words::left_over(result);
    if !all.is_empty() {
        screen.heading("What does not fit");
    }
    for (title, left) in all.iter().take(MAX_LEFT_OVER) {
        screen.line(CAUSE, format!("  {title}"));
        screen.plain(format!("    {}", left.summary));
        for (label, line) in words::advice(left) {
            screen.plain(format!("    {label}: {line}"));
        }
    }
    screen.rest(all.len(), MAX_LEFT_OVER, "workload");
}

fn usage(screen: &mut Screen, result: &Simulation) {
    let mut table = Table::new(&["Requested", "Before", "After", "Stranded"]);
    for total in result.cluster_totals() {
        let (name, amounts) = (&total.resource, total.amounts);
        let cell = |share| amounts::used_with_percent(name, share);
        let stranded = match name.as_str() {
            "pods" => String::new(),
            name => amounts::amount(name, amounts.stranded),
        };
        table.add(&[name, &cell(amounts.before), &cell(amounts.after), &stranded]);
    }
    screen.table(&table.indented());
    if result.cluster_totals().any(|it| it.amounts.stranded > 0) {
        screen.plain(format!("  {}", amounts::meaning_of_stranded()));
    }
}
