# A node with a team label takes only that team's pods, and those pods prefer their team's nodes.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: Rules, weight: 3}
  pluginConfig:
  - name: Rules
    args:
      exemptSystemPods: true
      filters:
      - name: team
        reason: node(s) belonged to another team
        expression: >-
          !has(node.metadata.labels.team) ||
          node.metadata.labels[?'team'] == pod.metadata.labels[?'team']
      scores:
      - name: own-nodes
        expression: "node.metadata.labels[?'team'] == pod.metadata.labels[?'team'] ? 100 : 0"
