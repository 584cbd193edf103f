# An operator's own configuration, for the tests of `scheduler-config --merge`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 8
leaderElection:
  leaderElect: yes
  leaseDuration: 20s
clientConnection:
  qps: 200
  burst: 400
profiles:
- schedulerName: default-scheduler
- schedulerName: packing
  plugins:
    multiPoint:
      enabled:
      - name: PodTopologySpread
        weight: 2
    score:
      enabled:
      - name: NodeResourcesFit
        weight: 5
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
