//! What one test leaves behind never reaches the next. Another test in this program could take the
//! spare servers, so there is only one.

use lab::{ControlPlane, name_of, namespace, node, pod};
use serde_json::json;

#[test]
fn servers_are_handed_on_empty_or_not_at_all() {
    let first = ControlPlane::start();
    let id = first.api_server.id();
    first.priority_classes(&[10]);
    first
        .api
        .create_all([node("node").into(), namespace("team")]);
    let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
    first.api.create(pod("web").namespace("team").with(held));
    let note = first.write("note", "");
    drop(first);

    let second = ControlPlane::start();
    assert_eq!(second.api_server.id(), id);
    assert!(!note.exists() && second.kubeconfig().exists());
    for query in ["", "?resourceVersion=0"] {
        let names = |path: &str| {
            let objects = second.api.list(&format!("{path}{query}"));
            Vec::from_iter(objects.iter().map(|it| name_of(it).to_owned()))
        };
        assert_eq!(names("/api/v1/pods"), [""; 0]);
        assert_eq!(names("/api/v1/nodes"), [""; 0]);
        assert!(!names("/api/v1/namespaces").contains(&"team".into()));
        assert_eq!(names("/apis/scheduling.k8s.io/v1/priorityclasses").len(), 2);
    }
    let labels = json!({"metadata": {"labels": {"changed": "yes"}}});
    second.api.patch(&namespace("default"), labels);
    drop(second);

    let third = ControlPlane::start();
    assert_ne!(third.api_server.id(), id);
    let id = third.api_server.id();
    third.api.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "reader"},
    }));
    drop(third);
    assert_ne!(ControlPlane::start().api_server.id(), id);
}
