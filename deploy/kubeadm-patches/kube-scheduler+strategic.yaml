# Makes kubeadm's kube-scheduler call nodesift. Its probes ask nodesift, so that it gives up its
# Lease to another control plane node while nodesift is down here.
spec:
  containers:
    - name: kube-scheduler
      args: [--config=/etc/kubernetes/nodesift/scheduler.yaml]
      startupProbe: null
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8888, path: /readyz, scheme: HTTP}
        periodSeconds: 5
        failureThreshold: 4
      volumeMounts:
        - {name: nodesift, mountPath: /etc/kubernetes/nodesift, readOnly: true}
  volumes:
    - name: nodesift
      hostPath: {path: /etc/kubernetes/nodesift, type: Directory}
