//! The commands and values that the manual's pages show.

use serde_json::Value;

/// The text of a page under docs/guides, from the heading with these words to the next.
fn section(page: &str, heading: &str) -> String {
    let file = format!("{}/docs/guides/{page}.md", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(file).unwrap();
    let mut sections = text.split("\n## ").skip(1);
    let found = sections.find(|it| it.lines().next().unwrap().contains(heading));
    found
        .unwrap_or_else(|| panic!("{page} has no heading {heading:?}"))
        .to_owned()
}

fn fenced<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = text.split("```").skip(1).step_by(2);
    Vec::from_iter(blocks.filter_map(|it| it.strip_prefix(language)))
}

/// Its blocks of commands, in order: those fenced as `sh`, and the indented ones.
pub fn commands(page: &str, heading: &str) -> String {
    let text = section(page, heading);
    let mut blocks = Vec::new();
    for (index, part) in text.split("```").enumerate() {
        let is_indented = |it: &&str| it.lines().all(|line| line.starts_with("    "));
        match index % 2 {
            0 => blocks.extend(part.split("\n\n").filter(is_indented)),
            _ => blocks.extend(part.strip_prefix("sh\n")),
        }
    }
    let script = blocks.join("\n");
    assert!(
        !script.trim().is_empty(),
        "{page} has no commands under {heading:?}"
    );
    script
}

/// Its first block of YAML.
pub fn values(page: &str, heading: &str) -> Value {
    serde_saphyr::from_str(fenced(&section(page, heading), "yaml\n")[0]).unwrap()
}
