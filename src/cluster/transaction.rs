//! Trying changes on a cluster, and taking them back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::assumed_claims::Claims;
use super::{Cluster, Generation};
use crate::model::{Body, Kind, Object, ObjectKey, Pod, Sym, Uid};

/// A cluster whose objects, placements and nominations are put back on drop, unless it is
/// committed. Transactions nest: an outer one takes back what an inner one has committed.
pub struct Transaction<'a> {
    cluster: &'a mut Cluster,
    savepoint: Savepoint,
    is_committed: bool,
}

#[derive(Clone, Copy)]
pub struct Savepoint {
    /// Where this transaction's part of the log begins.
    start: usize,
    generation: Generation,
}

#[derive(Clone, Default)]
pub(super) struct UndoLog {
    open_transactions: usize,
    entries: Vec<Before>,
}

/// How something stood before a change.
#[derive(Clone)]
enum Before {
    Pod {
        uid: Uid,
        known: Option<Arc<Pod>>,
        placed: Option<Arc<Pod>>,
        claims: Option<Claims>,
        nomination: Option<(Arc<Pod>, Sym)>,
    },
    Object {
        key: ObjectKey,
        body: Option<Body>,
        listed: Option<bool>,
    },
}

impl Cluster {
    pub fn transaction(&mut self) -> Transaction<'_> {
        Transaction {
            savepoint: self.save(),
            is_committed: false,
            cluster: self,
        }
    }

    /// Opens a transaction for a caller that cannot lend the cluster out. It must be finished.
    pub fn save(&mut self) -> Savepoint {
        self.undo.open_transactions += 1;
        self.nodes.is_in_transaction = true;
        Savepoint {
            start: self.undo.entries.len(),
            generation: self.generation,
        }
    }

    pub fn finish(&mut self, savepoint: Savepoint, commits: bool) {
        // With the log taken out, putting things back is not logged in its turn.
        let mut undo = std::mem::take(&mut self.undo);
        if !commits {
            for before in undo.entries.drain(savepoint.start..).rev() {
                self.put_back(before);
            }
            self.generation = savepoint.generation;
        }
        undo.open_transactions -= 1;
        if undo.open_transactions == 0 {
            undo.entries.clear();
            self.nodes.is_in_transaction = false;
        }
        self.undo = undo;
    }

    /// To be called before any change to a pod's placement or nomination.
    pub(super) fn log_pod(&mut self, uid: &str) {
        if self.undo.open_transactions > 0 {
            self.undo.entries.push(Before::Pod {
                uid: uid.into(),
                known: self.pods.get(uid).cloned(),
                placed: self.placed.get(uid).map(|(pod, _)| pod.clone()),
                claims: self.assumed_claims.of(uid),
                nomination: self.nominated_here.get(uid).cloned(),
            });
        }
    }

    /// To be called before an object is applied or removed.
    pub(super) fn log_object(&mut self, key: &ObjectKey) {
        if self.undo.open_transactions == 0 {
            return;
        }
        self.undo.entries.push(Before::Object {
            key: key.clone(),
            body: match key.kind {
                Kind::Node => self.nodes.named(&key.id).cloned().map(Body::Node),
                _ => self.other_objects.get(key).cloned(),
            },
            listed: self.listed.get(key).copied(),
        });
        if key.kind == Kind::Pod {
            self.log_pod(&key.id);
        }
    }

    fn put_back(&mut self, before: Before) {
        match before {
            Before::Pod {
                uid,
                known,
                placed,
                claims,
                nomination,
            } => {
                self.record_pod(&uid, known);
                match placed {
                    Some(pod) => self.assume(pod),
                    None => self.forget(&uid),
                }
                self.set_claims(&uid, claims);
                match nomination {
                    Some((pod, node)) => self.nominate(pod, node),
                    None => self.withdraw_nomination(&uid),
                }
            }
            Before::Object { key, body, listed } => {
                match body {
                    _ if key.kind == Kind::Pod => {}
                    Some(body) => self.apply(Object {
                        key: key.clone(),
                        body,
                    }),
                    None => self.remove(&key),
                }
                self.show(&key);
                match listed {
                    Some(listed) => self.listed.insert(key, listed),
                    None => self.listed.remove(&key),
                };
            }
        }
    }
}

impl Transaction<'_> {
    pub fn commit(mut self) {
        self.is_committed = true;
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.cluster.finish(self.savepoint, self.is_committed);
    }
}

impl Deref for Transaction<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Cluster {
        self.cluster
    }
}
