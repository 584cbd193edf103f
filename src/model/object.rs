//! The kinds of object that nodesift reads.

use std::sync::Arc;

use serde_json::Value;

use super::devices::{DeviceClaim, DeviceClass, DeviceObject, ResourceSliceSpec, TaintRule};
use super::kueue::KueueWorkload;
use super::storage::{
    Attachment, CsiCapacity, CsiDriver, CsiNode, StorageClass, StorageObject, Volume, VolumeClaim,
};
use super::{
    DisruptionBudget, Feature, Features, FieldError, GroupSpec, Job, Labels, Meta, Node, Pod,
    PriorityClass, Selector, Sym, Uid, api_struct, decode,
};

/// Where the API serves a kind.
#[derive(Clone, Copy, Debug)]
pub struct Api {
    pub kind: &'static str,
    /// The kind, with its project where that alone would not tell it from another.
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Api {
    /// Of version v1.
    pub const fn namespaced(kind: &'static str, group: &'static str, plural: &'static str) -> Self {
        Self {
            kind,
            name: kind,
            group,
            version: "v1",
            plural,
            namespaced: true,
        }
    }

    /// The group tells a Service from a custom resource of the same name. A file may omit it.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && (api_version.is_empty() || self.group == group_of(api_version))
    }
}

/// Empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

macro_rules! kinds {
    ($($kind:ident $(as $served:literal)?: $group:literal $version:literal $plural:literal, namespaced: $namespaced:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind {
            $($kind),*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub const fn api(self) -> Api {
                match self {
                    $(Self::$kind => Api {
                        kind: [$($served,)? stringify!($kind)][0],
                        name: stringify!($kind),
                        group: $group,
                        version: $version,
                        plural: $plural,
                        namespaced: $namespaced,
                    }),*
                }
            }
        }
    };
}

kinds! {
    Node: "" "v1" "nodes", namespaced: false;
    Pod: "" "v1" "pods", namespaced: true;
    Namespace: "" "v1" "namespaces", namespaced: false;
    Service: "" "v1" "services", namespaced: true;
    ReplicationController: "" "v1" "replicationcontrollers", namespaced: true;
    ReplicaSet: "apps" "v1" "replicasets", namespaced: true;
    StatefulSet: "apps" "v1" "statefulsets", namespaced: true;
    Job: "batch" "v1" "jobs", namespaced: true;
    ResourceQuota: "" "v1" "resourcequotas", namespaced: true;
    PodDisruptionBudget: "policy" "v1" "poddisruptionbudgets", namespaced: true;
    PriorityClass: "scheduling.k8s.io" "v1" "priorityclasses", namespaced: false;
    PersistentVolume: "" "v1" "persistentvolumes", namespaced: false;
    PersistentVolumeClaim: "" "v1" "persistentvolumeclaims", namespaced: true;
    StorageClass: "storage.k8s.io" "v1" "storageclasses", namespaced: false;
    CSIDriver: "storage.k8s.io" "v1" "csidrivers", namespaced: false;
    CSINode: "storage.k8s.io" "v1" "csinodes", namespaced: false;
    CSIStorageCapacity: "storage.k8s.io" "v1" "csistoragecapacities", namespaced: true;
    VolumeAttachment: "storage.k8s.io" "v1" "volumeattachments", namespaced: false;
    DeviceClass: "resource.k8s.io" "v1" "deviceclasses", namespaced: false;
    DeviceTaintRule: "resource.k8s.io" "v1" "devicetaintrules", namespaced: false;
    ResourceSlice: "resource.k8s.io" "v1" "resourceslices", namespaced: false;
    ResourceClaim: "resource.k8s.io" "v1" "resourceclaims", namespaced: true;
    ResourceClaimTemplate: "resource.k8s.io" "v1" "resourceclaimtemplates", namespaced: true;
    PodGroup: "scheduling.x-k8s.io" "v1alpha1" "podgroups", namespaced: true;
    VolcanoPodGroup as "PodGroup": "scheduling.volcano.sh" "v1beta1" "podgroups", namespaced: true;
    KaiPodGroup as "PodGroup": "scheduling.run.ai" "v2alpha2" "podgroups", namespaced: true;
    KueueWorkload as "Workload": "kueue.x-k8s.io" "v1beta2" "workloads", namespaced: true;
}

impl Kind {
    /// The custom resources that describe gangs.
    pub const OF_GROUPS: [Self; 4] = [
        Self::PodGroup,
        Self::VolcanoPodGroup,
        Self::KaiPodGroup,
        Self::KueueWorkload,
    ];

    /// By [`Api::name`].
    pub fn named(name: &str) -> Option<Self> {
        (Self::ALL.iter().copied()).find(|known| known.api().name == name)
    }

    /// Whether a role that suits an earlier release lacks it. An upgrade must not stop nodesift.
    pub fn may_be_forbidden(self) -> bool {
        matches!(
            self,
            Self::DeviceTaintRule | Self::Job | Self::ResourceQuota
        ) || Self::OF_GROUPS.contains(&self)
    }

    /// Whether it tells which pods will be created, and not where one fits.
    pub fn is_of_controllers(self) -> bool {
        matches!(self, Self::Job | Self::ResourceQuota)
    }

    pub fn exists_under(self, features: Features) -> bool {
        self != Self::DeviceTaintRule || features.has(Feature::DRADeviceTaintRules)
    }

    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        (Self::ALL.iter().copied()).find(|known| known.api().is(api_version, kind))
    }
}

