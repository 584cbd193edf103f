# What simulate makes of each field in the spec of a custom kind, by the projects' CRDs of August 2026.
#
#   modelled:     the translation reads it, with all that is below it
#   noEffect:     it changes neither how many pods there are at most, nor what they ask of a node
#   notModelled:  it may, so it ends the run, as any field does that is not listed
#   field: {...}  the table of a field, or of each item if it is a list; "*" stands for any key
#   name=value    only with that value

shared:
  job: &job
    modelled: [completions, parallelism, suspend, template]
    noEffect: [activeDeadlineSeconds, backoffLimit, backoffLimitPerIndex, completionMode, managedBy=kubernetes.io/job-controller,
      manualSelector, maxFailedIndexes, podFailurePolicy, podReplacementPolicy, selector, successPolicy, ttlSecondsAfterFinished]
  roles: &roles
    "*": {modelled: [replicas, template], noEffect: [restartPolicy]}
  runPolicy: &runPolicy
    modelled: [suspend]
    noEffect: [activeDeadlineSeconds, backoffLimit, cleanPodPolicy, managedBy=kubeflow.org/mpi-operator,
      managedBy=kubeflow.org/training-operator, ttlSecondsAfterFinished]
    schedulingPolicy: {modelled: [minAvailable, minResources], noEffect: [priorityClass, queue, scheduleTimeoutSeconds]}
  podPatch: &podPatch
    modelled: [metadata]
    noEffect: [manager]
    spec:
      modelled: [affinity, nodeSelector, schedulingGates, tolerations, volumes]
      noEffect: [imagePullSecrets, securityContext, serviceAccountName, terminationGracePeriodSeconds]
      containers: &containerPatch {noEffect: [env, name, securityContext, volumeMounts]}
      initContainers: *containerPatch

