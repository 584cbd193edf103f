//! Whether every rule held, judged from the pods as the API server has them.

use std::collections::HashSet;

use lab::{name_of, node_of};
use serde_json::Value;

use super::objects::{NODE_MILLICORES, ZONES, has_ssd, node_index, zone_of};
use super::workload::{App, Rule};

pub fn violations(apps: &[App], nodes: usize, arrivals: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    let mut placed: Vec<_> = apps.iter().map(|app| app.residents.clone()).collect();
    let names: Vec<_> = apps.iter().map(App::name).collect();
    for pod in arrivals {
        let app = names
            .iter()
            .position(|name| pod["metadata"]["labels"]["app"] == **name);
        match node_of(pod) {
            Some(node) => placed[app.expect("a known app")].push(node_index(node)),
            None => found.push(format!("{} is not bound", name_of(pod))),
        }
    }
    // Memory is requested in step with CPU, and runs out later.
    let mut millicores = vec![0; nodes];
    for (app, own) in apps.iter().zip(&placed) {
        own.iter()
            .for_each(|&node| millicores[node] += app.millicores);
        let first_app = &placed[app.first_of_namespace()];
        let broken = app
            .rules
            .iter()
            .filter_map(|rule| breach(*rule, own, first_app));
        found.extend(broken.map(|what| format!("{} {what}", app.name())));
    }
    let overfull = (0..nodes).filter(|&node| millicores[node] > NODE_MILLICORES);
    found.extend(overfull.map(|node| format!("node {node} is overfull")));
    found
}

fn breach(rule: Rule, own: &[usize], first_app: &[usize]) -> Option<&'static str> {
    let by_zone = |nodes: &[usize]| -> [usize; ZONES] {
        std::array::from_fn(|zone| nodes.iter().filter(|&&node| zone_of(node) == zone).count())
    };
    match rule {
        Rule::EvenZones => {
            let counts = by_zone(own);
            (counts.iter().max()? - counts.iter().min()? > 1).then_some("is skewed")
        }
        Rule::OnePerNode => {
            let distinct: HashSet<_> = own.iter().collect();
            (distinct.len() < own.len()).then_some("has two pods on a node")
        }
        Rule::OnSsd => {
            let strays = own.iter().any(|&node| !has_ssd(node));
            strays.then_some("is on a node without an SSD")
        }
        Rule::NearFirstApp => {
            let company = by_zone(first_app);
            let strays = own.iter().any(|&node| company[zone_of(node)] == 0);
            strays.then_some("is in a zone without its companion")
        }
        Rule::RatherOnePerNode => None,
    }
}
