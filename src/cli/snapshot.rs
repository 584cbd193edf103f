//! `nodesift snapshot`.

use super::cluster::{ClusterArgs, Exported, forbidden_note};
use crate::model::Related;
use crate::snapshot::VERSION_ANNOTATION;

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
        let Exported { release, forbidden } = self
            .cluster
            .export(&Related::CONTROLLERS.each_ref(), |object| {
                items.push(object.to_string())
            })?;
        if let Some(note) = forbidden_note(&forbidden) {
            eprintln!("warning: {note}");
        }
        // An object a line suits grep and diff.
        let items = items.join(",\n");
        let metadata = release.map_or_else(String::new, |release| {
            format!(r#""metadata":{{"annotations":{{"{VERSION_ANNOTATION}":"{release}"}}}},"#)
        });
        let json = format!(
            "{{\"apiVersion\":\"v1\",\"kind\":\"List\",{metadata}\"items\":[\n{items}\n]}}\n"
        );
        Ok(super::print(&match self.output {
            Format::Json => json,
            Format::Yaml => serde_saphyr::to_string(&json.parse::<serde_json::Value>()?)?,
        })?)
    }
}