kinds:
  Rollout.argoproj.io:
    modelled: [replicas, selector, template]
    noEffect: [analysis, minReadySeconds, paused, progressDeadlineAbort, progressDeadlineSeconds, restartAt, revisionHistoryLimit, rollbackWindow]
    workloadRef: {modelled: [apiVersion, kind, name], noEffect: [scaleDown]}
    strategy:
      blueGreen:
        modelled: [activeMetadata, maxUnavailable=0, previewMetadata, previewReplicaCount]
        noEffect: [abortScaleDownDelaySeconds, activeService, autoPromotionEnabled, autoPromotionSeconds, postPromotionAnalysis,
          prePromotionAnalysis, previewService, scaleDownDelayRevisionLimit, scaleDownDelaySeconds]
        antiAffinity: &antiAffinity
          modelled: [preferredDuringSchedulingIgnoredDuringExecution, requiredDuringSchedulingIgnoredDuringExecution]
      canary:
        modelled: [canaryMetadata, dynamicStableScale=false, dynamicStableScale=true, maxSurge, maxUnavailable, minPodsPerReplicaSet,
          stableMetadata, trafficRouting]
        noEffect: [abortScaleDownDelaySeconds, analysis, canaryService, pingPong, scaleDownDelayRevisionLimit, scaleDownDelaySeconds, stableService]
        notModelled: [replicaProgressThreshold]
        antiAffinity: *antiAffinity
        steps:
          modelled: [setWeight]
          noEffect: [analysis, pause, plugin, setHeaderRoute, setMirrorRoute]
          setCanaryScale: {modelled: [matchTrafficWeight, replicas, weight]}
          experiment:
            noEffect: [analyses, analysisRunMetadata, dryRun, duration, scaleDownDelaySeconds]
            templates: {modelled: [replicas, specRef], noEffect: [metadata, name, selector, service, weight]}

  JobSet.jobset.x-k8s.io: &jobSet
    modelled: [suspend]
    noEffect: [coordinator, failurePolicy, managedBy=jobset.sigs.k8s.io/jobset-controller, network, successPolicy, ttlSecondsAfterFinished]
    startupPolicy: {modelled: [startupPolicyOrder=AnyOrder, startupPolicyOrder=InOrder]}
    volumeClaimPolicies: {modelled: [templates], noEffect: [retentionPolicy]}
    replicatedJobs:
      modelled: [name, replicas]
      noEffect: [groupName]
      dependsOn: {modelled: [name, status=Complete, status=Ready]}
      template: {modelled: [metadata], spec: *job}

  LeaderWorkerSet.leaderworkerset.x-k8s.io:
    modelled: [replicas]
    noEffect: [networkConfig, startupPolicy]
    leaderWorkerTemplate:
      modelled: [leaderTemplate, size, volumeClaimTemplates, workerTemplate]
      noEffect: [persistentVolumeClaimRetentionPolicy, restartPolicy]
      subGroupPolicy: {modelled: [subGroupPolicyType=LeaderExcluded, subGroupPolicyType=LeaderWorker, subGroupSize]}
    rolloutStrategy:
      modelled: [type=RollingUpdate]
      rollingUpdateConfiguration: {modelled: [maxSurge, maxUnavailable, partition]}

  RayCluster.ray.io: &rayCluster
    modelled: [enableInTreeAutoscaling=false, enableInTreeAutoscaling=true, suspend]
    noEffect: [authOptions, headServiceAnnotations, managedBy=ray.io/kuberay-operator, networkPolicy, rayVersion, tlsOptions, upgradeStrategy]
    autoscalerOptions:
      modelled: [resources]
      noEffect: [args, command, env, envFrom, idleTimeoutSeconds, image, imagePullPolicy, securityContext, upscalingMode, version, volumeMounts]
    gcsFaultToleranceOptions:
      modelled: [backend]
      noEffect: [externalStorageNamespace, redisAddress, redisPassword, redisUsername]
      storage: {modelled: [accessModes, claimName, size, storageClassName], noEffect: [deletionPolicy, subPath]}
    historyServerOptions:
      collectorOptions: {modelled: [resources], noEffect: [env, image, imagePullPolicy]}
    headGroupSpec:
      modelled: [labels, template]
      noEffect: [enableIngress, headService, ingressOptions, rayStartParams, resources, serviceType]
    workerGroupSpecs:
      modelled: [groupName, labels, maxReplicas, minReplicas, numOfHosts, replicas, suspend, template]
      noEffect: [idleTimeoutSeconds, priority, rayStartParams, resources, scaleStrategy]
  RayJob.ray.io: &rayJob
    modelled: [clusterSelector, submissionMode=HTTPMode, submissionMode=InteractiveMode, submissionMode=K8sJobMode,
      submissionMode=SidecarMode, submitterPodTemplate, suspend]
    noEffect: [activeDeadlineSeconds, backoffLimit, deletionStrategy, entrypoint, entrypointNumCpus, entrypointNumGpus, entrypointResources,
      jobId, managedBy=ray.io/kuberay-operator, metadata, preRunningDeadlineSeconds, runtimeEnvYAML, shutdownAfterJobFinishes,
      submitterConfig, ttlSecondsAfterFinished]
    rayClusterSpec: *rayCluster
  RayCronJob.ray.io:
    modelled: [suspend]
    noEffect: [schedule, timeZone]
    jobTemplate: *rayJob
  RayService.ray.io:
    modelled: [suspend]
    noEffect: [deploymentUnhealthySecondThreshold, excludeHeadPodFromServeSvc, managedBy=ray.io/kuberay-operator,
      rayClusterDeletionDelaySeconds, serveConfigV2, serveService, serviceUnhealthySecondThreshold, upgradeStrategy]
    rayClusterConfig: *rayCluster

  Job.batch.volcano.sh:
    modelled: [minAvailable, networkTopology, priorityClassName, queue, schedulerName]
    noEffect: [maxRetry, minSuccess, policies, runningEstimate, ttlSecondsAfterFinished]
    plugins: {noEffect: [env, hcclrank, mpi, pytorch, ray, ssh, svc, tensorflow]}
    volumes: {modelled: [volumeClaim, volumeClaimName], noEffect: [mountPath]}
    tasks:
      modelled: [minAvailable, name, partitionPolicy, replicas, template]
      noEffect: [maxRetry, policies, topologyPolicy=none, topologyPolicy=best-effort]
      dependsOn: {modelled: [iteration=all, name]}

  PyTorchJob.kubeflow.org:
    noEffect: [nprocPerNode]
    elasticPolicy:
      modelled: [metrics, minReplicas]
      noEffect: [maxReplicas, maxRestarts, nProcPerNode, rdzvBackend, rdzvConf, rdzvHost, rdzvId, rdzvPort, standalone]
    pytorchReplicaSpecs: *roles
    runPolicy: *runPolicy
  TFJob.kubeflow.org: {noEffect: [enableDynamicWorker, successPolicy], tfReplicaSpecs: *roles, runPolicy: *runPolicy}
  XGBoostJob.kubeflow.org: {xgbReplicaSpecs: *roles, runPolicy: *runPolicy}
  JAXJob.kubeflow.org: {jaxReplicaSpecs: *roles, runPolicy: *runPolicy}
  PaddleJob.kubeflow.org:
    elasticPolicy: {modelled: [metrics, minReplicas], noEffect: [maxReplicas, maxRestarts]}
    paddleReplicaSpecs: *roles
    runPolicy: *runPolicy
  MPIJob.kubeflow.org:
    modelled: [launcherCreationPolicy=AtStartup, launcherCreationPolicy=WaitForWorkersReady]
    noEffect: [cleanPodPolicy, mainContainer, mpiImplementation, runLauncherAsWorker, slotsPerWorker, sshAuthMountPath]
    mpiReplicaSpecs: *roles
    runPolicy: *runPolicy

  TrainJob.trainer.kubeflow.org:
    modelled: [annotations, suspend]
    noEffect: [activeDeadlineSeconds, initializer, labels, managedBy=trainer.kubeflow.org/trainjob-controller]
    notModelled: [podSpecOverrides]
    runtimeRef: {modelled: [apiGroup=trainer.kubeflow.org, kind, name]}
    trainer:
      modelled: [numNodes]
      noEffect: [args, command, env, image, numProcPerNode]
      resourcesPerNode: {modelled: [limits, requests], notModelled: [claims]}
    podTemplateOverrides: {<<: *podPatch, targetJobs: {modelled: [name]}}
    runtimePatches:
      noEffect: [manager, time]
      trainingRuntimeSpec:
        template:
          modelled: [metadata]
          spec:
            replicatedJobs:
              modelled: [name]
              template: {modelled: [metadata], spec: {template: *podPatch}}
  TrainingRuntime.trainer.kubeflow.org: &runtime
    podGroupPolicy: {modelled: [coscheduling, volcano]}
    mlPolicy:
      modelled: [numNodes]
      noEffect: [flux, jax, torch, xgboost]
      mpi: {modelled: [runLauncherAsNode], noEffect: [mpiImplementation, numProcPerNode, sshAuthMountPath]}
    template: {modelled: [metadata], spec: *jobSet}
  ClusterTrainingRuntime.trainer.kubeflow.org: *runtime

  Configuration.serving.knative.dev: {modelled: [template]}
  Service.serving.knative.dev: {modelled: [template], noEffect: [traffic]}

  ScaledJob.keda.sh:
    modelled: [maxReplicaCount, minReplicaCount]
    noEffect: [envSourceContainerName, failedJobsHistoryLimit, pollingInterval, rollout, rolloutStrategy, scalingStrategy,
      successfulJobsHistoryLimit, triggers]
    jobTargetRef: *job
  ScaledObject.keda.sh:
    modelled: [maxReplicaCount, minReplicaCount]
    noEffect: [advanced, cooldownPeriod, fallback, idleReplicaCount, initialCooldownPeriod, pollingInterval, triggers]
    scaleTargetRef: {modelled: [apiVersion, kind, name], noEffect: [envSourceContainerName]}

  LocalQueue.kueue.x-k8s.io:
    modelled: [clusterQueue, stopPolicy]
    noEffect: [fairSharing]
  ClusterQueue.kueue.x-k8s.io:
    modelled: [cohort, cohortName, namespaceSelector, stopPolicy]
    noEffect: [admissionChecks, admissionChecksStrategy, admissionScope, concurrentAdmissionPolicy, fairSharing, flavorFungibility,
      preemption, queueingStrategy]
    resourceGroups:
      modelled: [coveredResources]
      flavors:
        modelled: [name]
        resources: {modelled: [borrowingLimit, name, nominalQuota], noEffect: [lendingLimit]}
  ResourceFlavor.kueue.x-k8s.io:
    modelled: [nodeLabels, nodeTaints, tolerations]
    noEffect: [topologyName]

