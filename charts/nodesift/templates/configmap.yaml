{{- if not (include "nodesift.isShadow" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- include "nodesift.config" . | nindent 4 }}
{{- end }}
