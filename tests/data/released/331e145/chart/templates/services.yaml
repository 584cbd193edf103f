{{- if not (include "nodesift.isShadow" .) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "nodesift.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8889}
    {{- if .Values.routing.namespaces }}
    - {name: webhook, port: 9443, targetPort: webhook}
    {{- end }}
{{- if not .Values.scheduler.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nodesift.metadata" (list . "-extender") | nindent 2 }}
spec:
  selector:
    {{- include "nodesift.selector" . | nindent 4 }}
    nodesift/leader: "true"
  ports:
    - {name: extender, port: 8888}
{{- end }}
{{- end }}
