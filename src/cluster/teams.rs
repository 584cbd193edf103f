//! What each team holds of the cluster, for FairShare.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Cluster, Nodes};
use crate::model::{Pod, Resources, Sym};

#[derive(Debug, PartialEq)]
pub struct TeamRules {
    pub label: Option<Sym>,
    /// 1 for a team that is not listed.
    pub weights: BTreeMap<Sym, f64>,
}

/// The largest part that a team holds of any one resource, over the team's weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u64);

impl Share {
    const WHOLE: f64 = (1u64 << 40) as f64;

    /// The share at which a gang stands when room begins to be kept for it. Teams that all have work waiting
    /// hold about equal shares, and would otherwise take that room in turn for ever.
    pub fn of_keeper(self) -> Self {
        Self(self.0 / 2)
    }
}

#[derive(Clone)]
pub(super) struct Teams {
    rules: Arc<TeamRules>,
    /// By namespace and by the pods' own label. A namespace's labels may change, so they are looked up late.
    held: HashMap<(Sym, Option<Sym>), Resources>,
    /// The nodes' sum, and their version.
    allocatable: RefCell<(Option<u64>, Resources)>,
}

impl Teams {
    fn key(&self, pod: &Pod) -> (Sym, Option<Sym>) {
        let label = (self.rules.label.as_ref()).and_then(|it| pod.labels.get(it));
        (pod.namespace.clone(), label.cloned())
    }

    /// Adds a placed pod (`sign` 1) or takes it away (-1).
    pub(super) fn count(&mut self, pod: &Pod, sign: i64) {
        let key = self.key(pod);
        let held = self.held.entry(key.clone()).or_default();
        held.add(&pod.spec.demand.held, sign);
        if held.iter().next().is_none() {
            self.held.remove(&key);
        }
    }

    fn share(&self, nodes: &Nodes, team: &Sym, held: &Resources) -> Share {
        let (version, all) = &mut *self.allocatable.borrow_mut();
        if version.replace(nodes.version()) != Some(nodes.version()) {
            *all = Resources::default();
            (nodes.ids()).for_each(|id| all.add(&nodes.allocatable(id).resources, 1));
        }
        let parts = held.iter().filter(|(name, _)| all.get(name) > 0);
        let parts = parts.map(|(name, amount)| amount as f64 / all.get(&name) as f64);
        let weight = self.rules.weights.get(team).copied().unwrap_or(1.0);
        Share((parts.fold(0.0, f64::max) / weight * Share::WHOLE) as u64)
    }
}

impl Cluster {
    /// With `None`, there are no teams.
    pub fn set_team_rules(&mut self, rules: Option<Arc<TeamRules>>) {
        self.teams = rules.map(|rules| {
            let mut teams = Teams {
                rules,
                held: HashMap::default(),
                allocatable: RefCell::default(),
            };
            self.placed.pods().for_each(|pod| teams.count(pod, 1));
            teams
        });
    }

    pub fn team_of(&self, pod: &Pod) -> Option<Sym> {
        let teams = self.teams.as_ref()?;
        Some(self.team_named(teams, &teams.key(pod)).clone())
    }

    /// The namespace's label wins, since whoever may create pods could give them any.
    fn team_named<'a>(&'a self, teams: &Teams, key: &'a (Sym, Option<Sym>)) -> &'a Sym {
        let (namespace, own) = key;
        let label = teams.rules.label.as_ref();
        let of_namespace = label.and_then(|it| self.namespace_labels(namespace).get(it));
        of_namespace.or(own.as_ref()).unwrap_or(namespace)
    }

    /// Counts the placed pods, and `others` too.
    pub fn shares<'t, 'p>(
        &self,
        of: impl IntoIterator<Item = &'t Sym>,
        others: impl IntoIterator<Item = &'p Arc<Pod>>,
    ) -> HashMap<Sym, Share> {
        let Some(teams) = &self.teams else {
            return HashMap::default();
        };
        let mut sums = HashMap::from_iter(of.into_iter().map(|it| (it, Resources::default())));
        let mut add = |key: &_, held: &Resources| {
            (sums.get_mut(self.team_named(teams, key)).into_iter()).for_each(|it| it.add(held, 1))
        };
        teams.held.iter().for_each(|(key, held)| add(key, held));
        (others.into_iter()).for_each(|pod| add(&teams.key(pod), &pod.spec.demand.held));
        let share = |(team, held): (&Sym, _)| (team.clone(), teams.share(&self.nodes, team, &held));
        sums.into_iter().map(share).collect()
    }

    /// That of the pod's team; zero if there are no teams.
    pub fn share_of(&self, pod: &Pod) -> Share {
        let shares = self.shares(&self.team_of(pod), []);
        shares.into_values().next().unwrap_or_default()
    }
}
