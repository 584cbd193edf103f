apiVersion: v1
kind: List
metadata: {"annotations":{"nodesift/kubernetes-version":"1.34"}}
items:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      example.com/team: "012"
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/hostname: a-1
      topology.kubernetes.io/zone: a
    name: a-1
    resourceVersion: "57"
    uid: ee89d26a-fe68-4f94-b502-154b2e4c1e90
  spec: {}
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    capacity:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      example.com/team: "on"
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/hostname: a-2
      topology.kubernetes.io/zone: a
    name: a-2
    resourceVersion: "58"
    uid: 7ba8efb4-886b-470b-9280-f3eb4c853c4b
  spec: {}
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    capacity:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      example.com/team: "012"
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/hostname: b-1
      topology.kubernetes.io/zone: b
    name: b-1
    resourceVersion: "60"
    uid: 94f3ef52-5b47-410d-a822-06aa4687ceda
  spec: {}
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    capacity:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      example.com/team: "012"
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/hostname: b-2
      topology.kubernetes.io/zone: b
    name: b-2
    resourceVersion: "62"
    uid: 4512f467-3292-4717-bd4f-98b2878c4f87
  spec: {}
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    capacity:
      cpu: "4"
      memory: 16Gi
      pods: "110"
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.34.3
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5ff9f6f687
      pod-template-generation: "1"
    name: agent-4df47
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: a6b3e7eb-083f-4205-b0d7-c157c75df5ba
    resourceVersion: "299"
    uid: c8f55e59-3a9a-4bfa-a118-e022455a6703
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - b-1
    containers:
    - image: registry.example/agent:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: b-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:09Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5ff9f6f687
      pod-template-generation: "1"
    name: agent-5vs75
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: a6b3e7eb-083f-4205-b0d7-c157c75df5ba
    resourceVersion: "300"
    uid: 3f574a4e-c15f-40f7-86b5-376a3d942534
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - b-2
    containers:
    - image: registry.example/agent:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: b-2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:09Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5ff9f6f687
      pod-template-generation: "1"
    name: agent-6sksp
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: a6b3e7eb-083f-4205-b0d7-c157c75df5ba
    resourceVersion: "302"
    uid: b6990c46-ad5c-42a6-b430-b71f76ad8d53
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - a-2
    containers:
    - image: registry.example/agent:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: a-2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:09Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    generateName: agent-
    generation: 1
    labels:
      app: agent
      controller-revision-hash: 5ff9f6f687
      pod-template-generation: "1"
    name: agent-b2k5t
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: DaemonSet
      name: agent
      uid: a6b3e7eb-083f-4205-b0d7-c157c75df5ba
    resourceVersion: "305"
    uid: 19720a65-9300-473b-a54c-120209d7f95e
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - a-1
    containers:
    - image: registry.example/agent:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: a-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/disk-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/memory-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/pid-pressure
      operator: Exists
    - effect: NoSchedule
      key: node.kubernetes.io/unschedulable
      operator: Exists
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:09Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    creationTimestamp: "2026-12-30T04:19:09Z"
    generateName: db-
    generation: 1
    labels:
      app: db
      apps.kubernetes.io/pod-index: "0"
      controller-revision-hash: db-7df54dd4b8
      statefulset.kubernetes.io/pod-name: db-0
    name: db-0
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: StatefulSet
      name: db
      uid: af64d6ff-67d0-4943-afc3-caa1f1887e00
    resourceVersion: "306"
    uid: 930ebd16-e8f3-4cfe-b86e-805394e3c770
  spec:
    containers:
    - image: registry.example/db:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: "1"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: db-0
    nodeName: b-1
    nodeSelector:
      kubernetes.io/hostname: b-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:09Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      batch.kubernetes.io/job-completion-index: "0"
      nodesift/min-members: "3"
      nodesift/required-topology: topology.kubernetes.io/zone
    creationTimestamp: "2026-12-30T04:19:09Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: train-0-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      batch.kubernetes.io/job-completion-index: "0"
      batch.kubernetes.io/job-name: train
      controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      job-name: train
    name: train-0-n7gq6
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: train
      uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
    resourceVersion: "238"
    uid: d8b0212f-c758-476e-abc0-834068fe0f56
  spec:
    containers:
    - env:
      - name: JOB_COMPLETION_INDEX
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['batch.kubernetes.io/job-completion-index']
      image: registry.example/trainer:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: train-0
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: batch
    restartPolicy: Never
    schedulerName: nodesift
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      batch.kubernetes.io/job-completion-index: "1"
      nodesift/min-members: "3"
      nodesift/required-topology: topology.kubernetes.io/zone
    creationTimestamp: "2026-12-30T04:19:09Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: train-1-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      batch.kubernetes.io/job-completion-index: "1"
      batch.kubernetes.io/job-name: train
      controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      job-name: train
    name: train-1-75tvl
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: train
      uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
    resourceVersion: "252"
    uid: 31857f0b-892b-4723-9c44-21c8c8aab4c3
  spec:
    containers:
    - env:
      - name: JOB_COMPLETION_INDEX
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['batch.kubernetes.io/job-completion-index']
      image: registry.example/trainer:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: train-1
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: batch
    restartPolicy: Never
    schedulerName: nodesift
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      batch.kubernetes.io/job-completion-index: "2"
      nodesift/min-members: "3"
      nodesift/required-topology: topology.kubernetes.io/zone
    creationTimestamp: "2026-12-30T04:19:09Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: train-2-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      batch.kubernetes.io/job-completion-index: "2"
      batch.kubernetes.io/job-name: train
      controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      job-name: train
    name: train-2-z4t4b
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: train
      uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
    resourceVersion: "253"
    uid: cbfcf8f4-31c0-462e-9226-fa82890f1534
  spec:
    containers:
    - env:
      - name: JOB_COMPLETION_INDEX
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.labels['batch.kubernetes.io/job-completion-index']
      image: registry.example/trainer:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: train-2
    preemptionPolicy: PreemptLowerPriority
    priority: 10
    priorityClassName: batch
    restartPolicy: Never
    schedulerName: nodesift
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: tune-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      batch.kubernetes.io/job-name: tune
      controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      job-name: tune
      scheduling.x-k8s.io/pod-group: tune
    name: tune-48px8
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: tune
      uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
    resourceVersion: "239"
    uid: 3c1195ab-8b53-4b8a-a253-3670856cb908
  spec:
    containers:
    - image: registry.example/trainer:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 100m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: nodesift
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-30T04:19:09Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: tune-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      batch.kubernetes.io/job-name: tune
      controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      job-name: tune
      scheduling.x-k8s.io/pod-group: tune
    name: tune-6njg4
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: tune
      uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
    resourceVersion: "254"
    uid: f7db4467-d4b0-4196-b956-c7a0f1372e17
  spec:
    containers:
    - image: registry.example/trainer:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 100m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: nodesift
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/note: |
        two
        lines
      example.com/team: "on"
      kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu request for container main"
    creationTimestamp: "2026-12-30T04:19:08Z"
    generateName: web-76954574f8-
    generation: 1
    labels:
      app: web
      commit: "12e4567"
      pod-template-hash: 76954574f8
    name: web-76954574f8-2whxx
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-76954574f8
      uid: 3454739e-31da-4381-9bb2-d760f33a0a19
    resourceVersion: "309"
    uid: b031ed17-1eaa-408e-bff8-e120fe6c9b7e
  spec:
    containers:
    - env:
      - name: MODE
      image: registry.example/web:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: b-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:08Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:08Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      example.com/note: |
        two
        lines
      example.com/team: "on"
      kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu request for container main"
    creationTimestamp: "2026-12-30T04:19:08Z"
    generateName: web-76954574f8-
    generation: 1
    labels:
      app: web
      commit: "12e4567"
      pod-template-hash: 76954574f8
    name: web-76954574f8-lq2cj
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-76954574f8
      uid: 3454739e-31da-4381-9bb2-d760f33a0a19
    resourceVersion: "310"
    uid: 0e7a1f08-f129-4ef0-ba78-17386a028737
  spec:
    containers:
    - env:
      - name: MODE
      image: registry.example/web:1
      imagePullPolicy: IfNotPresent
      name: main
      resources:
        requests:
          cpu: 500m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: a-2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:09Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-30T04:19:08Z"
      status: "True"
      type: Ready
    phase: Running
    qosClass: Burstable
    startTime: "2026-12-30T04:19:08Z"
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/metadata.name: closed
    name: closed
    resourceVersion: "55"
    uid: 14ee7449-58d1-40e5-a9e9-51ec7e9121c8
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:04Z"
    labels:
      kubernetes.io/metadata.name: default
    name: default
    resourceVersion: "26"
    uid: 9033a2a6-2f41-482b-a2bb-410dbb7c2de2
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/metadata.name: kube-node-lease
    name: kube-node-lease
    resourceVersion: "35"
    uid: 70d7054c-7f6b-4b35-8718-6968a7c65dea
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:04Z"
    labels:
      kubernetes.io/metadata.name: kube-public
    name: kube-public
    resourceVersion: "13"
    uid: 3b2116f9-ef2b-42d0-9d0b-541cf89996ca
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:04Z"
    labels:
      kubernetes.io/metadata.name: kube-system
    name: kube-system
    resourceVersion: "5"
    uid: af69dbe9-d59d-44e0-a0b4-a67910fb0dac
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2026-12-30T04:19:05Z"
    labels:
      kubernetes.io/metadata.name: shop
    name: shop
    resourceVersion: "51"
    uid: d1338f95-ad14-46ef-8ee1-558a83c3afdd
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-30T04:19:06Z"
    labels:
      component: apiserver
      provider: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "207"
    uid: 21ba017d-83ec-47b0-8dec-ad268ccee330
  spec:
    clusterIP: "127.1.0.1"
    clusterIPs:
    - "127.1.0.1"
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: https
      port: 443
      protocol: TCP
      targetPort: 57129
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: web
    namespace: shop
    resourceVersion: "215"
    uid: 06de933a-7159-427b-b2ba-7ac379509fc9
  spec:
    clusterIP: "127.1.202.30"
    clusterIPs:
    - "127.1.202.30"
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - port: 80
      protocol: TCP
      targetPort: 80
    selector:
      app: web
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "2"
      deployment.kubernetes.io/max-replicas: "3"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    labels:
      app: web
      commit: "12e4567"
      pod-template-hash: 76954574f8
    name: web-76954574f8
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 274e0bc3-0ed4-4acb-b3f6-8956396cc687
    resourceVersion: "315"
    uid: 3454739e-31da-4381-9bb2-d760f33a0a19
  spec:
    replicas: 2
    selector:
      matchLabels:
        app: web
        pod-template-hash: 76954574f8
  status:
    availableReplicas: 2
    fullyLabeledReplicas: 2
    observedGeneration: 1
    readyReplicas: 2
    replicas: 2
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    name: db
    namespace: default
    resourceVersion: "307"
    uid: af64d6ff-67d0-4943-afc3-caa1f1887e00
  spec:
    persistentVolumeClaimRetentionPolicy:
      whenDeleted: Retain
      whenScaled: Retain
    podManagementPolicy: OrderedReady
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: db
    serviceName: ""
    updateStrategy:
      rollingUpdate:
        partition: 0
      type: RollingUpdate
  status:
    availableReplicas: 1
    collisionCount: 0
    currentReplicas: 1
    currentRevision: db-7df54dd4b8
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
    updateRevision: db-7df54dd4b8
    updatedReplicas: 1
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    name: web
    namespace: shop
    resourceVersion: "314"
    uid: 65c0223b-5199-4236-9885-04d53607100e
  spec:
    minAvailable: 2
    selector:
      matchLabels:
        app: web
  status:
    conditions:
    - lastTransitionTime: "2026-12-30T04:19:09Z"
      message: ""
      observedGeneration: 1
      reason: InsufficientPods
      status: "False"
      type: DisruptionAllowed
    currentHealthy: 2
    desiredHealthy: 2
    disruptionsAllowed: 0
    expectedPods: 2
    observedGeneration: 1
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    annotations:
      preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "-1"
    creationTimestamp: "2026-12-30T04:19:07Z"
    generation: 1
    name: batch
    resourceVersion: "208"
    uid: de795ced-ed66-4abc-a30b-a5e9dcf23572
  preemptionPolicy: PreemptLowerPriority
  value: 10
