//! The filter and prioritize verbs.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::placement::{Attempt, Ties, attempt};
use super::pod_groups::{defers_to_scheduler, permit_wait};
use super::unschedulable::Event;
use super::victim_search::clearing_node;
use super::{Engine, Mode, ScoreScale, Victims};
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::framework::{Failure, Profile};
use crate::metrics::METRICS;
use crate::model::{Node, Pod, Sym};

const UNKNOWN_NODE: &str = "node(s) were not in nodesift's cache";
/// Once a node is chosen kube-scheduler reads no reason, but it pays to decode each. So an offer
/// of more nodes than this gets reasons only when none fits.
const MAX_EXPLAINED_BESIDE_CHOICE: usize = 100;

/// What became of one offered node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// Another node was chosen, or the name was offered twice.
    LeftOut,
    Rejected(Cow<'static, str>),
    /// Rejected until the pod's victims there have gone.
    Clearing(Cow<'static, str>),
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error(transparent)]
    Plugin(#[from] Failure),
    #[error("an earlier bind of this pod to node {0} is not settled yet")]
    Unsettled(Sym),
    #[error("no node fits, and the pod is being retried too often: {0}")]
    Braked(String),
}

/// The offered names that the cache knows, once each.
struct Offer {
    ids: Vec<NodeId>,
    /// Where each node stands in the request, by its id.
    positions: Vec<u32>,
    unknown: Vec<usize>,
}

impl Offer {
    fn new(nodes: &Nodes, names: &[impl AsRef<str>]) -> Self {
        let mut offer = Self {
            ids: Vec::with_capacity(names.len()),
            positions: vec![u32::MAX; nodes.id_limit()],
            unknown: Vec::new(),
        };
        for (position, id) in nodes.id_of_each(names).enumerate() {
            match id {
                None => offer.unknown.push(position),
                Some(id) if offer.positions[id.index()] == u32::MAX => {
                    offer.positions[id.index()] = position as u32;
                    offer.ids.push(id);
                }
                Some(_) => {}
            }
        }
        offer
    }

    fn position(&self, id: NodeId) -> usize {
        self.positions[id.index()] as usize
    }
}

enum Outcome {
    NoneFits(Vec<NodeId>),
    SomeFit,
    Chosen { node: Sym, wait: Duration },
}

struct Judge<'a> {
    mode: Mode,
    victims: &'a Victims,
    rng: &'a mut fastrand::Rng,
}

impl Judge<'_> {
    fn judge(
        self,
        attempt: Attempt,
        names: &[impl AsRef<str>],
    ) -> Result<(Vec<Verdict>, Outcome), Failure> {
        let (profile, cycle, nodes) = (attempt.profile(), attempt.cycle(), attempt.nodes());
        let offer = Offer::new(nodes, names);
        let filters = attempt.filters()?;
        let mut screened = filters.screen(offer.ids.clone())?;
        let (claim_wait, is_member) = (profile.claim_wait(cycle), cycle.pod.spec.group.is_some());
        // For these pods a refusal at bind would come too late.
        let decides = self.mode == Mode::Decide
            || ((claim_wait.is_some() || is_member) && profile.has_policy_for(cycle));
        if is_member && (!decides || screened.feasible.is_empty()) {
            screened.readmit(|id| defers_to_scheduler(attempt, &filters, id));
        }
        filters
            .tally(&screened)
            .for_each(|(plugin, count)| METRICS.count_rejections(plugin, count));
        filters.record(&screened);
        for (scorer, _) in &profile.scorers {
            scorer.plugin.record_scores(cycle, &screened.feasible);
        }

        let chosen = if decides {
            attempt.choose(&screened.feasible, &mut Ties::Random(self.rng))?
        } else {
            None
        };

        let mut verdicts = vec![Verdict::LeftOut; names.len()];
        for &id in chosen
            .as_ref()
            .map_or(screened.feasible.as_slice(), std::slice::from_ref)
        {
            verdicts[offer.position(id)] = Verdict::Fits;
        }
        for &position in &offer.unknown {
            verdicts[position] = Verdict::Rejected(UNKNOWN_NODE.into());
        }
        if chosen.is_none() || names.len() <= MAX_EXPLAINED_BESIDE_CHOICE {
            let clearing = clearing_node(attempt, &filters, self.victims);
            for (id, rejection) in filters.rejections(&screened) {
                let verdict = if Some(id) == clearing {
                    Verdict::Clearing
                } else {
                    Verdict::Rejected
                };
                verdicts[offer.position(id)] = verdict(rejection.into_message());
            }
        }
        let outcome = match chosen {
            Some(id) => Outcome::Chosen {
                node: nodes.name(id).clone(),
                wait: claim_wait
                    .unwrap_or_default()
                    .saturating_add(permit_wait(cycle.pod)),
            },
            None if screened.feasible.is_empty() => Outcome::NoneFits(offer.ids),
            None => Outcome::SomeFit,
        };
        Ok((verdicts, outcome))
    }
}

