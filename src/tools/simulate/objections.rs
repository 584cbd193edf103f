//! What speaks against a drain, by the rules that `consolidate` follows.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::cluster::NodeId;
use crate::model::{Sym, Uid};
use crate::sandbox::{Evicted, Sandbox};
use crate::workload::disruption::{Disruption, Spent, local_volumes, opt_out};

#[derive(Serialize)]
pub struct DrainObjection {
    pub node: Sym,
    /// `None` if it is against the node's removal as such.
    pub pod: Option<String>,
    pub reason: String,
}

#[derive(Default)]
pub struct Objections {
    pub all: Vec<DrainObjection>,
    /// A sentence for each pod whose replacement would not run.
    pub lost: HashMap<Uid, String>,
}

impl Objections {
    /// Before the nodes are drained, all at once. The input decides for the `redefined` pods.
    pub fn to_draining(sandbox: &Sandbox, drained: &[NodeId], redefined: &HashSet<Uid>) -> Self {
        let mut found = Self::default();
        if drained.is_empty() {
            return found;
        }
        let (nodes, rules, mut spent) = (sandbox.nodes(), sandbox.move_rules(), Spent::default());
        let names = Vec::from_iter(drained.iter().map(|id| nodes.name(*id)));
        let mut with_data = local_volumes(sandbox.cluster());
        for (&id, node) in drained.iter().filter_map(|id| Some((id, nodes.get(*id)?))) {
            let mut object = |pod, reason| {
                let node = node.name.clone();
                found.all.push(DrainObjection { node, pod, reason });
            };
            for reason in opt_out(node).into_iter().chain(with_data.remove(&id)) {
                object(None, reason);
            }
            for pod in nodes
                .pods(id)
                .iter()
                .filter(|it| !redefined.contains(&it.uid))
            {
                let json = sandbox.inventory.document(&pod.uid).unwrap_or_default();
                let veto = match rules.judge(pod, &json, &names) {
                    Disruption::Ends { .. } => continue,
                    Disruption::Stays(veto) => veto,
                    Disruption::Moves(terms) => {
                        if let Some(((), veto)) =
                            spent.excess(terms.draws.iter().map(|it| ((), it)))
                        {
                            veto.clone()
                        } else {
                            spent.add(&terms.draws);
                            if let Some(workload) = terms.surge.filter(|_| !terms.may_stop) {
                                object(
                                    Some(pod.to_string()),
                                    format!(
                                        "pod {pod} would leave {workload} with no Ready pod, unless that is restarted between the cordon and the drain"
                                    ),
                                );
                            }
                            continue;
                        }
                    }
                };
                if veto.is_lost {
                    (found.lost).insert(pod.uid.clone(), format!("It {}.", veto.reason));
                }
                object(Some(pod.to_string()), format!("pod {pod} {}", veto.reason));
            }
        }
        found
    }

    /// Once the replacements have been placed on the `open` nodes.
    pub fn add_split_disks(&mut self, sandbox: &mut Sandbox, evicted: &[Evicted], open: &[NodeId]) {
        for Evicted { pod, replacement } in evicted {
            let split = sandbox.split_disk(replacement, open);
            self.all.extend(split.map(|reason| DrainObjection {
                node: pod.node_name.clone().unwrap_or_default(),
                pod: Some(pod.to_string()),
                reason: format!("pod {pod} {reason}"),
            }));
        }
    }
}
