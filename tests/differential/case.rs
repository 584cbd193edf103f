//! A generated cluster, its profiles, and the pods to ask about.

use serde_json::{Value, json};

use crate::answer::Question;

#[derive(Clone, Debug)]
pub struct Case {
    pub question: Question,
    /// The release of Kubernetes that it is drawn for, such as 34.
    pub minor: u32,
    /// The feature gates to turn on, among [`crate::stage::OPTIONAL_GATES`].
    pub gates: Vec<&'static str>,
    pub profiles: Vec<Value>,
    /// Created in this order, each with its `status`. A pod with a `deletionTimestamp` is left
    /// terminating. A [`uid_placeholder`] becomes the UID of the earlier object that it names.
    pub objects: Vec<Value>,
}

impl Case {
    pub fn of_kind(&mut self, kind: &str) -> impl Iterator<Item = &mut Value> {
        self.objects
            .iter_mut()
            .filter(move |object| object["kind"] == kind)
    }

    pub fn probes(&mut self) -> impl Iterator<Item = &mut Value> {
        self.objects.iter_mut().filter(|object| is_probe(object))
    }

    /// The pods that are bound to a node.
    pub fn placed(&mut self) -> impl Iterator<Item = &mut Value> {
        self.of_kind("Pod").filter(|pod| !is_probe(pod))
    }
}

/// A probe is a pod behind a scheduling gate, which is lifted when its turn comes.
pub fn make_probe(pod: &mut Value) {
    pod["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]);
}

pub fn is_probe(object: &Value) -> bool {
    object["spec"]["schedulingGates"].is_array()
}

pub fn uid_placeholder(kind: &str, namespace: &str, name: &str) -> String {
    format!("<uid of {kind} {namespace}/{name}>")
}
