# Share a pool of GPUs between namespaces: whole jobs, and the team that holds least goes first.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: Coscheduling
      - name: FairShare
      - name: LeastFragmentation
  pluginConfig:
  - name: Coscheduling
    args:
      restartAfter: 10m
