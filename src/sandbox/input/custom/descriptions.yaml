# The operators' kinds that nodesift knows by description, from their CRDs of August 2026.
# docs/reference/manifests.md has the format. A field that an entry does not name ends the run.

- kind: Prometheus.monitoring.coreos.com
  name: prometheus-{name}
  workload: StatefulSet
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  fields: {metadata: spec.podMetadata}
  shards: spec.shards
  sidecars: {thanos-sidecar: spec.thanos}
  claims: {"prometheus-{name}-db": {template: spec.storage.volumeClaimTemplate, unless: spec.storage.emptyDir}}
  base:
    metadata:
      labels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator,
        operator.prometheus.io/shard: "{shard}", operator.prometheus.io/name: "{name}", prometheus: "{name}"}
    spec:
      containers:
      - {name: prometheus, ports: [{containerPort: 9090}]}
      - &reloader {name: config-reloader, resources: {requests: {cpu: 10m, memory: 50Mi}, limits: {cpu: 10m, memory: 50Mi}}}
  noEffect: [spec.additionalAlertManagerConfigs, spec.additionalAlertRelabelConfigs, spec.additionalArgs, spec.additionalScrapeConfigs, spec.alerting,
    spec.allowOverlappingBlocks, spec.apiserverConfig, spec.arbitraryFSAccessThroughSMs, spec.automountServiceAccountToken, spec.baseImage,
    spec.bodySizeLimit, spec.configMaps, spec.convertClassicHistogramsToNHCB, spec.disableCompaction, spec.dnsConfig, spec.dnsPolicy,
    spec.enableAdminAPI, spec.enableFeatures, spec.enableOTLPReceiver, spec.enableRemoteWriteReceiver, spec.enableServiceLinks,
    spec.enforcedBodySizeLimit, spec.enforcedKeepDroppedTargets, spec.enforcedLabelLimit, spec.enforcedLabelNameLengthLimit,
    spec.enforcedLabelValueLengthLimit, spec.enforcedNamespaceLabel, spec.enforcedSampleLimit, spec.enforcedTargetLimit, spec.evaluationInterval,
    spec.excludedFromEnforcement, spec.exemplars, spec.externalLabels, spec.externalUrl, spec.hostAliases, spec.ignoreNamespaceSelectors, spec.image,
    spec.imagePullPolicy, spec.imagePullSecrets, spec.keepDroppedTargets, spec.labelLimit, spec.labelNameLengthLimit, spec.labelValueLengthLimit,
    spec.listenLocal, spec.logFormat, spec.logLevel, spec.maximumStartupDurationSeconds, spec.minReadySeconds, spec.nameEscapingScheme,
    spec.nameValidationScheme, spec.otlp, spec.overrideHonorLabels, spec.overrideHonorTimestamps, spec.paused,
    spec.persistentVolumeClaimRetentionPolicy, spec.podManagementPolicy, spec.podMonitorNamespaceSelector, spec.podMonitorSelector,
    spec.podTargetLabels, spec.portName, spec.probeNamespaceSelector, spec.probeSelector, spec.prometheusExternalLabelName,
    spec.prometheusRulesExcludedFromEnforce, spec.query, spec.queryLogFile, spec.reloadStrategy, spec.remoteRead, spec.remoteWrite,
    spec.remoteWriteReceiverMessageVersions, spec.replicaExternalLabelName, spec.retention, spec.retentionSize, spec.routePrefix,
    spec.ruleNamespaceSelector, spec.ruleQueryOffset, spec.ruleSelector, spec.rules, spec.runtime, spec.sampleLimit, spec.scrapeClasses,
    spec.scrapeClassicHistograms, spec.scrapeConfigNamespaceSelector, spec.scrapeConfigSelector, spec.scrapeFailureLogFile, spec.scrapeInterval,
    spec.scrapeNativeHistograms, spec.scrapeProtocols, spec.scrapeTimeout, spec.secrets, spec.securityContext, spec.serviceAccountName,
    spec.serviceDiscoveryRole, spec.serviceMonitorNamespaceSelector, spec.serviceMonitorSelector, spec.serviceName, spec.sha,
    spec.shardRetentionPolicy, spec.shardingStrategy.mode=Address, spec.storage.disableMountSubPath, spec.tag, spec.targetLimit,
    spec.terminationGracePeriodSeconds, spec.thanos.additionalArgs, spec.thanos.baseImage, spec.thanos.blockSize, spec.thanos.getConfigInterval,
    spec.thanos.getConfigTimeout, spec.thanos.grpcListenLocal, spec.thanos.grpcServerTlsConfig, spec.thanos.httpListenLocal, spec.thanos.image,
    spec.thanos.listenLocal, spec.thanos.logFormat, spec.thanos.logLevel, spec.thanos.minTime, spec.thanos.objectStorageConfig,
    spec.thanos.objectStorageConfigFile, spec.thanos.readyTimeout, spec.thanos.sha, spec.thanos.tag, spec.thanos.tracingConfig,
    spec.thanos.tracingConfigFile, spec.thanos.version, spec.thanos.volumeMounts, spec.tracingConfig, spec.tsdb,
    spec.updateStrategy.type=RollingUpdate, spec.version, spec.volumeMounts, spec.walCompression, spec.web]

