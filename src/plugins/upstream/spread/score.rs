//! Soft spread constraints.

use super::{Counted, HOSTNAME};
use crate::cluster::NodeId;
use crate::framework::MAX_SCORE;

pub(super) fn score(
    counted: &[Counted],
    needs_all_keys: bool,
    nodes: &[NodeId],
    scores: &mut [i64],
) {
    let has_all_keys = |node| counted.iter().all(|it| it.topology.domain(node).is_some());
    // Each node that gets a score, with its place in `scores` and its crowding.
    let mut scored: Vec<(NodeId, usize, f64)> = Vec::with_capacity(nodes.len());
    let with_places = (nodes.iter().enumerate()).map(|(place, &node)| (node, place, 0.0));
    scored.extend(with_places.filter(|(node, ..)| !needs_all_keys || has_all_keys(*node)));

    for one in counted {
        let groups = Groups::new(one);
        let mut totals = vec![0; groups.count];
        for (node, count) in one.pods.iter() {
            if groups.by_node || one.eligible.contains(node.index()) {
                totals[groups.of(node)] += count;
            }
        }
        let mut seen = vec![false; groups.count];
        let mut is_new = |node| !std::mem::replace(&mut seen[groups.of(node)], true);
        let distinct = scored.iter().filter(|(node, ..)| is_new(*node)).count();
        // Without this weight a key with few, full domains would drown one with many.
        let weight = ((distinct + 2) as f64).ln();
        let slack = f64::from(one.constraint.max_skew - 1);
        for (node, _, crowding) in &mut scored {
            if one.topology.domain(*node).is_some() {
                *crowding += f64::from(totals[groups.of(*node)]) * weight + slack;
            }
        }
    }

    let (mut least, mut most) = (i64::MAX, 0);
    for (_, place, crowding) in &scored {
        let rounded = round(*crowding);
        (least, most) = (least.min(rounded), most.max(rounded));
        scores[*place] = rounded;
    }
    for (_, place, _) in &scored {
        let score = &mut scores[*place];
        *score = match most {
            0 => MAX_SCORE,
            _ => MAX_SCORE * (most + least - *score) / most,
        };
    }
}

/// `f64::round` for a positive number, without the library call that baseline x86-64 makes for it.
#[inline]
fn round(number: f64) -> i64 {
    let whole = number as i64;
    whole + i64::from(number - whole as f64 >= 0.5)
}

/// What a constraint counts by: nodes for the hostname key, else domains.
struct Groups<'a> {
    counted: &'a Counted<'a>,
    by_node: bool,
    /// Nodes without the label share the domain of the empty value.
    unlabelled: usize,
    count: usize,
}

impl<'a> Groups<'a> {
    fn new(counted: &'a Counted<'a>) -> Self {
        if counted.constraint.topology_key.as_str() == HOSTNAME {
            return Self {
                counted,
                by_node: true,
                unlabelled: 0,
                count: counted.eligible.len(),
            };
        }
        let values = counted.topology.values();
        let empty = values.iter().position(|value| value.is_empty());
        Self {
            counted,
            by_node: false,
            unlabelled: empty.unwrap_or(values.len()),
            count: values.len() + 1,
        }
    }

    #[inline]
    fn of(&self, node: NodeId) -> usize {
        if self.by_node {
            node.index()
        } else {
            let domain = self.counted.topology.domain(node);
            domain.unwrap_or(self.unlabelled)
        }
    }
}
