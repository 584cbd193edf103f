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
  Coscheduling: [jobs.batch, podgroups.scheduling.run.ai, podgroups.scheduling.volcano.sh, podgroups.scheduling.x-k8s.io, resourcequotas, workloads.kueue.x-k8s.io]
  DevicePacking: *devices
  EBSLimits: *limits
  FairShare: [namespaces]
  GCEPDLimits: *limits
  PreemptionGuard: [poddisruptionbudgets.policy, priorityclasses.scheduling.k8s.io]
  StorageCapacity: [csidrivers.storage.k8s.io, csistoragecapacities.storage.k8s.io, persistentvolumeclaims, storageclasses.storage.k8s.io]
# What a plan of moves lists besides all of those.
rebalance: [deployments.apps, jobs.batch, limitranges, resourceclaimtemplates.resource.k8s.io, resourcequotas, runtimeclasses.node.k8s.io]
# The plugins whose promise lapses while an ignorable nodesift is down: the points at which each keeps it, and any argument without which it only scores.
enforcing:
  Coscheduling: {points: [preFilter, filter, postFilter, permit]}
  DaemonReady: {points: [filter]}
  LimitOvercommit: {points: [filter]}
  LoadAware: {points: [filter]}
  PodLimit: {points: [filter]}
  PreemptionGuard: {points: [postFilter]}
  ResourcePacking: {points: [filter], needs: scarce}
  Rules: {points: [filter], needs: filters}
  StartupThrottle: {points: [filter]}
# kube-scheduler's own scores with their weights, and the policies that score.
defaultScores:
  DynamicResources: 1
  ImageLocality: 1
  InterPodAffinity: 2
  NodeAffinity: 2
  NodeResourcesBalancedAllocation: 1
  NodeResourcesFit: 1
  PodTopologySpread: 2
  TaintToleration: 3
  VolumeBinding: 1
policyScores: [DaemonReady, DevicePacking, LeastFragmentation, LimitOvercommit, LoadAware, PodLimit, ResourcePacking, Rules, StartupThrottle, StorageCapacity]
