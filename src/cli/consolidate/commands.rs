//! The kubectl commands that follow a plan.

use std::collections::BTreeMap;

use crate::model::WorkloadName;
use crate::tools::consolidate::{Consolidation, DrainStep};
use crate::workload::disruption::Recovery;

const NODES_PER_CORDON: usize = 50;
/// As long as a Deployment's default `progressDeadlineSeconds`.
const WAIT_TIMEOUT: &str = "--timeout=10m";

/// `flags` point kubectl at the cluster.
struct Kubectl<'a> {
    flags: &'a [String],
    lines: Vec<String>,
}

/// None for a plan that holds only if each pod is steered to its place.
pub fn for_plan(plan: &Consolidation, flags: &[String]) -> Vec<String> {
    if plan.for_serve.is_some() {
        return Vec::new();
    }
    let mut kubectl = Kubectl {
        flags,
        lines: Vec::new(),
    };
    for nodes in plan.remove.chunks(NODES_PER_CORDON) {
        kubectl.add(
            "cordon",
            &Vec::from_iter(nodes.iter().map(|it| it.as_str())),
            None,
            "",
        );
    }
    plan.steps.iter().for_each(|step| kubectl.drain(step));
    kubectl.lines
}

impl Kubectl<'_> {
    /// `names` may come from a file, and these lines are pasted into a shell. `verb` and `options` are nodesift's own.
    fn add(&mut self, verb: &str, names: &[&str], namespace: Option<&str>, options: &str) {
        let quoted = |words: &[&str]| shlex::try_join(words.iter().copied());
        let flags = quoted(&Vec::from_iter(self.flags.iter().map(String::as_str)));
        let line = flags.and_then(|flags| {
            let is_like_flag = names.iter().any(|it| it.starts_with('-'));
            let scope = namespace.iter().flat_map(|it| ["-n", it]);
            let names = quoted(&Vec::from_iter(names.iter().copied().chain(scope)))?;
            let parts = match is_like_flag {
                true => ["kubectl", &flags, verb, options, "--", &names],
                false => ["kubectl", &flags, verb, &names, options, ""],
            };
            Ok(Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(" "))
        });
        (self.lines).push(line.unwrap_or_else(|error| format!("# {verb}: {error}")));
    }

    /// One command for each namespace.
    fn add_for<'w>(
        &mut self,
        verb: &str,
        workloads: impl Iterator<Item = &'w WorkloadName>,
        options: &str,
    ) {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for WorkloadName {
            kind,
            namespace,
            name,
        } in workloads
        {
            let names = by_namespace.entry(namespace).or_default();
            names.push(format!("{}/{name}", kind.to_lowercase()));
        }
        for (namespace, names) in by_namespace {
            let names = names.iter().map(String::as_str);
            self.add(verb, &Vec::from_iter(names), Some(namespace), options);
        }
    }

    fn drain(&mut self, step: &DrainStep) {
        self.add_for("rollout restart", step.restart.iter(), "");
        self.add_for("rollout status", step.restart.iter(), WAIT_TIMEOUT);
        let options = match step.has_empty_dirs {
            true => "--ignore-daemonsets --delete-emptydir-data",
            false => "--ignore-daemonsets",
        };
        self.add("drain", &[&step.node], None, options);
        let (mut deployments, mut by_count) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for recovery in &step.wait {
            match recovery {
                Recovery::RolledOut(name) => deployments.push(name),
                Recovery::Ready(name, count) => by_count.entry(count).or_default().push(name),
            }
        }
        self.add_for("rollout status", deployments.into_iter(), WAIT_TIMEOUT);
        for (count, names) in by_count {
            let options = format!("--for=jsonpath=.status.readyReplicas={count} {WAIT_TIMEOUT}");
            self.add_for("wait", names.into_iter(), &options);
        }
    }
}
