//! What the fuzz targets share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use nodesift::internals::{App, Config};
use serde_json::json;

/// The default plugins, and policies that read as much of a pod and a node as any.
pub static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let rule =
        json!({"name": "a", "reason": "b", "expression": "size(pod.spec) + size(node.spec) >= 0"});
    let enabled = ["LimitOvercommit", "PreemptionGuard", "Rules"].map(|name| json!({"name": name}));
    let profile = json!({
        "plugins": {"multiPoint": {"enabled": enabled}},
        "pluginConfig": [{"name": "Rules", "args": {"filters": [rule]}}],
    });
    let config = json!({"mode": "decide", "kubernetesVersion": "1.38", "profiles": [profile]});
    Arc::new(Config::from_value(&config).unwrap())
});

/// The program reads configs and snapshots from files alone.
pub fn with_file<T>(content: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let path = std::env::temp_dir().join(format!("nodesift-fuzz-{}", std::process::id()));
    std::fs::write(&path, content).unwrap();
    let result = read(&path);
    std::fs::remove_file(path).unwrap();
    result
}

pub fn small_cluster(config: Arc<Config>) -> App {
    let path = PathBuf::from(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/seeds/snapshot/small.json"
    ));
    App::snapshot(config, &[path]).unwrap()
}

/// What was read must be safe to use too.
pub fn judge_pods(app: &App) {
    let (mut engine, now) = (app.engine(), Timestamp::UNIX_EPOCH);
    let nodes = engine.cluster().nodes();
    let names: Vec<_> = nodes.ids().map(|id| nodes.name(id).to_string()).collect();
    let pods: Vec<_> = engine.cluster().pods().take(4).cloned().collect();
    for pod in pods {
        if let Ok(verdicts) = engine.filter(&pod, &names, &[], now) {
            assert_eq!(verdicts.len(), names.len());
        }
        if let Ok(scores) = engine.prioritize(&pod, &names, &[], now) {
            assert!(scores.iter().all(|score| *score >= 0), "{scores:?}");
        }
    }
}
