# A small cluster to try nodesift on: three nodes in two zones, and a few pods.
apiVersion: v1
kind: Node
metadata:
  name: east-1
  labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: west-1
  labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: west-gpu
  labels: {kubernetes.io/hostname: west-gpu, topology.kubernetes.io/zone: west}
spec:
  taints:
  - {key: example.com/gpu, effect: NoSchedule}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110, example.com/gpu: 4}
---
apiVersion: v1
kind: Pod
metadata:
  name: database
  labels: {app: database}
spec:
  nodeName: east-1
  containers:
  - name: database
    image: registry.example/database:1
    resources:
      requests: {cpu: 2650m, memory: 8Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  labels: {app: cache}
spec:
  nodeName: west-1
  containers:
  - name: cache
    image: registry.example/cache:1
    resources:
      requests: {cpu: 2, memory: 4Gi}
---
# This one is Pending: it fits on no node.
apiVersion: v1
kind: Pod
metadata:
  name: cache-1
  labels: {app: cache}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {app: cache}
  containers:
  - name: cache
    image: registry.example/cache:1
    resources:
      requests: {cpu: 2, memory: 4Gi}
