{{- if not (include "nodesift.isShadow" .) }}
{{- $name := include "nodesift.name" . -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- if .Values.scheduler.enabled -}}
{{- /* kube-scheduler reads its configuration once. */ -}}
{{- $_ := set $annotations "checksum/config" (include (print .Template.BasePath "/configmap.yaml") . | sha256sum) -}}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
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
      {{- if .Values.scheduler.enabled }}
      initContainers:
        - {{ include "nodesift.configureContainer" . | indent 10 | trim }}
        # A sidecar: kube-scheduler starts once its startupProbe, if it has one, passes, and ends before it does.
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
          configMap: {name: {{ $name }}}
        {{- if .Values.scheduler.enabled }}
        - name: scheduler-config
          emptyDir: {}
        {{- end }}
        {{- if include "nodesift.usesTls" . }}
        - name: tls
          secret: {secretName: {{ .Values.tls.secretName | default (print $name "-tls") | quote }}}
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
