//! Reading YAML and JSON files as people save them.

mod json;
mod scalar;
mod sink;
mod text;
mod yaml;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, UserMessageFormatter};

pub use self::sink::Piece;
use self::sink::Sink;
use self::text::{Lines, Text};

const PIECES_IN_FLIGHT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `yes` is true, `0644` is octal, and of a repeated key the last counts.
    Kubectl,
    /// As kubectl's, but a repeated key is a mistake.
    KubeScheduler,
    /// YAML 1.2: only `true` and `false` are booleans, and a repeated key is a mistake.
    Config,
}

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
    with_file(path, most_bytes, |source| documents(source, dialect))
}

pub fn parse_documents(bytes: &[u8]) -> Result<Vec<String>, FileError> {
    documents(bytes, Dialect::Config)
}

fn documents(source: impl Read, dialect: Dialect) -> Result<Vec<String>, FileError> {
    let mut all = Vec::new();
    let take = &mut |(Piece::Head(json) | Piece::Item(json) | Piece::Rest(json))| {
        all.push(json);
        true
    };
    let sink = &mut Sink {
        splits_lists: false,
        take,
    };
    parse(source, dialect, sink)?;
    Ok(all)
}

/// Reads a file of API objects on a thread of its own, which ends when the pieces are dropped.
pub fn stream(
    path: &Path,
    most_bytes: u64,
) -> Result<impl Iterator<Item = Result<Piece, FileError>> + use<>, FileError> {
    let (sender, pieces) = std::sync::mpsc::sync_channel(PIECES_IN_FLIGHT);
    let path = path.to_owned();
    let read = move || {
        let take = &mut |piece| sender.send(Ok(piece)).is_ok();
        let sink = &mut Sink {
            splits_lists: true,
            take,
        };
        with_file(&path, most_bytes, |source| {
            parse(source, Dialect::Kubectl, sink)
        })
    };
    let thread = std::thread::Builder::new().spawn(read)?;
    // A parser that has crashed must not look like the end of the file.
    let crash = |_| Err(std::io::Error::other("the parser failed on it").into());
    let failure = std::iter::once_with(move || thread.join().unwrap_or_else(crash).err());
    Ok(pieces.into_iter().chain(failure.flatten().map(Err)))
}

fn parse(source: impl Read, dialect: Dialect, sink: &mut Sink) -> Result<(), FileError> {
    match text::open(source)? {
        Text::Json(text) => json::read(text, sink),
        Text::Yaml(lines) if dialect == Dialect::Config => read_config(lines, sink),
        Text::Yaml(lines) => yaml::read(lines, dialect, sink),
    }
}

fn read_config(mut lines: Lines<impl std::io::BufRead>, sink: &mut Sink) -> Result<(), FileError> {
    /// More than a config of 1 MiB can hold, unless aliases multiply it.
    const MOST: usize = 2 << 20;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: 2 * MOST,
            max_nodes: MOST,
            max_documents: MOST,
            max_aliases: MOST,
            max_anchors: MOST,
            max_merge_keys: MOST,
            enforce_alias_anchor_ratio: false,
        },
    };
    let may_be_json = lines.may_be_json;
    for document in serde_saphyr::read_with_options::<_, Value>(&mut lines, options) {
        sink.end_document(document.map_err(|error| FileError::Yaml {
            may_be_json,
            problem: error.render_with_formatter(&UserMessageFormatter),
        })?);
    }
    Ok(())
}

fn with_file<T>(
    path: &Path,
    most_bytes: u64,
    read: impl FnOnce(&mut dyn Read) -> Result<T, FileError>,
) -> Result<T, FileError> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path)?;
        if file.metadata()?.len() > most_bytes {
            return Err(FileError::TooLarge(most_bytes));
        }
        Box::new(file)
    };
    let mut source = source.take(most_bytes + 1);
    let result = read(&mut source);
    match source.limit() {
        0 => Err(FileError::TooLarge(most_bytes)),
        _ => result,
    }
}
