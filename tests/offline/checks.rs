//! The project's own checks: a new release of a tool must not change their result.

use std::path::Path;

const SCRIPTS: [&str; 3] = [
    include_str!("../../.ci/run"),
    include_str!("../../.github/workflows/ci.yml"),
    include_str!("../../.github/workflows/release.yml"),
];

#[track_caller]
fn lines_with(text: &str) -> Vec<&'static str> {
    let lines = SCRIPTS.iter().flat_map(|script| script.lines());
    let found = Vec::from_iter(lines.filter(|line| line.contains(text)));
    assert!(!found.is_empty(), "no line has {text}");
    found
}

#[test]
fn cargo_deny_finds_its_config_without_the_option_that_moved() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(root.join("deny.toml").is_file());
    for line in lines_with("deny") {
        assert!(!line.contains("--config"), "{line}");
    }
}

#[test]
fn actions_and_conda_packages_are_pinned() {
    for line in lines_with("uses: ") {
        let commit = line.split(['@', '#']).nth(1).unwrap().trim();
        assert_eq!(commit.len(), 40, "{line}");
    }
    for line in lines_with("micromamba create") {
        assert!(line.contains("=="), "{line}");
    }
}
