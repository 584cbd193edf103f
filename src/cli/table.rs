//! Rows of text, for the terminal and for a page alike.

use std::fmt::Display;

/// The first row is the heading.
#[derive(Default)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(heading: &[&str]) -> Self {
        Self(vec![heading.iter().map(ToString::to_string).collect()])
    }

    pub fn add(&mut self, cells: &[&dyn Display]) {
        self.0.push(cells.iter().map(ToString::to_string).collect());
    }

    /// Adds a row with a title, and a cell for each of the things that the table sets side by side.
    pub fn compare<T, C: ToString>(&mut self, title: &str, all: &[T], cell: impl Fn(&T) -> C) {
        let cells = all.iter().map(|it| cell(it).to_string());
        (self.0).push([title.to_owned()].into_iter().chain(cells).collect());
    }

    /// Sets the rows in from their heading.
    pub fn indented(mut self) -> Self {
        (self.0.iter_mut().skip(1)).for_each(|row| row[0].insert_str(0, "  "));
        self
    }

    /// Without the heading.
    pub fn row_count(&self) -> usize {
        self.0.len() - 1
    }

    /// The heading, and at most so many rows.
    pub fn first(&self, most: usize) -> &[Vec<String>] {
        &self.0[..=most.min(self.row_count())]
    }
}
