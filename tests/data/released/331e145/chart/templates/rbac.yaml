{{- if not (include "nodesift.isShadow" .) }}
{{- $needs := include "nodesift.needs" . | fromYaml -}}
{{- $name := include "nodesift.name" . -}}
{{- $clusterName := include "nodesift.clusterName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "nodesift.labels" . | nindent 4 }}
rules:
  {{- include "nodesift.watchRules" $needs.watched | trim | nindent 2 }}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- if $needs.evicts }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if or $needs.evicts $needs.records }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
  {{- if $needs.metrics }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
  {{- end }}
  {{- if .Values.scheduler.enabled }}
  # For kube-scheduler alone.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  {{- end }}
---
{{ include "nodesift.binding" (dict "root" . "kind" "ClusterRole" "role" $clusterName) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
rules:
  # A create cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  {{- if .Values.scheduler.enabled }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
---
{{ include "nodesift.binding" (dict "root" . "kind" "Role" "role" $name) }}
{{- if and .Values.scheduler.enabled (not (regexMatch "^v1[.](29|3[0-4])[.]" (include "nodesift.schedulerVersion" .))) }}
{{- /* What a later kube-scheduler needs is known only to its cluster. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
{{ include "nodesift.binding" (dict "root" $ "kind" "ClusterRole" "role" (print "system:" .) "name" (print $clusterName "." .)) }}
{{- end }}
{{- end }}
{{- end }}
