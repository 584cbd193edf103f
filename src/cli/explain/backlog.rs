//! The list of all that waits, on the terminal.

use jiff::Timestamp;

use super::text::{helps, more_nodes};
use crate::cli::terminal::{CAUSE, Screen, age, count};
use crate::tools::explain::{Backlog, WaitCause, WaitKind, WaitingWorkload};

const MAX_ROWS: usize = 50;

/// `namespace` is `None` for all of them.
pub fn render(backlog: &Backlog, namespace: Option<&str>, now: Timestamp) -> Screen {
    let scope = namespace.map_or("in the cluster".to_owned(), |it| {
        format!("in namespace {it}")
    });
    let (mut screen, all) = (Screen::new(), &backlog.workloads);
    let headline = match all.iter().map(|workload| workload.pending).sum() {
        0 => format!("No pod waits {scope}."),
        1 => format!("1 pod waits {scope}."),
        pods => format!("{pods} pods wait {scope}, the most important first."),
    };
    screen.verdict(all.is_empty(), headline);
    let rows = (all.iter()).flat_map(|it| it.causes.iter().map(move |cause| (it, cause)));
    for (workload, cause) in rows.clone().take(MAX_ROWS) {
        screen.plain("");
        screen.line(CAUSE, title(workload, cause, now));
        screen.plain(format!("  {}", cause.summary));
        let is_schedulers =
            [WaitKind::SchedulerError, WaitKind::RejectedByScheduler].contains(&cause.kind);
        if let Some(condition) = cause.condition.as_ref().filter(|_| is_schedulers) {
            screen.plain(format!("  its condition: {}", condition.message));
        }
        if let Some(fix) = &cause.fix {
            screen.plain(format!("  fix: {fix}{}", helps(cause.helps)));
        }
        if let Some(more) = &cause.add_nodes {
            screen.plain(format!("  or: {}", more_nodes(more)));
        }
    }
    screen.rest(rows.count(), MAX_ROWS, "row");
    screen.notes(&backlog.notes);
    screen
}

fn title(workload: &WaitingWorkload, cause: &WaitCause, now: Timestamp) -> String {
    let mut title = format!("{}: {}", workload.name, count(cause.pending, "pod"));
    match workload.since {
        _ if cause.kind == WaitKind::NotCreated => title += " not created",
        Some(since) => title += &format!(" waiting, for up to {}", age(since, now)),
        None => title += " waiting",
    }
    if workload.priority != 0 {
        title += &format!(", priority {}", workload.priority);
    }
    title
}
