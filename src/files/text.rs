//! From bytes to JSON or YAML in UTF-8, without holding the whole file.

use std::io::{BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;

use super::FileError;

/// How much of a file decides whether it is JSON.
const HEAD_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Text<R> {
    Json(R),
    Yaml(Lines<R>),
}

pub(super) fn open(mut source: impl Read) -> Result<Text<impl BufRead>, FileError> {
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
    let may_be_json = matches!(head.trim_ascii_start().first(), Some(b'{' | b'['));
    let is_json = may_be_json && begins_as_json(&head);
    let text = BufReader::with_capacity(1 << 16, Cursor::new(head).chain(text));
    Ok(match is_json {
        true => Text::Json(text),
        false => Text::Yaml(Lines {
            text,
            line: Cursor::default(),
            count: 0,
            may_be_json,
        }),
    })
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

/// YAML a line at a time, which is how kubectl hands it to its parser: the last line gets a line
/// break, and `---#` separates documents.
pub(super) struct Lines<R> {
    text: R,
    line: Cursor<Vec<u8>>,
    /// How many have been read.
    pub count: u64,
    pub may_be_json: bool,
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.line.set_position(0);
            let line = self.line.get_mut();
            line.clear();
            if self.text.read_until(b'\n', line)? > 0 {
                self.count += 1;
                line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
            }
            // Files that were joined end to end carry one each.
            if line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
            if line.starts_with(b"---#") {
                line.insert(3, b' ');
            }
        }
        self.line.read(buffer)
    }
}
