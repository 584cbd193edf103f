# Place new pods tightly, and move running ones to empty the nodes that are left.
apiVersion: nodesift/v1
kind: Config
rebalance:
  headroom: 10
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: LeastFragmentation
