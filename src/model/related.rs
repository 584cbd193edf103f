//! The kinds that do not bear on placement, but tell how many pods a workload has or which config
//! serves it. Only the tools read them, and do without any that they may not list.

use super::KindApi;

pub struct Related {
    pub api: KindApi,
    pub field_selector: Option<&'static str>,
    pub label_selector: Option<&'static str>,
}

const fn namespaced(kind: &'static str, group: &'static str, plural: &'static str) -> Related {
    Related {
        api: KindApi::namespaced(kind, group, plural),
        field_selector: None,
        label_selector: None,
    }
}

const TRAINER: (&str, &str) = ("trainer.kubeflow.org", "v1alpha1");
const KUEUE: (&str, &str) = ("kueue.x-k8s.io", "v1beta2");

const fn custom(
    (group, version): (&'static str, &'static str),
    kind: &'static str,
    plural: &'static str,
    is_namespaced: bool,
) -> Related {
    let mut related = namespaced(kind, group, plural);
    (related.api.version, related.api.namespaced) = (version, is_namespaced);
    related
}

impl Related {
    pub const DAEMON_SETS: Self = namespaced("DaemonSet", "apps", "daemonsets");
    pub const AUTOSCALERS: Self = namespaced(
        "HorizontalPodAutoscaler",
        "autoscaling",
        "horizontalpodautoscalers",
    );
    pub const DEPLOYMENTS: Self = namespaced("Deployment", "apps", "deployments");

    pub const CONTROLLERS: [Self; 2] = [
        Self::DAEMON_SETS,
        Self {
            field_selector: Some("reason=FailedCreate"),
            ..namespaced("Event", "", "events")
        },
    ];

    /// What tells whether a pod may be moved.
    pub const FOR_MOVES: [Self; 1] = [Self::DEPLOYMENTS];

    /// What a job takes part of its pods from: Kubeflow's runtimes, and Kueue's queues and flavors.
    pub const FOR_JOBS: [Self; 5] = [
        custom(
            TRAINER,
            "ClusterTrainingRuntime",
            "clustertrainingruntimes",
            false,
        ),
        custom(TRAINER, "TrainingRuntime", "trainingruntimes", true),
        custom(KUEUE, "ClusterQueue", "clusterqueues", false),
        custom(KUEUE, "LocalQueue", "localqueues", true),
        custom(KUEUE, "ResourceFlavor", "resourceflavors", false),
    ];

    pub const CHART_CONFIG: Self = Self {
        label_selector: Some("app.kubernetes.io/name=nodesift"),
        ..namespaced("ConfigMap", "", "configmaps")
    };

    pub fn all() -> impl Iterator<Item = &'static Self> {
        (Self::CONTROLLERS.iter().chain(&Self::FOR_JOBS)).chain([
            &Self::AUTOSCALERS,
            &Self::DEPLOYMENTS,
            &Self::CHART_CONFIG,
        ])
    }
}
