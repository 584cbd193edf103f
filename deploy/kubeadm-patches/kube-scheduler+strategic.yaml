# Makes kubeadm's kube-scheduler call nodesift. Its probes ask nodesift, so that it gives up its
# Lease to another control plane node while nodesift is down here.
spec:
  containers:
    - name: kube-scheduler
      args: [--config=/etc/kubernetes/nodesift/scheduler.yaml]
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8888, path: /readyz, scheme: HTTP}
        initialDelaySeconds: 0
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 4
      # The kubelet's first restart is at once, and may win the Lease back. This ends that one too.
      startupProbe:
        httpGet: {host: 127.0.0.1, port: 8888, path: /readyz, scheme: HTTP}
        initialDelaySeconds: 0
        periodSeconds: 1
        timeoutSeconds: 1
        failureThreshold: 2
      volumeMounts:
        - {name: nodesift, mountPath: /etc/kubernetes/nodesift, readOnly: true}
  volumes:
    - name: nodesift
      hostPath: {path: /etc/kubernetes/nodesift, type: Directory}
