# Workloads to try `nodesift simulate` on, with examples/cluster.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: web}
      containers:
      - name: web
        image: registry.example/web:1
        resources:
          limits: {cpu: 0.5, memory: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  greeting: hello
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: report
        image: registry.example/report:1
        resources:
          requests: {cpu: 3, memory: 4Gi}
