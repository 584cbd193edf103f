apiVersion: nodesift/v1
kind: Config
mode: decide
failurePolicy: Fail
batch: true
kubernetesVersion: "1.34"
featureGates: {DRAExtendedResource: false}
profiles:
- schedulerName: nodesift
  plugins:
    multiPoint:
      enabled:
      - name: Coscheduling
      - name: LeastFragmentation
  pluginConfig:
  - name: Coscheduling
    args: {keepRoomAfter: 2m, permitWaitingTimeSeconds: 30, podGroupBackoffSeconds: 10}
