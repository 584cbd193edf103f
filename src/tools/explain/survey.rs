//! Every check and every score, on every node.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use serde_json::Value;

use super::fixes::Miss;
use super::{NodeReport, Reason};
use crate::cluster::NodeId;
use crate::framework::{Change, Failure, Filter, Filters, NodeView, Profile, Rejection};
use crate::model::Sym;
use crate::planner::{Attempt, Ties};

const MAX_NODES_TRIED: usize = 16;
const MAX_NODES_WITH_FIGURES: usize = 20;

pub struct Survey {
    pub summary: String,
    pub chosen: Option<Sym>,
    pub nodes: Vec<NodeReport>,
    /// If no node fits: the nearest node of each kind of miss.
    pub misses: Vec<Miss>,
}

/// Lower is nearer: the reasons, whether any outlasts the node's pods, and the missing room.
type Distance = (usize, bool, i64);

/// `document` is the pod's JSON, without which no change is suggested.
pub(super) fn survey(attempt: Attempt, document: Option<&Value>) -> Result<Survey, Failure> {
    let (nodes, filters) = (attempt.nodes(), attempt.filters()?);
    let mut by_name: Vec<_> = nodes.ids().collect();
    by_name.sort_by_key(|&id| nodes.name(id));
    let screened = filters.screen(by_name)?;
    let (rejected, firsts): (Vec<_>, Vec<_>) = filters.rejections(&screened).unzip();
    let mut reports = scored(attempt, &screened.feasible)?;
    let chosen = attempt.choose(&screened.feasible, &mut Ties::First)?;

    let profiles = unmasked(attempt);
    let layers = Layers::new(attempt, &profiles);
    let mut rejected: Vec<_> = rejected
        .into_iter()
        .map(|id| (layers.report(nodes.name(id), id), id))
        .collect();
    rejected
        .sort_by(|((a, near_a), _), ((b, near_b), _)| (near_a, &a.name).cmp(&(near_b, &b.name)));

    let mut seen = HashSet::default();
    let misses = document.filter(|_| chosen.is_none()).map(|document| {
        let all = rejected
            .iter()
            .map(|((report, _), id)| (report, layers.suggestions(*id, document)));
        let unlike = all.filter(|(report, changes)| seen.insert(kind_of_miss(report, changes)));
        let miss = |(report, changes): (&NodeReport, _)| Miss {
            node: report.name.clone(),
            changes,
        };
        unlike.take(MAX_NODES_TRIED).map(miss).collect()
    });
    reports.extend(rejected.into_iter().map(|((report, _), _)| report));
    Ok(Survey {
        summary: summary(nodes.count(), filters.rejects_pod(), firsts.into_iter()),
        chosen: chosen.map(|id| nodes.name(id).clone()),
        nodes: reports,
        misses: misses.unwrap_or_default(),
    })
}

/// What a list of many pods has room for, at a small part of the cost of a [`survey`].
pub struct Glance {
    pub summary: String,
    pub fits: bool,
    /// The reasons in `summary`, without their counts.
    pub reasons: Vec<String>,
}

pub(super) fn glance(attempt: Attempt) -> Result<Glance, Failure> {
    let (nodes, filters) = (attempt.nodes(), attempt.filters()?);
    let screened = filters.screen(nodes.ids().collect())?;
    let counts = ReasonCounts::new(
        filters
            .rejections(&screened)
            .map(|(_, rejection)| rejection),
    );
    Ok(Glance {
        fits: !screened.feasible.is_empty(),
        reasons: counts.by_reason.keys().map(ToString::to_string).collect(),
        summary: counts.summary(nodes.count(), filters.rejects_pod()),
    })
}

