//! Storage classes, volumes, claims in every state, inline disks, and what CSI drivers report.

use lab::{HOSTNAME, ZONE, merge, name_of, push};
use serde_json::{Value, json};

use super::cluster::{REGION, make_easy_to_place, node_name};
use crate::case::{Case, is_probe, uid_placeholder};
use crate::dice::Dice;

const API: &str = "storage.k8s.io/v1";
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const OLD_REGION: &str = "failure-domain.beta.kubernetes.io/region";
const DISK: &str = "disk.example";
const LVM: &str = "lvm.example";
const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const DRIVERS: [&str; 7] = [
    DISK,
    LVM,
    EBS,
    GCE,
    "disk.csi.azure.com",
    "cinder.csi.openstack.org",
    "pxd.portworx.com",
];
const MIGRATED: [&str; 4] = [
    "kubernetes.io/aws-ebs",
    "kubernetes.io/gce-pd",
    "kubernetes.io/cinder",
    "kubernetes.io/portworx-volume",
];
const DRIVER_ZONES: [&str; 3] = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
];
const ZONES: [&str; 3] = ["a", "b", "c"];
const WAITING_CLASSES: [&str; 7] = ["local", "local", "local", "zonal", "lvm", "lvm", "in-tree"];

struct Builder<'a> {
    dice: &'a Dice,
    nodes: usize,
    objects: Vec<Value>,
    /// Bound claims that later pods may name too, each with its namespace.
    shared: Vec<(String, String)>,
}

pub fn layer(dice: &Dice, case: &mut Case) {
    let mut builder = Builder {
        dice,
        nodes: case.of_kind("Node").count(),
        objects: Vec::new(),
        shared: Vec::new(),
    };
    builder.add_classes();
    case.of_kind("Node").for_each(|node| builder.equip(node));
    for _ in 0..3 * builder.nodes {
        builder.add_static_volume(&Value::Null);
    }
    for pod in case.of_kind("Pod") {
        make_easy_to_place(dice, pod);
        for index in 0..dice.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let name = format!("data-{index}");
            let mut volume = builder.pod_volume(pod, &name);
            volume["name"] = name.into();
            push(&mut pod["spec"]["volumes"], volume);
        }
    }
    case.objects.extend(builder.objects);
}

fn requirement(key: &str, values: impl Into<Value>) -> Value {
    json!({"key": key, "operator": "In", "values": values.into()})
}

fn has_ephemeral_claim(pod: &Value, claim: &str) -> bool {
    let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    let volume_name = claim.strip_prefix(&format!("{}-", name_of(pod)));
    volumes.any(|volume| volume["ephemeral"].is_object() && volume["name"].as_str() == volume_name)
}

