//! The hard rules, worked out without the engine.

use super::objects::{Kind, NODE_CPUS, Pod, Template, zone};

pub const MAX_IN_A_ZONE: usize = 3;

#[derive(Clone, Copy)]
pub struct Rules {
    pub cpu: bool,
    pub anti_affinity: bool,
    pub pod_limit: bool,
}

/// Who takes room where.
#[derive(Clone, Default)]
pub struct Occupancy<'a>(pub Vec<(&'a Pod, &'a str)>);

impl Rules {
    pub const ALL: Self = Self {
        cpu: true,
        anti_affinity: true,
        pod_limit: true,
    };
}

impl<'a> Occupancy<'a> {
    pub fn of_bound(pods: impl Iterator<Item = &'a Pod>) -> Self {
        Self(
            pods.filter_map(|pod| Some((pod, pod.node.as_deref()?)))
                .collect(),
        )
    }

    pub fn without(&self, leaves: impl Fn(&Pod) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .copied()
                .filter(|(pod, _)| !leaves(pod))
                .collect(),
        )
    }

    pub fn admits(&self, spec: &Template, node: &str, rules: Rules) -> bool {
        let here = || {
            self.0
                .iter()
                .filter(|(_, at)| *at == node)
                .map(|(pod, _)| &pod.spec)
        };
        let limited = self
            .0
            .iter()
            .filter(|(pod, at)| pod.spec.kind == Kind::Limited && zone(at) == zone(node));
        spec.zone.as_ref().is_none_or(|it| it == zone(node))
            && (!rules.cpu || spec.cpus + here().map(|it| it.cpus).sum::<u32>() <= NODE_CPUS)
            && (!rules.anti_affinity
                || spec.kind != Kind::Solitary
                || here().all(|it| it.kind != Kind::Solitary))
            && (!rules.pod_limit || spec.kind != Kind::Limited || limited.count() < MAX_IN_A_ZONE)
    }

    /// Whether `count` pods like this one fit together, in their group's zone if it needs one.
    /// They are alike, so first fit is exact.
    pub fn has_room(&self, pod: &'a Pod, count: usize, nodes: &[&'a str]) -> bool {
        let fits_on = |nodes: &[&'a str]| {
            let mut taken = self.clone();
            (0..count).all(|_| {
                let node = nodes
                    .iter()
                    .find(|node| taken.admits(&pod.spec, node, Rules::ALL));
                node.map(|node| taken.0.push((pod, node))).is_some()
            })
        };
        if !pod.spec.group.as_ref().is_some_and(|it| it.needs_one_zone) {
            return fits_on(nodes);
        }
        let is_member = |other: &Pod| other.group() == pod.group() && other.ends_at.is_none();
        let anchors = Vec::from_iter(
            self.0
                .iter()
                .filter(|(other, _)| is_member(other))
                .map(|(_, at)| zone(at)),
        );
        let mut zones = nodes.chunk_by(|a, b| zone(a) == zone(b));
        zones.any(|nodes| anchors.iter().all(|it| *it == zone(nodes[0])) && fits_on(nodes))
    }
}
