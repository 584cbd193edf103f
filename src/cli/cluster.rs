//! The cluster that a read-only command looks at: the one that kubectl would, or a snapshot.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use serde_json::Value;

use super::terminal::reading_progress;
use crate::kube::{Connection, ServerVersion, Target, list_all};
use crate::model::json::set;
use crate::model::{
    Defaults, Features, FieldError, Kept, Kind, KindApi, Packer, Related, SavedObject, decode,
};
use crate::sandbox::Inventory;
use crate::snapshot::{self, Document, Intake, Purpose, Visited};
use crate::workload::fingerprint::Fingerprints;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The cluster to read [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Read a saved cluster from these files or folders, as `nodesift snapshot` or `kubectl get -o yaml` writes them
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["kubeconfig", "context"])]
    pub snapshot: Vec<PathBuf>,

    /// Read once, since the kubeconfig may be a pipe.
    #[arg(skip)]
    target: OnceCell<Target>,
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build()?.block_on(work)
}

fn typed(document: &Document) -> Result<Value, FieldError> {
    let mut object = decode(document.json)?;
    set(&mut object, &["apiVersion"], document.api_version);
    set(&mut object, &["kind"], document.kind);
    Ok(object)
}

/// A saved object, if listing one of these kinds would have given it.
fn as_related(kinds: &[&Related], document: &Document) -> Option<Value> {
    let kind = (kinds.iter()).find(|it| it.api.is(document.api_version, document.kind))?;
    let object = typed(document).ok()?;
    let has = |fields: &Value, selector: Option<&str>| {
        (selector.and_then(|it| it.split_once('='))).is_none_or(|(key, value)| fields[key] == value)
    };
    (has(&object, kind.field_selector) && has(&object["metadata"]["labels"], kind.label_selector))
        .then_some(object)
}

impl ClusterArgs {
    pub fn target(&self) -> anyhow::Result<&Target> {
        if let Some(target) = self.target.get() {
            return Ok(target);
        }
        let context = self.context.as_deref();
        let found = (Target::named(self.kubeconfig.as_deref(), context).transpose())
            .or_else(|| Target::at_home(context).transpose())
            .or_else(|| Target::in_pod().transpose());
        let target = found.context("no cluster is known: there is no kubeconfig in $KUBECONFIG or at ~/.kube/config. Give one with --kubeconfig, or a saved cluster with --snapshot")??;
        Ok(self.target.get_or_init(|| target))
    }

    /// Those that point kubectl at the same cluster.
    pub fn kubectl_flags(&self) -> Vec<String> {
        let file =
            (self.kubeconfig.as_ref()).map(|it| ["--kubeconfig".into(), it.display().to_string()]);
        let context = self.context.clone().map(|it| ["--context".into(), it]);
        file.into_iter().chain(context).flatten().collect()
    }

    /// The namespace for what names none: the given one, else the context's.
    pub fn namespace(&self, given: Option<&str>) -> String {
        let of_context = || self.target().ok()?.namespace.clone();
        (given.map(str::to_owned))
            .or_else(|| self.snapshot.is_empty().then(of_context)?)
            .unwrap_or_else(|| "default".to_owned())
    }

    pub fn forbidden_note(&self, kinds: &[KindApi]) -> Option<String> {
        let names = Vec::from_iter(kinds.iter().map(|api| api.plural)).join(", ");
        let who = match self.snapshot.is_empty() {
            true => "You may",
            false => "Whoever took the snapshot could",
        };
        (!kinds.is_empty())
            .then(|| format!("{who} not list these, so they are missing here: {names}."))
    }

    /// Hands `take` what is `kept` of each object that bears on scheduling.
    pub fn export(
        &self,
        related: &[&Related],
        kept: &Kept,
        mut take: impl FnMut(Value),
    ) -> anyhow::Result<Visited> {
        let progress = reading_progress();
        let mut fingerprints = Fingerprints::default();
        let mut take = |object: Value| {
            progress.inc(1);
            fingerprints.learn(&object);
            snapshot::trimmed(object, kept)
                .into_iter()
                .for_each(&mut take);
        };
        let mut visited = match self.snapshot.is_empty() {
            true => block_on(self.list(related, take))?,
            false => self.list_files(related, &mut take)?,
        };
        if visited.origin.kept.is_everything() {
            visited.origin.fingerprints = fingerprints;
        }
        Ok(visited)
    }

