# The nodesift config. A profile without a schedulerName is named by scheduler.name.
config:
  mode: advise
  # With Ignore, pods are still placed while nodesift is down, without its policies. The default is Fail.
  # failurePolicy: Ignore

image:
  repository: nodesift
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# For the ports that are not on loopback. "[::]" on an IPv6 cluster.
listenHost: 0.0.0.0
# Further flags of `nodesift serve`, such as --log-format=json.
extraArgs: []
# For files that the config names, such as a Prometheus CA.
extraVolumes: []
extraVolumeMounts: []
resources:
  requests: {cpu: 100m, memory: 128Mi}

scheduler:
  # False runs the extender alone, behind a Service with mutual TLS.
  enabled: true
  name: nodesift
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty for the cluster's version.
    tag: ""
  qps: 1000
  burst: 2000
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

routing:
  # New pods in these namespaces are given to the first profile's scheduler.
  namespaces: []
  # With tls.secretName: the PEM of that certificate's authority, or an annotation that injects it.
  caBundle: ""
  annotations: {}

tls:
  # A Secret with tls.crt, tls.key and the clients' ca.crt. Empty makes certificates at install.
  secretName: ""

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}

# The scheduler of nodesift's own pods. It must not be one that calls nodesift.
podSchedulerName: default-scheduler
# Accepts that it is, with scheduler.enabled=false.
allowLockout: false
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
