# Start each training job whole or not at all, on the nearest nodes.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: Coscheduling
