//! A plan to empty one node, by moving each of its pods to a place that is held for it.

use std::sync::Arc;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::model::{KindApi, Labels, Pod, PodSpec, Sym, Version};

pub struct Evacuation {
    pub node: Sym,
    /// The moves of one workload must be made in this order.
    pub moves: Vec<PlannedMove>,
}

#[derive(Clone, Debug)]
pub struct PlannedMove {
    pub pod: Arc<Pod>,
    /// That of the pod when it was judged. It is not moved if it has changed since.
    pub version: Version,
    /// The pod that its controller will make. It has the old one's name and UID.
    pub replacement: Arc<Pod>,
    pub from: Sym,
    pub to: Sym,
    /// Whether the replacement must be Ready before the pod is evicted.
    pub starts_first: bool,
    /// How many Ready pods its workload must have when the move begins.
    pub ready_pods: usize,
    /// How long the replacement must have been Ready: its controller's `minReadySeconds`.
    pub min_ready: Duration,
    pub premises: Vec<Premise>,
}

/// Objects that a move was judged by and that no watch follows. It is not made if they have changed.
#[derive(Clone, Debug)]
pub struct Premise {
    pub api: KindApi,
    /// `None` for all of that kind in the pod's namespace.
    pub name: Option<Sym>,
    pub digest: u64,
}

impl PlannedMove {
    /// The replacement, without the rules that hold only once other pods have moved.
    pub fn out_of_turn(&self) -> Pod {
        let spec = PodSpec {
            pod_affinity: Vec::new(),
            spread: Vec::new(),
            ..PodSpec::clone(&self.replacement.spec)
        };
        Pod {
            spec: Arc::new(spec),
            reading: None,
            ..Pod::clone(&self.replacement)
        }
    }

    /// A placeholder stands for the replacement on its node until that comes. It takes room, but is
    /// no replica: the old pod still counts for spread and affinity.
    pub fn hold_place(&self, cluster: &mut Cluster) {
        let placeholder = Pod {
            uid: self.placeholder_uid().into(),
            labels: Labels::default(),
            controller: None,
            document: None,
            ..self.out_of_turn()
        };
        cluster.nominate(Arc::new(placeholder), self.to.clone());
    }

    pub fn release_place(&self, cluster: &mut Cluster) {
        cluster.withdraw_nomination(&self.placeholder_uid());
    }

    pub fn placeholder_uid(&self) -> String {
        format!("{}/next", self.pod.uid)
    }
}
