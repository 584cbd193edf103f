# The limits on a node may add up to twice its CPU, and a quarter more than its memory.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: LimitOvercommit
  pluginConfig:
  - name: LimitOvercommit
    args:
      maxPercent: {cpu: 200, memory: 125}
