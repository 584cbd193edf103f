//! The files given with `-f`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};

use super::terminal::count;
use crate::files;
use crate::sandbox::{Descriptions, Input, Inventory, Manifests, ReadOptions};
use crate::snapshot::{self, Purpose};

const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;
const MAX_NAMED_FIELDS: usize = 20;

/// Standard input can be read only once.
pub fn check_stdin<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let uses = paths.filter(|path| *path == Path::new("-")).count();
    ensure!(uses <= 1, "only one file can be `-`, standard input");
    Ok(())
}

/// The files given with `--kinds`.
pub fn descriptions(paths: &[PathBuf]) -> anyhow::Result<Descriptions> {
    let mut all = Descriptions::default();
    for path in paths {
        let read = || {
            let documents =
                files::read_documents(path, MAX_DESCRIPTION_BYTES, files::Dialect::Config)?;
            anyhow::Ok(Descriptions::parse(&documents)?)
        };
        all.extend(read().map_err(|error| anyhow!("{}: {error}", files::name(path)))?);
    }
    Ok(all)
}

/// `inventory` is `None` if the cluster cannot be seen.
pub fn read(
    paths: &[PathBuf],
    namespace: &str,
    inventory: Option<&Inventory>,
    options: &ReadOptions,
) -> anyhow::Result<Input> {
    let mut manifests = Manifests::new(namespace, inventory, options);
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
        return check_fields_known(input);
    };
    let kinds: BTreeSet<_> = input.opaque.iter().map(|it| it.kind.as_str()).collect();
    let others = match input.opaque.len() - 1 {
        0 => String::new(),
        more => format!(
            " The pods of {} are unknown too.",
            count(more, "more object")
        ),
    };
    let describing = match input.opaque.iter().any(|it| it.may_be_described) {
        true => " Say where a kind has its replicas and resources with `--kinds FILE`.",
        false => "",
    };
    bail!(
        "{first}.{others}{describing} To judge the rest alone, add `--ignore-kind {}`",
        Vec::from_iter(kinds).join(",")
    )
}

fn check_fields_known(input: &Input) -> anyhow::Result<()> {
    let Some(first) = input.opaque_fields.first() else {
        return Ok(());
    };
    let names = BTreeSet::from_iter(input.opaque_fields.iter().map(|it| it.name.as_str()));
    let (others, these) = match names.len() - 1 {
        0 => (String::new(), "it"),
        more => (
            format!(" There is doubt about {} too.", count(more, "more field")),
            "them",
        ),
    };
    let error = first.error.to_string();
    let stop = if error.ends_with('?') { "" } else { "." };
    let names = Vec::from_iter(names.into_iter().take(MAX_NAMED_FIELDS)).join(",");
    bail!(
        "{error}{stop}{others} To judge the pods without {these}, add `--ignore-field {}`",
        shlex::Quoter::new().allow_nul(true).quote(&names)?
    )
}
