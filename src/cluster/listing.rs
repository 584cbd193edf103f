//! What the source tells of each kind: whether it serves it, and which objects a fresh list lacks.

use super::Cluster;
use crate::model::{Kind, ObjectKey};

impl Cluster {
    /// Notes whether the source can tell of a kind at all.
    pub fn set_served(&mut self, kind: Kind, is_served: bool) {
        let has_changed = self.sees(kind) != is_served;
        self.generation.count_if(has_changed);
        self.hidden.retain(|hidden| *hidden != kind);
        self.hidden.extend((!is_served).then_some(kind));
        if has_changed {
            self.regroup_all(kind);
        }
    }

    /// Whether an object of this kind that the cache lacks is really missing.
    pub fn sees(&self, kind: Kind) -> bool {
        !self.hidden.contains(&kind)
    }

    /// Starts a fresh list of one kind. What it does not name again has been deleted meanwhile.
    pub fn start_list(&mut self, kind: Kind) {
        for (_, listed) in self.listed.iter_mut().filter(|(key, _)| key.kind == kind) {
            *listed = false;
        }
    }

    /// The objects that have not been applied since [`Cluster::start_list`].
    pub fn unlisted(&self, kind: Kind) -> Vec<ObjectKey> {
        let missing = self
            .listed
            .iter()
            .filter(|(key, listed)| key.kind == kind && !**listed);
        let mut keys = Vec::from_iter(missing.map(|(key, _)| key.clone()));
        keys.sort_by(|one, other| one.id.cmp(&other.id));
        keys
    }

    /// Keeps the last good version of an object whose new one is unreadable.
    pub fn keep(&mut self, key: &ObjectKey) {
        if let Some(listed) = self.listed.get_mut(key) {
            *listed = true;
        }
    }
}
