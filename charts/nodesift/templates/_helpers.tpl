{{- define "nodesift.name" -}}
{{- ternary .Release.Name (printf "%s-nodesift" .Release.Name) (contains "nodesift" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects without a namespace, which two releases of one name must not share. */}}
{{- define "nodesift.clusterName" -}}
{{ include "nodesift.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "nodesift.isShadow" -}}
{{ if (.Values.shadow | default dict).enabled }}true{{ end }}
{{- end -}}

{{/* `explain` takes a ConfigMap with the name nodesift for the config that is in force, which a shadow's is not. */}}
{{- define "nodesift.selector" -}}
app.kubernetes.io/name: nodesift{{ if include "nodesift.isShadow" . }}-shadow{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodesift.labels" -}}
{{- $own := include "nodesift.selector" . | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" .Chart.AppVersion -}}
{{- $_ := set $own "app.kubernetes.io/managed-by" .Release.Service -}}
{{- toYaml (merge $own (.Values.commonLabels | default dict)) -}}
{{- end -}}

{{/* Takes the root and the name's suffix. */}}
{{- define "nodesift.metadata" -}}
{{- $root := first . -}}
name: {{ include "nodesift.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "nodesift.labels" $root | nindent 2 }}
{{- end -}}

{{- define "nodesift.usesTls" -}}
{{ if or (not .Values.scheduler.enabled) .Values.routing.namespaces }}true{{ end }}
{{- end -}}

{{/* The config with its set-up and every profile named. Refuses one that could lock nodesift out. */}}
{{- define "nodesift.config" -}}
{{- $config := mergeOverwrite (deepCopy (.Values.config | default dict)) (include "nodesift.setup" . | fromYaml) -}}
{{- $_ := set $config "profiles" ($config.profiles | default (list dict)) -}}
{{- if and $config.batch (ne (toString $config.mode) "decide") -}}
  {{- fail "config.batch needs config.mode=decide." -}}
{{- end -}}
{{- $names := list -}}
{{- range $config.profiles -}}
  {{- $_ := set . "schedulerName" (.schedulerName | default $.Values.scheduler.name) -}}
  {{- if has .schedulerName $names -}}
    {{- fail (printf "Two of config.profiles are named %s. Give each its own schedulerName." .schedulerName) -}}
  {{- end -}}
  {{- $names = append $names .schedulerName -}}
  {{- if and $.Values.scheduler.enabled (eq .schedulerName "default-scheduler") -}}
    {{- fail "A second scheduler named default-scheduler would race the cluster's own. Leave schedulerName out of the profile, or extend the default scheduler with the static pod (docs/guides/static-pod.md)." -}}
  {{- end -}}
  {{- if and (eq .schedulerName $.Values.podSchedulerName) (or $.Values.scheduler.enabled (not (or $.Values.allowLockout (include "nodesift.isIgnorable" $)))) -}}
    {{- fail (printf "nodesift's own pods would be placed by %s, which places nothing while nodesift is down, so the cluster could lock itself out. Use the static pod (docs/guides/static-pod.md), or set podSchedulerName to a scheduler that does not call nodesift." .schedulerName) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
