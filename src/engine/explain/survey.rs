//! Every check and every score, on every node.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Inquiry, NodeReport, Reason};
use crate::cluster::{NodeId, Nodes};
use crate::framework::{Cycle, Failure, Filters, Profile, Rejection, Scope};
use crate::model::{Pod, ResourceName, Sym};

/// Details cost far more than verdicts, so they are written for this many nodes in a step.
const NODES_IN_A_STEP: usize = 128;

pub struct Survey {
    pub summary: String,
    pub chosen: Option<Sym>,
    pub nodes: Vec<NodeReport>,
}

/// Lower is nearer: the reasons, whether any outlasts the node's pods, and the missing room.
type Distance = (usize, bool, i64);

pub(super) fn survey(inquiry: &Inquiry) -> Result<Survey, Failure> {
    let (summary, mut judged, nominated) = inquiry.look(|profile, cycle| {
        let (summary, judged) = judge(profile, cycle)?;
        let nominated = cycle.cluster.nomination(&cycle.pod.uid).cloned();
        Ok((summary, judged, nominated))
    })?;
    judged.sort_by(|(a, a_distance), (b, b_distance)| {
        (a_distance, b.total, &a.name).cmp(&(b_distance, a.total, &b.name))
    });
    let mut nodes: Vec<_> = judged.into_iter().map(|(node, _)| node).collect();
    let fitting = nodes.partition_point(|node| node.fits);
    let (fitting, rejected) = nodes.split_at_mut(fitting);
    for some in rejected.chunks_mut(NODES_IN_A_STEP) {
        inquiry.look(|profile, cycle| add_details(profile, cycle, some));
    }
    let mut names = fitting.iter().map(|node| node.name.clone());
    let nominated = nominated.filter(|name| names.clone().any(|fits| fits == *name));
    Ok(Survey {
        summary,
        chosen: nominated.or_else(|| names.next()),
        nodes,
    })
}

/// kube-scheduler's message, from the first rejection of each node that has one.
pub fn summary(
    nodes: usize,
    rejects_pod: bool,
    rejections: impl Iterator<Item = Rejection>,
) -> String {
    if nodes == 0 {
        return "no nodes available to schedule pods".to_owned();
    }
    let (mut available, mut counts) = (nodes, BTreeMap::<Cow<str>, usize>::new());
    for rejection in rejections {
        available -= 1;
        for reason in rejection.reasons {
            *counts.entry(reason).or_default() += 1;
        }
    }
    let item = |(reason, count): (Cow<str>, usize)| match rejects_pod {
        true => reason.into_owned(),
        false => format!("{count} {reason}"),
    };
    let mut items: Vec<_> = counts.into_iter().map(item).collect();
    items.sort();
    let colon = if items.is_empty() { "" } else { ": " };
    let items = items.join(", ");
    format!("{available}/{nodes} nodes are available{colon}{items}.")
}

/// A plugin that rejects the pod as a whole hides those after it. So each profile here lacks
/// the plugin that stopped the one before.
fn unmasked<'a>(profile: &'a Profile, cycle: Cycle) -> Vec<Cow<'a, Profile>> {
    let stopper = |profile: &Profile| {
        let filters = Filters::new(profile, cycle, Scope::Everything).ok()?;
        let node = cycle.cluster.nodes().ids().next()?;
        let first = filters.all_failing(node).next().map(|(plugin, ..)| plugin);
        first.filter(|_| filters.rejects_pod())
    };
    let without_stopper = |profile: &Cow<Profile>| {
        let (plugin, mut rest) = (stopper(profile)?, Profile::clone(profile));
        rest.pre_filters.retain(|enabled| enabled.name != plugin);
        rest.filters.retain(|enabled| enabled.name != plugin);
        Some(Cow::Owned(rest))
    };
    std::iter::successors(Some(Cow::Borrowed(profile)), without_stopper).collect()
}

fn all_filters<'a>(profiles: &'a [Cow<Profile>], cycle: Cycle<'a>) -> Vec<Filters<'a>> {
    let filters = |profile: &'a Cow<Profile>| Filters::new(profile, cycle, Scope::Everything).ok();
    profiles.iter().filter_map(filters).collect()
}

