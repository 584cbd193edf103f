{{- if not (include "nodesift.isShadow" .) }}
{{- $name := include "nodesift.name" . -}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) -}}
{{- if .Values.scheduler.enabled -}}
  {{- $_ := merge $annotations (dict "kubectl.kubernetes.io/default-container" "nodesift") -}}
  {{- /* In the pod itself, kube-scheduler's configuration stays the one that its nodesift was started with. */ -}}
  {{- $_ := set $annotations "nodesift/scheduler-config" (include "nodesift.schedulerConfig" .) -}}
  {{- $_ := set $annotations "checksum/config" (include "nodesift.config" . | sha256sum) -}}
{{- end -}}
{{- $failsOpen := and .Values.scheduler.enabled (not (empty (include "nodesift.isIgnorable" .))) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if .Values.scheduler.enabled }}
  # A kube-scheduler that ends at once, as on a wrong flag, is Ready for an instant. That must not cost a healthy replica.
  minReadySeconds: 5
  {{- end }}
  selector:
    matchLabels:
      {{- include "nodesift.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodesift.podLabels" . | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nodesift.podSpec" . | nindent 6 }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        {{- include "nodesift.spread" . | nindent 8 }}
      {{- if $failsOpen }}
      # The kubelet would wait for a sidecar to run. Of ordinary containers, it starts each whatever becomes of the other.
      containers:
        - {{ include "nodesift.schedulerContainer" . | indent 10 | trim }}
        - {{ include "nodesift.container" . | indent 10 | trim }}
      {{- else if .Values.scheduler.enabled }}
      initContainers:
        # A sidecar: kube-scheduler starts once its startupProbe passes, and ends before it does.
        - {{ include "nodesift.container" . | indent 10 | trim }}
          restartPolicy: Always
      containers:
        - {{ include "nodesift.schedulerContainer" . | indent 10 | trim }}
      {{- else }}
      containers:
        - {{ include "nodesift.container" . | indent 10 | trim }}
      {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}, optional: {{ $failsOpen }}}
        {{- if .Values.scheduler.enabled }}
        - name: scheduler-config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef: {fieldPath: "metadata.annotations['nodesift/scheduler-config']"}
        {{- end }}
        {{- if include "nodesift.usesTls" . }}
        - name: tls
          secret: {secretName: {{ .Values.tls.secretName | default (print $name "-tls") | quote }}, optional: {{ $failsOpen }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nodesift.selector" . | nindent 6 }}
{{- end }}
{{- end }}
