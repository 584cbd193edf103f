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

const fn training_runtime(
    kind: &'static str,
    plural: &'static str,
    is_namespaced: bool,
) -> Related {
    let mut related = namespaced(kind, "trainer.kubeflow.org", plural);
    (related.api.version, related.api.namespaced) = ("v1alpha1", is_namespaced);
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

    /// The templates of Kubeflow's TrainJobs.
    pub const TRAINING_RUNTIMES: [Self; 2] = [
        training_runtime("ClusterTrainingRuntime", "clustertrainingruntimes", false),
        training_runtime("TrainingRuntime", "trainingruntimes", true),
    ];

    pub const CHART_CONFIG: Self = Self {
        label_selector: Some("app.kubernetes.io/name=nodesift"),
        ..namespaced("ConfigMap", "", "configmaps")
    };

    pub fn all() -> impl Iterator<Item = &'static Self> {
        (Self::CONTROLLERS.iter().chain(&Self::TRAINING_RUNTIMES)).chain([
            &Self::AUTOSCALERS,
            &Self::DEPLOYMENTS,
            &Self::CHART_CONFIG,
        ])
    }
}
