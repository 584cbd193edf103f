//! `nodesift simulate`.

mod html;
mod text;
mod words;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::cluster::ClusterArgs;
use super::installed::load_note;
use super::output::Format;
use super::terminal::counting;
use super::{load_config, manifests};
use crate::config::Config;
use crate::model::Related;
use crate::sandbox::ReadOptions;
use crate::tools::simulate::{NeededNodes, Simulation, WhatIf, fewest_nodes, simulate};

const MAX_ADDED_NODES: i64 = 100_000;

#[derive(clap::Args)]
pub struct Simulate {
    /// The pods and workloads to place, in files or folders; - is standard input
    #[arg(long = "filename", short, value_name = "FILE", num_args = 1..)]
    #[arg(required_unless_present_any = ["drain", "add_nodes", "lose_each"])]
    files: Vec<PathBuf>,

    /// The namespace of objects that name none [default: the context's]
    #[arg(long, short)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Simulate draining this node, or the nodes that match this label selector; may be repeated
    #[arg(long, value_name = "NODE|SELECTOR")]
    drain: Vec<String>,

    /// Simulate this many more nodes; needs --like
    #[arg(long, value_name = "N", requires = "like")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_ADDED_NODES))]
    add_nodes: Option<u32>,

    /// The node that the added ones copy. Without --add-nodes, say how many of them would let everything fit
    #[arg(long, value_name = "NODE")]
    like: Option<String>,

    /// Go on adding replicas of the input's workloads, and say how many more fit
    #[arg(long, requires = "files")]
    fill: bool,

    /// Check that the pods survive the loss of any one zone, rack or node: the nodes with each value of this label are drained in turn
    #[arg(long, value_name = "LABEL", conflicts_with = "fill")]
    lose_each: Option<String>,

    /// Exit 1 only for pods of the workloads in the input, not for other pods that lose their node
    #[arg(long, requires = "files")]
    only_input: bool,

    /// Skip objects of these kinds, given as KIND or KIND.GROUP. Without this, a custom resource from which an operator may create pods is an error
    #[arg(long, value_name = "KIND", value_delimiter = ',', requires = "files")]
    ignore_kind: Vec<String>,

    /// Judge custom resources as if they lacked these fields, given as KIND.PATH. Without this, a field that nodesift does not model is an error
    #[arg(long, value_name = "FIELD", value_delimiter = ',', requires = "files")]
    ignore_field: Vec<String>,

    /// A file that tells nodesift where a custom resource keeps its replicas, resources and scheduling fields; may be repeated
    #[arg(long, value_name = "FILE", requires = "files")]
    kinds: Vec<PathBuf>,

    /// The nodesift config to place pods by. An installed chart's is not read [default: kube-scheduler's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Run again with this config, and show both results
    #[arg(long, value_name = "OTHER_CONFIG")]
    compare: Option<PathBuf>,

    /// The format of the output
    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,
}

/// A simulation under one config.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    config: String,
    kubernetes_version: String,
    #[serde(flatten)]
    result: Simulation,
    #[serde(skip_serializing_if = "Option::is_none")]
    needed_nodes: Option<NeededNodes>,
}

#[derive(Serialize)]
struct Runs {
    #[serde(flatten)]
    first: Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    compare: Option<Run>,
}

impl Runs {
    fn iter(&self) -> impl Iterator<Item = &Run> {
        std::iter::once(&self.first).chain(&self.compare)
    }

    /// Tells a run's heading from the other's, if there are two.
    fn titled(&self, title: &str, run: &Run) -> String {
        match self.compare {
            Some(_) => format!("{title}, {}", run.config),
            None => title.to_owned(),
        }
    }

    /// One sentence for each run, if they were asked how many nodes are needed.
    fn needed_nodes(&self) -> impl Iterator<Item = String> {
        self.iter().filter_map(|run| {
            let NeededNodes { like, count } = run.needed_nodes.as_ref()?;
            let answer = match count {
                Some(0) => "none is needed".to_owned(),
                Some(count) => format!("{count} more would let everything fit"),
                None => "no number of them would let everything fit".to_owned(),
            };
            Some(format!(
                "{}: {answer}.",
                self.titled(&format!("Nodes like {like}"), run)
            ))
        })
    }

