//! Puts the same questions to the real kube-scheduler and to nodesift, on generated clusters.
//! See docs/contributing/generated-tests.md.

mod answer;
mod case;
mod dice;
mod families;
mod record;
mod shrink;
mod sift;
mod stage;
mod stock;

use std::collections::BTreeMap;
use std::env;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use lab::name_of;
use parking_lot::Mutex;
use serde_json::Value;

use answer::Answer;
use case::Case;
use families::{FAMILIES, Family};
use stage::{Refused, Stage};

const DEFAULT_SEEDS: RangeInclusive<u64> = 1..=3;
/// A stage asks one question at a time, and much of that is waiting.
const STAGES: usize = 3;

/// One probe, answered by both.
struct Comparison {
    snapshot: Rc<Value>,
    pod: Value,
    stock: Answer,
    notes: Vec<String>,
    nodesift: Answer,
}

impl Comparison {
    fn differs(&self) -> bool {
        self.stock != self.nodesift
    }
}

/// Sets a case up, asks both about each of its probes, and clears it away.
fn compare(stage: &Stage, case: &Case) -> Result<Vec<Comparison>, Refused> {
    let scene = stage.set_up(case)?;
    let snapshot = Rc::new(scene.snapshot());
    let nodesift = sift::Sift::start(case, &snapshot);
    let answers = stock::ask(stage, case, &scene.probes());
    let comparisons = answers
        .into_iter()
        .map(|stock::Asked { pod, answer, notes }| Comparison {
            nodesift: nodesift.ask(&pod),
            stock: answer,
            snapshot: snapshot.clone(),
            notes,
            pod,
        });
    Ok(comparisons.collect())
}

#[test]
fn nodesift_answers_as_kube_scheduler_does() {
    let families = chosen_families();
    let waiting = Mutex::new(families.iter());
    let next = || waiting.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..STAGES.min(families.len()) {
            scope.spawn(|| {
                let stage = Stage::start();
                std::iter::from_fn(next).for_each(|family| check_family(&stage, family));
            });
        }
    });
}

fn check_family(stage: &Stage, family: &Family) {
    let mut seen = BTreeMap::<String, usize>::new();
    for seed in chosen_seeds() {
        let case = family.draw(seed, stage.minor);
        let name = format!("{}-{seed}", family.name);
        let comparisons = compare(stage, &case)
            .unwrap_or_else(|refused| panic!("{name} is not valid: {}", refused.0));
        if let Some(first) = comparisons.iter().find(|comparison| comparison.differs()) {
            let probe = name_of(&first.pod);
            eprintln!("{name}: {probe} differs; looking for a smaller case");
            eprintln!(
                "kube-scheduler: {:?} {:?}\nnodesift: {:?}",
                first.stock, first.notes, first.nodesift
            );
            panic!("{}", shrink::report(stage, &name, case, probe));
        }
        if let Some(folder) = env::var_os("DIFFERENTIAL_RECORD") {
            record::write(&Path::new(&folder).join(&name), &case, &comparisons);
        }
        for feature in comparisons.iter().flat_map(|c| c.stock.features()) {
            *seen.entry(feature).or_default() += 1;
        }
    }
    let rows = seen
        .iter()
        .map(|(feature, probes)| format!("\n{probes:>8}  {feature}"));
    println!(
        "{}, seeds {:?}, no difference:{}",
        family.name,
        chosen_seeds(),
        String::from_iter(rows)
    );
    assert!(
        seen.contains_key(family.question.telling_feature()),
        "nothing was compared"
    );
}

/// `$DIFFERENTIAL_SEEDS`: one seed, or `first-last`.
fn chosen_seeds() -> RangeInclusive<u64> {
    let Ok(text) = env::var("DIFFERENTIAL_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let parse = |seed: &str| seed.parse().expect("DIFFERENTIAL_SEEDS such as 7 or 1-100");
    parse(first)..=parse(last)
}

/// `$DIFFERENTIAL_FAMILIES`: names with commas between.
fn chosen_families() -> Vec<&'static Family> {
    let Ok(text) = env::var("DIFFERENTIAL_FAMILIES") else {
        return FAMILIES.iter().collect();
    };
    let find = |name| {
        let family = FAMILIES.iter().find(|family| family.name == name);
        family.unwrap_or_else(|| panic!("DIFFERENTIAL_FAMILIES: there is no family {name:?}"))
    };
    text.split(',').map(find).collect()
}