fn judge(
    profile: &Profile,
    cycle: Cycle,
) -> Result<(String, Vec<(NodeReport, Distance)>), Failure> {
    let nodes = cycle.cluster.nodes();
    let filters = Filters::new(profile, cycle, Scope::Everything)?;
    let screened = filters.screen(nodes.ids().collect())?;
    let (rejected, firsts): (Vec<_>, Vec<_>) = filters.rejections(&screened).unzip();
    let summary = summary(nodes.count(), filters.rejects_pod(), firsts.into_iter());

    let blank = |id: NodeId, fits| NodeReport {
        name: nodes.name(id).clone(),
        fits,
        reasons: Vec::new(),
        scores: BTreeMap::new(),
        total: 0,
    };
    let fitting = screened.feasible.iter();
    let mut judged: Vec<_> = fitting
        .map(|&id| (blank(id, true), Distance::default()))
        .collect();
    if !judged.is_empty() {
        profile.each_score(cycle, &screened.feasible, |plugin, weight, scores| {
            for ((node, _), score) in judged.iter_mut().zip(scores) {
                node.scores.insert(plugin.into(), weight * score);
                node.total += weight * score;
            }
        })?;
    }

    let profiles = unmasked(profile, cycle);
    let layers = all_filters(&profiles, cycle);
    for id in rejected {
        let (mut node, mut is_lasting) = (blank(id, false), false);
        for (plugin, filter, view) in layers.iter().flat_map(|layer| layer.all_failing(id)) {
            let rejection = filter.rejection(&view);
            is_lasting |= !rejection.resolvable;
            for reason in rejection
                .reasons
                .into_iter()
                .chain(filter.further_reasons(&view))
            {
                if node
                    .reasons
                    .iter()
                    .all(|known| !repeats(&reason, &known.reason))
                {
                    node.reasons.push(Reason {
                        plugin: plugin.into(),
                        reason,
                        detail: String::new(),
                    });
                }
            }
        }
        let reasons = node.reasons.len().max(1);
        judged.push((node, (reasons, is_lasting, lack(nodes, id, cycle.pod))));
    }
    Ok((summary, judged))
}

/// Several plugins report a missing claim, some with words of their own in front.
fn repeats(reason: &str, known: &str) -> bool {
    let front = reason.strip_suffix(known);
    front.is_some_and(|front| front.is_empty() || front.ends_with(": "))
}

/// Each resource of which the node has less free than the pod needs, with what is free.
pub(super) fn shortages(nodes: &Nodes, id: NodeId, pod: &Pod) -> Vec<(ResourceName, i64)> {
    let (capacity, used) = (&nodes.allocatable(id).resources, &nodes.usage(id).requested);
    let short = pod.spec.demand.to_fit.iter().filter_map(|(name, request)| {
        let free = capacity.get(&name).saturating_sub(used.get(&name)).max(0);
        (free < request).then_some((name, free))
    });
    short.collect()
}

/// The missing share of each request, in millionths, summed.
fn lack(nodes: &Nodes, id: NodeId, pod: &Pod) -> i64 {
    let share = |(name, free): (ResourceName, i64)| {
        (1e6 * (1.0 - free as f64 / pod.spec.demand.to_fit.get(&name) as f64)) as i64
    };
    shortages(nodes, id, pod).into_iter().map(share).sum()
}

/// A reason that has gone since the verdict is left without its detail.
fn add_details(profile: &Profile, cycle: Cycle, nodes: &mut [NodeReport]) {
    let profiles = unmasked(profile, cycle);
    let layers = all_filters(&profiles, cycle);
    for node in nodes {
        let Some(id) = cycle.cluster.nodes().id(&node.name) else {
            continue;
        };
        for (_, filter, view) in layers.iter().flat_map(|layer| layer.all_failing(id)) {
            let mut current = filter.rejection(&view).reasons;
            current.extend(filter.further_reasons(&view));
            let own = (node.reasons.iter_mut()).filter(|one| current.contains(&one.reason));
            own.for_each(|one| one.detail = filter.detail(&view, &one.reason));
        }
    }
}
