//! Names in a form that fits a label.

use ring::digest::{SHA256, digest};

/// A short hash. It is stored in the cluster, so it must be the same in every build.
pub fn label_value(text: &str) -> String {
    let hash = digest(&SHA256, text.as_bytes());
    let bytes = hash.as_ref().iter().take(6);
    bytes.map(|it| format!("{it:02x}")).collect()
}

#[cfg(test)]
#[test]
fn a_label_is_the_start_of_the_sha_256() {
    assert_eq!(label_value("abc"), "ba7816bf8f01");
}