    /// The first run's, and then those that only the other has.
    fn notes(&self) -> Vec<String> {
        let mut notes = self.first.result.notes.clone();
        if let Some(Run { config, result, .. }) = &self.compare {
            let own = (result.notes.iter()).filter(|note| !self.first.result.notes.contains(note));
            notes.extend(own.map(|note| format!("With {config}: {note}")));
        }
        notes
    }
}

impl Simulate {
    /// Says whether every pod was placed, under the first config.
    pub fn run(self) -> anyhow::Result<bool> {
        let paths = self.files.iter().chain(&self.cluster.snapshot);
        manifests::check_stdin(
            paths
                .chain(&self.config)
                .chain(&self.compare)
                .chain(&self.kinds),
        )?;
        let descriptions = manifests::descriptions(&self.kinds)?;
        let load = |file: Option<&Path>| {
            let name = file.map_or_else(|| "default config".to_owned(), crate::files::name);
            anyhow::Ok((name, load_config(file)?))
        };
        let first = load(self.config.as_deref())?;
        let other = (self.compare.as_deref().map(|file| load(Some(file)))).transpose()?;
        let daemon_sets = self.like.as_ref().map(|_| &Related::DAEMON_SETS);
        let bounds = [&Related::AUTOSCALERS, &Related::DAEMON_SETS]
            .into_iter()
            .chain(&Related::FOR_JOBS)
            .filter(|_| !self.files.is_empty());
        let moves = !self.drain.is_empty() || self.lose_each.is_some();
        let for_moves = Related::FOR_MOVES.iter().filter(|_| moves);
        let mut kinds = Vec::from_iter(bounds.chain(daemon_sets).chain(for_moves));
        kinds.sort_by_key(|it| it.api.kind);
        kinds.dedup_by_key(|it| it.api.kind);
        let (inventory, notes) = self.cluster.load(&kinds)?;
        let namespace = self.cluster.namespace(self.namespace.as_deref());
        let options = ReadOptions {
            ignored_kinds: self.ignore_kind,
            ignored_fields: self.ignore_field,
            descriptions,
            features: Some(first.1.settings_for(inventory.features())?.features),
        };
        let input = manifests::read(&self.files, &namespace, Some(&inventory), &options)?;
        manifests::check_all_known(&input)?;
        let counted_like = self.like.clone().filter(|_| self.add_nodes.is_none());
        let what_if = WhatIf {
            drain: self.drain,
            add_nodes: self
                .like
                .map(|like| (self.add_nodes.unwrap_or(0) as usize, like)),
            fill: self.fill,
            lose_each: self.lose_each,
        };
        let now = Timestamp::now();
        let run = |(name, config): (String, Config)| {
            let settings = config.settings_for(inventory.features())?;
            let kubernetes_version = settings.features.release.to_string();
            let progress = counting("Placing pods", ", {eta} left");
            let load_note = load_note(&settings);
            let play = |what_if: &WhatIf| {
                simulate(
                    settings.clone(),
                    &inventory,
                    &input,
                    what_if,
                    now,
                    &progress,
                )
            };
            let mut result = play(&what_if)?;
            let needed = |like: String| {
                let count = fewest_nodes(&result, self.only_input, |count| {
                    let (add_nodes, fill) = (Some((count, like.clone())), false);
                    let grown = play(&WhatIf {
                        add_nodes,
                        fill,
                        ..what_if.clone()
                    })?;
                    Ok(grown.passes(self.only_input))
                })?;
                anyhow::Ok(NeededNodes { like, count })
            };
            let needed_nodes = counted_like.clone().map(needed).transpose()?;
            result.notes.extend(notes.iter().cloned().chain(load_note));
            anyhow::Ok(Run {
                config: name,
                kubernetes_version,
                result,
                needed_nodes,
            })
        };
        let runs = Runs {
            first: run(first)?,
            compare: other.map(run).transpose()?,
        };
        self.output.print(&runs, text::render, html::render)?;
        Ok(runs.first.result.passes(self.only_input))
    }
}
