{{/* `helm upgrade --reuse-values` brings no defaults of a newer chart, so these stand here too. */}}
{{- define "nodesift.podSecurityContext" -}}
{{- $default := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $context := deepCopy (.Values.podSecurityContext | default $default) -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
  {{- range list "runAsUser" "runAsGroup" -}}
    {{- if eq (int (get $context .)) 65532 -}}
      {{- $_ := unset $context . -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}

{{- define "nodesift.securityContext" -}}
{{- $default := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- toYaml (.Values.securityContext | default $default) -}}
{{- end -}}

{{- define "nodesift.podLabels" -}}
{{- $own := include "nodesift.selector" . | fromYaml -}}
{{- $_ := set $own "nodesift/route" "false" -}}
{{- toYaml (merge $own (.Values.podLabels | default dict) (include "nodesift.labels" . | fromYaml)) -}}
{{- end -}}

{{/* The fields that the pods of the Deployment and of the shadow's Job have in common. */}}
{{- define "nodesift.podSpec" -}}
serviceAccountName: {{ include "nodesift.name" . }}
schedulerName: {{ .Values.podSchedulerName | quote }}
securityContext:
  {{- include "nodesift.podSecurityContext" . | nindent 2 }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toJson }}
{{- range $field := list "priorityClassName" "imagePullSecrets" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "nodesift.spread" -}}
{{- $default := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" -}}
{{- $replicas := dict "matchLabels" (include "nodesift.selector" . | fromYaml) -}}
{{- $constraints := deepCopy (.Values.topologySpreadConstraints | default (list $default)) -}}
{{- range $constraints -}}
  {{- $_ := set . "labelSelector" (.labelSelector | default $replicas) -}}
{{- end -}}
{{- toYaml $constraints -}}
{{- end -}}
