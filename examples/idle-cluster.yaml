# Four nodes that are mostly idle, to try `nodesift consolidate` and packing on.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: node-c
  labels: {kubernetes.io/hostname: node-c, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: node-d
  labels: {kubernetes.io/hostname: node-d, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: node-a
  containers:
  - name: web
    image: registry.example/web:1
    resources:
      requests: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: node-b
  containers:
  - name: web
    image: registry.example/web:1
    resources:
      requests: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-3
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: node-c
  containers:
  - name: web
    image: registry.example/web:1
    resources:
      requests: {cpu: 1, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-1
  labels: {app: api}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
spec:
  nodeName: node-d
  containers:
  - name: api
    image: registry.example/api:1
    resources:
      requests: {cpu: 2, memory: 2Gi}
