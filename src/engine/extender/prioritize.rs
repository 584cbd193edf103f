//! The prioritize verb.

use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::offer::{Offer, attempt_among};
use crate::engine::settings::ScoreScale;
use crate::engine::state::Engine;
use crate::framework::{Failure, Profile, Scope, ScoreTable};
use crate::model::{Node, Pod};
use crate::planner::Attempt;

const BEST: i64 = 10;

impl Engine {
    /// One score for each of `names`; 0 for one that the cache lacks.
    pub fn prioritize(
        &mut self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
        now: Timestamp,
    ) -> Result<Vec<i64>, Failure> {
        let pod = &self.cluster.grouped(pod);
        let profile = self.settings.profile_for(pod);
        let is_contract = self.settings.scores == ScoreScale::Contract;
        // kube-scheduler then follows nodesift's ranking, in every profile. The next pod may be scored before
        // this one's bind, and must find it on its node, or a burst would be neither packed nor spread.
        let expects_bind = self.setup.is_watched
            && self.settings.profiles.iter().any(Profile::has_own_scores)
            && pod.spec.group.is_none()
            && self.recent.get(&pod.uid).is_some()
            && self.cluster.placed(&pod.uid).is_none();
        let (scores, favourite) =
            attempt_among(objects, &mut self.cluster, profile, pod, now, |attempt| {
                let offer = Offer::new(attempt.nodes(), names);
                let table = profile.score_table(attempt.cycle(), &offer.ids)?;
                let favourite = expects_bind
                    .then(|| favourite(attempt, &table, &mut self.rng))
                    .flatten();
                let mut totals = table.totals.clone();
                if is_contract {
                    scale_to_contract(&mut totals);
                    if let Some(place) = favourite {
                        totals
                            .iter_mut()
                            .for_each(|total| *total = (BEST - 1).min(*total));
                        totals[place] = BEST;
                    }
                }
                let mut scores = vec![0; names.len()];
                for (id, total) in offer.ids.iter().zip(totals) {
                    scores[offer.position(*id)] = total;
                }
                // A request's own nodes lose their ids when it ends.
                if objects.is_empty() {
                    self.history.note_scores(&pod.uid, table);
                }
                Ok((
                    scores,
                    favourite.map(|place| attempt.assignment(pod, offer.ids[place])),
                ))
            })?;
        if let Some((assignment, wait)) = favourite {
            self.reserve(assignment, wait, now);
        }
        Ok(scores)
    }
}

/// The place of one of the best nodes, unless a bind has taken its room since the filter call.
fn favourite(attempt: Attempt, table: &ScoreTable, rng: &mut fastrand::Rng) -> Option<usize> {
    let highest = table.totals.iter().max()?;
    let best: Vec<_> = (0..table.totals.len())
        .filter(|place| table.totals[*place] == *highest)
        .collect();
    let (place, filters) = (rng.choice(best)?, attempt.filters_in(Scope::Recheck));
    filters.check(table.nodes[place]).is_none().then_some(place)
}

/// Rounds down, so that only the best total gets 10.
fn scale_to_contract(totals: &mut [i64]) {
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
