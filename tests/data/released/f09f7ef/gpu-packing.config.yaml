# Fill one GPU node before the next, spread CPU and memory, and keep other pods off GPU nodes.
apiVersion: nodesift/v1
kind: Config
mode: decide
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: ResourcePacking, weight: 2}
    score:
      disabled:
      - name: NodeResourcesFit
      - name: NodeResourcesBalancedAllocation
  pluginConfig:
  - name: ResourcePacking
    args:
      resources:
      - {name: nvidia.com/gpu, strategy: MostAllocated, weight: 5}
      - {name: cpu, strategy: LeastAllocated}
      - {name: memory, strategy: LeastAllocated}
      scarce: [nvidia.com/gpu]
