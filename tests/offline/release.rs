//! What a release publishes beside the program.

use std::process::Command;

use serde_json::{Value, json};

#[test]
fn the_krew_manifest_has_each_archive_with_its_checksum() {
    let folder = tempfile::tempdir().unwrap();
    for name in [
        "nodesift-darwin-arm64.tar.gz",
        "nodesift-linux-amd64.tar.gz",
        "nodesift-0.1.0.tgz",
    ] {
        std::fs::write(folder.path().join(name), "abc").unwrap();
    }
    let mut script = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/deploy/krew-manifest.sh"
    ));
    script
        .arg(folder.path())
        .args(["https://git.example/nodesift", "v0.1.0"]);
    let manifest: Value = serde_saphyr::from_str(&lab::run(&mut script)).unwrap();
    let platform = |os: &str, arch: &str| {
        json!({
            "selector": {"matchLabels": {"os": os, "arch": arch}},
            "uri": format!("https://git.example/nodesift/releases/download/v0.1.0/nodesift-{os}-{arch}.tar.gz"),
            "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "bin": "nodesift",
        })
    };
    assert_eq!(
        manifest["spec"]["platforms"],
        json!([platform("darwin", "arm64"), platform("linux", "amd64")])
    );
    assert_eq!(manifest["spec"]["version"], "v0.1.0");
}
