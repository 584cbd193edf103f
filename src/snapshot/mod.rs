//! Clusters saved as files.

mod folders;
mod intake;
mod origin;
mod stock;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use self::intake::Intake;
pub use self::origin::Origin;
pub use self::stock::{take_stock, trimmed};
use self::walk::Walk;
use crate::files;
use crate::model::{FieldError, Kind, Object};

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

/// One object of a file, of any kind.
pub struct Document<'a> {
    pub file: &'a Path,
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
}

/// Hands `take` each object of a kind that nodesift reads.
pub fn load(paths: &[PathBuf], mut take: impl FnMut(Object)) -> Result<Origin, SnapshotError> {
    let mut intake = Intake::new(|object, _: &str| take(object));
    let visited = visit(paths, Purpose::Cluster, &mut |document| {
        intake.add(document.api_version, document.kind, document.json)
    })?;
    intake.finish();
    visited.notes.iter().for_each(|note| tracing::warn!(note));
    Ok(visited.origin)
}

type Visitor<'a> = dyn FnMut(Document) -> Result<(), FieldError> + 'a;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A dump, whose folders may hold other files too.
    Cluster,
    /// What is about to be applied.
    Manifests,
}

#[derive(Default)]
pub struct Visited {
    pub origin: Origin,
    pub notes: Vec<String>,
}

/// Walks files, folders and lists. An error of `visitor` is reported with its file and object.
pub fn visit(
    paths: &[PathBuf],
    purpose: Purpose,
    visitor: &mut Visitor,
) -> Result<Visited, SnapshotError> {
    let (mut visited, mut foreign) = (Visited::default(), Vec::new());
    let mut kinds = BTreeSet::new();
    let visitor = &mut |document: Document| {
        let known = Kind::find(document.api_version, document.kind);
        kinds.insert(known.map_or(document.kind, |it| it.api().name).to_owned());
        visitor(document)
    };
    for path in paths {
        for file in folders::files_at(path, purpose)? {
            let mut walk = Walk {
                file: &file,
                visitor,
                may_be_foreign: purpose == Purpose::Cluster && file != *path,
                origin: &mut visited.origin,
                has_foreign: false,
            };
            walk.run()
                .map_err(|problem| SnapshotError::new(&file, problem))?;
            foreign.extend(walk.has_foreign.then(|| files::name(&file)));
        }
    }
    // Another file may make up for what a snapshot lacks.
    (visited.origin.forbidden).retain(|api| !kinds.contains(api.name));
    if let Some(first) = foreign.first() {
        visited.notes.push(match foreign.len() - 1 {
            0 => format!("Skipped content that is not a Kubernetes object in {first}."),
            more => format!(
                "Skipped content that is not a Kubernetes object in {first} and {more} more."
            ),
        });
    }
    Ok(visited)
}
