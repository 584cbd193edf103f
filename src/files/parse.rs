//! From bytes to documents, without holding the whole text.

use std::io::{BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::FileError;

/// How much of a file decides whether it is JSON.
const HEAD_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// YAML 1.1: `yes` is true, `0644` is octal, and of a repeated key the last counts.
    Kubectl,
    /// Only `true` and `false` are booleans, and a repeated key is a mistake.
    Config,
}

/// Hands `take` each document that is not empty, for as long as it returns true.
pub(super) fn each_document<T: DeserializeOwned>(
    mut source: impl Read,
    size: u64,
    dialect: Dialect,
    mut take: impl FnMut(T) -> bool,
) -> Result<(), FileError> {
    let start = first_bytes(&mut source, 2)?;
    let unmarked = match start[..] {
        [0, 1..=255] => Some(encoding_rs::UTF_16BE),
        [1..=255, 0] => Some(encoding_rs::UTF_16LE),
        _ => None,
    };
    let mut text = DecodeReaderBytesBuilder::new()
        .encoding(unmarked)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(start).chain(source));
    let head = first_bytes(&mut text, HEAD_BYTES)?;
    if str::from_utf8(&head).is_err_and(|error| error.error_len().is_some()) {
        return Err(FileError::NotText);
    }
    let size = match head.len() as u64 {
        whole @ ..HEAD_BYTES => whole,
        _ => size,
    };
    let has_bracket = matches!(head.trim_ascii_start().first(), Some(b'{' | b'['));
    let is_json = has_bracket && begins_as_json(&head);
    let text = BufReader::with_capacity(1 << 16, Cursor::new(head).chain(text));
    if is_json {
        for document in serde_json::Deserializer::from_reader(text).into_iter::<Option<T>>() {
            if !document?.is_none_or(&mut take) {
                break;
            }
        }
        return Ok(());
    }
    let mut text = Unmarked {
        text,
        line: Cursor::default(),
    };
    for document in serde_saphyr::read_with_options(&mut text, options(dialect, size)) {
        let document = document.map_err(|error| FileError::Yaml {
            may_be_json: has_bracket,
            problem: error.render_with_formatter(&UserMessageFormatter),
        })?;
        if !take(document) {
            break;
        }
    }
    Ok(())
}

fn first_bytes(source: &mut impl Read, most: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// JSON is YAML too, but its own parser is many times faster.
fn begins_as_json(head: &[u8]) -> bool {
    let mut documents = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    (documents.find_map(Result::err)).is_none_or(|error| error.is_eof())
}

fn options(dialect: Dialect, size: u64) -> serde_saphyr::Options {
    // Budgets grow with the text: a cluster dump is large, but aliases must not multiply a small file.
    let budget = usize::try_from(size)
        .unwrap_or(usize::MAX)
        .saturating_add(500_000);
    let is_kubectl = dialect == Dialect::Kubectl;
    serde_saphyr::options! {
        strict_booleans: !is_kubectl,
        legacy_octal_numbers: is_kubectl,
        duplicate_keys: if is_kubectl { DuplicateKeyPolicy::PassThrough } else { DuplicateKeyPolicy::Error },
        non_finite_float_policy: if is_kubectl { NonFiniteFloatPolicy::AsString } else { NonFiniteFloatPolicy::Reject },
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: budget.saturating_mul(2),
            max_nodes: budget,
            max_documents: budget,
            max_aliases: budget,
            max_anchors: budget,
            max_merge_keys: budget,
            max_total_scalar_bytes: budget.saturating_mul(2).saturating_add(64 << 20),
            max_total_comment_bytes: budget,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Files that were joined end to end carry a byte order mark each, at the start of a line.
struct Unmarked<R> {
    text: R,
    line: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Unmarked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let line = self.line.get_mut();
            line.clear();
            self.text.read_until(b'\n', line)?;
            let start = line
                .starts_with(BYTE_ORDER_MARK)
                .then_some(BYTE_ORDER_MARK.len());
            self.line.set_position(start.unwrap_or(0) as u64);
        }
        self.line.read(buffer)
    }
}