/// The nearest few nodes, each failing other plugins than the rest.
pub(super) fn nearest_misses(attempt: Attempt, document: &Value) -> Vec<Miss> {
    let profiles = unmasked(attempt);
    let layers = Layers::new(attempt, &profiles);
    let mut nearest = BTreeMap::<Vec<_>, (i64, NodeId)>::new();
    let mut plugins = Vec::new();
    for id in attempt.nodes().ids() {
        let failing = layers.0.iter().flat_map(|layer| layer.all_failing(id));
        let mut shortfall = 0.0;
        plugins.clear();
        for (plugin, filter, view) in failing {
            plugins.push(plugin);
            shortfall += filter.shortfall(&view);
        }
        let own = ((1e6 * shortfall) as i64, id);
        match nearest.get_mut(&plugins) {
            Some(best) => *best = own.min(*best),
            None => drop(nearest.insert(plugins.clone(), own)),
        }
    }
    let mut nearest: Vec<_> = (nearest.into_values().map(|(_, id)| id))
        .map(|id| (layers.report(attempt.nodes().name(id), id), id))
        .collect();
    nearest.sort_by_key(|((_, distance), _)| *distance);
    let miss = |((node, _), id): ((NodeReport, _), _)| Miss {
        node: node.name,
        changes: layers.suggestions(id, document),
    };
    nearest
        .into_iter()
        .take(MAX_NODES_TRIED)
        .map(miss)
        .collect()
}

/// Nodes that are alike in this call for the same changes, and the nearest for the smallest.
fn kind_of_miss(node: &NodeReport, changes: &[Change]) -> Vec<String> {
    let reasons = node.reasons.iter().map(|one| one.reason.to_string());
    let edits = changes
        .iter()
        .filter(|change| matches!(change, Change::Tolerate(_) | Change::Edit { .. }));
    reasons.chain(edits.map(Change::to_string)).collect()
}

/// kube-scheduler's message, from the first rejection of each node that has one.
pub fn summary(
    nodes: usize,
    rejects_pod: bool,
    rejections: impl Iterator<Item = Rejection>,
) -> String {
    ReasonCounts::new(rejections).summary(nodes, rejects_pod)
}

#[derive(Default)]
struct ReasonCounts {
    rejected: usize,
    by_reason: BTreeMap<Cow<'static, str>, usize>,
}

impl ReasonCounts {
    fn new(rejections: impl Iterator<Item = Rejection>) -> Self {
        let mut counts = Self::default();
        let mut rejections = rejections.peekable();
        while let Some(rejection) = rejections.next() {
            // Neighbours mostly fail alike.
            let mut run = 1;
            while rejections
                .next_if(|next| next.reasons == rejection.reasons)
                .is_some()
            {
                run += 1;
            }
            counts.rejected += run;
            for reason in rejection.reasons {
                *counts.by_reason.entry(reason).or_default() += run;
            }
        }
        counts
    }

    fn summary(self, nodes: usize, rejects_pod: bool) -> String {
        if nodes == 0 {
            return "no nodes available to schedule pods".to_owned();
        }
        let item = |(reason, count): (Cow<str>, usize)| match rejects_pod {
            true => reason.into_owned(),
            false => format!("{count} {reason}"),
        };
        let mut items: Vec<_> = self.by_reason.into_iter().map(item).collect();
        items.sort();
        let colon = if items.is_empty() { "" } else { ": " };
        let (available, items) = (nodes - self.rejected, items.join(", "));
        format!("{available}/{nodes} nodes are available{colon}{items}.")
    }
}