/// An attempt in which a request's own Node objects stand in for the cached ones.
fn attempt_among<T>(
    objects: &[Arc<Node>],
    cluster: &mut Cluster,
    profile: &Profile,
    pod: &Pod,
    now: Timestamp,
    look: impl FnOnce(Attempt) -> T,
) -> T {
    let mut cluster = cluster.transaction();
    objects
        .iter()
        .for_each(|node| cluster.apply(node.clone().into()));
    attempt(&mut cluster, profile, pod, now, look)
}

impl Engine {
    /// One verdict for each of `names`. `objects` are those of a request that holds whole nodes.
    pub fn filter(
        &mut self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
        now: Timestamp,
    ) -> Result<Vec<Verdict>, FilterError> {
        self.join_trial(pod, now);
        self.release(&pod.uid, now);
        if let Some(sent) = self.reservations.get(&pod.uid) {
            // A second bind to the same node is safe whatever became of the first.
            let position = names
                .iter()
                .position(|name| name.as_ref() == sent.node().as_str());
            let mut verdicts = vec![Verdict::LeftOut; names.len()];
            verdicts[position.ok_or_else(|| FilterError::Unsettled(sent.node().clone()))?] =
                Verdict::Fits;
            return Ok(verdicts);
        }

        let judge = Judge {
            mode: self.settings.mode,
            victims: &self.victims,
            rng: &mut self.rng,
        };
        let profile = self.settings.profile_for(pod);
        let (verdicts, outcome) =
            attempt_among(objects, &mut self.cluster, profile, pod, now, |attempt| {
                judge.judge(attempt, names)
            })?;
        if self.cluster.placed(&pod.uid).is_some() {
            return Ok(verdicts);
        }
        self.recent
            .insert(pod.clone(), matches!(outcome, Outcome::NoneFits(_)));
        match outcome {
            Outcome::NoneFits(offered) => {
                if self.note_rejection(pod, &offered, now) {
                    return Err(FilterError::Braked(distinct_reasons(&verdicts)));
                }
            }
            Outcome::SomeFit => self.tell(&pod.uid, Event::Accepted, now),
            Outcome::Chosen { node, wait } => {
                self.tell(&pod.uid, Event::Accepted, now);
                // Only the room: kube-scheduler chooses the volumes and devices itself.
                (self.reservations).reserve(&mut self.cluster, pod, node, wait, now);
            }
        }
        Ok(verdicts)
    }

    /// One score for each of `names`; 0 for one that the cache lacks.
    pub fn prioritize(
        &mut self,
        pod: &Pod,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
        now: Timestamp,
    ) -> Result<Vec<i64>, Failure> {
        let profile = self.settings.profile_for(pod);
        attempt_among(objects, &mut self.cluster, profile, pod, now, |attempt| {
            let offer = Offer::new(attempt.nodes(), names);
            let mut totals = profile.totals(attempt.cycle(), &offer.ids)?;
            if self.settings.scores == ScoreScale::Contract {
                scale_to_contract(&mut totals);
            }
            let mut scores = vec![0; names.len()];
            for (id, total) in offer.ids.iter().zip(totals) {
                scores[offer.position(*id)] = total;
            }
            Ok(scores)
        })
    }
}

/// Rounds down, so that only the best total gets 10.
fn scale_to_contract(totals: &mut [i64]) {
    const BEST: i64 = 10;
    let (Some(&least), Some(&most)) = (totals.iter().min(), totals.iter().max()) else {
        return;
    };
    for total in totals {
        *total = if most == least {
            BEST
        } else {
            BEST * (*total - least) / (most - least)
        };
    }
}

/// Without counts, which change with each sample of nodes.
fn distinct_reasons(verdicts: &[Verdict]) -> String {
    let messages = verdicts.iter().filter_map(|verdict| match verdict {
        Verdict::Rejected(message) | Verdict::Clearing(message) => Some(&**message),
        Verdict::Fits | Verdict::LeftOut => None,
    });
    let mut messages: Vec<_> = messages.collect();
    messages.dedup();
    let reasons: BTreeSet<_> = messages.iter().flat_map(|one| one.split(", ")).collect();
    Vec::from_iter(reasons).join(", ")
}
