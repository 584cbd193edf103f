//! Reading a pod afresh to learn what came of a write.

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::model::Uid;

/// Fewer than the client allows, so that a bind's own read does not wait behind these.
const MAX_AT_ONCE: usize = 8;

pub struct Verifications {
    pods: Mutex<HashSet<Uid>>,
    turns: Semaphore,
}

impl Default for Verifications {
    fn default() -> Self {
        Self {
            pods: Mutex::default(),
            turns: Semaphore::new(MAX_AT_ONCE),
        }
    }
}

impl Verifications {
    /// Runs `verify` in its turn, unless the pod has one waiting or running already.
    pub async fn run(&self, pod: &Uid, verify: impl Future<Output = ()>) {
        if self.pods.lock().insert(pod.clone()) {
            let _turn = self.turns.acquire().await;
            verify.await;
            self.pods.lock().remove(pod);
        }
    }
}
