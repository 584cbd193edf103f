//! `nodesift explain`.

mod backlog;
mod remote;
mod story;
mod subject;
pub(super) mod text;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use serde_json::json;

use self::subject::{Found, Subject};
use super::cluster::ClusterArgs;
use super::installed::Installation;
use super::manifests;
use super::output::Format;
use super::terminal::some_of;
use crate::model::{Pod, Related};
use crate::sandbox::{Input, ReadOptions, Sandbox};
use crate::tools::explain::{
    Explanation, explain_in_sandbox, keep_room, list_waiting, note_on_new_nodes, unapplied,
};
use crate::workload::{Workload, WorkloadKind};

#[derive(clap::Args)]
pub struct Explain {
    /// A pod's NAME or NAMESPACE/NAME, or a workload such as deploy/NAME; with -f, the workload to explain if the file has several
    pod: Option<String>,

    /// A pod or workload that is not applied yet; - is standard input
    #[arg(long = "filename", short, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// With -f: a file that tells nodesift where a custom resource keeps its replicas, resources and scheduling fields; may be repeated
    #[arg(long, value_name = "FILE", requires = "files")]
    kinds: Vec<PathBuf>,

    /// List the waiting pods of all namespaces, by workload and cause
    #[arg(long, short = 'A', conflicts_with_all = ["pod", "files", "server"])]
    all_namespaces: bool,

    /// The pod's namespace [default: the context's]. Without a pod, list everything that waits there
    #[arg(long, short)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,

    /// Ask a running `nodesift serve`, such as http://127.0.0.1:8888, which also knows the pod's past decisions
    #[arg(long, value_name = "URL", conflicts_with_all = ["snapshot", "config"])]
    server: Option<hyper::Uri>,

    /// The nodesift config [default: the installed chart's, else kube-scheduler's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The format of the output
    #[arg(long, short, default_value = "text")]
    #[arg(value_parser = PossibleValuesParser::new(["text", "json"]).try_map(|it| Format::from_str(&it, false)))]
    output: Format,
}

/// `--output` does not offer that format here.
fn no_html<T>(_: &T) -> String {
    String::new()
}

impl Explain {
    /// Says whether the pod fits, or for a list whether nothing waits.
    pub fn run(mut self) -> anyhow::Result<bool> {
        if self.pod.is_none() && self.files.is_empty() && !self.all_namespaces {
            // In `--snapshot a.yaml web`, the list of paths has taken the pod's name.
            let paths = &mut self.cluster.snapshot;
            let has_spare = paths.len() > 1;
            let last = paths.pop_if(|path| has_spare && !path.exists() && path.as_os_str() != "-");
            self.pod = last.map(|name| name.display().to_string());
        }
        let paths = self.files.iter().chain(&self.cluster.snapshot);
        manifests::check_stdin(paths.chain(&self.config).chain(&self.kinds))?;
        let given = self.pod.as_deref().unwrap_or_default();
        let subject =
            || Subject::parse(given, || self.cluster.namespace(self.namespace.as_deref()));
        let explanation = match &self.server {
            _ if self.pod.is_none() && self.files.is_empty() => return self.list(),
            Some(server) => self.ask(server, &subject())?,
            None => self.work_out(&subject())?,
        };
        self.output.print(&explanation, text::render, no_html)?;
        Ok(explanation.chosen.is_some())
    }

    fn read_options(&self) -> anyhow::Result<ReadOptions> {
        Ok(ReadOptions {
            descriptions: manifests::descriptions(&self.kinds)?,
            ..ReadOptions::default()
        })
    }

    fn ask(&self, server: &hyper::Uri, subject: &Subject) -> anyhow::Result<Explanation> {
        if self.files.is_empty() {
            let pod = json!({"metadata": {"namespace": subject.namespace, "name": subject.name}});
            return remote::ask(server, &pod, subject.workload.as_ref());
        }
        let input = manifests::read(
            &self.files,
            subject.files_namespace(),
            None,
            &self.read_options()?,
        )?;
        let workload = pick(&input, subject)?;
        let mut explanation = remote::ask(server, &workload.first_pod(), None)?;
        if workload.kind == WorkloadKind::DaemonSet {
            unapplied::sum_up_daemon_set(&mut explanation);
        }
        explanation
            .notes
            .extend(notes(&input, workload).chain(workload.refusal.clone()));
        if !input.objects.is_empty() || workload.makes_claims() {
            let note = "The server is sent the pod alone: it knows only the claims and other objects that exist already.";
            explanation.notes.push(note.to_owned());
        }
        Ok(explanation)
    }

