//! Clusters saved as files.

mod intake;
mod redact;

use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

pub use self::intake::Intake;
pub use self::redact::redact;
use crate::files;
use crate::model::{FieldError, Kind, Labels, Object, Release, api_struct, decode};

/// On the List: the release of the API server that it was read from.
pub const VERSION_ANNOTATION: &str = "nodesift/kubernetes-version";
const MAX_BYTES: u64 = 4 << 30;
/// For folders in folders, which links can make endless, and for lists in lists.
const MAX_NESTING: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", files::name(file))]
pub struct SnapshotError {
    file: PathBuf,
    problem: String,
}

impl SnapshotError {
    fn new(file: &Path, problem: impl ToString) -> Self {
        Self {
            file: file.to_owned(),
            problem: problem.to_string(),
        }
    }
}

api_struct! {
    struct Envelope<'a> {
        api_version: String,
        kind: String,
        metadata: Identity<'a>,
        items: Option<Vec<&'a RawValue>>,
    }

    struct Identity<'a> {
        name: String,
        namespace: String,
        annotations: Option<&'a RawValue>,
    }
}

impl Identity<'_> {
    fn release(&self) -> Option<Release> {
        let annotations: Labels = decode(self.annotations?.get()).ok()?;
        annotations.get_str(VERSION_ANNOTATION)?.parse().ok()
    }
}

/// One object of a file, of any kind.
pub struct Document<'a> {
    pub file: &'a Path,
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
}

/// Hands `take` each object of a kind that nodesift reads. Returns the recorded release.
pub fn load(
    paths: &[PathBuf],
    mut take: impl FnMut(Object),
) -> Result<Option<Release>, SnapshotError> {
    let mut intake = Intake::new(|object, _: &str| take(object));
    let recorded = visit(paths, &mut |document| {
        intake.add(document.api_version, document.kind, document.json)
    })?;
    intake.finish();
    Ok(recorded)
}

type Visitor<'a> = dyn FnMut(Document) -> Result<(), FieldError> + 'a;

/// Walks files, folders and lists. An error of `visitor` is reported with its file and object.
/// Returns the newest release that any list records.
pub fn visit(paths: &[PathBuf], visitor: &mut Visitor) -> Result<Option<Release>, SnapshotError> {
    let (mut found, mut recorded) = (Vec::new(), None);
    for path in paths {
        let before = found.len();
        find_files(path, 0, &mut found)?;
        if found.len() == before {
            return Err(SnapshotError::new(
                path,
                "holds no .yaml, .yml or .json file",
            ));
        }
    }
    for file in found {
        let documents = files::read_documents(&file, MAX_BYTES)
            .map_err(|error| SnapshotError::new(&file, error))?;
        for (index, json) in documents.iter().enumerate() {
            let place = Place {
                file: &file,
                name: format!("document {}", index + 1),
                api_version: "",
                kind: "",
                depth: 0,
            };
            visit_document(json, &place, visitor, &mut recorded)
                .map_err(|problem| SnapshotError::new(&file, problem))?;
        }
    }
    Ok(recorded)
}

fn find_files(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<(), SnapshotError> {
    if !path.is_dir() {
        let extension = path
            .extension()
            .and_then(|extension| extension.to_str())
            .map(str::to_lowercase);
        if depth == 0 || matches!(extension.as_deref(), Some("yaml" | "yml" | "json")) {
            found.push(path.to_owned());
        }
        return Ok(());
    }
    if depth > MAX_NESTING {
        return Err(SnapshotError::new(
            path,
            format_args!("is more than {MAX_NESTING} folders deep"),
        ));
    }
    let entries: Result<Vec<_>, _> = std::fs::read_dir(path).and_then(Iterator::collect);
    let mut entries = entries.map_err(|error| SnapshotError::new(path, error))?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    entries
        .iter()
        .try_for_each(|entry| find_files(&entry.path(), depth + 1, found))
}

/// Where a document is, and the type that the list around it implies.
struct Place<'a> {
    file: &'a Path,
    name: String,
    api_version: &'a str,
    kind: &'a str,
    depth: usize,
}

fn visit_document(
    json: &str,
    place: &Place,
    visitor: &mut Visitor,
    recorded: &mut Option<Release>,
) -> Result<(), String> {
    let located = |error: FieldError| format!("{}: {error}", place.name);
    let envelope = if json.starts_with('[') {
        Envelope {
            items: Some(decode(json).map_err(located)?),
            ..Envelope::default()
        }
    } else {
        decode(json).map_err(located)?
    };
    let api_version = if envelope.api_version.is_empty() {
        place.api_version
    } else {
        &envelope.api_version
    };
    let kind = if envelope.kind.is_empty() {
        place.kind
    } else {
        &envelope.kind
    };
    let is_list = kind.ends_with("List") || (kind.is_empty() && envelope.items.is_some());
    if is_list && place.depth >= MAX_NESTING {
        return Err(format!("holds lists more than {MAX_NESTING} deep"));
    }
    if is_list {
        *recorded = envelope.metadata.release().max(*recorded);
        let kind = kind.strip_suffix("List").unwrap_or_default();
        let api_version = if kind.is_empty() { "" } else { api_version };
        return envelope
            .items
            .iter()
            .flatten()
            .enumerate()
            .try_for_each(|(index, item)| {
                let place = Place {
                    file: place.file,
                    name: format!("{}, item {}", place.name, index + 1),
                    api_version,
                    kind,
                    depth: place.depth + 1,
                };
                visit_document(item.get(), &place, visitor, recorded)
            });
    }
    check_kind(kind).map_err(located)?;
    visitor(Document {
        file: place.file,
        api_version,
        kind,
        json,
    })
    .map_err(|error| match &envelope.metadata {
        Identity { name, .. } if name.is_empty() => format!("{} ({kind}): {error}", place.name),
        Identity {
            name, namespace, ..
        } if namespace.is_empty() => format!("{kind} {name}: {error}"),
        Identity {
            name, namespace, ..
        } => format!("{kind} {namespace}/{name}: {error}"),
    })
}

/// Unknown kinds are passed over, so a mistyped one would go unnoticed.
fn check_kind(kind: &str) -> Result<(), FieldError> {
    let known = Kind::ALL.iter().map(|known| known.api().kind);
    let mut known = known.chain(["Deployment", "DaemonSet", "Job"]);
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let problem = match known.find(|known| known.eq_ignore_ascii_case(kind)) {
        Some(meant) if meant != kind => format!("`{kind}` must be written `{meant}`"),
        _ if kind.is_empty() => "is missing".to_owned(),
        _ if !kind.chars().all(is_allowed) => "may hold only ASCII letters and digits".to_owned(),
        _ => return Ok(()),
    };
    Err(FieldError::new("kind", problem))
}
