//! Keeping an index free of empty groups.

use std::hash::Hash;

use foldhash::HashMap;

/// Changes a group with `change`, which says whether the group is empty then.
pub(super) fn shrink<K: Eq + Hash, G>(
    groups: &mut HashMap<K, G>,
    key: &K,
    change: impl FnOnce(&mut G) -> bool,
) {
    if groups.get_mut(key).is_some_and(change) {
        groups.remove(key);
    }
}
