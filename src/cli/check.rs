//! `nodesift check`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Check {
    /// The config, in YAML or JSON
    file: PathBuf,
}

impl Check {
    pub fn run(self) -> anyhow::Result<()> {
        super::load_config(Some(&self.file))?;
        let file = self.file.display();
        Ok(super::print(&format!("{file} is valid\n"))?)
    }
}
