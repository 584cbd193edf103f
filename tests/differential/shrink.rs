//! Cutting a differing case down to what makes it differ.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use lab::name_of;
use serde_json::Value;

use crate::case::{Case, is_probe};
use crate::stage::Stage;
use crate::{compare, sift};

/// Each trial starts a kube-scheduler, so the search stops after this long.
const BUDGET: Duration = Duration::from_secs(240);
/// Deep enough for one affinity term. Cutting inside a term could make a known difference.
const DEPTH: usize = 5;
const KEPT_FIELDS: [&str; 7] = [
    "apiVersion",
    "kind",
    "name",
    "namespace",
    "nodeName",
    "schedulerName",
    "schedulingGates",
];

/// Shrinks a case in which this probe differs, saves it, and describes it.
pub fn report(stage: &Stage, name: &str, mut case: Case, probe: &str) -> String {
    // Saved whole first, in case a smaller one keeps kube-scheduler from trying the probe.
    describe(stage, &format!("{name}-whole"), &case);
    let deadline = Instant::now() + BUDGET;
    let differs = |case: &Case| {
        Instant::now() < deadline
            && compare(stage, case).is_ok_and(|all| all.iter().any(|one| one.differs()))
    };
    try_edit(&mut case, &differs, |case| {
        case.objects
            .retain(|object| !is_probe(object) || name_of(object) == probe);
    });
    drop_objects(&mut case, &differs);
    drop_settings(&mut case, &differs);
    drop_fields(&mut case, &differs);
    drop_objects(&mut case, &differs);
    describe(stage, name, &case)
}

fn try_edit(
    case: &mut Case,
    differs: &impl Fn(&Case) -> bool,
    edit: impl FnOnce(&mut Case),
) -> bool {
    let mut smaller = case.clone();
    edit(&mut smaller);
    let changed = smaller.objects != case.objects || smaller.profiles != case.profiles;
    let kept = changed && differs(&smaller);
    if kept {
        *case = smaller;
    }
    kept
}

/// Removes runs of objects, halving their length down to one.
fn drop_objects(case: &mut Case, differs: &impl Fn(&Case) -> bool) {
    // kube-scheduler never tries a pod that lacks one of its ResourceClaims.
    let is_claimed =
        |object: &Value| object["kind"] == "ResourceClaim" && name_of(object).starts_with("probe-");
    let mut length = case.objects.len();
    while length > 1 {
        length = length.div_ceil(2);
        for start in (0..case.objects.len()).step_by(length).rev() {
            try_edit(case, differs, |case| {
                let mut places = 0..;
                case.objects.retain(|object| {
                    let in_run = (start..start + length).contains(&places.next().unwrap());
                    !in_run
                        || is_probe(object)
                        || object["kind"] == "Namespace"
                        || is_claimed(object)
                });
            });
        }
    }
}

/// Removes only whole settings, since kube-scheduler would not start with half of one.
fn drop_settings(case: &mut Case, differs: &impl Fn(&Case) -> bool) {
    for profile in 0..case.profiles.len() {
        try_edit(case, differs, |case| {
            remove(&mut case.profiles[profile], "/plugins")
        });
        for entry in children(&case.profiles[profile], "/pluginConfig")
            .iter()
            .rev()
        {
            try_edit(case, differs, |case| {
                remove(&mut case.profiles[profile], entry)
            });
        }
    }
}

fn drop_fields(case: &mut Case, differs: &impl Fn(&Case) -> bool) {
    for object in (0..case.objects.len()).rev() {
        // A stack takes a list's last item first, so a removal shifts no pointer that still waits.
        let mut pointers = children(&case.objects[object], "");
        while let Some(pointer) = pointers.pop() {
            let field = pointer.rsplit('/').next().unwrap();
            let holds_kept = ["/metadata", "/spec"].contains(&pointer.as_str());
            let done = KEPT_FIELDS.contains(&field)
                || !holds_kept
                    && try_edit(case, differs, |case| {
                        remove(&mut case.objects[object], &pointer)
                    });
            if !done && pointer.matches('/').count() < DEPTH {
                pointers.extend(children(&case.objects[object], &pointer));
            }
        }
    }
}

/// The JSON pointers one level below this one.
fn children(root: &Value, pointer: &str) -> Vec<String> {
    let keys: Vec<String> = match root.pointer(pointer) {
        Some(Value::Object(fields)) => fields.keys().map(|key| key.replace('/', "~1")).collect(),
        Some(Value::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    };
    keys.iter().map(|key| format!("{pointer}/{key}")).collect()
}

fn remove(root: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match root.pointer_mut(parent) {
        Some(Value::Object(fields)) => drop(fields.remove(&key.replace("~1", "/"))),
        Some(Value::Array(items)) => drop(items.remove(key.parse().unwrap())),
        _ => {}
    }
}

fn describe(stage: &Stage, name: &str, case: &Case) -> String {
    let mut text = format!("{name} differs. The smallest case found:\n");
    for part in case.profiles.iter().chain(&case.objects) {
        writeln!(text, "  {part}").unwrap();
    }
    let comparisons = compare(stage, case).unwrap_or_default();
    let Some(found) = comparisons.iter().find(|comparison| comparison.differs()) else {
        return text + "It did not differ when it was asked again.";
    };
    writeln!(text, "kube-scheduler: {:?}", found.stock).unwrap();
    writeln!(text, "nodesift:       {:?}", found.nodesift).unwrap();
    writeln!(text, "kube-scheduler's details: {}", found.notes.join("; ")).unwrap();

    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&dir).unwrap();
    let config = sift::config(case);
    for (file, content) in [
        ("cluster", &*found.snapshot),
        ("config", &config),
        ("pod", &found.pod),
    ] {
        fs::write(dir.join(format!("{file}.json")), format!("{content:#}\n")).unwrap();
    }
    text + &format!("The snapshot, config and pod are in {}", dir.display())
}

#[test]
fn a_case_shrinks_to_the_objects_and_fields_that_matter() {
    let mut case = crate::families::FAMILIES[0].draw(1, lab::programs::kube_minor());
    let marked = case.placed().nth(7).unwrap();
    marked["spec"]["hostname"] = "culprit".into();
    let name = name_of(marked).to_owned();
    case.objects
        .retain(|object| !is_probe(object) && object["kind"] != "Namespace");

    let differs = |case: &Case| {
        case.objects
            .iter()
            .any(|o| o["spec"]["hostname"] == "culprit")
    };
    drop_objects(&mut case, &differs);
    drop_fields(&mut case, &differs);

    let [left] = &case.objects[..] else {
        panic!("{:?}", case.objects)
    };
    assert_eq!(name_of(left), name);
    assert_eq!(
        children(left, "/spec"),
        ["/spec/hostname", "/spec/nodeName"]
    );
}
