//! `nodesift completions`.

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        let name = match super::is_kubectl_plugin() {
            true => super::PLUGIN_NAME,
            false => "nodesift",
        };
        // The generator panics if it cannot write, so it is not given standard output.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), name, &mut script);
        Ok(super::print(&String::from_utf8_lossy(&script))?)
    }
}