- kind: PrometheusAgent.monitoring.coreos.com
  name: prom-agent-{name}
  workload: StatefulSet
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  fields: {metadata: spec.podMetadata}
  shards: spec.shards
  claims: {"prom-agent-{name}-db": {template: spec.storage.volumeClaimTemplate, unless: spec.storage.emptyDir}}
  base:
    metadata:
      labels: {app.kubernetes.io/name: prometheus-agent, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator,
        operator.prometheus.io/shard: "{shard}", operator.prometheus.io/name: "{name}"}
    spec:
      containers:
      - {name: prometheus, ports: [{containerPort: 9090}]}
      - *reloader
  noEffect: [spec.additionalArgs, spec.additionalScrapeConfigs, spec.apiserverConfig, spec.arbitraryFSAccessThroughSMs,
    spec.automountServiceAccountToken, spec.bodySizeLimit, spec.configMaps, spec.convertClassicHistogramsToNHCB, spec.dnsConfig, spec.dnsPolicy,
    spec.enableFeatures, spec.enableOTLPReceiver, spec.enableRemoteWriteReceiver, spec.enableServiceLinks, spec.enforcedBodySizeLimit,
    spec.enforcedKeepDroppedTargets, spec.enforcedLabelLimit, spec.enforcedLabelNameLengthLimit, spec.enforcedLabelValueLengthLimit,
    spec.enforcedNamespaceLabel, spec.enforcedSampleLimit, spec.enforcedTargetLimit, spec.excludedFromEnforcement, spec.externalLabels,
    spec.externalUrl, spec.hostAliases, spec.ignoreNamespaceSelectors, spec.image, spec.imagePullPolicy, spec.imagePullSecrets,
    spec.keepDroppedTargets, spec.labelLimit, spec.labelNameLengthLimit, spec.labelValueLengthLimit, spec.listenLocal, spec.logFormat, spec.logLevel,
    spec.maximumStartupDurationSeconds, spec.minReadySeconds, spec.mode=StatefulSet, spec.nameEscapingScheme, spec.nameValidationScheme, spec.otlp,
    spec.overrideHonorLabels, spec.overrideHonorTimestamps, spec.paused, spec.persistentVolumeClaimRetentionPolicy, spec.podManagementPolicy,
    spec.podMonitorNamespaceSelector, spec.podMonitorSelector, spec.podTargetLabels, spec.portName, spec.probeNamespaceSelector, spec.probeSelector,
    spec.prometheusExternalLabelName, spec.reloadStrategy, spec.remoteWrite, spec.remoteWriteReceiverMessageVersions, spec.replicaExternalLabelName,
    spec.routePrefix, spec.runtime, spec.sampleLimit, spec.scrapeClasses, spec.scrapeClassicHistograms, spec.scrapeConfigNamespaceSelector,
    spec.scrapeConfigSelector, spec.scrapeFailureLogFile, spec.scrapeInterval, spec.scrapeNativeHistograms, spec.scrapeProtocols, spec.scrapeTimeout,
    spec.secrets, spec.securityContext, spec.serviceAccountName, spec.serviceDiscoveryRole, spec.serviceMonitorNamespaceSelector,
    spec.serviceMonitorSelector, spec.serviceName, spec.shardingStrategy.mode=Address, spec.storage.disableMountSubPath, spec.targetLimit,
    spec.terminationGracePeriodSeconds, spec.tracingConfig, spec.tsdb, spec.updateStrategy.type=RollingUpdate, spec.version, spec.volumeMounts,
    spec.walCompression, spec.web]

