{{- if include "nodesift.isShadow" . }}
{{- $clusterName := include "nodesift.clusterName" . }}
{{- $watched := include "nodesift.everyWatched" . | splitList " " }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- .Values.config | default dict | toYaml | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "nodesift.labels" . | nindent 4 }}
rules:
  {{- include "nodesift.watchRules" $watched | trim | nindent 2 }}
  {{- if kindIs "map" (.Values.config | default dict).rebalance }}
  {{- include "nodesift.planRules" (dict "root" . "watched" $watched) | trim | nindent 2 }}
  {{- end }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
---
{{ include "nodesift.binding" (dict "root" . "kind" "ClusterRole" "role" $clusterName) }}
---
apiVersion: batch/v1
kind: Job
{{- $spec := include "nodesift.shadowJobSpec" . }}
metadata:
  {{- /* A Job cannot be changed, so another config or spec makes another one. */}}
  {{- include "nodesift.metadata" (list . (print "-" (list .Values.config $spec | toJson | sha256sum | trunc 8))) | nindent 2 }}
{{ $spec }}
{{- end }}

{{- define "nodesift.shadowJobSpec" -}}
spec:
  # A pod that is stopped early fails, and another starts over. One that a drain or a preemption stops is not counted.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      labels:
        {{- include "nodesift.podLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nodesift.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: shadow
          image: {{ include "nodesift.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [shadow, --config=/etc/nodesift/config.yaml, {{ print "--duration=" (.Values.shadow.duration | default "24h") | quote }}]
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "nodesift.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nodesift, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "nodesift.name" . }}}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
