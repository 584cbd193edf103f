//! Which nodes have which container images.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::NodeId;
use crate::model::Sym;

#[derive(Clone, Default)]
pub(super) struct Images(HashMap<Sym, ImageHolders>);

/// The nodes that have one image. Its size is nearly always the same on all of them.
#[derive(Clone, Default)]
pub struct ImageHolders {
    nodes: FixedBitSet,
    count: usize,
    usual_size: i64,
    other_sizes: HashMap<NodeId, i64>,
}

impl ImageHolders {
    pub fn count(&self) -> usize {
        self.count
    }

    /// In bytes; 0 where the image is absent.
    #[inline]
    pub fn size_on(&self, node: NodeId) -> i64 {
        let other = self.other_sizes.get(&node).copied();
        other.unwrap_or(self.usual_size * i64::from(self.nodes.contains(node.index())))
    }
}

impl Images {
    pub(super) fn holders(&self, image: &Sym) -> Option<&ImageHolders> {
        self.0.get(image)
    }

    pub(super) fn add(&mut self, node: NodeId, images: &[(Sym, i64)]) {
        for (image, size) in images {
            let holders = self.0.entry(image.clone()).or_insert_with(|| ImageHolders {
                usual_size: *size,
                ..ImageHolders::default()
            });
            if !holders.nodes.contains(node.index()) {
                holders.nodes.grow_and_insert(node.index());
                holders.count += 1;
                holders
                    .other_sizes
                    .extend((*size != holders.usual_size).then_some((node, *size)));
            }
        }
    }

    pub(super) fn remove(&mut self, node: NodeId, images: &[(Sym, i64)]) {
        for (image, _) in images {
            let holders = self.0.get_mut(image);
            let Some(holders) = holders.filter(|holders| holders.nodes.contains(node.index()))
            else {
                continue;
            };
            holders.nodes.remove(node.index());
            holders.other_sizes.remove(&node);
            holders.count -= 1;
            if holders.count == 0 {
                self.0.remove(image);
            }
        }
    }
}