- kind: Alertmanager.monitoring.coreos.com
  name: alertmanager-{name}
  workload: StatefulSet
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  fields: {metadata: spec.podMetadata}
  claims: {"alertmanager-{name}-db": {template: spec.storage.volumeClaimTemplate, unless: spec.storage.emptyDir}}
  defaults: {spec.resources.requests.memory: 200Mi}
  base:
    metadata:
      labels: {app.kubernetes.io/name: alertmanager, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator, alertmanager: "{name}"}
    spec:
      containers:
      - {name: alertmanager, ports: [{containerPort: 9093}]}
      - *reloader
  noEffect: [spec.additionalArgs, spec.additionalPeers, spec.alertmanagerConfigMatcherStrategy, spec.alertmanagerConfigNamespaceSelector,
    spec.alertmanagerConfigSelector, spec.alertmanagerConfiguration, spec.automountServiceAccountToken, spec.baseImage, spec.clusterAdvertiseAddress,
    spec.clusterGossipInterval, spec.clusterLabel, spec.clusterPeerTimeout, spec.clusterPushpullInterval, spec.clusterTLS, spec.configMaps,
    spec.configSecret, spec.dnsConfig, spec.dnsPolicy, spec.enableFeatures, spec.enableServiceLinks, spec.externalUrl, spec.forceEnableClusterMode,
    spec.hostAliases, spec.image, spec.imagePullPolicy, spec.imagePullSecrets, spec.limits, spec.listenLocal, spec.logFormat, spec.logLevel,
    spec.minReadySeconds, spec.paused, spec.persistentVolumeClaimRetentionPolicy, spec.podManagementPolicy, spec.portName, spec.retention,
    spec.routePrefix, spec.secrets, spec.securityContext, spec.serviceAccountName, spec.serviceName, spec.sha, spec.storage.disableMountSubPath,
    spec.tag, spec.terminationGracePeriodSeconds, spec.updateStrategy.type=RollingUpdate, spec.version, spec.volumeMounts, spec.web]

- kind: ThanosRuler.monitoring.coreos.com
  name: thanos-ruler-{name}
  workload: StatefulSet
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  fields: {metadata: spec.podMetadata}
  claims: {"thanos-ruler-{name}-data": {template: spec.storage.volumeClaimTemplate, unless: spec.storage.emptyDir}}
  defaults: {spec.resources.requests.memory: 200Mi}
  base:
    metadata:
      labels: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator, thanos-ruler: "{name}"}
    spec:
      containers:
      - {name: thanos-ruler, ports: [{containerPort: 10902}]}
      - *reloader
  noEffect: [spec.additionalArgs, spec.alertDropLabels, spec.alertQueryUrl, spec.alertRelabelConfigFile, spec.alertRelabelConfigs,
    spec.alertmanagersConfig, spec.alertmanagersUrl, spec.dnsConfig, spec.dnsPolicy, spec.enableFeatures, spec.enableServiceLinks,
    spec.enforcedNamespaceLabel, spec.evaluationInterval, spec.excludedFromEnforcement, spec.externalPrefix, spec.grpcServerTlsConfig,
    spec.hostAliases, spec.image, spec.imagePullPolicy, spec.imagePullSecrets, spec.labels, spec.listenLocal, spec.logFormat, spec.logLevel,
    spec.minReadySeconds, spec.objectStorageConfig, spec.objectStorageConfigFile, spec.paused, spec.podManagementPolicy, spec.portName,
    spec.prometheusRulesExcludedFromEnforce, spec.queryConfig, spec.queryEndpoints, spec.remoteWrite, spec.resendDelay, spec.retention,
    spec.routePrefix, spec.ruleConcurrentEval, spec.ruleGracePeriod, spec.ruleNamespaceSelector, spec.ruleOutageTolerance, spec.ruleQueryOffset,
    spec.ruleSelector, spec.securityContext, spec.serviceAccountName, spec.serviceName, spec.storage.disableMountSubPath,
    spec.terminationGracePeriodSeconds, spec.tracingConfig, spec.tracingConfigFile, spec.updateStrategy.type=RollingUpdate, spec.version,
    spec.volumeMounts, spec.web]

