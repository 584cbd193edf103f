//! What users stored with a released version still opens whole. Each folder of
//! tests/data/released holds files from that commit, which must never be edited.

use super::*;

fn stored(ending: &str) -> Vec<std::path::PathBuf> {
    let entries = |folder: &Path| {
        std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let releases = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/released"));
    let files = releases.flat_map(|release| entries(&release));
    let files: Vec<_> = files
        .filter(|file| file.to_string_lossy().ends_with(ending))
        .collect();
    assert!(!files.is_empty(), "{ending}");
    files
}

#[test]
fn every_released_config_is_valid() {
    for file in stored(".config.yaml") {
        let ran = Ran::of(Desk::new(&[]).command(BINARY, "check").arg(&file));
        // The default spread did undo that example's packing, of which `check` now warns.
        let expected = usize::from(file.ends_with("f09f7ef/gpu-packing.config.yaml"));
        assert_eq!(
            (ran.status, ran.stderr.lines().count()),
            (0, expected),
            "{}: {}",
            file.display(),
            ran.stderr
        );
    }
}

/// Whether `part` is `whole` less some fields.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => {
            (fields.iter()).all(|(key, field)| is_part_of(field, &whole[key]))
        }
        (Value::Array(items), Value::Array(all)) => {
            items.len() == all.len() && items.iter().zip(all).all(|(a, b)| is_part_of(a, b))
        }
        _ => part == whole,
    }
}

#[test]
fn every_released_snapshot_keeps_all_its_objects() {
    for file in stored(".snapshot.json") {
        let stored: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let desk = Desk::new(&[]);
        desk.write("cluster.json", stored.to_string());
        // Saving it again drops the fields that nothing reads. `Desk::run` compares the answers.
        let again = desk.run("snapshot --snapshot cluster.json").json();
        assert!(
            is_part_of(&again["items"], &stored["items"]),
            "{}",
            file.display()
        );
        for command in [
            "explain -A",
            "consolidate",
            "simulate --lose-each kubernetes.io/hostname",
        ] {
            desk.run(&format!("{command} --snapshot cluster.json -o json"))
                .json();
        }
        let nodes = list(&stored["items"])
            .iter()
            .filter(|item| item["kind"] == "Node");
        assert_eq!(
            list(&desk.explain(lab::pod("probe"))["nodes"]).len(),
            nodes.count()
        );
    }
}

#[test]
fn a_released_snapshot_in_yaml_holds_what_its_twin_in_json_does() {
    let saved = |file: &Path| {
        Ran::of(
            Desk::new(&[])
                .command(
                    BINARY,
                    "snapshot --keep-annotation example.com/team,example.com/note --snapshot",
                )
                .arg(file),
        )
        .json()
    };
    for file in stored(".snapshot.yaml") {
        assert_eq!(saved(&file), saved(&file.with_extension("json")));
    }
}

/// `answers.json` holds parts of what that release printed, by their JSON pointers.
#[test]
fn released_snapshots_and_configs_give_the_answers_that_they_gave() {
    for file in stored("answers.json") {
        for case in list(&crate::support::read_json(&file)) {
            for format in ["json", "yaml"] {
                let command = case["command"].as_str().unwrap();
                let command = format!("{command} -o json --snapshot cluster.snapshot.{format}");
                let ran = Ran::of(
                    Desk::new(&[])
                        .command(BINARY, &command)
                        .current_dir(file.parent().unwrap()),
                );
                assert_eq!(ran.status, case["exit"], "{command}: {}", ran.stderr);
                let output = ran.json();
                for (pointer, answer) in case["answers"].as_object().unwrap() {
                    assert_eq!(
                        output.pointer(pointer),
                        Some(answer),
                        "{command}: {pointer}"
                    );
                }
            }
        }
    }
}
