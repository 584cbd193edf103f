//! What one node offers a pod, and what it costs to put the pod there.

use super::dimension::{Meter, shape_of};
use super::outgoing::Outgoing;
use super::typical::{Amounts, Typical};
use crate::cluster::{Cluster, NodeId};
use crate::model::{REMOVAL_TAINTS, is_extended_resource};

/// What it costs to open an empty node, for each dimension that it has.
const OPENING_COST: f32 = 1.5;
/// An empty node's appeal is this much lower, which is more than the rest of it can make up.
const EMPTY_APPEAL: f32 = -5.0;
/// Large nodes are kept before small ones, up to this share of all that is requested. Beyond it
/// the last, partly used node would waste more than a smaller one.
const LARGEST_USEFUL_SHARE: f32 = 0.125;

/// All of a node that its cost depends on. Sizes are in mean nodes.
#[derive(Clone, Copy, Default)]
pub struct Vacancy {
    pub free: Amounts,
    /// The size of its unusable capacity.
    fragmentation: f32,
    /// The sum of the importance of each dimension that it has.
    pub importance: f32,
    /// How well it suits as a node that stays in use: mostly, the size of the pods that stay on it.
    appeal: f32,
    /// The size of its free room.
    pub spare: f32,
    /// The share of it that is taken by pods that stay.
    pub fullness: f32,
    /// Whether it has no pods but those that belong to it and those that are leaving.
    pub is_empty: bool,
    pub is_being_removed: bool,
    has_one_slot_left: bool,
}

pub struct Reader<'a> {
    pub cluster: &'a Cluster,
    pub typical: &'a Typical,
    pub meters: Vec<Meter<'a>>,
    pub outgoing: &'a Outgoing,
}

impl Reader<'_> {
    pub fn read(&self, id: NodeId) -> Vacancy {
        let (typical, nodes) = (self.typical, self.cluster.nodes());
        let (mut free, mut whole, mut importance) = (Amounts::default(), Amounts::default(), 0.0);
        let mut resources = nodes.allocatable(id).resources.scalars.iter();
        let mut has_devices = resources.any(|(name, _)| is_extended_resource(name));
        for (index, (meter, axis)) in self.meters.iter().zip(&typical.axes).enumerate() {
            let (taken, total) = meter.read(id);
            (free[index], whole[index]) = (total.saturating_sub(taken).max(0) as f32, total as f32);
            if total > 0 {
                importance += axis.importance;
                has_devices |= axis.dimension.is_special();
            }
        }
        let in_nodes = |size: f32| size / f32::max(importance, f32::MIN_POSITIVE);
        let (leaving, is_empty) = self.leaving(id);
        let (whole, spare) = (typical.size(&whole), typical.size(&free));
        let staying = (whole - spare - leaving).max(0.0);
        // Its devices are what such a node is paid for, so other pods should not keep it in use.
        let for_size = match has_devices {
            true => -1.0,
            false => {
                let useful = LARGEST_USEFUL_SHARE * typical.requested;
                (in_nodes(useful - (whole - useful).abs()) / 2.0).clamp(-1.0, 1.0)
            }
        };
        let for_use = if is_empty {
            EMPTY_APPEAL
        } else {
            in_nodes(staying)
        };
        let mut taints = nodes.get(id).into_iter().flat_map(|node| &node.taints);
        Vacancy {
            free,
            fragmentation: typical.size(&typical.unusable(&free)),
            importance,
            appeal: for_use + for_size - in_nodes(leaving).min(1.0),
            spare: in_nodes(spare),
            fullness: staying / whole.max(f32::MIN_POSITIVE),
            is_empty,
            is_being_removed: taints.any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str())),
            has_one_slot_left: nodes.usage(id).pods + 1 >= nodes.allocatable(id).pods,
        }
    }

    /// The size of the node's outgoing pods, and whether it is empty without them.
    fn leaving(&self, id: NodeId) -> (f32, bool) {
        let (mut size, mut is_empty) = (0.0, true);
        for pod in self.cluster.nodes().pods(id) {
            if self.outgoing.has(pod) {
                size += (self.typical).size(&self.typical.amounts(&shape_of(self.cluster, pod)));
            } else {
                is_empty = is_empty && pod.belongs_to_node();
            }
        }
        (size, is_empty)
    }
}

impl Vacancy {
    /// What would be free with the pod there, and how much of that would be unusable.
    #[inline]
    pub fn after(&self, typical: &Typical, needs: &Amounts) -> (Amounts, Amounts) {
        let free = std::array::from_fn(|axis| (self.free[axis] - needs[axis]).max(0.0));
        match self.has_one_slot_left {
            true => (free, free),
            false => (free, typical.unusable(&free)),
        }
    }

    #[inline]
    pub fn cost(&self, typical: &Typical, needs: &Amounts) -> f32 {
        let wasted = typical.size(&self.after(typical, needs).1) - self.fragmentation;
        let opening = if self.is_empty { OPENING_COST } else { 0.0 };
        wasted + opening * self.importance - typical.pull(needs) * self.appeal
    }
}
