# Three workers that start together in one zone, or not at all. Needs configs/training-jobs.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  template:
    metadata:
      annotations:
        nodesift/min-members: "3"
        nodesift/required-topology: topology.kubernetes.io/zone
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: registry.example/trainer:1
        resources:
          requests: {cpu: "1", memory: 1Gi}
