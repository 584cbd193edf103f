//! A simulation's result on the terminal.

use super::{Runs, words};
use crate::cli::amounts;
use crate::cli::terminal::{BAD, CAUSE, GOOD, PLAIN, Screen};
use crate::tools::simulate::Simulation;

const MAX_WORKLOADS: usize = 20;
const MAX_LEFT_OVER: usize = 10;

pub fn render(runs: &Runs) -> Screen {
    let (mut screen, result) = (Screen::new(), &runs.first.result);
    screen.line(
        if result.passes(false) { GOOD } else { BAD },
        words::headline(result),
    );
    screen.line(PLAIN, words::cluster_line(result) + ".");
    workloads(&mut screen, result);
    left_over(&mut screen, result);
    budgets(&mut screen, result);
    losses(&mut screen, result);
    usage(&mut screen, result);
    if let Some(other) = &runs.compare {
        screen.table(&indented(words::comparison(runs)));
        screen.line(
            PLAIN,
            format!("  {}", words::difference(result, &other.result)),
        );
    }
    screen.notes(&runs.notes());
    screen
}

/// Sets the rows in from their heading.
fn indented(mut rows: Vec<Vec<String>>) -> Vec<Vec<String>> {
    rows[1..]
        .iter_mut()
        .for_each(|row| row[0].insert_str(0, "  "));
    rows
}

fn workloads(screen: &mut Screen, result: &Simulation) {
    if result.workloads.is_empty() {
        return;
    }
    let mut rows = vec![["Workload", "Placed", "On"].map(String::from).into()];
    for outcome in result.workloads.iter().take(MAX_WORKLOADS) {
        let name = format!("  {}", outcome.name);
        rows.push(vec![name, words::placed(outcome), words::hosts(outcome)]);
    }
    screen.table(&rows);
    screen.rest(result.workloads.len(), MAX_WORKLOADS, "workload");
}

fn left_over(screen: &mut Screen, result: &Simulation) {
    let all = words::left_over(result);
    if !all.is_empty() {
        screen.heading("What does not fit");
    }
    for (title, left) in all.iter().take(MAX_LEFT_OVER) {
        screen.line(CAUSE, format!("  {title}"));
        screen.line(PLAIN, format!("    {}", left.summary));
        for (label, line) in words::advice(left) {
            screen.line(PLAIN, format!("    {label}: {line}"));
        }
    }
    screen.rest(all.len(), MAX_LEFT_OVER, "workload");
}

fn budgets(screen: &mut Screen, result: &Simulation) {
    let all = &result.blocking_budgets;
    if !all.is_empty() {
        screen.heading(words::BUDGETS);
    }
    for budget in all.iter().take(MAX_LEFT_OVER) {
        screen.line(PLAIN, format!("  {}: {}", budget.name, budget.reason));
    }
    screen.rest(all.len(), MAX_LEFT_OVER, "budget");
}

fn losses(screen: &mut Screen, result: &Simulation) {
    let Some(losses) = &result.losses else { return };
    screen.table(&indented(words::losses(losses, MAX_LEFT_OVER)));
    screen.rest(losses.results.len(), MAX_LEFT_OVER, "result");
    if let Some(cause) = words::cause_of_worst(losses) {
        screen.line(CAUSE, format!("  {cause}"));
    }
}

fn usage(screen: &mut Screen, result: &Simulation) {
    let mut rows = vec![
        ["Requested", "Before", "After", "Stranded"]
            .map(String::from)
            .into(),
    ];
    for total in result.cluster_totals() {
        let (name, amounts) = (&total.resource, total.amounts);
        let cell = |share| amounts::used_with_percent(name, share);
        rows.push(vec![
            format!("  {name}"),
            cell(amounts.before),
            cell(amounts.after),
            if name == "pods" {
                String::new()
            } else {
                amounts::amount(name, amounts.stranded)
            },
        ]);
    }
    screen.table(&rows);
    if result
        .cluster_totals()
        .any(|it| it.resource != "pods" && it.amounts.stranded > 0)
    {
        screen.line(PLAIN, format!("  {}", amounts::meaning_of_stranded()));
    }
}
