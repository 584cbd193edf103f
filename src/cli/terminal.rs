//! Text for people: colour, columns and progress.

use std::fmt::{Display, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::table::Table;

const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUSE: Style = AnsiColor::Yellow.on_default();

/// Names and labels come from files and clusters, and must not drive the terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |letter: char| letter.is_control() && letter != '\n';
    text.replace(is_unsafe, "\u{fffd}")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The time between, in its largest unit.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match now.as_second() - since.as_second() {
        seconds @ ..120 => format!("{}s", seconds.max(0)),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The first few of a list, and how many more there are.
pub fn some_of(all: impl ExactSizeIterator<Item = impl ToString>, most: usize) -> String {
    let more = all.len().saturating_sub(most);
    let shown: Vec<_> = all.take(most).map(|item| item.to_string()).collect();
    match more {
        0 => shown.join(", "),
        _ => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Output under construction.
pub struct Screen {
    text: String,
    has_colour: bool,
}

impl Screen {
    pub fn new() -> Self {
        // Looks at NO_COLOR and CLICOLOR_FORCE, and at whether there is a terminal.
        let choice = anstream::AutoStream::choice(&std::io::stdout());
        Self {
            text: String::new(),
            has_colour: choice != anstream::ColorChoice::Never,
        }
    }

    pub fn line(&mut self, style: Style, text: impl AsRef<str>) {
        let style = if self.has_colour { style } else { PLAIN };
        let text = printable(text.as_ref()).replace('\n', " ");
        let _ = writeln!(self.text, "{style}{}{style:#}", text.trim_end());
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.text.push('\n');
        self.line(BOLD, text);
    }

    pub fn plain(&mut self, text: impl AsRef<str>) {
        self.line(PLAIN, text);
    }

    /// In green or in red.
    pub fn verdict(&mut self, is_good: bool, text: impl AsRef<str>) {
        self.line(if is_good { GOOD } else { BAD }, text);
    }

    pub fn table(&mut self, table: &Table) {
        self.long_table(table, usize::MAX, "row");
    }

    /// Shows at most so many rows, each of which is about one `noun`.
    pub fn long_table(&mut self, table: &Table, most: usize, noun: &str) {
        let rows = table.first(most);
        let width = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
        for (index, row) in rows.iter().enumerate() {
            let padded = |(cell, width): (&String, &usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
            };
            let line: String = row.iter().zip(&widths).map(padded).collect();
            match index {
                0 => self.heading(line),
                _ => self.plain(line),
            }
        }
        self.rest(table.row_count(), most, noun);
    }

    /// A heading with a line for each item, or nothing if there is no item.
    pub fn list(&mut self, heading: &str, items: impl IntoIterator<Item = impl Display>) {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.heading(heading);
            }
            self.plain(format!("  {item}"));
        }
    }

    pub fn notes(&mut self, notes: &[String]) {
        const MAX_NOTES: usize = 20;
        self.list("Notes", notes.iter().take(MAX_NOTES));
        self.rest(notes.len(), MAX_NOTES, "note");
    }

    /// Says what a list has left out.
    pub fn rest(&mut self, all: usize, shown: usize, noun: &str) {
        if all > shown {
            let more = count(all - shown, &format!("more {noun}"));
            self.plain(format!("  and {more}; --output json has all"));
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// Draws on standard error if that is a terminal, and leaves nothing behind.
fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    let bar = ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

pub fn reading_progress() -> ProgressBar {
    progress("{spinner} Reading the cluster: {human_pos} objects")
}

/// A bar that moves when it is told how much is done, and of how much. `ending` follows those.
pub fn counting(title: &str, ending: &str) -> impl Fn(usize, usize) + use<> {
    let bar = progress(&[title, " {wide_bar} {human_pos}/{human_len}", ending].concat());
    move |done, total| {
        if bar.length() != Some(total as u64) {
            bar.set_length(total as u64);
        }
        bar.set_position(done as u64);
    }
}
