//! The warning about a release of Kubernetes that the tests do not cover.

use lab::{MockServer, Nodesift, Reply, wait_for};
use serde_json::json;

use crate::support::BINARY;

#[test]
fn only_an_untested_release_draws_a_warning() {
    for (minor, is_tested) in [
        ("29", false),
        ("30", true),
        ("34+", true),
        ("340", false),
        ("35", false),
        ("36", true),
    ] {
        let server = MockServer::start(move |request| match request.path.starts_with("/version") {
            true => Reply::ok(&json!({"major": "1", "minor": minor, "gitVersion": "v1-vendor"})),
            // Newer rules are adopted only once it is known whether their kinds are served.
            false if request.path.contains("devicetaintrules") => Reply::text(404, "no such kind"),
            false => Reply::text(503, "not today"),
        });
        let kubeconfig = json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": server.url()}}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let source = format!("--kubeconfig={}", file.path().display());
        let nodesift = Nodesift::spawn(BINARY, &json!({}), &[source]);
        let line = wait_for("the release to be logged", || {
            let log = nodesift.process.log();
            log.lines()
                .find(|line| line.contains("v1-vendor"))
                .map(String::from)
        });
        assert_eq!(line.contains("WARN"), !is_tested, "{line}");
    }
}
