# At most two web pods on a node, and ten in a zone.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: PodLimit
  pluginConfig:
  - name: PodLimit
    args:
      rules:
      - selector: {matchLabels: {app: web}}
        topologyKey: kubernetes.io/hostname
        max: 2
      - selector: {matchLabels: {app: web}}
        topologyKey: topology.kubernetes.io/zone
        max: 10
