//! Names in a form that fits a label.

use std::hash::{DefaultHasher, Hasher};

/// A short hash, which is the same in every process.
pub fn label_value(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    format!("{:012x}", hasher.finish() >> 16)
}
