//! Checking a plan by playing it as an operator would: cordon all, then drain one by one. Nothing
//! steers the replacements, so it is played in many orders, and a node stays where one of them fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::mover::Mover;
use super::{Draft, Move};
use crate::cluster::{Cluster, NodeId};
use crate::model::{Kind, ObjectKey, Sym};
use crate::planner::Ties;

pub struct Replay<'a> {
    pub mover: &'a Mover,
    pub draft: &'a mut Draft,
    /// Orders each node's evictions and settles ties, as chance does in a cluster.
    pub rng: fastrand::Rng,
}

impl Replay<'_> {
    /// Leaves the cluster drained. `None` if a node had to stay, which the draft now says.
    pub fn drain(&mut self, cluster: &mut Cluster) -> Option<Vec<Move>> {
        let planned = self.draft.remove.iter();
        let planned: Vec<_> = planned
            .filter_map(|&id| Some((id, cluster.nodes().get(id)?.clone())))
            .collect();
        for (_, node) in &planned {
            cluster.apply(Arc::new(node.cordoned()).into());
        }
        let (mut open, mut moves) = (Vec::from_iter(self.draft.kept.keys().copied()), Vec::new());
        for (id, node) in &planned {
            let mut pods = self.mover.movers_on(cluster, *id);
            self.rng.shuffle(&mut pods);
            let mut step = cluster.transaction();
            pods.iter().for_each(|pod| self.mover.evict(&mut step, pod));
            let pod = match self
                .mover
                .place_all(&mut step, pods, &open, Some(&mut self.rng))
            {
                Ok(placed) => {
                    moves.extend(placed.into_iter().map(|(pod, to)| Move {
                        pod: pod.to_string(),
                        from: node.name.clone(),
                        to,
                    }));
                    step.commit();
                    continue;
                }
                Err(stuck) => stuck,
            };
            let why = self.mover.why_not(&mut step, &pod, &open);
            drop(step);
            cluster.apply(node.clone().into());
            open.push(*id);
            self.draft.keep(
                *id,
                format!("in a replay of the drains, its pod {pod} found no node: {why}"),
            );
        }
        (self.draft.remove.len() == planned.len()).then_some(moves)
    }

    /// On a drained cluster, tries the loss of each zone, and keeps nodes until the rest could take
    /// its pods. Returns the pods that no node could take, whichever stayed.
    pub fn lose_each_zone(
        &mut self,
        cluster: &mut Cluster,
        original: &Cluster,
    ) -> BTreeSet<String> {
        let zone_of = |id: &NodeId| original.nodes().get(*id).and_then(|node| node.zone());
        let zones: BTreeSet<&Sym> = self.draft.kept.keys().filter_map(zone_of).collect();
        let mut stranded = BTreeSet::new();
        for zone in zones {
            let mut trial = cluster.transaction();
            let (lost, surviving): (Vec<_>, Vec<_>) = original
                .nodes()
                .ids()
                .partition(|id| zone_of(id) == Some(zone));
            let mut pods: Vec<_> = lost
                .iter()
                .flat_map(|id| self.mover.movers_on(&trial, *id))
                .collect();
            self.rng.shuffle(&mut pods);
            pods.iter()
                .for_each(|pod| self.mover.evict(&mut trial, pod));
            for (id, node) in original.nodes().iter() {
                match zone_of(&id) == Some(zone) {
                    true => trial.remove(&ObjectKey::new(Kind::Node, "", &node.name, "")),
                    false => trial.apply(node.clone().into()),
                }
            }
            let (mut open, mut spare): (Vec<_>, Vec<_>) = surviving
                .into_iter()
                .partition(|id| self.draft.kept.contains_key(id));
            for pod in pods {
                let mut place = |nodes: &[NodeId]| {
                    self.mover
                        .place(&mut trial, &pod, nodes, Ties::Random(&mut self.rng))
                };
                if place(&open).is_some() {
                    continue;
                }
                match place(&spare).and_then(|name| original.nodes().id(&name)) {
                    Some(id) => {
                        spare.retain(|other| *other != id);
                        open.push(id);
                        self.draft.keep(
                            id,
                            format!("it is needed for pod {pod} if the zone {zone} is lost"),
                        );
                    }
                    None => drop(stranded.insert(pod.to_string())),
                }
            }
        }
        stranded
    }
}
