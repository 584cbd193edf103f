{{- if not (include "nodesift.isShadow" .) }}
{{- if ne (toString (.Values.flowSchema | default dict).enabled) "false" }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "namespaces" (list .Release.Namespace) }}
{{- $all := dict "apiGroups" (list "*") "resources" (list "*") "namespaces" (list "*") "clusterScope" true }}
{{- /* The levels that the built-in FlowSchemas give to a cluster's own scheduler. Other service accounts get workload-low. */}}
{{- range list (list "leader-election" 250 $leases) (list "workload-high" 950 $all) }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "nodesift.clusterName" $ }}.{{ first . }}
  labels:
    {{- include "nodesift.labels" $ | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ first . }}}
  matchingPrecedence: {{ index . 1 }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "nodesift.name" $ }}, namespace: {{ $.Release.Namespace | quote }}}
      resourceRules:
        - {{ set (last .) "verbs" (list "*") | toJson }}
{{- end }}
{{- end }}
{{- end }}
