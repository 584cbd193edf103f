//! The `--output` of the commands that print a report.

use serde::Serialize;

use super::terminal::Screen;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
}

impl Format {
    pub fn print<T: Serialize>(
        self,
        report: &T,
        text: impl FnOnce(&T) -> Screen,
        html: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        Ok(super::print(&match self {
            Self::Text => text(report).into_text(),
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
            Self::Html => html(report),
        })?)
    }
}
