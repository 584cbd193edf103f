# The nodesift config: see docs/reference/configuration.md. A profile without a schedulerName gets scheduler.name.
config:
  mode: advise
  # With Ignore, pods are still placed while nodesift is down, without its policies. The default is Fail.
  # failurePolicy: Ignore
  # Faster bursts, with mode: decide and failurePolicy: Fail.
  # batch: true

image:
  repository: nodesift
  # Empty for the chart's appVersion.
  tag: ""
  # As in sha256:…. It pins the image, whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

shadow:
  # True installs only a Job that runs `nodesift shadow` with the config, and a role that can only read.
  # Nothing is scheduled, and the report is in the Job's log.
  enabled: false
  duration: 24h

replicas: 2
# For the ports that are not on loopback. "[::]" on an IPv6 cluster.
listenHost: 0.0.0.0
# Further flags of `nodesift serve`, such as --log-format=json.
extraArgs: []
# For nodesift's container, such as RUST_LOG or HTTPS_PROXY.
extraEnv: []
# For files that the config names, such as a Prometheus CA.
extraVolumes: []
extraVolumeMounts: []
# Over twice what 5,000 nodes with 30,000 pods take.
resources:
  requests: {cpu: 100m, memory: 256Mi}

scheduler:
  # False runs the extender alone, behind a Service with mutual TLS.
  enabled: true
  name: nodesift
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty for the cluster's version. Argo CD tells only its first two numbers, so there the patch release is 0.
    tag: ""
    digest: ""
  qps: 1000
  burst: 2000
  extraArgs: []
  # It takes about 250Mi for 5,000 empty nodes, and 1.2Gi with 30,000 pods on them.
  resources:
    requests: {cpu: 100m, memory: 256Mi}

routing:
  # New pods in these namespaces are given to the first profile's scheduler.
  namespaces: []
  # The pod's port that the API server calls. 0 means 9443, or on GKE 10250, which a private cluster's firewall admits.
  port: 0
  # With tls.secretName: the PEM of that certificate's authority, or an annotation that injects it.
  caBundle: ""
  annotations: {}

tls:
  # A Secret with tls.crt, tls.key and the clients' ca.crt. Empty makes certificates at install.
  secretName: ""

flowSchema:
  # Gives requests the API server's priorities for a scheduler, so that a busy one does not cost the leader its Lease.
  enabled: true

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}

# The scheduler of nodesift's own pods. It must not be one that calls nodesift.
podSchedulerName: default-scheduler
# With scheduler.enabled=false, installs even if that scheduler does call nodesift, and so could not restart it.
allowLockout: false
priorityClassName: ""
# For every object of the release.
commonLabels: {}
podLabels: {}
podAnnotations: {}
# OpenShift assigns the user and group itself, so there the id 65532 is left out. null leaves a field out anywhere.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# For each container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes where it can. A constraint without a labelSelector counts the replicas.
topologySpreadConstraints: []
