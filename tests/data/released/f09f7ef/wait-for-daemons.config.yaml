# A node takes pods only while Istio's CNI agent is Ready on it.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - name: DaemonReady
  pluginConfig:
  - name: DaemonReady
    args:
      daemons:
      - namespace: istio-system
        selector: {matchLabels: {k8s-app: istio-cni-node}}
      # The agent cannot become Ready without what runs in these.
      exemptNamespaces: [istio-system, kube-system]
