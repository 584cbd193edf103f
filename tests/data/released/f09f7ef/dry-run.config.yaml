# Try a policy on a live cluster: nothing is rejected, and the log tells what would have been.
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
      dryRun: true
