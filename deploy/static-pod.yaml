# nodesift for a kubeadm control plane's own scheduler. See docs/guides/static-pod.md.
apiVersion: v1
kind: Pod
metadata:
  name: nodesift
  namespace: kube-system
  labels: {app.kubernetes.io/name: nodesift, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    # Only root may read scheduler.conf.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: nodesift
      image: nodesift:0.1.0
      args:
        - serve
        - --config=/etc/kubernetes/nodesift/config.yaml
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --listen=127.0.0.1:8888
        - --scheduler-lease=kube-system/kube-scheduler
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 8888, path: /readyz}
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8888, path: /livez}
        timeoutSeconds: 5
        terminationGracePeriodSeconds: 1 # a hung process takes no signal
      resources:
        requests: {cpu: 100m, memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: config, mountPath: /etc/kubernetes/nodesift, readOnly: true}
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
    - name: config
      hostPath: {path: /etc/kubernetes/nodesift, type: Directory}
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