    fn list_files(
        &self,
        related: &[&Related],
        mut take: impl FnMut(Value),
    ) -> anyhow::Result<Visited> {
        let visitor = &mut |document: Document| {
            let is_watched = Kind::find(document.api_version, document.kind).is_some();
            if is_watched || Defaults::reads(document.kind) {
                take(typed(&document)?);
            } else if let Some(object) = as_related(related, &document) {
                take(object);
            }
            Ok(())
        };
        Ok(snapshot::visit(&self.snapshot, Purpose::Cluster, visitor)?)
    }

    async fn list(&self, related: &[&Related], take: impl FnMut(Value)) -> anyhow::Result<Visited> {
        let connection = Connection::open(self.target()?.clone()).await?;
        let (version, mut visited) = (ServerVersion::ask(&connection).await, Visited::default());
        visited.origin.release = version.and_then(|version| version.release());
        let features = Features::of_cluster(visited.origin.release, std::iter::empty());
        visited.origin.forbidden = list_all(&connection, features, related, take).await?;
        Ok(visited)
    }

    fn read_files(
        &self,
        kinds: &[&Related],
        progress: &ProgressBar,
    ) -> anyhow::Result<(Inventory, Vec<String>, Visited)> {
        let (mut inventory, mut packer) = (Inventory::default(), Packer::default());
        let mut intake = Intake::new(|object, json: &str| {
            let json = packer.pack(json);
            inventory.objects.push(SavedObject { object, json });
        });
        let kept = Kept::built_in().with_whole_pods_and_nodes();
        let visited = snapshot::visit(&self.snapshot, Purpose::Cluster, &mut |document| {
            progress.inc(1);
            let related = as_related(kinds, &document);
            (inventory.related).extend(related.and_then(|it| snapshot::trimmed(it, &kept)));
            intake.add(document.api_version, document.kind, document.json)
        })?;
        inventory.defaults = intake.finish();
        Ok((inventory, Vec::new(), visited))
    }

    /// The cluster, and notes on what could not be read.
    pub fn load(&self, kinds: &[&Related]) -> anyhow::Result<(Inventory, Vec<String>)> {
        let progress = reading_progress();
        let (mut inventory, mut notes, mut visited) = match self.snapshot.is_empty() {
            true => snapshot::take_stock(kinds, |take| {
                block_on(self.list(kinds, |object| {
                    progress.inc(1);
                    take(object);
                }))
            })?,
            false => self.read_files(kinds, &progress)?,
        };
        ensure!(
            self.snapshot.is_empty() || !inventory.objects.is_empty(),
            "the snapshot holds no object that scheduling reads"
        );
        // A snapshot is taken for every command, and this one may not need all of its kinds.
        let forbidden = &mut visited.origin.forbidden;
        forbidden.retain(|api| {
            let is_it = |related: &Related| related.api.kind == api.kind;
            match Kind::find("", api.kind) {
                Some(kind) if kind.is_of_controllers() => kinds
                    .iter()
                    .any(|it| it.api.kind != Related::CHART_CONFIG.api.kind),
                _ => !Related::all().any(is_it) || kinds.iter().copied().any(is_it),
            }
        });
        notes.append(&mut visited.notes);
        notes.extend(self.forbidden_note(forbidden));
        inventory.forbidden = forbidden.iter().map(|api| api.name).collect();
        (inventory.release, inventory.kept) = (visited.origin.release, visited.origin.kept);
        inventory.fingerprints = visited.origin.fingerprints;
        inventory.defaults.features = inventory.features();
        notes.extend(inventory.missing_claims_note());
        notes.extend(inventory.unknown_nodes_note());
        Ok((inventory, notes))
    }
}
