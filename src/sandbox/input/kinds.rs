//! What an object's type alone tells: whether it is still served, and whether it makes pods.

use serde_json::Value;

use crate::model::json::{items, remove, text};
use crate::model::kueue::QUEUE_NAME;
use crate::model::{FieldError, group_of};
use crate::workload::WorkloadKind;

/// Each version that no supported release serves, the kinds that it had unless all are gone, and
/// its successor.
#[rustfmt::skip]
const RETIRED: &[(&str, &[&str], &str)] = &[
    ("extensions/v1beta1", &["Ingress", "NetworkPolicy"], "networking.k8s.io/v1"),
    ("extensions/v1beta1", &["PodSecurityPolicy"], ""),
    ("extensions/v1beta1", &[], "apps/v1"),
    ("apps/v1beta1", &[], "apps/v1"),
    ("apps/v1beta2", &[], "apps/v1"),
    ("batch/v1beta1", &[], "batch/v1"),
    ("batch/v2alpha1", &[], "batch/v1"),
    ("policy/v1beta1", &["PodSecurityPolicy"], ""),
    ("policy/v1beta1", &[], "policy/v1"),
    ("autoscaling/v2beta1", &[], "autoscaling/v2"),
    ("autoscaling/v2beta2", &[], "autoscaling/v2"),
    ("admissionregistration.k8s.io/v1beta1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], "admissionregistration.k8s.io/v1"),
    ("apiextensions.k8s.io/v1beta1", &[], "apiextensions.k8s.io/v1"),
    ("apiregistration.k8s.io/v1beta1", &[], "apiregistration.k8s.io/v1"),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], "certificates.k8s.io/v1"),
    ("coordination.k8s.io/v1beta1", &["Lease"], "coordination.k8s.io/v1"),
    ("discovery.k8s.io/v1beta1", &[], "discovery.k8s.io/v1"),
    ("events.k8s.io/v1beta1", &[], "events.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta1", &[], "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &[], "flowcontrol.apiserver.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], "networking.k8s.io/v1"),
    ("node.k8s.io/v1beta1", &[], "node.k8s.io/v1"),
    ("rbac.authorization.k8s.io/v1alpha1", &[], "rbac.authorization.k8s.io/v1"),
    ("rbac.authorization.k8s.io/v1beta1", &[], "rbac.authorization.k8s.io/v1"),
    ("scheduling.k8s.io/v1alpha1", &["PriorityClass"], "scheduling.k8s.io/v1"),
    ("scheduling.k8s.io/v1beta1", &["PriorityClass"], "scheduling.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "CSIStorageCapacity", "StorageClass", "VolumeAttachment"], "storage.k8s.io/v1"),
];

const DEVICES: &str = "resource.k8s.io";

pub const WORKLOAD_GROUPS: [&str; 3] = ["", "apps", "batch"];

#[rustfmt::skip]
const PODLESS_CORE_KINDS: &[&str] = &[
    "Binding", "ConfigMap", "ControllerRevision", "Endpoints", "Event", "PodTemplate", "Secret", "ServiceAccount",
];

/// API groups of which no kind makes pods. Those under them count too.
#[rustfmt::skip]
const PODLESS_GROUPS: &[&str] = &[
    "autoscaling", "policy", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
    "apiserver.k8s.io", "authentication.k8s.io", "authorization.k8s.io", "autoscaling.k8s.io", "certificates.k8s.io",
    "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "networking.k8s.io", "resource.k8s.io",
    "scheduling.k8s.io", "storage.k8s.io", "app.k8s.io", "k8s.cni.cncf.io",
    "kueue.x-k8s.io", "multicluster.x-k8s.io", "networking.x-k8s.io", "scheduling.x-k8s.io", "secrets-store.csi.x-k8s.io",
    "authorization.openshift.io", "console.openshift.io", "image.openshift.io", "project.openshift.io",
    "route.openshift.io", "security.openshift.io", "bitnami.com", "cert-manager.io", "cilium.io", "cloud.google.com",
    "configuration.konghq.com", "elbv2.k8s.aws", "external-secrets.io", "externaldns.k8s.io", "gatekeeper.sh",
    "getambassador.io", "k8s.nginx.org", "karpenter.k8s.aws", "karpenter.sh", "kyverno.io", "linkerd.io", "metallb.io",
    "networking.gke.io", "networking.istio.io", "notification.toolkit.fluxcd.io", "projectcalico.org",
    "projectcontour.io", "scheduling.run.ai", "scheduling.volcano.sh", "secrets.hashicorp.com", "security.istio.io", "services.k8s.aws",
    "source.toolkit.fluxcd.io", "telemetry.istio.io", "traefik.containo.us", "traefik.io",
];

/// Kinds that order pods, although their groups or names suggest otherwise.
const WITH_PODS: [(&str, &str); 7] = [
    ("apps.openshift.io", "DeploymentConfig"),
    ("build.openshift.io", "BuildConfig"),
    ("k8s.nginx.org", "NginxIngressController"),
    ("metallb.io", "MetalLB"),
    ("nvidia.com", "ClusterPolicy"),
    ("operator.gatekeeper.sh", "Gatekeeper"),
    ("operator.external-secrets.io", "OperatorConfig"),
];