/// What tells one object from another: the UID for a pod, the name for the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Sym,
    pub id: Arc<str>,
}

api_struct! {
    struct Envelope<'a> {
        metadata: Meta<'a>,
    }

    struct ByLabels {
        spec: ByLabelsSpec,
    }

    struct ByLabelsSpec {
        selector: Labels,
    }

    struct BySelector {
        spec: BySelectorSpec,
    }

    struct BySelectorSpec {
        selector: Selector,
    }

}

impl ObjectKey {
    pub fn new(kind: Kind, namespace: &str, name: &str, uid: &str) -> Self {
        let namespace = match (kind.api().namespaced, namespace) {
            (false, _) => "",
            (true, "") => "default",
            (true, namespace) => namespace,
        };
        let id: Uid = if kind == Kind::Pod {
            Pod::identify(namespace, name, uid)
        } else {
            name.into()
        };
        Self {
            kind,
            namespace: Sym::new(namespace),
            id,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Namespace(Labels),
    /// The selector of a Service or a controller, which gives pods their default spread.
    Workload(Selector),
    Job(Job),
    /// As the API gives it, since it is seldom read.
    Quota(Arc<Value>),
    DisruptionBudget(DisruptionBudget),
    PriorityClass(PriorityClass),
    Storage(StorageObject),
    Device(DeviceObject),
    PodGroup(Arc<GroupSpec>),
    KueueWorkload(Arc<KueueWorkload>),
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: ObjectKey,
    pub body: Body,
}

impl Object {
    pub fn from_json(kind: Kind, json: &str) -> Result<Self, FieldError> {
        use {DeviceObject as D, StorageObject as S};
        let (storage, device) = (Body::Storage, Body::Device);
        let body = match kind {
            Kind::Node => return Ok(Arc::new(Node::from_json(json)?).into()),
            Kind::Pod => return Ok(Arc::new(Pod::from_json(json)?).into()),
            Kind::Namespace => Body::Namespace(decode::<Envelope>(json)?.metadata.labels),
            Kind::Service | Kind::ReplicationController => {
                let labels = decode::<ByLabels>(json)?.spec.selector;
                Body::Workload(Selector::from_labels(labels.iter()))
            }
            Kind::ReplicaSet | Kind::StatefulSet => {
                Body::Workload(decode::<BySelector>(json)?.spec.selector)
            }
            Kind::Job => Body::Job(Job::new(&decode(json)?)),
            Kind::ResourceQuota => Body::Quota(Arc::new(decode(json)?)),
            Kind::PodDisruptionBudget => Body::DisruptionBudget(DisruptionBudget::from_json(json)?),
            Kind::PriorityClass => Body::PriorityClass(PriorityClass::from_json(json)?),
            Kind::PersistentVolume => storage(S::Volume(Volume::from_json(json)?.into())),
            Kind::PersistentVolumeClaim => storage(S::Claim(VolumeClaim::from_json(json)?.into())),
            Kind::StorageClass => storage(S::Class(StorageClass::from_json(json)?)),
            Kind::CSIDriver => storage(S::Driver(CsiDriver::from_json(json)?)),
            Kind::CSINode => storage(S::Node(CsiNode::from_json(json)?)),
            Kind::CSIStorageCapacity => storage(S::Capacity(CsiCapacity::from_json(json)?.into())),
            Kind::VolumeAttachment => storage(S::Attachment(Attachment::from_json(json)?)),
            Kind::DeviceClass => device(D::Class(DeviceClass::from_json(json)?)),
            Kind::DeviceTaintRule => device(D::TaintRule(TaintRule::from_json(json)?)),
            Kind::ResourceSlice => device(D::Slice(ResourceSliceSpec::from_json(json)?.into())),
            Kind::ResourceClaim => device(D::Claim(DeviceClaim::from_json(json)?.into())),
            Kind::ResourceClaimTemplate => device(D::Template),
            Kind::PodGroup | Kind::VolcanoPodGroup | Kind::KaiPodGroup => {
                Body::PodGroup(GroupSpec::from_json(json)?.into())
            }
            Kind::KueueWorkload => Body::KueueWorkload(KueueWorkload::from_json(json)?.into()),
        };
        let Envelope { metadata } = decode(json)?;
        FieldError::ensure(!metadata.name.is_empty(), "metadata.name", "is missing")?;
        Ok(Self {
            key: ObjectKey::new(kind, &metadata.namespace(), &metadata.name, ""),
            body,
        })
    }
}

impl From<Arc<Node>> for Object {
    fn from(node: Arc<Node>) -> Self {
        Self {
            key: ObjectKey::new(Kind::Node, "", &node.name, ""),
            body: Body::Node(node),
        }
    }
}

impl From<Arc<Pod>> for Object {
    fn from(pod: Arc<Pod>) -> Self {
        Self {
            key: pod.key(),
            body: Body::Pod(pod),
        }
    }
}
