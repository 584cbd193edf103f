//! The typical shapes of a cluster's pods, and how much of a node's free room they could not use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::dimension::{Dimension, Shape, shape_of};
use crate::cluster::Cluster;
use crate::framework::Cycle;
use crate::plugins::DeviceSelectors;

const MAX_SHAPES: usize = 24;
pub const MAX_DIMENSIONS: usize = 8;
const MAX_SAMPLED_PODS: usize = 4000;
/// Where pods ask for GPUs or the like, a node's worth of cpu or memory counts for this much of a
/// node's worth of those. Found by trying values on the trace in docs/reference/packing.md.
const BESIDE_SPECIAL: f32 = 0.03;
/// A resource counts by this power of how much of it is requested, against the scarcest one. So
/// memory that is left over counts for a sixteenth, if the cluster needs half as much of it as of cpu.
const SCARCITY_POWER: i32 = 4;

/// Filling a full node counts this many times as much as leaving no capacity unusable. For GPUs
/// and the like the two count alike, since each one that is stranded is lost for good.
const ORDINARY_PULL: f32 = 3.0;

/// Of the demand for a kind of device, this much more is taken to come from pods that need just one.
const SINGLE_DEVICE_SHARE: f32 = 0.02;

/// One figure for each dimension.
pub type Amounts = [f32; MAX_DIMENSIONS];

#[derive(Default)]
pub struct Typical {
    pub axes: Vec<Axis>,
    /// How many placed pods there were.
    pub pods: usize,
    /// The size of all that they request.
    pub requested: f32,
}

pub struct Axis {
    pub dimension: Dimension,
    /// Of a mean node's whole amount.
    pub importance: f32,
    /// Of one unit.
    pub worth: f32,
    pull: f32,
    /// On all nodes together.
    requested: f32,
    /// By shape.
    needs: [f32; MAX_SHAPES],
    /// Each shape's share of all demand, or 0 if it does not ask for this dimension.
    shares: [f32; MAX_SHAPES],
}

impl Typical {
    /// From the pod at hand and a sample of those that have a node.
    pub fn learn(Cycle { cluster, pod, .. }: Cycle, selectors: &DeviceSelectors) -> Self {
        let nodes = cluster.nodes();
        let pods: usize = nodes.ids().map(|id| nodes.pods(id).len()).sum();
        let placed = nodes.ids().flat_map(|id| nodes.pods(id));
        let sample = placed.step_by((pods / MAX_SAMPLED_PODS) | 1);
        let sample = sample.filter(|it| !it.belongs_to_node());
        let own = shape_of(cluster, pod);
        let mut counts = HashMap::<Shape, usize>::default();
        for shape in sample.map(|it| shape_of(cluster, it)).chain([own.clone()]) {
            *counts.entry(shape).or_default() += 1;
        }
        let axes = axes(cluster, &own, &counts, selectors);
        let mut typical = Self {
            requested: axes.iter().map(|it| it.worth * it.requested).sum(),
            axes,
            pods,
        };

        // A shape counts by the capacity that its pods take, so a few large ones are not overlooked.
        let demand = |(shape, count): (Shape, usize)| {
            (count as f32 * typical.size(&typical.amounts(&shape)), shape)
        };
        let mut shapes: Vec<_> = counts.into_iter().map(demand).collect();
        shapes.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        let shapes = Vec::from_iter(
            shapes
                .iter()
                .map(|(demand, it)| (*demand, typical.amounts(it))),
        );
        let mut all = typical.single_device_shapes(&shapes);
        all.extend(shapes);
        all.truncate(MAX_SHAPES);
        let total: f32 = all.iter().map(|(demand, _)| demand).sum();
        for (index, (demand, needs)) in all.into_iter().enumerate().filter(|_| total > 0.0) {
            let axes = typical.axes.iter_mut().zip(needs);
            for (axis, need) in axes.filter(|(_, need)| *need > 0.0) {
                (axis.needs[index], axis.shares[index]) = (need, demand / total);
            }
        }
        typical
    }

    /// For each kind of device, a pod that takes one, with the least of all else that any pod needs
    /// for each. So a free device is worth keeping usable even while every pod takes several.
    fn single_device_shapes(&self, shapes: &[(f32, Amounts)]) -> Vec<(f32, Amounts)> {
        let special = (0..self.axes.len()).filter(|axis| self.axes[*axis].dimension.is_special());
        let single = |axis: usize| {
            let askers = shapes.iter().filter(|(_, needs)| needs[axis] > 0.0);
            let each = askers.map(|(demand, needs)| {
                (
                    SINGLE_DEVICE_SHARE * demand,
                    needs.map(|it| it / needs[axis]),
                )
            });
            each.reduce(|a, b| (a.0 + b.0, std::array::from_fn(|it| a.1[it].min(b.1[it]))))
        };
        special.filter_map(single).collect()
    }

