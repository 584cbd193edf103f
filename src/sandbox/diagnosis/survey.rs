//! Every check and every score, on every node.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::glance::Glance;
use crate::cluster::NodeId;
use crate::framework::{Change, Failure, Filter, Filters, NodeView, Profile};
use crate::model::Sym;
use crate::planner::{Attempt, Ties};
use crate::workload::disruption::{is_passing_taint, recovery_from};

const MAX_NODES_TRIED: usize = 16;
const MAX_NODES_WITH_FIGURES: usize = 20;

type Text = Cow<'static, str>;

#[derive(Default)]
pub struct Survey {
    pub summary: String,
    pub chosen: Option<Sym>,
    /// Those that fit, best first, then the others, nearest miss first.
    pub nodes: Vec<NodeReport>,
    /// If no node fits: the nearest node of each kind of miss.
    pub misses: Vec<Miss>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct NodeReport {
    pub name: Sym,
    pub fits: bool,
    pub reasons: Vec<Reason>,
    /// Weighted.
    pub scores: BTreeMap<Text, i64>,
    pub total: i64,
    /// The figures behind some plugins' scores, for the best few nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<Text, String>,
}

#[derive(Deserialize, Serialize)]
pub struct Reason {
    pub plugin: Text,
    pub reason: Text,
    pub detail: String,
}

/// A node that rejects the pod, with all that its plugins suggest.
pub struct Miss {
    pub node: Sym,
    pub changes: Vec<Change>,
}

/// How near a node is to fitting, lowest first: its number of reasons, whether one would remain
/// without the node's pods, and how much room is missing.
type Distance = (usize, bool, i64);

impl Survey {
    /// `document` is the pod's JSON, without which no change is suggested.
    pub fn new(attempt: Attempt, document: Option<&Value>) -> Self {
        survey(attempt, document).unwrap_or_else(|failure| Self {
            summary: Glance::from(failure).summary,
            ..Self::default()
        })
    }
}

fn survey(attempt: Attempt, document: Option<&Value>) -> Result<Survey, Failure> {
    let (nodes, filters) = (attempt.nodes(), attempt.filters());
    let mut by_name: Vec<_> = nodes.ids().collect();
    by_name.sort_by_key(|&id| nodes.name(id));
    let screened = filters.screen(by_name)?;
    let mut reports = scored(attempt, &screened.feasible)?;
    let chosen = attempt.choose(&screened.feasible, &mut Ties::First)?;

    let profiles = unmasked(attempt);
    let layers = Layers::new(attempt, &profiles);
    let mut rejected = Vec::from_iter(filters.rejections(&screened).map(|(id, _)| id));
    rejected.sort_by_key(|&id| nodes.name(id));
    let rejected = layers.nearest_first(attempt, rejected.into_iter());
    let mut misses = Vec::new();
    if let (Some(document), None) = (document, chosen) {
        let mut seen = HashSet::default();
        let all =
            (rejected.iter()).map(|(id, report)| (report, layers.miss(*id, report, document)));
        let unlike = all.filter(|(report, miss)| seen.insert(kind_of_miss(report, &miss.changes)));
        misses.extend(unlike.take(MAX_NODES_TRIED).map(|(_, miss)| miss));
    }
    reports.extend(rejected.into_iter().map(|(_, report)| report));
    Ok(Survey {
        summary: Glance::of(&filters, &screened, 0).summary,
        chosen: chosen.map(|id| nodes.name(id).clone()),
        nodes: reports,
        misses,
    })
}

/// A quicker choice of misses than a survey makes: the nearest node for each set of failing plugins.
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
    let nearest = layers.nearest_first(attempt, nearest.into_values().map(|(_, id)| id));
    let tried = nearest.iter().take(MAX_NODES_TRIED);
    Vec::from_iter(tried.map(|(id, it)| layers.miss(*id, it, document)))
}

/// Nodes with the same kind of miss need the same changes, so only the nearest of them is tried.
fn kind_of_miss(node: &NodeReport, changes: &[Change]) -> Vec<String> {
    let reasons = node.reasons.iter().map(|one| one.reason.to_string());
    let edits = changes.iter().filter(|change| {
        matches!(
            change,
            Change::Tolerate(_) | Change::Recover { .. } | Change::Edit { .. }
        )
    });
    reasons.chain(edits.map(Change::to_string)).collect()
}

