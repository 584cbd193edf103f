//! What plugins remember about a cluster. The cluster stores it, so a copy starts afresh and two
//! clusters never share an answer or a lock.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::Nodes;

/// A plugin's key to a `T` of its own in each cluster.
#[derive(Default)]
pub struct Cached<T> {
    identity: Arc<()>,
    value: PhantomData<fn() -> T>,
}

impl<T: Default + Send + 'static> Cached<T> {
    /// `work` may use other keys.
    pub fn with<R>(&self, nodes: &Nodes, work: impl FnOnce(&mut T) -> R) -> R {
        let (caches, key) = (&nodes.caches().0, Arc::as_ptr(&self.identity).addr());
        let known = caches.borrow_mut().remove(&key);
        let mut value: Box<T> = known
            .and_then(|cache| cache.value.downcast().ok())
            .unwrap_or_default();
        let result = work(&mut value);
        let owner = Arc::downgrade(&self.identity);
        caches.borrow_mut().insert(key, Cache { owner, value });
        result
    }
}

struct Cache {
    /// Also keeps the key's address from being used again.
    owner: Weak<()>,
    value: Box<dyn Any + Send>,
}

#[derive(Default)]
pub(super) struct Caches(RefCell<HashMap<usize, Cache>>);

impl Caches {
    /// Drops those of plugins that a reload has replaced.
    pub(super) fn sweep(&mut self) {
        (self.0.get_mut()).retain(|_, cache| cache.owner.strong_count() > 0);
    }
}

impl Clone for Caches {
    fn clone(&self) -> Self {
        Self::default()
    }
}
