//! The files that a path stands for.

use std::path::{Path, PathBuf};

use super::{MAX_NESTING, Purpose, SnapshotError};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) fn files_at(path: &Path, purpose: Purpose) -> Result<Vec<PathBuf>, SnapshotError> {
    let mut found = Vec::new();
    find_files(path, 0, purpose, &mut found)?;
    if found.is_empty() {
        let problem = "holds no .yaml, .yml or .json file";
        return Err(SnapshotError::new(path, problem));
    }
    Ok(found)
}

/// Read one by one, the files of such a folder would lack their patches and values.
fn check_rendered(path: &Path) -> Result<(), SnapshotError> {
    let is_kustomization = KUSTOMIZATIONS.iter().any(|name| path.ends_with(name));
    let folder = match path.parent().filter(|it| *it != Path::new("")) {
        _ if !is_kustomization => path,
        parent => parent.unwrap_or(Path::new(".")),
    };
    let has = |name: &str| folder.join(name).is_file();
    let (what, command) = if KUSTOMIZATIONS.into_iter().any(has) {
        ("a kustomization", "kubectl kustomize")
    } else if has("Chart.yaml") {
        ("a Helm chart", "helm template")
    } else {
        return Ok(());
    };
    let name = folder.to_string_lossy();
    let word = shlex::try_quote(&name).unwrap_or_default();
    let problem = format!(
        "is {what}, which must be rendered first: `{command} {word} | nodesift simulate -f -`"
    );
    Err(SnapshotError::new(path, problem))
}

fn find_files(
    path: &Path,
    depth: usize,
    purpose: Purpose,
    found: &mut Vec<PathBuf>,
) -> Result<(), SnapshotError> {
    if purpose == Purpose::Manifests {
        check_rendered(path)?;
    }
    if !path.is_dir() {
        let extension = (path.extension()).and_then(|it| Some(it.to_str()?.to_lowercase()));
        if depth == 0 || matches!(extension.as_deref(), Some("yaml" | "yml" | "json")) {
            found.push(path.to_owned());
        }
        return Ok(());
    }
    if depth > MAX_NESTING {
        let problem = format!("is more than {MAX_NESTING} folders deep");
        return Err(SnapshotError::new(path, problem));
    }
    let entries: Result<Vec<_>, _> = std::fs::read_dir(path).and_then(Iterator::collect);
    let mut entries = entries.map_err(|error| SnapshotError::new(path, error))?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    (entries.iter()).try_for_each(|entry| find_files(&entry.path(), depth + 1, purpose, found))
}
