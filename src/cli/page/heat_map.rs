//! A cell for each node, coloured by its requested share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use maud::{Markup, html};

use crate::cli::amounts;
use crate::sandbox::usage::{NodeState, NodeUse, ResourceUse};

pub(super) const MAX_RESOURCES: usize = 8;
/// Up to this many nodes, each cell has room for its name and figure.
const MAX_NAMED_NODES: usize = 60;
const MAX_LARGE_CELLS: usize = 1000;

/// Each cell carries its share of resource N as `--rN`; the checked button picks one.
pub(super) fn switches(resources: usize) -> String {
    let rule = |n| format!("#r{n}:checked ~ .maps .node {{ --share: var(--r{n}); }}\n");
    (0..resources).map(rule).collect()
}

/// Maps of the same nodes side by side, each with its title.
pub fn heat_maps<'a>(
    maps: &[(String, &[NodeUse], Moment)],
    resources: impl Iterator<Item = &'a str>,
) -> Markup {
    let resources: Vec<_> = resources.take(MAX_RESOURCES).collect();
    let nodes = maps.first().map_or(&[][..], |(_, nodes, _)| nodes);
    let size = match nodes.len() {
        ..=MAX_NAMED_NODES => "named",
        count if count <= MAX_LARGE_CELLS => "large",
        _ => "small",
    };
    let has = |state| nodes.iter().any(|node| node.state == state);
    html! {
        section #nodes {
            h2 { "Requested share of each node" }
            @for (index, name) in resources.iter().enumerate() {
                input type="radio" name="resource" id={ "r" (index) } checked[index == 0];
                label for={ "r" (index) } { (name) }
            }
            span.legend {
                "0%" span.scale {} "100%"
                @if has(NodeState::Drained) { span.key.drained {} "drained" }
                @if has(NodeState::Added) { span.key.added {} "added" }
            }
            div class={ "maps " (size) } {
                @for (title, nodes, moment) in maps { (heat_map(title, nodes, &resources, *moment)) }
            }
            @if nodes.len() > MAX_NAMED_NODES {
                p { "Within a zone, nodes are in the order of their cpu share. Point at one for its figures." }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before,
    After,
}

fn heat_map(title: &str, nodes: &[NodeUse], resources: &[&str], moment: Moment) -> Markup {
    let mut zones = BTreeMap::<&str, Vec<_>>::new();
    for node in nodes {
        zones.entry(&node.zone).or_default().push(node);
    }
    let has_names = nodes.len() <= MAX_NAMED_NODES;
    // Among thousands of cells a change shows only if like stands beside like.
    for nodes in zones.values_mut().filter(|_| !has_names) {
        nodes.sort_by_cached_key(|node| {
            let ResourceUse { before, after, .. } = node.resources["cpu"];
            Reverse([before, after].map(|share| share.fraction().map(|part| (100.0 * part) as i64)))
        });
    }
    html! {
        figure {
            figcaption { (title) }
            @for (zone, nodes) in zones {
                h3 { (amounts::zone_name(zone)) }
                div.cells { @for node in nodes { (cell(node, resources, moment, has_names)) } }
            }
        }
    }
}

fn cell(node: &NodeUse, resources: &[&str], moment: Moment, has_name: bool) -> Markup {
    let (mut shares, mut tip) = (String::new(), node.name.to_string());
    for (index, name) in resources.iter().enumerate() {
        let amounts = node.resources.get(*name).copied().unwrap_or_default();
        let share = match moment {
            Moment::Before => amounts.before,
            Moment::After => amounts.after,
        };
        if let Some(fraction) = share.fraction() {
            let _ = write!(shares, "--r{index}:{:.0};", 100.0 * fraction);
            let _ = write!(tip, "\n{name}: {}", amounts::used(name, share));
        }
    }
    let class = match (node.state, moment) {
        (NodeState::Added, Moment::Before) => "node absent",
        (NodeState::Added, Moment::After) => "node added",
        (NodeState::Drained, Moment::After) => "node drained",
        _ => "node",
    };
    html! { div class=(class) style=(shares) title=(tip) { @if has_name { span { (node.name) } } } }
}
