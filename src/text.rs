//! Lists and hashes as text.

use std::fmt::Display;

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// The first `bytes` of the text's SHA-256, in hexadecimal. It is the same in every build, so it may be stored.
pub fn short_hash(text: &str, bytes: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let start = hash.as_ref().iter().take(bytes);
    start.map(|it| format!("{it:02x}")).collect()
}
