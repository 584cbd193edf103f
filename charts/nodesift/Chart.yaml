apiVersion: v2
name: nodesift
description: A Kubernetes scheduler extender, with a stock kube-scheduler beside it or alone
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