- apiVersion: scheduling.k8s.io/v1
  description: >-
    Used for system critical pods that must run in the cluster, but can be moved to
    another node if necessary.
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-30T04:19:05Z"
    generation: 1
    name: system-cluster-critical
    resourceVersion: "74"
    uid: 1086893a-e414-494f-b283-f1d4a158f4ee
  preemptionPolicy: PreemptLowerPriority
  value: 2000000000
- apiVersion: scheduling.k8s.io/v1
  description: Used for system critical pods that must not be moved from their current node.
  kind: PriorityClass
  metadata:
    creationTimestamp: "2026-12-30T04:19:05Z"
    generation: 1
    name: system-node-critical
    resourceVersion: "73"
    uid: 325544fc-0bb4-458a-a28f-ab3aae62ed53
  preemptionPolicy: PreemptLowerPriority
  value: 2000001000
- apiVersion: scheduling.x-k8s.io/v1alpha1
  kind: PodGroup
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    name: tune
    namespace: default
    resourceVersion: "221"
    uid: 02416094-2779-4789-9861-6247b41620c2
  spec:
    minMember: 3
- apiVersion: v1
  kind: LimitRange
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: defaults
    namespace: shop
    resourceVersion: "210"
    uid: 49e2acd6-c219-43f7-a370-94f68306b406
  spec:
    limits:
    - defaultRequest:
        cpu: 500m
      type: Container
