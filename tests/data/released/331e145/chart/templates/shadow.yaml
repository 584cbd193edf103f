{{- if include "nodesift.isShadow" . }}
{{- $name := include "nodesift.name" . }}
{{- $clusterName := include "nodesift.clusterName" . }}
{{- $table := .Files.Get "files/plugins.yaml" | fromYaml }}
{{- $watched := list "nodes" "pods" }}
{{- range concat (values $table.default) (values $table.optional) }}
  {{- $watched = concat $watched . }}
{{- end }}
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
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
---
{{ include "nodesift.binding" (dict "root" . "kind" "ClusterRole" "role" $clusterName) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so other values make another one. */}}
  {{- include "nodesift.metadata" (list . (print "-" (list .Values .Chart.Version | toJson | sha256sum | trunc 8))) | nindent 2 }}
spec:
  backoffLimit: 2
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
          configMap: {name: {{ $name }}}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