/// How the names of kinds end that only describe or configure something.
#[rustfmt::skip]
const PODLESS_ENDINGS: &[&str] = &[
    "ACL", "Authentication", "Binding", "Certificate", "Class", "Config", "Configuration", "Dashboard", "Datasource",
    "Definition", "Folder", "Issuer", "Monitor", "Monitoring", "Policy", "Probe", "Profile", "Project", "Role", "Route",
    "Rule", "Rules", "Scrape", "Secret", "Topic", "Trigger", "User",
];
/// Fields that give such a kind away as an operator's order for pods after all.
const SIGNS_OF_PODS: [&str; 6] = [
    "containers",
    "image",
    "nodeSelector",
    "replicas",
    "requests",
    "tolerations",
];

/// The hooks that `helm install` and `helm upgrade` run.
const RELEASE_HOOKS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];

pub fn check_served(api_version: &str, kind: &str) -> Result<(), FieldError> {
    let retired = (RETIRED.iter()).find(|(version, kinds, _)| {
        *version == api_version && (kinds.is_empty() || kinds.contains(&kind))
    });
    let is_built_in = !api_version.is_empty() && WORKLOAD_GROUPS.contains(&group_of(api_version));
    let served = WorkloadKind::named(kind).map(WorkloadKind::api_version);
    let served = served.filter(|version| is_built_in && *version != api_version);
    let problem = match (retired, served) {
        (Some((.., "")), _) => {
            format!("{api_version} is no longer served, and Kubernetes has no {kind} any more")
        }
        (Some((.., successor)), _) => format!("{api_version} is no longer served; use {successor}"),
        _ if group_of(api_version) == DEVICES
            && !api_version.ends_with("/v1")
            && kind != "DeviceTaintRule" =>
        {
            format!(
                "{api_version} is not served by default, and nodesift cannot judge it; use {DEVICES}/v1"
            )
        }
        (_, Some(version)) => format!("{api_version} has no {kind}; use {version}"),
        _ => return Ok(()),
    };
    Err(FieldError::new("apiVersion", problem))
}

/// Whether an object of a kind that nodesift does not model can be passed over safely.
pub fn makes_no_pods(api_version: &str, kind: &str, object: &Value) -> bool {
    let group = group_of(api_version);
    if !api_version.is_empty() && WORKLOAD_GROUPS.contains(&group) {
        return PODLESS_CORE_KINDS.contains(&kind);
    }
    if WITH_PODS.contains(&(group, kind)) {
        return false;
    }
    let is_under = |parent: &&str| {
        (group.strip_suffix(parent)).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    PODLESS_CORE_KINDS.contains(&kind)
        || PODLESS_GROUPS.iter().any(is_under)
        || kind.ends_with("Template")
        || (PODLESS_ENDINGS.iter().any(|ending| kind.ends_with(ending))
            && !has_sign_of_pods(&object["spec"]))
}

fn has_sign_of_pods(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_sign_of_pods),
        Value::Object(fields) => (fields.iter())
            .any(|(key, field)| SIGNS_OF_PODS.contains(&key.as_str()) || has_sign_of_pods(field)),
        _ => false,
    }
}

/// A Helm hook that an install or an upgrade does not run: one for tests, deletion or rollback.
pub fn is_idle_hook(object: &Value) -> bool {
    let hooks = text(object, "/metadata/annotations/helm.sh~1hook");
    let is_run = |hook: &str| RELEASE_HOOKS.contains(&hook.trim());
    !hooks.is_empty() && !hooks.split(',').any(is_run)
}

/// A saved Pod or Job that has run its course.
pub fn has_finished(kind: &str, object: &Value) -> bool {
    let is_final =
        |it: &Value| ["Complete", "Failed"].contains(&text(it, "/type")) && it["status"] == "True";
    match kind {
        "Pod" => ["Succeeded", "Failed"].contains(&text(object, "/status/phase")),
        "Job" => items(object, "/status/conditions").iter().any(is_final),
        _ => false,
    }
}

/// The LocalQueue to which a job is submitted.
pub fn queue_of(object: &Value) -> Option<&str> {
    let places = match text(object, "/kind") {
        "CronJob" => &["/spec/jobTemplate"][..],
        "Deployment" | "StatefulSet" => &["", "/spec/template"],
        _ => &[""],
    };
    let label = |place: &&str| object.pointer(place)?["metadata"]["labels"][QUEUE_NAME].as_str();
    places.iter().find_map(label).filter(|it| !it.is_empty())
}

/// A job for Kueue is written suspended, and Kueue starts it.
pub fn admit_from_queue(object: &mut Value) {
    if queue_of(object).is_none() {
        return;
    }
    let specs: &[_] = match object["kind"] == "CronJob" {
        true => &["/spec/jobTemplate/spec"],
        false => &["/spec", "/spec/runPolicy"],
    };
    specs
        .iter()
        .for_each(|spec| remove(object, spec, &["suspend"]));
}
