//! The files in tests/data/inputs, groups and gate, each of which stands for a kind of fault that users have met.

use regex_lite::Regex;

use super::*;

#[test]
fn every_reported_input_gets_its_right_result() {
    check_cases_in("tests/data/inputs");
}

#[test]
fn every_reported_group_gets_its_right_result() {
    check_cases_in("tests/data/groups");
}

#[test]
fn every_reported_release_gets_its_right_result() {
    check_cases_in("tests/data/gate");
}

fn check_cases_in(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let expected: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let cases = expected.as_object().unwrap();
    assert_eq!(cases.len(), std::fs::read_dir(&folder).unwrap().count() - 1);
    let desk = Desk::new(&[]);
    let fault = |(name, case): (&String, &Value)| {
        let ran = desk.run_in(&folder.join(name), case["command"].as_str().unwrap());
        let output = ran.stdout + &ran.stderr;
        let says = |field: &str| Some(Regex::new(case[field].as_str()?).unwrap().is_match(&output));
        let is_right = list(&case["exit"]).contains(&ran.status.into())
            && says("says") != Some(false)
            && says("neverSays") != Some(true);
        (!is_right).then(|| format!("{name}: {}\nexit {}\n{output}", case["why"], ran.status))
    };
    let faults: Vec<_> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
