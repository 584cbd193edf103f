apiVersion: v2
name: nodesift
description: A Kubernetes scheduler extender, with a stock kube-scheduler beside it or alone
type: application
version: 0.1.0
appVersion: "0.1.0"
# The first with sidecar containers. nodesift itself is supported from 1.30.
kubeVersion: ">=1.29.0-0"
