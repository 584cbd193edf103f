{{/* Takes the value's name, the value, and the tag. */}}
{{- define "nodesift.imageReference" -}}
{{- $image := index . 1 -}}
{{- if not (regexMatch "^[^/: ][^ ]*[^/: ]$" $image.repository | and (not (contains "//" $image.repository))) -}}
  {{- fail (printf "%s.repository is %q, which names no image. If it came from a variable such as $REGISTRY, set that first." (first .) $image.repository) -}}
{{- end -}}
{{ $image.repository }}:{{ last . }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{- define "nodesift.image" -}}
{{ include "nodesift.imageReference" (list "image" .Values.image (.Values.image.tag | default .Chart.AppVersion)) }}
{{- end -}}

{{- define "nodesift.schedulerImage" -}}
{{ include "nodesift.imageReference" (list "scheduler.image" .Values.scheduler.image (include "nodesift.schedulerVersion" .)) }}
{{- end -}}

{{- define "nodesift.schedulerVersion" -}}
{{- .Values.scheduler.image.tag | default "" -}}
{{- if not .Values.scheduler.image.tag -}}
  {{- include "nodesift.clusterVersion" . -}}
{{- end -}}
{{- end -}}

{{/*
As in v1.34.3: without a provider's suffix, and with a patch release of 0 where none is given.

Without a cluster or --kube-version, Helm reports the Kubernetes that it was built with, as 1.N.0. It then knows no kinds either,
whereas a cluster and Argo CD list them. A template cannot tell that default from the same version in --kube-version.
*/}}
{{- define "nodesift.clusterVersion" -}}
{{- $given := .Capabilities.KubeVersion.Version -}}
{{- if and (has $given (include "nodesift.helmsOwnVersions" . | splitList " ")) (not (.Capabilities.APIVersions.Has "apps/v1/Deployment")) -}}
  {{- fail (printf "kube-scheduler must match your cluster's version, and Helm has no cluster to ask. It reports %s, which may be only its own default. If that is your cluster's version, add --set scheduler.image.tag=%s. If not, pass --kube-version with the right one." $given $given) -}}
{{- end -}}
{{- $version := semver (regexFind "[0-9]+[.][0-9]+([.][0-9]+)?" $given) -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- end -}}

{{/* Helm 4 says which Kubernetes it was built with. Helm 3.N was built with 1.(N+15), until 3.21.0 stayed at 1.35. */}}
{{- define "nodesift.helmsOwnVersions" -}}
{{- $helm := .Capabilities.HelmVersion | toJson | fromJson -}}
{{- with $helm.kube_client_version -}}
  {{ . }}.0
{{- else -}}
  {{- $newest := add 15 (semver (regexFind "[0-9]+[.][0-9]+" $helm.version | default "0.0")).Minor | int -}}
  {{- range untilStep (min 35 $newest | int) (add1 $newest | int) 1 }}v1.{{ . }}.0 {{ end -}}
{{- end -}}
{{- end -}}
