# Makes kubeadm's kube-scheduler call a nodesift whose config has `failurePolicy: Ignore`, or one on a single node.
# kube-scheduler keeps its own probes, and so keeps running while nodesift is down.
spec:
  containers:
    - name: kube-scheduler
      args: [--config=/etc/kubernetes/nodesift/scheduler.yaml]
      volumeMounts:
        - {name: nodesift, mountPath: /etc/kubernetes/nodesift, readOnly: true}
  volumes:
    - name: nodesift
      hostPath: {path: /etc/kubernetes/nodesift, type: Directory}
