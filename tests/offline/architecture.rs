//! What docs/contributing/architecture.md says of the modules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const FOLDERS: [&str; 5] = ["tools", "sandbox", "engine", "planner", "workload"];

/// The code of each file in those folders, without its tests, by its path below `src`.
fn sources() -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut found, mut left) = (BTreeMap::new(), FOLDERS.map(PathBuf::from).to_vec());
    while let Some(path) = left.pop() {
        if path.file_stem().unwrap() == "tests" {
            continue;
        } else if let Ok(entries) = fs::read_dir(root.join(&path)) {
            left.extend(entries.map(|it| path.join(it.unwrap().file_name())));
        } else if path.extension().unwrap() == "rs" {
            let text = fs::read_to_string(root.join(&path)).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.insert(path, code.to_owned());
        }
    }
    found
}

/// The files that define each name which the pattern's first group matches.
fn definitions(pattern: &str) -> BTreeMap<String, Vec<PathBuf>> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), BTreeMap::<_, Vec<_>>::new());
    for (path, code) in sources() {
        for name in pattern.captures_iter(&code) {
            let files = found.entry(name[1].to_owned()).or_default();
            files.push(path.clone());
        }
    }
    found
}

/// Each file with one that it imports from.
fn imports() -> Vec<(PathBuf, PathBuf)> {
    let items = definitions(r"(?m)^pub\S* (?:\S+\) )?(?:struct|enum|trait|type|fn|const) (\w+)");
    let own = format!(
        r"(?m)^use (?:super|crate::(?:{}))::[^;]*",
        FOLDERS.join("|")
    );
    let (statement, item) = (
        Regex::new(&own).unwrap(),
        Regex::new(r"(\w+)(::)?").unwrap(),
    );
    let mut found = Vec::new();
    for (path, code) in sources() {
        let used = (statement.find_iter(&code)).flat_map(|it| item.captures_iter(it.as_str()));
        let homes = used
            .filter(|it| it.get(2).is_none())
            .filter_map(|it| items.get(&it[1]));
        // Of several functions with one name, it means the nearest.
        let distance = |home: &&PathBuf| home.iter().zip(&path).filter(|(a, b)| a != b).count();
        let nearest =
            homes.filter_map(|it| it.iter().filter(|it| **it != path).min_by_key(distance));
        found.extend(nearest.map(|home| (path.clone(), home.clone())));
    }
    found
}

#[test]
fn no_two_types_have_one_name() {
    let mut types = definitions(r"(?m)^(?:pub\S* (?:\S+\) )?)?(?:struct|enum|trait|type) (\w+)");
    assert!(types.contains_key("Plan"));
    types.retain(|_, files| files.len() > 1);
    assert_eq!(types, BTreeMap::new());
}

#[test]
fn no_modules_import_each_other_even_by_way_of_others() {
    // An import joins the two modules at which the paths part.
    let siblings = |(from, to): (PathBuf, PathBuf)| {
        let depth = 1 + from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        [from, to].map(|path| PathBuf::from_iter(path.iter().take(depth)))
    };
    let mut edges = BTreeSet::from_iter(imports().into_iter().map(siblings));
    assert!(edges.contains(&["engine".into(), "planner".into()]));
    loop {
        let (importing, imported): (BTreeSet<_>, BTreeSet<_>) =
            edges.iter().cloned().map(<(_, _)>::from).unzip();
        let before = edges.len();
        edges.retain(|[from, to]| imported.contains(from) && importing.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new(), "these imports form circles");
}

#[test]
fn no_tool_imports_another() {
    let tool = |path: &Path| Some(path.strip_prefix("tools").ok()?.iter().next()?.to_owned());
    let between_tools =
        |(from, to): &(PathBuf, PathBuf)| tool(from).zip(tool(to)).is_some_and(|(a, b)| a != b);
    assert_eq!(
        Vec::from_iter(imports().into_iter().filter(between_tools)),
        []
    );
}
