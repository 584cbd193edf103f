//! One of kube-scheduler's profiles beside the nodesift profile that would serve its pods.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Findings;
use super::arguments::{self, ARGUMENTS, Argument};
use super::document::Document;
use super::extenders::Extender;
use crate::config::profile::{Point, ProfileSpec};
use crate::config::scheduler::{MOVED_FILTERS, hand_over, set_argument, shared_arguments};
use crate::engine::{Mode, Role};
use crate::model::Features;
use crate::plugins;

const POINTS: [Point; 3] = [Point::Filter, Point::PostFilter, Point::Score];
/// Scoring has conflicts of its own.
const PASSED_BY_EVERY_POD: [Point; 10] = [
    Point::MultiPoint,
    Point::PreEnqueue,
    Point::QueueSort,
    Point::PreFilter,
    Point::Filter,
    Point::Reserve,
    Point::Permit,
    Point::PreBind,
    Point::Bind,
    Point::PostBind,
];

pub struct Pair<'a> {
    pub theirs: &'a ProfileSpec,
    pub ours: &'a ProfileSpec,
    pub document: &'a Document,
    pub role: Role,
    pub features: Features,
}

fn is_in_tree(plugin: &str) -> bool {
    plugins::find(plugin).is_some_and(|entry| entry.is_in_tree)
}

/// Whether decide mode takes this part of a plugin away from kube-scheduler.
fn moves(point: Point, plugin: &str) -> bool {
    point == Point::Score || MOVED_FILTERS.contains(&plugin)
}

fn is_handed_over(profile: &Value) -> bool {
    let mut handed_over = profile.clone();
    hand_over(&mut handed_over);
    handed_over == *profile
}

