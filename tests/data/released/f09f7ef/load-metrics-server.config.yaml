# Keep pods off busy nodes, as metrics-server measures them.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: LoadAware, weight: 2}
  pluginConfig:
  - name: LoadAware
    args:
      thresholds: {cpu: 65, memory: 95}
      giveUpAfter: 10m
