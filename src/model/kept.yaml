# The fields of each kind that some command reads. A snapshot holds these and nothing else.
#
#   field:          all of it; so too a bare name in braces
#   field: {a, b}   only these fields of it, or of each item if it is a list
#   field: {}       only that it is there
#   field: Pod      what is kept of that kind
#   ...: {}         of any other field that it is there, where the model reports unknown ones

Namespace: &object
  apiVersion:
  kind:
  metadata: &metadata
    name:
    namespace:
    uid:
    resourceVersion:
    labels:
    ownerReferences:
    creationTimestamp:
    deletionTimestamp:

Node:
  <<: *object
  metadata:
    <<: *metadata
    annotations:
      cluster-autoscaler.kubernetes.io/scale-down-disabled:
      karpenter.sh/do-not-disrupt:
  spec: {taints, unschedulable}
  status: {addresses, allocatable, capacity, declaredFeatures, images, nodeInfo: {kubeletVersion}}

PersistentVolume:
  <<: *object
  metadata: {<<: *metadata, annotations: {volume.beta.kubernetes.io/storage-class}}
  spec:
    <<: &disks
      awsElasticBlockStore: {volumeID, readOnly}
      azureDisk: {diskURI, readOnly}
      cinder: {volumeID, readOnly}
      gcePersistentDisk: {pdName, readOnly}
      portworxVolume: {volumeID, readOnly}
    accessModes:
    capacity:
    claimRef: {name, namespace, uid}
    csi: {driver, volumeHandle}
    hostPath: {}
    nodeAffinity:
    persistentVolumeReclaimPolicy:
    storageClassName:
    volumeAttributesClassName:
    volumeMode:
  status: {phase}

PersistentVolumeClaim: &volumeClaim
  <<: *object
  metadata:
    <<: *metadata
    annotations:
      pv.kubernetes.io/bind-completed:
      volume.beta.kubernetes.io/storage-class:
      volume.kubernetes.io/selected-node:
  spec: {accessModes, resources, selector, storageClassName, volumeAttributesClassName, volumeMode, volumeName}
  status: {phase}

Pod:
  <<: *object
  metadata:
    <<: *metadata
    annotations:
      alpha.jobset.sigs.k8s.io/exclusive-topology:
      batch.kubernetes.io/job-index-failure-count:
      cluster-autoscaler.kubernetes.io/safe-to-evict:
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes:
      controller.kubernetes.io/pod-deletion-cost:
      descheduler.alpha.kubernetes.io/evict:
      descheduler.alpha.kubernetes.io/prefer-no-eviction:
      gang.scheduling.koordinator.sh/groups:
      gang.scheduling.koordinator.sh/min-available:
      gang.scheduling.koordinator.sh/name:
      gang.scheduling.koordinator.sh/network-topology-spec:
      godel.bytedance.com/pod-group-name:
      kai.scheduler/topology-preferred-placement:
      kai.scheduler/topology-required-placement:
      karpenter.sh/do-not-disrupt:
      kubernetes.io/config.mirror:
      kueue.x-k8s.io/pod-group-fast-admission:
      kueue.x-k8s.io/pod-group-name:
      kueue.x-k8s.io/pod-group-total-count:
      kueue.x-k8s.io/podset-preferred-topology:
      kueue.x-k8s.io/podset-required-topology:
      kueue.x-k8s.io/podset-slice-required-topology:
      kueue.x-k8s.io/podset-unconstrained-topology:
      kueue.x-k8s.io/workload:
      kueue.x-k8s.io/workload-slice-name:
      leaderworkerset.sigs.k8s.io/exclusive-topology:
      leaderworkerset.sigs.k8s.io/size:
      nodesift/do-not-disrupt-set-by:
      nodesift/min-members:
      nodesift/preferred-topology:
      nodesift/required-topology:
      nodesift/safe-to-evict-set-by:
      pod-group-name:
      scheduling.k8s.io/group-name:
      scheduling.volcano.sh/group-name:
      vpaObservedContainers:
      yunikorn.apache.org/app-id:
      yunikorn.apache.org/task-group-name:
      yunikorn.apache.org/task-groups:
    generation:
  spec:
    activeDeadlineSeconds:
    affinity:
    containers: &container
      image:
      name:
      ports: {containerPort, hostIP, hostPort, protocol}
      resources:
      restartPolicy:
      restartPolicyRules: {action}
      securityContext: &security {allowPrivilegeEscalation, capabilities, privileged, runAsNonRoot, seccompProfile: {type}}
      volumeMounts: {bindMountOptions, name}
    hostIPC:
    hostNetwork:
    hostPID:
    hostUsers:
    initContainers: *container
    nodeName:
    nodeSelector:
    os:
    overhead:
    preemptionPolicy:
    priority:
    priorityClassName:
    resourceClaims:
    resources:
    runtimeClassName:
    schedulerName:
    schedulingGates:
    schedulingGroup:
    securityContext: *security
    tolerations:
    topologySpreadConstraints:
    volumes:
      <<: *disks
      emptyDir: {}
      ephemeral: {volumeClaimTemplate: *volumeClaim}
      hostPath: {}
      image: {reference}
      iscsi: {iqn, readOnly}
      name:
      persistentVolumeClaim: {claimName}
      rbd: {image, monitors, pool, readOnly}
    workloadRef:
  status:
    allocatedResources:
    conditions: {type, status, reason, message, lastTransitionTime}
    containerStatuses: &containerStatus {name, allocatedResources, resources}
    initContainerStatuses: *containerStatus
    nominatedNodeName:
    phase:
    resourceClaimStatuses:
    resources:
    startTime:

