//! `nodesift explain`.

mod remote;
pub(super) mod text;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use serde_json::json;

use super::cluster::ClusterArgs;
use super::terminal::some_of;
use super::{load_config, manifests};
use crate::model::{Body, Kind, Pod, nearest};
use crate::tools::explain::{Explanation, explain};
use crate::tools::simulate::{Input, Inventory, Sandbox, Workload};

#[derive(clap::Args)]
pub struct Explain {
    /// NAME or NAMESPACE/NAME; with -f, which of several workloads
    pod: Option<String>,

    /// A pod or workload that is not applied yet; - is standard input
    #[arg(long = "filename", short, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The pod's namespace [default: the context's]
    #[arg(long, short)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Ask a running `nodesift serve`, such as http://127.0.0.1:8888
    #[arg(long, value_name = "URL", conflicts_with_all = ["snapshot", "config"])]
    server: Option<hyper::Uri>,

    /// The nodesift config; without one, the defaults
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Explain {
    /// Says whether the pod fits.
    pub fn run(mut self) -> anyhow::Result<bool> {
        if self.pod.is_none() && self.files.is_empty() {
            // In `--snapshot a.yaml web`, the list of paths has taken the pod's name.
            let paths = &mut self.cluster.snapshot;
            let has_spare = paths.len() > 1;
            let last = paths.pop_if(|path| has_spare && !path.is_file());
            self.pod = Some(
                last.context("name a pod, or give -f FILE")?
                    .display()
                    .to_string(),
            );
        }
        manifests::check_stdin(
            (self.files.iter().chain(&self.cluster.snapshot)).chain(&self.config),
        )?;
        let explanation = match &self.server {
            Some(server) => self.ask(server)?,
            None => self.work_out()?,
        };
        match self.output {
            Format::Text => text::render(&explanation).print()?,
            Format::Json => super::print(&(serde_json::to_string_pretty(&explanation)? + "\n"))?,
        }
        Ok(explanation.chosen.is_some())
    }

    /// The namespace and the name, which is empty if none is given.
    fn subject(&self) -> (String, &str) {
        let given = self.pod.as_deref().unwrap_or_default();
        match given.split_once('/') {
            Some((namespace, name)) if !matches!(namespace, "pod" | "pods" | "po") => {
                (namespace.to_owned(), name)
            }
            parts => (
                self.cluster.namespace(self.namespace.as_deref()),
                parts.map_or(given, |(_, name)| name),
            ),
        }
    }

    fn ask(&self, server: &hyper::Uri) -> anyhow::Result<Explanation> {
        let (namespace, name) = self.subject();
        if self.files.is_empty() {
            return remote::ask(
                server,
                &json!({"metadata": {"namespace": namespace, "name": name}}),
            );
        }
        let input = manifests::read(&self.files, &namespace, Default::default())?.finish(false)?;
        let workload = pick(&input, name)?;
        let mut explanation = remote::ask(server, &workload.first_pod())?;
        explanation.notes.extend(notes(&input, workload));
        if !input.entries.is_empty() || workload.makes_claims() {
            let note = "The server is sent the pod alone: it knows only the claims and other objects that exist already.";
            explanation.notes.push(note.to_owned());
        }
        Ok(explanation)
    }

    fn work_out(&self) -> anyhow::Result<Explanation> {
        let (config, now) = (load_config(self.config.as_deref())?, Timestamp::now());
        let (inventory, mut all_notes) = self.cluster.load()?;
        let settings = config.settings_for(inventory.features())?;
        all_notes.extend(super::load_note(&settings));
        let (namespace, name) = self.subject();
        let input = manifests::read(&self.files, &namespace, inventory.defaults.clone())?
            .finish(!inventory.hidden.contains(&Kind::PriorityClass))?;
        let mut sandbox = Sandbox::new(settings, &inventory, &input, now)?;
        let pod = if self.files.is_empty() {
            find(&inventory, &namespace, name)?
        } else {
            let workload = pick(&input, name)?;
            all_notes.extend(notes(&input, workload));
            sandbox.prepare_first(workload)?
        };
        let mut explanation = explain(&mut sandbox.fork, &pod, now);
        explanation.notes.extend(all_notes);
        Ok(explanation)
    }
}

fn find(inventory: &Inventory, namespace: &str, name: &str) -> anyhow::Result<Arc<Pod>> {
    let pods = inventory
        .of_kind(Kind::Pod)
        .filter_map(|entry| match &entry.object.body {
            Body::Pod(pod) if !pod.status.finished => Some((pod, &entry.json)),
            _ => None,
        });
    let pods: Vec<_> = pods.collect();
    let is_it = |pod: &Pod| *pod.name == *name && *pod.namespace == *namespace;
    if let Some((pod, json)) = pods.iter().rfind(|(pod, _)| is_it(pod)) {
        let document = Some(Arc::clone(json));
        return Ok(Arc::new(Pod {
            document,
            ..Pod::clone(pod)
        }));
    }
    let similar = nearest(name, pods.iter().map(|(pod, _)| &*pod.name));
    let similar = pods.iter().find(|(pod, _)| Some(&*pod.name) == similar);
    let hint = similar.map_or_else(String::new, |(pod, _)| format!("; did you mean {pod}?"));
    bail!("there is no pending or running pod {namespace}/{name}{hint}")
}

fn pick<'a>(input: &'a Input, name: &str) -> anyhow::Result<&'a Workload> {
    let all = &input.workloads;
    ensure!(
        !all.is_empty(),
        "the input has no Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet or Job"
    );
    let mut named = all.iter().filter(|one| name.is_empty() || one.name == name);
    match (named.next(), named.next()) {
        (Some(only), None) => Ok(only),
        _ => bail!(
            "the input has {}: name one, as in `explain {} -f FILE`, or use `simulate`",
            some_of(all.iter(), 10),
            all[0].name
        ),
    }
}

fn notes(input: &Input, workload: &Workload) -> impl Iterator<Item = String> {
    let several = (workload.replicas > 1).then(|| {
        format!(
            "This is the first of {} replicas; `simulate` places them all.",
            workload.replicas
        )
    });
    input.notes.iter().cloned().chain(several)
}