    pub fn covers(&self, shape: &Shape) -> bool {
        let has_axis = |(dimension, _): &(Dimension, i64)| {
            self.axes.iter().any(|it| it.dimension == *dimension)
        };
        shape.iter().take(MAX_DIMENSIONS).all(has_axis)
    }

    pub fn amounts(&self, shape: &Shape) -> Amounts {
        let mut amounts = Amounts::default();
        for (amount, axis) in amounts.iter_mut().zip(&self.axes) {
            let own = shape.iter().find(|(it, _)| *it == axis.dimension);
            *amount = own.map_or(0.0, |(_, amount)| *amount as f32);
        }
        amounts
    }

    /// All dimensions as one figure, in mean nodes.
    #[inline]
    pub fn size(&self, amounts: &Amounts) -> f32 {
        let all = self.axes.iter().zip(amounts);
        all.map(|(axis, amount)| axis.worth * amount).sum()
    }

    /// What a unit of a node's appeal is worth to a pod with these needs, in unusable capacity.
    #[inline]
    pub fn pull(&self, needs: &Amounts) -> f32 {
        let all = self.axes.iter().zip(needs);
        all.map(|(axis, need)| axis.pull * axis.worth * need).sum()
    }

    /// Each free amount, times the share of demand that does not fit there or has no use for it.
    #[inline]
    pub fn unusable(&self, free: &Amounts) -> Amounts {
        let mut fits = [1.0; MAX_SHAPES];
        for (axis, free) in self.axes.iter().zip(free) {
            for (fits, need) in fits.iter_mut().zip(&axis.needs) {
                *fits = if need <= free { *fits } else { 0.0 };
            }
        }
        let mut unusable = *free;
        for (axis, unusable) in self.axes.iter().zip(&mut unusable) {
            // Four sums side by side, which the compiler makes one vector of.
            let mut usable = [0.0; 4];
            for (shares, fits) in axis.shares.chunks_exact(4).zip(fits.chunks_exact(4)) {
                for lane in 0..4 {
                    usable[lane] += shares[lane] * fits[lane];
                }
            }
            *unusable *= 1.0 - usable.iter().sum::<f32>();
        }
        unusable
    }
}

/// The pod's own dimensions, then those that most pods ask for.
fn axes(
    cluster: &Cluster,
    own: &Shape,
    counts: &HashMap<Shape, usize>,
    selectors: &DeviceSelectors,
) -> Vec<Axis> {
    let mut askers = BTreeMap::<&Dimension, usize>::new();
    for (shape, count) in counts {
        shape
            .iter()
            .for_each(|(dimension, _)| *askers.entry(dimension).or_default() += count);
    }
    let mut dimensions = Vec::from_iter(askers);
    let place = |dimension: &Dimension| own.iter().position(|(it, _)| it == dimension);
    dimensions.sort_by_key(|(it, askers)| (place(it).unwrap_or(usize::MAX), Reverse(*askers)));
    dimensions.truncate(MAX_DIMENSIONS);
    let has_special = dimensions.iter().any(|(it, _)| it.is_special());
    let measure = |(dimension, _): (&Dimension, usize)| {
        let meter = dimension.meter(cluster, selectors);
        let own = own.iter().find(|(it, _)| it == dimension);
        let (mut nodes, mut requested, mut total) = (0.0, own.map_or(0.0, |it| it.1 as f32), 0.0);
        for (taken, whole) in cluster.nodes().ids().map(|id| meter.read(id)) {
            if whole > 0 {
                (nodes, requested, total) =
                    (nodes + 1.0, requested + taken as f32, total + whole as f32);
            }
        }
        let total = f32::max(total, 1.0);
        let axis = Axis {
            dimension: dimension.clone(),
            importance: 1.0,
            worth: nodes / total,
            pull: if dimension.is_special() {
                1.0
            } else {
                ORDINARY_PULL
            },
            requested,
            needs: [0.0; MAX_SHAPES],
            shares: [0.0; MAX_SHAPES],
        };
        (axis, requested / total)
    };
    let mut axes = Vec::from_iter(dimensions.into_iter().map(measure));
    let is_ordinary = |axis: &Axis| !axis.dimension.is_special();
    let ordinary = axes.iter().filter(|(axis, _)| is_ordinary(axis));
    let scarcest = ordinary.fold(f32::MIN_POSITIVE, |most, (_, used)| most.max(*used));
    for (axis, used) in axes.iter_mut().filter(|(axis, _)| is_ordinary(axis)) {
        let scale = if has_special { BESIDE_SPECIAL } else { 1.0 };
        axis.importance = scale * (*used / scarcest).powi(SCARCITY_POWER);
        axis.worth *= axis.importance;
    }
    axes.into_iter().map(|(axis, _)| axis).collect()
}
