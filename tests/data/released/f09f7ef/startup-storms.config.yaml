# At most three pods start on a node at a time.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: StartupThrottle
  pluginConfig:
  - name: StartupThrottle
    args:
      maxStarting: 3
      startupTimeout: 5m
