{{- if not (include "nodesift.isShadow" .) }}
{{- $config := include "nodesift.config" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
  {{- if .Values.scheduler.enabled }}
  # `nodesift scheduler-config` adds the rest when the pod starts.
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: {{ int .Values.scheduler.qps }}
      burst: {{ int .Values.scheduler.burst }}
    leaderElection:
      leaderElect: true
      resourceNamespace: {{ .Release.Namespace | quote }}
      resourceName: {{ include "nodesift.name" . }}
    profiles:
      {{- range ($config | fromYaml).profiles }}
      - schedulerName: {{ .schedulerName | quote }}
      {{- end }}
  {{- end }}
{{- end }}