- apiVersion: node.k8s.io/v1
  handler: kata
  kind: RuntimeClass
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: sandboxed
    resourceVersion: "209"
    uid: 36fa62e0-3085-4df1-8511-29d2fad6fab6
  overhead:
    podFixed:
      cpu: 250m
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    annotations:
      deprecated.daemonset.template.generation: "1"
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    name: agent
    namespace: default
    resourceVersion: "308"
    uid: a6b3e7eb-083f-4205-b0d7-c157c75df5ba
  spec:
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: agent
    template:
      metadata:
        labels:
          app: agent
      spec:
        containers:
        - image: registry.example/agent:1
          imagePullPolicy: IfNotPresent
          name: main
          resources:
            requests:
              cpu: 500m
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
    updateStrategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  status:
    currentNumberScheduled: 4
    desiredNumberScheduled: 4
    numberAvailable: 4
    numberMisscheduled: 0
    numberReady: 4
    observedGeneration: 1
    updatedNumberScheduled: 4
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:26Z"
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
      batch.kubernetes.io/job-name: report
      controller-uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
      job-name: report
    name: report
    namespace: closed
    resourceVersion: "296"
    uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
    suspend: false
  status:
    ready: 0
    startTime: "2026-12-30T04:19:26Z"
    terminating: 0
    uncountedTerminatedPods: {}
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      batch.kubernetes.io/job-name: train
      controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
      job-name: train
    name: train
    namespace: default
    resourceVersion: "262"
    uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
  spec:
    backoffLimit: 6
    completionMode: Indexed
    completions: 3
    manualSelector: false
    parallelism: 3
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 61f0163e-5328-4665-b0db-d4e22e1b345d
    suspend: false
  status:
    active: 3
    ready: 0
    startTime: "2026-12-30T04:19:09Z"
    terminating: 0
    uncountedTerminatedPods: {}
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      batch.kubernetes.io/job-name: tune
      controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
      job-name: tune
      scheduling.x-k8s.io/pod-group: tune
    name: tune
    namespace: default
    resourceVersion: "260"
    uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    manualSelector: false
    parallelism: 2
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: b91f8a9e-1857-48ce-b19a-b9277eae6e7b
    suspend: false
  status:
    active: 2
    ready: 0
    startTime: "2026-12-30T04:19:09Z"
    terminating: 0
    uncountedTerminatedPods: {}
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-30T04:19:26Z"
  involvedObject:
    apiVersion: batch/v1
    kind: Job
    name: report
    namespace: closed
    resourceVersion: "294"
    uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
  kind: Event
  lastTimestamp: "2026-12-30T04:19:26Z"
  message: "Error creating: pods \"report-v5j9r\" is forbidden: exceeded quota: none, requested: pods=1, used: pods=0, limited: pods=0"
  metadata:
    creationTimestamp: "2026-12-30T04:19:26Z"
    name: report.18f5ed24555298f5
    namespace: closed
    resourceVersion: "295"
    uid: a699f1f5-a504-470a-9c2d-5ab532404588
  reason: FailedCreate
  reportingComponent: job-controller
  reportingInstance: ""
  source:
    component: job-controller
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-30T04:19:27Z"
  involvedObject:
    apiVersion: batch/v1
    kind: Job
    name: report
    namespace: closed
    resourceVersion: "296"
    uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
  kind: Event
  lastTimestamp: "2026-12-30T04:19:27Z"
  message: "Error creating: pods \"report-rjpvj\" is forbidden: exceeded quota: none, requested: pods=1, used: pods=0, limited: pods=0"
  metadata:
    creationTimestamp: "2026-12-30T04:19:27Z"
    name: report.18f5ed2494135cc9
    namespace: closed
    resourceVersion: "297"
    uid: 776f39f3-ae66-4c80-85bc-80afd38a5633
  reason: FailedCreate
  reportingComponent: job-controller
  reportingInstance: ""
  source:
    component: job-controller
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-30T04:19:29Z"
  involvedObject:
    apiVersion: batch/v1
    kind: Job
    name: report
    namespace: closed
    resourceVersion: "296"
    uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
  kind: Event
  lastTimestamp: "2026-12-30T04:19:29Z"
  message: "Error creating: pods \"report-997kk\" is forbidden: exceeded quota: none, requested: pods=1, used: pods=0, limited: pods=0"
  metadata:
    creationTimestamp: "2026-12-30T04:19:29Z"
    name: report.18f5ed250be5587f
    namespace: closed
    resourceVersion: "298"
    uid: 91e51b88-f7e4-47d2-9743-f0122c53d304
  reason: FailedCreate
  reportingComponent: job-controller
  reportingInstance: ""
  source:
    component: job-controller
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-30T04:19:33Z"
  involvedObject:
    apiVersion: batch/v1
    kind: Job
    name: report
    namespace: closed
    resourceVersion: "296"
    uid: a24b0fdd-6fe9-43e3-a0d5-81e728ef173c
  kind: Event
  lastTimestamp: "2026-12-30T04:19:33Z"
  message: "Error creating: pods \"report-jpstv\" is forbidden: exceeded quota: none, requested: pods=1, used: pods=0, limited: pods=0"
  metadata:
    creationTimestamp: "2026-12-30T04:19:33Z"
    name: report.18f5ed25faadb239
    namespace: closed
    resourceVersion: "317"
    uid: 0d00e6dc-c3c7-4474-93d7-39acccd6efb5
  reason: FailedCreate
  reportingComponent: job-controller
  reportingInstance: ""
  source:
    component: job-controller
  type: Warning
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: none
    namespace: closed
    resourceVersion: "288"
    uid: d0fefe8b-d69a-43b9-9cf4-03f937a5bc10
  spec:
    hard:
      pods: "0"
  status:
    hard:
      pods: "0"
    used:
      pods: "0"
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: cpu
    namespace: shop
    resourceVersion: "248"
    uid: 308b1485-149d-4324-aa2e-602e12465d4a
  spec:
    hard:
      requests.cpu: "3"
  status:
    hard:
      requests.cpu: "3"
    used:
      requests.cpu: "1"
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata:
    annotations: {}
    creationTimestamp: "2026-12-30T04:19:08Z"
    name: api
    namespace: shop
    resourceVersion: "217"
    uid: 570b7860-85a6-481c-a99e-b1d4828fc790
  spec:
    maxReplicas: 9
    minReplicas: 5
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: api
    targetCPUUtilizationPercentage: 80
  status:
    currentReplicas: 0
    desiredReplicas: 0