/// A plugin that rejects the pod as a whole hides those after it. So each profile here lacks
/// the plugin that stopped the one before.
fn unmasked(attempt: Attempt<'_>) -> Vec<Cow<'_, Profile>> {
    let without_stopper = |profile: &Cow<Profile>| {
        let filters = Some(attempt.under(profile).filters()).filter(Filters::rejects_pod)?;
        let (stopper, ..) = filters.all_failing(attempt.nodes().ids().next()?).next()?;
        let is_plugin = profile.plugins().any(|enabled| enabled.name == stopper);
        let rest = profile.keeping_filters(|enabled| enabled.name != stopper);
        is_plugin.then_some(Cow::Owned(rest))
    };
    std::iter::successors(Some(Cow::Borrowed(attempt.profile())), without_stopper).collect()
}

/// Best first.
fn scored(attempt: Attempt, feasible: &[NodeId]) -> Result<Vec<NodeReport>, Failure> {
    let report = |&id: &NodeId| NodeReport {
        name: attempt.nodes().name(id).clone(),
        fits: true,
        ..NodeReport::default()
    };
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
            let id = attempt.nodes().id(&node.name);
            if let Some(detail) = id.and_then(|id| scorer.plugin.score_detail(attempt.cycle(), id))
            {
                node.figures.insert(scorer.name.into(), detail);
            }
        }
    }
    Ok(reports)
}

/// The filters of each profile from [`unmasked`].
struct Layers<'a>(Vec<Filters<'a>>);

impl<'a> Layers<'a> {
    fn new(attempt: Attempt<'a>, profiles: &'a [Cow<Profile>]) -> Self {
        let filters = |profile: &'a Cow<Profile>| attempt.under(profile).filters();
        Self(profiles.iter().map(filters).collect())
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

    /// Nodes that are equally near keep their order.
    fn nearest_first(
        &self,
        attempt: Attempt,
        ids: impl Iterator<Item = NodeId>,
    ) -> Vec<(NodeId, NodeReport)> {
        let mut all = Vec::from_iter(ids.map(|id| (id, self.report(attempt.nodes().name(id), id))));
        all.sort_by_key(|(_, (_, distance))| *distance);
        all.into_iter().map(|(id, (node, _))| (id, node)).collect()
    }

    fn report(&self, name: &Sym, id: NodeId) -> (NodeReport, Distance) {
        let (mut reasons, mut is_lasting, mut shortfall) = (Vec::<Reason>::new(), false, 0.0);
        for (plugin, filter, view) in self.failing(id) {
            let rejection = filter.rejection(&view);
            is_lasting |= !rejection.resolvable;
            shortfall += filter.shortfall(&view);
            for reason in (rejection.reasons.into_iter()).chain(filter.further_reasons(&view)) {
                if !reasons.iter().any(|known| repeats(&reason, &known.reason)) {
                    reasons.push(Reason {
                        plugin: plugin.into(),
                        detail: filter.detail(&view, &reason),
                        reason,
                    });
                }
            }
        }
        let distance = (reasons.len().max(1), is_lasting, (1e6 * shortfall) as i64);
        let report = NodeReport {
            name: name.clone(),
            reasons,
            ..NodeReport::default()
        };
        (report, distance)
    }

    /// The gentlest changes come first: a smaller amount, then an open node, then a looser pod.
    fn miss(&self, id: NodeId, node: &NodeReport, document: &Value) -> Miss {
        let all =
            (self.failing(id)).flat_map(|(_, filter, view)| filter.suggestions(&view, document));
        let mut recovering = HashSet::default();
        // A toleration would send the pod to a node that is down, or is about to go.
        let harmless = |change| match change {
            Change::Tolerate(taint) if is_passing_taint(&taint.key) => Some(Change::Recover {
                description: recovery_from(&taint.key)
                    .filter(|_| recovering.insert(taint.key.clone()))?,
                taint: taint.key,
            }),
            other => Some(other),
        };
        let mut changes: Vec<_> = all.filter_map(harmless).collect();
        changes.sort_by_key(|change| match change {
            Change::Lower(_) => 0,
            Change::Uncordon(_) | Change::Recover { .. } => 1,
            Change::Tolerate(_) => 2,
            Change::Edit { .. } | Change::Amend { .. } => 3,
            Change::Satisfy { .. } => 4,
        });
        let node = node.name.clone();
        Miss { node, changes }
    }
}

/// Several plugins report a missing claim, some with words of their own in front.
fn repeats(reason: &str, known: &str) -> bool {
    let front = reason.strip_suffix(known);
    front.is_some_and(|front| front.is_empty() || front.ends_with(": "))
}
