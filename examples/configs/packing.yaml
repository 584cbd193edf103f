# Use as few nodes as possible, and leave the others empty.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: LeastFragmentation