    fn list(&self) -> anyhow::Result<bool> {
        let namespace = self.namespace.as_deref().filter(|_| !self.all_namespaces);
        ensure!(
            self.server.is_none() && (self.all_namespaces || namespace.is_some()),
            "name a pod, or give -f FILE; without --server, -A or -n NAMESPACE lists everything that waits"
        );
        let config = self.config.as_deref();
        let (loaded, mut notes) = Installation::load(&self.cluster, config, &Related::CONTROLLERS)?;
        let (inventory, now) = (&loaded.inventory, Timestamp::now());
        let pods = inventory.pods().map(|(pod, _)| pod);
        let waits = |pod: &&Arc<Pod>| pod.node_name.is_none() && !pod.is_placeholder();
        let settings = loaded.settings(pods.filter(waits), &mut notes)?;
        let mut sandbox = Sandbox::new(settings, inventory, &Input::default(), now)?;
        if let Some(namespace) = namespace.filter(|name| !inventory.has_namespace(name)) {
            notes.push(format!("There is no namespace {namespace}."));
        }
        keep_room(&mut sandbox.fork, now);
        let mut found = list_waiting(&mut sandbox, namespace);
        found.notes.extend(notes);
        let text = |found: &_| backlog::render(found, namespace, now);
        self.output.print(&found, text, no_html)?;
        Ok(found.workloads.is_empty())
    }

    fn work_out(&self, subject: &Subject) -> anyhow::Result<Explanation> {
        let kinds: &[_] = match subject.workload {
            _ if !self.files.is_empty() => &Related::FOR_JOBS,
            Some(_) => &Related::CONTROLLERS,
            None => &[],
        };
        let (loaded, mut all_notes) =
            Installation::load(&self.cluster, self.config.as_deref(), kinds)?;
        let (inventory, now) = (&loaded.inventory, Timestamp::now());
        let input = manifests::read(
            &self.files,
            subject.files_namespace(),
            Some(inventory),
            &self.read_options()?,
        )?;
        let sandbox = |pod, notes: &mut _| {
            let settings = loaded.settings([&pod], notes)?;
            let mut sandbox = Sandbox::new(settings, inventory, &input, now)?;
            keep_room(&mut sandbox.fork, now);
            anyhow::Ok(sandbox)
        };
        let mut explanation = if self.files.is_empty() {
            match subject.find(inventory, &mut all_notes)? {
                Found::Pod(pod) => {
                    let mut sandbox = sandbox(pod.clone(), &mut all_notes)?;
                    let mut explanation = explain_in_sandbox(&mut sandbox, &pod);
                    if explanation.lacks_node() {
                        let placeholders = inventory.placeholders();
                        (explanation.notes).extend(note_on_new_nodes(
                            sandbox.fork,
                            &pod,
                            &placeholders,
                            now,
                        ));
                    }
                    explanation
                }
                Found::NoPods(explanation) => *explanation,
            }
        } else {
            let workload = pick(&input, subject)?;
            all_notes.extend(notes(&input, workload));
            let mut sandbox = sandbox(workload.model.clone(), &mut all_notes)?;
            unapplied::explain_workload(&mut sandbox, &input, workload)?
        };
        explanation.notes.extend(all_notes);
        Ok(explanation)
    }
}

fn pick<'a>(input: &'a Input, subject: &Subject) -> anyhow::Result<&'a Workload> {
    let all = &input.workloads;
    if let Some(opaque) = input.opaque.first().filter(|_| all.is_empty()) {
        bail!("{opaque}");
    }
    ensure!(
        !all.is_empty(),
        "the input has no Pod, and no workload that makes one"
    );
    let is_meant = |one: &&Workload| match &subject.workload {
        Some(workload) if workload.kind != one.source.kind => false,
        _ => subject.name.is_empty() || one.name == subject.name,
    };
    let mut named = all.iter().filter(is_meant);
    // The leaders of a LeaderWorkerSet are alike, and all go by its name.
    let is_alike =
        |one: &Workload, other: &Workload| one.source == other.source && !subject.name.is_empty();
    match named.next() {
        Some(first) if named.all(|other| is_alike(first, other)) => Ok(first),
        _ => bail!(
            "the input has {}: name one, as in `explain {} -f FILE`, or use `simulate`",
            some_of(all.iter().map(described), 10),
            all[0].name
        ),
    }
}

/// One of several parts of an object goes by its own name.
fn described(workload: &Workload) -> String {
    match *workload.source.name == *workload.name {
        true => workload.to_string(),
        false => format!("{} of {workload}", workload.name),
    }
}

fn notes<'a>(input: &'a Input, workload: &'a Workload) -> impl Iterator<Item = String> {
    let replicas = workload.replicas;
    let several = (replicas > 1 && workload.model.gang().is_none())
        .then(|| format!("This is the first of {replicas} replicas; `simulate` places them all."));
    let opaque =
        (input.opaque.iter()).map(|it| format!("{} is passed over: {}.", it.name, it.reason));
    let fields = (input.opaque_fields.iter()).map(|it| format!("Passed over: {}", it.error));
    let notes = input.notes.iter().cloned();
    notes.chain(opaque).chain(fields).chain(several)
}
