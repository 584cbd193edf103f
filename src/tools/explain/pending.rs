//! The pods that wait for a node.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::model::Pod;

pub fn pending_pods(cluster: &Cluster, is_meant: impl Fn(&Pod) -> bool) -> Vec<Arc<Pod>> {
    let pending = cluster.pods().filter(|it| it.awaits_node() && is_meant(it));
    oldest_first(pending.cloned().collect())
}

pub fn oldest_first(mut pods: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    pods.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    pods
}
