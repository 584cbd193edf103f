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

Without a cluster or --kube-version, Helm reports the Kubernetes that it was built with: 1.(N+15).0 for Helm 3.N,
and 1.(N+34).0 for Helm 4.N. It then knows no kinds either, whereas a cluster and Argo CD list them.
*/}}
{{- define "nodesift.clusterVersion" -}}
{{- $given := .Capabilities.KubeVersion.Version -}}
{{- $helm := semver (regexFind "[0-9]+[.][0-9]+" .Capabilities.HelmVersion.Version | default "0.0") -}}
{{- $helmsOwn := printf "v1.%d.0" (add $helm.Minor (ternary 15 34 (eq (int $helm.Major) 3))) -}}
{{- if and (eq $given $helmsOwn) (not (.Capabilities.APIVersions.Has "apps/v1/Deployment")) -}}
  {{- fail (printf "Helm has no cluster to ask, and %s may be only its own default. kube-scheduler must match your cluster: pass --kube-version with the cluster's version, or set scheduler.image.tag." $given) -}}
{{- end -}}
{{- $version := semver (regexFind "[0-9]+[.][0-9]+([.][0-9]+)?" $given) -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- end -}}
