{{/* What the config needs: the resources to watch, and whether it evicts, records events or reads metrics.k8s.io. */}}
{{- define "nodesift.needs" -}}
{{- $table := .Files.Get "files/plugins.yaml" | fromYaml -}}
{{- $needs := dict "watched" (list "nodes" "pods") -}}
{{- range (include "nodesift.config" . | fromYaml).profiles -}}
  {{- $plugins := .plugins | default dict -}}
  {{- $running := keys $table.default -}}
  {{- range ($plugins.multiPoint | default dict).disabled -}}
    {{- $running = ternary list (without $running .name) (eq .name "*") -}}
  {{- end -}}
  {{- range $plugins -}}
    {{- range (. | default dict).enabled -}}
      {{- $running = append $running .name -}}
    {{- end -}}
  {{- end -}}
  {{- range $running -}}
    {{- $_ := set $needs "watched" (concat $needs.watched (get $table.default . | default (get $table.optional .) | default list)) -}}
  {{- end -}}
  {{- if has "DefaultPreemption" $running -}}
    {{- $_ := set $needs "evicts" true -}}
  {{- end -}}
  {{- if has "Coscheduling" $running -}}
    {{- $_ := set $needs "records" true -}}
  {{- end -}}
  {{- $args := dict -}}
  {{- range .pluginConfig -}}
    {{- $_ := set $args .name .args -}}
  {{- end -}}
  {{- $prometheus := and (has "LoadAware" $running) ($args.LoadAware | default dict).prometheus -}}
  {{- $rulesReadLoad := and (has "Rules" $running) (regexMatch "node[^a-z]{1,4}load" (toJson $args.Rules)) -}}
  {{- if and (or (has "LoadAware" $running) $rulesReadLoad) (not $prometheus) -}}
    {{- $_ := set $needs "metrics" true -}}
  {{- end -}}
{{- end -}}
{{- if (.Values.config | default dict).batch -}}
  {{- $_ := set $needs "records" true -}}
{{- end -}}
{{- if .Values.scheduler.enabled -}}
  {{- /* kube-scheduler runs the default plugins, whatever the config turns off for nodesift. */ -}}
  {{- $_ := set $needs "evicts" true -}}
  {{- range $table.default -}}
    {{- $_ := set $needs "watched" (concat $needs.watched .) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $needs -}}
{{- end -}}

{{/* Takes resources, as in replicasets.apps. */}}
{{- define "nodesift.watchRules" -}}
{{- range . | uniq | sortAlpha }}
{{- $parts := splitList "." . }}
- {apiGroups: [{{ rest $parts | join "." | quote }}], resources: [{{ first $parts }}], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{/* Takes the root, the role's kind and name, and the binding's name. */}}
{{- define "nodesift.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | default .role | quote }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "nodesift.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodesift.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
