//! The annotations that keep an autoscaler from evicting a pod, and which of them nodesift has set.

use serde_json::{Map, Value};

use crate::model::{Labels, Meta, Sym};

/// One autoscaler's.
pub struct OptOut {
    pub key: &'static str,
    pub value: &'static str,
    /// nodesift sets this beside it, to the name of its installation.
    pub signature: &'static str,
    /// With the value `true`, this does the same for a whole node.
    pub node_key: &'static str,
}

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const OPT_OUTS: [OptOut; 2] = [
    OptOut {
        key: SAFE_TO_EVICT,
        value: "false",
        signature: "nodesift/safe-to-evict-set-by",
        node_key: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    },
    OptOut {
        key: DO_NOT_DISRUPT,
        value: "true",
        signature: "nodesift/do-not-disrupt-set-by",
        node_key: DO_NOT_DISRUPT,
    },
];

impl OptOut {
    /// Somebody who gives the annotation another value has made it theirs.
    pub fn is_nodesifts(&self, annotations: &Labels) -> bool {
        annotations.text(self.key) == Some(self.value) && annotations.text(self.signature).is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mark {
    is_set: bool,
    opts_out: bool,
    is_signed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Protection {
    /// One for each of [`OPT_OUTS`].
    marks: [Mark; 2],
    /// The installation that has signed any of them.
    pub signed_by: Option<Sym>,
}

impl Protection {
    pub(super) fn read(metadata: &Meta) -> Self {
        let text = metadata.annotations.map_or("", |it| it.get());
        if !text.contains("safe-to-evict") && !text.contains("do-not-disrupt") {
            return Self::default();
        }
        let annotations = metadata.annotations().unwrap_or_default();
        Self {
            marks: OPT_OUTS.map(|it| Mark {
                is_set: annotations.text(it.key).is_some(),
                opts_out: annotations.text(it.key) == Some(it.value),
                is_signed: annotations.text(it.signature).is_some(),
            }),
            signed_by: (OPT_OUTS.iter())
                .find_map(|it| annotations.text(it.signature).map(Sym::new)),
        }
    }

    /// `autoscaler` is a place in [`OPT_OUTS`]. `Some(true)` if somebody else has told it to leave
    /// the pod alone, and `Some(false)` if they have given that annotation any other value.
    pub fn opted_out_by_others(&self, autoscaler: usize) -> Option<bool> {
        let mark = self.marks[autoscaler];
        (mark.is_set && !(mark.is_signed && mark.opts_out)).then_some(mark.opts_out)
    }

    /// The patch of its annotations that protects it in this installation's name, or with `None` no
    /// longer does. It is empty if there is nothing to do.
    pub fn changes(&self, signer: Option<&str>) -> Map<String, Value> {
        let mut patch = Map::new();
        for (opt_out, mark) in OPT_OUTS.iter().zip(self.marks) {
            let (value, signature) = match signer {
                Some(name) if !mark.is_set => (Some(opt_out.value.into()), name.into()),
                _ if !mark.is_signed => continue,
                Some(_) if mark.opts_out => continue,
                _ => (mark.opts_out.then_some(Value::Null), Value::Null),
            };
            patch.extend(value.map(|it| (opt_out.key.to_owned(), it)));
            patch.insert(opt_out.signature.to_owned(), signature);
        }
        patch
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Pod;

    /// What is left of these annotations once the pod has been protected, and once that has ended.
    fn round_trip(annotations: Value) -> [Value; 2] {
        let mut pod = json!({"metadata": {"name": "pod", "annotations": annotations}});
        [Some("me"), None].map(|signer| {
            let changes = |pod: &Value| {
                let pod = Pod::from_json(&pod.to_string()).unwrap();
                pod.status.protection.changes(signer)
            };
            for (key, value) in changes(&pod) {
                let all = pod["metadata"]["annotations"].as_object_mut().unwrap();
                all.insert(key, value);
                all.retain(|_, it| !it.is_null());
            }
            assert_eq!(changes(&pod), Map::new());
            pod["metadata"]["annotations"].clone()
        })
    }

    #[test]
    fn only_its_own_marks_are_ever_changed() {
        let [first, second] = &OPT_OUTS;
        let other = json!({second.key: "true", second.signature: "me"});
        let with_other = |own: &Value| lab::claims::with(other.clone(), own.clone());
        let both = with_other(&json!({first.key: "false", first.signature: "me"}));
        assert_eq!(round_trip(json!({})), [both.clone(), json!({})]);
        assert_eq!(
            round_trip(json!({first.signature: "me"})),
            [both, json!({})]
        );
        for value in ["true", "false", "on-completion", ""] {
            let theirs = json!({first.key: value});
            assert_eq!(round_trip(theirs.clone()), [with_other(&theirs), theirs]);
        }
        let (taken_over, theirs) = (
            json!({first.key: "true", first.signature: "me"}),
            json!({first.key: "true"}),
        );
        assert_eq!(round_trip(taken_over), [with_other(&theirs), theirs]);
    }
}