# The annotations in these domains and below them, on the object or on any template in it.
annotations:
  rollout.argoproj.io:
    noEffect: [desired-replicas, ephemeral-metadata, revision, revision-history, workload-generation]
  jobset.sigs.k8s.io:
    modelled: [exclusive-topology, node-selector]
    noEffect: [disable-in-place-restart]
  leaderworkerset.sigs.k8s.io:
    modelled: [exclusive-topology, subgroup-exclusive-topology]
    noEffect: [experimental-recreate-group-after-start]
  ray.io:
    noEffect: [disable-provisioned-head-restart, enable-serve-service, external-storage-namespace, ft-enabled, gcs-ft-deletion-timeout,
      hash-without-replicas-and-workers-to-delete, initializing-timeout, kuberay-version, num-worker-groups, overwrite-container-cmd]
  volcano.sh:
    modelled: [group-min-member, group-name]
    noEffect: [cooldown-time, jdb-max-unavailable, jdb-min-available, job-type, preemptable, queue-name, resource-strategy-scoring-type,
      resource-strategy-weight, task-priority, task-topology-affinity, task-topology-anti-affinity, task-topology-task-order]
  autoscaling.knative.dev:
    modelled: [activation-scale, initial-scale, initialScale, min-scale, minScale]
    noEffect: [class, max-scale, maxScale, metric, metric-aggregation-algorithm, metricAggregationAlgorithm, panic-threshold-percentage,
      panicThresholdPercentage, panic-window-percentage, panicWindowPercentage, scale-down-delay, scaleDownDelay,
      scale-to-zero-pod-retention-period, scaleToZeroPodRetentionPeriod, target, target-burst-capacity, targetBurstCapacity,
      target-utilization-percentage, targetUtilizationPercentage, window]
  queue.sidecar.serving.knative.dev:
    modelled: [cpu-resource-limit, cpu-resource-request, ephemeral-storage-resource-limit, ephemeral-storage-resource-request,
      memory-resource-limit, memory-resource-request]
    notModelled: [resource-percentage, resourcePercentage]
  serving.knative.dev:
    noEffect: [creator, lastModifier, no-gc, progress-deadline, rollout-duration, rolloutDuration, routes]
  keda.sh:
    modelled: [paused-replicas]
    noEffect: [force-activation, hpa-excluded-labels, hpa-ownership, job-excluded-labels, paused, paused-scale-in, paused-scale-out,
      transfer-hpa-ownership]
  kueue.x-k8s.io:
    modelled: [job-min-parallelism, pod-group-name, pod-group-total-count, podset-group-name, podset-preferred-topology,
      podset-required-topology, workload]
    noEffect: [elastic-job, job-completions-equal-parallelism, maxRunDurationSeconds, pod-group-fast-admission, pod-group-serving,
      pod-suspending-parent, podset-unconstrained-topology, queue-name, retriable-in-group, workload-slice-name]
    notModelled: [podset-slice-required-topology, podset-slice-size]