impl Pair<'_> {
    /// `profile` is `theirs` as it stands in the file. `was_merged`: the file has nodesift already.
    pub fn check(&self, profile: &Value, was_merged: bool, findings: &mut Findings) {
        let was_handed_over = was_merged && is_handed_over(profile);
        let mut conflicts = Vec::new();
        if was_handed_over && !self.role.takes_over() {
            let wanted = match self.role.mode {
                Mode::Advise => "advise mode",
                Mode::Decide => "failurePolicy Ignore",
            };
            conflicts.push(format!(
                "it is set up for decide mode. For {wanted}, stop disabling {} and scoring",
                MOVED_FILTERS.join(", ")
            ));
        }
        for point in POINTS {
            conflicts.extend(self.plugin_conflicts(point, was_handed_over));
        }
        conflicts.extend(ARGUMENTS.iter().filter_map(|it| self.argument_conflict(it)));
        conflicts.extend(self.out_of_tree_conflicts());
        conflicts.extend(self.batch_conflicts());
        conflicts.extend(self.sample_conflict());
        let located = |text| format!("profile {}: {text}", self.theirs.scheduler_name());
        (findings.conflicts).extend(conflicts.into_iter().map(located));
        (findings.warnings).extend(self.unknown_arguments().into_iter().map(located));
    }

    /// `sample` is the percentage of nodes that suits our profile.
    pub fn apply(&self, profile: &mut Value, sample: Option<u8>) {
        if self.role.takes_over() {
            hand_over(profile);
        }
        if let (None, Some(percentage)) = (self.their_sample(), sample) {
            profile["percentageOfNodesToScore"] = percentage.into();
        }
        for (plugin, args) in shared_arguments(self.ours, self.features) {
            for (name, value) in args {
                let is_due = arguments::find(plugin, &name).is_none_or(|argument| {
                    let theirs = argument.meaning(self.their_value(argument).as_ref());
                    theirs == argument.meaning(None) && theirs != argument.meaning(Some(&value))
                });
                if is_due {
                    set_argument(&mut profile["pluginConfig"], plugin, &name, value);
                }
            }
        }
    }

    /// Where the operator is to make a change.
    fn our_place(&self) -> String {
        let [ours, theirs] = [self.ours, self.theirs].map(ProfileSpec::scheduler_name);
        if ours == theirs {
            "the nodesift config".to_owned()
        } else {
            format!("a profile {theirs} of the nodesift config")
        }
    }

    fn takes_over(&self, point: Point, plugin: &str) -> bool {
        let chooses = self.role.mode == Mode::Decide && point == Point::Score;
        chooses || (self.role.takes_over() && moves(point, plugin))
    }

    fn plugin_conflicts(&self, point: Point, was_handed_over: bool) -> Vec<String> {
        let [theirs, ours] =
            [self.theirs, self.ours].map(|spec| spec.weights_at(point, self.features));
        let (place, at) = (self.our_place(), point.name());
        let conflict = |(plugin, default): (String, u32)| {
            let takes_over = self.takes_over(point, &plugin);
            match (theirs.get(&plugin), ours.get(&plugin)) {
                _ if was_handed_over && moves(point, &plugin) => None,
                (None, Some(_)) => Some(format!(
                    "{plugin} is off at {at}, but nodesift would run it. \
                     Add it to plugins.{at}.disabled in {place}"
                )),
                (Some(_), None) if takes_over && point == Point::Filter => Some(format!(
                    "nothing would enforce {plugin}, which decide mode turns off here. \
                     Enable it in {place}, or disable it here too"
                )),
                (Some(&weight), our_weight) if point == Point::Score && weight != default => {
                    let is_lost = our_weight.map_or(takes_over, |&ours| ours != weight);
                    is_lost.then(|| format!(
                        "{plugin} has weight {weight} here, but not in the nodesift config. \
                         Add {{name: {plugin}, weight: {weight}}} to plugins.score.enabled in {place}"
                    ))
                }
                _ => None,
            }
        };
        let defaults = ProfileSpec::default().weights_at(point, self.features);
        defaults.into_iter().filter_map(conflict).collect()
    }

    fn their_value(&self, argument: &Argument) -> Option<Value> {
        let extenders = self.document.extenders.iter();
        let managed: Vec<_> = extenders.flat_map(Extender::ignored_resources).collect();
        if argument.name == "ignoredResources" && !managed.is_empty() {
            return Some(managed.into());
        }
        let args = self.theirs.args(argument.plugin);
        args.fields().get(argument.name).cloned()
    }

    fn argument_conflict(&self, argument: &Argument) -> Option<String> {
        let Argument { plugin, name, .. } = *argument;
        let value = self.their_value(argument)?;
        let meaning = argument.meaning(Some(&value));
        let is_kept = [None, self.ours.args(plugin).fields().get(name)]
            .into_iter()
            .any(|other| argument.meaning(other) == meaning);
        let matters_at = |point| {
            let runs =
                |spec: &ProfileSpec| spec.weights_at(point, self.features).contains_key(plugin);
            let applies = point == Point::Score || !argument.only_scores;
            applies && (runs(self.ours) || (runs(self.theirs) && self.takes_over(point, plugin)))
        };
        (!is_kept && POINTS.into_iter().any(matters_at)).then(|| {
            format!(
                "{plugin}'s {name} differs between this file and the nodesift config. \
                 Set `{name}: {value}` in its args, under pluginConfig in {}",
                self.our_place()
            )
        })
    }

    /// Those of a later Kubernetes, which cannot be compared.
    fn unknown_arguments(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let in_tree = plugins::REGISTRY.iter().filter(|entry| entry.is_in_tree);
        for plugin in in_tree.map(|entry| entry.name) {
            let args = self.theirs.args(plugin);
            let unknown =
                (args.fields().keys()).filter(|name| arguments::find(plugin, name).is_none());
            warnings.extend(unknown.map(|name| {
                format!("nodesift does not know {plugin}'s argument {name}, and does not follow it")
            }));
        }
        warnings
    }

    /// The operator's own plugins that a point's list enables.
    fn out_of_tree_at(&self, point: Point) -> impl Iterator<Item = String> {
        self.theirs.listed_at(point).filter(|it| !is_in_tree(it))
    }

    /// The file does not say which parts such a plugin has, unless it lists it at their points.
    fn out_of_tree_conflicts(&self) -> Vec<String> {
        let unless_disabled_at = |point| {
            let shared = self.out_of_tree_at(Point::MultiPoint);
            shared.filter(move |name| !self.theirs.disables_at(point, name))
        };
        let mut binders: Vec<_> = self.out_of_tree_at(Point::Bind).collect();
        if binders.is_empty() && !self.has_default_binder() {
            binders.extend(unless_disabled_at(Point::Bind));
        }
        let mut conflicts = Vec::new();
        for plugin in binders.iter().filter(|_| !self.role.is_ignorable()) {
            conflicts.push(format!("{plugin} would no longer bind, since nodesift does. It needs a scheduler of its own, unless you can bind with DefaultBinder alone"));
        }
        if self.role.mode == Mode::Decide {
            let scorers: Vec<_> = self.out_of_tree_at(Point::Score).collect();
            conflicts.extend(scorers.iter().map(|plugin| {
                format!("{plugin} scores, but in decide mode nodesift alone chooses. Remove it from plugins.score.enabled, or use advise mode")
            }));
            let others = unless_disabled_at(Point::Score).filter(|name| !scorers.contains(name));
            conflicts.extend(others.map(|plugin| {
                format!("{plugin} may score, but in decide mode nodesift alone chooses. Add it to plugins.score.disabled, or use advise mode")
            }));
        }
        conflicts
    }

    fn batch_conflicts(&self) -> Vec<String> {
        let points = PASSED_BY_EVERY_POD.iter().filter(|_| self.role.batches);
        let plugins = BTreeSet::from_iter(points.flat_map(|point| self.out_of_tree_at(*point)));
        let conflict = |plugin| {
            format!(
                "{plugin} is not one of kube-scheduler's own plugins, and would not run for the pods of a batch. Remove `batch: true` from the nodesift config"
            )
        };
        plugins.into_iter().map(conflict).collect()
    }

    /// Whether a plugin of the operator's own may take part in the ranking.
    pub fn may_score_otherwise(&self) -> bool {
        let points = [Point::MultiPoint, Point::Score];
        let mut listed = points.into_iter().flat_map(|it| self.out_of_tree_at(it));
        listed.any(|name| !self.theirs.disables_at(Point::Score, &name))
    }

    fn has_default_binder(&self) -> bool {
        let lists = |point| self.theirs.listed_at(point).any(|it| it == "DefaultBinder");
        let keeps = |point| !self.theirs.disables_at(point, "DefaultBinder");
        lists(Point::Bind)
            || (keeps(Point::Bind) && (keeps(Point::MultiPoint) || lists(Point::MultiPoint)))
    }

    /// 0 stands for the default, and in a profile it overrides the file's own value too.
    fn their_sample(&self) -> Option<u8> {
        let own = self.theirs.percentage_of_nodes_to_score;
        (own.or(self.document.percentage_of_nodes_to_score)).filter(|&percentage| percentage > 0)
    }

    fn sample_conflict(&self) -> Option<String> {
        let theirs = self.their_sample()?;
        let ours = self.ours.percentage_of_nodes_to_score?;
        (theirs != ours).then(|| {
            format!("percentageOfNodesToScore is {theirs} here and {ours} in the nodesift config. Remove one of them")
        })
    }
}