- kind: RabbitmqCluster.rabbitmq.com
  name: "{name}-server"
  workload: StatefulSet
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  template: spec.override.statefulSet.spec.template
  claims: {persistence: {size: spec.persistence.storage, class: spec.persistence.storageClassName}}
  defaults:
    spec.persistence.storage: 10Gi
    spec.resources: {requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 2, memory: 2Gi}}
  base:
    metadata:
      labels: {app.kubernetes.io/name: "{name}", app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
    spec:
      containers: [{name: rabbitmq}]
      initContainers: [{name: setup-container, resources: {limits: {cpu: 20m, memory: 64Mi}}}]
  noEffect: [spec.autoEnableAllFeatureFlags, spec.delayStartSeconds, spec.image, spec.imagePullSecrets, spec.override.service,
    spec.override.statefulSet.metadata, spec.rabbitmq, spec.secretBackend, spec.service, spec.skipPostDeploySteps, spec.terminationGracePeriodSeconds,
    spec.tls]

- kind: Elasticsearch.elasticsearch.k8s.elastic.co
  each: spec.nodeSets
  name: "{name}-es-{item}"
  workload: StatefulSet
  replicas: spec.nodeSets.count
  resources: spec.nodeSets.resources
  template: spec.nodeSets.podTemplate
  claims: {elasticsearch-data: {template: spec.nodeSets.volumeClaimTemplates}}
  defaults:
    spec.nodeSets.count: 0
    spec.nodeSets.volumeClaimTemplates: [{spec: {resources: {requests: {storage: 1Gi}}}}]
  base:
    metadata:
      labels:
        common.k8s.elastic.co/type: elasticsearch
        elasticsearch.k8s.elastic.co/cluster-name: "{name}"
        elasticsearch.k8s.elastic.co/statefulset-name: "{name}-es-{item}"
    spec:
      containers: [{name: elasticsearch, resources: {limits: {memory: 2Gi}}}]
  noEffect: ["spec.monitoring.logs={}", "spec.monitoring.metrics={}", spec.auth, spec.http, spec.image, spec.nodeSets.config,
    spec.podDisruptionBudget, spec.remoteClusterServer, spec.remoteClusters, spec.revisionHistoryLimit, spec.secureSettings, spec.serviceAccountName,
    spec.transport, spec.updateStrategy, spec.version, spec.volumeClaimDeletePolicy]

- kind: Kibana.kibana.k8s.elastic.co
  name: "{name}-kb"
  replicas: spec.count
  resources: spec.resources
  template: spec.podTemplate
  defaults: {spec.count: 0}
  base:
    metadata:
      labels: {common.k8s.elastic.co/type: kibana, kibana.k8s.elastic.co/name: "{name}"}
    spec:
      containers: [{name: kibana, resources: {limits: {memory: 2Gi}}}]
  noEffect: ["spec.monitoring.logs={}", "spec.monitoring.metrics={}", spec.config, spec.elasticsearchRef, spec.enterpriseSearchRef, spec.http,
    spec.image, spec.packageRegistryRef, spec.revisionHistoryLimit, spec.secureSettings, spec.serviceAccountName, spec.version]

- &collector
  kind: OpenTelemetryCollector.opentelemetry.io
  when: spec.mode=deployment
  name: "{name}-collector"
  replicas: spec.replicas
  resources: spec.resources
  scheduling: spec
  fields: {spec.containers: spec.additionalContainers}
  defaults: {spec.mode: deployment}
  base:
    metadata:
      labels: {app.kubernetes.io/name: "{name}-collector", app.kubernetes.io/component: opentelemetry-collector,
        app.kubernetes.io/instance: "{namespace}.{name}", app.kubernetes.io/managed-by: opentelemetry-operator, app.kubernetes.io/part-of: opentelemetry}
    spec:
      containers: [{name: otc-container, ports: [{containerPort: 8888}]}]
  noEffect: [spec.args, spec.command, spec.config, spec.configVersions, spec.configmaps, spec.daemonSetUpdateStrategy.type=RollingUpdate,
    spec.deploymentUpdateStrategy.type=RollingUpdate, spec.dnsPolicy, spec.env, spec.envFrom, spec.hostAliases, spec.hostPID, spec.httpRoute,
    spec.image, spec.imagePullPolicy, spec.ingress, spec.ipFamilies, spec.ipFamilyPolicy, spec.lifecycle, spec.livenessProbe, spec.managementState,
    spec.mode=sidecar, spec.networkPolicy, spec.observability, spec.persistentVolumeClaimRetentionPolicy, spec.podAnnotations,
    spec.podDisruptionBudget, spec.podDnsConfig, spec.podManagementPolicy, spec.podSecurityContext, spec.ports.appProtocol, spec.ports.name,
    spec.ports.nodePort, spec.ports.port, spec.ports.protocol, spec.ports.targetPort, spec.readinessProbe, spec.securityContext, spec.serviceAccount,
    spec.serviceName, spec.sessionAffinity, spec.sessionAffinityConfig, spec.shareProcessNamespace, spec.startupProbe,
    spec.terminationGracePeriodSeconds, spec.trafficDistribution, spec.upgradeStrategy, spec.volumeMounts]
- <<: *collector
  when: spec.mode=daemonset
  workload: DaemonSet
- <<: *collector
  when: spec.mode=statefulset
  workload: StatefulSet
  claims: {data: {template: spec.volumeClaimTemplates}}
- kind: OpenTelemetryCollector.opentelemetry.io
  when: spec.targetAllocator.enabled=true
  name: "{name}-targetallocator"
  replicas: spec.targetAllocator.replicas
  resources: spec.targetAllocator.resources
  scheduling: spec.targetAllocator
  noEffect: [spec.targetAllocator.allocationStrategy, spec.targetAllocator.collectorNotReadyGracePeriod, spec.targetAllocator.enabled=false,
    spec.targetAllocator.env, spec.targetAllocator.filterStrategy, spec.targetAllocator.image, spec.targetAllocator.observability,
    spec.targetAllocator.podDisruptionBudget, spec.targetAllocator.podSecurityContext, spec.targetAllocator.prometheusCR,
    spec.targetAllocator.securityContext, spec.targetAllocator.serviceAccount]
