//! Victims whose Job would not survive their eviction.

use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::Cluster;
use crate::model::Pod;

/// Whether some Job has no retries left for its pods among these. One that is not known is taken to have some.
pub fn fails_a_job<'p>(cluster: &Cluster, victims: impl IntoIterator<Item = &'p Arc<Pod>>) -> bool {
    let mut counts = HashMap::<_, i64>::default();
    let mut running = victims.into_iter().filter(|it| !it.status.terminating);
    running.any(|pod| {
        let retries = cluster.job_of(pod).and_then(|it| it.retries.as_ref());
        retries.is_some_and(|retries| {
            let count = counts.entry((&pod.namespace, &pod.controller)).or_default();
            *count += 1;
            *count > retries.left(pod.status.index_failures)
        })
    })
}