impl Builder<'_> {
    fn add(&mut self, api: &str, kind: &str, mut object: Value) -> String {
        let name = format!("{}-{}", kind.to_lowercase(), self.objects.len());
        let name = object["metadata"]["name"]
            .as_str()
            .map_or(name, String::from);
        merge(
            &mut object,
            json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}}),
        );
        self.objects.push(object);
        name
    }

    fn any_node(&self) -> String {
        node_name(self.dice.number(0..=self.nodes - 1))
    }

    fn add_classes(&mut self) {
        let dice = self.dice;
        for (name, provisioner) in [
            ("now", DISK),
            ("local", "kubernetes.io/no-provisioner"),
            ("zonal", DISK),
            ("lvm", LVM),
            ("in-tree", dice.pick(&MIGRATED)),
        ] {
            let term = |_| {
                let zones = json!({"key": ZONE, "values": dice.some(1..=2, &ZONES)});
                let region = json!({"key": REGION, "values": ["east"]});
                json!({"matchLabelExpressions": dice.some(1..=2, &[zones, region])})
            };
            let mut terms: Vec<_> = (0..dice.number(1..=2)).map(term).collect();
            // The API server refuses a term that repeats another, in whatever order.
            terms.dedup_by_key(|term| term["matchLabelExpressions"].as_array().map(Vec::len));
            let class = json!({
                "metadata": {"name": name}, "provisioner": provisioner,
                "volumeBindingMode": if name == "now" { "Immediate" } else { "WaitForFirstConsumer" },
                "allowedTopologies": dice.maybe(if name == "zonal" { 90 } else { 20 }, terms),
            });
            self.add(API, "StorageClass", class);
        }
        for (name, percent) in [(LVM, 90), (DISK, 10)] {
            let spec = json!({"storageCapacity": dice.chance(percent)});
            self.add(
                API,
                "CSIDriver",
                json!({"metadata": {"name": name}, "spec": spec}),
            );
        }
        for topology in [
            Value::Null,
            json!({"matchLabels": {ZONE: dice.pick(&ZONES)}}),
            json!({"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["hdd"]}]}),
        ] {
            self.add_capacity(dice.pick(&["lvm", "zonal"]), topology);
        }
    }

    fn add_capacity(&mut self, class: &str, topology: Value) {
        let dice = self.dice;
        let size = || dice.pick(&["0", "1Gi", "5G", "5Gi", "20Gi", "100Gi"]);
        let report = json!({
            "metadata": {"namespace": "default"},
            "storageClassName": class, "nodeTopology": topology,
            "capacity": dice.maybe(85, size()), "maximumVolumeSize": dice.maybe(30, size()),
        });
        self.add(API, "CSIStorageCapacity", report);
    }

    fn equip(&mut self, node: &mut Value) {
        let (dice, name) = (self.dice, name_of(node).to_owned());
        let labels = &mut node["metadata"]["labels"];
        labels[OLD_ZONE] = dice.maybe(25, dice.pick(&ZONES));
        labels[OLD_REGION] = dice.maybe(15, dice.pick(&["east", "west"]));
        for key in DRIVER_ZONES {
            labels[key] = dice.maybe(80, dice.pick(&ZONES));
        }
        if dice.chance(80) {
            let driver = |driver| {
                let limit = json!({"count": dice.pick(&[0, 1, 1, 2, 2, 3, 5])});
                json!({"name": driver, "nodeID": name, "allocatable": dice.maybe(85, limit)})
            };
            let drivers: Value = dice.some(3..=7, &DRIVERS).into_iter().map(driver).collect();
            let migrated = dice.maybe(60, dice.some(1..=4, &MIGRATED).join(","));
            let annotations = json!({"storage.alpha.kubernetes.io/migrated-plugins": migrated});
            let metadata = json!({"name": name, "annotations": annotations});
            self.add(
                API,
                "CSINode",
                json!({"metadata": metadata, "spec": {"drivers": drivers}}),
            );
        }
        if dice.chance(70) {
            self.add_capacity("lvm", json!({"matchLabels": {HOSTNAME: name}}));
        }
    }

    fn affinity(&self) -> Value {
        let dice = self.dice;
        let term = |_| match dice.number(1..=10) {
            1..=4 => json!({"matchExpressions": [requirement(HOSTNAME, vec![self.any_node()])]}),
            5..=7 => json!({"matchExpressions": [requirement(ZONE, dice.some(1..=2, &ZONES))]}),
            8 => json!({"matchExpressions": [
                requirement(OLD_ZONE, dice.some(1..=3, &ZONES)), requirement(OLD_REGION, vec!["east"]),
            ]}),
            9 => json!({"matchExpressions": [{"key": "rank", "operator": "Gt", "values": ["2"]}]}),
            _ => json!({"matchFields": [requirement("metadata.name", vec![self.any_node()])]}),
        };
        json!({"required": {"nodeSelectorTerms": dice.list(1..=2, term)}})
    }

    fn add_static_volume(&mut self, claim: &Value) {
        let dice = self.dice;
        // No two have one size: kube-scheduler breaks that tie by chance.
        let size = dice.pick(&[1, 5, 10, 50]) * 1024 + self.objects.len();
        let class = if claim.is_null() {
            dice.pick(&["local", "local", "local", "lvm"])
        } else {
            "local"
        };
        let modes = dice.some(2..=3, &["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"]);
        let volume = json!({
            "metadata": {"labels": {"tier": dice.pick(&["fast", "slow"])}, "deletionTimestamp": dice.maybe(4, "soon")},
            "spec": {
                "capacity": {"storage": format!("{size}Mi")}, "accessModes": modes,
                "storageClassName": class, "claimRef": claim,
                "volumeMode": dice.maybe(10, "Block"), "volumeAttributesClassName": dice.maybe(6, "gold"),
                "csi": {"driver": DISK, "volumeHandle": format!("static-{size}")},
                "nodeAffinity": dice.maybe(97, self.affinity()),
            },
            "status": {"phase": if dice.chance(92) { "Available" } else { "Released" }},
        });
        self.add("v1", "PersistentVolume", volume);
    }

    /// From few enough disks that pods come to share them.
    fn in_tree_source(&self, is_inline: bool) -> Value {
        let dice = self.dice;
        let (id, read_only) = (dice.number(1..=3), dice.chance(50));
        match dice.number(1..=if is_inline { 10 } else { 8 }) {
            1..=3 => {
                let id = format!("{}vol-{id}", dice.pick(&["", "aws://a/"]));
                json!({"awsElasticBlockStore": {"volumeID": id, "readOnly": read_only}})
            }
            4..=5 => {
                json!({"gcePersistentDisk": {"pdName": format!("pd-{id}"), "readOnly": read_only}})
            }
            6 => json!({"azureDisk": {
                "kind": "Managed", "diskName": format!("disk-{id}"),
                "diskURI": format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/disk-{id}"),
            }}),
            7 => json!({"cinder": {"volumeID": format!("cinder-{id}")}}),
            8 => json!({"portworxVolume": {"volumeID": format!("px-{id}")}}),
            9 => json!({"iscsi": {
                "targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:disk", "lun": id, "readOnly": read_only,
            }}),
            _ => json!({"rbd": {
                "monitors": dice.some(1..=2, &["a", "b", "c"]), "image": "image",
                "pool": dice.maybe(30, dice.pick(&["rbd", "other"])), "readOnly": read_only,
            }}),
        }
    }

    fn add_bound_volume(&mut self, claim: &Value) -> String {
        let dice = self.dice;
        let (driver, handle) = match dice.number(1..=10) {
            1..=7 => (
                dice.pick(&[DISK, DISK, LVM]),
                format!("handle-{}", dice.number(1..=40)),
            ),
            8..=9 => (EBS, format!("vol-{}", dice.number(1..=3))),
            _ => (GCE, "projects/UNSPECIFIED/zones/a/disks/pd-1".to_owned()),
        };
        let mut spec = match dice.number(1..=10) {
            1..=6 => json!({"csi": {"driver": driver, "volumeHandle": handle}}),
            7..=9 => self.in_tree_source(false),
            _ => json!({"hostPath": {"path": "/data"}}),
        };
        // kube-scheduler cannot find the region of a GCE disk from such short zone names.
        let zones: &[&str] = if spec["gcePersistentDisk"].is_object() {
            &ZONES
        } else {
            &["a", "b", "c", "a__b", "b__c", "a____b"]
        };
        merge(
            &mut spec,
            json!({
                "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"],
                "claimRef": claim, "nodeAffinity": dice.maybe(30, self.affinity()),
            }),
        );
        let labels = json!({
            ZONE: dice.maybe(20, dice.pick(zones)), OLD_ZONE: dice.maybe(12, dice.pick(zones)),
            REGION: dice.maybe(8, "east"), OLD_REGION: dice.maybe(8, "east__west"),
        });
        let volume =
            json!({"metadata": {"labels": labels}, "spec": spec, "status": {"phase": "Bound"}});
        let name = self.add("v1", "PersistentVolume", volume);
        if dice.chance(40) {
            let source = json!({"persistentVolumeName": name});
            let spec = json!({"attacher": driver, "nodeName": self.any_node(), "source": source});
            self.add(API, "VolumeAttachment", json!({"spec": spec}));
        }
        name
    }

    fn pod_volume(&mut self, pod: &Value, volume: &str) -> Value {
        let dice = self.dice;
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let name = format!("{}-{volume}", name_of(pod));
        let shared: Vec<_> = self
            .shared
            .iter()
            .filter(|(of, _)| of == namespace)
            .collect();
        let claimed = |name: &str| json!({"persistentVolumeClaim": {"claimName": name}});
        let template = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let ephemeral = json!({"ephemeral": {"volumeClaimTemplate": {"spec": template}}});
        match dice.number(1..=100) {
            1..=22 => self.in_tree_source(true),
            23..=24 => json!({"csi": {"driver": DISK}}),
            25 => claimed("absent"),
            26 => ephemeral,
            27..=40 if !shared.is_empty() => match &dice.pick(&shared).1 {
                // The API server refuses a pod that names the claim of its own ephemeral volume.
                name if has_ephemeral_claim(pod, name) => json!({"emptyDir": {}}),
                name => claimed(name),
            },
            41..=50 => {
                // A placed pod with a claim that it does not own fails every attempt on its node.
                let is_owned = !is_probe(pod) || dice.chance(85);
                let owner = json!([{
                    "apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "controller": is_owned,
                    "uid": uid_placeholder("Pod", namespace, name_of(pod)),
                }]);
                // Deleting a terminating pod without a grace period leaves no UID to refer to.
                if pod["metadata"]["deletionTimestamp"].is_null() {
                    self.add_claim(pod, &name, owner);
                }
                ephemeral
            }
            _ => {
                self.add_claim(pod, &name, Value::Null);
                claimed(&name)
            }
        }
    }

    fn add_claim(&mut self, pod: &Value, name: &str, owners: Value) {
        let dice = self.dice;
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let reference = json!({"namespace": namespace, "name": name});
        let mut claim = json!({
            "metadata": {
                "name": name, "namespace": namespace, "ownerReferences": owners,
                "deletionTimestamp": dice.maybe(1, "soon"),
            },
            "spec": {
                "accessModes": [dice.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"])],
                "resources": {"requests": {"storage": dice.pick(&["1Gi", "5G", "5Gi", "8Gi", "30Gi"])}},
            },
        });
        let state = if dice.chance(if is_probe(pod) { 40 } else { 85 }) {
            self.shared.push((namespace.to_owned(), name.to_owned()));
            let volume = if dice.chance(96) {
                self.add_bound_volume(&reference)
            } else {
                "gone".to_owned()
            };
            json!({
                "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": dice.maybe(97, "yes")}},
                "spec": {
                    "volumeName": volume, "storageClassName": dice.maybe(80, "now"),
                    "accessModes": [dice.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])],
                },
                "status": {"phase": if dice.chance(97) { "Bound" } else { "Lost" }},
            })
        } else {
            self.unbound_state(reference)
        };
        merge(&mut claim, state);
        self.add("v1", "PersistentVolumeClaim", claim);
    }

    fn unbound_state(&mut self, mut reference: Value) -> Value {
        let dice = self.dice;
        let class = dice.pick(if dice.chance(95) {
            &WAITING_CLASSES[..]
        } else {
            &["now", "absent", ""]
        });
        let selected = dice.maybe(8, self.any_node());
        if class == "local" && dice.chance(20) {
            reference["uid"] = dice.maybe(25, "of-an-earlier-claim");
            self.add_static_volume(&reference);
        }
        let by_annotation = dice.chance(10);
        json!({
            "metadata": {"annotations": {
                "volume.kubernetes.io/selected-node": selected,
                "volume.beta.kubernetes.io/storage-class": by_annotation.then_some(class),
            }},
            "spec": {
                "storageClassName": (!by_annotation).then_some(class),
                "selector": dice.maybe(15, json!({"matchLabels": {"tier": "fast"}})),
                "volumeMode": dice.maybe(6, "Block"), "volumeAttributesClassName": dice.maybe(4, "gold"),
            },
        })
    }
}
