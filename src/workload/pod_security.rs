//! The Pod Security Standards, by the fields that pods most often break them with.

use serde_json::Value;

use crate::model::json::{containers, items, text};

/// The label of a namespace that holds its level.
pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
/// Those that the baseline level lets a container add.
const USUAL_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// From the loosest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecurityLevel {
    Privileged,
    Baseline,
    Restricted,
}

impl SecurityLevel {
    pub fn named(name: &str) -> Self {
        match name {
            "privileged" => Self::Privileged,
            "baseline" => Self::Baseline,
            _ => Self::Restricted,
        }
    }

    /// The strictest that the pod meets.
    pub fn of(pod: &Value) -> Self {
        let spec = &pod["spec"];
        let uses_host = ["hostNetwork", "hostPID", "hostIPC"]
            .iter()
            .any(|it| spec[it] == true)
            || (items(spec, "/volumes").iter()).any(|it| !it["hostPath"].is_null());
        let levels = containers(pod).map(|it| Self::of_container(it, spec));
        (levels.min().filter(|_| !uses_host)).unwrap_or(Self::Privileged)
    }

    fn of_container(container: &Value, spec: &Value) -> Self {
        let own = &container["securityContext"];
        let inherited = |field: &str| match &own[field] {
            Value::Null => &spec["securityContext"][field],
            given => given,
        };
        let adds_only = |allowed: &[&str]| {
            (items(own, "/capabilities/add").iter())
                .all(|added| allowed.iter().any(|it| added == it))
        };
        let seccomp = text(inherited("seccompProfile"), "/type");
        let has_host_port =
            (items(container, "/ports").iter()).any(|it| it["hostPort"].as_i64() > Some(0));
        let is_confined = own["allowPrivilegeEscalation"] == false
            && items(own, "/capabilities/drop").contains(&"ALL".into())
            && adds_only(&["NET_BIND_SERVICE"])
            && !seccomp.is_empty();
        if own["privileged"] == true
            || has_host_port
            || seccomp == "Unconfined"
            || !adds_only(&USUAL_CAPABILITIES)
        {
            Self::Privileged
        } else if *inherited("runAsNonRoot") == true
            && (is_confined || spec["os"]["name"] == "windows")
        {
            Self::Restricted
        } else {
            Self::Baseline
        }
    }
}
