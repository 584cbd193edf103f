//! A figure for each node that a plugin derives from the node and its pods.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Cached, NodeId, Nodes};

/// The latest changes to nodes and their pods, oldest first.
#[derive(Clone, Default)]
pub(super) struct Journal(VecDeque<(u64, NodeId)>);

impl Journal {
    const LENGTH: usize = 1024;

    pub(super) fn note(&mut self, stamp: u64, node: NodeId) {
        if self.0.len() == Self::LENGTH {
            self.0.pop_front();
        }
        self.0.push_back((stamp, node));
    }

    pub(super) fn latest(&self) -> u64 {
        self.0.back().map_or(0, |(stamp, _)| *stamp)
    }

    /// `None` if that change is too long ago.
    pub(super) fn since(&self, stamp: u64) -> Option<impl Iterator<Item = NodeId>> {
        let place = self.0.binary_search_by_key(&stamp, |entry| entry.0).ok()?;
        Some(self.0.range(place + 1..).map(|(_, node)| *node))
    }
}

/// Worked out again only for the nodes that have changed since it was last read.
#[derive(Default)]
pub struct Column<T>(Cached<ColumnValues<T>>);

/// A column in one cluster.
#[derive(Default)]
pub struct ColumnValues<T> {
    values: Arc<Vec<T>>,
    /// For each value, the node's `changed_at` when it was derived, and when it lapses.
    terms: Vec<(u64, Option<Timestamp>)>,
    next_lapse: Option<Timestamp>,
    read_at: u64,
    epoch: u64,
}

impl<T: Clone + Default + Send + Sync + 'static> Column<T> {
    /// The values by node id. `derive` must be the same function on each call.
    pub fn read(&self, nodes: &Nodes, mut derive: impl FnMut(NodeId) -> T) -> Arc<Vec<T>> {
        self.read_at(nodes, Timestamp::MIN, 0, |id| (derive(id), None))
    }

    /// As [`Column::read`], where `derive` also says when a value lapses. Another `epoch` than
    /// the last makes them all lapse.
    pub fn read_at(
        &self,
        nodes: &Nodes,
        now: Timestamp,
        epoch: u64,
        derive: impl FnMut(NodeId) -> (T, Option<Timestamp>),
    ) -> Arc<Vec<T>> {
        self.0
            .with(nodes, |values| values.read_at(nodes, now, epoch, derive))
    }
}

impl<T: Clone + Default> ColumnValues<T> {
    /// See [`Column::read_at`].
    pub fn read_at(
        &mut self,
        nodes: &Nodes,
        now: Timestamp,
        epoch: u64,
        mut derive: impl FnMut(NodeId) -> (T, Option<Timestamp>),
    ) -> Arc<Vec<T>> {
        if self.epoch != epoch {
            *self = Self {
                epoch,
                ..Self::default()
            };
        }
        if self.terms.len() < nodes.id_limit() {
            self.terms.resize(nodes.id_limit(), (0, None));
            Arc::make_mut(&mut self.values).resize(nodes.id_limit(), T::default());
        }
        let has_lapsed = |lapse: Option<Timestamp>| lapse.is_some_and(|lapse| lapse <= now);
        let changed = nodes.journal().since(self.read_at);
        let suspects: Vec<_> = match changed.filter(|_| !has_lapsed(self.next_lapse)) {
            Some(changed) => changed.filter(|&id| nodes.get(id).is_some()).collect(),
            None => {
                self.next_lapse = None;
                nodes.ids().collect()
            }
        };
        for id in suspects {
            let (derived_at, lapse) = &mut self.terms[id.index()];
            if *derived_at != nodes.changed_at(id) || has_lapsed(*lapse) {
                (Arc::make_mut(&mut self.values)[id.index()], *lapse) = derive(id);
                *derived_at = nodes.changed_at(id);
            }
            self.next_lapse = self.next_lapse.into_iter().chain(*lapse).min();
        }
        self.read_at = nodes.journal().latest();
        self.values.clone()
    }
}
