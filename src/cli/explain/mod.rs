//! `nodesift explain`.

mod backlog;
mod remote;
mod story;
mod subject;
pub(super) mod text;

use std::path::PathBuf;

use anyhow::{bail, ensure};
use foldhash::HashSet;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use self::subject::{Found, Subject};
use super::cluster::ClusterArgs;
use super::installed::settings;
use super::terminal::{Screen, some_of};
use super::{load_config, manifests};
use crate::config::Config;
use crate::model::{Pod, Related};
use crate::tools::explain::{Explanation, daemon, explain, list_waiting, survey_controllers};
use crate::tools::owners::WorkloadName;
use crate::tools::simulate::{Input, Inventory, Sandbox, Workload, WorkloadKind};

#[derive(clap::Args)]
pub struct Explain {
    /// A pod's NAME or NAMESPACE/NAME, or a workload such as deploy/NAME; with -f, the workload to explain if the file has several
    pod: Option<String>,

    /// A pod or workload that is not applied yet; - is standard input
    #[arg(long = "filename", short, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// List everything that waits, by workload and cause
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
    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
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
        manifests::check_stdin(
            (self.files.iter().chain(&self.cluster.snapshot)).chain(&self.config),
        )?;
        let explanation = match &self.server {
            _ if self.pod.is_none() && self.files.is_empty() => return self.list(),
            Some(server) => self.ask(server)?,
            None => self.work_out()?,
        };
        self.print(&explanation, text::render)?;
        Ok(explanation.chosen.is_some())
    }

    fn print<T: Serialize>(
        &self,
        report: &T,
        render: impl FnOnce(&T) -> Screen,
    ) -> anyhow::Result<()> {
        Ok(match self.output {
            Format::Text => render(report).print(),
            Format::Json => super::print(&(serde_json::to_string_pretty(report)? + "\n")),
        }?)
    }

    fn subject(&self) -> Subject<'_> {
        let given = self.pod.as_deref().unwrap_or_default();
        let own = || self.cluster.namespace(self.namespace.as_deref());
        match given.split_once('/') {
            None => Subject {
                namespace: own(),
                name: given,
                workload: None,
            },
            Some(("pod" | "pods" | "po", name)) => Subject {
                namespace: own(),
                name,
                workload: None,
            },
            Some((first, name)) => Subject {
                namespace: first.to_owned(),
                name,
                workload: WorkloadName::typed(first, own, name),
            },
        }
    }

    fn ask(&self, server: &hyper::Uri) -> anyhow::Result<Explanation> {
        let subject = self.subject();
        if self.files.is_empty() {
            let pod = json!({"metadata": {"namespace": subject.namespace, "name": subject.name}});
            return remote::ask(server, &pod, subject.workload.as_ref());
        }
        let input = manifests::read(&self.files, subject.files_namespace(), None, &[])?;
        let workload = pick(&input, &subject)?;
        let mut explanation = remote::ask(server, &workload.first_pod(), None)?;
        if workload.kind == WorkloadKind::DaemonSet {
            daemon::amend(&mut explanation);
        }
        explanation.notes.extend(notes(&input, workload));
        if !input.entries.is_empty() || workload.makes_claims() {
            let note = "The server is sent the pod alone: it knows only the claims and other objects that exist already.";
            explanation.notes.push(note.to_owned());
        }
        Ok(explanation)
    }

    /// The given config, and the cluster with notes on what could not be read.
    fn load(
        &self,
        with_controllers: bool,
    ) -> anyhow::Result<(Option<Config>, Inventory, Vec<String>)> {
        let config = self
            .config
            .as_deref()
            .map(|file| load_config(Some(file)))
            .transpose()?;
        let controllers = Related::CONTROLLERS.iter().filter(|_| with_controllers);
        let kinds: Vec<_> = controllers
            .chain(config.is_none().then_some(&Related::CHART_CONFIG))
            .collect();
        let (inventory, notes) = self.cluster.load(&kinds)?;
        Ok((config, inventory, notes))
    }

    fn list(&self) -> anyhow::Result<bool> {
        let namespace = self.namespace.as_deref().filter(|_| !self.all_namespaces);
        ensure!(
            self.server.is_none() && (self.all_namespaces || namespace.is_some()),
            "name a pod, or give -f FILE; without --server, -A or -n NAMESPACE lists everything that waits"
        );
        let ((config, inventory, mut notes), now) = (self.load(true)?, Timestamp::now());
        let waiting = inventory
            .pods()
            .map(|(pod, _)| pod)
            .filter(|pod| pod.node_name.is_none());
        let schedulers: HashSet<_> = waiting
            .map(|pod| pod.spec.scheduler_name.as_str())
            .collect();
        let settings = settings(
            config,
            &inventory,
            |name| schedulers.contains(name),
            &mut notes,
        )?;
        let mut sandbox = Sandbox::new(settings, &inventory, &Input::default(), now)?;
        if let Some(namespace) = namespace.filter(|name| !inventory.has_namespace(name)) {
            notes.push(format!("There is no namespace {namespace}."));
        }
        let mut found = list_waiting(
            &mut sandbox.fork,
            &survey_controllers(&inventory),
            namespace,
            now,
        );
        found.notes.extend(notes);
        let scope = namespace.map_or_else(
            || "in the cluster".to_owned(),
            |it| format!("in namespace {it}"),
        );
        self.print(&found, |found| backlog::render(found, &scope, now))?;
        Ok(found.workloads.is_empty())
    }

    fn work_out(&self) -> anyhow::Result<Explanation> {
        let (subject, now) = (self.subject(), Timestamp::now());
        let (config, inventory, mut all_notes) = self.load(subject.workload.is_some())?;
        let input = manifests::read(
            &self.files,
            subject.files_namespace(),
            Some(&inventory),
            &[],
        )?;
        let sandbox = |pod: &Pod, notes: &mut Vec<String>| {
            let settings = settings(
                config,
                &inventory,
                |name| name == pod.spec.scheduler_name.as_str(),
                notes,
            )?;
            anyhow::Ok(Sandbox::new(settings, &inventory, &input, now)?)
        };
        let (mut sandbox, pod) = if self.files.is_empty() {
            let pod = match subject.find(&inventory, &mut all_notes)? {
                Found::Pod(pod) => pod,
                Found::NoPods(mut explanation) => {
                    explanation.notes.extend(all_notes);
                    return Ok(*explanation);
                }
            };
            (sandbox(&pod, &mut all_notes)?, pod)
        } else {
            let workload = pick(&input, &subject)?;
            all_notes.extend(notes(&input, workload));
            let mut sandbox = sandbox(workload.model(), &mut all_notes)?;
            if workload.kind == WorkloadKind::DaemonSet {
                let mut explanation = daemon::explain_on_every_node(&mut sandbox, workload, now)?;
                explanation.notes.extend(all_notes);
                return Ok(explanation);
            }
            sandbox.add_other_members(&input, workload)?;
            let pod = sandbox.prepare_first(workload)?;
            (sandbox, pod)
        };
        let mut explanation = explain(&mut sandbox.fork, &pod, now);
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

fn notes(input: &Input, workload: &Workload) -> impl Iterator<Item = String> {
    let several = (workload.replicas > 1 && workload.model().gang().is_none()).then(|| {
        format!(
            "This is the first of {} replicas; `simulate` places them all.",
            workload.replicas
        )
    });
    let opaque = input
        .opaque
        .iter()
        .map(|it| format!("{} is passed over: {}.", it.name, it.reason));
    input.notes.iter().cloned().chain(opaque).chain(several)
}
