# Three workers that start together in one zone, or not at all. Needs configs/training-jobs.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  # An evicted pod does not count as a failure, and is replaced after 10 s however many go with it.
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget}]
  backoffLimitPerIndex: 2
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
