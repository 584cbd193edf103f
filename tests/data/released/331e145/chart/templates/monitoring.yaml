{{- define "nodesift.monitoringMetadata" -}}
{{- $metadata := include "nodesift.metadata" . | fromYaml -}}
{{- $_ := mergeOverwrite $metadata.labels (first .).Values.monitoring.labels -}}
{{- if eq (last .) "-dashboard" -}}
  {{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") -}}
{{- end -}}
{{- toYaml $metadata -}}
{{- end -}}

{{- if not (include "nodesift.isShadow" .) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodesift.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodesift.selector" . | nindent 6 }}
  endpoints:
    - port: admin
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodesift.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  {{- $series := printf "job=%q, namespace=%q" (include "nodesift.name" .) .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"nodesift\"" $series | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodesift.monitoringMetadata" (list . "-dashboard") | nindent 2 }}
data:
  nodesift.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
