{{- define "nodesift.name" -}}
{{- ternary .Release.Name (printf "%s-nodesift" .Release.Name) (contains "nodesift" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects without a namespace, which two releases of one name must not share. */}}
{{- define "nodesift.clusterName" -}}
{{ include "nodesift.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "nodesift.selector" -}}
app.kubernetes.io/name: nodesift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodesift.labels" -}}
{{ include "nodesift.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root and the name's suffix. */}}
{{- define "nodesift.metadata" -}}
{{- $root := first . -}}
name: {{ include "nodesift.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "nodesift.labels" $root | nindent 2 }}
{{- end -}}

{{- define "nodesift.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* Without a provider's suffix, such as -eks-1234. */}}
{{- define "nodesift.schedulerVersion" -}}
{{ .Values.scheduler.image.tag | default (regexFind "^v[0-9]+[.][0-9]+[.][0-9]+" .Capabilities.KubeVersion.Version) | required "set scheduler.image.tag" }}
{{- end -}}

{{- define "nodesift.usesTls" -}}
{{ if or (not .Values.scheduler.enabled) .Values.routing.namespaces }}true{{ end }}
{{- end -}}

{{/* Whether kube-scheduler goes on alone while nodesift is down. */}}
{{- define "nodesift.isIgnorable" -}}
{{ if eq (toString (.Values.config | default dict).failurePolicy) "Ignore" }}true{{ end }}
{{- end -}}

{{- define "nodesift.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}

{{/* The config with every profile named. Refuses one that could lock nodesift out. */}}
{{- define "nodesift.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $_ := set $config "profiles" ($config.profiles | default (list dict)) -}}
{{- range $config.profiles -}}
  {{- $_ := set . "schedulerName" (.schedulerName | default $.Values.scheduler.name) -}}
  {{- if and $.Values.scheduler.enabled (eq .schedulerName "default-scheduler") -}}
    {{- fail "A second scheduler named default-scheduler would race the cluster's own. Leave schedulerName out of the profile, or extend the default scheduler with the static pod (docs/static-pod.md)." -}}
  {{- end -}}
  {{- if and (eq .schedulerName $.Values.podSchedulerName) (or $.Values.scheduler.enabled (not (or $.Values.allowLockout (include "nodesift.isIgnorable" $)))) -}}
    {{- fail (printf "nodesift's own pods would be placed by %s, which places nothing while nodesift is down, so the cluster could lock itself out. Use the static pod (docs/static-pod.md), or set podSchedulerName to a scheduler that does not call nodesift." .schedulerName) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
