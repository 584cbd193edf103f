//! The files given with `-f`.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use crate::files;
use crate::model::Defaults;
use crate::snapshot;
use crate::tools::simulate::Manifests;

/// Standard input can be read only once.
pub fn check_stdin<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let uses = paths.filter(|path| *path == Path::new("-")).count();
    ensure!(uses <= 1, "only one file can be `-`, standard input");
    Ok(())
}

pub fn read(paths: &[PathBuf], namespace: &str, defaults: Defaults) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::new(namespace, defaults);
    let mut is_empty = true;
    snapshot::visit(paths, &mut |document| {
        is_empty = false;
        let file = files::name(document.file);
        manifests.add(&file, document.api_version, document.kind, document.json)
    })?;
    // A gate must not pass because the command that feeds it has failed.
    if let Some(path) = paths.first() {
        ensure!(!is_empty, "{}: holds no object", files::name(path));
    }
    Ok(manifests)
}
