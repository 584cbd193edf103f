//! `nodesift snapshot`.

use std::io::{BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};

use super::cluster::ClusterArgs;
use super::{installed, load_config, manifests, warn};
use crate::config::Config;
use crate::files::parse_documents;
use crate::model::json::{items_mut, remove, set};
use crate::model::{Kept, NeededField, Related, decode};
use crate::snapshot::Visited;

#[derive(clap::Args)]
pub struct Snapshot {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// Also keep the fields and annotations that this config's CEL rules read; may be repeated
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,

    /// Also keep these annotations of pods and nodes
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = parse_key)]
    keep_annotation: Vec<String>,

    /// The format of the output
    #[arg(long, short, value_enum, default_value_t = Format::Json)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

fn parse_key(text: &str) -> Result<String, &'static str> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
    (text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed))
        .then(|| text.to_owned())
        .ok_or("expected the whole key of an annotation, such as example.com/team")
}

impl Snapshot {
    /// Writes nothing until all is read, so that a failure leaves no half of a cluster.
    pub fn run(self) -> anyhow::Result<()> {
        manifests::check_stdin(self.cluster.snapshot.iter().chain(&self.config))?;
        let (needed, mut kept) = (self.needed_fields()?, Kept::built_in());
        for field in &needed {
            if !kept.has(field) && field.annotation().is_none() {
                let by = &field.by;
                warn(format!(
                    "{by} needs {field}, so the snapshot holds any secret that is in it"
                ));
            }
            kept.add(field);
        }
        let mut spool =
            BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        let (mut count, mut written, mut config_notes) = (0, Ok(()), Vec::new());
        let related = Vec::from_iter(Related::all());
        let Visited { mut origin, notes } =
            self.cluster.export(&related, &kept, |mut object| {
                if object["kind"] == "ConfigMap" {
                    let cleaned = clean_chart_config(&mut object, &kept);
                    config_notes.extend(cleaned.err().map(|error| unusable(&object, &error)));
                }
                if written.is_ok() {
                    written = self.output.write_item(&mut spool, &object, count == 0);
                }
                count += 1;
            })?;
        written.context("cannot write a temporary file")?;
        origin.kept.check(&needed)?;
        origin.kept.narrow(&kept);
        (notes.into_iter().chain(config_notes))
            .chain(self.cluster.forbidden_note(&origin.forbidden))
            .for_each(warn);
        let mut items = spool.into_inner()?;
        items.rewind()?;
        let (head, tail) = self.output.frame(origin.annotations(), count == 0)?;
        let mut all = head.as_bytes().chain(items).chain(tail.as_bytes());
        let copied = std::io::copy(&mut all, &mut std::io::stdout());
        Ok(super::unless_closed(copied.map(drop))?)
    }

    fn needed_fields(&self) -> anyhow::Result<Vec<NeededField>> {
        let mut needed = Vec::new();
        for key in &self.keep_annotation {
            let path = |kind| [kind, "metadata", "annotations", key].map(str::to_owned);
            needed.extend(["Pod", "Node"].map(|kind| NeededField {
                by: "--keep-annotation".to_owned(),
                path: path(kind).into(),
                is_whole: true,
            }));
        }
        for file in &self.config {
            needed.extend(load_config(Some(file))?.settings.needed_fields().cloned());
        }
        Ok(needed)
    }
}

fn unusable(map: &Value, error: &anyhow::Error) -> String {
    let source = installed::source(map);
    format!("the config in {source} cannot be used on this snapshot: {error:#}")
}

/// Leaves a valid config, less its comments and the headers for Prometheus, which may hold a token.
/// What its rules read is not kept unasked: anybody who may write a ConfigMap could make them read
/// every pod's environment.
fn clean_chart_config(map: &mut Value, kept: &Kept) -> anyhow::Result<()> {
    let Some(Value::String(written)) = map.pointer_mut("/data/config.yaml").map(Value::take) else {
        return Ok(());
    };
    remove(map, "", &["data"]);
    let documents = parse_documents(written.as_bytes())?;
    let mut config = decode(documents.first().map_or("{}", String::as_str))?;
    let settings = Config::parse(&written)?.settings;
    for profile in items_mut(&mut config, "/profiles") {
        for plugin in items_mut(profile, "/pluginConfig") {
            remove(plugin, "/args/prometheus", &["headers"]);
        }
    }
    set(map, &["data", "config.yaml"], config.to_string());
    Ok(kept.check(settings.needed_fields())?)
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
    fn frame(self, annotations: Value, is_empty: bool) -> anyhow::Result<(String, &'static str)> {
        let head =
            json!({"apiVersion": "v1", "kind": "List", "metadata": {"annotations": annotations}});
        Ok(match self {
            Self::Json => {
                let mut head = head.to_string();
                head.pop();
                (head + ",\"items\":[\n", "\n]}\n")
            }
            Self::Yaml => {
                let items = if is_empty { "items: []\n" } else { "items:\n" };
                (serde_saphyr::to_string(&head)? + items, "")
            }
        })
    }
}
