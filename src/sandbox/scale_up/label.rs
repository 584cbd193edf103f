//! Names in a form that fits a label.

use crate::text::short_hash;

/// A short hash. It is stored in the cluster, so it must be the same in every build.
pub fn label_value(text: &str) -> String {
    short_hash(text, 6)
}

#[cfg(test)]
#[test]
fn a_label_is_the_start_of_the_sha_256() {
    assert_eq!(label_value("abc"), "ba7816bf8f01");
}