/// A plugin that rejects the pod as a whole hides those after it. So each profile here lacks
/// the plugin that stopped the one before.
fn unmasked(attempt: Attempt<'_>) -> Vec<Cow<'_, Profile>> {
    let without_stopper = |profile: &Cow<Profile>| {
        let filters = attempt
            .under(profile)
            .filters()
            .ok()
            .filter(Filters::rejects_pod)?;
        let (stopper, ..) = filters.all_failing(attempt.nodes().ids().next()?).next()?;
        let is_plugin = profile.plugins().any(|enabled| enabled.name == stopper);
        let rest = profile.keeping_filters(|enabled| enabled.name != stopper);
        is_plugin.then_some(Cow::Owned(rest))
    };
    std::iter::successors(Some(Cow::Borrowed(attempt.profile())), without_stopper).collect()
}

/// Best first.
fn scored(attempt: Attempt, feasible: &[NodeId]) -> Result<Vec<NodeReport>, Failure> {
    let report = |&id: &NodeId| NodeReport::blank(attempt.nodes().name(id), true);
    let mut reports: Vec<_> = feasible.iter().map(report).collect();
    if !reports.is_empty() {
        (attempt.profile()).each_score(attempt.cycle(), feasible, |plugin, weight, scores| {
            for (node, score) in reports.iter_mut().zip(scores) {
                node.scores.insert(plugin.into(), weight * score);
                node.total += weight * score;
            }
        })?;
    }
    reports.sort_by_key(|node| std::cmp::Reverse(node.total));
    for node in reports.iter_mut().take(MAX_NODES_WITH_FIGURES) {
        for (scorer, _) in &attempt.profile().scorers {
            let detail = (attempt.nodes().id(&node.name))
                .and_then(|id| scorer.plugin.score_detail(attempt.cycle(), id));
            node.figures
                .extend(detail.map(|detail| (scorer.name.into(), detail)));
        }
    }
    Ok(reports)
}

/// The filters of each profile from [`unmasked`].
struct Layers<'a>(Vec<Filters<'a>>);

impl<'a> Layers<'a> {
    fn new(attempt: Attempt<'a>, profiles: &'a [Cow<Profile>]) -> Self {
        Self(
            profiles
                .iter()
                .filter_map(|profile| attempt.under(profile).filters().ok())
                .collect(),
        )
    }

    /// Each plugin that rejects the node, once.
    fn failing(
        &self,
        id: NodeId,
    ) -> impl Iterator<Item = (&'static str, &dyn Filter, NodeView<'_>)> {
        let mut seen = HashSet::default();
        let all = self.0.iter().flat_map(move |layer| layer.all_failing(id));
        all.filter(move |(plugin, filter, view)| {
            seen.insert((*plugin, filter.rejection(view).reasons))
        })
    }

    fn report(&self, name: &Sym, id: NodeId) -> (NodeReport, Distance) {
        let (mut node, mut is_lasting, mut shortfall) =
            (NodeReport::blank(name, false), false, 0.0);
        for (plugin, filter, view) in self.failing(id) {
            let rejection = filter.rejection(&view);
            is_lasting |= !rejection.resolvable;
            shortfall += filter.shortfall(&view);
            for reason in rejection
                .reasons
                .into_iter()
                .chain(filter.further_reasons(&view))
            {
                if !node
                    .reasons
                    .iter()
                    .any(|known| repeats(&reason, &known.reason))
                {
                    node.reasons.push(Reason {
                        plugin: plugin.into(),
                        detail: filter.detail(&view, &reason),
                        reason,
                    });
                }
            }
        }
        let distance = (
            node.reasons.len().max(1),
            is_lasting,
            (1e6 * shortfall) as i64,
        );
        (node, distance)
    }

    /// The gentlest first: a smaller amount, then an open node, then a looser pod.
    fn suggestions(&self, id: NodeId, document: &Value) -> Vec<Change> {
        let all = self
            .failing(id)
            .flat_map(|(_, filter, view)| filter.suggestions(&view, document));
        let mut changes: Vec<_> = all.collect();
        changes.sort_by_key(|change| match change {
            Change::Lower { .. } => 0,
            Change::Uncordon(_) => 1,
            Change::Tolerate(_) => 2,
            Change::Edit { .. } | Change::Amend { .. } => 3,
            Change::Satisfy { .. } => 4,
        });
        changes
    }
}

/// Several plugins report a missing claim, some with words of their own in front.
fn repeats(reason: &str, known: &str) -> bool {
    let front = reason.strip_suffix(known);
    front.is_some_and(|front| front.is_empty() || front.ends_with(": "))
}
