//! Telling whether a cluster has changed, and in which way.

/// How many changes a cluster has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation {
    changes: u64,
    freeing: u64,
}

impl Generation {
    /// Whether there has been any change but pods arriving on nodes and starting there.
    pub fn has_freed_since(self, earlier: Self) -> bool {
        self.freeing != earlier.freeing
    }

    pub(super) fn count_arrival(&mut self) {
        self.changes += 1;
    }

    pub(super) fn count_if(&mut self, has_changed: bool) {
        self.changes += u64::from(has_changed);
        self.freeing += u64::from(has_changed);
    }
}
