# The static pod acts as system:kube-scheduler. PreemptionGuard and LoadAware need these besides.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesift-static-pod
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesift-static-pod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodesift-static-pod}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
