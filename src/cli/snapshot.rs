//! `nodesift snapshot`.

use super::cluster::{ClusterArgs, forbidden_note};

#[derive(clap::Args)]
pub struct Snapshot {
    #[command(flatten)]
    cluster: ClusterArgs,

    #[arg(long, short, value_enum, default_value_t = Format::Json)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Snapshot {
    /// Writes nothing until all is read, so that a failure leaves no half of a cluster.
    pub fn run(self) -> anyhow::Result<()> {
        let mut items = Vec::new();
        let forbidden = self
            .cluster
            .export(|object| items.push(object.to_string()))?;
        if let Some(note) = forbidden_note(&forbidden) {
            eprintln!("warning: {note}");
        }
        // An object a line suits grep and diff.
        let items = items.join(",\n");
        let json = format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{items}\n]}}\n");
        Ok(super::print(&match self.output {
            Format::Json => json,
            Format::Yaml => serde_saphyr::to_string(&json.parse::<serde_json::Value>()?)?,
        })?)
    }
}
