//! Reading YAML and JSON files as people save them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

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
    #[error("is not valid YAML: {0}")]
    Yaml(String),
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

/// The JSON of each document in a file that is not empty. `-` is standard input.
pub fn read_documents(path: &Path, most_bytes: u64) -> Result<Vec<String>, FileError> {
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path)?;
        if file.metadata()?.len() > most_bytes {
            return Err(FileError::TooLarge(most_bytes));
        }
        Box::new(file)
    };
    let mut bytes = Vec::new();
    if reader.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 > most_bytes {
        return Err(FileError::TooLarge(most_bytes));
    }
    parse_documents(&bytes)
}

pub fn parse_documents(bytes: &[u8]) -> Result<Vec<String>, FileError> {
    let encoding = match bytes {
        [0, 1..=255, ..] => encoding_rs::UTF_16BE,
        [1..=255, 0, ..] => encoding_rs::UTF_16LE,
        _ => encoding_rs::UTF_8,
    };
    // A byte order mark overrides the guess.
    let (text, _, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        return Err(FileError::NotText);
    }
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml_documents(&text);
    }
    // JSON is YAML too, but its own parser is many times faster.
    let stream = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let documents: Result<_, _> = stream
        .map(|document| document.map(|json| json.get().to_owned()))
        .collect();
    documents.or_else(|error| yaml_documents(&text).map_err(|_| error.into()))
}

fn yaml_documents(text: &str) -> Result<Vec<String>, FileError> {
    // Budgets grow with the text: a cluster dump is large, but aliases must not multiply a small file.
    let budget = text.len() + 10_000;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: 2 * budget,
            max_nodes: budget,
            max_documents: budget,
            max_total_scalar_bytes: 16 * budget,
            max_total_comment_bytes: budget,
        },
    };
    // Files that were joined end to end carry a byte order mark each.
    let text = text.replace("\n\u{feff}", "\n");
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| FileError::Yaml(error.to_string()))?;
    Ok(documents
        .iter()
        .filter(|document| !document.is_null())
        .map(Value::to_string)
        .collect())
}
