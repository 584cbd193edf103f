# What each plugin watches besides nodes and pods. A test holds this to the program.
default:
  DefaultPreemption: [poddisruptionbudgets.policy]
  DynamicResources: &devices [deviceclasses.resource.k8s.io, devicetaintrules.resource.k8s.io, resourceclaims.resource.k8s.io, resourceslices.resource.k8s.io]
  InterPodAffinity: [namespaces]
  NodeVolumeLimits: &limits [csidrivers.storage.k8s.io, csinodes.storage.k8s.io, persistentvolumeclaims, persistentvolumes, storageclasses.storage.k8s.io, volumeattachments.storage.k8s.io]
  PodTopologySpread: [replicasets.apps, replicationcontrollers, services, statefulsets.apps]
  VolumeBinding: [csidrivers.storage.k8s.io, csinodes.storage.k8s.io, csistoragecapacities.storage.k8s.io, persistentvolumeclaims, persistentvolumes, storageclasses.storage.k8s.io]
  VolumeRestrictions: [persistentvolumeclaims]
  VolumeZone: [persistentvolumeclaims, persistentvolumes, storageclasses.storage.k8s.io]
optional:
  AzureDiskLimits: *limits
  CinderLimits: *limits
  Coscheduling: [podgroups.scheduling.x-k8s.io]
  DevicePacking: *devices
  EBSLimits: *limits
  GCEPDLimits: *limits
  PreemptionGuard: [poddisruptionbudgets.policy, priorityclasses.scheduling.k8s.io]
  StorageCapacity: [csidrivers.storage.k8s.io, csistoragecapacities.storage.k8s.io, persistentvolumeclaims, storageclasses.storage.k8s.io]
