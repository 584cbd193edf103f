//! `nodesift snapshot`.

use std::io::{BufWriter, Read, Seek, Write};

use anyhow::Context;
use serde_json::{Value, json};

use super::cluster::{ClusterArgs, Exported, forbidden_note};
use crate::model::{Related, Release};
use crate::snapshot::VERSION_ANNOTATION;

#[derive(clap::Args)]
pub struct Snapshot {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// The format of the output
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
        let mut spool =
            BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        let (mut count, mut written) = (0, Ok(()));
        let related: Vec<_> = Related::CONTROLLERS
            .iter()
            .chain(&Related::BOUNDS)
            .collect();
        let Exported {
            release,
            forbidden,
            notes,
        } = self.cluster.export(&related, |object| {
            if written.is_ok() {
                written = self.output.write_item(&mut spool, &object, count == 0);
            }
            count += 1;
        })?;
        written.context("cannot write a temporary file")?;
        notes
            .into_iter()
            .chain(forbidden_note(&forbidden))
            .for_each(super::warn);
        let mut items = spool.into_inner()?;
        items.rewind()?;
        let (head, tail) = self.output.frame(release, count == 0);
        let mut all = head.as_bytes().chain(items).chain(tail.as_bytes());
        Ok(super::unless_closed(
            std::io::copy(&mut all, &mut std::io::stdout()).map(drop),
        )?)
    }
}

impl Format {
    fn write_item(
        self,
        file: &mut impl Write,
        object: &Value,
        is_first: bool,
    ) -> anyhow::Result<()> {
        Ok(match self {
            // An object a line suits grep and diff.
            Self::Json => write!(file, "{}{object}", if is_first { "" } else { ",\n" }),
            Self::Yaml => file.write_all(serde_saphyr::to_string(&[object].as_slice())?.as_bytes()),
        }?)
    }

    /// What goes before and after the items.
    fn frame(self, release: Option<Release>, is_empty: bool) -> (String, &'static str) {
        let metadata = release
            .map(|release| json!({"annotations": {VERSION_ANNOTATION: release.to_string()}}));
        match self {
            Self::Json => {
                let metadata = metadata
                    .map(|it| format!("\"metadata\":{it},"))
                    .unwrap_or_default();
                (
                    format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",{metadata}\"items\":[\n"),
                    "\n]}\n",
                )
            }
            Self::Yaml => {
                let metadata = metadata
                    .map(|it| format!("metadata: {it}\n"))
                    .unwrap_or_default();
                let items = if is_empty { "items: []" } else { "items:" };
                (
                    format!("apiVersion: v1\nkind: List\n{metadata}{items}\n"),
                    "",
                )
            }
        }
    }
}
