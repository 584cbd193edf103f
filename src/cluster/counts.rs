//! Counting the pods that match a query, node by node.

use super::NodeId;
use crate::model::{Pod, Selector, SpreadConstraint, Sym};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodQuery {
    /// Sorted, without repeats; `None` for all of them.
    pub namespaces: Option<Vec<Sym>>,
    pub selector: Selector,
    pub state: PodState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PodState {
    Any,
    NotTerminating,
}

impl PodQuery {
    /// The pods that one of `pod`'s spread constraints counts.
    pub fn of_spread(pod: &Pod, constraint: &SpreadConstraint) -> Self {
        Self {
            namespaces: Some(vec![pod.namespace.clone()]),
            selector: constraint.selector.clone(),
            state: PodState::NotTerminating,
        }
    }

    /// See [`Selector::as_difference`].
    pub(super) fn as_difference(&self) -> Option<(Self, Vec<Self>)> {
        let (whole, parts) = self.selector.as_difference()?;
        let with = |selector| Self {
            namespaces: self.namespaces.clone(),
            selector,
            state: self.state,
        };
        Some((with(whole), parts.into_iter().map(with).collect()))
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        let in_state = match self.state {
            PodState::Any => true,
            PodState::NotTerminating => !pod.status.terminating,
        };
        in_state
            && self
                .namespaces
                .as_ref()
                .is_none_or(|names| names.binary_search(&pod.namespace).is_ok())
            && self.selector.matches(&pod.labels)
    }
}

/// Sorted by node, without zeros, so its size is that of the workload and not of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeCounts(Vec<(NodeId, i32)>);

impl NodeCounts {
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, i32)> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every pod of `part` must be counted here too.
    pub(super) fn subtract(&mut self, part: &Self) {
        let mut part = part.iter().peekable();
        self.0.retain_mut(|(node, count)| {
            *count -= part
                .next_if(|(other, _)| other == node)
                .map_or(0, |(_, some)| some);
            *count != 0
        });
    }

    pub(super) fn add(&mut self, node: NodeId, change: i32) {
        match self.0.binary_search_by_key(&node, |(node, _)| *node) {
            Ok(index) if self.0[index].1 + change == 0 => drop(self.0.remove(index)),
            Ok(index) => self.0[index].1 += change,
            Err(index) => self.0.insert(index, (node, change)),
        }
    }
}

/// One for each time that a node comes up.
impl FromIterator<NodeId> for NodeCounts {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_unstable();
        Self(
            nodes
                .chunk_by(PartialEq::eq)
                .map(|run| (run[0], run.len() as i32))
                .collect(),
        )
    }
}
