//! The list of all that waits, on the terminal.

use jiff::Timestamp;

use crate::cli::terminal::{BAD, CAUSE, GOOD, PLAIN, Screen, age, count};
use crate::tools::explain::{Backlog, WaitCause, WaitKind, WaitingWorkload};

const MAX_ROWS: usize = 50;

/// `scope` says where was looked, as in `in namespace shop`.
pub fn render(backlog: &Backlog, scope: &str, now: Timestamp) -> Screen {
    let (mut screen, all) = (Screen::new(), &backlog.workloads);
    match all.iter().map(|workload| workload.pending).sum() {
        0 => screen.line(GOOD, format!("No pod waits {scope}.")),
        1 => screen.line(BAD, format!("1 pod waits {scope}.")),
        pods => screen.line(
            BAD,
            format!("{pods} pods wait {scope}, the most important first."),
        ),
    }
    let rows = all
        .iter()
        .flat_map(|it| it.causes.iter().map(move |cause| (it, cause)));
    for (workload, cause) in rows.clone().take(MAX_ROWS) {
        screen.line(PLAIN, "");
        screen.line(CAUSE, title(workload, cause, now));
        screen.line(PLAIN, format!("  {}", cause.summary));
        if let Some(condition) = &cause.condition
            && matches!(
                cause.kind,
                WaitKind::SchedulerError | WaitKind::RejectedByScheduler
            )
        {
            screen.line(PLAIN, format!("  its condition: {}", condition.message));
        }
        if let Some(fix) = &cause.fix {
            screen.line(PLAIN, format!("  fix: {fix}"));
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
