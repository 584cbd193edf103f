//! The files given with `-f`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use super::terminal::count;
use crate::files;
use crate::sandbox::{Input, Inventory, Manifests};
use crate::snapshot::{self, Purpose};

/// Standard input can be read only once.
pub fn check_stdin<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let uses = paths.filter(|path| *path == Path::new("-")).count();
    ensure!(uses <= 1, "only one file can be `-`, standard input");
    Ok(())
}

/// `inventory` is `None` if the cluster cannot be seen.
pub fn read(
    paths: &[PathBuf],
    namespace: &str,
    inventory: Option<&Inventory>,
    ignored_kinds: &[String],
) -> anyhow::Result<Input> {
    let mut manifests = Manifests::new(namespace, inventory, ignored_kinds);
    let mut is_empty = true;
    let visited = snapshot::visit(paths, Purpose::Manifests, &mut |document| {
        is_empty = false;
        let file = files::name(document.file);
        manifests.add(&file, document.api_version, document.kind, document.json)
    })?;
    // A gate must not pass because the command that wrote its input has failed.
    if let Some(path) = paths.first() {
        ensure!(!is_empty, "{}: holds no object", files::name(path));
    }
    let mut input = manifests.finish()?;
    input.notes.extend(visited.notes);
    Ok(input)
}

/// A gate must not pass while there may be pods that it has not placed.
pub fn check_all_known(input: &Input) -> anyhow::Result<()> {
    let Some(first) = input.opaque.first() else {
        return Ok(());
    };
    let kinds: BTreeSet<_> = input.opaque.iter().map(|it| it.kind.as_str()).collect();
    let others = match input.opaque.len() - 1 {
        0 => String::new(),
        more => format!(
            " The pods of {} are unknown too.",
            count(more, "more object")
        ),
    };
    bail!(
        "{first}.{others} To judge the rest alone, add `--ignore-kind {}`",
        Vec::from_iter(kinds).join(",")
    )
}
