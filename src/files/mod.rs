//! Reading YAML and JSON files as people save them.

mod parse;
mod stream;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

pub use self::parse::Dialect;
pub use self::stream::{Piece, stream};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("is not text in UTF-8 or UTF-16")]
    NotText,
    #[error("is not valid JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("is not valid {}YAML: {problem}", if *may_be_json { "JSON or " } else { "" })]
    Yaml { may_be_json: bool, problem: String },
}

/// What to call a file in a message.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

/// A token, a password or PEM, without the white space that an editor or `echo` leaves around it.
pub fn read_secret(file: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
    ensure!(!text.is_empty(), "{} is empty", file.display());
    Ok(text)
}

/// The JSON of each document in a small file that is not empty. `-` is standard input.
pub fn read_documents(
    path: &Path,
    most_bytes: u64,
    dialect: Dialect,
) -> Result<Vec<String>, FileError> {
    with_file(path, most_bytes, |source, size| {
        documents(source, size, dialect)
    })
}

pub fn parse_documents(bytes: &[u8]) -> Result<Vec<String>, FileError> {
    documents(bytes, bytes.len() as u64, Dialect::Config)
}

fn documents(source: impl Read, size: u64, dialect: Dialect) -> Result<Vec<String>, FileError> {
    let mut all = Vec::new();
    parse::each_document(source, size, dialect, |document: Value| {
        all.push(document.to_string());
        true
    })?;
    Ok(all)
}

/// Hands `read` the bytes, and the most that there can be.
fn with_file<T>(
    path: &Path,
    most_bytes: u64,
    read: impl FnOnce(&mut dyn Read, u64) -> Result<T, FileError>,
) -> Result<T, FileError> {
    let (source, size): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(std::io::stdin()), most_bytes)
    } else {
        let file = std::fs::File::open(path)?;
        let facts = file.metadata()?;
        let size = if facts.is_file() {
            facts.len()
        } else {
            most_bytes
        };
        (Box::new(file), size)
    };
    if size > most_bytes {
        return Err(FileError::TooLarge(most_bytes));
    }
    let mut source = source.take(most_bytes + 1);
    let result = read(&mut source, size);
    match source.limit() {
        0 => Err(FileError::TooLarge(most_bytes)),
        _ => result,
    }
}
