//! Keeping kube-scheduler's placements in the form that tests/offline/recorded.rs asks again.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::answer::Answer;
use crate::case::{Case, is_probe};
use crate::{Comparison, sift};

pub fn write(folder: &Path, case: &Case, comparisons: &[Comparison]) {
    let probe = |comparison: &Comparison| {
        let pod = trimmed(&comparison.pod);
        match &comparison.stock {
            Answer::Placement {
                feasible,
                reasons,
                totals,
            } => {
                let scores: Value = totals
                    .iter()
                    .map(|(node, total)| (node, json!({"all": total})))
                    .collect();
                json!({"pod": pod, "feasible": feasible, "reasons": reasons, "scores": scores})
            }
            Answer::Error => json!({"pod": pod, "fails": true}),
            other => panic!("only placements can be recorded, not {other:?}"),
        }
    };
    let objects = comparisons[0].snapshot["items"].as_array().unwrap().iter();
    let items: Value = objects
        .filter(|object| !is_probe(object))
        .map(trimmed)
        .collect();
    fs::create_dir_all(folder).unwrap();
    for (name, content) in [
        ("config.json", sift::config(case)),
        (
            "cluster.json",
            json!({"apiVersion": "v1", "kind": "List", "items": items}),
        ),
        ("probes.json", comparisons.iter().map(probe).collect()),
    ] {
        fs::write(folder.join(name), format!("{content}\n")).unwrap();
    }
}

fn trimmed(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("managedFields");
    object
}
