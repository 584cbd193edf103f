//! The cluster that a read-only command looks at: the one that kubectl would, or a snapshot.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use super::terminal::reading_progress;
use crate::kube::list_all;
use crate::model::json::{set, text};
use crate::model::{Defaults, Kind, KindApi, decode};
use crate::snapshot::{self, Document, Intake, redact};
use crate::tools::simulate::{Entry, Inventory};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The cluster to read [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Read the cluster saved in these files or folders
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["kubeconfig", "context"])]
    pub snapshot: Vec<PathBuf>,
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build()?.block_on(work)
}

pub fn forbidden_note(kinds: &[KindApi]) -> Option<String> {
    let names = Vec::from_iter(kinds.iter().map(|api| api.plural)).join(", ");
    (!kinds.is_empty())
        .then(|| format!("You may not list these, so they are missing here: {names}."))
}

impl ClusterArgs {
    /// `None` if there is no kubeconfig to be found.
    fn kubeconfig(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let is_set = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let is_at_home =
            || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let read = match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file),
            None if is_set || is_at_home() => Kubeconfig::read(),
            None => return Ok(None),
        };
        read.map(Some)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
    }

    async fn client_config(&self) -> anyhow::Result<kube::Config> {
        let Some(kubeconfig) = self.kubeconfig()? else {
            return kube::Config::incluster()
                .map_err(|_| anyhow!("no cluster is known: give --kubeconfig or --snapshot"));
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        (kube::Config::from_custom_kubeconfig(kubeconfig, &options).await)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
    }

    /// The namespace for what names none: the given one, else the context's.
    pub fn namespace(&self, given: Option<&str>) -> String {
        let of_context = || {
            let Some(kubeconfig) = self.kubeconfig().ok()? else {
                return Some(kube::Config::incluster().ok()?.default_namespace);
            };
            let name = self.context.clone().or(kubeconfig.current_context)?;
            let mut contexts = kubeconfig.contexts.into_iter();
            contexts
                .find(|context| context.name == name)?
                .context?
                .namespace
        };
        (given.map(str::to_owned))
            .or_else(|| self.snapshot.is_empty().then(of_context)?)
            .unwrap_or_else(|| "default".to_owned())
    }

    /// Hands `take` each object that bears on scheduling, less its secrets. Returns the kinds
    /// that the user may not list.
    pub fn export(&self, mut take: impl FnMut(Value)) -> anyhow::Result<Vec<KindApi>> {
        let progress = reading_progress();
        let mut take = |mut object: Value| {
            progress.inc(1);
            let has_ended = matches!(text(&object, "/status/phase"), "Succeeded" | "Failed");
            let kind = text(&object, "/kind").to_owned();
            if kind != "Pod" || !has_ended {
                redact(&kind, &mut object);
                take(object);
            }
        };
        if self.snapshot.is_empty() {
            return block_on(async {
                let client = kube::Client::try_from(self.client_config().await?);
                list_all(&client.context("cannot set up the API client")?, take).await
            });
        }
        snapshot::visit(&self.snapshot, &mut |document| {
            let Document {
                api_version, kind, ..
            } = document;
            if Kind::find(api_version, kind).is_some() || Defaults::reads(kind) {
                let mut object = decode(document.json)?;
                set(&mut object, &["apiVersion"], api_version);
                set(&mut object, &["kind"], kind);
                take(object);
            }
            Ok(())
        })?;
        Ok(Vec::new())
    }

    /// The cluster, and notes on what could not be read.
    pub fn load(&self) -> anyhow::Result<(Inventory, Vec<String>)> {
        let (mut entries, mut notes, mut forbidden) = (Vec::new(), Vec::new(), Vec::new());
        let mut intake = Intake::new(|object, json: &str| {
            entries.push(Entry {
                object,
                json: json.into(),
            });
        });
        if self.snapshot.is_empty() {
            // One odd object must not keep anybody from asking about the rest.
            forbidden = self.export(|object| {
                let [api_version, kind, name] =
                    ["/apiVersion", "/kind", "/metadata/name"].map(|at| text(&object, at));
                let added = intake.add(api_version, kind, &object.to_string());
                notes.extend(
                    added
                        .err()
                        .map(|error| format!("Cannot read {kind} {name}: {error}.")),
                );
            })?;
            notes.extend(forbidden_note(&forbidden));
        } else {
            let progress = reading_progress();
            snapshot::visit(&self.snapshot, &mut |document| {
                progress.inc(1);
                intake.add(document.api_version, document.kind, document.json)
            })?;
        }
        let defaults = intake.finish();
        ensure!(
            self.snapshot.is_empty() || !entries.is_empty(),
            "the snapshot holds no object that scheduling reads"
        );
        let hidden = forbidden
            .iter()
            .filter_map(|api| Kind::find("", api.kind))
            .collect();
        Ok((
            Inventory {
                entries,
                defaults,
                hidden,
            },
            notes,
        ))
    }
}
