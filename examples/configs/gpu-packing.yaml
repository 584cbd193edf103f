# Fill one GPU node before the next, and keep other pods off GPU nodes.
apiVersion: nodesift/v1
kind: Config
mode: decide
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: LeastFragmentation
    filter:
      enabled:
      - name: ResourcePacking
  pluginConfig:
  - name: ResourcePacking
    args:
      scarce: [nvidia.com/gpu]