ReplicaSet: &controller
  <<: *object
  spec: {replicas, selector, template: Pod}
  status: &controllerStatus {replicas, conditions: {type, status, reason, message}}
ReplicationController: *controller
StatefulSet:
  <<: *object
  spec: {podManagementPolicy, ordinals, replicas, selector, template: Pod, updateStrategy}
  status: {<<: *controllerStatus, updateRevision}
Deployment:
  <<: *object
  spec: {paused, replicas, selector, strategy, template: Pod}
  status: {replicas, updatedReplicas}
DaemonSet:
  <<: *object
  spec: {selector, template: Pod}
  status: {currentNumberScheduled, desiredNumberScheduled, updatedNumberScheduled}
Job:
  <<: *object
  metadata: {<<: *metadata, annotations: {nodesift/min-members, nodesift/preferred-topology, nodesift/required-topology}}
  spec: {activeDeadlineSeconds, backoffLimit, backoffLimitPerIndex, completions, parallelism, podFailurePolicy, podReplacementPolicy, template: Pod}
  status: {active, conditions: {type, status}, failed, startTime, succeeded, terminating, uncountedTerminatedPods}
Event: {<<: *object, involvedObject: {kind, name, namespace, uid}, lastTimestamp, message, reason}
HorizontalPodAutoscaler: {<<: *object, spec: {maxReplicas, minReplicas, scaleTargetRef}}
PodGroup:
  <<: *object
  metadata:
    <<: *metadata
    annotations: {gang.scheduling.koordinator.sh/groups, gang.scheduling.koordinator.sh/network-topology-spec}
  spec: {minMember, minResources, minSubGroup, minTaskMember, networkTopology, subGroupPolicy: {name}, subGroups, topologyConstraint}
Workload:
  <<: *object
  spec: {podSets: &counted {name, count}}
  status: {admission: {clusterQueue, podSetAssignments: *counted}, conditions: {type, status}, reclaimablePods: *counted}
TrainingRuntime: &runtime
  <<: *object
  spec:
    ...: {}
    mlPolicy: {numNodes, mpi: {runLauncherAsNode}, ...: {}}
    podGroupPolicy:
    template:
      metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology}}
      spec:
        replicatedJobs:
          dependsOn:
          name:
          replicas:
          template:
            metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology}, labels}
            spec: {completions, parallelism, template: Pod}
        startupPolicy:
        volumeClaimPolicies: {templates: *volumeClaim}
        ...: {}
ClusterTrainingRuntime: *runtime
LocalQueue: {<<: *object, spec}
ClusterQueue: {<<: *object, spec, status: {flavorsReservation}}
ResourceFlavor: {<<: *object, spec}
Service: {<<: *object, spec: {selector}}

PodDisruptionBudget:
  <<: *object
  metadata: {<<: *metadata, generation}
  spec: {maxUnavailable, minAvailable, selector, unhealthyPodEvictionPolicy}
  status: {currentHealthy, desiredHealthy, disruptedPods, disruptionsAllowed, observedGeneration}
PriorityClass:
  <<: *object
  metadata:
    <<: *metadata
    annotations:
      preemption-toleration.scheduling.sigs.k8s.io/minimum-preemptable-priority:
      preemption-toleration.scheduling.sigs.k8s.io/toleration-seconds:
      preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority:
      preemption-toleration.scheduling.x-k8s.io/toleration-seconds:
  globalDefault:
  preemptionPolicy:
  value:
LimitRange: {<<: *object, spec: {limits}}
ResourceQuota: {<<: *object, spec: {hard, scopes, scopeSelector}, status: {used}}
RuntimeClass: {<<: *object, overhead, scheduling}
ConfigMap: {<<: *object, data: {config.yaml}}

StorageClass:
  <<: *object
  metadata:
    <<: *metadata
    annotations:
      storageclass.beta.kubernetes.io/is-default-class:
      storageclass.kubernetes.io/is-default-class:
  allowedTopologies:
  provisioner:
  volumeBindingMode:
CSIDriver: {<<: *object, spec: {preventPodSchedulingIfMissing, storageCapacity}}
CSINode:
  <<: *object
  metadata: {<<: *metadata, annotations: {storage.alpha.kubernetes.io/migrated-plugins}}
  spec: {drivers: {allocatable, name, nodeID, topologyKeys}}
CSIStorageCapacity: {<<: *object, capacity, maximumVolumeSize, nodeTopology, storageClassName}
VolumeAttachment: {<<: *object, spec: {attacher, nodeName, source: {persistentVolumeName}}}

DeviceClass: {<<: *object, spec: {extendedResourceName, selectors, ...: {}}}
DeviceTaintRule: {<<: *object, spec: {deviceSelector, taint: {key, value, effect}}}
ResourceSlice: {<<: *object, spec}
ResourceClaim: &deviceClaim
  <<: *object
  metadata: {<<: *metadata, annotations: {resource.kubernetes.io/extended-resource-claim}}
  spec: {devices: {constraints, requests, ...: {}}, ...: {}}
  status:
    allocation: {allocationTimestamp, devices: {results}, nodeSelector}
    devices: {driver, pool, device, conditions: {type, status}}
ResourceClaimTemplate: {<<: *object, spec: *deviceClaim}
