//! A result as one HTML page, with no script and nothing to fetch.

mod heat_map;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::heat_map::{Moment, heat_maps};
use super::table::Table;
use super::terminal::{count, printable};

const STYLE: &str = include_str!("page.css");
pub const MAX_ROWS: usize = 200;

pub struct Page<'a> {
    pub headline: String,
    pub is_bad_news: bool,
    pub subtitle: String,
    pub notes: &'a [String],
}

impl Page<'_> {
    pub fn around(&self, sections: Markup) -> String {
        let switches = heat_map::switches(heat_map::MAX_RESOURCES);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "nodesift: " (self.headline) }
                    style { (PreEscaped(STYLE)) (PreEscaped(switches)) }
                }
                body {
                    header {
                        h1 .short[self.is_bad_news] { (self.headline) }
                        p { (self.subtitle) }
                    }
                    (sections)
                    @if !self.notes.is_empty() {
                        section #notes {
                            h2 { "Notes" }
                            ul { @for note in self.notes.iter().take(MAX_ROWS) { li { (note) } } }
                            (rest(self.notes.len(), MAX_ROWS))
                        }
                    }
                }
            }
        };
        printable(&page.into_string()) + "\n"
    }
}

/// At most [`MAX_ROWS`] of its rows.
pub fn table(table: &Table) -> Markup {
    let rows = table.first(MAX_ROWS);
    html! {
        div.scroll { table {
            thead { tr { @for cell in &rows[0] { th { (cell) } } } }
            tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
        } }
        (rest(table.row_count(), MAX_ROWS))
    }
}

pub fn rest(all: usize, shown: usize) -> Markup {
    html! { @if all > shown { p { (count(all - shown, "more row")) " in " code { "--output json" } "." } } }
}
